"""Figures as files."""

import io
import os

from matplotlib.figure import Figure

from fastspec.io.picture_file import FIGURE_SUFFIXES, picture_path
from fastspec.io.plain_files import new_file


def encoded(figure: Figure, suffix: str) -> bytes:
    """The contents of a figure's file."""
    figure.savefig(buffer := io.BytesIO(), format=suffix[1:].lower(), dpi=120)
    return buffer.getvalue()


def save(figure: Figure, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write a figure as PNG, JPEG, PDF or SVG. Replacing a file has to be asked for."""
    target = picture_path(path, FIGURE_SUFFIXES, overwrite)
    with new_file(target, overwrite) as file:
        file.write(encoded(figure, target.suffix))

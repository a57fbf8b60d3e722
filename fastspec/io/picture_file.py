"""Pictures and figures on disk, which appear whole or not at all."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.plain_files import check_free, new_file

PICTURE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
NO_DATA_COLOUR = (255, 0, 255)
"""For JPEG, which has no transparency."""


def picture_path(
    destination: str | os.PathLike[str],
    suffixes: Collection[str],
    overwrite: bool,
    inputs: Iterable[Any] = (),
) -> Path:
    """Where a picture is to go, checked before any work is done. An input is never replaced."""
    if Path(destination).suffix.lower() not in suffixes:
        raise FastspecError(f"the destination's suffix picks its format: end it in {', '.join(suffixes)}")
    paths = [each for each in inputs if isinstance(each, str | os.PathLike)]
    return check_free(destination, overwrite, paths)


def write_picture(path: Path, picture: np.ndarray, overwrite: bool) -> None:
    """Store 8-bit sRGB, (y, x, 3) or with alpha."""
    from PIL import Image

    kind = PICTURE_FORMATS[path.suffix.lower()]
    if kind == "JPEG" and picture.shape[2] == 4:
        picture = np.where(picture[..., 3:], picture[..., :3], np.array(NO_DATA_COLOUR, np.uint8))
    options: Any = {"JPEG": {"quality": 95, "subsampling": 0}, "PNG": {"compress_level": 2}}.get(kind, {})
    with new_file(path, overwrite) as file:
        Image.fromarray(picture).save(file, kind, **options)

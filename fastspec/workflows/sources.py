"""Lists, folders and globs of files, and which image belongs with which cube."""

import glob
import os
import re
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from fastspec.colour.tables import is_table_path
from fastspec.errors import FastspecError
from fastspec.io.formats import CUBE_SUFFIXES, IMAGE_SUFFIXES, PICTURE_SUFFIXES, is_one_raster

_WORD = re.compile(r"\d+|[^\W\d_]+")


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def list_sources(given: Any, *, cubes: bool) -> list[Any]:
    """The single images or cubes in a list, a folder or a glob."""
    if isinstance(given, list | tuple):
        if not given:
            raise FastspecError("the list of scenes is empty")
        if _is_numbers(given):
            return [np.array(given, np.float64 if cubes else None)]
        return [source for item in given for source in list_sources(item, cubes=cubes)]
    if not is_path(given) or "://" in str(given) or is_table_path(given):
        return [given]
    path = Path(given).expanduser()
    if path.is_dir() and not is_one_raster(path):
        return _scenes_in(path, cubes)
    if not path.exists() and re.search(r"[*?[]", str(path)):
        if not (found := glob.glob(str(path))):  # noqa: PTH207  Path.glob takes no absolute pattern.
            raise FastspecError(f"no file matches {given}")
        return sorted(map(Path, found))
    return [given]


def _is_numbers(given: Any) -> bool:
    while isinstance(given, list | tuple) and given:
        given = given[0]
    return isinstance(given, Number)


def _scenes_in(folder: Path, cubes: bool) -> list[Path]:
    """Where pictures and arrays share a folder, the pictures are its images and the arrays its cubes."""
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    usable = [path for path in entries if path.suffix.lower() in (CUBE_SUFFIXES if cubes else IMAGE_SUFFIXES)]
    likely = [path for path in usable if (path.suffix.lower() in PICTURE_SUFFIXES) != cubes]
    found = likely or usable or [path for path in entries if cubes and path.is_dir()]
    if not found:
        raise FastspecError(f"the folder {folder} holds no {'cubes' if cubes else 'images'}")
    return found


def pair_sources(rgb: Any, spectra: Any) -> list[tuple[Any, Any]]:
    """Images, or None, with their cubes. Lists pair in order, and the files of folders and globs by name."""
    cubes = list_sources(spectra, cubes=True)
    images = [None] * len(cubes) if rgb is None else list_sources(rgb, cubes=False)
    if is_path(rgb) and is_path(spectra) and max(len(images), len(cubes)) > 1:
        return _by_name([Path(image) for image in images if image], list(map(Path, cubes)))
    if len(images) != len(cubes):
        raise FastspecError(f"there are {len(images)} images but {len(cubes)} cubes: give one cube for each")
    return list(zip(images, cubes))


def _by_name(images: list[Path], cubes: list[Path]) -> list[tuple[Path, Path]]:
    for keys in (_stems, _distinct_words):
        image_of, cube_of = dict(zip(keys(images), images)), dict(zip(keys(cubes), cubes))
        if image_of.keys() == cube_of.keys() and len(images) == len(cubes) == len(cube_of):
            return [(image_of[key], cube) for key, cube in cube_of.items()]
    paired = {*_stems(images)} & {*_stems(cubes)}
    alone = [path for path in [*images, *cubes] if path.stem.casefold() not in paired]
    cause = f"{alone[0]} has no partner" if alone else "some names are used twice"
    raise FastspecError(
        f"cannot pair {len(images)} images with {len(cubes)} cubes by name, since {cause}: "
        "name them alike, or list both in the same order"
    )


def _stems(paths: list[Path]) -> list[Any]:
    return [path.stem.casefold() for path in paths]


def _distinct_words(paths: list[Path]) -> list[Any]:
    """Each path without the words that all share, so that lake_rgb.png finds lake_ms.mat."""
    root = os.path.commonpath([path.parent for path in paths])
    names = [_WORD.findall(str(path.relative_to(root).with_suffix("")).casefold()) for path in paths]
    shared = {word for word in names[0] if not word.isdigit() and all(word in name for name in names)}
    return [tuple(word for word in name if word not in shared) for name in names]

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

_PICTURES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".svs")
_ARRAYS = (".zarr", ".npy", ".mat", ".h5", ".hdf5", ".hdr")
_ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")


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
    if not path.exists() and re.search(r"[*?[]", str(path)):
        if not (found := glob.glob(str(path))):  # noqa: PTH207  Path.glob takes no absolute pattern.
            raise FastspecError(f"no file matches {given}")
        return sorted(map(Path, found))
    return _scenes_in(path, cubes) if path.is_dir() and not _is_zarr(path) else [path]


def _is_numbers(given: Any) -> bool:
    return isinstance(given, Number) or (
        isinstance(given, list | tuple) and bool(given) and _is_numbers(given[0])
    )


def _is_zarr(folder: Path) -> bool:
    return folder.suffix.lower() == ".zarr" or any((folder / mark).exists() for mark in _ZARR_MARKS)


def _scenes_in(folder: Path, cubes: bool) -> list[Path]:
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    arrays = [path for path in entries if path.suffix.lower() in _ARRAYS]
    pictures = [path for path in entries if path.suffix.lower() in _PICTURES]
    if not cubes:
        found = pictures or arrays
    elif arrays or not pictures:
        found = arrays or [path for path in entries if path.is_dir()]
    else:
        found = [path for path in pictures if _holds_bands(path)] or [folder]
    if not found:
        raise FastspecError(f"the folder {folder} holds no {'cubes' if cubes else 'images'}")
    return found


def _holds_bands(picture: Path) -> bool:
    """Whether a picture is a whole cube, rather than one band of the cube that its folder is."""
    from fastspec.io.formats import open_raster

    try:
        return picture.suffix.lower().startswith(".tif") and open_raster(picture).shape[2] > 4
    except FastspecError:
        return False


def pair_sources(rgb: Any, spectra: Any) -> list[tuple[Any, Any]]:
    """Images with their cubes. Lists pair in order, and the files of folders and globs by name."""
    images, cubes = list_sources(rgb, cubes=False), list_sources(spectra, cubes=True)
    if is_path(rgb) and is_path(spectra) and max(len(images), len(cubes)) > 1:
        return _by_name(images, cubes)
    if len(images) != len(cubes):
        raise FastspecError(f"there are {len(images)} images but {len(cubes)} cubes: give one cube for each")
    return list(zip(images, cubes))


def _by_name(images: list[Path], cubes: list[Path]) -> list[tuple[Path, Path]]:
    for keys in (_stems, _distinct_words):
        image_of, cube_of = dict(zip(keys(images), images)), dict(zip(keys(cubes), cubes))
        if image_of.keys() == cube_of.keys() and len(images) == len(cubes) == len(cube_of):
            return [(image_of[key], cube) for key, cube in cube_of.items()]
    alone = [
        path for path in [*images, *cubes] if _stems([path])[0] not in {*_stems(images)} & {*_stems(cubes)}
    ]
    cause = f"{alone[0]} has no partner" if alone else "some names are used twice"
    raise FastspecError(
        f"cannot pair {len(images)} images with {len(cubes)} cubes by name, since {cause}: "
        "name them alike, or list both in the same order"
    )


def _stems(paths: list[Path]) -> list[Any]:
    return [Path(path).stem.casefold() for path in paths]


def _distinct_words(paths: list[Path]) -> list[Any]:
    """Each name without the words that all share, so that lake_rgb.png finds lake_ms.mat."""
    names = [re.findall(r"\d+|[^\W\d_]+", str(Path(path).with_suffix("")).casefold()) for path in paths]
    shared = {word for word in names[0] if not word.isdigit() and all(word in name for name in names)}
    folder = len(re.findall(r"\d+|[^\W\d_]+", os.path.commonpath([Path(path).parent for path in paths])))
    return [tuple(word for word in name[folder:] if word not in shared) for name in names]

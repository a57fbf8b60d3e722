"""A cube kept as a folder with one greyscale image for each band, as CAVE ships."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.errors import FastspecError
from fastspec.io.conventions import with_wavelengths
from fastspec.io.location import Location
from fastspec.io.raster import Raster
from fastspec.io.stacked import side_by_side

_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?=[ _]?nm)|\d+)", re.IGNORECASE)
_NANOMETRES = re.compile(r"(\d+(?:\.\d+)?)[ _]?nm", re.IGNORECASE)
_FEWEST_BANDS = 3

type Opener = Callable[[Location], Raster]


def open_band_folder(folder: Location, open_file: Opener, suffixes: Collection[str]) -> Raster:
    names = _band_names(folder, suffixes)
    if not names:
        raise FastspecError(
            f"{folder.name} is a folder, but holds neither Zarr nor a numbered image for each band"
        )
    cube = side_by_side([_one_plane(open_file(folder / name)) for name in names], folder.name)
    encoding = Encoding("linear", cube.encoding.full_scale(cube.dtype), origin="a folder of band images")
    stated = [match[1] for name in names if (match := _NANOMETRES.search(name))]
    if len(stated) == len(names):
        return with_wavelengths(replace(cube, encoding=encoding), [float(each) for each in stated], "nm")
    _require_no_gap(folder, names)
    return replace(cube, encoding=encoding)


def holds_bands(folder: Location, open_file: Opener, suffixes: Collection[str]) -> bool:
    """Whether the numbered images are greyscale and of one size, with at most a preview beside them."""
    names = _band_names(folder, suffixes)
    if not names or len(_pictures(folder, suffixes)) > len(names) + 1:
        return False
    try:
        shape = open_file(folder / names[0]).shape
        is_grey = shape[2] == 1 or folder.name.rstrip("/").endswith(
            "_ms"
        )  # One CAVE scene is grey in RGB files.
        return is_grey and all(open_file(folder / name).shape == shape for name in names[1:])
    except Exception:  # A bad file is reported by whoever reads it.
        return False


def _pictures(folder: Location, suffixes: Collection[str]) -> list[str]:
    return [
        name
        for name in folder.children()
        if posixpath.splitext(name)[1].lower() in suffixes and name[0] != "."
    ]


def _band_names(folder: Location, suffixes: Collection[str]) -> list[str]:
    """The largest family of names that differ only in their numbers, in numerical order."""
    families = defaultdict(list)
    for name in _pictures(folder, suffixes):
        families[_NUMBER.sub("#", name.lower())].append(name)
    names = max(families.values(), key=len, default=[])
    return sorted(names, key=_numbers) if len(names) >= _FEWEST_BANDS else []


def _numbers(name: str) -> list[float]:
    return [float(number) for number in _NUMBER.findall(name)]


def _require_no_gap(folder: Location, names: list[str]) -> None:
    """A lost file would shift every later band to the wrong wavelength."""
    numbers = np.array([_numbers(name) for name in names])
    counter = numbers[:, (numbers != numbers[0]).any(0).argmax()]
    if counter[0] <= 1 and (gaps := np.flatnonzero(np.diff(counter) != 1)).size:
        raise FastspecError(
            f"{folder.name} lacks or repeats a band between {names[gaps[0]]} and {names[gaps[0] + 1]}: "
            "keep one image for each band"
        )


def _one_plane(band: Raster) -> Raster:
    """A band that was saved as RGB has three equal channels."""
    planes = band.shape[2]

    def read(rows: slice, columns: slice) -> np.ndarray:
        pixels = band.read(rows, columns)
        if not np.array_equal(pixels[..., 1:planes], pixels[..., : planes - 1], equal_nan=True):
            raise FastspecError(
                f"{band.name} is in colour, but a folder that is one cube holds greyscale bands"
            )
        return pixels[..., planes - 1 :]

    if planes == 1:
        return band
    read(slice(0, min(256, band.shape[0])), slice(0, band.shape[1]))  # Refuses a folder of photos at once.
    return replace(band, shape=(*band.shape[:2], 1), read=read)

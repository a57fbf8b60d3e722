"""The door to every image and cube on disk. A format's library is imported only when it is needed."""

import math
import os
import re
import threading
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.blocks import bounded, extent
from fastspec.io.destination import WRITERS
from fastspec.io.faults import reading, require_plausible
from fastspec.io.location import Location
from fastspec.io.raster import Raster
from fastspec.io.stacked import stack_rasters

RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos"}
    | {".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"}
)
PICTURE_SUFFIXES = frozenset(
    {
        ".bmp",
        ".btf",
        ".gif",
        ".jfif",
        ".jpe",
        ".jpeg",
        ".jpg",
        ".ndpi",
        ".png",
        ".svs",
        ".tif",
        ".tiff",
        ".webp",
    }
)
IMAGE_SUFFIXES = PICTURE_SUFFIXES | RAW_SUFFIXES | {".npy", ".zarr"}
"""The suffixes, in lower case, of what a batch takes from a folder."""
CUBE_SUFFIXES = frozenset({".h5", ".hdf5", ".hdr", ".mat", ".nc", ".npy", ".npz", ".tif", ".tiff", ".zarr"})
"""The suffixes, in lower case, that a cube may have. An ENVI cube counts once, by its header."""

_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
# Files are known by their first bytes, since a ".jpg" from the web is often something else.
_PICTURES = {
    rb"\xff\xd8\xff": "picture.open_jpeg",
    rb"\x89PNG": "png.open_png",
    rb"II[*+]\0|MM\0[*+]": "tiff.open_tiff",
    rb"BM....\0\0\0\0|GIF8[79]a|RIFF....WEBP": "picture.open_picture",
}
_ARRAYS = {rb"\x93NUMPY": "numpy_file.open_npy", rb"(\xef\xbb\xbf)?\s*ENVI": "envi.open_envi"}
_CONTAINERS = {
    rb"\x89HDF|MATLAB 7\.3": "hdf5.open_hdf5",
    rb"MATLAB|.{124}(\0\x01IM|\x01\0MI)": "matlab.open_matlab",
    rb"PK\x03\x04": "numpy_file.open_npz",
}


def open_raster(source: str | os.PathLike[str], *, variable: str | None = None) -> Raster:
    """Open an image or a cube from a path or a URL, reading only its headers.

    Where no file has the name, "a.tif+b.tif" stacks exposures and "scene.mat:cube" names a variable.
    """
    location = Location.of(source)
    with reading(location):
        if not _exists(location):
            if exposures := _exposures(os.fspath(source)):
                return stack_rasters([_opened(each, None, allow_grey=True) for each in exposures])
            path, _, name = os.fspath(source).rpartition(":")
            if Location.of(path).suffix in CUBE_SUFFIXES and _exists(Location.of(path)):
                location, variable = Location.of(path), name
    return _opened(location, variable)


def is_one_raster(folder: str | os.PathLike[str]) -> bool:
    """Whether a folder is itself an image or cube (Zarr, or one file per band), and not a folder of them."""
    from fastspec.io.band_folder import holds_bands

    location = Location.of(folder)
    with reading(location):
        return location.is_folder() and (
            _is_zarr(location) or holds_bands(location, open_file, PICTURE_SUFFIXES)
        )


def open_file(location: Location, variable: str | None = None, *, allow_grey: bool = True) -> Raster:
    """Open one file, by what it holds."""
    if location.suffix in RAW_SUFFIXES:
        return _reader("camera_raw.open_raw")(location)
    start = location.read_bytes(128)
    if location.suffix not in IMAGE_SUFFIXES | CUBE_SUFFIXES and _reader("envi.header_beside")(location):
        return _reader("envi.open_envi")(location)  # Bare values, which may start with any bytes.
    for signature, reader in (_PICTURES | _ARRAYS | _CONTAINERS).items():
        if re.match(signature, start, re.DOTALL):
            raster = _reader(reader)(location, *[variable] * (signature in _CONTAINERS))
            if (
                signature in _PICTURES
                and raster.shape[2] == 1
                and raster.wavelengths is None
                and not allow_grey
            ):
                raise FastspecError(
                    f"{location.name} is greyscale, but spectra are estimated from colour: give an RGB image"
                )
            return raster
    raise FastspecError(
        f"{location.name} is {'not an image or cube that fastspec reads' if start else 'empty'}: "
        "give JPEG, PNG, TIFF, camera raw, Zarr, ENVI, MATLAB, HDF5 or NumPy"
    )


def _reader(name: str) -> Any:
    module, function = name.split(".")
    return getattr(import_module(f"fastspec.io.{module}"), function)


def _exists(location: Location) -> bool:
    return location.is_file() or location.is_folder()


def _is_zarr(location: Location) -> bool:
    return location.suffix == ".zarr" or any((location / name).is_file() for name in _ZARR_METADATA)


def _exposures(text: str) -> list[Location]:
    """Split at each plus sign that ends the name of a file, since names may have their own."""
    found, pending = [], ""
    for part in text.split("+") if "+" in text else ():
        pending += part
        if Location.of(pending).suffix and _exists(Location.of(pending)):
            found.append(Location.of(pending))
            pending = ""
        else:
            pending += "+"
    if found and pending:
        raise FastspecError(f"cannot read {Location.of(pending[:-1]).name}: there is no such file or folder")
    return found


def _open_any(location: Location, variable: str | None, allow_grey: bool) -> Raster:
    if location.is_file():
        return open_file(location, variable, allow_grey=allow_grey)
    if any((location / name).is_file() for name in _ZARR_METADATA):
        return _reader("zarr_source.open_zarr")(location, variable)
    if location.suffix in WRITERS and (progress := _reader("site.progress_of")(location.address)):
        raise FastspecError(f"{location.name} is unfinished: {progress}")
    if not location.is_folder():
        return open_file(location)  # For the store's own account of why not.
    if location.suffix == ".zarr":
        raise FastspecError(f"{location.name} has no Zarr metadata: it is unfinished, or is not Zarr")
    return _reader("band_folder.open_band_folder")(location, open_file, PICTURE_SUFFIXES)


def _opened(location: Location, variable: str | None, *, allow_grey: bool = False) -> Raster:
    with reading(location):
        raster = _open_any(location, variable, allow_grey)
    if raster.dtype.kind not in "uif":
        raise FastspecError(f"{location.name} holds {raster.dtype} values, but integers or floats are needed")
    if max(raster.shape) >= 2**40 or min(raster.shape) < 0:
        raise FastspecError(f"{location.name} declares a size of {raster.shape}: its header is corrupt")
    require_plausible(location.name, math.prod(raster.chunks) * raster.shape[2] * raster.dtype.itemsize)
    source = _Source(location, variable, raster)
    return replace(raster, read=source.read, fingerprint=source.fingerprint)


class _Source:
    """An opened file. It pickles as its address, and is opened again where it is first read."""

    def __init__(self, location: Location, variable: str | None, raster: Raster | None = None) -> None:
        self.location, self.variable, self.raster = location, variable, raster
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return _Source, (self.location, self.variable)

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        raster = self._opened()
        rows, columns = bounded(rows, raster.shape[0]), bounded(columns, raster.shape[1])
        if not extent(rows) or not extent(columns):
            return np.empty((extent(rows), extent(columns), raster.shape[2] + raster.alpha), raster.dtype)
        with reading(self.location):
            return raster.read(rows, columns)

    def fingerprint(self) -> str:
        with reading(self.location):
            return f"{self.variable or ''}:{(self._opened().fingerprint or self.location.fingerprint)()}"

    def _opened(self) -> Raster:
        with self._lock, reading(self.location):
            if self.raster is None:
                self.raster = _open_any(self.location, self.variable, allow_grey=True)
            return self.raster

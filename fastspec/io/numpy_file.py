"""NumPy's .npy and .npz files. Pickles are never loaded."""

import math
import zipfile
from dataclasses import replace
from typing import IO

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.conventions import axis_roles
from fastspec.io.faults import require_size
from fastspec.io.flat import FlatArray
from fastspec.io.location import Location
from fastspec.io.raster import Raster
from fastspec.io.variables import Variable, cube_among, whole_variable


def open_npy(location: Location) -> Raster:
    """A (y, x, planes) array. An (n, planes) table becomes n rows of one pixel."""
    with location.open() as file:
        shape, is_fortran, dtype = _header(file, location.name)
        offset = file.tell()
    if len(shape) == 2:
        shape = (shape[0], 1, shape[1])
    roles = axis_roles(location.name, shape, None)
    shape = tuple(length for length, role in zip(shape, roles) if role != "-")
    if is_fortran:
        return FlatArray(location, offset, dtype, shape[::-1], "pxy").raster()
    return FlatArray(location, offset, dtype, shape, "yxp").raster()


def open_npz(location: Location, variable: str | None) -> Raster:
    """The cube among an archive's arrays."""

    def load(key: str) -> np.ndarray:
        with location.open() as file, np.load(file, allow_pickle=False) as archive:
            return archive[key]

    variables = {}
    with location.open() as file, zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            if entry.filename.endswith(".npy"):
                with archive.open(entry) as member:
                    shape, _, dtype = _header(member, None)
                if dtype.kind in "uif":
                    require_size(location.name, math.prod(shape) * dtype.itemsize, entry.file_size)
                    variables[entry.filename.removesuffix(".npy")] = Variable(shape, dtype)
    raster = cube_among(location.name, variables, variable, load, whole_variable(location.name, load))
    return replace(raster, fingerprint=location.fingerprint)


def _header(file: IO[bytes], name: str | None) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = read(file)
    if name and dtype.hasobject:
        raise FastspecError(f"{name} holds pickled objects, which are never loaded: save an array of numbers")
    return shape, is_fortran, dtype

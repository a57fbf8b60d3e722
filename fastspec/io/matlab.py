"""MATLAB files up to version 7. Version 7.3 is HDF5."""

import math
import struct
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import scipy.io

from fastspec.io.faults import DEFLATE_RATIO, require_plausible, require_size
from fastspec.io.location import Location
from fastspec.io.raster import Raster
from fastspec.io.variables import Variable, cube_among, whole_variable

_NUMERIC_CLASSES = {
    "double",
    "single",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}


def open_matlab(location: Location, variable: str | None) -> Raster:
    def load(key: str) -> np.ndarray:
        with location.open() as file:
            values = scipy.io.loadmat(file, variable_names=[key])[key]
        if values.dtype.kind == "c":
            raise ValueError(f"{key} holds complex numbers")
        return values

    size = location.size()
    with location.open() as file:
        _require_whole(file, location.name, size)
        listed = scipy.io.whosmat(file)
    variables = {
        key: Variable(shape, np.dtype(kind)) for key, shape, kind in listed if kind in _NUMERIC_CLASSES
    }
    raster = cube_among(location.name, variables, variable, load, whole_variable(location.name, load))
    require_plausible(location.name, math.prod(raster.shape), size, DEFLATE_RATIO)
    return replace(raster, fingerprint=location.fingerprint)


def _require_whole(file: BinaryIO, name: str, size: int) -> None:
    """Step over the variables, each of which starts with its length. SciPy would fail only in loading."""
    file.seek(126)
    order, position = "<" if file.read(2) == b"IM" else ">", 128
    while position + 8 <= size:
        file.seek(position + 4)
        position += 8 + struct.unpack(f"{order}I", file.read(4))[0]
        require_size(name, position, size)
    file.seek(0)

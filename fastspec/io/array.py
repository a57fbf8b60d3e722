"""Arrays that are already in memory."""

import hashlib
from functools import partial

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.raster import Raster


def array_raster(array: np.ndarray, name: str = "array") -> Raster:
    """A (y, x, planes) array as a raster. Windows are views, unless their bytes must be swapped."""
    if array.ndim != 3:
        raise FastspecError(f"{name} has shape {array.shape}, but (rows, columns, channels) is needed")
    if array.dtype.kind not in "uif":
        raise FastspecError(f"{name} holds {array.dtype} values, but integers or floats are needed")
    rows, columns, planes = array.shape
    return Raster(
        name,
        (rows, columns, planes),
        array.dtype.newbyteorder("="),
        partial(_window, array),
        fingerprint=partial(_digest, array),
    )


def _window(array: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    return array[rows, columns].astype(array.dtype.newbyteorder("="), copy=False)


def _digest(array: np.ndarray) -> str:
    digest = hashlib.sha256(f"{array.shape} {array.dtype.str}".encode())
    rows = max(1, 2**22 // max(1, array[:1].nbytes))  # a strided array is never copied whole
    for start in range(0, len(array) if array.size else 0, rows):
        digest.update(np.ascontiguousarray(array[start : start + rows]).data)
    return digest.hexdigest()

"""Any cube or table of spectra as float32 on known wavelengths, and linear maps of it, computed as read."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.colour.reflectances import BUILTIN, builtin_reflectances
from fastspec.colour.tables import Table, is_table_path, read_table
from fastspec.colour.wavelengths import as_wavelengths, resampling_matrix
from fastspec.errors import FastspecError
from fastspec.io.array import array_raster
from fastspec.io.raster import Raster
from fastspec.tiles.source import as_raster, is_labelled

VISIBLE = np.arange(400.0, 701, 10)
BRIGHTEST_REFLECTANCE = 2.0
"""Fluorescence and gloss take reflectances past 1. Spectra that often pass this are on another scale."""
_CACHED_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class Weighted:
    """Reads a raster as float32 with NaN for no data, times a factor, one for each plane, or a matrix."""

    source: Raster
    weights: np.ndarray

    def __call__(self, rows: slice, columns: slice) -> np.ndarray:
        stored = self.source.read(rows, columns)
        values, weights = stored[..., : self.source.shape[2]], self.weights.astype(np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            if weights.ndim == 2:
                values = _times_matrix(values, weights)
            elif (weights != 1).any() or values.dtype != np.float32:
                values = np.multiply(values, weights, dtype=np.float32)
        return np.where(stored[..., -1:] == 0, np.float32("nan"), values) if self.source.alpha else values


def _times_matrix(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Row by row, so that integers become floats in the cache."""
    out = np.empty((*values.shape[:2], matrix.shape[1]), np.float32)
    # Bands that no output needs are not touched, since they may hold NaN.
    used = slice(None) if matrix.any(1).all() else matrix.any(1)
    step = max(1, _CACHED_VALUES // max(1, values[:1].size))
    for top in range(0, len(values), step):
        rows = values[top : top + step][..., used].astype(np.float32, copy=False)
        flat = out[top : top + step].reshape(-1, matrix.shape[1])
        np.matmul(rows.reshape(len(flat), rows.shape[2]), matrix[used], out=flat)
    return out


def weighted(source: Raster, weights: Any, **changes: Any) -> Raster:
    """The linear float32 raster of `source` times a factor, one for each plane, or a (planes, n) matrix."""
    read = Weighted(source, np.asarray(weights, np.float64))
    planes = read.weights.shape[1] if read.weights.ndim == 2 else source.shape[2]
    if isinstance(first := source.read, Weighted):
        if first.weights.ndim == read.weights.ndim == 2:
            read = Weighted(first.source, first.weights @ read.weights)
        elif read.weights.ndim == 2:
            read = Weighted(first.source, (read.weights.T * first.weights).T)
        else:
            read = Weighted(first.source, first.weights * read.weights)
    changes = {"encoding": Encoding("linear"), "alpha": False, "fingerprint": None, **changes}
    return replace(source, shape=(*source.shape[:2], planes), dtype=np.dtype("f4"), read=read, **changes)


def positive(value: Any, what: str) -> float:
    """A user's factor, checked."""
    if not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
        raise FastspecError(f"{what} must be a positive number, not {value!r}")
    return float(value)


def _is_builtin(source: Any) -> bool:
    return isinstance(source, str) and source.lower() == BUILTIN


def is_listed(source: Any) -> bool:
    """Whether a source is a table in a text file, or one of ours."""
    return _is_builtin(source) or is_table_path(source) or isinstance(source, Table)


def stored_cube(source: Any, wavelengths: np.ndarray | None = None) -> Raster:
    """The numbers as they are stored, with what the source declares about them."""
    if _is_builtin(source):
        grid = VISIBLE if wavelengths is None else wavelengths
        cube = array_raster(builtin_reflectances(grid)[:, None], BUILTIN)
        return replace(cube, wavelengths=grid, quantity="reflectance")
    if is_listed(source):
        table, name = (source, "table") if isinstance(source, Table) else (read_table(source), str(source))
        cube = array_raster(table.values[:, None] * (table.scale or 1), name)
        return replace(cube, wavelengths=table.wavelengths, encoding=Encoding(white=table.scale))
    if getattr(source, "ndim", 2) == 1:
        source = source.expand_dims("sample") if is_labelled(source) else source[None]
    return as_raster(source)


def open_cube(
    source: Any, *, wavelengths: Any = None, scale: float | None = None, unstated: Any = None
) -> Raster:
    """Any cube or table of spectra, read as float32 with NaN for no data. Tables become n x 1.

    A source that states its wavelengths is resampled to `wavelengths`. For one that does not, they are its
    own, unless `unstated` says what those are. Values are divided by `scale`, else by the file's, else by an
    integer type's largest value.
    """
    wanted = None if wavelengths is None else as_wavelengths(wavelengths)
    stored = stored_cube(source, wanted)
    own = _own_wavelengths(stored, wanted if unstated is None else as_wavelengths(unstated))
    white = stored.encoding.full_scale(stored.dtype) if scale is None else positive(scale, "the scale")
    cube = weighted(stored, 1 / white, wavelengths=own)
    if scale is None and (is_table_path(source) or cube.quantity == "reflectance"):
        check_reflectance(cube)
    return cube if wanted is None else resampled(cube, wanted)


def _own_wavelengths(cube: Raster, given: np.ndarray | None) -> np.ndarray:
    if cube.wavelengths is not None:
        return cube.wavelengths
    if given is None or len(given) != cube.shape[2]:
        count = "" if given is None else f", not {len(given)}"
        raise FastspecError(
            f"{cube.name} has shape {cube.shape} and states no wavelengths: give one for each of its "
            f"{cube.shape[2]} bands{count}, with wavelengths= (--wavelengths FIRST:LAST:STEP)"
        )
    return given


def resampled(cube: Raster, wavelengths: Any) -> Raster:
    """An opened cube on another grid."""
    if np.array_equal(wavelengths, np.asarray(cube.wavelengths)):
        return cube
    return weighted(
        cube, resampling_matrix(cube.wavelengths, wavelengths, cube.name), wavelengths=wavelengths
    )


def check_reflectance(cube: Raster, remedy: str = "") -> None:
    """Refuse what cannot be reflectance from 0 to 1, judging by a window at its middle."""
    height, width = (256, 256) if cube.shape[1] > 1 else (65_536, 1)
    top, left = max(cube.shape[0] - height, 0) // 2, max(cube.shape[1] - width, 0) // 2
    rows = slice(top, min(top + height, cube.shape[0]))
    columns = slice(left, min(left + width, cube.shape[1]))
    values = cube.read(rows, columns)
    values = values[np.isfinite(values) & (values != 0)]
    if values.size and np.mean(values > BRIGHTEST_REFLECTANCE) > 0.1:
        remedy = (
            remedy
            or "give the value that stands for 1 with scale= (--scale): 100 for percent, 1 to keep them"
        )
        raise FastspecError(
            f"{cube.name} reaches {values.max():g}, too high for a reflectance from 0 to 1: {remedy}"
        )

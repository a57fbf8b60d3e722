"""Whatever a user hands over as an image or a cube, as a raster."""

import os
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.array import array_raster
from fastspec.io.conventions import with_wavelengths
from fastspec.io.raster import Raster
from fastspec.tiles.chunk_cache import cached
from fastspec.tiles.cluster import compute_inside_task
from fastspec.tiles.labelled import encoding_of, georeference_of, holds_codes, in_raster_order, wavelengths_of


def as_raster(source: Any, *, encoding: str | None = None, white_level: float | None = None) -> Raster:
    """A raster from a path, a URL, or a NumPy, Dask, Zarr or xarray array. No pixel is read.

    Bare arrays are (y, x, planes). A table of (n, planes) becomes an image of n x 1.
    """
    raster = source if isinstance(source, Raster) else cached(_wrap(source))
    if encoding is None and white_level is None:
        return raster
    return replace(raster, encoding=raster.encoding.overridden(encoding, white_level))


def is_labelled(source: Any) -> bool:
    """Whether this is an xarray.DataArray, found without importing xarray."""
    return "xarray" in sys.modules and isinstance(source, sys.modules["xarray"].DataArray)


def _wrap(source: Any) -> Raster:
    if isinstance(source, str | os.PathLike):
        from fastspec.io.formats import open_raster

        return open_raster(os.fspath(source))
    if is_labelled(source):
        return _from_labelled(source)
    if "xarray" in sys.modules and isinstance(source, sys.modules["xarray"].Dataset):
        raise FastspecError(f"a Dataset is not an image: choose one of its variables, {list(source)}")
    if isinstance(source, np.ndarray) or not hasattr(source, "chunks"):
        return array_raster(_with_three_axes(np.asanyarray(source)))
    return _unwrapped(source, (0, 1, 2)) or _from_lazy(source)


def _unwrapped(array: Any, order: tuple[int, ...]) -> Raster | None:
    if not hasattr(array, "dask"):
        return None
    from fastspec.tiles.lazy import unwrapped

    return unwrapped(array, order)


def _with_three_axes(array: Any) -> Any:
    if array.ndim not in (2, 3):
        raise FastspecError(
            f"an array of shape {array.shape} is neither an image (y, x, planes) nor a table (n, planes)"
        )
    return array if array.ndim == 3 else array[:][:, None, :]


def _from_lazy(array: Any) -> Raster:
    """A Dask array, or a chunked one that NumPy can slice, such as Zarr's and h5py's."""
    array = _with_three_axes(array)
    if isinstance(array, np.ndarray):
        return array_raster(array)
    if np.isnan(array.shape).any():
        raise FastspecError("the Dask array's shape is unknown: call its compute_chunk_sizes() first")
    if array.dtype.kind not in "uif":
        raise FastspecError(f"the array holds {array.dtype}: give integers or floats")
    chunks = getattr(array, "chunksize", None) or array.chunks or (1, 1)
    return Raster("array", array.shape, array.dtype, partial(_read, array), (chunks[0], chunks[1]))


def _read(array: Any, rows: slice, columns: slice) -> np.ndarray:
    window = array[rows, columns]
    return np.asarray(compute_inside_task(window) if hasattr(window, "dask") else window)


def _from_labelled(given: Any) -> Raster:
    array = in_raster_order(given)
    if array.chunks is not None:
        raster = _unwrapped(given.data, tuple(map(array.dims.index, given.dims))) or _from_lazy(array.data)
    elif array.ndim == 3 and not array.variable._in_memory:
        raster = _from_lazy(array.variable)  # Sliced from its file, not loaded.
    else:
        raster = _wrap(array.data)
    raster = replace(raster, encoding=encoding_of(array))
    if holds_codes(array) and "stored_dtype" in array.attrs:
        stored = np.dtype(array.attrs["stored_dtype"])
        raster = replace(raster, read=partial(_as_stored, raster.read, stored), dtype=stored, alpha=True)
    return replace(
        with_wavelengths(raster, *wavelengths_of(array)),
        name=str(array.attrs.get("source", array.name or raster.name)),
        quantity=array.attrs.get("quantity"),
        georeference=georeference_of(array),
    )


def _as_stored(read: Any, dtype: np.dtype, rows: slice, columns: slice) -> np.ndarray:
    """Integer codes that `open` made floats only to mark no data, as integers and alpha again."""
    codes = read(rows, columns)
    known = np.isfinite(codes).all(axis=2, keepdims=True)
    limits = np.iinfo(dtype)
    codes = np.where(known, codes, 0).round().clip(limits.min, limits.max)
    return np.concatenate([codes, known], axis=2).astype(dtype)

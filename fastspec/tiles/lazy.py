"""Dask arrays that compute only the rows, columns and planes that are selected."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isqrt
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
from numpy.typing import DTypeLike

from fastspec.io.raster import Raster
from fastspec.tiles.chunk_cache import has_large_chunks
from fastspec.tiles.grid import Tile

BLOCK_BYTES = 64 * 2**20
BLOCK_SIDE = 1024


def lazy_array(
    function: Callable[[Tile, np.ndarray], np.ndarray],
    shape: tuple[int, int, int],
    dtype: DTypeLike,
    *,
    chunks: tuple[int, int] = (1, 1),
    planes_first: bool = False,
    token: str | None = None,
) -> dask.array.Array:
    """A Dask array of `shape` (y, x, planes), or its transpose (planes, y, x) if `planes_first`.

    `function(tile, planes)` is picklable, and returns (y, x, len(planes)) for a tile and an ascending
    array of plane numbers. Dask hands a selection down to it, unless another operation comes between:
    hence `planes_first`, in place of a later transpose. Blocks line up with the source's `chunks`.
    `token` names the values, so that equal arrays share their work.
    """
    dtype = np.dtype(dtype)
    side = min(BLOCK_SIDE, isqrt(BLOCK_BYTES // (max(shape[2], 1) * dtype.itemsize)))
    columns = _block_side(side, chunks[1], shape[1], most=2**16)
    rows = _block_side(max(1, side * side // columns), chunks[0], shape[0], most=side)
    order = (2, 0, 1) if planes_first else (0, 1, 2)
    if chunks[0] * chunks[1] > side * side:
        rows = columns = side
    return dask.array.from_array(
        _Windows(function, tuple(shape[axis] for axis in order), dtype, order, chunks),
        chunks=tuple((rows, columns, -1)[axis] for axis in order),
        name=f"fastspec-{'cube' if planes_first else 'image'}-{token or uuid4().hex}",
        meta=np.empty((0, 0, 0), dtype),
    )


def unwrapped(array: dask.array.Array, order: tuple[int, ...]) -> Raster | None:
    """An untouched `lazy_array` as a raster, so that a window of it costs a window and not a block.

    `order` says which of (y, x, planes) each axis is now taken for.
    """
    layer = array.dask.layers.get(f"original-{array.name}", {})
    windows = next(iter(layer.values()), None)
    if not isinstance(windows, _Windows) or windows.order != order:
        return None
    rows, columns, planes = (windows.shape[order.index(axis)] for axis in range(3))
    raster = Raster("array", (rows, columns, planes), windows.dtype, windows.read, windows.source_chunks)
    return replace(raster, chunks=(1, 1)) if has_large_chunks(raster) else raster  # Those are cached below.


def _block_side(side: int, chunk: int, length: int, most: int) -> int:
    return max(1, min(max(side - side % chunk, min(chunk, most)), length))


@dataclass(frozen=True, eq=False)
class _Windows:
    """An array as Dask sees it, where each axis is indexed on its own."""

    function: Callable[[Tile, np.ndarray], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype
    order: tuple[int, int, int]
    source_chunks: tuple[int, int]
    ndim = 3

    def __getitem__(self, index: Any) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        index += (slice(None),) * (3 - len(index))
        wanted = [_positions(part, length) for part, length in zip(index, self.shape)]
        rows, columns, planes = (wanted[self.order.index(axis)] for axis in range(3))
        if rows.size and columns.size and planes.size:
            values = self._compute(rows, columns, planes)
        else:
            values = np.empty((rows.size, columns.size, planes.size), self.dtype)
        kept = tuple(0 if isinstance(part, int | np.integer) else slice(None) for part in index)
        return np.asarray(values.transpose(self.order)[kept])

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        index = rows, columns, slice(None)
        return self[tuple(index[axis] for axis in self.order)].transpose(np.argsort(self.order))

    def _compute(self, rows: np.ndarray, columns: np.ndarray, planes: np.ndarray) -> np.ndarray:
        tile = Tile(*(slice(int(axis.min()), int(axis.max()) + 1) for axis in (rows, columns)))
        distinct, repeats = np.unique(planes, return_inverse=True)
        values = self.function(tile, distinct)
        for axis, picks in enumerate((rows - rows.min(), columns - columns.min(), repeats)):
            if not np.array_equal(picks, np.arange(values.shape[axis])):
                values = values.take(picks, axis)
        return values


def _positions(part: Any, length: int) -> np.ndarray:
    if isinstance(part, slice):
        return np.arange(*part.indices(length))
    return np.atleast_1d(np.asarray(part, np.intp)) % max(length, 1)

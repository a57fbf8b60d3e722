"""Decoding a large chunk, such as a whole JPEG, once for all the tiles that lie in it."""

import threading
from collections import OrderedDict
from dataclasses import replace
from itertools import product
from weakref import WeakKeyDictionary

import numpy as np

from fastspec.io.blocks import bounded, overlaps
from fastspec.io.raster import Raster

LARGE_CHUNK_PIXELS = 512 * 512
HUGE_CHUNK_BYTES = 64 * 2**20
RASTERS_KEPT = 2  # An image and its cube, however large.
SPARE_BYTES = 128 * 2**20  # For the chunks of other rasters.


def chunk_shape(raster: Raster) -> tuple[int, int]:
    """The raster's chunk, less any overhang."""
    return max(1, min(raster.chunks[0], raster.shape[0])), max(1, min(raster.chunks[1], raster.shape[1]))


def pixel_bytes(raster: Raster) -> int:
    return (raster.shape[2] + raster.alpha) * raster.dtype.itemsize


def chunk_bytes(raster: Raster) -> int:
    rows, columns = chunk_shape(raster)
    return rows * columns * pixel_bytes(raster)


def has_large_chunks(raster: Raster) -> bool:
    rows, columns = chunk_shape(raster)
    return rows * columns > LARGE_CHUNK_PIXELS


def _chunks_kept(raster: Raster) -> int:
    """The four that meet at a corner; or three, so that Dask's default of 128 MiB fits the default budget."""
    return 3 if chunk_bytes(raster) > HUGE_CHUNK_BYTES else 4


def cache_bytes(raster: Raster) -> int:
    """The most that the cache holds of this raster, with room to decode one chunk more."""
    if not has_large_chunks(raster):
        return 0
    whole = raster.shape[0] * raster.shape[1] * pixel_bytes(raster)
    return min(whole, _chunks_kept(raster) * chunk_bytes(raster)) + chunk_bytes(raster)


def cached(raster: Raster) -> Raster:
    """The same raster, keeping its latest chunks decoded if they are large."""
    return replace(raster, read=_ChunkCache(raster)) if has_large_chunks(raster) else raster


class _Chunk:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.values: np.ndarray | None = None


class _ChunkCache:
    def __init__(self, raster: Raster) -> None:
        self.raster = raster
        self.lock = threading.Lock()
        self.chunks: OrderedDict[tuple[int, int], _Chunk] = OrderedDict()

    def __reduce__(self) -> tuple:
        return _ChunkCache, (self.raster,)

    def __call__(self, rows: slice, columns: slice) -> np.ndarray:
        height, width = chunk_shape(self.raster)
        down = list(overlaps(bounded(rows, self.raster.shape[0]), height))
        across = list(overlaps(bounded(columns, self.raster.shape[1]), width))
        if not down or not across:
            return self.raster.read(rows, columns)
        if len(down) == len(across) == 1:
            return self._chunk(down[0][0], across[0][0])[down[0][1], across[0][1]]
        planes = self.raster.shape[2] + self.raster.alpha
        window = np.empty((down[-1][2].stop, across[-1][2].stop, planes), self.raster.dtype)
        for (row, from_rows, to_rows), (column, from_columns, to_columns) in product(down, across):
            window[to_rows, to_columns] = self._chunk(row, column)[from_rows, from_columns]
        return window

    def _chunk(self, row: int, column: int) -> np.ndarray:
        _make_room_for(self)
        with self.lock:
            chunks = self.chunks
            chunk = chunks.setdefault((row, column), _Chunk())
            chunks.move_to_end((row, column))
            if len(chunks) > _chunks_kept(self.raster):
                chunks.popitem(last=False)
        with chunk.lock:  # Other threads that want this chunk wait for it, rather than decode it too.
            if chunk.values is None:
                (height, width), (rows, columns, _) = chunk_shape(self.raster), self.raster.shape
                top, left = row * height, column * width
                window = slice(top, min(top + height, rows)), slice(left, min(left + width, columns))
                chunk.values = self.raster.read(*window)
            return chunk.values


_in_use: WeakKeyDictionary[_ChunkCache, int] = WeakKeyDictionary()  # Their sizes, least recent first.
_in_use_lock = threading.Lock()


def _make_room_for(cache: _ChunkCache) -> None:
    """Empty the caches of rasters no longer being read, or a list of scenes would all stay in memory."""
    with _in_use_lock:
        _in_use[cache] = _in_use.pop(cache, 0) or cache_bytes(cache.raster)
        held = 0
        for other, size in reversed(list(_in_use.items())[:-RASTERS_KEPT]):
            held += size
            if held > SPARE_BYTES:
                other.chunks = OrderedDict()
                del _in_use[other]

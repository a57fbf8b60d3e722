"""Windows of rasters that are stored as a grid of blocks."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from fastspec.io.faults import require_plausible
from fastspec.io.raster import Raster

LARGE_BLOCK = 2**22
"""Pixels. A block above this size outlasts one tile of work."""


def bounded(window: slice, length: int) -> slice:
    """The same window with both ends stated, and within 0..length."""
    start, stop, step = window.indices(length)
    if step != 1:
        raise ValueError("a window cannot have a step")
    return slice(start, max(start, stop))


def extent(window: slice) -> int:
    return window.stop - window.start


def overlaps(window: slice, block: int) -> Iterator[tuple[int, slice, slice]]:
    """For each block that a window touches: its number, and the overlap in the block and in the window."""
    for number in range(window.start // block, -(-window.stop // block) if extent(window) else 0):
        corner = number * block
        start, stop = max(window.start, corner), min(window.stop, corner + block)
        yield number, slice(start - corner, stop - corner), slice(start - window.start, stop - window.start)


def keep_decoded(raster: Raster) -> Raster:
    """Decode a large block once for all the tiles within it. The pixels are freed with the raster."""
    height, width = raster.chunks
    planes = raster.shape[2] + raster.alpha
    require_plausible(raster.name, height * width * planes * raster.dtype.itemsize)
    is_whole = height >= raster.shape[0] and width >= raster.shape[1]
    if not is_whole and height * width <= LARGE_BLOCK:
        return raster
    block = _block_cache(raster)

    def read(rows: slice, columns: slice) -> np.ndarray:
        if is_whole:
            return block(0, 0)[rows, columns]
        out = np.empty((extent(rows), extent(columns), planes), raster.dtype)
        for (i, y, out_y), (j, x, out_x) in product(overlaps(rows, height), overlaps(columns, width)):
            out[out_y, out_x] = block(i, j)[y, x]
        return out

    return replace(raster, read=read)


def _block_cache(raster: Raster) -> Callable[[int, int], np.ndarray]:
    lock = threading.Lock()

    @lru_cache(maxsize=2)  # A halo reaches into the next block.
    def decode(*position: int) -> np.ndarray:
        rows, columns = (
            bounded(slice(number * side, (number + 1) * side), length)
            for number, side, length in zip(position, raster.chunks, raster.shape)
        )
        pixels = raster.read(rows, columns)
        pixels.flags.writeable = False
        return pixels

    def block(row: int, column: int) -> np.ndarray:
        with lock:
            return decode(row, column)

    return block

"""The CUDA kernels: how threads share the pixels. Each function builds one, and gives its block size.

Unless a kernel is `exact`, it flushes denormals, and takes quotients and roots to 2 ulp.
"""

from importlib import import_module
from typing import Any
from unittest.mock import patch

import numpy as np
from numba import cuda

from fastspec.kernels.gpu.reading import Source, Stack, address_at, place_of
from fastspec.kernels.simd.memory import pointer_at

_THREADS, _WARP = 128, 32
_SHARED_BYTES = 48 * 1024
_SHARED_PERCENT = 50
"""Shared memory and the first cache divide one store. Left alone, the driver leaves no room for tables."""

# numba-cuda cannot compile until this module has loaded, and it asks for a name that NumPy 2.5 dropped.
with patch.object(np, "row_stack", np.vstack, create=True):
    import_module("numba.cuda.np.arrayobj")


def tile_threads(size: int, depth: int = 0) -> int:
    """The pixels whose spectra and picks fit in a block's shared memory, in whole warps. It may be none."""
    return min(_THREADS, _SHARED_BYTES // (4 * (size | 1) + 8 * depth) // _WARP * _WARP)


def _emptying(size: int, threads: int) -> tuple[Any, int]:
    """`empty(tile, out, first, count)` copies a block's spectra out in whole lines. Also the tile's pitch."""
    pitch = size | 1  # An odd pitch spreads a band over all banks.

    @cuda.jit(device=True)
    def empty(tile: np.ndarray, out: Stack, first: int, count: int) -> None:
        cuda.syncthreads()
        thread = cuda.threadIdx.x
        target = pointer_at(out.address + 4 * (first * size + thread), np.float32)
        left = np.int32(min(count - first, threads) * size - thread)
        for step in range(0, threads * size, threads):
            if step < left:
                gaps = np.uint32(step + thread) // np.uint32(size) * np.uint32(pitch - size)
                target[step] = tile[np.uint64(thread + step + np.int64(gaps))]

    return empty, pitch


def tiled(estimate: Any, size: int, exact: bool) -> tuple[Any, int]:
    """For contiguous band-last output. Spectra meet in a tile of shared memory on their way out."""
    threads = tile_threads(size)
    empty, pitch = _emptying(size, threads)
    values = threads * pitch

    @cuda.jit(fastmath=not exact)
    def fill(source: Source, out: Stack, count: int) -> None:
        tile = cuda.shared.array(values, np.float32)
        thread, first = cuda.threadIdx.x, cuda.blockIdx.x * threads
        if first >= count:
            return
        estimate(source, place_of(source.pixels, min(first + thread, count - 1)), tile, thread * pitch, 1)
        empty(tile, out, first, count)

    return fill, threads


def blended(pick: Any, blend: Any, size: int, depth: int) -> tuple[Any, int]:
    """The same, where pixels pick rows of a table. Neighbouring threads then share the work on each pixel.

    A load takes a cycle for each cache line that a warp touches, so this way a row costs one and not eight.
    """
    threads, quads = tile_threads(size, depth), -(-size // 4)
    empty, pitch = _emptying(size, threads)
    values, words = threads * pitch, threads * depth

    @cuda.jit(shared_memory_carveout=_SHARED_PERCENT)
    def fill(source: Source, out: Stack, count: int) -> None:
        tile = cuda.shared.array(values, np.float32)
        picks = cuda.shared.array(words, np.int64)
        thread, first = cuda.threadIdx.x, cuda.blockIdx.x * threads
        if first >= count:
            return
        pick(source, place_of(source.pixels, min(first + thread, count - 1)), picks, thread * depth)
        cuda.syncthreads()
        for step in range(0, threads * quads, threads):
            pixel = np.int64(np.uint32(step + thread) // np.uint32(quads))
            band = 4 * (step + thread - pixel * quads)
            blend(picks, pixel * depth, band, tile, pixel * pitch + band)
        empty(tile, out, first, count)

    return fill, threads


def direct(estimate: Any, exact: bool) -> tuple[Any, int]:
    """For any other output. Where it is band-first, neighbouring threads write whole lines as they are."""

    @cuda.jit(fastmath=not exact)
    def fill(source: Source, out: Stack, count: int) -> None:
        pixel = cuda.grid(1)
        if pixel < count:
            at = place_of(source.pixels, pixel)
            estimate(source, at, pointer_at(address_at(out, at), np.float32), 0, out.strides[3] // 4)

    return fill, _THREADS


def summing(add_up: Any, size: int) -> tuple[Any, int]:
    """Each block gives a row of sums. With no atomics, they are the same in every run."""
    threads = 2 * _WARP
    values = threads * size

    @cuda.jit
    def fill(source: Source, sums: np.ndarray, count: int) -> None:
        tile, thread = cuda.shared.array(values, np.float64), cuda.threadIdx.x
        add_up(source, cuda.grid(1), count, cuda.gridsize(1), tile, thread * size)
        cuda.syncthreads()
        if thread < size:
            total = 0.0
            for other in range(threads):
                total += tile[other * size + thread]
            sums[cuda.blockIdx.x, thread] = total

    return fill, threads

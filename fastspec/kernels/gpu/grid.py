"""The CUDA kernels: how threads share the pixels. Each function builds one, and gives its block size."""

from importlib import import_module
from typing import Any
from unittest.mock import patch

import numpy as np
from numba import cuda

from fastspec.kernels.gpu.reading import Source, Stack, address_at, place_of
from fastspec.kernels.simd.memory import pointer_at

_THREADS, _WARP = 128, 32
_SHARED_BYTES = 48 * 1024
WIDEST_TILED = _SHARED_BYTES // (4 * _WARP) - 1
"""The most bands of which a warp's spectra fit in shared memory."""

# numba-cuda cannot compile until this module has loaded, and it asks for a name that NumPy 2.5 dropped.
with patch.object(np, "row_stack", np.vstack, create=True):
    import_module("numba.cuda.np.arrayobj")

# This flushes denormals, and takes quotients and roots to 2 ulp. What a kernel calls keeps its NaN checks.
_kernel = cuda.jit(fastmath=True)


def tiled(estimate: Any, size: int) -> tuple[Any, int]:
    """For contiguous band-last output. Spectra meet in shared memory, so that warps write whole lines."""
    pitch = size | 1  # An odd pitch spreads a band over all banks.
    threads = min(_THREADS, _SHARED_BYTES // (4 * pitch * _WARP) * _WARP)
    values = threads * pitch

    @_kernel
    def fill(source: Source, out: Stack, count: int) -> None:
        tile = cuda.shared.array(values, np.float32)
        thread, first = cuda.threadIdx.x, cuda.blockIdx.x * threads
        if first >= count:
            return
        estimate(source, place_of(source.pixels, min(first + thread, count - 1)), tile, thread * pitch, 1)
        cuda.syncthreads()
        target = pointer_at(out.address + 4 * (first * size + thread), np.float32)
        left = np.int32(min(count - first, threads) * size - thread)
        for step in range(0, threads * size, threads):
            if step < left:
                gaps = np.uint32(step + thread) // np.uint32(size) * np.uint32(pitch - size)
                target[step] = tile[np.uint64(thread + step + np.int64(gaps))]

    return fill, threads


def direct(estimate: Any) -> tuple[Any, int]:
    """For any other output. Where it is band-first, neighbouring threads write whole lines as they are."""

    @_kernel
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

    @_kernel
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

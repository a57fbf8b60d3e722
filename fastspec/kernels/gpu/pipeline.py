"""The Python side of running a program on the current device."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numba import cuda

from fastspec.kernels.gpu import grid
from fastspec.kernels.gpu.arrays import View
from fastspec.kernels.gpu.constants import upload
from fastspec.kernels.gpu.pixel import adder, blender, estimator, picker
from fastspec.kernels.gpu.reading import Source, Stack, reader
from fastspec.kernels.pipeline import Decoding, Program

_FEWEST_BLOCKS = 128
"""Numba warns the user about a launch of fewer."""
_SUMMING_BLOCKS = 2048


@lru_cache(16)
def _curve_on(device: int, curve: bytes) -> Any:
    return upload(np.frombuffer(curve).astype(np.float32))


@lru_cache(16)
def _arguments(device: int, decoding: Decoding, channels: int) -> tuple[Any, tuple[Any, ...]]:
    """The curve, which this keeps alive, and the rest of a `Source`."""
    curve = _curve_on(device, decoding.curve.tobytes()) if decoding.curve.size else None
    address = 0 if curve is None else curve.__cuda_array_interface__["data"][0]
    matrix = np.eye(channels) if decoding.matrix is None else decoding.matrix
    return curve, (address, tuple(map(tuple, matrix.astype(np.float32))), np.float32(decoding.bright))


def _source(pixels: Stack, device: int, decoding: Decoding) -> Source:
    return Source(pixels, *_arguments(device, decoding, pixels.shape[3])[1])


def _stacks(views: tuple[View, ...], kept: int) -> Iterator[list[Stack]]:
    """Arrays of the same pixels as stacks, in as few launches as their strides allow.

    The last `kept` axes before the planes stay apart, and the others merge where they can.
    """
    axes: list[tuple[int, ...]] = []  # A size, then each view's stride.
    for number, (size, *strides) in enumerate(zip(views[0].shape[:-1], *(view.strides for view in views))):
        merges = number < len(views[0].shape) - 1 - kept
        if merges and axes and list(axes[-1][1:]) == [size * stride for stride in strides]:
            size *= axes.pop()[0]
        if size > 1 or not merges:
            axes.append((size, *strides))
    sizes, *each = zip(*[(1, *[0] * len(views))] * (3 - len(axes)), *axes)
    for index in product(*map(range, sizes[:-3])):
        yield [
            Stack(
                view.address + sum(i * stride for i, stride in zip(index, strides)),
                (*sizes[-3:], view.shape[-1]),
                (*strides[-3:], view.strides[-1]),
            )
            for view, strides in zip(views, each)
        ]


@dataclass(frozen=True, eq=False)
class DevicePipeline:
    """A program for one type of pixel. It serves any decoding with the same `linearise` as this one."""

    program: Program
    dtype: np.dtype
    decoding: Decoding
    _kernels: dict[bool, tuple[Any, int]] = field(default_factory=dict)

    def kernel(self, contiguous: bool) -> tuple[Any, int]:
        """A new one for this layout of the output, and its block size."""
        program, read = self.program, reader(self.program.channels, self.dtype, self.decoding)
        searches = program.locate is not None  # It rounds as the processor does, to settle near-ties alike.
        if (
            contiguous
            and searches
            and not program.constrain
            and grid.tile_threads(program.size, program.depth)
        ):
            return grid.blended(picker(program, read), blender(program), program.size, program.depth)
        if contiguous and grid.tile_threads(program.size):
            return grid.tiled(estimator(program, read), program.size, exact=searches)
        return grid.direct(estimator(program, read), exact=searches)

    def run(self, pixels: View, out: View, decoding: Decoding, stream: Any) -> None:
        """Queue the work that fills `out` (..., size) from `pixels` (..., channels), and do not wait."""
        contiguous = out.is_contiguous
        for source, target in _stacks((pixels, out), 2 * self.program.halo):
            count = math.prod(source.shape[:3])
            arguments = _source(source, pixels.device, decoding), target, count
            if contiguous not in self._kernels:
                kernel, threads = self.kernel(contiguous)
                # Otherwise Numba works the types out at every launch.
                self._kernels[contiguous] = kernel.specialize(*arguments), threads
            kernel, threads = self._kernels[contiguous]
            kernel[max(-(-count // threads), _FEWEST_BLOCKS), threads, stream](*arguments)


class DeviceSums:
    """Sums over all pixels of the four `terms` of each linear channel, and a count of the bright ones."""

    def __init__(self, terms: Any, channels: int, dtype: np.dtype, decoding: Decoding) -> None:
        size = 4 * channels + 1
        self._kernel, self._threads = grid.summing(
            adder(terms, channels, reader(channels, dtype, decoding)), size
        )
        self._sums, self._lock = cuda.device_array((_SUMMING_BLOCKS, size)), threading.Lock()

    def __call__(self, pixels: View, decoding: Decoding, stream: Any) -> tuple[np.ndarray, int]:
        """The (4, channels) sums, and the count. It waits for the stream."""
        total = np.zeros(self._sums.shape[1])
        for (stack,) in _stacks((pixels,), 0):
            source, count = _source(stack, pixels.device, decoding), math.prod(stack.shape[:3])
            with self._lock:
                self._kernel[len(self._sums), self._threads, stream](source, self._sums, count)
                rows = self._sums.copy_to_host(stream=stream)
                stream.synchronize()
            total += rows.sum(0)
        return total[:-1].reshape(4, -1), int(total[-1])

"""Finding a thread's pixel, and decoding it."""

from typing import Any, NamedTuple

import numpy as np

from fastspec.kernels.compiling import inline
from fastspec.kernels.gpu.constants import bound
from fastspec.kernels.pipeline import Decoding
from fastspec.kernels.pixels import decode
from fastspec.kernels.simd.memory import Planes, pointer_at, thread_planes

type Place = tuple[int, int, int]
"""An image of a stack, a row and a column."""


class Stack(NamedTuple):
    """(images, rows, columns, planes) in a device's memory. Strides are in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Source(NamedTuple):
    """The pixels, and the parts of their `Decoding` that can change without a new kernel."""

    pixels: Stack
    curve: int
    """Its address."""
    matrix: tuple[tuple[np.float32, ...], ...]
    bright: np.float32


class _Plan(NamedTuple):
    channels: int
    alpha: int
    matrix: Any
    bright: Any


@inline
def place_of(stack: Stack, pixel: Any) -> Any:
    """Where a pixel lies, counting in reading order."""
    _, rows, columns, _ = stack.shape
    if pixel < columns:  # Most stacks are one long row, and division is slow.
        return 0, 0, np.int64(pixel)
    row = np.int64(np.uint64(pixel) // np.uint64(columns))
    image = np.int64(np.uint64(row) // np.uint64(rows))
    return image, row - image * rows, pixel - row * columns


@inline
def address_at(stack: Stack, at: Place) -> int:
    """That of a pixel's first value."""
    return stack.address + at[0] * stack.strides[0] + at[1] * stack.strides[1] + at[2] * stack.strides[2]


@inline
def neighbour_of(stack: Stack, at: Place, number: int, side: int) -> Place:
    """One of the side x side places around a pixel, in reading order. The image's border repeats."""
    if side == 1:
        return at
    y, x = at[1] + number // side - side // 2, at[2] + number % side - side // 2
    return at[0], min(max(y, 0), stack.shape[1] - 1), min(max(x, 0), stack.shape[2] - 1)


def reader(channels: int, dtype: np.dtype, decoding: Decoding) -> Any:
    """`read(source, place, planes)` decodes a pixel, and gives 1 if it is bright."""
    stored, codes, (curved, tables) = dtype.type, decoding.curve.shape[1], bound(decoding.linearise)

    @inline
    def read(source: Source, at: Place, planes: Planes) -> int:
        address, raw = address_at(source.pixels, at), thread_planes(channels, np.float32)
        for c in range(channels):
            code = pointer_at(address + c * source.pixels.strides[3], stored)[0]
            if codes:
                raw[c] = pointer_at(source.curve, np.float32)[c * codes + np.int64(code)]
            else:
                raw[c] = np.float32(code)
        curved(raw, tables)
        return decode(_Plan(channels, 0, source.matrix, source.bright), raw, planes)[1]

    return read

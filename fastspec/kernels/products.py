"""The matrix products that turn a block's features into spectra."""

from collections.abc import Callable

import numpy as np

from fastspec.kernels.compiling import inline
from fastspec.kernels.simd.machine import LANES
from fastspec.kernels.simd.memory import (
    BLOCK,
    Planes,
    Pointer,
    add_outer,
    address_of,
    load,
    pointer_at,
    store,
    store_rows,
    transpose_square,
    zero_rows,
)

WIDTH = 2 * LANES
HEIGHT = LANES // 2
"""HEIGHT x WIDTH sums fill half of the registers."""
FEW = 3
PADDING = 32
"""Rows of bands are padded to a multiple of this, so that whole vectors can be read."""

# Rows of the result may lie closer together than a whole number of vectors. Each function here goes through
# the columns backwards and the rows forwards, so that what spills over a row's end is overwritten later.


@inline
def _last_start(size: int, step: int) -> int:
    return (size - 1) // step * step


def _contraction(rows: int, lanes: int) -> Callable[..., None]:
    @inline
    def contract(
        left: Pointer, left_starts: Pointer, height: int,
        right: Pointer, right_starts: Pointer, width: int,
        depth: int, out: Pointer, pitch: int,
    ) -> None:  # fmt: skip
        for j in range(_last_start(width, lanes), -1, -lanes):
            for i in range(0, height, rows):
                sums = zero_rows(load(right, 0, lanes), rows)
                for k in range(depth):
                    sums = add_outer(sums, left, left_starts[k] + i, load(right, right_starts[k] + j, lanes))
                store_rows(out, i * pitch + j, pitch, sums)

    return contract


contract = _contraction(HEIGHT, WIDTH)
"""out[i, j] = the sum over k of left[left_starts[k] + i] * right[right_starts[k] + j].

With weights on the left and features on the right, `out` is band-first. Swapped, it is band-last.
"""
contract_few = _contraction(FEW, 2 * WIDTH)
"""The same, for band-first results of at most FEW bands, such as a camera's."""


@inline
def blend(
    table: Pointer, starts: Planes, shares: Planes, depth: int, bands: int, out: Pointer, pitch: int
) -> None:
    """out[pixel] = the sum over k of shares[k, pixel] * the row of `table` at starts[k, pixel]."""
    for j in range(_last_start(bands, WIDTH), -1, -WIDTH):
        for p in range(0, BLOCK, 2):
            first = shares[0, p] * load(table, starts[0, p] + j, WIDTH)
            second = shares[0, p + 1] * load(table, starts[0, p + 1] + j, WIDTH)
            for k in range(1, depth):
                first += shares[k, p] * load(table, starts[k, p] + j, WIDTH)
                second += shares[k, p + 1] * load(table, starts[k, p + 1] + j, WIDTH)
            store(out, p * pitch + j, first)
            store(out, (p + 1) * pitch + j, second)


@inline
def transpose(source: Pointer, source_pitch: int, height: int, width: int, out: Pointer, pitch: int) -> None:
    """out[j, i] = source[i, j], in whole squares of LANES."""
    for i in range(_last_start(height, LANES), -1, -LANES):
        for j in range(0, width, LANES):
            corner = pointer_at(address_of(source, i * source_pitch + j), np.float32)
            transpose_square(
                corner, source_pitch, pointer_at(address_of(out, j * pitch + i), np.float32), pitch
            )

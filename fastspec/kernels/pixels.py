"""The two ends of the pipeline: stored codes into linear planes, and finished values into the output."""

import numpy as np

from fastspec.kernels.compiling import Fields, inline
from fastspec.kernels.simd.memory import (
    BLOCK,
    Planes,
    Pointer,
    load,
    load_triples,
    pointer_at,
    prefetch,
    store,
    store_first,
    stream,
)
from fastspec.kernels.simd.vectors import bits, convert, count_bits, where

UINT8, UINT16, FLOAT32, FLOAT64 = range(4)
KINDS = {np.dtype("u1"): UINT8, np.dtype("u2"): UINT16, np.dtype("f4"): FLOAT32, np.dtype("f8"): FLOAT64}
NO_DATA = 65535
"""What stands for NaN in uint16 output."""
LINE = 16
"""The float32 values in a cache line."""


@inline
def _read_channel(
    kind: int, address: int, stride: int, curve: np.ndarray, plane: Planes, c: int, first: int, last: int
) -> None:
    if kind == UINT8:
        for p in range(first, last):
            plane[c, p] = curve[c, pointer_at(address + p * stride, np.uint8)[0]]
    elif kind == UINT16:
        for p in range(first, last):
            plane[c, p] = curve[c, pointer_at(address + p * stride, np.uint16)[0]]
    elif kind == FLOAT32:
        for p in range(first, last):
            plane[c, p] = pointer_at(address + p * stride, np.float32)[0]
    else:
        for p in range(first, last):
            plane[c, p] = pointer_at(address + p * stride, np.float64)[0]


@inline
def read(plan: Fields, image: Fields, y: int, x: int, raw: Planes) -> None:
    """Fill `raw` from a row of the image, through the curve. Beyond the image, its border repeats."""
    address = image.address + min(max(y, 0), image.rows - 1) * image.row_stride + x * image.column_stride
    first, last = max(-x, 0), min(image.columns - x, BLOCK)
    planes = plan.channels + plan.alpha
    # With a halo, work goes down the image and not along it.
    ahead = address + 2 * (image.row_stride if plan.halo else BLOCK * image.column_stride)
    for line in range(0, min(BLOCK * image.column_stride, 2048), 4 * LINE):
        prefetch(ahead + line)
    packed = image.kind == FLOAT32 and planes == 3 and image.column_stride == 12 and image.plane_stride == 4
    if packed and last - first == BLOCK:
        raw[0], raw[1], raw[2] = load_triples(pointer_at(address, np.float32))
        return
    for c in range(planes):
        _read_channel(
            image.kind, address + c * image.plane_stride, image.column_stride, plan.curve, raw, c, first, last
        )
        for p in range(first):
            raw[c, p] = raw[c, first]
        for p in range(last, BLOCK):
            raw[c, p] = raw[c, last - 1]


@inline
def decode(plan: Fields, raw: Planes, pixel: Planes) -> tuple[int, int]:
    """Apply the matrix, and put NaN for no data. Returns those pixels and the bright ones, as bits."""
    poison, peak = raw[0] * 0, raw[0]
    for c in range(1, plan.channels):
        poison, peak = poison + raw[c] * 0, max(peak, raw[c])
    if plan.alpha:
        poison = where(raw[plan.channels] > 0, poison, np.nan)
    for c in range(plan.channels):
        if len(plan.matrix):
            value = poison
            for other in range(plan.channels):
                value += plan.matrix[c, other] * raw[other]
            pixel[c] = value
        else:
            pixel[c] = raw[c] + poison
    return bits(poison != 0), bits(peak + poison >= plan.bright)


@inline
def write_floats(values: Pointer, count: int, address: int, streams: bool) -> None:
    """Copy a run of values out. If `streams` is set, its whole cache lines go past the cache."""
    target, head = pointer_at(address, np.float32), min(-address % (4 * LINE) // 4, count)
    tail = count - (count - head) % LINE
    if head:
        store_first(target, 0, load(values, 0, LINE), head)
    if streams and address % 4 == 0:
        for i in range(head, tail, LINE):
            stream(target, i, load(values, i, LINE))
    else:
        for i in range(head, tail, LINE):
            store(target, i, load(values, i, LINE))
    if tail < count:
        store_first(target, tail, load(values, tail, LINE), count - tail)


@inline
def write_counts(values: Pointer, count: int, address: int) -> int:
    """Round a run of values to uint16. Returns how many had to be clipped."""
    target, clipped = pointer_at(address, np.uint16), 0
    for i in range(0, count, LINE):
        exact, lanes = round(load(values, i, LINE)), min(count - i, LINE)
        clipped += count_bits(bits((exact < 0) | (exact >= NO_DATA)) & ((1 << lanes) - 1))
        held = where(exact != exact, NO_DATA, min(max(exact, 0), NO_DATA - 1))
        codes = convert(convert(held, np.int32), np.uint16)
        if lanes == LINE:
            store(target, i, codes)
        else:
            store_first(target, i, codes, lanes)
    return clipped

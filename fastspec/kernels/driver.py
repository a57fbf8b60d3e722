"""The one loop that every method runs in. A block of pixels goes through all steps while it is in L1:

    read, decode -> expand -> contract       -> constrain -> read out -> write
                           or locate, blend

`expand`, `locate` and `constrain` are formulas that the caller supplies, by address. The fields of `plan`,
`image` and `out` are listed in pipeline.py. Scratch memory is a run of planes, which `plan` divides up.
"""

import numpy as np

from fastspec.kernels.compiling import Fields, inline
from fastspec.kernels.pixels import LINE, UINT16, decode, read, write_counts, write_floats
from fastspec.kernels.products import FEW, blend, contract, contract_few, transpose
from fastspec.kernels.simd.linkage import call
from fastspec.kernels.simd.machine import LANES, fence, flush_denormals, restore_denormals
from fastspec.kernels.simd.memory import (
    BLOCK,
    Pointer,
    address_of,
    load,
    planes_at,
    pointer_at,
    prefetch,
    store_triples,
)
from fastspec.kernels.simd.vectors import bits, count_bits, where

NO_DATA_COUNT, BRIGHT_COUNT, CLIPPED_COUNT, MARKED_COUNT = range(4)


@inline
def _floats(address: int) -> Pointer:
    return pointer_at(address, np.float32)


@inline
def _multiply(
    weights: np.ndarray, starts: np.ndarray, size: int, source: int, rows: Pointer, target: int, planar: bool
) -> None:
    """target = weights.T @ the given rows of `source`, in either layout."""
    by_band = _floats(address_of(weights, 0)), pointer_at(address_of(starts, 0), np.int32), size
    by_pixel = _floats(source), rows, BLOCK
    left, right = (by_band, by_pixel) if planar else (by_pixel, by_band)
    if planar and size <= FEW:
        contract_few(*left, *right, len(weights), _floats(target), BLOCK)
    else:
        contract(*left, *right, len(weights), _floats(target), right[2])


@inline
def _gather_pixel(plan: Fields, scratch: int, rows: Pointer, count: int) -> None:
    """Copy some of the ring's rows side by side, with zero for NaN so that a formula can index by them."""
    pixel, ring = planes_at(scratch + plan.pixel, np.float32), _floats(scratch + plan.ring)
    for k in range(count):
        value = load(ring, rows[k], BLOCK)
        pixel[k] = where(value == value, value, 0)


@inline
def _locate(plan: Fields, scratch: int, rows: Pointer) -> None:
    """Find each pixel's nodes and shares."""
    _gather_pixel(plan, scratch, rows, plan.features.shape[1])
    call(plan.locate, (scratch + plan.pixel, scratch + plan.nodes, scratch + plan.shares, plan.locate_tables))
    nodes, shares = planes_at(scratch + plan.nodes, np.int32), planes_at(scratch + plan.shares, np.float32)
    for k in range(plan.depth):
        nodes[k] = min(max(nodes[k], 0), len(plan.weights) - 1) * plan.weights.shape[1]
    for k in range(0, plan.features.shape[1], plan.channels):
        shares[0] += load(_floats(scratch + plan.ring), rows[k], BLOCK) * 0


@inline
def _apply_method(plan: Fields, scratch: int, rows: Pointer, planar: bool) -> None:
    result, spare, ring = scratch + plan.result, scratch + plan.spare, scratch + plan.ring
    if plan.locate:
        _locate(plan, scratch, rows)
        nodes = planes_at(scratch + plan.nodes, np.int32)
        shares = planes_at(scratch + plan.shares, np.float32)
        pitch = plan.weights.shape[1] if planar else plan.bands
        blend(
            plan.weights, nodes, shares, plan.depth, plan.bands, _floats(spare if planar else result), pitch
        )
        if planar:
            transpose(_floats(spare), pitch, BLOCK, plan.bands, _floats(result), BLOCK)
    elif len(plan.weights):
        _multiply(plan.weights, plan.weight_starts, plan.bands, ring, rows, result, planar)
    else:
        for k in range(plan.bands):
            planes_at(result, np.float32)[k] = load(_floats(ring), rows[k], BLOCK)


@inline
def _estimate(plan: Fields, scratch: int, phase: int, band_first: bool) -> int:
    """Run the method and the steps after it. Returns the address of the block's results."""
    result, spare = scratch + plan.result, scratch + plan.spare
    # Band-last work has bands in its lanes, which a few bands would leave idle.
    planar = (
        band_first
        or plan.constrain != 0
        or not len(plan.weights)
        or (plan.bands <= LANES and not plan.locate)
    )
    _apply_method(
        plan, scratch, pointer_at(address_of(plan.features, phase * plan.features.shape[1]), np.int32), planar
    )
    if plan.constrain:
        _gather_pixel(
            plan, scratch, pointer_at(address_of(plan.centre, phase * plan.channels), np.int32), plan.channels
        )
        call(plan.constrain, (scratch + plan.pixel, result, plan.constrain_tables))
    if len(plan.readout):
        bands = pointer_at(address_of(plan.band_starts, 0), np.int32)
        _multiply(plan.readout, plan.readout_starts, plan.size, result, bands, spare, planar)
        result, spare = spare, result
    if band_first or not planar:
        return result
    if plan.size == 3:
        planes = planes_at(result, np.float32)
        store_triples(_floats(spare), planes[0], planes[1], planes[2])
    else:
        transpose(_floats(result), BLOCK, plan.size, BLOCK, _floats(spare), plan.size)
    return spare


@inline
def _write(plan: Fields, out: Fields, result: int, address: int, pixels: int) -> int:
    """Copy a block's results out, in the longest runs that the layout allows."""
    if out.band_first:
        runs, length, pitch, stride = plan.size, pixels, BLOCK, out.plane_stride
    elif out.column_stride == plan.size * out.plane_stride:
        runs, length, pitch, stride = 1, pixels * plan.size, 0, 0
    else:
        runs, length, pitch, stride = pixels, plan.size, plan.size, out.column_stride
    clipped = 0
    for run in range(runs):
        values = _floats(result + 4 * run * pitch)
        if out.kind == UINT16:
            clipped += write_counts(values, length, address + run * stride)
        else:
            write_floats(values, length, address + run * stride, out.streams)
    return clipped


@inline
def _lead(out: Fields, row: int) -> int:
    """The length of a first, short block after which every block starts on a cache line."""
    for pixels in range(LINE if out.streams else 0):
        if (row + pixels * out.column_stride) % (4 * LINE) == 0:
            return pixels
    return 0


def drive(plan: Fields, image: Fields, out: Fields) -> None:
    """Fill `out` from `image`, and add to the counts at the start of the scratch memory."""
    mode, scratch, halo = flush_denormals(), out.scratch, plan.halo
    counts, raw = pointer_at(scratch, np.int64), planes_at(scratch + plan.raw, np.float32)
    step, slots = BLOCK - 2 * halo, 1 + 2 * halo
    # With a halo, work goes down strips one block wide, so that a ring of three rows expands each pixel once.
    strip = step if halo else out.columns
    for left in range(0, out.columns, strip):
        right = min(left + strip, out.columns)
        for y in range(-2 * halo, out.rows):
            row, x = out.address + y * out.row_stride, left
            phase = (y + 2 * halo) % slots
            newest = scratch + plan.ring + phase * plan.slot
            pixels = (0 if halo else _lead(out, row)) or step
            while x < right:
                pixels = min(pixels, right - x)
                if halo:  # A strip's ends fill only part of a cache line, which must then be read.
                    prefetch(row + 2 * out.row_stride + x * out.column_stride)
                    prefetch(row + 2 * out.row_stride + right * out.column_stride)
                read(plan, image, image.top + y + halo, image.left + x - halo, raw)
                missing, bright = decode(plan, raw, planes_at(newest, np.float32))
                if 0 <= y + halo < out.rows:
                    own = ((2 << (pixels - 1)) - 1) << halo
                    counts[NO_DATA_COUNT] += count_bits(missing & own)
                    counts[BRIGHT_COUNT] += count_bits(bright & own)
                    if plan.survey:
                        call(plan.survey, (newest, scratch + plan.raw, plan.survey_tables))
                        counts[MARKED_COUNT] += count_bits(bits(raw[0] > 0) & own)
                if plan.expand:
                    call(plan.expand, (newest, plan.expand_tables))
                if y >= 0:
                    result = _estimate(plan, scratch, phase, out.band_first)
                    counts[CLIPPED_COUNT] += _write(plan, out, result, row + x * out.column_stride, pixels)
                x, pixels = x + pixels, step
    fence()
    restore_denormals(mode)

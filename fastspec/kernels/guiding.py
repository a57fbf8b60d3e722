"""The loops of guided reconstruction: average into cells, fit an affine map at each, and blend the maps."""

import math

import numpy as np

from fastspec.kernels.compiling import inline, kernel
from fastspec.kernels.pixels import LINE, write_counts, write_floats
from fastspec.kernels.products import blend, transpose
from fastspec.kernels.simd.machine import fence, flush_denormals, restore_denormals
from fastspec.kernels.simd.memory import BLOCK, address_of, load, planes_at, pointer_at, store
from fastspec.kernels.simd.vectors import convert, like, total, where

REACH = 2
"""A cell's map is fitted on the cells within this many of it."""
DOUBLES = 8
"""The float64 values in a vector."""
_NEARNESS = tuple(math.exp(-0.5 * (distance / 0.8) ** 2) for distance in range(-REACH, REACH + 1))
_CONSTANT = 0.3
"""The term that makes a map affine, beside channels that average 1. The ridge bears on it accordingly."""
_DARK = 0.05
"""Errors count relative to a cell's brightness, or to this where it is darker."""


@kernel
def add_areas(planes: np.ndarray, row_edges: np.ndarray, column_edges: np.ndarray, sums: np.ndarray) -> None:
    """sums[i, j, plane] = the integral of finite values between these edges, and their area."""
    count, height, width = planes.shape
    values, areas = np.empty(width), np.empty(width)
    for i in range(len(row_edges) - 1):
        top, bottom = max(row_edges[i], 0), min(row_edges[i + 1], height)
        for plane in range(count):
            values[:] = areas[:] = 0
            for y in range(int(top), math.ceil(bottom)):
                share, row = min(bottom, y + 1) - max(top, y), planes[plane, y]
                for x in range(width):
                    finite = row[x] * 0 == 0
                    values[x] += share * row[x] if finite else 0.0
                    areas[x] += share if finite else 0.0
            for j in range(len(column_edges) - 1):
                left, right = max(column_edges[j], 0), min(column_edges[j + 1], width)
                first, last = int(left), math.ceil(right) - 1
                sums[i, j, plane, 0] = _integral(values, first, last, left, right)
                sums[i, j, plane, 1] = _integral(areas, first, last, left, right)


@inline
def _integral(line: np.ndarray, first: int, last: int, left: float, right: float) -> float:
    if first >= last:
        return line[last] * (right - left)
    inner = 0.0
    for x in range(first + 1, last):
        inner += line[np.uintp(x)]
    return line[first] * (first + 1 - left) + inner + line[last] * (right - last)


@inline
def _equation(colour: np.ndarray, spectrum: np.ndarray, prior: np.ndarray, row: np.ndarray) -> bool:
    """row = [what the prior misses | colour, constant] / brightness, or zero if data are missing.

    Returns whether the spectrum is whole. Bands that are NaN in the prior are left out.
    """
    channels, bands, square = len(colour), len(spectrum), _DARK**2
    for c in range(channels):
        square += np.float64(colour[c]) ** 2
    for b in range(bands):
        row[b] = spectrum[b]
    poison, scale = like(load(row, 0, DOUBLES), 0), 1 / math.sqrt(square)
    for b in range(0, bands, DOUBLES):
        value, first = load(row, b, DOUBLES), load(prior, b, DOUBLES)
        poison += where(first == first, value * 0, 0)
        for c in range(channels):
            value -= colour[c] * load(prior, c * prior.shape[1] + b, DOUBLES)
        store(row, b, where(first == first, value * scale, 0))
    for c in range(channels):
        row[bands + c] = colour[c] * scale
    row[bands + channels] = _CONSTANT * scale
    whole = total(poison) == 0
    if not (whole and square < np.inf):
        for b in range(len(row)):
            row[b] = 0
    return whole


@inline
def _sum_down(equations: np.ndarray, i: int, bands: int, sums: np.ndarray) -> None:
    """The normal equations of each column's cells, from row i down."""
    columns, terms, width = sums.shape
    for j in range(columns):
        for k in range(terms):
            for b in range(0, width, DOUBLES):
                value = like(load(sums, 0, DOUBLES), 0)
                for d in range(2 * REACH + 1):
                    start = ((i + d) * columns + j) * width
                    factor = _NEARNESS[d] * equations[i + d, j, bands + k]
                    value += factor * load(equations, start + b, DOUBLES)
                store(sums, (j * terms + k) * width + b, value)


@inline
def _sum_across(sums: np.ndarray, j: int, own: np.ndarray, extra: float, bands: int, out: np.ndarray) -> None:
    """The normal equations of one neighbourhood, with `extra` more weight on the equation of its own cell."""
    terms, width = out.shape
    for k in range(terms):
        for b in range(0, width, DOUBLES):
            value = extra * own[bands + k] * load(own, b, DOUBLES)
            for d in range(2 * REACH + 1):
                value += _NEARNESS[d] * load(sums, ((j + d) * terms + k) * width + b, DOUBLES)
            store(out, k * width + b, value)


@inline
def _eliminate(system: np.ndarray, bands: int, ridge: float) -> None:
    """Gauss-Jordan on [cross products | Gram matrix + ridge], which needs no pivoting."""
    terms, width = system.shape
    for k in range(terms):
        unit = 1 / (system[k, bands + k] + ridge)
        for b in range(0, width, DOUBLES):
            store(system, k * width + b, load(system, k * width + b, DOUBLES) * unit)
        for other in range(terms):
            if other != k:
                factor = system[other, bands + k]
                for b in range(0, width, DOUBLES):
                    at = other * width + b
                    store(
                        system, at, load(system, at, DOUBLES) - factor * load(system, k * width + b, DOUBLES)
                    )


@kernel
def fit_maps(
    colours: np.ndarray,
    spectra: np.ndarray,
    prior: np.ndarray,
    ridge: float,
    own_weight: float,
    maps: np.ndarray,
) -> np.ndarray:
    """maps[i, j] takes (colour, 1) to a spectrum, around cell [i + REACH, j + REACH].

    Weighted least squares, drawn towards `prior`, which is padded as `maps` is and has no constant.
    Returns which cells have whole spectra.
    """
    mode, (rows, columns, channels), bands = flush_denormals(), colours.shape, spectra.shape[2]
    terms, pitch = maps.shape[2:]
    width = -(-(bands + terms) // DOUBLES) * DOUBLES
    equations, whole = np.zeros((rows, columns, width)), np.empty((rows, columns), np.bool_)
    sums, system = np.empty((columns, terms, width)), np.empty((terms, width))
    for i in range(rows):
        for j in range(columns):
            whole[i, j] = _equation(colours[i, j], spectra[i, j], prior, equations[i, j])
    for i in range(len(maps)):
        _sum_down(equations, i, bands, sums)
        for j in range(maps.shape[1]):
            _sum_across(sums, j, equations[i + REACH, j + REACH], own_weight - 1, bands, system)
            _eliminate(system, bands, ridge)
            for k in range(terms):
                for b in range(0, bands, DOUBLES):
                    value = load(system, k * width + b, DOUBLES)
                    value = value + load(prior, k * pitch + b, DOUBLES) if k < channels else value * _CONSTANT
                    store(maps, ((i * maps.shape[1] + j) * terms + k) * pitch + b, convert(value, np.float32))
    restore_denormals(mode)
    return whole


@inline
def _between_rows(maps: np.ndarray, i: int, down: float, line: np.ndarray) -> None:
    for at in range(0, line.size, LINE):
        upper = load(maps, i * line.size + at, LINE)
        store(line, at, upper + down * (load(maps, (i + 1) * line.size + at, LINE) - upper))


@kernel
def apply_maps(
    pixels: np.ndarray, maps: np.ndarray, rows: tuple, columns: tuple, gains: np.ndarray,
    lowest: float, out: tuple, line: np.ndarray, scratch: np.ndarray,
) -> int:  # fmt: skip
    """Take each of (channels, y, x) pixels, times `gains`, through a bilinear blend of four maps.

    `rows` and `columns` give the map before each pixel and the fraction of the way to the next. `out` is the
    address, bands, width, item size, and row and band strides of a band-first array, and whether to stream
    it. Columns are padded to whole blocks. Returns how many values did not fit uint16.
    """
    mode, (terms, pitch), clipped = flush_denormals(), maps.shape[2:], 0
    address, bands, width, item, row_stride, band_stride, streams = out
    starts = planes_at(address_of(scratch, 0), np.int32)
    shares = planes_at(address_of(scratch, 2 * terms * BLOCK), np.float32)
    spare, result = address_of(scratch, 4 * terms * BLOCK), address_of(scratch, (4 * terms + pitch) * BLOCK)
    blended, planes = pointer_at(spare, np.float32), planes_at(result, np.float32)
    for y in range(pixels.shape[1]):
        _between_rows(maps, rows[0][y], rows[1][y], line)
        for x in range(0, width, BLOCK):
            first, across = load(columns[0], x, BLOCK) * (terms * pitch), load(columns[1], x, BLOCK)
            for k in range(terms):
                value = like(across, 1)
                if k < len(pixels):
                    value = gains[k] * load(pixels, (k * pixels.shape[1] + y) * pixels.shape[2] + x, BLOCK)
                starts[k], shares[k] = first + k * pitch, value * (1 - across)
                starts[terms + k], shares[terms + k] = first + (terms + k) * pitch, value * across
            blend(line, starts, shares, 2 * terms, bands, blended, pitch)
            transpose(blended, pitch, BLOCK, bands, pointer_at(result, np.float32), BLOCK)
            for b in range(bands):
                planes[b] = max(lowest, planes[b])
                values = pointer_at(address_of(planes, b * BLOCK), np.float32)
                target = address + y * row_stride + b * band_stride + x * item
                if item == 2:
                    clipped += write_counts(values, min(BLOCK, width - x), target)
                else:
                    write_floats(values, min(BLOCK, width - x), target, streams)
    fence()
    restore_denormals(mode)
    return clipped

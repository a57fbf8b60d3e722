"""Errors between true and estimated spectra, for LANES pixels at a time, in one pass over both."""

import math

import numpy as np

from fastspec.kernels.compiling import inline, kernel
from fastspec.kernels.simd.machine import LANES, flush_denormals, restore_denormals
from fastspec.kernels.simd.memory import (
    address_of,
    load,
    pointer_at,
    prefetch,
    store,
    store_first,
    transpose_square,
)
from fastspec.kernels.simd.vectors import Vector, like, total, where

RELATIVE, VALUES, SQUARED, PIXELS, ANGLE, GFC, DIRECTED, WITH_DATA = range(8)
"""The sums: relative errors and how many; mean squared errors and how many; angles and GFCs and how many;
and the pixels that have data, above the floor or not."""
SUMS = 8
ROUNDING = 1e-9
"""A true value under this share of its spectrum's peak is a zero that interpolation has blurred."""

# atan(x) / x in powers of x squared, highest first. These reach float32's precision at tan(pi / 8).
_ATAN_SERIES = tuple((-1) ** k / (2 * k + 1) for k in range(7, -1, -1))


@inline
def degrees_of(y: Vector, x: Vector) -> Vector:
    """atan2(y, x) in degrees, for y >= 0."""
    low, high = min(y, abs(x)), max(max(y, abs(x)), 1e-37)
    folded = low > high * math.tan(math.pi / 8)
    t = where(folded, low - high, low) / where(folded, low + high, high)
    series = like(t, 0)
    for coefficient in _ATAN_SERIES:
        series = series * (t * t) + coefficient
    angle = series * t * (180 / math.pi) + where(folded, like(t, 45), 0)
    angle = where(y > abs(x), 90 - angle, angle)
    return where(x < 0, 180 - angle, angle)


@inline
def _gather(flat: np.ndarray, band_first: bool, count: int, bands: int, first: int, rows: np.ndarray) -> None:
    """Put each band of LANES pixels in a row. Pixels past the end have no data."""
    if band_first and first + LANES <= count:
        for band in range(bands):
            store(rows, band * LANES, load(flat, band * count + first, LANES))
    elif not band_first and (first + LANES) * bands + LANES <= count * bands:
        for band in range(0, bands, LANES):
            source = pointer_at(address_of(flat, first * bands + band), np.float32)
            transpose_square(source, bands, pointer_at(address_of(rows, band * LANES), np.float32), LANES)
    else:
        for band in range(bands):
            for pixel in range(first, first + LANES):
                index = band * count + pixel if band_first else pixel * bands + band
                rows[band * LANES + pixel - first] = flat[index] if pixel < count else np.nan


@inline
def _extremes(rows: np.ndarray, bands: int) -> tuple:
    lowest = highest = load(rows, 0, LANES)
    for band in range(1, bands):
        value = load(rows, band * LANES, LANES)
        lowest, highest = min(lowest, value), max(highest, value)
    return lowest, highest


@inline
def _direction(truth: np.ndarray, estimate: np.ndarray, bands: int, tt: Vector, te: Vector) -> tuple:
    """Angle and |cosine|, from the estimate's part across the truth: float32 cosines lose small angles."""
    share, across = te / tt, like(tt, 0)
    for band in range(bands):
        rest = load(estimate, band * LANES, LANES) - share * load(truth, band * LANES, LANES)
        across += rest * rest
    along = te / math.sqrt(tt)
    length = math.sqrt(along * along + across)
    # A black estimate of a spectrum that is not black is as wrong as can be, rather than undefined.
    return where(length > 0, degrees_of(math.sqrt(across), along), 90), where(
        length > 0, abs(along) / length, 0
    )


@inline
def _project(rows: np.ndarray, observer: np.ndarray, gain: Vector, xyz: np.ndarray, index: int) -> None:
    x = y = z = like(gain, 0)
    for band in range(len(observer)):
        value = load(rows, band * LANES, LANES)
        x, y, z = x + value * observer[band, 0], y + value * observer[band, 1], z + value * observer[band, 2]
    store(xyz, index, x * gain)
    store(xyz, index + LANES, y * gain)
    store(xyz, index + 2 * LANES, z * gain)


@kernel
def score(
    truth: np.ndarray, truth_band_first: bool, estimate: np.ndarray, estimate_band_first: bool, bands: int,
    gain: float, floor: float, observer: np.ndarray, rows: np.ndarray,
    sums: np.ndarray, maps: np.ndarray, xyz: np.ndarray,
) -> None:  # fmt: skip
    """Add to `sums` the errors of `estimate` against `gain * truth`, where all true bands exceed `floor`.

    `maps`, unless empty, gets each pixel's MRAE, angle, RMSE and GFC. `xyz`, unless empty, gets both
    colours as (groups, 6, LANES), NaN where a pixel is not counted. `rows` is scratch space.
    """
    mode, count, t, e = flush_denormals(), len(truth) // bands, rows[0], rows[1]
    for first in range(0, count, LANES):
        _gather(truth, truth_band_first, count, bands, first, t)
        _gather(estimate, estimate_band_first, count, bands, first, e)
        lowest, highest = _extremes(t, bands)
        least = max(highest, 0) * ROUNDING
        relative = values = squared = tt = te = like(lowest, 0)
        ahead, step = (first + 2 * LANES, count) if truth_band_first else ((first + 2 * LANES) * bands, LANES)
        for band in range(bands):
            prefetch(address_of(truth, ahead + band * step))  # Memory works while the divisions do.
            stored, guess = load(t, band * LANES, LANES), load(e, band * LANES, LANES)
            true = stored * gain
            error, positive = guess - true, stored > least
            relative += where(positive, abs(error) / true, 0)
            values += where(positive, like(true, 1), 0)
            squared, tt, te = squared + error * error, tt + stored * stored, te + stored * guess
        has_data = squared < np.inf
        counted = has_data & (lowest > floor)
        directed, one = counted & (tt > 0), like(tt, 1)
        angle, gfc = _direction(t, e, bands, tt, te)
        sums[RELATIVE] += total(where(counted, relative, 0))
        sums[VALUES] += total(where(counted, values, 0))
        sums[SQUARED] += total(where(counted, squared / bands, 0))
        sums[PIXELS] += total(where(counted, one, 0))
        sums[ANGLE] += total(where(directed, angle, 0))
        sums[GFC] += total(where(directed, gfc, 0))
        sums[DIRECTED] += total(where(directed, one, 0))
        sums[WITH_DATA] += total(where(has_data, one, 0))
        if len(maps):
            lanes = min(count - first, LANES)
            store_first(maps, first, where(counted, relative / values, np.nan), lanes)
            store_first(maps, count + first, where(directed, angle, np.nan), lanes)
            store_first(maps, 2 * count + first, where(counted, math.sqrt(squared / bands), np.nan), lanes)
            store_first(maps, 3 * count + first, where(directed, gfc, np.nan), lanes)
        if len(xyz):
            _project(t, observer, where(counted, like(one, gain), np.nan), xyz, 6 * first)
            _project(e, observer, one, xyz, 6 * first + 3 * LANES)
    restore_denormals(mode)

"""CIEDE2000 (CIE 142:2001). Hues are kept as unit vectors, so that it needs one arctangent and no cosine."""

import math

import numpy as np

from fastspec.kernels.compiling import inline, kernel
from fastspec.kernels.maths import exp2, root
from fastspec.kernels.scores import degrees_of
from fastspec.kernels.simd.machine import LANES, flush_denormals, restore_denormals
from fastspec.kernels.simd.memory import load, store
from fastspec.kernels.simd.vectors import Vector, like, total, where

# T = 1 - 0.17 cos(h - 30) + 0.24 cos(2h) + 0.32 cos(3h + 6) - 0.20 cos(4h - 63), as shares of cos and sin.
_HUE_TERMS = tuple(
    (weight * math.cos(math.radians(phase)), -weight * math.sin(math.radians(phase)))
    for weight, phase in ((-0.17, -30), (0.24, 0), (0.32, 6), (-0.20, -63))
)


@inline
def _compress(ratio: Vector) -> Vector:
    return where(ratio > (6 / 29) ** 3, root(ratio, 3), ratio * (841 / 108) + 4 / 29)


@inline
def _lab(xyz: np.ndarray, index: int) -> tuple:
    x, y = _compress(load(xyz, index, LANES)), _compress(load(xyz, index + LANES, LANES))
    return 116 * y - 16, 500 * (x - y), 200 * (y - _compress(load(xyz, index + 2 * LANES, LANES)))


@inline
def _polar(a: Vector, b: Vector) -> tuple:
    """The chroma, and the hue as a cosine and a sine."""
    chroma = math.sqrt(a * a + b * b)
    inverse = 1 / max(chroma, 1e-20)
    return chroma, a * inverse, b * inverse


@inline
def _saturation(chroma: Vector) -> Vector:
    """sqrt(C^7 / (C^7 + 25^7))."""
    c = min(chroma * (1 / 25), 1000)
    seventh = (c * c * c) * (c * c * c) * c
    return math.sqrt(seventh / (seventh + 1))


@inline
def _hue_weight(cosine: Vector, sine: Vector) -> Vector:
    weight, c, s = like(sine, 1), cosine, sine
    for of_cosine, of_sine in _HUE_TERMS:
        weight += of_cosine * c + of_sine * s
        c, s = c * cosine - s * sine, s * cosine + c * sine
    return weight


@inline
def _rotation(cosine: Vector, sine: Vector) -> Vector:
    """sin(60 degrees * exp(-((h - 275) / 25)^2)), which tilts the tolerance among the blues."""
    half_turn = degrees_of(abs(sine), cosine)
    distance = (where(sine < 0, 360 - half_turn, half_turn) - 275) * (1 / 25)
    x = exp2(distance * distance * -math.log2(math.e)) * (math.pi / 3)
    return x * (1 - x * x * (1 / 6 - x * x * (1 / 120 - x * x * (1 / 5040))))


@inline
def _ciede2000(first: tuple, second: tuple) -> Vector:
    (l1, a1, b1), (l2, a2, b2) = first, second
    stretch = 1.5 - 0.5 * _saturation(0.5 * (math.sqrt(a1 * a1 + b1 * b1) + math.sqrt(a2 * a2 + b2 * b2)))
    (c1, x1, y1), (c2, x2, y2) = _polar(a1 * stretch, b1), _polar(a2 * stretch, b2)
    _, cosine, sine = _polar(x1 + x2, y1 + y2)
    chord = math.sqrt(c1 * c2 * ((x2 - x1) * (x2 - x1) + (y2 - y1) * (y2 - y1)))
    chroma, off_grey = 0.5 * (c1 + c2), 0.5 * (l1 + l2) - 50
    dl = (l2 - l1) / (1 + 0.015 * off_grey * off_grey / math.sqrt(20 + off_grey * off_grey))
    dc = (c2 - c1) / (1 + 0.045 * chroma)
    dh = where(x1 * y2 < x2 * y1, -chord, chord) / (1 + 0.015 * chroma * _hue_weight(cosine, sine))
    return math.sqrt(
        dl * dl + dc * dc + dh * dh - 2 * _saturation(chroma) * _rotation(cosine, sine) * dc * dh
    )


@kernel
def colour_differences(xyz: np.ndarray, out: np.ndarray) -> float:
    """Fill `out` from (groups, 6, LANES) pairs of XYZ over their white, and return the sum of all but NaN."""
    mode, result = flush_denormals(), 0.0
    for first in range(0, len(out), LANES):
        difference = _ciede2000(_lab(xyz, 6 * first), _lab(xyz, 6 * first + 3 * LANES))
        store(out, first, difference)
        result += total(max(difference, 0))
    restore_denormals(mode)
    return result

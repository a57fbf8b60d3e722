"""Branch-free functions of float32 vectors, good to 3e-7."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from fastspec.kernels.compiling import inline
from fastspec.kernels.simd.vectors import Vector, convert, like, reinterpret, where


def _series(
    function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float
) -> tuple[float, ...]:
    """The coefficients, highest first, of a near-minimax polynomial."""
    return tuple(
        Chebyshev.interpolate(function, degree, (low, high)).convert(kind=Polynomial).coef[::-1].tolist()
    )


# log2((1 + s) / (1 - s)) / s, in powers of s squared.
_LOG2_SERIES = _series(lambda z: 2 * np.arctanh(np.sqrt(z)) / np.sqrt(z) / math.log(2), 2, 0, 0.0295)
_EXP2_SERIES = _series(np.exp2, 5, -0.5, 0.5)
_BITS_OF_ROOT_HALF = 0x3F3504F3
_MANTISSA_BITS = 23
# Adding this rounds to a whole number, and leaves that number in the lowest bits.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS
TINY = float(np.finfo(np.float32).tiny)


@inline
def _horner(series: tuple[float, ...], x: Vector) -> Vector:
    result = like(x, series[0])
    for i in range(1, len(series)):
        result = result * x + series[i]
    return result


@inline
def _scale(x: Vector, rounded: Vector) -> Vector:
    """x * 2 ** n, where `rounded` is n + _ROUNDER."""
    exponent = reinterpret(rounded, np.int32) << _MANTISSA_BITS
    return reinterpret(reinterpret(x, np.int32) + exponent, np.float32)


@inline
def exp2(x: Vector) -> Vector:
    """2 ** x for x below 127. Results never fall below 2 ** -100."""
    x = max(x, -100)
    rounded = x + _ROUNDER
    return _scale(_horner(_EXP2_SERIES, x - (rounded - _ROUNDER)), rounded)


@inline
def root(x: Vector, degree: int) -> Vector:
    """x ** (1 / degree), and zero where x is not positive."""
    whole = (reinterpret(x, np.int32) - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS
    mantissa = reinterpret(reinterpret(x, np.int32) - (whole << _MANTISSA_BITS), np.float32)
    s = (mantissa - 1) / (mantissa + 1)
    fraction, exponent = s * _horner(_LOG2_SERIES, s * s), convert(whole, np.float32)
    # The logarithm's two parts stay apart: added up, they would lose four bits in dark pixels.
    rounded = (exponent + fraction) * (1 / degree) + _ROUNDER
    remainder = (exponent - (rounded - _ROUNDER) * degree + fraction) * (1 / degree)
    return where(x >= TINY, _scale(_horner(_EXP2_SERIES, remainder), rounded), 0)

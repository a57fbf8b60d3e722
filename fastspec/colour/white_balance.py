"""Shades of Grey white balance (Finlayson and Trezzi 2004), as Nguyen, Prasad and Brown 2014 use it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastspec.errors import FastspecError
from fastspec.kernels.compiling import kernel
from fastspec.kernels.simd.memory import load
from fastspec.kernels.simd.vectors import convert, like, total, where

ORDER = 5
_LEAST_CONTRAST = 0.02
_STEP = 16


@kernel
def _add_powers(planes: np.ndarray, sums: np.ndarray) -> None:
    for c in range(len(planes)):
        count = first = second = fifth = like(load(sums, 0, _STEP), 0)
        for i in range(0, planes.shape[1], _STEP):
            value = convert(load(planes[c], i, _STEP), np.float64)
            x = max(value, 0)
            count += where(value == value, like(x, 1), 0)
            first, second, fifth = first + x, second + x * x, fifth + (x * x) * (x * x) * x
        sums[0, c] = total(count)
        sums[1, c] = total(first)
        sums[2, c] = total(second)
        sums[3, c] = total(fifth)


@dataclass(frozen=True)
class Shades:
    """Sums over an image's pixels, per channel, of the powers 0, 1, 2 and 5. Those of its tiles add up."""

    sums: np.ndarray

    @classmethod
    def of(cls, linear: np.ndarray) -> Shades:
        """From (y, x, channels) linear values. NaN is left out, and negative values count as zero."""
        pixels, channels = linear.shape[0] * linear.shape[1], linear.shape[2]
        planes = np.empty((channels, pixels + -pixels % _STEP), np.float32)
        planes[:, :pixels], planes[:, pixels:] = linear.reshape(pixels, channels).T, np.nan
        sums = np.zeros((4, max(channels, _STEP)))
        _add_powers(planes, sums)
        return cls(sums[:, :channels])

    def __add__(self, other: Shades) -> Shades:
        return Shades(self.sums + other.sums)

    def gains(self, name: str) -> np.ndarray:
        """Equation 5: one over the fifth root of each channel's mean fifth power."""
        mean, square, fifth = self.sums[1:] / np.maximum(self.sums[0], 1)
        if not (fifth > 0).all():
            raise FastspecError(f"{name} is black in a channel, so it has no white balance: give the gains")
        if (square - mean**2 <= (_LEAST_CONTRAST * mean) ** 2).all():
            raise FastspecError(
                f"{name} is nearly uniform, so its colour cannot be told from the light's: give the gains"
            )
        return fifth ** (-1 / ORDER)


def as_gains(gains: ArrayLike, channels: int) -> np.ndarray:
    """The user's gains, checked."""
    values = np.asarray(gains, np.float64)
    if values.shape != (channels,) or not (np.isfinite(values) & (values > 0)).all():
        raise FastspecError(
            f"gains must be {channels} positive numbers, one for each channel, not {values.tolist()}"
        )
    return values

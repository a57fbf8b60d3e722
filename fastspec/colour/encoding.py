"""How the numbers in an image become linear light."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastspec.errors import FastspecError

CURVES = ("linear", "srgb")


def srgb_to_linear(code: ArrayLike) -> np.ndarray:
    """The decoding of IEC 61966-2-1, for codes scaled to [0, 1]."""
    code = np.asarray(code, np.float64)
    return np.where(code <= 0.04045, code / 12.92, ((np.maximum(code, 0) + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(light: ArrayLike) -> np.ndarray:
    """The inverse of `srgb_to_linear`."""
    light = np.asarray(light, np.float64)
    return np.where(light <= 0.0031308, light * 12.92, 1.055 * np.maximum(light, 0) ** (1 / 2.4) - 0.055)


@dataclass(frozen=True, eq=False)
class Encoding:
    """What a source declares about its numbers: linear = matrix @ curve(code / white).

    A field that is None is undeclared, and follows the model's record.
    """

    curve: str | np.ndarray | None = None
    """One of CURVES, or (channels, n) linear values at even steps from code 0 to white."""
    white: float | None = None
    """The code of full scale. By default an integer type's largest value, and 1 for floats."""
    matrix: np.ndarray | None = None
    """From the file's own primaries to those of `space`."""
    space: str | None = None
    """What the linear values are: "srgb", "xyz", or "camera" for a sensor's own channels."""
    origin: str = "nothing declared"
    """Where this knowledge comes from, in words for the user."""

    def overridden(self, encoding: str | None = None, white_level: float | None = None) -> "Encoding":
        """This encoding, after the user's `encoding=` and `white_level=` have had their say."""
        result = self
        if encoding is not None:
            if encoding not in CURVES:
                raise FastspecError(f"encoding must be 'linear' or 'srgb', not {encoding!r}")
            space = "srgb" if encoding == "srgb" else None
            result = Encoding(encoding, self.white, space=space, origin="given by the user")
        if white_level is not None:
            if not 0 < white_level < np.inf:
                raise FastspecError(f"the white level must be a positive number, not {white_level}")
            result = replace(result, white=float(white_level))
        return result

    def full_scale(self, dtype: DTypeLike) -> float:
        """The code that stands for 1."""
        if self.white is not None:
            return self.white
        return float(np.iinfo(np.dtype(dtype)).max) if np.dtype(dtype).kind in "ui" else 1.0

    def linearise(self, codes: np.ndarray) -> np.ndarray:
        """Apply the white level and the curve, but not the matrix, to (..., channels) codes."""
        scaled = codes / self.full_scale(codes.dtype)
        if isinstance(self.curve, np.ndarray):
            steps = np.linspace(0, 1, self.curve.shape[1])
            return np.stack([np.interp(scaled[..., c], steps, row) for c, row in enumerate(self.curve)], -1)
        return srgb_to_linear(scaled) if self.curve == "srgb" else scaled


SRGB = Encoding("srgb", space="srgb", origin="sRGB")

"""How the numbers in an image become linear light."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastspec.errors import FastspecError
from fastspec.kernels.pipeline import Decoding, Pipeline, Program
from fastspec.kernels.pixels import KINDS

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
    dark: np.ndarray | None = None
    """Each channel's linear value with no light, which is subtracted before the matrix."""

    def overridden(self, encoding: str | None = None, white_level: float | None = None) -> Encoding:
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
        return float(np.iinfo(np.dtype(dtype).name).max) if np.dtype(dtype).kind in "ui" else 1.0

    def linearise(self, codes: np.ndarray) -> np.ndarray:
        """Apply the white level and the curve, but not the matrix, to (..., channels) codes."""
        scaled = codes / self.full_scale(codes.dtype)
        if isinstance(self.curve, np.ndarray):
            steps = np.linspace(0, 1, self.curve.shape[1])
            return np.stack([np.interp(scaled[..., c], steps, row) for c, row in enumerate(self.curve)], -1)
        return srgb_to_linear(scaled) if self.curve == "srgb" else scaled

    def _less_dark(self, codes: np.ndarray) -> np.ndarray:
        return self.linearise(codes) if self.dark is None else self.linearise(codes) - self.dark

    def _is_tabulated(self, dtype: np.dtype) -> bool:
        return dtype.kind == "u" and dtype.itemsize <= 2

    def _needs_numpy(self, dtype: np.dtype) -> bool:
        """The kernel applies a curve and a dark level only through a table of every code."""
        return not self._is_tabulated(dtype) and (
            isinstance(self.curve, np.ndarray) or self.curve == "srgb" or self.dark is not None
        )

    def decoding(
        self, dtype: np.dtype, channels: int, alpha: bool = False, gains: np.ndarray | None = None
    ) -> Decoding:
        """This encoding as the kernel takes it, for pixels that have been through `readable`."""
        if dtype.kind not in "uif":
            raise FastspecError(
                f"pixels of type {dtype} are not numbers that stand for light; give integers or floats"
            )
        if dtype.kind != "f" and not self._is_tabulated(dtype) and self.white is None:
            raise FastspecError(
                f"{dtype} pixels have no usual full scale: give white_level, or use uint8, uint16 or floats"
            )
        matrix = np.eye(channels) if self.matrix is None else self.matrix
        curve = np.zeros((0, 0))
        bright = 1.0
        if self._is_tabulated(dtype):
            codes = np.arange(256**dtype.itemsize).astype(dtype)
            curve = self._less_dark(np.broadcast_to(codes[:, None], (len(codes), channels))).T
            bright = float(np.float32(curve[:, min(round(self.full_scale(dtype)), len(codes) - 1)].min()))
            curve = np.vstack([curve, codes]) if alpha else curve
        elif not self._needs_numpy(dtype):
            matrix, bright = matrix / self.full_scale(dtype), self.full_scale(dtype)
        if gains is not None:
            matrix = gains[:, None] * matrix
        # Floats have no ceiling, so they are never counted as saturated.
        bright = np.inf if dtype.kind == "f" else bright
        return Decoding(curve, None if np.array_equal(matrix, np.eye(channels)) else matrix, alpha, bright)

    def readable(self, pixels: np.ndarray, alpha: bool = False) -> np.ndarray:
        """The pixels themselves if the kernel can read them, and otherwise a copy that it can."""
        if self._needs_numpy(pixels.dtype):
            linear, channels = pixels.astype(np.float32), pixels.shape[-1] - alpha
            linear[..., :channels] = self._less_dark(pixels[..., :channels])
            return linear
        if pixels.dtype in KINDS and pixels.flags.aligned:
            return pixels
        return pixels.astype(f"u{pixels.itemsize}" if self._is_tabulated(pixels.dtype) else np.float32)

    def linear(self, pixels: np.ndarray, alpha: bool = False, gains: np.ndarray | None = None) -> np.ndarray:
        """(y, x, planes) stored values as linear float32 channels, with NaN for no data."""
        channels = pixels.shape[2] - alpha
        out = np.empty((*pixels.shape[:2], channels), np.float32)
        pipeline = Pipeline(Program(channels, None), self.decoding(pixels.dtype, channels, alpha, gains))
        pipeline.run(self.readable(pixels, alpha), out)
        return out


SRGB = Encoding("srgb", space="srgb", origin="sRGB")

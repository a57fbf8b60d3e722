"""How far estimated spectra lie from true ones.

For a true spectrum r and its estimate e:

- MRAE is the mean of |e - r| / r over bands and pixels. Values where r is not positive, to rounding,
  are left out.
- The angle between r and e is in degrees, and GFC is its |cosine|. Both leave out pixels where r is black.
- RMSE is the root of the mean of (e - r)^2 over bands and pixels.
- CIEDE2000 is the mean difference between the colours of r and e.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from fastspec.errors import FastspecError
from fastspec.kernels import scores
from fastspec.kernels.colour_difference import colour_differences
from fastspec.kernels.simd.machine import LANES

SPECTRAL = ("mrae", "angle", "rmse", "gfc")
METRICS = (*SPECTRAL, "ciede2000")


@dataclass(frozen=True, eq=False)
class Errors:
    """Sums of errors over some pixels. Those of different tiles add."""

    bands: int
    seen: int = 0
    sums: np.ndarray = field(default_factory=lambda: np.zeros(scores.SUMS))
    colour_sum: float = 0.0

    def __add__(self, other: Errors) -> Errors:
        colour_sum = self.colour_sum + other.colour_sum
        return Errors(self.bands, self.seen + other.seen, self.sums + other.sums, colour_sum)

    def means(self) -> dict[str, float]:
        """Each metric, or NaN where nothing was counted."""

        def mean(summed: float, count: int) -> float:
            return float(summed / self.sums[count]) if self.sums[count] else math.nan

        return {
            "mrae": mean(self.sums[scores.RELATIVE], scores.VALUES),
            "angle": mean(self.sums[scores.ANGLE], scores.DIRECTED),
            "rmse": math.sqrt(mean(self.sums[scores.SQUARED], scores.PIXELS)),
            "gfc": mean(self.sums[scores.GFC], scores.DIRECTED),
            "ciede2000": mean(self.colour_sum, scores.PIXELS),
        }

    def counts(self) -> dict[str, int]:
        """The pixels that were scored, and all that was left out."""
        pixels, with_data = int(self.sums[scores.PIXELS]), int(self.sums[scores.WITH_DATA])
        return {
            "pixels": pixels,
            "no_data": self.seen - with_data,
            "below_floor": with_data - pixels,
            "black": pixels - int(self.sums[scores.DIRECTED]),
            "left_out": pixels * self.bands - int(self.sums[scores.VALUES]),
        }


def _flat(spectra: np.ndarray) -> tuple[np.ndarray, bool]:
    """Float32 values with no copy where they are stored band-first or band-last, and which it is."""
    planes = np.moveaxis(spectra, -1, 0)
    band_first = planes.strides[0] > planes.strides[-1] and not spectra.flags.c_contiguous
    flat = np.require(planes if band_first else spectra, np.float32, ["C", "A"]).reshape(-1)
    flat.flags.writeable = False  # So that one compiled kernel serves read-only arrays too.
    return flat, band_first


def compare(
    truth: np.ndarray,
    estimate: np.ndarray,
    *,
    gain: float = 1,
    floor: float | None = None,
    observer: np.ndarray | None = None,
    maps: np.ndarray | None = None,
) -> Errors:
    """The errors of (..., bands) `estimate` against `gain * truth`, where all of `truth` exceeds `floor`.

    CIEDE2000 needs a (bands, 3) `observer` that gives XYZ, and takes a flat 1 as white.
    `maps` is a contiguous float32 (len(METRICS), ...) array to fill with each pixel's errors.
    """
    if truth.shape != estimate.shape or not truth.ndim or not truth.shape[-1]:
        raise FastspecError(f"spectra of shapes {truth.shape} and {estimate.shape} cannot be compared")
    bands, count = truth.shape[-1], math.prod(truth.shape[:-1])
    padded = 0 if observer is None else -(-count // LANES) * LANES
    relative_xyz = np.zeros((0, 3)) if observer is None else observer / observer.sum(0)
    lowest = -math.inf if floor is None else float(floor)
    sums, xyz = np.zeros(scores.SUMS), np.empty(6 * padded, np.float32)
    planes = np.empty((0, 0), np.float32) if maps is None else maps.reshape(len(METRICS), count)
    scores.score(
        *_flat(truth), *_flat(estimate), bands,
        float(gain), lowest, np.ascontiguousarray(relative_xyz, np.float32),
        np.empty((2, (bands + LANES) * LANES), np.float32), sums, planes, xyz,
    )  # fmt: skip
    differences = np.empty(padded, np.float32)
    colour_sum = math.nan if observer is None else colour_differences(xyz, differences)
    if maps is not None:
        planes[-1] = np.nan if observer is None else differences[:count]
    return Errors(bands, count, sums, colour_sum)


def summarise(truth: ArrayLike, estimate: ArrayLike) -> dict[str, float]:
    """MRAE, angle, RMSE and GFC between two arrays of spectra, bands last."""
    means = compare(np.asarray(truth), np.asarray(estimate)).means()
    return {name: means[name] for name in SPECTRAL}

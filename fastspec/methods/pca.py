"""The mean spectrum plus as many principal components as there are channels, mixed to match the pixel."""

from dataclasses import dataclass

import numpy as np

from fastspec.kernels.compiling import Fields
from fastspec.kernels.pipeline import Formula, Program
from fastspec.kernels.simd.memory import Planes
from fastspec.methods.dictionary import representatives
from fastspec.methods.method import Arrays, Method, Solution, require_shape
from fastspec.methods.training import Training


def _add_constant(planes: Planes, tables: Fields) -> None:
    planes[tables.row] = 1


def matching_maps(covariance: np.ndarray, sensitivities: np.ndarray) -> np.ndarray:
    """(..., channels, bands): the mix of leading components that changes the colour by a given amount."""
    channels = sensitivities.shape[1]
    values, vectors = np.linalg.eigh(covariance)
    # Pairs of only a few colours have fewer components, and the rest are rounding noise.
    components = (vectors * (values > 1e-10 * values[..., -1:] + 1e-14)[..., None, :])[..., -channels:].mT
    return np.linalg.pinv(components @ sensitivities, 1e-6) @ components


@dataclass(frozen=True)
class PCA(Method):
    """The classic linear model of reflectance, with components from k-means representatives."""

    def _learn(self, training: Training) -> Arrays:
        spectra, sensitivities = representatives(training).spectra.astype(np.float64), training.sensitivities
        mean = spectra.mean(0)
        maps = matching_maps(np.atleast_2d(np.cov(spectra.T, bias=True)), sensitivities)
        return {"weights": np.vstack([maps, mean - mean @ sensitivities @ maps])}

    def solve(self, training: Training) -> Solution:
        return self._with_one_fold_held_out(training, self._learn)

    def program(self, arrays: Arrays, channels: int) -> Program:
        weights = require_shape(arrays["weights"], channels + 1, None)
        return Program(
            channels,
            weights,
            Formula(_add_constant, {"row": channels}, channels + 1),
            np.arange(channels + 1),
        )

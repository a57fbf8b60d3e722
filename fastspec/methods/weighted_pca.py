"""Weighted PCA (Agahian, Amirshahi and Amirshahi 2008): components of the spectra near each colour."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastspec.kernels.pipeline import Program
from fastspec.methods.dictionary import representatives
from fastspec.methods.method import Arrays, Method, Solution
from fastspec.methods.pca import matching_maps
from fastspec.methods.table import constrain_table, look_up, tabulate
from fastspec.methods.training import Pairs, Training

_MOST_COMPONENTS = 31
_COLOURS_AT_ONCE = 256


def _lab(colours: np.ndarray, white: np.ndarray) -> np.ndarray:
    """The CIELAB formula, with a camera's channels standing in for X, Y and Z."""
    relative, knee = colours / white, 6 / 29
    x, y, z = np.where(relative > knee**3, np.cbrt(relative), relative / (3 * knee**2) + 4 / 29).T
    return np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])


def weighted_pca(colours: np.ndarray, pairs: Pairs, training: Training) -> np.ndarray:
    """The method itself, for (n, 3) colours. Each spectrum is weighted by 1 / (colour difference + 0.01)."""
    from scipy.spatial.distance import cdist

    white = np.maximum(np.abs(training.sensitivities.sum(0)), 1e-12)
    origin = pairs.spectra.mean(0, dtype=np.float64)
    basis = np.linalg.svd(pairs.spectra - origin, full_matrices=False)[2][:_MOST_COMPONENTS]
    scores = (pairs.spectra - origin) @ basis.T
    known = _lab(pairs.pixels, white)
    i, j = np.triu_indices(len(basis))
    products, results = scores[:, i] * scores[:, j], []
    for start in training.steps(range(0, len(colours), _COLOURS_AT_ONCE), "table"):
        some = colours[start : start + _COLOURS_AT_ONCE]
        # A weight scales a spectrum, and so enters the moments squared.
        weights = 1 / np.square(cdist(_lab(some, white), known) + 0.01)
        weights /= weights.sum(1, keepdims=True)
        mean, covariance = weights @ scores, np.empty((len(some), len(basis), len(basis)))
        covariance[:, i, j] = covariance[:, j, i] = weights @ products - mean[:, i] * mean[:, j]
        missing = some - (origin + mean @ basis) @ training.sensitivities
        maps = matching_maps(covariance, basis @ training.sensitivities)
        results.append(origin + (mean + (missing[:, None] @ maps)[:, 0]) @ basis)
    return np.concatenate(results)


@dataclass(frozen=True)
class WeightedPCA(Method):
    """Weighted PCA, tabulated at `steps` intervals a channel so that no pixel needs its own decomposition."""

    steps: int = 20

    three_channels_only: ClassVar[bool] = True
    blends_nodes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_whole("steps", 1, 48)

    def _learn(self, training: Training) -> Arrays:
        pairs = representatives(training)
        top = np.maximum(training.sample.pixels.max(0), 1e-3 * np.abs(training.sample.pixels).max()).astype(
            np.float64
        )
        return tabulate(
            lambda colours: weighted_pca(colours, pairs, training), self.steps, np.maximum(top, 1e-30)
        )

    def solve(self, training: Training) -> Solution:
        return self._with_one_fold_held_out(training, self._learn)

    def physical_nodes(self, arrays: Arrays, sensitivities: np.ndarray) -> Arrays:
        return constrain_table(arrays, sensitivities)

    def program(self, arrays: Arrays, channels: int) -> Program:
        return look_up(arrays)

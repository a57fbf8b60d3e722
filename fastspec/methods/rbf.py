"""A radial basis function network (Nguyen, Prasad and Brown 2014, equation 6)."""

from dataclasses import dataclass, replace

import numpy as np

from fastspec.kernels.compiling import Fields
from fastspec.kernels.maths import exp2
from fastspec.kernels.pipeline import Formula, Pipeline, Program
from fastspec.kernels.simd.memory import Planes
from fastspec.kernels.simd.vectors import like
from fastspec.methods.dictionary import representatives
from fastspec.methods.method import Arrays, Method, Solution, require_shape
from fastspec.methods.ridge import moments_by_fold, solve_ridge
from fastspec.methods.training import Moments, Pairs, Training

MOST_CENTRES = 1000
"""Also the number of representatives from which centres are picked."""
SEARCHED_CENTRES = 100
SPREADS = 2.0 ** np.arange(-2, 2.1, 0.5)
"""As multiples of the pixels' typical distance from their mean."""
_RIDGE = 1e-7


def _gaussians(planes: Planes, tables: Fields) -> None:
    """A constant, then 2 ** -(distance / spread) ** 2 for each centre."""
    count, channels = tables.centres.shape
    scaled = channels + 1 + count
    planes[channels] = planes[0] * 0 + 1
    for c in range(channels):
        planes[scaled + c] = planes[c] * tables.sharpness
    for k in range(count):
        exponent = like(planes[0], 0)
        for c in range(channels):
            offset = planes[scaled + c] - tables.centres[k, c]
            exponent -= offset * offset
        planes[channels + 1 + k] = exponent
    # A loop of its own, whose rounds are short enough for the processor to overlap.
    for row in range(channels + 1, scaled):
        planes[row] = exp2(planes[row])


def network(centres: np.ndarray, spread: float, weights: np.ndarray | None) -> Program:
    """The first row of weights is the bias."""
    count, channels = centres.shape
    tables = {"centres": (centres / spread).astype(np.float32), "sharpness": 1 / spread}
    return Program(
        channels,
        weights,
        Formula(_gaussians, tables, 2 * channels + 1 + count),
        channels + np.arange(1 + count),
    )


def _features(centres: np.ndarray, spread: float) -> Pipeline:
    return Pipeline(network(centres, spread, None))


def _moments(pairs: Pairs, centres: np.ndarray, spread: float) -> Moments:
    return moments_by_fold(_features(centres, spread), pairs)


def orthogonal_least_squares(gram: np.ndarray, cross: np.ndarray, count: int) -> tuple[list[int], np.ndarray]:
    """The bias, then `count` features, each the one that lowers the error most (Chen, Cowan and Grant 1991).

    This is Gram-Schmidt on the moments. Also returns the Cholesky factor of the chosen features' Gram matrix.
    """
    gram, cross = gram + _RIDGE * np.diag(np.diag(gram) + 1), cross.copy()
    left, factor, chosen = np.diag(gram).copy(), np.zeros((len(gram), count + 1)), list[int]()
    for step in range(count + 1):
        best = int((np.square(cross).sum(1) / left - np.isinf(left)).argmax()) if chosen else 0
        factor[:, step] = (gram[best] - factor @ factor[best]) / np.sqrt(left[best])
        cross -= np.outer(factor[:, step], cross[best] / np.sqrt(left[best]))
        left -= factor[:, step] ** 2
        left[best] = np.inf
        chosen.append(best)
    return chosen, np.tril(factor[chosen])


def _held_out_errors(sums: Moments, folds: np.ndarray, count: int) -> np.ndarray:
    """The squared error with 0 to `count` centres, less a constant. A fold offers its fit no centres."""
    errors = np.zeros(count + 1)
    for fold, (own_gram, own_cross) in sums.folds.items():
        offered = np.flatnonzero(np.append(-1, folds) != fold)
        gram, cross = sums.without(fold)
        order, factor = orthogonal_least_squares(
            gram[0][np.ix_(offered, offered)], cross[offered], min(count, len(offered) - 1)
        )
        chosen, orthogonalise = offered[order], np.linalg.inv(factor)
        weights = orthogonalise @ cross[chosen]
        squares = (orthogonalise @ own_gram[0][np.ix_(chosen, chosen)] @ orthogonalise.T) * (
            weights @ weights.T
        )
        path = (
            np.diag(squares.cumsum(0).cumsum(1))
            - 2 * (weights * (orthogonalise @ own_cross[chosen])).sum(1).cumsum()
        )
        errors += np.pad(path, (0, count + 1 - len(path)), "edge")
    return errors


@dataclass(frozen=True)
class RBF(Method):
    """Gaussians that fall to one half at `spread`, on centres picked from k-means representatives.

    The number of `centres` and the `spread` are cross-validated unless given. With fewer distinct pairs
    than centres there are fewer centres.
    """

    centres: int | None = None
    spread: float | None = None

    def __post_init__(self) -> None:
        if self.centres is not None:
            self._require_whole("centres", 1, MOST_CENTRES)
        self._require_amount("spread")

    def sample_size(self, channels: int, scenes: int) -> int:
        return 100_000

    def _cross_validate(self, pairs: Pairs, candidates: Pairs, training: Training) -> tuple[int, float]:
        most = min(self.centres or SEARCHED_CENTRES, len(candidates))
        size = float(np.sqrt(pairs.pixels.var(0).sum() + 1e-6 * np.square(pairs.pixels).mean()))
        spreads = size * SPREADS if self.spread is None else np.array([self.spread])
        if (self.centres and self.spread) or len(set(pairs.folds)) < 2:
            return most, float(np.median(spreads))
        errors = np.array([
            _held_out_errors(_moments(pairs, candidates.pixels, spread), candidates.folds, most)
            for spread in training.steps(spreads, "spreads")
        ])  # fmt: skip
        errors[:, : most if self.centres else 1] = np.inf
        row, count = np.unravel_index(errors.argmin(), errors.shape)
        return int(count), float(spreads[row])

    def solve(self, training: Training) -> Solution:
        pairs = representatives(training)
        candidates = pairs[np.sort(np.unique(pairs.pixels, axis=0, return_index=True)[1])[:MOST_CENTRES]]
        count, spread = self._cross_validate(pairs, candidates, training)
        gram, cross = _moments(pairs, candidates.pixels, spread).without()
        centres = candidates.pixels[np.array(orthogonal_least_squares(gram[0], cross, count)[0][1:]) - 1]
        training = replace(
            training,
            moments=_moments(pairs, centres, spread),
            sample=training.sample[: 10**7 // (count + 200)],
        )
        solution = solve_ridge(_features(centres, spread)(training.sample.pixels), training, None)
        arrays = {**solution.arrays, "centres": centres, "spread": np.array([spread])}
        return Solution(arrays, solution.held_out, {"centres": count, "spread": spread, **solution.chosen})

    def program(self, arrays: Arrays, channels: int) -> Program:
        centres = require_shape(arrays["centres"], None, channels)
        (spread,) = require_shape(arrays["spread"], 1)
        return network(centres, float(spread), require_shape(arrays["weights"], 1 + len(centres), None))

"""A linear map for each anchor, fitted on the pairs nearest to it: the part that A+ and A++ share."""

from collections.abc import Callable

import numpy as np

from fastspec.errors import FastspecError
from fastspec.methods.method import Solution
from fastspec.methods.training import Training, judge

RIDGES = 10.0 ** np.arange(-2, -9, -1)
_HELD_OUT_PAIRS = 50_000
_ANCHORS_AT_ONCE = 16


class _Pool:
    """Pairs scaled so that their pixels have length 1, with the unit vectors by which they are found."""

    def __init__(
        self, training: Training, keys: np.ndarray, neighbours: int, usable: np.ndarray | bool
    ) -> None:
        sample = training.sample
        lengths = np.linalg.norm(sample.pixels.astype(np.float64), axis=1).astype(np.float32)
        lit = np.flatnonzero((lengths > 1e-6 * lengths.max()) & usable)
        self.inputs, self.folds, self.neighbours = sample.pixels.shape[1], sample.folds[lit], neighbours
        self.pairs = np.hstack([sample.pixels, sample.spectra])[lit]
        self.keys = np.ascontiguousarray(keys[lit].T)
        self.pairs /= lengths[lit, None]
        self.by_fold = [np.flatnonzero(self.folds == fold) for fold in np.unique(self.folds)]

    def _count(self, available: int) -> int:
        """A small pool is shared out, or every anchor would get the same map."""
        return min(self.neighbours, max(available // 8, 4 * self.inputs), available)

    def _moments(self, rows: np.ndarray) -> np.ndarray:
        near = self.pairs.take(rows, 0).astype(np.float64)
        return near[:, : self.inputs].T @ near

    def moments(self, closeness: np.ndarray, held_out: list[int]) -> list[np.ndarray]:
        """One anchor's [Gram | cross] over its nearest pairs, without each of some folds in turn."""

        def closest(rows: np.ndarray, count: int) -> np.ndarray:
            return rows if count >= len(rows) else rows[np.argpartition(closeness[rows], -count)[-count:]]

        near = np.concatenate([closest(rows, self.neighbours) for rows in self.by_fold])
        others = [
            (near[self.folds[near] != fold], len(self.folds) - self.sizes.get(fold, 0)) for fold in held_out
        ]
        return [self._moments(closest(rows, self._count(available))) for rows, available in others]

    @property
    def sizes(self) -> dict[int, int]:
        return {int(self.folds[rows[0]]): len(rows) for rows in self.by_fold}


def _maps(moments: np.ndarray, ridge: float) -> np.ndarray:
    """(anchors, inputs, bands). The ridge is relative to the number of pairs, which is the Gram's trace."""
    inputs = moments.shape[1]
    gram, cross = moments[..., :inputs], moments[..., inputs:]
    penalty = max(ridge, 1e-12) * np.trace(gram, axis1=1, axis2=2)[:, None, None] * np.eye(inputs)
    return np.linalg.solve(gram + penalty, cross).astype(np.float32)


def solve_anchored(
    training: Training,
    anchors: np.ndarray,
    keys: np.ndarray,
    neighbours: int,
    ridge: float | None,
    predict: Callable[[np.ndarray, np.ndarray, int], np.ndarray],
    usable: np.ndarray | bool = True,
) -> Solution:
    """Fit each anchor's map on the `usable` pairs whose `keys` have the largest dot product with it.

    `predict(maps, pixels, fold)` gives spectra. The maps are held out by fold; the anchors' places are not.
    """
    pool = _Pool(training, keys, neighbours, usable)
    if not len(pool.pairs):
        raise FastspecError("the training pixels are all black: give brighter ones")
    folds = list(pool.sizes) if len(pool.sizes) > 1 else []
    moments = np.empty((1 + len(folds), len(anchors), pool.inputs, pool.pairs.shape[1]))
    for start in training.steps(range(0, len(anchors), _ANCHORS_AT_ONCE), "anchors"):
        for number, closeness in enumerate(
            anchors[start : start + _ANCHORS_AT_ONCE].astype(np.float32) @ pool.keys, start
        ):
            moments[:, number] = pool.moments(closeness, [-1, *folds])
    if not folds:
        ridge = float(np.median(RIDGES)) if ridge is None else ridge
        return Solution({"maps": _maps(moments[0], ridge)}, None, {"ridge": ridge})
    sample = training.sample[:_HELD_OUT_PAIRS]

    def estimates(candidate: float) -> np.ndarray:
        result = np.zeros_like(sample.spectra)
        for fold, own in zip(folds, moments[1:]):
            result[sample.folds == fold] = predict(
                _maps(own, candidate), sample.pixels[sample.folds == fold], fold
            )
        return result

    if ridge is None:
        error = judge(sample.spectra)
        ridge = float(min(RIDGES, key=lambda candidate: error(estimates(candidate))))
    return Solution({"maps": _maps(moments[0], ridge)}, estimates(ridge), {"ridge": ridge})

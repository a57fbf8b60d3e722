"""Ridge regression from moments, with the ridge chosen on held-out pairs."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fastspec.kernels.moments import Products
from fastspec.methods.method import Solution
from fastspec.methods.training import Moments, Pairs, Training, judge, relative_to, trust

_VALUES_AT_ONCE = 3 * 8192
RIDGES = 10.0 ** np.arange(0, -10.5, -0.5)

# Float32 rounds each product at 1e-7 of its size. If the products add up, in size, to no more than this
# many times the spectrum's peak, then the spectrum is good to 1e-4 of its peak.
_MOST_CANCELLATION = 500


def importance(spectra: np.ndarray, loss: str) -> np.ndarray:
    """(groups, pairs) weights. Squared loss has one group for all bands, and relative loss one for each."""
    return np.ones((1, len(spectra))) if loss == "squared" else trust(spectra) / relative_to(spectra).T ** 2


def moments(
    features: Iterable[tuple[np.ndarray, np.ndarray]], spectra: np.ndarray, loss: str
) -> tuple[np.ndarray, np.ndarray]:
    """The (groups, features, features) Gram matrices and the (features, bands) cross products.

    `features` gives them a piece at a time, each with the rows of `spectra` that it belongs to.
    """
    groups: list[Products] = []
    for values, rows in features:
        if loss == "squared":
            groups = groups or [Products(values.shape[1], spectra.shape[1])]
            groups[0].add(values, spectra, rows)
            continue
        groups, own = groups or [Products(values.shape[1], 1) for _ in spectra.T], spectra[rows]
        for sums, band, scales in zip(groups, own.T, np.sqrt(importance(own, loss), order="C")):
            sums.add(values, band[:, None], np.arange(len(rows)), scales)
    grams, crosses = zip(*(sums.totals() for sums in groups))
    return np.stack(grams), np.hstack(crosses)


def moments_by_fold(
    expand: Callable[[np.ndarray], np.ndarray], pairs: Pairs, loss: str = "squared"
) -> Moments:
    """The moments of the features that `expand` gives for pixels, in pieces that stay in the cache."""
    spectra, step = np.ascontiguousarray(pairs.spectra), _VALUES_AT_ONCE // pairs.pixels.shape[1]

    def pieces(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (
            (expand(pairs.pixels.take(some, 0)), some)
            for some in np.split(rows, range(step, len(rows), step))
        )

    return Moments({fold: moments(pieces(rows), spectra, loss) for fold, rows in pairs.by_fold()})


class RidgePath:
    """The solutions of (gram + ridge * diag(gram)) weights = cross, for any ridge, from one decomposition.

    Penalising by the diagonal is the same as scaling the columns, and frees the ridge from the data's units.
    """

    def __init__(self, gram: np.ndarray, cross: np.ndarray) -> None:
        diagonal = np.einsum("gii->gi", gram)
        scale = np.where(diagonal > 0, diagonal, np.inf)[..., None] ** -0.5
        self._values, vectors = np.linalg.eigh(gram * scale * scale.mT)
        self._basis = scale * vectors
        self._projected = self._basis.mT @ cross.reshape(len(cross), len(gram), -1).swapaxes(0, 1)

    def _inverse(self, ridge: float) -> np.ndarray:
        """Directions that are lost in rounding get no weight, so that a ridge of zero is safe."""
        return 1 / np.where(self._values > 1e-14, self._values + ridge, np.inf)[..., None]

    def weights(self, ridge: float) -> np.ndarray:
        """(features, bands)"""
        return np.hstack(list(self._basis @ (self._inverse(ridge) * self._projected)))

    def leverage(self, features: np.ndarray, ridge: float) -> np.ndarray:
        """(groups, pairs): how far each pair, at unit importance, pulls its own estimate."""
        return ((features @ self._basis) ** 2 @ self._inverse(ridge))[..., 0]


def _path(features: np.ndarray, spectra: np.ndarray, loss: str) -> RidgePath:
    return RidgePath(*moments([(features, np.arange(len(features)))], spectra, loss))


def _leave_one_out(features: np.ndarray, spectra: np.ndarray, loss: str) -> Callable[[float], np.ndarray]:
    path, weights = _path(features, spectra, loss), importance(spectra, loss)

    def estimates(ridge: float) -> np.ndarray:
        freedom = np.maximum(1 - weights * path.leverage(features, ridge), 1e-12).T
        return spectra - (spectra - features @ path.weights(ridge)) / freedom

    return estimates


def _leave_folds_out(
    features: np.ndarray, training: Training, ridges: np.ndarray
) -> Callable[[float], np.ndarray]:
    folds = []
    for fold, rows in training.sample.by_fold():
        path = RidgePath(*training.moments.without(fold))
        folds.append(
            (rows, features[rows], {ridge: path.weights(ridge).astype(np.float32) for ridge in ridges})
        )

    def estimates(ridge: float) -> np.ndarray:
        result = np.empty_like(training.sample.spectra)
        for rows, own, weights in folds:
            result[rows] = own @ weights[ridge]
        return result

    return estimates


def suits_float32(features: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the weights cancel little enough, on these features, for the kernel to evaluate them."""
    sizes, peaks = (np.abs(features) @ np.abs(weights)).max(1), np.abs(features @ weights).max(1)
    return bool(np.mean(sizes > _MOST_CANCELLATION * peaks) <= 0.001)


def solve_ridge(
    features: np.ndarray, training: Training, ridge: float | None, loss: str = "squared"
) -> Solution:
    """Weights from the training's moments. `features` are those of its sample."""
    path, spectra = RidgePath(*training.moments.without()), training.sample.spectra
    if ridge is None:
        usable = [suits_float32(features[:5000], path.weights(candidate)) for candidate in RIDGES]
        ridges = RIDGES[: max([*usable, False].index(False), 1)]
    else:
        ridges = np.array([ridge])
    if training.is_chart or len(training.moments.folds) < 2:
        estimates = _leave_one_out(features, spectra, loss)
    else:
        estimates = _leave_folds_out(features, training, ridges)
    error = judge(spectra)
    best = float(min(ridges, key=lambda candidate: error(estimates(candidate))))
    return Solution({"weights": path.weights(best)}, estimates(best), {"ridge": best})


def estimate_sensitivities(spectra: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The (bands, channels) matrix that best gives the pixels from their spectra, by leave-one-out."""
    estimates = _leave_one_out(spectra, pixels, "squared")
    ridge = min(RIDGES[::2], key=lambda candidate: float(np.square(estimates(candidate) - pixels).sum()))
    return _path(spectra, pixels, "squared").weights(ridge)

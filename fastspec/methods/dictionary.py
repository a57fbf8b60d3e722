"""A few spectra that stand for many: K-SVD atoms and k-means representatives."""

import numpy as np

from fastspec.errors import FastspecError
from fastspec.methods.training import Pairs, Training

REPRESENTATIVES = 16_000
_SCORES_AT_ONCE = 2**18
_SIGNALS_PER_ATOM = 30
_ROUNDS = 8


def unit(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1. Zero stays zero."""
    lengths = np.linalg.norm(vectors.astype(np.float64), axis=-1, keepdims=True)
    return (vectors / np.where(lengths > 0, lengths, 1)).astype(vectors.dtype)


def _best_match(rows: np.ndarray, others: np.ndarray, signed: bool = True) -> np.ndarray:
    """For each row, the other with the largest dot product, in pieces that stay in the cache."""
    step = max(_SCORES_AT_ONCE // len(others), 64)
    pieces = (rows[start : start + step] @ others.T for start in range(0, len(rows), step))
    return np.concatenate([(scores if signed else np.abs(scores, out=scores)).argmax(1) for scores in pieces])


def _pursue(
    signals: np.ndarray, atoms: np.ndarray, sparsity: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orthogonal matching pursuit: each signal's atoms, their coefficients, and what is left of it."""
    chosen, residual = np.empty((len(signals), 0), int), signals
    for size in range(1, sparsity + 1):
        chosen = np.column_stack([chosen, _best_match(residual, atoms, signed=False)])
        basis = atoms[chosen].astype(np.float64)
        codes = np.linalg.solve(basis @ basis.mT + 1e-6 * np.eye(size), basis @ signals[..., None])
        residual = (signals - (codes * basis).sum(1)).astype(np.float32)
    return chosen, codes[..., 0], residual


def k_svd(spectra: np.ndarray, size: int, sparsity: int, training: Training) -> np.ndarray:
    """Up to `size` unit atoms, a few of which make up each spectrum (Aharon, Elad and Bruckstein 2006).

    Each atom is updated by one power iteration in place of a full SVD (Rubinstein, Zibulevsky and Elad 2008).
    `spectra` are in random order, and the first distinct ones are the starting atoms.
    """
    signals = unit(spectra[spectra.any(1)][: min(size * _SIGNALS_PER_ATOM, 2**16)])
    atoms = signals[np.sort(np.unique(signals.round(5), axis=0, return_index=True)[1])[:size]]
    if len(atoms) < size:
        return atoms
    for _ in training.steps(range(_ROUNDS), "dictionary"):
        chosen, codes, residual = _pursue(signals, atoms, min(sparsity, size))
        order = np.argsort(chosen, axis=None, kind="stable")
        for number, uses in enumerate(
            np.split(order, np.cumsum(np.bincount(chosen.ravel(), minlength=size))[:-1])
        ):
            rows, own = uses // chosen.shape[1], codes.ravel()[uses]
            missing = residual[rows] + np.outer(own, atoms[number])
            if (direction := own @ missing).any():
                atoms[number] = unit(direction if direction.sum() >= 0 else -direction)
                residual[rows] = missing - np.outer(missing @ atoms[number], atoms[number])
    return atoms


def anchors_of(atoms: np.ndarray, sensitivities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The atoms' colours as unit vectors, and the atoms at that brightness."""
    lengths = np.linalg.norm(atoms @ sensitivities, axis=1)
    if not lengths.any():
        raise FastspecError(
            "the training pairs are all black in their pixels or their spectra: give brighter ones"
        )
    seen = lengths > 1e-3 * lengths.max()
    scaled = atoms[seen] / lengths[seen, None]
    return scaled @ sensitivities, scaled


def _k_means(points: np.ndarray, size: int) -> np.ndarray:
    """Lloyd's algorithm, started from the first points. Centres that lose all their points are dropped."""
    centres = points[:size]
    lifted = np.column_stack([points - points.mean(0), np.ones(len(points), points.dtype)])
    for _ in range(_ROUNDS // 2 if len(points) > size else 0):
        offsets = centres - points.mean(0)
        labels = _best_match(lifted, np.column_stack([offsets, -0.5 * np.square(offsets).sum(1)]))
        counts = np.bincount(labels)
        sums = np.column_stack([np.bincount(labels, column) for column in points.T])
        centres = (sums[counts > 0] / counts[counts > 0, None]).astype(points.dtype)
    return centres


def representatives(training: Training) -> Pairs:
    """About 16,000 k-means centres of the sample, in random order, so that large plain areas do not dominate.

    Each fold is clustered by itself, so that it can still be held out.
    """
    sample, channels, parts = training.sample, training.channels, []
    for fold, rows in training.steps(list(sample.by_fold()), "k-means"):
        size = -(-REPRESENTATIVES * len(rows) // len(sample))
        centres = _k_means(np.hstack([sample.pixels[rows], sample.spectra[rows]]), size)
        parts.append(
            Pairs(centres[:, :channels], centres[:, channels:], np.full(len(centres), fold, np.int8))
        )
    joined = Pairs.join(parts)
    return joined[np.random.default_rng(training.seed).permutation(len(joined))]

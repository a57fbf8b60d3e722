"""What a method learns from: pairs, and the two kinds of summary that stand in for all of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

FOLDS = 5
DARKEST = 1e-3
"""Relative errors are taken against at least this share of white, since real cubes hold zeros."""


@dataclass(frozen=True)
class Pairs:
    """Pixels with their spectra, one a row, all finite."""

    pixels: np.ndarray
    """Linear float32 channels. With a halo, those of the 3 x 3 neighbours side by side."""
    spectra: np.ndarray
    folds: np.ndarray
    """Rows that are near copies of each other share a fold."""

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: Any) -> Pairs:
        return Pairs(*(getattr(self, column.name)[rows] for column in fields(self)))

    def centres(self, channels: int) -> np.ndarray:
        """The pixels without their neighbours."""
        start = (self.pixels.shape[1] - channels) // 2
        return self.pixels[:, start : start + channels]

    def above_noise(self) -> np.ndarray:
        """Which pairs are not both dim and near zero in a band. At unit length, those would be mere noise."""
        level = np.abs(self.spectra).mean(1)
        return (self.spectra.min(1) > DARKEST) | (level >= 0.1 * level.mean())

    @classmethod
    def join(cls, parts: list[Pairs]) -> Pairs:
        """The rows of all parts."""
        return cls(
            *(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls))
        )

    def by_fold(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each fold that has rows, with their numbers."""
        for fold in range(FOLDS):
            if len(rows := np.flatnonzero(self.folds == fold)):
                yield fold, rows


@dataclass(frozen=True)
class Moments:
    """Float64 sums for least squares, kept per fold so that any fold can be held out afterwards."""

    folds: dict[int, tuple[np.ndarray, np.ndarray]]
    """The Gram matrix and the cross products, in whatever layout the method chooses."""

    def __add__(self, other: Moments) -> Moments:
        folds = dict(self.folds)
        for fold, (gram, cross) in other.folds.items():
            folds[fold] = (folds[fold][0] + gram, folds[fold][1] + cross) if fold in folds else (gram, cross)
        return Moments(folds)

    def without(self, held_out: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The sums over all other folds."""
        grams, crosses = zip(*(sums for fold, sums in sorted(self.folds.items()) if fold != held_out))
        return sum(grams[1:], grams[0]), sum(crosses[1:], crosses[0])


@dataclass(frozen=True)
class Training:
    """Everything that `solve` is given."""

    moments: Moments
    """The sum of what `summarize` gave."""
    sample: Pairs
    """A bounded random sample, in random order, that does not depend on the tiling."""
    is_chart: bool
    """Whether the sample is the whole of a few independent pairs, to be held out one at a time."""
    channels: int
    sensitivities: np.ndarray
    """(bands, channels), given or estimated: pixels = spectra @ sensitivities."""
    seed: int = 0
    progress: bool = False

    def steps[T](self, items: Iterable[T], description: str) -> Iterable[T]:
        """The items, with a progress bar."""
        from tqdm.auto import tqdm

        return tqdm(items, description, leave=False, disable=None if self.progress else True)


def relative_to(spectra: np.ndarray) -> np.ndarray:
    """What errors in these spectra are divided by: the values themselves, floored."""
    return np.maximum(spectra, np.maximum(0.01 * spectra.mean(-1, keepdims=True), DARKEST))


def trust(spectra: np.ndarray) -> np.ndarray:
    """A weight for each spectrum's relative errors, which are mostly noise where a band is near zero."""
    return np.where(spectra.min(-1) > DARKEST, 1.0, 0.01)


def relative_errors(spectra: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """Each estimate's MRAE, with the floor of `relative_to`."""
    return np.mean(np.abs(estimates - spectra) / relative_to(spectra), -1)


def judge(spectra: np.ndarray) -> Callable[[np.ndarray], float]:
    """What every search for a setting minimises: the MRAE against these spectra, weighted by `trust`."""
    shares = trust(spectra)
    weights = (shares[:, None] / (shares.sum() * spectra.shape[1] * relative_to(spectra))).astype(np.float32)
    return lambda estimates: float(
        np.einsum("pb,pb->p", np.abs(estimates - spectra), weights).sum(dtype=np.float64)
    )

"""Linear, polynomial and root-polynomial regression (Lin and Finlayson 2019, equations 3-7 and 15-17)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import combinations_with_replacement, islice
from typing import ClassVar

import numpy as np

from fastspec.errors import FastspecError
from fastspec.kernels.compiling import Fields, inline
from fastspec.kernels.maths import root
from fastspec.kernels.pipeline import Formula, Pipeline, Program
from fastspec.kernels.simd.memory import Planes
from fastspec.methods.method import Arrays, Method, Solution, require_shape
from fastspec.methods.ridge import moments_by_fold, solve_ridge
from fastspec.methods.training import Moments, Pairs, Training

MOST_FEATURES = 2000
MOST_DEGREE = 12
_MOST_MOMENTS = MOST_FEATURES**2

type Term = tuple[int, ...]
"""The channels that are multiplied together: (0, 0, 2) is R * R * B."""


def terms(channels: int, degree: int, roots: bool) -> Iterator[Term]:
    """Terms by degree, then in dictionary order. With roots, one that equals an earlier term is dropped."""
    for size in range(1, degree + 1):
        for term in combinations_with_replacement(range(channels), size):
            if not roots or math.gcd(*map(term.count, set(term))) == 1:
                yield term


@inline
def expand_terms(planes: Planes, tables: Fields) -> None:
    """Follow the steps that `_expansion` lists."""
    odd, square, products = tables.odd_roots, tables.square_roots, tables.products
    for i in range(len(odd)):
        planes[odd[i, 0]] = root(planes[odd[i, 1]], odd[i, 2])
    for i in range(len(square)):
        planes[square[i, 0]] = math.sqrt(max(planes[square[i, 1]], 0))
    for i in range(len(products)):
        planes[products[i, 0]] = planes[products[i, 1]] * planes[products[i, 2]]


def _expand(planes: Planes, tables: Fields) -> None:
    expand_terms(planes, tables)


@cache
def _expansion(channels: int, degree: int, roots: bool) -> Program:
    """The program whose outputs are the terms. Each costs one product of two rows that exist already."""
    rows: dict[tuple[Term, int], int] = {((channel,), 1): channel for channel in range(channels)}
    steps: dict[str, list[tuple[int, int, int, int]]] = {"odd_roots": [], "square_roots": [], "products": []}

    def row_of(term: Term, order: int) -> int:
        """The row that holds the `order`th root of a term."""

        def new_rows(cut: int) -> int:
            return sum(len(part) for part in (term[:cut], term[cut:]) if (part, order) not in rows)

        if (term, order) not in rows:
            if len(term) > 1:
                cut = min(range(1, len(term)), key=new_rows)
                kind = "products"
                stage = len(term)
                operands = (row_of(term[:cut], order), row_of(term[cut:], order))
            elif order % 2:
                kind, stage, operands = "odd_roots", order, (term[0], order)
            else:
                kind, stage, operands = "square_roots", order, (row_of(term, order // 2), 2)
            rows[term, order] = len(rows)
            steps[kind].append((stage, rows[term, order], *operands))
        return rows[term, order]

    features = np.array([row_of(term, len(term) if roots else 1) for term in terms(channels, degree, roots)])
    # In stages, so that no step waits for the one just before it.
    tables = {kind: np.array(sorted(own), np.int32).reshape(-1, 4)[:, 1:] for kind, own in steps.items()}
    return Program(channels, None, Formula(_expand, tables, len(rows)) if degree > 1 else None, features)


@lru_cache(4)
def _expander(channels: int, degree: int, roots: bool) -> Pipeline:
    return Pipeline(_expansion(channels, degree, roots))


@dataclass(frozen=True)
class _Regression(Method):
    degree: int = 3
    neighbourhood: int = 1
    ridge: float | None = None
    loss: str = "squared"

    def __post_init__(self) -> None:
        self._require_whole("degree", 1, MOST_DEGREE)
        self._require_choice("neighbourhood", 1, 3)
        self._require_amount("ridge", or_zero=True)
        self._require_choice("loss", "squared", "relative")

    def _count_features(self, channels: int) -> int:
        """Counting stops just past the limit."""
        own = islice(terms(channels, self.degree, self.exposure_invariant), MOST_FEATURES + 1)
        return sum(1 for _ in own) * self.neighbourhood**2

    def check(self, channels: int, bands: int) -> None:
        super().check(channels, bands)
        features = self._count_features(channels)
        if features > MOST_FEATURES:
            raise FastspecError(
                f"{self} on {channels} channels has more than {MOST_FEATURES:,} features: lower the degree"
                + (" or the neighbourhood" if self.halo else "")
            )
        if self.loss == "relative" and bands * features**2 > _MOST_MOMENTS:
            most = math.isqrt(_MOST_MOMENTS // bands)
            raise FastspecError(
                f"relative loss on {bands} bands takes at most {most} features, "
                f"and {self} has {features}: lower the degree, or use loss='squared'"
            )

    def sample_size(self, channels: int, scenes: int) -> int:
        return min(super().sample_size(channels, scenes), 10**7 // self._count_features(channels))

    def features(self, pixels: np.ndarray) -> np.ndarray:
        """The terms of a table of pixels, as the kernel computes them. Neighbours' terms lie side by side."""
        channels = pixels.shape[1] // self.neighbourhood**2
        expand = _expander(channels, self.degree, self.exposure_invariant)
        return expand(pixels.reshape(-1, channels)).reshape(len(pixels), -1)

    def summarize(self, pairs: Pairs) -> Moments:
        return moments_by_fold(self.features, pairs, self.loss)

    def solve(self, training: Training) -> Solution:
        return solve_ridge(self.features(training.sample.pixels), training, self.ridge, self.loss)

    def program(self, arrays: Arrays, channels: int) -> Program:
        weights = require_shape(arrays["weights"], self._count_features(channels), None)
        return replace(
            _expansion(channels, self.degree, self.exposure_invariant), weights=weights, halo=self.halo
        )


@dataclass(frozen=True)
class Polynomial(_Regression):
    """Regression on the products of up to `degree` channels, with no constant. It suits one exposure only.

    `neighbourhood=3` stacks the terms of the 3 x 3 neighbours. `ridge` is searched on held-out pairs unless
    given. `loss="relative"` fits the error relative to each band's value, which favours dark bands.
    """


@dataclass(frozen=True)
class RootPolynomial(_Regression):
    """Regression on terms such as (R * G * G) ** (1 / 3), which scale with exposure. See `Polynomial`."""

    exposure_invariant: ClassVar[bool] = True


@dataclass(frozen=True)
class Linear(_Regression):
    """Regression on the channels themselves. See `Polynomial` for the settings."""

    degree: ClassVar[int] = 1  # type: ignore[misc]
    exposure_invariant: ClassVar[bool] = True

"""A++ (Lin and Finlayson 2023): a first estimate of the spectrum, and not the pixel, picks the anchor."""

from dataclasses import dataclass, replace

import numpy as np

from fastspec.errors import FastspecError
from fastspec.kernels.compiling import Fields
from fastspec.kernels.pipeline import Formula, Pipeline, Program
from fastspec.kernels.search import box_rows, box_tables, normalise, search_boxes
from fastspec.kernels.simd.memory import Planes
from fastspec.kernels.simd.vectors import like
from fastspec.methods.a_plus import MOST_ANCHORS, apply_map, pool_size
from fastspec.methods.anchored import solve_anchored
from fastspec.methods.dictionary import k_svd, unit
from fastspec.methods.method import Arrays, Method, Solution, require_shape
from fastspec.methods.regression import Polynomial, expand_terms
from fastspec.methods.ridge import RidgePath
from fastspec.methods.training import Training

_MOST_AXES = 16
"""First estimates are compared on this many of their leading singular vectors."""
_DEGREES = {3: 6, 4: 4, 5: 3, 6: 3}
"""By channels, the degree that gives about the paper's 83 terms. More channels take degree 2."""


def _locate(pixel: Planes, nodes: Planes, shares: Planes, tables: Fields) -> None:
    expand_terms(pixel, tables)
    axes, features = tables.first.shape
    for axis in range(axes):
        value = like(pixel[0], 0)
        for k in range(features):
            value += tables.first[axis, k] * pixel[tables.features[k]]
        pixel[tables.start + axis] = value
    normalise(pixel, tables.start, axes)
    search_boxes(pixel, tables.start, nodes, tables)
    apply_map(pixel, nodes, shares, tables.inputs)


def _first_method(channels: int) -> Polynomial:
    return Polynomial(_DEGREES.get(channels, 2), loss="relative")


@dataclass(frozen=True)
class APlusPlus(Method):
    """A polynomial regression finds the nearest spectral anchor, whose linear map gives the result.

    Like the polynomial, it suits the exposures that it was fitted on.
    """

    anchors: int = 8192
    neighbours: int = 1024
    ridge: float | None = None

    def __post_init__(self) -> None:
        self._require_whole("anchors", 1, MOST_ANCHORS)
        self._require_whole("neighbours", 1, pool_size(MOST_ANCHORS))
        self._require_amount("ridge", or_zero=True)

    def check(self, channels: int, bands: int) -> None:
        super().check(channels, bands)
        _first_method(channels).check(channels, bands)

    def sample_size(self, channels: int, scenes: int) -> int:
        return pool_size(scenes)

    def solve(self, training: Training) -> Solution:
        sample, channels, regression = training.sample, training.channels, _first_method(training.channels)
        # Sums over tiles round differently for each tiling, and K-SVD would make much of that.
        training = replace(training, moments=regression.summarize(sample))
        first = regression.solve(replace(training, sample=sample[: regression.sample_size(channels, 1)]))
        estimates = unit(Pipeline(regression.program(first.arrays, channels))(sample.pixels))
        axes = np.linalg.eigh(estimates.T @ estimates)[1][:, ::-1][:, :_MOST_AXES]
        keys = unit(estimates @ axes)
        anchors = k_svd(keys, self.anchors, 1, training)
        if not len(anchors):
            raise FastspecError(
                "the training pairs are all black in their pixels or their spectra: give brighter ones"
            )
        anchors *= np.where(anchors @ keys.mean(0) < 0, -1, 1)[:, None]

        def predict(maps: np.ndarray, pixels: np.ndarray, fold: int) -> np.ndarray:
            weights = RidgePath(*training.moments.without(fold)).weights(first.chosen["ridge"])
            arrays = {"first": weights @ axes, "anchors": anchors, "maps": maps}
            return Pipeline(self.program(arrays, channels))(pixels)

        solution = solve_anchored(training, anchors, keys, self.neighbours, self.ridge, predict)
        arrays = {**solution.arrays, "first": first.arrays["weights"] @ axes, "anchors": anchors}
        return replace(solution, arrays=arrays)

    def program(self, arrays: Arrays, channels: int) -> Program:
        first = _first_method(channels).program({"weights": arrays["first"]}, channels)
        anchors = require_shape(arrays["anchors"], min(len(arrays["anchors"]), MOST_ANCHORS), first.size)
        maps = require_shape(arrays["maps"], len(anchors), channels, None)
        assert first.expand is not None
        own = {
            "first": arrays["first"].T.astype(np.float32),
            "features": first.features,
            "start": first.expand.rows,
        }
        tables = {**first.expand.tables, **box_tables(anchors, 1), **own, "inputs": channels}
        locate = Formula(_locate, tables, first.expand.rows + box_rows(anchors))
        return Program(channels, maps.reshape(-1, maps.shape[2]), locate=locate, depth=channels)

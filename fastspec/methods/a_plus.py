"""A+ (Aeschbacher, Wu and Timofte 2017): the nearest anchor by angle chooses a linear map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fastspec.kernels.compiling import Fields, inline
from fastspec.kernels.pipeline import Formula, Pipeline, Program
from fastspec.kernels.search import box_rows, box_tables, grid_tables, normalise, search_boxes, search_grid
from fastspec.kernels.simd.memory import Planes
from fastspec.methods.anchored import solve_anchored
from fastspec.methods.dictionary import anchors_of, k_svd, unit
from fastspec.methods.method import Arrays, Method, Solution, require_shape
from fastspec.methods.training import Training

MOST_ANCHORS = 2**14
_POOL_PER_SCENE = 30_000
_LEAST_POOL, _MOST_POOL = 100_000, 400_000


@inline
def direction(pixel: Planes, inputs: int, channels: int) -> None:
    """After the inputs, put the unit vector of the pixel, or of the mean of its neighbourhood.

    An anchor stands for a flat patch of its colour, so a patch's nearest is the one nearest to its mean.
    """
    for c in range(channels):
        value = pixel[c]
        for neighbour in range(c + channels, inputs, channels):
            value += pixel[neighbour]
        pixel[inputs + c] = value
    normalise(pixel, inputs, channels)


@inline
def apply_map(pixel: Planes, nodes: Planes, shares: Planes, inputs: int) -> None:
    """Blend the rows of the winner's map, with the inputs as shares."""
    first = nodes[0] * inputs
    for k in range(inputs):
        nodes[k], shares[k] = first + k, pixel[k]


def _locate_on_grid(pixel: Planes, nodes: Planes, shares: Planes, tables: Fields) -> None:
    direction(pixel, tables.inputs, 3)
    search_grid(pixel, tables.inputs, nodes, tables)
    apply_map(pixel, nodes, shares, tables.inputs)


def _locate_in_boxes(pixel: Planes, nodes: Planes, shares: Planes, tables: Fields) -> None:
    direction(pixel, tables.inputs, len(tables.rotation))
    search_boxes(pixel, tables.inputs, nodes, tables)
    apply_map(pixel, nodes, shares, tables.inputs)


def searching(
    on_grid: Callable[..., None], in_boxes: Callable[..., None], anchors: np.ndarray, count: int, inputs: int
) -> Formula:
    """Whichever of two formulas suits the anchors: three channels make the search two-dimensional."""
    if len(anchors) > MOST_ANCHORS:
        raise ValueError(f"there are more than {MOST_ANCHORS} anchors")
    if anchors.shape[1] == 3:
        return Formula(on_grid, {**grid_tables(anchors, count), "inputs": inputs}, inputs + 4)
    return Formula(in_boxes, {**box_tables(anchors, count), "inputs": inputs}, inputs + box_rows(anchors))


def pool_size(scenes: int) -> int:
    """The pairs from which anchors take their neighbours."""
    return min(max(_POOL_PER_SCENE * scenes, _LEAST_POOL), _MOST_POOL)


@dataclass(frozen=True)
class APlus(Method):
    """Anchors are the colours of K-SVD atoms. Each has a ridge regression on its `neighbours` nearest pairs.

    With few pairs there are fewer anchors and neighbours. `neighbourhood=3` regresses on the 3 x 3 pixels.
    """

    anchors: int = 1024
    neighbourhood: int = 1
    neighbours: int = 8192
    sparsity: int = 3
    ridge: float | None = None

    exposure_invariant: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_whole("anchors", 1, MOST_ANCHORS)
        self._require_choice("neighbourhood", 1, 3)
        self._require_whole("neighbours", 1, _MOST_POOL)
        self._require_whole("sparsity", 1, 16)
        self._require_amount("ridge", or_zero=True)

    def sample_size(self, channels: int, scenes: int) -> int:
        return pool_size(scenes)

    def solve(self, training: Training) -> Solution:
        sample, channels = training.sample, training.channels
        usable = sample.above_noise()
        atoms = k_svd(sample.spectra[usable], self.anchors, self.sparsity, training)
        anchors, _ = anchors_of(atoms, training.sensitivities)
        keys = unit(sample.pixels.reshape(len(sample), -1, channels).sum(1))
        search = self._search(anchors)

        def predict(maps: np.ndarray, pixels: np.ndarray, _: int) -> np.ndarray:
            return Pipeline(self._blend(search, maps, channels))(pixels)

        solution = solve_anchored(training, anchors, keys, self.neighbours, self.ridge, predict, usable)
        return replace(solution, arrays={**solution.arrays, "anchors": anchors})

    def _search(self, anchors: np.ndarray) -> Formula:
        return searching(
            _locate_on_grid, _locate_in_boxes, anchors, 1, anchors.shape[1] * self.neighbourhood**2
        )

    def _blend(self, search: Formula, maps: np.ndarray, channels: int) -> Program:
        return Program(
            channels, maps.reshape(-1, maps.shape[2]), locate=search, depth=maps.shape[1], halo=self.halo
        )

    def program(self, arrays: Arrays, channels: int) -> Program:
        anchors = require_shape(arrays["anchors"], None, channels)
        maps = require_shape(arrays["maps"], len(anchors), channels * self.neighbourhood**2, None)
        return self._blend(self._search(anchors), maps, channels)

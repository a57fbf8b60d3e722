"""Any function of three channels, sampled on a grid and interpolated in tetrahedra.

A spectrum is a blend of four nodes, with shares that are linear in the pixel. So if the nodes are
within bounds and give back their own colours, every spectrum does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastspec.kernels.compiling import Fields, inline
from fastspec.kernels.pipeline import Formula, Pipeline, Program
from fastspec.kernels.simd.memory import Planes
from fastspec.kernels.simd.vectors import Vector, convert, where
from fastspec.methods.method import Arrays, Method, Solution, require_shape
from fastspec.methods.physical import NODE_ROUNDS, constrained
from fastspec.methods.regression import RootPolynomial
from fastspec.methods.training import Moments, Pairs, Training

BELOW = 4
"""Knots below zero, down to -1/2, for noise and for colours of a wider gamut."""
_BELOW_SCALE = 2 * BELOW**2


def knots(steps: int) -> np.ndarray:
    """A channel's values at the nodes: squares of even steps, which crowd where pixels are dark."""
    return np.concatenate([-(np.arange(BELOW, 0, -1) ** 2) / _BELOW_SCALE, np.linspace(0, 1, steps + 1) ** 2])


@inline
def between_squares(position: Vector, last: int) -> tuple[Vector, Vector]:
    """For knots k at k * |k|: the one below a position, up to `last`, and how far it is to the next."""
    distance = math.sqrt(abs(position))
    knot = min(math.floor(where(position < 0, -distance, distance)), last)
    return knot, (position - knot * abs(knot)) / abs(2 * knot + 1)


@inline
def _cell(x: Vector, steps: int) -> tuple[Vector, Vector]:
    return between_squares(max(x * where(x < 0, _BELOW_SCALE, steps * steps), -(BELOW**2)), steps - 1)


def _locate(pixel: Planes, nodes: Planes, shares: Planes, tables: Fields) -> None:
    steps, side = tables.steps, tables.steps + 1 + BELOW
    x, y, z = pixel[0] * tables.unit[0], pixel[1] * tables.unit[1], pixel[2] * tables.unit[2]
    # A pixel brighter than the table is looked up at a shorter exposure.
    exposure = max(max(x, y), max(z, 1))
    shorter = 1 / exposure
    (i, u), (j, v), (k, w) = _cell(x * shorter, steps), _cell(y * shorter, steps), _cell(z * shorter, steps)
    # The tetrahedron is the path across the cell that takes the axes from the largest fraction to the least.
    most, least = max(max(u, v), w), min(min(u, v), w)
    middle = max(min(u, v), min(max(u, v), w))
    first = where(u == most, side * side, where(v == most, side, 1))
    last = where(w == least, 1, where(v == least, side, side * side))
    corner, across = ((i + BELOW) * side + j + BELOW) * side + k + BELOW, side * side + side + 1
    nodes[0], shares[0] = convert(corner, np.int32), (1 - most) * exposure
    nodes[1], shares[1] = convert(corner + first, np.int32), (most - middle) * exposure
    nodes[2], shares[2] = convert(corner + across - last, np.int32), (middle - least) * exposure
    nodes[3], shares[3] = convert(corner + across, np.int32), least * exposure


def _colours(steps: int, top: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(*[knots(steps)] * 3, indexing="ij"), -1).reshape(-1, 3) * top


def tabulate(function: Callable[[np.ndarray], np.ndarray], steps: int, top: np.ndarray) -> Arrays:
    """Sample a function of (n, 3) pixels, from below zero up to `top` in each channel."""
    nodes = function(_colours(steps, top)).astype(np.float32)
    return {"nodes": nodes.reshape(*[steps + 1 + BELOW] * 3, -1), "top": top}


def constrain_table(arrays: Arrays, sensitivities: np.ndarray, highest: float = np.inf) -> Arrays:
    """A table whose nodes lie between 0 and `highest` and give back their colours, wherever both can hold."""
    nodes, top = arrays["nodes"], arrays["top"]
    spectra = nodes.reshape(-1, nodes.shape[-1])
    return tabulate(
        lambda colours: constrained(spectra, colours, sensitivities, highest, NODE_ROUNDS),
        len(nodes) - 1 - BELOW,
        top,
    )


def look_up(arrays: Arrays) -> Program:
    """The program for what `tabulate` gave."""
    side = max(len(arrays["nodes"]), BELOW + 2)
    nodes = require_shape(arrays["nodes"], side, side, side, None).reshape(side**3, -1)
    tables = {"steps": side - 1 - BELOW, "unit": (1 / require_shape(arrays["top"], 3)).astype(np.float32)}
    return Program(3, nodes, locate=Formula(_locate, tables), depth=4)


@dataclass(frozen=True)
class BoundedTable(Method):
    """Root-polynomial regression for reflectances, tabulated with each node made a possible surface.

    Over channels from 0 to 1, spectra lie between 0 and `top` and give back their pixel, wherever both can
    hold. This is the method of the model that ships.
    """

    degree: int = 3
    steps: int = 16
    top: float = 1.05

    three_channels_only: ClassVar[bool] = True
    blends_nodes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_whole("degree", 1, 6)
        self._require_whole("steps", 1, 48)
        self._require_amount("top")

    @property
    def heeds_brightness(self) -> bool:
        return False  # Away from its upper bound, it scales with exposure as the regression does.

    def summarize(self, pairs: Pairs) -> Moments:
        return RootPolynomial(self.degree).summarize(pairs)

    def solve(self, training: Training) -> Solution:
        regression = RootPolynomial(self.degree)
        solution = regression.solve(training)
        table = tabulate(Pipeline(regression.program(solution.arrays, 3)), self.steps, np.ones(3))
        assert solution.held_out is not None
        held_out = constrained(
            solution.held_out, training.sample.pixels, training.sensitivities, self.top, NODE_ROUNDS
        )
        return Solution(constrain_table(table, training.sensitivities, self.top), held_out, solution.chosen)

    def program(self, arrays: Arrays, channels: int) -> Program:
        return look_up(arrays)

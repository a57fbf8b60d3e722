"""Sparse coding (Lin and Finlayson 2019, section 2.2): a non-negative mix of the three nearest atoms."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from fastspec.kernels.compiling import Fields, inline
from fastspec.kernels.pipeline import Program
from fastspec.kernels.search import search_boxes, search_grid
from fastspec.kernels.simd.memory import BLOCK, Planes
from fastspec.methods.a_plus import MOST_ANCHORS, direction, searching
from fastspec.methods.dictionary import anchors_of, k_svd
from fastspec.methods.method import Arrays, Method, Solution, require_shape
from fastspec.methods.training import Training

_DEGENERATE = 1e-14

type Triple = tuple[float, float, float]


@inline
def _pair(cosine: float, first: float, second: float) -> tuple[float, float]:
    """The best non-negative mix of two unit vectors, from dot products with each other and the target."""
    determinant = 1 - cosine * cosine
    u, v = first - cosine * second, second - cosine * first
    if determinant > _DEGENERATE and u >= 0 and v >= 0:
        return u / determinant, v / determinant
    return (max(first, 0.0), 0.0) if first >= second else (0.0, max(second, 0.0))


@inline
def _triple(ab: float, ac: float, bc: float, a: float, b: float, c: float) -> Triple:
    """The same for three: the free solution if it is non-negative, and otherwise the best of the pairs."""
    determinant = (1 - ab * ab) * (1 - ac * ac) - (bc - ab * ac) ** 2
    if determinant > _DEGENERATE * (1 - ab * ab) + _DEGENERATE**2:
        rest_b, rest_c = b - ab * a, c - ac * a
        v = ((1 - ac * ac) * rest_b - (bc - ab * ac) * rest_c) / determinant
        w = ((1 - ab * ab) * rest_c - (bc - ab * ac) * rest_b) / determinant
        if min(a - ab * v - ac * w, v, w) >= 0:
            return a - ab * v - ac * w, v, w
    (u0, v0), (u1, w1), (v2, w2) = _pair(ab, a, b), _pair(ac, a, c), _pair(bc, b, c)
    first, second, third = u0 * a + v0 * b, u1 * a + w1 * c, v2 * b + w2 * c
    if first >= max(second, third):
        return u0, v0, 0.0
    return (u1, 0.0, w1) if second >= third else (0.0, v2, w2)


@inline
def _mix(pixel: Planes, nodes: Planes, shares: Planes, colours: np.ndarray) -> None:
    """In float64, since neighbouring atoms are all but parallel."""
    for p in range(BLOCK):
        i, j, k = nodes[0, p], nodes[1, p], nodes[2, p]
        ab = ac = bc = a = b = c = 0.0
        for channel in range(colours.shape[1]):
            x, y, z, target = colours[i, channel], colours[j, channel], colours[k, channel], pixel[channel, p]
            ab = ab + x * y
            ac = ac + x * z
            bc = bc + y * z
            a = a + x * target
            b = b + y * target
            c = c + z * target
        shares[0, p], shares[1, p], shares[2, p] = _triple(ab, ac, bc, a, b, c)


def _locate_on_grid(pixel: Planes, nodes: Planes, shares: Planes, tables: Fields) -> None:
    direction(pixel, 3, 3)
    search_grid(pixel, 3, nodes, tables)
    _mix(pixel, nodes, shares, tables.colours)


def _locate_in_boxes(pixel: Planes, nodes: Planes, shares: Planes, tables: Fields) -> None:
    direction(pixel, tables.inputs, tables.inputs)
    search_boxes(pixel, tables.inputs, nodes, tables)
    _mix(pixel, nodes, shares, tables.colours)


@dataclass(frozen=True)
class SparseCoding(Method):
    """A K-SVD dictionary of spectra. A pixel takes the mix of three near atoms that best matches it."""

    atoms: int = 1024
    sparsity: int = 1

    exposure_invariant: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_whole("atoms", 1, MOST_ANCHORS)
        self._require_whole("sparsity", 1, 16)

    def _learn(self, training: Training) -> Arrays:
        sample = training.sample
        atoms = k_svd(sample.spectra[sample.above_noise()], self.atoms, self.sparsity, training)
        anchors, spectra = anchors_of(np.maximum(atoms, 0), training.sensitivities)
        return {"anchors": anchors, "atoms": spectra.astype(np.float32)}

    def solve(self, training: Training) -> Solution:
        return self._with_one_fold_held_out(training, self._learn)

    def program(self, arrays: Arrays, channels: int) -> Program:
        anchors = require_shape(arrays["anchors"], None, channels).astype(np.float64)
        search = searching(_locate_on_grid, _locate_in_boxes, anchors, 3, channels)
        locate = replace(search, tables={**search.tables, "colours": anchors})
        return Program(channels, require_shape(arrays["atoms"], len(anchors), None), locate=locate, depth=3)

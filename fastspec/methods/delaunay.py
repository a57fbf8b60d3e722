"""Interpolation in a tessellation of the training colours (Abed, Amirshahi and Abed 2009)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastspec.errors import FastspecError
from fastspec.kernels.compiling import Fields, inline
from fastspec.kernels.pipeline import Formula, Program, located
from fastspec.kernels.simd.memory import BLOCK, Planes
from fastspec.kernels.simd.vectors import Vector, convert
from fastspec.methods.chromaticity import SIDE, fit_frame, place
from fastspec.methods.dictionary import REPRESENTATIVES, representatives
from fastspec.methods.method import Arrays, Method, Solution, require_shape
from fastspec.methods.training import Training

_LEVELS = 128
"""Walks start from a grid over chromaticity and this many steps of brightness."""
_MOST_STEPS = 10_000
_JITTER = 1e-7


@inline
def _walk(x: float, y: float, z: float, simplex: int, tables: Fields) -> tuple[int, float, float, float]:
    """Cross the face that the colour is furthest behind, until it is inside. -1 if that leaves the hull."""
    t = tables.transforms
    for _ in range(_MOST_STEPS):
        s = np.uint32(simplex)
        dx, dy, dz = x - t[s, 3, 0], y - t[s, 3, 1], z - t[s, 3, 2]
        a = t[s, 0, 0] * dx + t[s, 0, 1] * dy + t[s, 0, 2] * dz
        b = t[s, 1, 0] * dx + t[s, 1, 1] * dy + t[s, 1, 2] * dz
        c = t[s, 2, 0] * dx + t[s, 2, 1] * dy + t[s, 2, 2] * dz
        d = 1 - a - b - c
        if min(a, b, c, d) >= -1e-9:
            return simplex, a, b, c
        simplex = tables.across[s, int(b < a) if min(a, b) <= min(c, d) else 2 + int(d < c)]
        if simplex < 0:
            break
    return -1, 1.0, 0.0, 0.0


@inline
def _nearest(x: float, y: float, z: float, vertex: int, tables: Fields) -> int:
    """Step to a closer neighbour while there is one, which in a Delaunay graph ends at the nearest vertex."""
    colours, least, previous = tables.colours, np.inf, -1
    while vertex != previous:
        previous = vertex
        for i in range(tables.edge_starts[previous], tables.edge_starts[previous + 1]):
            other = tables.edges[i]
            distance = (
                (colours[other, 0] - x) ** 2 + (colours[other, 1] - y) ** 2 + (colours[other, 2] - z) ** 2
            )
            if distance < least:
                least, vertex = distance, other
    return vertex


@inline
def _cell(pixel: Planes, tables: Fields) -> Vector:
    brightness, corner, _, _ = place(pixel, tables.frame, tables.middle)
    level = min(math.floor(math.sqrt(max(brightness, 0) * (1 / tables.brightest)) * _LEVELS), _LEVELS - 1)
    return convert(level * (SIDE * SIDE) + corner, np.int32)


def _locate_cell(pixel: Planes, nodes: Planes, _: Planes, tables: Fields) -> None:
    nodes[0] = _cell(pixel, tables)


def _locate(pixel: Planes, nodes: Planes, shares: Planes, tables: Fields) -> None:
    nodes[0] = _cell(pixel, tables)
    for p in range(BLOCK):
        x, y, z, start = pixel[0, p], pixel[1, p], pixel[2, p], tables.starts[nodes[0, p]]
        simplex, a, b, c = _walk(x, y, z, start, tables)
        shares[0, p], shares[1, p], shares[2, p], shares[3, p] = a, b, c, 1 - a - b - c
        outside = _nearest(x, y, z, tables.corners[start, 0], tables) if simplex < 0 else 0
        for k in range(4):
            nodes[k, p] = outside if simplex < 0 else tables.corners[simplex, k]


def _starts(middles: np.ndarray, grid: dict[str, Any]) -> np.ndarray:
    """For each cell, a tetrahedron near it. Any start gives the same answer, but a near one is quick."""
    from scipy.ndimage import distance_transform_edt

    cells = located(Program(3, None, locate=Formula(_locate_cell, grid), depth=1), middles)[0][:, 0]
    starts = np.full((_LEVELS, SIDE, SIDE), -1)
    starts.flat[cells] = np.arange(len(middles))
    return starts[*distance_transform_edt(starts < 0, return_distances=False, return_indices=True)].ravel()


def _tessellate(colours: np.ndarray) -> dict[str, Any]:
    from scipy import sparse, spatial

    try:
        mesh = spatial.Delaunay(colours)
    except spatial.QhullError:
        raise FastspecError(
            "the training colours do not fill a volume: give more varied ones, or use a regression"
        ) from None
    corners = colours[mesh.simplices]
    transforms = np.concatenate([np.linalg.inv((corners[:, :3] - corners[:, 3:]).mT), corners[:, 3:]], 1)
    edge_starts, edges = mesh.vertex_neighbor_vertices
    # Each vertex is among its own neighbours, so that a walk can stay where it is.
    graph = sparse.csr_array(
        (np.ones(len(edges)), edges, edge_starts), (len(colours),) * 2
    ) + sparse.eye_array(len(colours))
    frame = fit_frame(colours, np.eye(3))
    grid = {**frame, "brightest": float(np.abs(colours @ frame["frame"][2]).max())}
    whole = {
        "starts": _starts(corners.mean(1), grid),
        "across": mesh.neighbors,
        "corners": mesh.simplices,
        "edges": graph.indices,
        "edge_starts": graph.indptr,
    }
    tables = {name: array.astype(np.int32) for name, array in whole.items()}
    return {**tables, **grid, "transforms": transforms, "colours": colours}


@dataclass(frozen=True)
class Delaunay(Method):
    """A blend of the four k-means representatives around a pixel. Outside their hull, the nearest one."""

    three_channels_only: ClassVar[bool] = True

    def _learn(self, training: Training) -> Arrays:
        pairs = representatives(training)
        colours, labels, counts = np.unique(pairs.pixels, axis=0, return_inverse=True, return_counts=True)
        if len(colours) < 5:
            raise FastspecError(
                f"Delaunay needs at least 5 distinct colours, not {len(colours)}: give more, or use Linear"
            )
        spectra = np.column_stack([np.bincount(labels.ravel(), band) / counts for band in pairs.spectra.T])
        # Quantised colours lie on a lattice, which would give flat tetrahedra.
        jitter = (
            np.random.default_rng(training.seed).uniform(-_JITTER, _JITTER, colours.shape)
            * np.abs(colours).max()
        )
        return {"colours": colours + jitter, "spectra": spectra.astype(np.float32)}

    def solve(self, training: Training) -> Solution:
        return self._with_one_fold_held_out(training, self._learn)

    def program(self, arrays: Arrays, channels: int) -> Program:
        colours = require_shape(arrays["colours"], None, 3).astype(np.float64)
        if len(colours) > 2 * REPRESENTATIVES:
            raise ValueError("there are too many colours")
        spectra = require_shape(arrays["spectra"], len(colours), None)
        return Program(3, spectra, locate=Formula(_locate, _tessellate(colours)), depth=4)

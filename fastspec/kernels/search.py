"""The nearest anchors to each pixel of a block. Both searches are exact, and give up to three, nearest first.

They compare distances between unit vectors, as float32 dot products near 1 cannot tell close anchors apart.
"""

import math
from typing import Any

import numpy as np

from fastspec.kernels.compiling import Fields, inline, kernel
from fastspec.kernels.simd.memory import BLOCK, Planes, load, store
from fastspec.kernels.simd.vectors import Vector, bits, convert, count_bits, like, lowest, where

SIDE = 512
"""The cells each way in the grid over chromaticity."""
MARGIN = 0.25
"""How far the grid reaches beyond the chromaticities of positive channels."""
LEAF = 16
_FEW = 16
_BOX_AXES = 6
_FAR = 1e15
_NONE = (2**31 - 1) << 32
"""A rank holds a squared distance's bits above an anchor's number. This one loses to any other."""


@inline
def _rank(distance: float, anchor: int) -> int:
    return np.int64(np.float32(distance).view(np.int32)) << 32 | anchor  # type: ignore[return-value]


@inline
def _insert(best: tuple[int, int, int], rank: int) -> tuple[int, int, int]:
    return min(best[0], rank), min(max(best[0], rank), best[1]), min(max(best[1], rank), best[2])


@inline
def _record(nodes: Planes, p: int, best: tuple[int, int, int]) -> None:
    nodes[0, p], nodes[1, p], nodes[2, p] = np.int32(best[0]), np.int32(best[1]), np.int32(best[2])


@inline
def normalise(planes: Planes, first: int, size: int) -> None:
    """Scale some rows so that each pixel's values are a unit vector, or zero for black."""
    peak = like(planes[first], 1e-30)
    for i in range(first, first + size):
        peak = max(abs(planes[i]), peak)
    # Going by the peak first keeps the squares of very dark pixels from vanishing.
    squared, factor = like(peak, 0), 1 / peak
    for i in range(first, first + size):
        squared += (planes[i] * factor) * (planes[i] * factor)
    factor /= math.sqrt(max(squared, 1e-12))
    for i in range(first, first + size):
        planes[i] *= factor


@inline
def _lowest_bit(mask: int) -> int:
    return count_bits((mask & -mask) - 1)


@inline
def _distances(planes: Planes, first: int, p: int, at: int, places: np.ndarray) -> Vector:
    """From one pixel to the next few candidates."""
    x, y = load(places[0], at, _FEW) - planes[first, p], load(places[1], at, _FEW) - planes[first + 1, p]
    z = load(places[2], at, _FEW) - planes[first + 2, p]
    return x * x + y * y + z * z


@inline
def search_grid(planes: Planes, first: int, nodes: Planes, tables: Fields) -> None:
    """For unit vectors in three rows: try the few anchors that can win in the pixel's chromaticity cell."""
    x, y, z = planes[first], planes[first + 1], planes[first + 2]
    black = abs(x) + abs(y) + abs(z) == 0
    scale = SIDE / (1 + 2 * MARGIN) / max(x + y + z, 1e-6)
    offset = SIDE * MARGIN / (1 + 2 * MARGIN)
    u, v = math.floor(x * scale + offset), math.floor(y * scale + offset)
    inside = (min(u, v) >= 0) & (max(u, v) < SIDE) & (x + y + z > 1e-6)
    nodes[0] = convert(where(inside, u * SIDE + v, where(black, 0, SIDE * SIDE)), np.int32)
    for p in range(BLOCK):  # A loop of its own, so that these cache misses overlap.
        nodes[1, p], nodes[2, p] = tables.spans[np.uint32(nodes[0, p])]
    for p in range(BLOCK):
        at, stop, best = np.uint64(nodes[1, p]), nodes[2, p], (_NONE, _NONE, _NONE)
        while at < stop:
            distances = _distances(planes, first, p, at, tables.places)
            if tables.count == 1:  # Candidates past the end are other cells', and do no harm.
                least = lowest(distances)
                winner = tables.candidates[at + np.uint64(_lowest_bit(bits(distances == least)))]
                best = min(best[0], _rank(least, winner)), _NONE, _NONE
            else:
                store(planes, (first + 3) * BLOCK, distances)
                for i in range(min(stop - np.int64(at), _FEW)):
                    best = _insert(best, _rank(planes[first + 3, i], tables.candidates[np.int64(at) + i]))
            at += np.uint64(_FEW)
        _record(nodes, p, best)


@kernel
def _halve_cells(
    anchors: np.ndarray, side: int, starts: np.ndarray, candidates: np.ndarray, count: int
) -> Any:
    """The lists of a grid twice as fine. An anchor goes if the centre's `count` best beat it throughout."""
    size = (1 + 2 * MARGIN) / (2 * side)
    finer_starts, finer = np.zeros(4 * side * side + 1, np.uint32), np.empty(4 * len(candidates), np.uint16)
    scores, leaders, kept = np.empty(len(anchors)), np.empty(count, np.int64), 0
    for cell in range(4 * side * side):
        i, j = divmod(cell, 2 * side)
        parent = i // 2 * side + j // 2
        own = candidates[starts[parent] : starts[parent + 1]]
        u, v = (i + 0.5) * size - MARGIN, (j + 0.5) * size - MARGIN
        leaders[:] = -1
        for a in own:
            scores[a] = anchors[a, 0] * u + anchors[a, 1] * v + anchors[a, 2]
            climber = np.int64(a)
            for k in range(count):
                if climber >= 0 and (leaders[k] < 0 or scores[climber] > scores[leaders[k]]):
                    leaders[k], climber = climber, leaders[k]
        for a in own:
            can_win = False
            for b in leaders:
                # Dot products are linear over the cell, so the most that a gains on b is at a corner.
                gain = (abs(anchors[a, 0] - anchors[b, 0]) + abs(anchors[a, 1] - anchors[b, 1])) * size / 2
                can_win |= bool(b < 0 or a == b or scores[a] + gain > scores[b])
            finer[kept] = a
            kept += can_win
        finer_starts[cell + 1] = kept
    return finer_starts, finer[:kept].copy()


def grid_tables(anchors: np.ndarray, count: int) -> dict[str, Any]:
    """What `search_grid` needs to find the `count` nearest of these (n, 3) unit vectors."""
    everyone = np.arange(len(anchors), dtype=np.uint16)
    starts, candidates = np.array([0, len(anchors)], np.uint32), everyone
    linear = anchors @ np.array([[1.0, 0, 0], [0, 1, 0], [-1, -1, 1]])
    for level in range(SIDE.bit_length() - 1):
        starts, candidates = _halve_cells(linear, 2**level, starts, candidates, count)
    # A cell with one candidate points into the list of all anchors, which keeps the tables small.
    sizes, count_all = np.diff(starts).astype(np.int64), len(anchors)
    own = np.where(sizes > 1, sizes, 0)
    begins = np.where(sizes > 1, count_all + own.cumsum() - own, candidates[starts[:-1]])
    listed = np.concatenate([everyone, candidates[np.repeat(sizes > 1, sizes)], np.zeros(_FEW, np.uint16)])
    # One more cell, which lists every anchor, takes the pixels outside the grid.
    spans = np.vstack([np.column_stack([begins, begins + sizes]), [0, count_all]]).astype(np.int32)
    return {
        "spans": spans,
        "candidates": listed,
        "places": anchors.T.astype(np.float32)[:, listed],
        "count": count,
    }


@inline
def _distance(rank: int) -> float:
    return np.int32(rank >> 32).view(np.float32) if rank < _NONE else np.float32(np.inf)  # type: ignore[return-value]


@inline
def _try_leaf(
    planes: Planes, first: int, p: int, leaf: int, best: tuple[int, int, int], spare: int, tables: Fields
) -> tuple[int, int, int]:
    size = tables.leaves.shape[1]
    distances = like(load(tables.leaves, 0, LEAF), 0)
    for axis in range(size):
        offset = load(tables.leaves, (leaf * size + axis) * LEAF, LEAF) - planes[first + axis, p]
        distances += offset * offset
    store(planes, spare * BLOCK, distances)
    closer = bits(distances <= _distance(best[tables.count - 1]))
    while closer:
        i = _lowest_bit(closer)
        best, closer = _insert(best, _rank(planes[spare, i], tables.members[leaf, i])), closer & (closer - 1)
    return best


@inline
def search_boxes(planes: Planes, first: int, nodes: Planes, tables: Fields) -> None:
    """For unit vectors in any number of rows: try only the leaves whose bounding box is near enough."""
    size, (axes, leaves) = tables.leaves.shape[1], tables.centres.shape
    turned, spare = first + size, first + 2 * size
    for axis in range(size):
        value = like(planes[first], 0)
        for i in range(size):
            value += tables.rotation[axis, i] * planes[first + i]
        planes[turned + axis] = value
    bounds = (spare + 1) * BLOCK
    for p in range(BLOCK):
        least, start = np.float32(np.inf), 0
        for group in range(0, leaves, LEAF):
            bound = like(load(tables.centres, 0, LEAF), 0)
            for axis in range(axes):
                at = axis * leaves + group
                gap = max(
                    abs(load(tables.centres, at, LEAF) - planes[turned + axis, p])
                    - load(tables.reaches, at, LEAF),
                    0,
                )
                bound += gap * gap
            store(planes, bounds + group, bound)
            if bits(bound < least):
                least = lowest(bound)
                start = group + _lowest_bit(bits(bound == least))
        best = _try_leaf(planes, turned, p, start, (_NONE, _NONE, _NONE), spare, tables)
        planes[0, bounds + start] = np.nan
        for group in range(0, leaves, LEAF):
            near = bits(load(planes, bounds + group, LEAF) <= _distance(best[tables.count - 1]))
            while near:
                best = _try_leaf(planes, turned, p, group + _lowest_bit(near), best, spare, tables)
                near = near & (near - 1)
        _record(nodes, p, best)


def _leaves(points: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    if len(members) <= LEAF:
        return [members]
    ordered = members[np.argsort(points[members, np.ptp(points[members], axis=0).argmax()])]
    half = -(-len(members) // (2 * LEAF)) * LEAF
    return _leaves(points, ordered[:half]) + _leaves(points, ordered[half:])


def box_tables(anchors: np.ndarray, count: int) -> dict[str, Any]:
    """What `search_boxes` needs. On principal axes, boxes over the first few bound the distance well."""
    rotation = np.linalg.eigh(np.atleast_2d(np.cov(anchors.T, bias=True)))[1].T[::-1]
    points, axes = anchors @ rotation.T, min(anchors.shape[1], _BOX_AXES)
    groups = _leaves(points[:, :axes], np.arange(len(points)))
    size = -(-len(groups) // LEAF) * LEAF
    leaves = np.full((size, points.shape[1], LEAF), _FAR, np.float32)
    members = np.zeros((size, LEAF), np.uint16)
    centres, reaches = np.full((axes, size), _FAR, np.float32), np.zeros((axes, size), np.float32)
    for leaf, group in enumerate(groups):
        leaves[leaf, :, : len(group)], members[leaf, : len(group)] = points[group].T, group
        low, high = points[group, :axes].min(0), points[group, :axes].max(0)
        centres[:, leaf], reaches[:, leaf] = (low + high) / 2, (high - low) / 2 + 1e-6
    arrays = {"leaves": leaves, "members": members, "centres": centres, "reaches": reaches}
    return {**arrays, "rotation": rotation.astype(np.float32), "count": count}


def box_rows(anchors: np.ndarray) -> int:
    """The rows that `search_boxes` uses, from `first` on."""
    return 2 * anchors.shape[1] + 3 + len(anchors) // (LEAF * BLOCK)

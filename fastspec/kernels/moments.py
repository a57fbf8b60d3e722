"""Float64 sums of products, which is where a fit spends its time."""

from collections.abc import Callable

import numpy as np

from fastspec.kernels.compiling import inline, kernel
from fastspec.kernels.pipeline import aligned_empty
from fastspec.kernels.simd.machine import LANES
from fastspec.kernels.simd.memory import add_outer, address_of, load, prefetch, store, zero_rows
from fastspec.kernels.simd.vectors import convert

_SIDE = LANES // 2
"""The float64 values in a register. A tile of sums is _SIDE rows by one or two registers."""
_DEPTH = 48
"""The pairs that are taken at a time, few enough to stay in L1."""


@inline
def _widen(source: np.ndarray, row: int, scale: float, panel: np.ndarray, at: int) -> None:
    width = source.shape[1]
    whole = width if (row + 1) * width + _SIDE <= source.size else width - width % _SIDE
    for j in range(0, whole, _SIDE):
        prefetch(address_of(source, (row + _DEPTH) * width + j))
        store(panel, at + j, convert(load(source, row * width + j, _SIDE), np.float64) * scale)
    for j in range(whole, width):
        panel[at + j] = source[row, j] * scale


def _tile(lanes: int) -> Callable[..., None]:
    @inline
    def add_tile(panel: np.ndarray, depth: int, sums: np.ndarray, i: int, j: int) -> None:
        pitch, rows = sums.shape[1], zero_rows(load(panel, 0, lanes), _SIDE)
        for k in range(depth):
            rows = add_outer(rows, panel, k * pitch + i, load(panel, k * pitch + j, lanes))
        for row in range(_SIDE):
            at = (i + row) * pitch + j
            store(sums, at, load(sums, at, lanes) + rows[row])

    return add_tile


_add_wide_tile, _add_square_tile = _tile(2 * _SIDE), _tile(_SIDE)


@kernel
def _add_products(
    features: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    scales: np.ndarray,
    panel: np.ndarray,
    sums: np.ndarray,
) -> None:
    count, pitch = features.shape[1], sums.shape[1]
    for start in range(0, len(features), _DEPTH):
        depth = min(_DEPTH, len(features) - start)
        for k in range(depth):
            scale = scales[start + k] if len(scales) else 1.0
            _widen(features, start + k, scale, panel, k * pitch)
            _widen(targets, rows[start + k], scale, panel, k * pitch + count)
        for i in range(0, count, _SIDE):
            for j in range(i, pitch - _SIDE, 2 * _SIDE):
                _add_wide_tile(panel, depth, sums, i, j)
            if (pitch - i) % (2 * _SIDE):
                _add_square_tile(panel, depth, sums, i, pitch - _SIDE)


class Products:
    """Running sums of features times features, and of features times targets."""

    def __init__(self, features: int, targets: int) -> None:
        self._features, self._targets = features, targets
        rows, pitch = (-(-size // _SIDE) * _SIDE for size in (features, features + targets))
        self._sums, self._panel = (
            aligned_empty(shape, np.float64) for shape in ((rows, pitch), ((_DEPTH + 1) * pitch,))
        )
        self._sums[:] = self._panel[:] = 0

    def add(
        self, features: np.ndarray, targets: np.ndarray, rows: np.ndarray, scales: np.ndarray | None = None
    ) -> None:
        """Add features, whose targets are these `rows` of `targets`, after multiplying both by `scales`."""
        inputs = (np.ascontiguousarray(array, np.float32).view() for array in (features, targets))
        _add_products(
            *map(_read_only, inputs), rows, np.zeros(0) if scales is None else scales, self._panel, self._sums
        )

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """The Gram matrix and the cross products."""
        count = self._features
        upper = np.triu(self._sums[:count, :count])
        return upper + np.triu(upper, 1).T, self._sums[:count, count : count + self._targets].copy()


def _read_only(array: np.ndarray) -> np.ndarray:
    """So that one compiled kernel serves arrays of both kinds."""
    array.flags.writeable = False
    return array

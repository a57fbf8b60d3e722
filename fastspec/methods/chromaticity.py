"""A grid over chromaticity whose lines crowd around the training colours and still cover all others."""

import numpy as np

from fastspec.kernels.compiling import inline
from fastspec.kernels.simd.memory import Planes
from fastspec.kernels.simd.vectors import Vector, like, where
from fastspec.methods.table import between_squares

HALF = 16
"""The cells from the middle of the grid to each edge."""
SIDE = 2 * HALF + 1
"""The nodes each way."""
_LOWEST, _HIGHEST = -0.1, 1.1
"""The chromaticities at the edges: a little beyond those of positive channels."""

# A frame is a (3, channels) matrix and a middle. Its rows give two shares of brightness, then brightness.


def fit_frame(pixels: np.ndarray, sensitivities: np.ndarray) -> dict[str, np.ndarray]:
    """Balance the channels on the pixels' mean. Over three are pooled into long, middle and short waves."""
    size, channels = np.abs(pixels).mean(0, dtype=np.float64), pixels.shape[1]
    balance = 1 / np.maximum(size, max(1e-3 * size.max(), 1e-30))
    order = np.arange(3) if channels == 3 else np.argsort(-np.abs(sensitivities).argmax(0), kind="stable")
    groups = (
        np.array([np.isin(np.arange(channels), group) / len(group) for group in np.array_split(order, 3)])
        * balance
    )
    frame = np.array([groups[0], groups[1], groups.sum(0)]) / 3
    shares = pixels @ frame.T
    lit = shares[shares[:, 2] > 0]
    middle = np.median(lit[:, :2] / lit[:, 2:], 0).clip(0.05, 0.9) if len(lit) else np.full(2, 1 / 3)
    return {"frame": frame.astype(np.float32), "middle": middle.astype(np.float32)}


def knots(middle: np.ndarray) -> np.ndarray:
    """(2, SIDE): the chromaticities of the grid's lines, at squares of even steps from the middle."""
    steps, middle = np.linspace(-1, 1, SIDE), middle[:, None].astype(np.float64)
    return middle + steps**2 * (np.where(steps < 0, _LOWEST, _HIGHEST) - middle)


def node_colours(frame: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """(SIDE * SIDE, 3): each node's pixel at a brightness of 1."""
    u, v = np.meshgrid(*knots(middle), indexing="ij")
    return np.linalg.solve(frame, np.stack([u.ravel(), v.ravel(), np.ones(u.size)])).T


@inline
def _project(pixel: Planes, row: np.ndarray) -> Vector:
    value = like(pixel[0], 0)
    for c in range(len(row)):
        value += row[c] * pixel[c]
    return value


@inline
def _axis(chromaticity: Vector, middle: float) -> tuple[Vector, Vector]:
    offset = chromaticity - middle
    position = offset * where(offset < 0, HALF**2 / (middle - _LOWEST), HALF**2 / (_HIGHEST - middle))
    knot, fraction = between_squares(min(max(position, -(HALF**2)), HALF**2), HALF - 1)
    return knot + HALF, fraction


@inline
def place(pixel: Planes, frame: np.ndarray, middle: np.ndarray) -> tuple[Vector, Vector, Vector, Vector]:
    """A pixel's brightness, the node at its cell's corner, and how far across the cell it is each way."""
    brightness = max(_project(pixel, frame[2]), 0)
    unit = 1 / max(brightness, 1e-35)
    i, u = _axis(_project(pixel, frame[0]) * unit, middle[0])
    j, v = _axis(_project(pixel, frame[1]) * unit, middle[1])
    return brightness, i * SIDE + j, u, v

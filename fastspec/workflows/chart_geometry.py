"""Where a chart's patches lie in a photograph.

Points are (x, y), with pixel centres at whole numbers. On the chart, the patch in row r and column c has
its centre at (c, r), and a homography takes such points into the photograph.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastspec.errors import FastspecError

SAMPLED = 0.4
"""The side of the square that is sampled, as a share of the distance between patches."""
_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def project(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 2) points through a homography."""
    lifted = points @ homography[:, :2].T + homography[:, 2]
    return lifted[..., :2] / lifted[..., 2:]


def fit_homography(cells: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The least-squares homography that takes four or more `cells` to `points`."""
    lifted, zeros = np.column_stack([cells, np.ones(len(cells))]), np.zeros((len(cells), 3))
    equations = np.block([[lifted, zeros, -points[:, :1] * cells], [zeros, lifted, -points[:, 1:] * cells]])
    return np.append(np.linalg.lstsq(equations, points.T.ravel())[0], 1).reshape(3, 3)


@dataclass(frozen=True, eq=False)
class Placement:
    """One way in which a grid of patches may lie."""

    homography: np.ndarray
    rows: int
    columns: int

    @property
    def cells(self) -> np.ndarray:
        """The patches' centres on the chart, row by row."""
        return np.array([(column, row) for row, column in np.ndindex(self.rows, self.columns)], np.float64)

    @property
    def outlines(self) -> np.ndarray:
        """(patches, 4, 2): the corners of what is sampled."""
        return project(self.homography, self.cells[:, None] + SAMPLED * _SQUARE)

    def flips(self) -> Iterator[tuple[Placement, np.ndarray]]:
        """Itself and its three mirror images, each with the order in which it takes this one's patches."""
        order = np.arange(self.rows * self.columns).reshape(self.rows, self.columns)
        for down, across in (1, 1), (-1, -1), (1, -1), (-1, 1):
            shift = (self.columns - 1) * (across < 0), (self.rows - 1) * (down < 0)
            flip = np.array([[across, 0, shift[0]], [0, down, shift[1]], [0, 0, 1]])
            yield Placement(self.homography @ flip, self.rows, self.columns), order[::down, ::across].ravel()

    @property
    def orientation(self) -> str:
        """How the chart lies, to the nearest quarter turn."""
        origin, across, down = project(self.homography, np.array([[0.0, 0], [1, 0], [0, 1]]))
        is_mirrored = np.linalg.det([across - origin, down - origin]) < 0
        x, y = down - origin
        turn = ("upright", "on its side", "upside down", "on its side")[
            round(np.arctan2(x, y) / (np.pi / 2)) % 4
        ]
        return turn + ", mirrored" * bool(is_mirrored)


def from_corners(corners: Any, rows: int, columns: int) -> list[Placement]:
    """The grid within four corners, which may come in any order: lengthways and sideways."""
    try:
        points = np.array(corners, np.float64).reshape(4, 2)
    except TypeError, ValueError:
        raise FastspecError("corners are four pairs of x and y, in pixels from the top left") from None
    offsets = points - points.mean(0)
    points = points[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]
    edges = np.roll(points, -1, 0) - points
    turns = edges[:, 0] * np.roll(edges[:, 1], -1) - edges[:, 1] * np.roll(edges[:, 0], -1)
    if not (turns > 0).all():
        raise FastspecError("the corners do not enclose a chart: give the outer corner of each corner patch")
    cells = (_SQUARE + 0.5) * (columns, rows) - 0.5
    return [Placement(fit_homography(cells, np.roll(points, turn, 0)), rows, columns) for turn in (0, 1)]


def from_squares(squares: np.ndarray, rows: int, columns: int) -> Iterator[Placement]:
    """Grids that cover many of some (n, 4, 2) squares. Dark patches may be missing, and others be clutter."""
    centres, sides = squares.mean(1), np.linalg.norm(squares[:, 1] - squares[:, 0], axis=1)
    used = np.zeros(len(squares), bool)
    for seed in range(len(squares)):
        alike = np.flatnonzero(np.abs(np.log(sides / sides[seed])) < 0.35)
        if used[seed] or len(alike) < rows * columns / 3:
            continue
        members, cells = _grow(squares[seed], centres[alike], max(rows, columns))
        if len(cells) >= rows * columns / 3:
            used[alike[members]] = True
            yield from _windows(cells, centres[alike[members]], rows, columns)
            yield from _windows(cells[:, ::-1], centres[alike[members]], rows, columns)


def _grow(seed: np.ndarray, centres: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Which centres lie on a lattice through one square, and in which cells. It is refitted ring by ring."""
    origin, axes = seed.mean(0), np.column_stack([seed[1] - seed[0], seed[3] - seed[0]])
    distances = np.linalg.norm(np.linalg.solve(axes, (centres - origin).T), axis=0)
    pitch = distances[distances > 0.9].min(initial=2)
    homography = np.vstack([np.column_stack([axes * pitch, origin]), [0, 0, 1]])
    for ring in range(1, reach + 1):
        places = project(np.linalg.pinv(homography), centres)
        members = (np.abs(places - places.round()).max(1) < 0.25) & (np.abs(places).max(1) < ring + 0.5)
        cells = places[members].round()
        if (refitted := _lattice(cells, centres[members])) is not None:
            homography = refitted
    return members, cells


def _lattice(cells: np.ndarray, centres: np.ndarray) -> np.ndarray | None:
    """A homography if the cells are enough to fix one, or else an affine map, or else nothing."""
    if len(cells) >= 8 and min(len(set(axis)) for axis in cells.T) >= 3:
        return fit_homography(cells, centres)
    affine, _, rank, _ = np.linalg.lstsq(np.column_stack([cells, np.ones(len(cells))]), centres)
    return np.vstack([affine.T, [0, 0, 1]]) if rank == 3 else None


def _windows(cells: np.ndarray, centres: np.ndarray, rows: int, columns: int) -> Iterator[Placement]:
    """The few grids that cover most cells. Each is fitted to its own, as the rest may be clutter."""
    size = np.array([columns, rows])
    first = cells.min(0) - size + 1
    starts = first + np.array(list(np.ndindex(*(cells.max(0) - first + 1).astype(int))))
    inside = ((cells >= starts[:, None]) & (cells < starts[:, None] + size)).all(2)
    covered = inside.sum(1)
    for best in np.argsort(-covered, kind="stable")[:8]:
        homography = _lattice(cells[inside[best]] - starts[best], centres[inside[best]])
        if homography is not None and covered[best] >= max(rows * columns / 3, 0.6 * covered.max()):
            yield Placement(homography, rows, columns)

"""The light that best explains pixels and their reflectances (Nguyen, Prasad and Brown 2014, equations 8-13).

With sensitivities C, reflectances R and pixels I, the light L = B a minimises

    |T L - I|^2 + alpha |W L|^2   subject to L >= 0,

where T L = R diag(L) C, W takes differences between bands, and B is a basis of known lights.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastspec.colour.lights import black_body, daylight, light_spectrum, named_lights
from fastspec.colour.reflectances import builtin_reflectances
from fastspec.errors import FastspecError
from fastspec.kernels.moments import Products

_COVERED = 380, 780
_LEAST_MISFIT = 1e-10
"""Exact data still leave some directions unseen, which smoothness must settle."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """Sums over pixels, which stand in for T. Those of different tiles add."""

    gram: np.ndarray
    """R'R."""
    cross: np.ndarray
    """R'I."""
    squares: float
    pixels: int

    @classmethod
    def of(cls, reflectances: np.ndarray, pixels: np.ndarray, rows: np.ndarray) -> Evidence:
        """From some rows of (n, bands) and (n, channels)."""
        sums, own = Products(reflectances.shape[1], pixels.shape[1]), pixels.take(rows, 0).astype(np.float64)
        sums.add(reflectances if len(rows) == len(pixels) else reflectances.take(rows, 0), pixels, rows)
        return cls(*sums.totals(), float(np.vdot(own, own)), len(rows))

    def __add__(self, other: Evidence) -> Evidence:
        return Evidence(
            self.gram + other.gram,
            self.cross + other.cross,
            self.squares + other.squares,
            self.pixels + other.pixels,
        )

    def equations(self, camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """T'T and T'I."""
        return (camera @ camera.T) * self.gram, (camera * self.cross).sum(1)

    def squared_error(self, camera: np.ndarray, light: np.ndarray) -> float:
        """|T L - I|^2."""
        matrix, target = self.equations(camera)
        return max(float(light @ matrix @ light - 2 * light @ target) + self.squares, 0)


def light_basis(wavelengths: np.ndarray, components: int) -> np.ndarray:
    """The (bands, components) principal directions of daylights, black bodies and lamps, plain and tinted."""
    return _directions(tuple(wavelengths))[:components].T


@lru_cache(4)
def _directions(wavelengths: tuple[float, ...]) -> np.ndarray:
    grid, each = np.unique(np.clip(wavelengths, *_COVERED), return_inverse=True)
    smooth = [daylight(kelvin, grid) for kelvin in np.geomspace(4000, 25_000, 40)]
    smooth += [black_body(kelvin, grid) for kelvin in np.geomspace(2000, 10_000, 40)]
    lamps = [light_spectrum(name, grid) for name in named_lights() if not name.startswith("ISO")]
    # Light is often filtered, or has bounced off something: a pigment's curve stands for either.
    tints = np.sqrt(builtin_reflectances(grid).clip(0))
    directions = np.vstack([smooth, lamps, tints * np.resize(smooth, tints.shape)])[:, each]
    return np.linalg.svd(directions / np.linalg.norm(directions, axis=1, keepdims=True))[2]


def solve_light(evidence: Evidence, camera: np.ndarray, basis: np.ndarray, smoothness: float) -> np.ndarray:
    """Equation 13. Its alpha grows with the share of the pixels that no light explains."""
    matrix, target = evidence.equations(camera)
    if not (evidence.squares > 0 and target.max() > 0):
        raise FastspecError("no pixel is both lit and unsaturated, so there is no light to recover")
    differences = np.diff(np.eye(len(matrix)), axis=0)
    penalty = smoothness * matrix.trace() * differences.T @ differences
    light = _least_non_negative(matrix + _LEAST_MISFIT * penalty, target, basis)
    misfit = evidence.squared_error(camera, light) / evidence.squares
    return _least_non_negative(matrix + (_LEAST_MISFIT + misfit) * penalty, target, basis)


def _least_non_negative(matrix: np.ndarray, target: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The L = B a >= 0 with the least L' matrix L - 2 L' target. Its dual is non-negative least squares."""
    from scipy.optimize import nnls

    values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
    whitened = basis @ vectors / np.sqrt(np.maximum(values, 1e-12 * values[-1]))
    multipliers, _ = nnls(whitened.T, -whitened.T @ target, maxiter=100 * len(target))
    return np.maximum(whitened @ (whitened.T @ (target + multipliers)), 0)

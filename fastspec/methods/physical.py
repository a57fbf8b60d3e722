"""Moving spectra, by as little as possible, until they are within bounds and give back their pixel."""

import math

import numpy as np

from fastspec.kernels.compiling import Fields, inline
from fastspec.kernels.pipeline import Formula, Pipeline, Program
from fastspec.kernels.simd.memory import Planes
from fastspec.kernels.simd.vectors import Vector, bits, like, where

ROUNDS = 8
NODE_ROUNDS = 2000
"""Nodes are constrained once, so they can take as long as they need."""
GROWTH = 3
"""No band grows past this many times the peak, or an impossible colour would be chased with huge spikes."""
FLOOR = 0.03
"""A band this share of the peak from a bound, or closer, can still move, or the system is singular."""


@inline
def _solve(work: Planes, matrix: int, vector: int, size: int) -> None:
    """Gaussian elimination in place, on the upper triangle of a positive definite matrix for each pixel."""
    for i in range(size):
        pivot = 1 / work[matrix + i * size + i]
        work[matrix + i * size + i] = pivot
        for j in range(i + 1, size):
            factor = work[matrix + i * size + j] * pivot
            work[vector + j] -= factor * work[vector + i]
            for k in range(j, size):
                work[matrix + j * size + k] -= factor * work[matrix + i * size + k]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            work[vector + i] -= work[matrix + i * size + j] * work[vector + j]
        work[vector + i] *= work[matrix + i * size + i]


@inline
def _weighted_sum(weights: np.ndarray, planes: Planes, first: int) -> Vector:
    result = like(planes[first], 0)
    for i in range(len(weights)):
        result += weights[i] * planes[first + i]
    return result


def _constrain(work: Planes, spectra: Planes, tables: Fields) -> None:
    """Repeat r += D S (S' D S)^-1 (x - S' r) and clip, where D is the squared distance from the bounds."""
    size, bands = tables.basis.shape
    colour = tables.to_basis.shape[1]
    step, mobility = colour + size, colour + 2 * size
    matrix = mobility + bands
    peak = like(work[0], 1e-30)
    for c in range(size):
        work[colour + c] = _weighted_sum(tables.to_basis[c], work, 0)
        peak = max(abs(work[colour + c]) * (1 / math.sqrt(bands)), peak)
    for b in range(bands):
        spectra[b] = min(tables.top, max(0, spectra[b]))
        peak = max(spectra[b], peak)
    top, unit, unsettled = min(GROWTH * peak, tables.top), 1 / peak, like(peak, 1)
    for _ in range(tables.rounds):
        for b in range(bands):
            room = max(min(spectra[b], top - spectra[b]) * unit, FLOOR)
            work[mobility + b] = room * room
        for c in range(size):
            work[step + c] = (work[colour + c] - _weighted_sum(tables.basis[c], spectra, 0)) * unsettled
            for other in range(c, size):
                work[matrix + c * size + other] = _weighted_sum(tables.pairs[c, other], work, mobility)
        _solve(work, matrix, step, size)
        excess = like(peak, 0)
        for b in range(bands):
            moved = spectra[b] + work[mobility + b] * _weighted_sum(tables.by_band[b], work, step)
            spectra[b] = min(top, max(0, moved))
            excess = max(abs(moved - spectra[b]), excess)
        # A pixel that has settled stays as it is, so that its result does not depend on its neighbours.
        unsettled = where(excess > 0, 1, 0)
        if not bits(excess > 0):
            break


def constraint(sensitivities: np.ndarray, top: float = np.inf, rounds: int = ROUNDS) -> Formula:
    """The step for the kernel. Where no spectrum in [0, top] has the pixel's colour, the bounds win."""
    # An orthonormal basis for the camera keeps the system well conditioned in float32.
    basis, sizes, mixing = np.linalg.svd(sensitivities, full_matrices=False)
    kept = sizes > 1e-4 * sizes[0]
    basis, to_basis = basis.T[kept], mixing[kept] / sizes[kept, None]
    arrays = {"basis": basis, "by_band": basis.T, "pairs": basis[:, None] * basis, "to_basis": to_basis}
    tables = {name: array.astype(np.float32) for name, array in arrays.items()}
    rows = sum(sensitivities.shape) + len(basis) * (2 + len(basis))
    return Formula(_constrain, {**tables, "top": float(top), "rounds": rounds}, rows)


def constrained(
    spectra: np.ndarray,
    pixels: np.ndarray,
    sensitivities: np.ndarray,
    top: float = np.inf,
    rounds: int = ROUNDS,
) -> np.ndarray:
    """Tables of spectra and their pixels, put through the same step."""
    bands, channels = sensitivities.shape
    passing = Program(
        channels + bands,
        np.eye(channels + bands)[:, channels:],
        constrain=constraint(sensitivities, top, rounds),
    )
    return Pipeline(passing)(np.hstack([pixels, spectra], dtype=np.float32))

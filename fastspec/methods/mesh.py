"""A spectrum is brightness times a function of chromaticity, held as a triangular mesh of spectra."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastspec.errors import FastspecError
from fastspec.kernels.compiling import Fields
from fastspec.kernels.pipeline import Formula, Pipeline, Program, located
from fastspec.kernels.simd.memory import Planes
from fastspec.kernels.simd.vectors import convert, where
from fastspec.methods.chromaticity import SIDE, fit_frame, knots, node_colours, place
from fastspec.methods.method import Arrays, Method, Solution, require_shape
from fastspec.methods.physical import NODE_ROUNDS, constrained
from fastspec.methods.training import Pairs, Training, judge, trust

USUAL_STIFFNESS = 1e-6
"""The search starts here, and goes up to a thousand times either way."""
_TENSION = 100.0
"""A slight penalty on slope, which levels the mesh off far from the training colours."""
_HUBER = 0.2
"""Errors in the logarithm that are larger than this count by their size, not their square."""
_SHIFT, _TILT = 0.023, 0.15
"""How far pairs are varied: as a share of the range of wavelengths, and in the logarithm at its ends."""
_ROUNDS = 3
_SEARCH_PAIRS = 30_000
_NODES, _REACH = SIDE * SIDE, 2 * SIDE


def _locate(pixel: Planes, nodes: Planes, shares: Planes, tables: Fields) -> None:
    brightness, corner, u, v = place(pixel, tables.frame, tables.middle)
    upper = u + v > 1
    apex = where(upper, corner + (SIDE + 1), corner)
    nodes[0], shares[0] = convert(apex, np.int32), abs(1 - u - v) * brightness
    nodes[1], shares[1] = convert(corner + SIDE, np.int32), where(upper, 1 - v, u) * brightness
    nodes[2], shares[2] = convert(corner + 1, np.int32), where(upper, 1 - u, v) * brightness


def _blend(frame: Arrays, nodes: np.ndarray) -> Program:
    tables = {name: frame[name].astype(np.float32) for name in ("frame", "middle")}
    return Program(3, nodes, locate=Formula(_locate, tables), depth=3)


def _bending(middle: np.ndarray) -> np.ndarray:
    """The energy of a thin plate under slight tension, as the lower diagonals of a matrix over the nodes."""
    from scipy import sparse

    def energies(lines: np.ndarray) -> list[Any]:
        """Along one axis, the integrals of the squared value, slope and curvature."""
        widths = np.diff(lines)
        slope = np.diff(np.eye(SIDE), axis=0) / widths[:, None]
        bend = np.diff(slope, axis=0)
        integrals = (
            np.diag(np.gradient(lines)),
            slope.T * widths @ slope,
            bend.T / np.gradient(lines)[1:-1] @ bend,
        )
        return [sparse.csr_array(integral) for integral in integrals]

    u, v = map(energies, knots(middle))
    terms = (1, 2, 0), (2, 1, 1), (1, 0, 2), (_TENSION, 1, 0), (_TENSION, 0, 1)
    energy: Any = sum(weight * sparse.kron(u[i], v[j], "csr") for weight, i, j in terms)
    return np.array([np.pad(energy.diagonal(-d), (0, d)) for d in range(_REACH + 1)])


class _Fit:
    """Least squares, band by band, for the logarithm of each pair's spectrum at a brightness of 1.

    Logarithms make errors relative, and keep the spectra positive however far the mesh extrapolates.
    """

    def __init__(self, pairs: Pairs, frame: Arrays, loss: str) -> None:
        from scipy import sparse

        nodes, shares = located(_blend(frame, np.zeros((_NODES, 1))), pairs.pixels)
        brightness, level = shares.sum(1, keepdims=True), np.maximum(pairs.spectra, 0).mean(1, keepdims=True)
        shares, starts, (i, j) = shares / brightness, np.arange(len(pairs) + 1), np.triu_indices(3)
        self.design = sparse.csr_array((shares.ravel(), nodes.ravel(), 3 * starts), (len(pairs), _NODES))
        entries = np.abs(nodes[:, i] - nodes[:, j]) * _NODES + np.minimum(nodes[:, i], nodes[:, j])
        self.entries, places = np.unique(entries, return_inverse=True)
        products = (shares[:, i].astype(np.float64) * shares[:, j]).ravel()
        self.products = sparse.csc_array(
            (products, places.ravel(), 6 * starts), (len(self.entries), len(pairs))
        )
        self.targets = np.log(np.maximum(pairs.spectra, 1e-3 * level) / brightness)
        self.trust, self.loss = trust(pairs.spectra)[:, None].astype(np.float32), loss
        # Far from the pairs, no band climbs much above the highest that they reach.
        peaks = self.targets.max(1)
        self.ceiling = np.quantile(peaks, 0.999, weights=self.trust[:, 0], method="inverted_cdf") + 0.2
        if loss == "relative":
            self.trust *= (np.bincount(nodes.min(1))[nodes.min(1), None] ** -0.4).astype(np.float32)

    def _solve(self, weights: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        from scipy.linalg import solveh_banded

        weights = weights / weights.sum(0, dtype=np.float64)
        grams, crosses = self.products @ weights, self.design.T @ (weights * self.targets)

        def band(gram: np.ndarray, cross: np.ndarray) -> np.ndarray:
            system = penalty.copy()
            system.ravel()[self.entries] += gram
            return solveh_banded(system, cross, lower=True, check_finite=False)

        if weights.shape[1] == 1:
            return band(grams[:, 0], crosses)
        return np.column_stack([band(*sums) for sums in zip(grams.T, crosses.T)])

    def logarithms(self, penalty: np.ndarray, rounds: int) -> np.ndarray:
        """Reweighted least squares. Weighting by estimate / truth as well makes the loss the MRAE itself."""
        logarithms = self._solve(self.trust, penalty)
        for _ in range(rounds):
            errors = self.design @ logarithms.astype(np.float32) - self.targets
            tilt = np.exp(errors.clip(-2, 2)) if self.loss == "relative" else 1
            logarithms = self._solve(self.trust * tilt / np.maximum(np.abs(errors), _HUBER), penalty)
        return logarithms.clip(-50, self.ceiling).astype(np.float32)


def _varied(pairs: Pairs, training: Training) -> Pairs:
    """Two in three pairs become those of a slightly different material: shifted in wavelength, and tilted."""
    random, (count, bands) = np.random.default_rng(training.seed), pairs.spectra.shape
    amounts = random.normal(0, [_SHIFT * (bands - 1), _TILT, _TILT], (count, 3))
    amounts[::3] = 0
    shift, slope, bend = amounts.T[..., None]
    fraction, below = np.modf((np.arange(bands) + shift).clip(0, bands - 1))
    low, high = (
        np.take_along_axis(pairs.spectra, np.minimum(below.astype(int) + i, bands - 1), 1) for i in (0, 1)
    )
    across = np.linspace(-1, 1, bands)
    spectra = (low + fraction * (high - low)) * np.exp(slope * across + bend * across**2)
    pixels = pairs.pixels + (spectra - pairs.spectra) @ training.sensitivities
    return Pairs(pixels.astype(np.float32), spectra.astype(np.float32), pairs.folds)


class _Folds:
    """Fits that each leave out one fold of the first pairs, or a single fit where there is none to spare."""

    def __init__(self, training: Training, count: int, frame: Arrays, loss: str, varies: bool) -> None:
        self.pairs, self.frame, self.bending = training.sample[:count], frame, _bending(frame["middle"])
        pairs = _varied(self.pairs, training) if varies else self.pairs
        brightness = pairs.pixels @ frame["frame"][2]
        usable = (brightness > 1e-12 * max(brightness.max(), 1e-20)) & (pairs.spectra.max(1) > 1e-30)
        if not usable.any():
            raise FastspecError(
                "no training pair is positive in both its pixel and its spectrum: give brighter ones"
            )
        self.rows = dict(pairs.by_fold()) if np.ptp(pairs.folds[usable]) else {}
        self.fits = [_Fit(pairs[usable & (pairs.folds != fold)], frame, loss) for fold in self.rows or [-1]]

    def meshes(self, stiffness: float, rounds: int) -> Iterator[np.ndarray]:
        """The logarithms of each fit's nodes."""
        return (fit.logarithms(stiffness * self.bending, rounds) for fit in self.fits)

    def held_out(self, meshes: Iterable[np.ndarray]) -> np.ndarray:
        """Each pair's estimate by the mesh that did not see it."""
        estimates = np.full_like(self.pairs.spectra, np.nan)
        for rows, mesh in zip(self.rows.values(), meshes):
            estimates[rows] = Pipeline(_blend(self.frame, np.exp(mesh)))(self.pairs.pixels[rows])
        return estimates

    def errors(self, stiffness: float) -> np.ndarray:
        """Each fold's held-out error, from a quicker fit."""
        estimates = self.held_out(self.meshes(stiffness, 1))
        return np.array([judge(self.pairs.spectra[rows])(estimates[rows]) for rows in self.rows.values()])


def _search(folds: _Folds, least: np.ndarray) -> float:
    """Walk downhill in held-out error from the usual stiffness, while the folds agree that it is downhill."""
    best = USUAL_STIFFNESS
    for direction in (1, -1) if folds.rows else ():
        for stiffness in USUAL_STIFFNESS * 10 ** (direction * np.arange(0.5, 3.1, 0.5)):
            gains = least - folds.errors(stiffness)
            if gains.mean() <= gains.std(ddof=1) / np.sqrt(len(gains)):
                break
            best, least = float(stiffness), least - gains
        if best != USUAL_STIFFNESS:
            break
    return best


@dataclass(frozen=True)
class Mesh(Method):
    """Exposure-invariant and continuous, at three multiply-adds a band and with no search.

    `stiffness` resists bending, and is searched on held-out pairs unless given; the search also tries
    varying the pairs, so that a few materials stand for more. `loss="relative"` gives the
    lowest MRAE, at the price of spectra that run low where they are least certain.
    """

    stiffness: float | None = None
    loss: str = "logarithmic"

    exposure_invariant: ClassVar[bool] = True
    three_channels_only: ClassVar[bool] = True
    blends_nodes: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_amount("stiffness")
        self._require_choice("loss", "logarithmic", "relative")

    def sample_size(self, channels: int, scenes: int) -> int:
        return 100_000

    def _choose(self, training: Training, frame: Arrays) -> tuple[float, bool]:
        """The stiffness, and whether to vary the pairs."""
        if self.stiffness is not None:
            return self.stiffness, False
        choices = [_Folds(training, _SEARCH_PAIRS, frame, self.loss, varies) for varies in (False, True)]
        errors = [folds.errors(USUAL_STIFFNESS) for folds in choices]
        varies = bool(choices[0].rows and choices[1].rows and errors[1].sum() < errors[0].sum())
        return _search(choices[varies], errors[varies]), varies

    def solve(self, training: Training) -> Solution:
        frame = fit_frame(training.sample.pixels, training.sensitivities)
        stiffness, varies = self._choose(training, frame)
        folds = _Folds(training, len(training.sample), frame, self.loss, varies)
        meshes = list(training.steps(folds.meshes(stiffness, _ROUNDS), "meshes"))
        # Their mean depends less on any one scene than a single fit does.
        nodes = np.exp(np.mean(meshes, 0))
        return Solution(
            {**frame, "nodes": nodes}, folds.held_out(meshes), {"stiffness": stiffness, "varied": varies}
        )

    def physical_nodes(self, arrays: Arrays, sensitivities: np.ndarray) -> Arrays:
        colours = node_colours(arrays["frame"], arrays["middle"])
        return {**arrays, "nodes": constrained(arrays["nodes"], colours, sensitivities, rounds=NODE_ROUNDS)}

    def program(self, arrays: Arrays, channels: int) -> Program:
        frame = {"frame": require_shape(arrays["frame"], 3, 3), "middle": require_shape(arrays["middle"], 2)}
        return _blend(frame, require_shape(arrays["nodes"], _NODES, None))

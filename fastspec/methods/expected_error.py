"""How wrong a model tends to be for each colour, learned from its errors on held-out pairs."""

from dataclasses import dataclass, replace

import numpy as np

from fastspec.kernels.compiling import Fields, inline
from fastspec.kernels.pipeline import Formula, Program, located
from fastspec.kernels.simd.memory import BLOCK, Planes
from fastspec.kernels.simd.vectors import Vector, convert, reinterpret, where
from fastspec.methods.chromaticity import SIDE, fit_frame, place
from fastspec.methods.method import require_shape
from fastspec.methods.training import Pairs, Training, relative_errors, trust

OUTPUTS = ("expected", "bound", "unfamiliar")
COVERAGE = 0.9
_LEVELS = 16
"""Stops of brightness, up to 32 times the mean. Dark pixels are noisier, whatever the method."""
_SHAPE, _BLACK = (_LEVELS, SIDE, SIDE), _LEVELS * SIDE * SIDE
"""Black has no chromaticity, so it gets the last cell to itself."""
_BLURS = (8.0, 3.0, 1.2), (3.0, 1.2)
"""In cells: with all brightnesses pooled, and then apart.

Each finer average is trusted over the one before as far as it has pairs to go on.
"""
_MOST_PAIRS = 50_000


@inline
def _cell(pixel: Planes, tables: Fields) -> Vector:
    brightness, corner, _, _ = place(pixel, tables.frame, tables.middle)
    stops = (reinterpret(brightness, np.int32) >> 23) - (127 + 6 - _LEVELS)
    cell = min(max(stops, 0), _LEVELS - 1) * (SIDE * SIDE) + convert(corner, np.int32)
    return where(brightness > 0, cell, _BLACK)


def _locate(pixel: Planes, nodes: Planes, shares: Planes, tables: Fields) -> None:
    nodes[0], shares[0] = _cell(pixel, tables), 1


def _survey(pixel: Planes, marks: Planes, tables: Fields) -> None:
    marks[0] = convert(_cell(pixel, tables), np.float32)
    for p in range(BLOCK):
        marks[0, p] = tables.unfamiliar[np.uint32(marks[0, p])]


@dataclass(frozen=True, eq=False)
class ErrorTable:
    """The OUTPUTS for each cell of brightness and chromaticity, and last for black."""

    frame: np.ndarray
    middle: np.ndarray
    cells: np.ndarray

    def checked(self, channels: int) -> ErrorTable:
        """Itself, if its arrays belong together."""
        require_shape(self.cells, _BLACK + 1, len(OUTPUTS))
        frame, middle = require_shape(self.frame, 3, channels), require_shape(self.middle, 2)
        return ErrorTable(*(array.astype(np.float32) for array in (frame, middle, self.cells)))

    @property
    def _tables(self) -> dict[str, np.ndarray]:
        return {"frame": self.frame, "middle": self.middle}

    def program(self) -> Program:
        """From linear channels to the OUTPUTS."""
        return Program(self.frame.shape[1], self.cells, locate=Formula(_locate, self._tables), depth=1)

    def survey(self) -> Formula:
        """The step that marks unfamiliar pixels."""
        return Formula(_survey, {**self._tables, "unfamiliar": self.cells[:, 2]})


def _smooth(cells: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The local mean error of every cell. Where a brightness is rare, that of all brightnesses stands in."""
    from scipy.ndimage import gaussian_filter

    # A cell that holds a large plain area has many pairs, but they say the same thing.
    weights = weights / np.sqrt(np.maximum(np.bincount(cells, weights, _BLACK + 1), 1))[cells]
    sums, counts = (np.bincount(cells, values, _BLACK + 1) for values in (weights * errors, weights))
    mean = overall = sums.sum() / counts.sum()
    apart = np.reshape([sums[:-1], counts[:-1]], (2, *_SHAPE))
    for totals, blurs in zip((apart.sum(1, keepdims=True), apart), _BLURS):
        doubt = max(counts.sum() / totals[0].size, 0.05) / 2
        for blur in blurs:
            stops = blur / 3 if totals is apart else 0
            near = gaussian_filter(totals, (0, stops, blur, blur), mode="constant")
            mean = (near[0] + doubt * mean) / (near[1] + doubt)
    return np.maximum(np.append(mean, (sums[-1] + doubt * overall) / (counts[-1] + doubt)), 1e-9)


def _unfamiliar(cells: np.ndarray, folds: np.ndarray, by_brightness: bool) -> np.ndarray:
    """Cells further from every training colour than 99% of training colours are from those of other folds."""
    from scipy.ndimage import distance_transform_edt

    def distances(seen: np.ndarray) -> np.ndarray:
        empty = np.bincount(seen, minlength=_BLACK + 1)[:-1].reshape(_SHAPE) == 0
        if not by_brightness:
            empty[:] = empty.all(0)
        return np.append(distance_transform_edt(empty, (2, 1, 1)), 0)

    apart = [
        distances(cells[folds != fold])[cells[folds == fold]]
        for fold in np.unique(folds)
        if (folds != fold).any()
    ]
    return distances(cells) > np.clip(np.quantile(np.concatenate([*apart, [0]]), 0.99), 1.5, 6)


def learn_errors(
    training: Training, held_out: Pairs, estimates: np.ndarray, by_brightness: bool
) -> ErrorTable:
    """The bound is a multiple of the expected error, found on folds that the table did not see either."""
    sample = training.sample[: 4 * _MOST_PAIRS]
    held_out = held_out[:_MOST_PAIRS]
    frame = fit_frame(sample.centres(training.channels), training.sensitivities)
    table = ErrorTable(**frame, cells=np.zeros((_BLACK + 1, len(OUTPUTS))))
    seen, cells = (
        located(table.program(), pairs.centres(training.channels))[0][:, 0] for pairs in (sample, held_out)
    )
    errors, weights = relative_errors(held_out.spectra, estimates[:_MOST_PAIRS]), trust(held_out.spectra)
    expected = _smooth(cells, errors, weights)
    ratios = errors / expected[cells]
    for fold, rows in held_out.by_fold():
        if (rest := held_out.folds != fold).any():
            ratios[rows] = errors[rows] / _smooth(cells[rest], errors[rest], weights[rest])[cells[rows]]
    factor = np.quantile(ratios, COVERAGE, weights=weights, method="inverted_cdf")
    outputs = expected, factor * expected, _unfamiliar(seen, sample.folds, by_brightness)
    return replace(table, cells=np.column_stack(outputs).astype(np.float32))

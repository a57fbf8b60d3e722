"""Seeing the image as the guide's instrument would: a little shifted, and a little blurred.

Beside a bright edge, an error of an eighth of a cell outweighs all the light in a dark one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastspec.workflows.guided.agreement import LARGEST_SHIFT, Comparison, Shift, peak
from fastspec.workflows.guided.cells import blurred

SMALLEST_SHIFT = 0.012
BLURS = 0.03, 0.06, 0.1, 0.15, 0.2, 0.25, 0.3
_ROUNDS = 4
_PERFECT = 0.9995


@dataclass(frozen=True)
class Alignment:
    shift: Shift = (0.0, 0.0)
    blur: float = 0.0
    """The share of a cell's light that comes from each of its neighbours."""
    agreement: float | None = None
    """The correlation of edges after both are allowed for. None if there are too few to tell."""


def align(comparison: Comparison, colours: np.ndarray, shifted: Callable[[Shift], np.ndarray]) -> Alignment:
    """`shifted` gives the sample's colours at a shift. Each correction is kept only if it clearly helps."""
    shift, trial, moved, best = (0.0, 0.0), comparison, colours, comparison.correlation
    for _ in range(_ROUNDS):
        step = peak(trial.by_shift(1))
        if max(map(abs, step)) < SMALLEST_SHIFT:
            break
        down, right = np.add(shift, step).clip(-LARGEST_SHIFT, LARGEST_SHIFT).round(2) + 0.0
        shift = float(down), float(right)
        trial = comparison.with_colours(moved := shifted(shift))
    if comparison.beats(trial.correlation, best, _PERFECT):
        colours, best = moved, trial.correlation
    else:
        shift = 0.0, 0.0
    blur, softened = 0.0, best
    for share in BLURS:
        if (correlation := comparison.with_colours(blurred(colours, share)).correlation) <= softened:
            break
        blur, softened = share, correlation
    if comparison.beats(softened, best, _PERFECT):
        return Alignment(shift, blur, round(softened, 3))
    return Alignment(shift, 0.0, round(best, 3))

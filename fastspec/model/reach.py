"""How far a network looks around a pixel, found by experiment, so that any operator is covered.

Along each axis, one end of a random strip is changed. The furthest output that moves by even a bit shows
the reach. The strip is then shifted by a pixel: unless the output shifts with it, no halo can hide the seams.
"""

from collections.abc import Callable

import numpy as np

from fastspec.errors import FastspecError
from fastspec.model.onnx_graph import Graph

MOST_HALO = 128
_LENGTH, _WIDTH = 2 * MOST_HALO + 64, 32
_TRIALS = (0.05, (1,)), (1, (0, 100))
"""Levels of the strip, and of what replaces its end. A rectifier that hides one change passes another."""

type Function = Callable[[np.ndarray], np.ndarray]


def _reach(run: Function, strip: np.ndarray) -> int:
    """The furthest that a change to either end of the rows is felt."""
    end, furthest = max(len(strip) // 4, 1), 0
    for level, others in _TRIALS:
        plain = run(strip * level)
        for other in others:
            for order in slice(None), slice(None, None, -1):
                changed = strip * level
                changed[order][:end] = (1 - strip[order][:end]) * other
                moved = np.any(~np.isclose(run(changed), plain, 0, 0, equal_nan=True), (1, 2))
                furthest = max(furthest, len(np.trim_zeros(moved[order][end:], "b")))
    return furthest


def _follows_shifts(run: Function, strip: np.ndarray, reach: int, is_fixed: bool, rounding: float) -> bool:
    """Whether a pixel's output is the same in a window that starts a row later."""
    later = np.roll(strip, -1, 0) if is_fixed else strip[1:]
    first = run(strip)[1 + reach : len(strip) - reach]
    try:
        second = run(later)[reach : reach + len(first)]
    except FastspecError:  # It takes only multiples of its stride.
        return False
    largest = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, 0, rounding * largest, equal_nan=True)


def measure_reach(network: Function, graph: Graph) -> int | None:
    """The halo with which tiles equal the whole image, or None if it looks further than a halo can go."""

    def across(image: np.ndarray) -> np.ndarray:
        return network(image.swapaxes(0, 1)).swapaxes(0, 1)

    random, size, trials = np.random.default_rng(0), graph.size, []
    for run, (length, width) in (network, size), (across, size[::-1]):
        strip = random.uniform(0.02, 0.98, (length or _LENGTH, width or _WIDTH, graph.channels))
        reach = _reach(run, strip)
        if reach > min(MOST_HALO, max(len(strip) // 2 - 1, 0)):
            return None
        trials.append((run, strip, reach, length is not None))
    rounding = 5e-3 if graph.dtype is np.float16 else 2e-5
    if not all(_follows_shifts(*trial, rounding) for trial in trials):
        raise FastspecError(
            "its output depends on where a pixel lies in the image, as with strides or pooling, so tiles "
            "would show seams: use a network that keeps the full resolution, and dilates for a wide view"
        )
    return max(reach for _, _, reach, _ in trials)

"""Grids of wavelengths, and how spectra move from one to another."""

from typing import Any

import numpy as np

from fastspec.errors import FastspecError

NARROW = 4.99
"""Bands closer together than this, in nm, are averaged rather than sampled."""
WIDEST = 20.0
"""No band averages over more nanometres than this, however far off its neighbours are."""
MOST_BANDS = 100_000


def in_nanometres(values: np.ndarray) -> np.ndarray:
    """The same wavelengths, converted if they can only be micrometres."""
    return np.round(values * 1000, 6) if values.min() > 0.1 and values.max() < 3 else values


def as_wavelengths(values: Any) -> np.ndarray:
    """Checked band centres in nm, from numbers or from text such as "400:700:10" or "450,550,650"."""
    try:
        given = _parse(values) if isinstance(values, str) else values
        wavelengths = np.atleast_1d(np.array(given, np.float64))
    except TypeError, ValueError, ZeroDivisionError, OverflowError:
        raise FastspecError(
            f"wavelengths must be numbers in nm, or FIRST:LAST:STEP such as 400:700:10, not {values!r:.60}"
        ) from None
    if wavelengths.ndim != 1 or not wavelengths.size or not np.isfinite(wavelengths).all():
        raise FastspecError("wavelengths must be a list of finite numbers in nm, one for each band")
    wavelengths = in_nanometres(wavelengths)
    if wavelengths.min() < 100:
        raise FastspecError(f"wavelengths are in nm, such as 400 to 700, but these are {span(wavelengths)}")
    steps = np.diff(wavelengths)
    if not ((steps > 0).all() or (steps < 0).all()):
        raise FastspecError("wavelengths must be in order, with none repeated")
    return wavelengths


def _parse(text: str) -> list[float]:
    if ":" not in text:
        return [float(word) for word in text.replace(",", " ").split()]
    first, last, step = map(float, text.split(":"))
    count = int(np.floor((last - first) / step + 1e-9)) + 1
    if count > MOST_BANDS:
        raise ValueError(text)
    return [round(first + step * index, 9) for index in range(count)]


def span(wavelengths: np.ndarray) -> str:
    """The range of a grid, for messages."""
    return f"{wavelengths.min():g} to {wavelengths.max():g} nm"


def band_widths(wavelengths: np.ndarray) -> np.ndarray:
    """The nanometres that each band stands for."""
    return np.abs(np.gradient(wavelengths)) if len(wavelengths) > 1 else np.array([10.0])


def interpolation_matrix(source: Any, target: Any, what: str = "spectra") -> np.ndarray:
    """M such that `spectra @ M` samples spectra at `target`, along straight lines between bands."""
    return resampling_matrix(source, target, what, narrow=0)


def resampling_matrix(source: Any, target: Any, what: str = "spectra", narrow: float = NARROW) -> np.ndarray:
    """M such that `spectra @ M` moves spectra from the `source` wavelengths to the `target` ones.

    Bands that are under `narrow` nm apart, and finer than the target's, are averaged over each target
    band, so that neither noise nor a spike is picked out. Others are interpolated. Nothing is extrapolated.
    """
    source, target = np.asarray(source, np.float64), as_wavelengths(target)
    order = np.argsort(source, kind="stable")
    known = source[order]
    steps = band_widths(known)
    if target.min() < known[0] - min(1, steps[0] / 2) or target.max() > known[-1] + min(1, steps[-1] / 2):
        raise FastspecError(
            f"{what}: the data cover {span(known)}, but {span(target)} is needed; "
            "use data that cover it, or choose wavelengths (--wavelengths) within their range"
        )
    matrix = np.zeros((len(source), len(target)))
    for band, (centre, width) in enumerate(zip(target, band_widths(target))):
        is_narrow = np.interp(centre, known, steps) < min(narrow, 0.75 * width)
        # The window stays centred at the ends of the data, so that a slope is not biased.
        reach = min(width / 2, WIDEST / 2, centre - known[0], known[-1] - centre) if is_narrow else 0
        matrix[order, band] = _mean_between(known, centre - reach, centre + reach)
    return matrix


def _mean_between(known: np.ndarray, start: float, stop: float) -> np.ndarray:
    """Weights that give the mean, from start to stop, of the lines that join samples at `known`."""
    if stop > start:
        knots = np.concatenate([[start], known[(known > start) & (known < stop)], [stop]])
        points, shares = (knots[1:] + knots[:-1]) / 2, np.diff(knots) / (stop - start)
    else:
        points, shares = np.array([(start + stop) / 2]), np.ones(1)
    fraction, index = np.modf(np.interp(points, known, np.arange(len(known))))
    weights = np.zeros(len(known) + 1)
    np.add.at(weights, index.astype(int), shares * (1 - fraction))
    np.add.at(weights, index.astype(int) + 1, shares * fraction)
    return weights[:-1]

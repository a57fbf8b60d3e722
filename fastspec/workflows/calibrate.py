"""A model of one camera under one light, from its photograph of a chart."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from fastspec.colour.lights import light_name
from fastspec.errors import FastspecError
from fastspec.methods.method import Method
from fastspec.methods.regression import RootPolynomial
from fastspec.metrics import summarise
from fastspec.model.model import Model
from fastspec.workflows.chart import Chart, read_chart
from fastspec.workflows.fit import fit


def calibrate(photo: Any, method: Method | None = None, *, light: Any = None, **reading: Any) -> Model:
    """Fit a model from a photograph of a chart. It holds for that camera, light and exposure.

    Args:
        photo: A path, an array, or what `read_chart` returned.
        method: By default a root-polynomial with a searched ridge, which suits a few dozen patches.
        light: A name for the record. The fit does not need it.
        reading: What `read_chart` takes: `corners`, `grid`, `spectra`, `flat`, `dark` and so on.

    The model's `held_out` errors are those of each patch under a model fitted without it.
    """
    name = None if light is None else light_name(light)
    if isinstance(photo, Chart) and reading:
        raise FastspecError(f"this chart has been read already: give {', '.join(reading)} to read_chart")
    chart = photo if isinstance(photo, Chart) else read_chart(photo, **reading)
    method = RootPolynomial() if method is None else method
    model, encoding, dtype = _fit(chart, method, chart.used), chart.photo.encoding, chart.photo.dtype
    counts = {"saturated": list(chart.left_out.values()).count("clipped")}
    return replace(
        model,
        space=encoding.space or "camera",
        encoding="srgb" if encoding.space == "srgb" else "linear",
        white_levels={dtype.name: encoding.white} if encoding.white and dtype.kind != "f" else {},
        dark=_dark_level(chart),
        light=name,
        held_out=summarise(chart.spectra[chart.used], held_out_spectra(chart, method)[chart.used]),
        training=model.training | counts | {"no_data": len(chart.left_out) - counts["saturated"]},
    )


def _dark_level(chart: Chart) -> list[float] | None:
    """In the file's own primaries, since a model subtracts it before any profile's matrix."""
    if chart.dark is None:
        return None
    matrix = chart.photo.encoding.matrix
    return (chart.dark if matrix is None else np.linalg.solve(matrix, chart.dark)).tolist()


def _fit(chart: Chart, method: Method, patches: np.ndarray) -> Model:
    pairs = chart.pixels[patches], chart.spectra[patches]
    return fit(
        method, *pairs, wavelengths=chart.wavelengths, quantity="reflectance", threads=1, progress=False
    )


@lru_cache(maxsize=1)
def held_out_spectra(chart: Chart, method: Method) -> np.ndarray:
    """Each patch's spectrum by a model that never saw it, even in choosing its settings. NaN if left out."""
    estimates = np.full(chart.spectra.shape, np.nan, np.float32)
    for patch in tqdm(chart.used, desc="leaving out", disable=None, leave=False, delay=2):
        estimates[patch] = _fit(chart, method, chart.used[chart.used != patch]).predict(chart.pixels[patch])
    return estimates

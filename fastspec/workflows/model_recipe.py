"""One cube from one image, by a model."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastspec.io.raster import Raster
from fastspec.io.site import Site
from fastspec.model.model import Model
from fastspec.model.predictor import Counts, Predictor
from fastspec.model.readout import Readout
from fastspec.tiles.fingerprint import short_digest
from fastspec.tiles.job import Patch
from fastspec.tiles.runner import Runner
from fastspec.tiles.source import as_raster
from fastspec.workflows.build import GAINS_ATTRIBUTE, Build, Recipe
from fastspec.workflows.layout import Storage, as_region
from fastspec.workflows.plan import Plan
from fastspec.workflows.prepare import prepare
from fastspec.workflows.report import Report
from fastspec.workflows.sources import is_path

ERROR_MAPS = ("expected_error", "error_bound", "unfamiliar")
COUNTS = 2**16
LARGEST_REFLECTANCE = 2.0  # Gloss and fluorescence pass 1.


@dataclass(frozen=True, eq=False)
class Request:
    """Everything that a user asks of a cube but its source and destination. A batch shares one."""

    model: Model
    readout: Readout
    storage: Storage
    gains: Any = None
    region: Any = None
    encoding: str | None = None
    white_level: float | None = None
    overwrite: bool = False
    dry_run: bool = False
    error_map: bool = False


def reconstruct_one(request: Request, source: Any, destination: Any, runner: Runner) -> Report | Plan:
    site = Site(destination, request.overwrite)
    for path in source if isinstance(source, list | tuple) else [source]:
        if is_path(path):
            site.protect(path)
    raster = as_raster(source, encoding=request.encoding, white_level=request.white_level)
    build = Build(model_recipe(request, raster, runner), site, runner)
    return build.plan() if request.dry_run else build.run()


def model_recipe(request: Request, raster: Raster, runner: Runner) -> Recipe:
    model, readout = request.model, request.readout
    region = as_region(request.region, raster)
    # Gains that have yet to be measured follow from the source, so the job is known without them.
    measures_gains = model.white_balance and request.gains is None
    gains = np.ones(model.channels) if measures_gains else request.gains
    predictor = prepare(model, raster, readout=readout, gains=gains, surveys=True)
    if request.storage.is_integer:
        predictor = replace(predictor, step=(request.storage.largest or _largest(predictor)) / COUNTS)

    layout = request.storage.layout(raster, region, readout.wavelengths, readout.size, predictor.step)
    errors = None
    if request.error_map:
        errors = replace(predictor, readout=model.error_readout, step=None, surveys=False)
        layout = replace(layout, maps=ERROR_MAPS)

    def measure() -> dict[str, Any]:
        found = prepare(model, raster, runner=runner).gains if measures_gains else predictor.gains
        return {} if found is None else {GAINS_ATTRIBUTE: [float(gain) for gain in found]}

    def filler(findings: dict[str, Any]) -> Any:
        found = np.array(findings[GAINS_ATTRIBUTE]) if measures_gains else predictor.gains
        return partial(_predict, replace(predictor, gains=found), errors and replace(errors, gains=found))

    attributes = {
        "quantity": readout.quantity,
        "light": model.light,
        **readout.describe(),
        "model": json.dumps({**model.describe(), "digest": model.digest}),
        "source": raster.name,
        "source_encoding": predictor.encoding.origin,
        "source_offset": [region.rows.start, region.columns.start],
    }
    return Recipe(
        raster=raster,
        region=region,
        layout=layout,
        halo=predictor.halo,
        model=model.digest,
        settings=short_digest(predictor.digest, measures_gains),
        attributes={name: value for name, value in attributes.items() if value is not None},
        measure=measure,
        filler=filler,
        counts_unfamiliar=model.error_table is not None,
    )


def _predict(predictor: Predictor, errors: Predictor | None, patch: Patch) -> Counts:
    if errors is not None:
        planes = np.empty((len(ERROR_MAPS), *patch.place.shape), np.float32)
        errors(patch.pixels, planes.transpose(1, 2, 0), patch.origin)
        for name, plane in zip(ERROR_MAPS, planes):
            patch.maps[name][...] = plane
    return predictor(patch.pixels, patch.out, patch.origin, patch.streams)


def _largest(predictor: Predictor) -> float:
    """The top of uint16's range: a power of two, at least twice what a white pixel gives."""
    if predictor.readout.quantity == "reflectance":
        return LARGEST_REFLECTANCE
    white = predictor.encoding.full_scale(predictor.dtype)
    if predictor.dtype.kind != "f":
        white = min(white, np.iinfo(predictor.dtype).max)
    side = 1 + 2 * predictor.halo  # A network pads a lone pixel with black.
    pixel = np.full((side, side, predictor.model.channels + predictor.alpha), white, predictor.dtype)
    out = np.empty((1, 1, predictor.size), np.float32)
    predictor(pixel, out, (predictor.halo, predictor.halo))
    # Rounded, so that processors which differ in the last bit agree on the range.
    peak = float(f"{np.abs(out).max():.3g}")
    return float(2 ** np.ceil(np.log2(2 * peak))) if 0 < peak < np.inf else LARGEST_REFLECTANCE

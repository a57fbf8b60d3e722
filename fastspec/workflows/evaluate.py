"""Scoring a model against true spectra."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastspec.colour.cameras import camera_response
from fastspec.errors import FastspecError
from fastspec.metrics import Errors
from fastspec.model.model import Model, as_model
from fastspec.tiles.grid import Tile
from fastspec.tiles.runner import Runner
from fastspec.workflows.comparison import Comparison
from fastspec.workflows.cubes import check_reflectance, positive, resampled
from fastspec.workflows.evaluation import Evaluation, ImageScore
from fastspec.workflows.gather import whole_rows, working_bytes
from fastspec.workflows.prepare import prepare
from fastspec.workflows.scenes import Scene, pair_scenes

_COLOURFUL = 420, 680
"""Bands that do not reach this far say too little about colour for CIEDE2000."""


def evaluate(
    model: Any,
    rgb: Any = None,
    spectra: Any = None,
    *,
    wavelengths: Any = None,
    scale: float | None = None,
    encoding: str | None = None,
    white_level: float | None = None,
    gains: Any = None,
    camera: Any = None,
    light: Any = None,
    bands: Any = None,
    exposures: Any = 1,
    floor: float | None = None,
    colour_difference: bool = True,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool = True,
) -> Evaluation:
    """MRAE, spectral angle, RMSE, GFC and CIEDE2000 for each image, streamed in bounded memory.

    `rgb` and `spectra` are what `fit` takes. With no `rgb`, it is simulated by `camera` under `light`, or
    else by the model's own sensitivities. Spectra are resampled to the model's wavelengths, or to some
    `bands` of them; those that state no wavelengths are taken to be at `wavelengths`, or at the model's.
    Each of `exposures` scales the linear RGB and the truth. With a `floor`, only pixels count whose every
    true band exceeds it.
    """
    model, runner = as_model(model), Runner(threads, memory, progress)
    exposures = tuple(dict.fromkeys(positive(k, "an exposure") for k in np.ravel(exposures).tolist()))
    if not exposures or (floor is not None and not math.isfinite(floor)):
        raise FastspecError("give at least one exposure, and a floor that is a finite number")
    readout = model.readout(bands)
    grid = np.asarray(readout.wavelengths)
    reading = {"scale": scale, "encoding": encoding, "white_level": white_level}
    unstated = model.wavelengths if wavelengths is None else wavelengths
    scenes = _scenes(model, rgb, spectra, camera, light, grid, unstated=unstated, **reading)
    observer = _observer(model, grid) if colour_difference else None
    comparisons = []
    for scene in scenes:
        _check(model, scene, scale)
        predictor = prepare(model, scene.image, readout=readout, gains=gains, runner=runner)
        comparisons.append(Comparison(scene, predictor, exposures, floor, observer))
    result = Evaluation(_score(comparisons, runner))
    if not result.pixels:
        raise FastspecError(
            f"there is nothing to score: {result.no_data} pixels have no data and {result.below_floor} are "
            "at or below the floor; check the files, the scale and the floor"
        )
    return result


def _scenes(
    model: Model, rgb: Any, spectra: Any, camera: Any, light: Any, grid: np.ndarray, **reading: Any
) -> list[Scene]:
    if rgb is not None:
        if camera is not None or light is not None:
            raise FastspecError(
                "a camera and a light are for simulating the RGB: give either them or the RGB"
            )
        return pair_scenes(rgb, spectra, wavelengths=grid, **reading)
    if camera is None and (light is not None or model.white_balance):
        raise FastspecError("give the camera that is to photograph the spectra, or give their RGB")
    seen_by = model.sensitivities if camera is None else camera
    scenes = pair_scenes(None, spectra, wavelengths=model.wavelengths, camera=seen_by, light=light, **reading)
    if isinstance(seen_by, np.ndarray):  # A bare matrix does not say what space it gives.
        images = (
            replace(scene.image, encoding=replace(scene.image.encoding, space=None)) for scene in scenes
        )
        scenes = [replace(scene, image=image) for scene, image in zip(scenes, images)]
    return [replace(scene, cube=resampled(scene.cube, grid)) for scene in scenes]


def _check(model: Model, scene: Scene, scale: float | None) -> None:
    cube = scene.cube
    if model.halo and scene.is_table:
        raise FastspecError(
            "a table has no neighbouring pixels: score a model that sees neighbours on images"
        )
    if model.quantity and cube.quantity and model.quantity != cube.quantity:
        raise FastspecError(
            f"the model estimates {model.quantity}, but {cube.name} holds {cube.quantity}: score it against "
            f"{model.quantity}"
        )
    if scale is None and model.quantity == "reflectance" and cube.quantity is None:
        check_reflectance(cube)


def _observer(model: Model, wavelengths: np.ndarray) -> np.ndarray | None:
    """The CIE 1931 observer, under D65 unless the spectra hold a light already."""
    if wavelengths.min() > _COLOURFUL[0] or wavelengths.max() < _COLOURFUL[1] or len(wavelengths) < 8:
        return None
    return camera_response("cie1931", wavelengths, None if model.quantity == "radiance" else "D65")


def _score_tile(comparisons: list[Comparison], item: tuple[int, Tile]) -> tuple[int, list[Errors], int]:
    return item[0], *comparisons[item[0]].score(item[1])


def _score(comparisons: list[Comparison], runner: Runner) -> tuple[ImageScore, ...]:
    pairs = [(each.scene.cube, each.scene.image) for each in comparisons]
    grids = [whole_rows(runner, pair, sum(map(working_bytes, pair))) for pair in pairs]
    items = ((number, tile) for number, grid in enumerate(grids) for tile in grid)
    errors = [[Errors(each.predictor.size)] * len(each.exposures) for each in comparisons]
    saturated = [0] * len(comparisons)
    results = runner.map(_score_tile, comparisons, items, description="scoring", total=sum(map(len, grids)))
    for number, parts, count in results:
        errors[number] = [so_far + part for so_far, part in zip(errors[number], parts)]
        saturated[number] += count
    return tuple(
        ImageScore.of(comparison, exposure, sums, count)
        for comparison, all_sums, count in zip(comparisons, errors, saturated)
        for exposure, sums in zip(comparison.exposures, all_sums)
    )

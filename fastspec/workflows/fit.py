"""Fitting a model to pairs of pixels and spectra."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be limited.
from threadpoolctl import threadpool_limits

from fastspec.colour.cameras import camera_space
from fastspec.colour.lights import light_name
from fastspec.colour.reflectances import BUILTIN
from fastspec.colour.white_balance import as_gains
from fastspec.errors import FastspecError
from fastspec.methods.expected_error import learn_errors
from fastspec.methods.method import Method, Solution
from fastspec.methods.physical import constrained
from fastspec.methods.ridge import estimate_sensitivities
from fastspec.methods.training import DARKEST, FOLDS, Pairs, Training, judge
from fastspec.metrics import summarise
from fastspec.model.model import Model
from fastspec.tiles.runner import Runner
from fastspec.workflows.pairs import Source, summarize_all
from fastspec.workflows.prepare import measure_gains
from fastspec.workflows.scenes import Scene, as_lights, pair_scenes, response_for

_PAIRS_FOR_SENSITIVITIES = 10_000
_NEGLIGIBLE = 1e-5
"""A rise in MRAE that is only rounding."""


def fit(
    method: Method,
    rgb: Any = None,
    spectra: Any = None,
    *,
    wavelengths: Any = None,
    camera: Any = None,
    light: Any = None,
    white_balance: bool = False,
    gains: Any = None,
    physical: bool | None = None,
    encoding: str | None = None,
    white_level: float | None = None,
    scale: float | None = None,
    quantity: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool = True,
) -> Model:
    """Fit a method in one streamed pass, in memory that does not grow with the data.

    `rgb` and `spectra` are arrays, Dask arrays, xarrays, paths, (samples, ...) tables, or lists of scenes.
    With a `camera` and no `rgb`, the pixels are simulated, under a `light` or each of a list of lights.
    With no `spectra` either, they are the built-in reflectances, by default under D65.
    `white_balance` divides each scene by its Shades of Grey, unless `gains` has a row for all, or for each.
    `physical` makes spectra non-negative and true to their pixel. By default it is on if the camera is
    given or the method gets it for free, and the held-out error does not rise.
    `scale` is the stored value of a spectrum that stands for 1.
    """
    _check_arguments(method, quantity, seed)
    if rgb is None and spectra is None and camera is not None:
        spectra, light = BUILTIN, "D65" if light is None else light
    reading = {"wavelengths": wavelengths, "scale": scale, "encoding": encoding, "white_level": white_level}
    scenes = pair_scenes(rgb, spectra, camera=camera, light=light, **reading)
    _check_scenes(method, scenes)
    runner, (image, cube) = Runner(threads, memory, progress), (scenes[0].image, scenes[0].cube)
    sources = _sources(scenes, white_balance, gains, runner)
    moments, sample, counts = summarize_all(method, sources, seed, runner)
    if not sample.pixels.any():
        raise FastspecError(
            f"there is nothing to fit: {counts['no_data']} pixels have no data, {counts['saturated']} are "
            f"saturated and {counts['pairs']} are black; check the images and their white level"
        )
    lights = as_lights(light)
    knows_camera = camera is not None and len(lights) == 1 and not white_balance
    sensitivities = _sensitivities(
        sample, image.shape[2], response_for(cube, camera, lights[0]) if knows_camera else None
    )
    training = Training(moments, sample, sources[0].is_chart, image.shape[2], sensitivities, seed, progress)
    # On the small systems of a solve, BLAS's threads cost more than they give, and change the rounding.
    with threadpool_limits(1, "blas"):
        solution = method.solve(training)
    if physical is None and not (knows_camera or method.blends_nodes):
        physical = False
    pairs, estimates, physical = _held_out(solution, training, physical)
    space = image.encoding.space or (None if camera is None else camera_space(camera))
    return Model(
        method,
        method.physical_nodes(solution.arrays, sensitivities) if physical else solution.arrays,
        np.asarray(cube.wavelengths),
        sensitivities,
        space=space,
        encoding="srgb" if space == "srgb" else "linear",
        white_levels={image.dtype.name: image.encoding.white}
        if image.encoding.white and image.dtype.kind != "f"
        else {},
        white_balance=white_balance,
        physical=physical,
        quantity=quantity or cube.quantity or (None if light is None else "reflectance"),
        light=None if light is None else ", ".join(map(light_name, lights)),
        held_out=_summarise(pairs.spectra, estimates),
        error_table=learn_errors(training, pairs, estimates, method.heeds_brightness) if len(pairs) else None,
        training={"scenes": len(scenes), **counts, "seed": int(seed), **solution.chosen},
    )


def _check_arguments(method: Any, quantity: str | None, seed: Any) -> None:
    if not isinstance(method, Method):
        raise FastspecError(
            f"the first argument must be a method, such as fastspec.Mesh(), not {method!r:.60}"
        )
    if quantity not in (None, "reflectance", "radiance"):
        raise FastspecError(f"quantity must be 'reflectance' or 'radiance', not {quantity!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise FastspecError(f"seed must be a whole number, zero or more, not {seed!r}")


def _check_scenes(method: Method, scenes: list[Scene]) -> None:
    first = scenes[0]
    method.check(first.image.shape[2], first.cube.shape[2])
    for scene in scenes:
        for what, own, firsts in (
            ("number of channels", scene.image.shape[2], first.image.shape[2]),
            ("colour space", scene.image.encoding.space, first.image.encoding.space),
            (
                "quantity",
                scene.cube.quantity or first.cube.quantity,
                first.cube.quantity or scene.cube.quantity,
            ),
        ):
            if own != firsts:
                raise FastspecError(
                    f"the {what} is {own} in {scene.name} but {firsts} in {first.name}: "
                    "fit on scenes of one kind"
                )
        if scene.is_table and method.halo:
            raise FastspecError(
                "a table has no neighbouring pixels: fit a 3 x 3 method on images, or use neighbourhood=1"
            )
    if not any(scene.image.shape[0] * scene.image.shape[1] for scene in scenes):
        raise FastspecError("there is nothing to fit: the images have no pixels")


def _sources(scenes: list[Scene], white_balance: bool, gains: Any, runner: Runner) -> list[Source]:
    if gains is not None and not white_balance:
        raise FastspecError("gains stand in for the white balance: give white_balance=True as well")
    given = list(gains) if np.ndim(gains) == 2 else [gains] * len(scenes)
    if len(given) != len(scenes):
        raise FastspecError(
            f"there are {len(given)} rows of gains for {len(scenes)} scenes: give one for each, or one"
        )
    # A cube that is seen under several lights stays in one fold.
    cubes = {cube: number for number, cube in enumerate(dict.fromkeys(scene.cube for scene in scenes))}
    sources = []
    for scene, own in zip(scenes, given):
        image = scene.image
        encoding = (
            image.encoding if image.encoding.curve is not None else replace(image.encoding, curve="linear")
        )
        if white_balance:
            own = measure_gains(image, encoding, runner) if own is None else as_gains(own, image.shape[2])
        sources.append(Source(scene, encoding, own, cubes[scene.cube] % FOLDS if len(cubes) > 1 else None))
    return sources


def _sensitivities(sample: Pairs, channels: int, response: np.ndarray | None) -> np.ndarray:
    """The camera's response at the exposure of the pairs, or else an estimate of it."""
    few = sample[:_PAIRS_FOR_SENSITIVITIES]
    pixels, spectra = few.centres(channels).astype(np.float64), few.spectra.astype(np.float64)
    if not spectra.any():
        raise FastspecError(
            "there is nothing to fit: all the spectra are zero; check their file and their scale"
        )
    if response is None:
        return estimate_sensitivities(spectra, pixels)
    if response.shape[1] != channels:
        raise FastspecError(
            f"the camera has {response.shape[1]} channels but the images have {channels}: give their camera"
        )
    simulated = spectra @ response
    return response * (pixels * simulated).sum(0) / np.maximum(np.square(simulated).sum(0), 1e-300)


def _held_out(
    solution: Solution, training: Training, physical: bool | None
) -> tuple[Pairs, np.ndarray, bool]:
    """The pairs that were held out, their estimates, and whether spectra are to be constrained."""
    estimates = training.sample.spectra[:0] if solution.held_out is None else solution.held_out
    rows = np.flatnonzero(np.isfinite(estimates[:, 0]))
    pairs, estimates = training.sample[rows], estimates[rows]
    if physical is False or not len(rows):
        return pairs, estimates, bool(physical)
    sound = constrained(estimates, pairs.centres(training.channels), training.sensitivities)
    error = judge(pairs.spectra)
    if physical or error(sound) <= error(estimates) + _NEGLIGIBLE:
        return pairs, sound, True
    return pairs, estimates, False


def _summarise(spectra: np.ndarray, estimates: np.ndarray) -> dict[str, float]:
    """Errors over the spectra with no band near zero, or over all if there are few such."""
    counted = spectra.min(1) > DARKEST
    rows = counted if 10 * counted.sum() >= len(counted) else slice(None)
    return {
        name: error for name, error in summarise(spectra[rows], estimates[rows]).items() if np.isfinite(error)
    }

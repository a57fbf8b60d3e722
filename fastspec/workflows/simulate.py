"""The image that a camera would take of known spectra."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastspec.colour.lights import light_name
from fastspec.errors import FastspecError
from fastspec.tiles.runner import Runner
from fastspec.workflows.cubes import check_reflectance, open_cube
from fastspec.workflows.delivery import as_given, as_image, store
from fastspec.workflows.scenes import photograph


def simulate(
    spectra: Any,
    camera: Any = "srgb",
    light: Any = None,
    exposure: float = 1,
    *,
    wavelengths: Any = None,
    scale: float | None = None,
    to: Any = None,
    overwrite: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool = False,
) -> Any:
    """Linear float32 channels, (..., bands) -> (..., channels), as the kind of array that was given.

    Each channel is the sum over bands of light x spectrum x sensitivity, times the exposure. A flat
    reflectance of 1 gives Y = 1 for an observer or "srgb", and a largest channel of 1 for a camera;
    a (bands, channels) array keeps its own scale. Dask arrays and paths stay lazy.

    `wavelengths` are those of spectra that state none; spectra that do are resampled to them.
    `to` is a file to stream the image into, in place of returning it.
    """
    # Arrays that lie on one grid need no names for its bands, so any even grid serves.
    bare = isinstance(camera, np.ndarray) and camera.ndim == 2 and isinstance(light, np.ndarray | None)
    unstated = 400.0 + np.arange(len(camera)) if bare and wavelengths is None else None
    if isinstance(light, list | tuple) and not all(
        isinstance(power, int | float | np.number) for power in light
    ):
        raise FastspecError("an image has one light: call simulate once for each")
    cube = open_cube(as_image(spectra), wavelengths=wavelengths, scale=scale, unstated=unstated)
    if scale is None and light is not None and cube.quantity is None:
        check_reflectance(cube)
    image, runner = photograph(cube, camera, light, exposure), Runner(threads, memory, progress)
    if bare:
        image = replace(image, encoding=replace(image.encoding, space=None))
    if to is None:
        return as_given(spectra, image, runner)
    names = {"light": None if light is None else light_name(light), "space": image.encoding.space}
    return store(image, to, runner, overwrite, [spectra, camera, light], **names)

"""True spectra, paired with the images that were or would be taken of them."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from fastspec.colour.cameras import camera_response, camera_space
from fastspec.colour.encoding import Encoding
from fastspec.colour.lights import light_name
from fastspec.colour.pixel_tables import read_pixels
from fastspec.colour.tables import is_table_path
from fastspec.errors import FastspecError
from fastspec.io.array import array_raster
from fastspec.io.raster import Raster
from fastspec.tiles.source import as_raster
from fastspec.workflows.cubes import check_reflectance, open_cube, positive, resampled, weighted
from fastspec.workflows.sources import is_path, pair_sources

__all__ = ["Scene", "as_lights", "check_same_size", "open_cube", "pair_scenes", "photograph", "response_for"]


@dataclass(frozen=True)
class Scene:
    name: str
    image: Raster
    cube: Raster
    is_table: bool
    """Whether its rows are separate samples, which have no neighbours."""


def response_for(cube: Raster, camera: Any, light: Any) -> np.ndarray:
    """The matrix from this cube's spectra to a camera's channels. Radiance already holds its light."""
    if cube.quantity != "radiance":
        return camera_response(camera, cube.wavelengths, light)
    if light is not None:
        raise FastspecError(
            f"{cube.name} is radiance, which is lit already: give no light, or its reflectance"
        )
    return camera_response(camera, cube.wavelengths, np.ones(cube.shape[2]))


def photograph(cube: Raster, camera: Any, light: Any = None, exposure: float = 1) -> Raster:
    """The linear image that a camera would take of an opened cube, computed as it is read."""
    matrix = response_for(cube, camera, light) * positive(exposure, "the exposure")
    encoding = Encoding("linear", space=camera_space(camera), origin="simulated")
    return weighted(cube, matrix, encoding=encoding, wavelengths=None, quantity=None)


def open_image(source: Any, encoding: str | None, white_level: float | None) -> Raster:
    """Any image, or a text file with a pixel on each row."""
    if is_table_path(source):
        pixels = read_pixels(source)
        if white_level is None and pixels.max() > 1 and (pixels % 1 == 0).all():
            raise FastspecError(
                f"{source} holds codes up to {pixels.max():g}: give their white level and their encoding, "
                "such as --white-level 255 --encoding srgb"
            )
        source = array_raster(pixels[:, None], str(source))
    return as_raster(source, encoding=encoding, white_level=white_level)


def as_lights(light: Any) -> list[Any]:
    """A list of lights, from one or several. A list of numbers is one light."""
    if isinstance(light, np.ndarray) and light.ndim == 2:
        return list(light)
    if not isinstance(light, list | tuple):
        return [light]
    if not light:
        raise FastspecError("the list of lights is empty")
    return [light] if isinstance(light[0], int | float | np.number) else list(light)


def pair_scenes(
    rgb: Any,
    spectra: Any,
    *,
    wavelengths: Any = None,
    scale: float | None = None,
    encoding: str | None = None,
    white_level: float | None = None,
    camera: Any = None,
    light: Any = None,
    exposure: float = 1,
    unstated: Any = None,
) -> list[Scene]:
    """Scenes on one grid: `wavelengths`, or else the first cube's. Cubes are read as `open_cube` reads them.

    With no `rgb`, each cube in turn is photographed by `camera` under each `light`.
    """
    if spectra is None or (rgb is None and camera is None):
        raise FastspecError("give spectra, and either their RGB images or a camera to simulate those with")
    scenes: list[Scene] = []
    opened: dict[int, Raster] = {}
    for number, (picture, source) in enumerate(pair_sources(rgb, spectra), 1):
        cube = open_cube(source, wavelengths=wavelengths, scale=scale, unstated=unstated)
        cube = resampled(cube, scenes[0].cube.wavelengths) if scenes else cube
        # One cube under several lights stays one object, and so is never held out from itself.
        cube = opened.setdefault(id(source), cube)
        name = PurePath(cube.name).stem if is_path(source) else f"scene {number}"
        is_table = cube.shape[1] == 1 and getattr(source, "ndim", 2) < 3
        if scale is None and light is not None and cube.quantity is None:
            check_reflectance(cube)
        if picture is None:
            scenes += _under_lights(Scene(name, cube, cube, is_table), camera, as_lights(light), exposure)
        else:
            image = open_image(picture, encoding, white_level)
            check_same_size(image, cube)
            scenes.append(Scene(name, image, cube, is_table))
    return scenes


def _under_lights(scene: Scene, camera: Any, lights: list[Any], exposure: float) -> list[Scene]:
    names = [f"{scene.name} under {light_name(light)}" for light in lights] if lights[1:] else [scene.name]
    images = [photograph(scene.cube, camera, light, exposure) for light in lights]
    return [Scene(name, image, scene.cube, scene.is_table) for name, image in zip(names, images)]


def check_same_size(image: Raster, cube: Raster) -> None:
    """Refuse an image and a cube that cannot show the same pixels."""
    if image.shape[:2] != cube.shape[:2]:
        step = 2 if image.shape[1] == cube.shape[1] == 1 else 1
        raise FastspecError(
            f"the RGB ({image.name}) has shape {image.shape[::step]} but the spectra ({cube.name}) have "
            f"{cube.shape[::step]}: they must show the same pixels, with channels and bands last"
        )

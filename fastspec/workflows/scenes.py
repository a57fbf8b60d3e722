"""True spectra as float32 on known wavelengths, paired with the images that were or would be taken of them."""

import math
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from fastspec.colour.cameras import camera_response, camera_space
from fastspec.colour.encoding import Encoding
from fastspec.colour.lights import light_name
from fastspec.colour.reflectances import BUILTIN, builtin_reflectances
from fastspec.colour.tables import Table, is_table_path, read_table
from fastspec.colour.wavelengths import as_wavelengths, resampling_matrix
from fastspec.errors import FastspecError
from fastspec.io.array import array_raster
from fastspec.io.raster import Raster
from fastspec.tiles.source import as_raster
from fastspec.workflows.sources import is_path, list_sources, pair_sources

VISIBLE = np.arange(400.0, 701, 10)
BRIGHTEST_REFLECTANCE = 2.0
"""Fluorescence and gloss take reflectances past 1. Spectra that often pass this are on another scale."""


@dataclass(frozen=True)
class Scene:
    name: str
    image: Raster
    cube: Raster
    is_table: bool
    """Whether its rows are separate samples, which have no neighbours."""


@dataclass(frozen=True, eq=False)
class _Weighted:
    """Reads another raster as float32 with NaN for no data, times a factor or a (planes, outputs) matrix."""

    source: Raster
    weights: np.ndarray

    def __call__(self, rows: slice, columns: slice) -> np.ndarray:
        stored = self.source.read(rows, columns)
        values = stored[..., : self.source.shape[2]]
        if self.weights.ndim:
            values = _times_matrix(values, self.weights)
        elif self.weights != 1 or values.dtype != np.float32:
            values = np.multiply(values, self.weights, dtype=np.float32)
        return np.where(stored[..., -1:] == 0, np.float32("nan"), values) if self.source.alpha else values


def _times_matrix(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    # Bands that no output needs are not touched, since they may hold NaN.
    if not (used := matrix.any(1)).all():
        values, matrix = values[..., used], matrix[used]
    height, width, bands = values.shape
    if values.strides[2] > values.strides[1]:
        flat = np.ascontiguousarray(values.transpose(2, 0, 1), np.float32).reshape(bands, -1).T
    else:
        flat = np.ascontiguousarray(values, np.float32).reshape(-1, bands)
    with np.errstate(invalid="ignore"):
        return (flat @ matrix).reshape(height, width, matrix.shape[1])


def weighted(source: Raster, weights: Any, **changes: Any) -> Raster:
    """The linear float32 raster of `source` times a factor, or times a (planes, outputs) matrix."""
    weights = np.asarray(weights, np.float32)
    shape = (*source.shape[:2], weights.shape[1]) if weights.ndim else source.shape
    changes = {"encoding": Encoding("linear"), "alpha": False, "fingerprint": None} | changes
    return replace(source, shape=shape, dtype=np.dtype("f4"), read=_Weighted(source, weights), **changes)


def positive(value: Any, what: str) -> float:
    """A user's factor, checked."""
    if not 0 < value < math.inf:
        raise FastspecError(f"{what} must be a positive number, not {value}")
    return float(value)


def is_builtin(source: Any) -> bool:
    return isinstance(source, str) and source.lower() == BUILTIN


def is_table(source: Any) -> bool:
    """Whether a source is a list of spectra, and not a picture of them."""
    return (
        is_builtin(source)
        or is_table_path(source)
        or isinstance(source, Table)
        or getattr(source, "ndim", 3) < 3
    )


def _stored_cube(source: Any, wavelengths: np.ndarray | None, scale: float | None) -> Raster:
    if is_builtin(source):
        grid = VISIBLE if wavelengths is None else wavelengths
        cube = array_raster(builtin_reflectances(grid)[:, None], "the built-in reflectances")
        return replace(cube, wavelengths=grid, quantity="reflectance")
    if not (is_table_path(source) or isinstance(source, Table)):
        return as_raster(source)
    table, name = (source, "table") if isinstance(source, Table) else (read_table(source), str(source))
    # The reader has applied a declared scale, which the user's replaces rather than repeats.
    values = table.values * (table.scale if scale is not None and table.scale else 1)
    cube = replace(array_raster(values[:, None], name), wavelengths=table.wavelengths)
    if scale is None and not table.scale:
        check_reflectance(cube)
    return cube


def open_cube(source: Any, *, wavelengths: Any = None, scale: float | None = None) -> Raster:
    """Any cube or table of spectra, read as float32 with NaN for no data. Tables become n x 1.

    Where the source states its wavelengths, it is resampled to `wavelengths`; where it does not, those
    are its own. Values are divided by `scale`, else by the file's, else by an integer type's largest value.
    """
    wanted = None if wavelengths is None else as_wavelengths(wavelengths)
    cube = _stored_cube(source, wanted, scale)
    factor = 1 / (cube.encoding.full_scale(cube.dtype) if scale is None else positive(scale, "the scale"))
    if cube.wavelengths is None and (wanted is None or len(wanted) != cube.shape[2]):
        count = "" if wanted is None else f", not {len(wanted)}"
        raise FastspecError(
            f"{cube.name} has shape {cube.shape} and states no wavelengths: give one for each of its "
            f"{cube.shape[2]} bands{count}, with wavelengths= (--wavelengths FIRST:LAST:STEP)"
        )
    if wanted is None or cube.wavelengths is None or np.array_equal(wanted, cube.wavelengths):
        return weighted(cube, factor, wavelengths=cube.wavelengths if wanted is None else wanted)
    return weighted(cube, factor * resampling_matrix(cube.wavelengths, wanted, cube.name), wavelengths=wanted)


def check_reflectance(cube: Raster) -> None:
    """Refuse what cannot be reflectance from 0 to 1, judging by a window at its middle."""
    height, width = (256, 256) if cube.shape[1] > 1 else (65_536, 1)
    top, left = max(cube.shape[0] - height, 0) // 2, max(cube.shape[1] - width, 0) // 2
    values = cube.read(
        slice(top, min(top + height, cube.shape[0])), slice(left, min(left + width, cube.shape[1]))
    )
    values = values[np.isfinite(values)]
    if values.size and np.mean(values > BRIGHTEST_REFLECTANCE) > 0.25:
        raise FastspecError(
            f"{cube.name} has values up to {values.max():g}, too high for reflectances from 0 to 1: give the "
            "value that stands for 1 with scale= (--scale), such as 100 for percent, or 1 to keep them"
        )


def response_for(cube: Raster, camera: Any, light: Any) -> np.ndarray:
    """The matrix from this cube's spectra to a camera's channels. Radiance already holds its light."""
    if cube.quantity != "radiance":
        return camera_response(camera, cube.wavelengths, light)
    if light is not None:
        raise FastspecError(
            f"{cube.name} is radiance, which is already lit: give no light, or make it reflectance"
        )
    return camera_response(camera, cube.wavelengths, np.ones(cube.shape[2]))


def photograph(cube: Raster, camera: Any, light: Any = None, exposure: float = 1) -> Raster:
    """The linear image that a camera would take of an opened cube, computed as it is read."""
    matrix = response_for(cube, camera, light) * positive(exposure, "the exposure")
    encoding = Encoding("linear", space=camera_space(camera), origin="simulated")
    return weighted(cube, matrix, encoding=encoding, wavelengths=None, quantity=None)


def as_lights(light: Any) -> list[Any]:
    """A list of lights, from one or several. A list of numbers is one light."""
    several = isinstance(light, list | tuple) and not (
        light and isinstance(light[0], int | float | np.number)
    )
    if several and not light:
        raise FastspecError("the list of lights is empty")
    return list(light) if several or (getattr(light, "shape", ()) and np.ndim(light) == 2) else [light]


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
) -> list[Scene]:
    """Scenes on one grid of wavelengths: `wavelengths`, or else the first cube's.

    With no `rgb`, each cube is photographed by `camera` under each `light`, cube by cube.
    """
    if spectra is None or (rgb is None and camera is None):
        raise FastspecError("give spectra, and either their RGB images or a camera to simulate those with")
    pairs = (
        [(None, s) for s in list_sources(spectra, cubes=True)] if rgb is None else pair_sources(rgb, spectra)
    )
    scenes, lights = [], as_lights(light)
    for number, (picture, source) in enumerate(pairs, 1):
        cube = open_cube(source, wavelengths=wavelengths, scale=scale)
        if scenes and wavelengths is None:
            cube = open_cube(cube, wavelengths=scenes[0].cube.wavelengths)
        name = PurePath(cube.name).stem if is_path(source) else f"scene {number}"
        if picture is not None:
            image = as_raster(picture, encoding=encoding, white_level=white_level)
            check_same_size(image, cube)
            scenes.append(Scene(name, image, cube, is_table(source) or is_table(picture)))
            continue
        if (
            scale is None
            and (light is not None or cube.quantity == "reflectance")
            and cube.quantity != "radiance"
        ):
            check_reflectance(cube)
        for each in lights:
            label = name if len(lights) == 1 else f"{name} under {light_name(each)}"
            scenes.append(Scene(label, photograph(cube, camera, each, exposure), cube, is_table(source)))
    return scenes


def check_same_size(image: Raster, cube: Raster) -> None:
    """Refuse an image and a cube that cannot show the same pixels."""
    if image.shape[:2] != cube.shape[:2]:
        shapes = [
            each.shape[::2] if image.shape[1] == cube.shape[1] == 1 else each.shape for each in (image, cube)
        ]
        raise FastspecError(
            f"the RGB ({image.name}) has shape {shapes[0]} but the spectra ({cube.name}) have {shapes[1]}: "
            "they must show the same pixels, with channels and bands last"
        )

"""Recovering the spectrum of the one light that falls on a scene, streamed over an image of any size."""

from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from operator import add
from typing import Any

import numpy as np

from fastspec.colour.cameras import camera_response, camera_space
from fastspec.colour.encoding import Encoding
from fastspec.colour.illuminant import Evidence, light_basis, solve_light
from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.model.model import as_model
from fastspec.model.predictor import Predictor
from fastspec.tiles.grid import Tile, read_with_halo
from fastspec.tiles.runner import Runner
from fastspec.workflows.cubes import open_cube, positive
from fastspec.workflows.gather import strips, whole_rows, working_bytes
from fastspec.workflows.prepare import prepare
from fastspec.workflows.scenes import check_same_size, open_image

SMOOTHNESS_IF_GIVEN, SMOOTHNESS_IF_ESTIMATED = 0.03, 100.0
"""Estimated reflectances all err the same way, which a supple light would absorb."""
OUTLIER = 3.0
"""Pixels whose error is more than this many times the root mean square are left out of the next round."""


@dataclass(frozen=True, eq=False)
class Illuminant:
    """A recovered light. It serves wherever `light=` is taken, and as an array."""

    wavelengths: np.ndarray
    values: np.ndarray
    """Power, such that pixels = (reflectances * values) @ the camera's response under no light."""
    pixels: int
    outliers: int
    misfit: float
    """The root mean square of what the light does not explain, over that of the pixels that were kept."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def to_csv(self) -> str:
        return "wavelength,power\n" + "".join(
            f"{nm:g},{power:.7g}\n" for nm, power in zip(self.wavelengths, self.values)
        )


@dataclass(frozen=True, eq=False)
class _Round:
    image: Raster
    encoding: Encoding
    surfaces: Raster | Predictor
    lit: np.ndarray | None = None
    """diag(L) C, for the last round's light."""
    limit: float = np.inf
    """The largest squared error that is kept."""

    def reflectances(self, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        """A tile's stored pixels, and their reflectances."""
        if isinstance(self.surfaces, Raster):
            return self.image.read(tile.rows, tile.columns), self.surfaces.read(tile.rows, tile.columns)
        pixels, (top, left) = read_with_halo(self.image, tile, self.surfaces.halo)
        out = np.empty((*tile.shape, self.surfaces.size), np.float32)
        self.surfaces(pixels, out, (top, left))
        return pixels[top : top + tile.shape[0], left : left + tile.shape[1]], out

    def evidence(self, tile: Tile) -> Evidence:
        stored, reflectances = self.reflectances(tile)
        linear = self.encoding.linear(stored, self.image.alpha)
        if stored.dtype.kind != "f":
            linear[(stored[..., : linear.shape[2]] >= self.encoding.full_scale(stored.dtype)).any(-1)] = (
                np.nan
            )
        return reduce(add, (self._of_inliers(reflectances[rows], linear[rows]) for rows in strips(tile)))

    def _of_inliers(self, reflectances: np.ndarray, pixels: np.ndarray) -> Evidence:
        r, i = (each.reshape(-1, each.shape[2]) for each in (reflectances, pixels))
        with np.errstate(invalid="ignore"):
            # Equation 14. In the first round it only finds the pixels that have no data.
            lit = np.zeros((r.shape[1], i.shape[1])) if self.lit is None else self.lit
            errors = np.square(r @ lit.astype(np.float32) - i) @ np.ones(i.shape[1], np.float32)
        return Evidence.of(r, i, np.flatnonzero(errors < self.limit))


def recover_illuminant(
    rgb: Any,
    model: Any = None,
    *,
    reflectances: Any = None,
    camera: Any = None,
    wavelengths: Any = None,
    scale: float | None = None,
    encoding: str | None = None,
    white_level: float | None = None,
    gains: Any = None,
    components: int = 30,
    smoothness: float | None = None,
    rounds: int = 3,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool = True,
) -> Illuminant:
    """The non-negative, smooth light under which `camera` sees these reflectances as this image.

    Reflectances are given, or estimated by a `model` that was fitted with white balance. The light is made
    of `components` basis lights. Each of the `rounds` reads the image once, less the last one's outliers.
    """
    if (model is None) == (reflectances is None):
        raise FastspecError("give either the scene's reflectances, or a model that estimates them")
    if not all(isinstance(count, Integral) and count > 0 for count in (components, rounds)):
        raise FastspecError(
            f"components and rounds must be whole numbers above 0, not {components} and {rounds}"
        )
    if smoothness is None:
        smoothness = SMOOTHNESS_IF_GIVEN if model is None else SMOOTHNESS_IF_ESTIMATED
    smoothness, runner = positive(smoothness, "the smoothness"), Runner(threads, memory, progress)
    image = open_image(rgb, encoding, white_level)
    if model is None:
        first, grid = _from_cube(image, open_cube(reflectances, wavelengths=wavelengths, scale=scale))
    else:
        first, grid = _from_model(image, model, gains, runner)
    response = _unlit_response(camera, first, grid)
    return _search(first, response, grid, light_basis(grid, components), smoothness, rounds, runner)


def _from_cube(image: Raster, cube: Raster) -> tuple[_Round, np.ndarray]:
    check_same_size(image, cube)
    if cube.quantity == "radiance":
        raise FastspecError(f"{cube.name} is radiance, which holds the light already: give reflectances")
    return _Round(image, image.encoding, cube), np.asarray(cube.wavelengths)


def _from_model(image: Raster, model: Any, gains: Any, runner: Runner) -> tuple[_Round, np.ndarray]:
    model = as_model(model)
    if model.quantity == "radiance" or not (model.white_balance or gains is not None):
        raise FastspecError(
            "this model takes the light's colour for the surfaces', so it would give back the light that it "
            "was fitted under: use a reflectance model fitted with white_balance=True, or give the gains"
        )
    predictor = prepare(model, image, gains=gains, runner=runner)
    return _Round(image, predictor.encoding, predictor), model.wavelengths


def _unlit_response(camera: Any, first: _Round, wavelengths: np.ndarray) -> np.ndarray:
    name, space, channels = first.image.name, first.encoding.space, first.image.shape[2]
    if camera is None and space != "srgb":
        raise FastspecError(f"give the camera that took {name}: a name or a file of its sensitivities")
    camera = "srgb" if camera is None else camera
    if space and space != camera_space(camera) and not isinstance(camera, np.ndarray):
        raise FastspecError(
            f"{name} holds {space} values, which that camera does not give: say encoding='linear' if it does"
        )
    response = camera_response(camera, wavelengths, np.ones(len(wavelengths)))
    if response.shape[1] != channels:
        raise FastspecError(
            f"the camera has {response.shape[1]} channels but {name} has {channels}: give its camera"
        )
    return response


def _search(
    state: _Round,
    camera: np.ndarray,
    wavelengths: np.ndarray,
    basis: np.ndarray,
    smoothness: float,
    rounds: int,
    runner: Runner,
) -> Illuminant:
    rasters = [each for each in (state.surfaces, state.image) if isinstance(each, Raster)]
    tiles = whole_rows(runner, rasters, sum(map(working_bytes, rasters)) + 4 * sum(camera.shape))
    nothing, counts = Evidence(np.zeros((len(camera),) * 2), np.zeros(camera.shape), 0, 0), []
    for _ in range(rounds):
        evidence = sum(runner.map(_Round.evidence, state, tiles, description="light"), nothing)
        light = solve_light(evidence, camera, basis, smoothness)
        error = evidence.squared_error(camera, light)
        counts.append(evidence.pixels)
        limit = (OUTLIER**2 * error + 1e-8 * evidence.squares) / evidence.pixels
        state = replace(state, lit=light[:, None] * camera, limit=limit)
    return Illuminant(
        wavelengths, light, counts[-1], counts[0] - counts[-1], (error / evidence.squares) ** 0.5
    )

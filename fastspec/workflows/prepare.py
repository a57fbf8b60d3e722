"""Getting a model ready for one image, which may take a pass over all of it."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.colour.white_balance import Shades
from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.model.model import Model
from fastspec.model.predictor import Predictor
from fastspec.model.readout import Readout
from fastspec.tiles.grid import Tile
from fastspec.tiles.runner import Runner


def _shades(shared: tuple[Raster, Encoding], tile: Tile) -> Shades:
    raster, encoding = shared
    return Shades.of(encoding.linear(raster.read(tile.rows, tile.columns), raster.alpha))


def measure_gains(raster: Raster, encoding: Encoding, runner: Runner) -> np.ndarray:
    """The white balance of a whole image."""
    if raster.shape[1] == 1:
        raise FastspecError("a table of pixels cannot supply its own white balance: give the gains")
    tiles = runner.tiles([raster], 16 * raster.shape[2])
    parts = runner.map(_shades, (raster, encoding), tiles, description="white balance")
    return sum(parts, Shades(np.zeros((4, raster.shape[2])))).gains(raster.name)


def prepare(
    model: Model,
    raster: Raster,
    *,
    readout: Readout | None = None,
    gains: Any = None,
    step: float | None = None,
    runner: Runner | None = None,
    surveys: bool = False,
) -> Predictor:
    """The function from this raster's tiles to their output, after checking that the model suits it."""
    model.check_channels(raster.shape[2], raster.name)
    encoding = model.decoded_as(raster.encoding, raster.dtype, raster.name)
    if model.white_balance and gains is None:
        gains = measure_gains(raster, encoding, runner or Runner(progress=False))
    predictor = model.predictor(encoding, raster.dtype, raster.alpha, gains, readout, step)
    return replace(predictor, surveys=surveys).checked()

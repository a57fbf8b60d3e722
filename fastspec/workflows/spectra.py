"""Spectra to look at: those of a cube, or those that a model would estimate for an image."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.colour.wavelengths import as_wavelengths, interpolation_matrix
from fastspec.errors import FastspecError
from fastspec.io.conventions import QUANTITIES
from fastspec.io.raster import Raster
from fastspec.metrics import METRICS, SPECTRAL, compare
from fastspec.model.model import as_model
from fastspec.model.predictor import Predictor
from fastspec.model.readout import Readout
from fastspec.tiles.grid import Tile, read_with_halo
from fastspec.tiles.runner import Runner
from fastspec.tiles.source import as_raster
from fastspec.workflows.cubes import check_reflectance, open_cube, stored_cube, weighted
from fastspec.workflows.prepare import prepare


@dataclass(frozen=True, eq=False)
class _Estimated:
    source: Raster
    predictor: Predictor

    def __call__(self, rows: slice, columns: slice) -> np.ndarray:
        tile = Tile(rows, columns)
        pixels, origin = read_with_halo(self.source, tile, self.predictor.halo)
        out = np.empty((*tile.shape, self.predictor.size), np.float32)
        self.predictor(pixels, out, origin)
        return out


@dataclass(frozen=True, eq=False)
class _Errors:
    source: Raster
    estimate: Raster

    def __call__(self, rows: slice, columns: slice) -> np.ndarray:
        truth = self.source.read(rows, columns)
        maps = np.empty((len(METRICS), *truth.shape[:2]), np.float32)
        compare(truth, self.estimate.read(rows, columns), maps=maps)
        return np.moveaxis(maps[: len(SPECTRAL)], 0, -1)


def computed(source: Raster, read: Any, planes: int) -> Raster:
    """The linear float32 raster that `read` computes from `source`."""
    shape, linear = (*source.shape[:2], planes), Encoding("linear")
    return replace(source, shape=shape, dtype=np.dtype("f4"), read=read, encoding=linear, alpha=False)


@dataclass(frozen=True, eq=False)
class Spectra:
    """Nothing is read or estimated until it is asked for."""

    raster: Raster
    """The cube, or the image that `predictor` takes."""
    wavelengths: np.ndarray
    quantity: str | None
    runner: Runner
    predictor: Predictor | None = None
    has_white: bool = True
    """Whether a value of 1 is white. Radiance comes in any unit."""

    def through(self, matrix: np.ndarray | None) -> Raster:
        """The raster of `spectra @ matrix`. A model reads it out without forming the spectra."""
        if self.predictor is None:
            return self.raster if matrix is None else weighted(self.raster, matrix)
        predictor = self.predictor
        if matrix is not None:
            predictor = replace(predictor, readout=Readout(matrix, matrix.shape[1], None, None))
        return computed(self.raster, _Estimated(self.raster, predictor), predictor.size)

    def bands(self, wavelengths: Any) -> Raster:
        """Some bands, interpolated if they lie between those that there are."""
        return self.through(
            interpolation_matrix(self.wavelengths, as_wavelengths(wavelengths), self.raster.name)
        )

    def at(self, points: Any) -> np.ndarray:
        """The (points, bands) spectra of pixels at (x, y)."""
        raster, (rows, columns, _) = self.through(None), self.raster.shape
        for x, y in points:
            if not (0 <= x < columns and 0 <= y < rows):
                raise FastspecError(
                    f"the point {x},{y} is outside {raster.name}: give x below {columns}, then y below {rows}"
                )
        return np.array([raster.read(slice(y, y + 1), slice(x, x + 1))[0, 0] for x, y in points])

    def truth(self, source: Any, scale: float | None = None) -> Spectra:
        """A cube of the same pixels, on these wavelengths."""
        cube = open_cube(source, wavelengths=self.wavelengths, scale=scale)
        if cube.shape[:2] != self.raster.shape[:2]:
            raise FastspecError(
                f"{self.raster.name} has shape {self.raster.shape} but the truth has {cube.shape}: "
                "they must show the same pixels"
            )
        if cube.quantity and self.quantity and cube.quantity != self.quantity:
            raise FastspecError(f"the truth holds {cube.quantity}: give one that holds {self.quantity}")
        if scale is None and self.quantity == "reflectance":
            check_reflectance(cube)
        return replace(self, raster=cube, predictor=None)

    def errors(self, truth: Spectra) -> Raster:
        """Each pixel's errors, a plane for each of `metrics.SPECTRAL`."""
        return computed(truth.raster, _Errors(truth.raster, self.through(None)), len(SPECTRAL))


def is_cube(raster: Raster) -> bool:
    """Whether a raster says that it holds spectra, or has more planes than any camera has channels."""
    return raster.wavelengths is not None or raster.quantity is not None or raster.shape[2] > 12


def open_spectra(
    source: Any,
    model: Any = None,
    *,
    wavelengths: Any = None,
    scale: float | None = None,
    quantity: str | None = None,
    encoding: str | None = None,
    white_level: float | None = None,
    gains: Any = None,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool = True,
) -> Spectra:
    """A cube's spectra, or an image's by `model`, which by default is the one that ships.

    `wavelengths`, `scale` and `quantity` say what a cube's file does not. `encoding`, `white_level` and
    `gains` are for an image, as in `reconstruct`.
    """
    if quantity not in (None, *QUANTITIES):
        raise FastspecError(f"quantity must be 'reflectance' or 'radiance', not {quantity!r}")
    raster, runner = stored_cube(source), Runner(threads, memory, progress)
    if model is None and (is_cube(raster) or wavelengths is not None):
        if not (encoding is white_level is gains is None):
            raise FastspecError(
                f"{raster.name} is a cube: an encoding, a white level and gains are for images"
            )
        quantity = quantity or raster.quantity
        cube = open_cube(replace(raster, quantity=quantity), wavelengths=wavelengths, scale=scale)
        if quantity is None and scale is None:
            check_reflectance(cube, "give --quantity radiance, or the value that stands for 1 with --scale")
        has_white = quantity != "radiance" or scale is not None
        return Spectra(cube, np.asarray(cube.wavelengths), quantity, runner, has_white=has_white)
    model, image = as_model(model), as_raster(raster, encoding=encoding, white_level=white_level)
    predictor, quantity = prepare(model, image, gains=gains, runner=runner), quantity or model.quantity
    return Spectra(image, model.wavelengths, quantity, runner, predictor, quantity != "radiance")

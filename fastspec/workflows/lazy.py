"""`Model.predict` for everything but NumPy: Dask arrays, xarrays, Zarr arrays and paths."""

import os
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.io.raster import Raster
from fastspec.methods.expected_error import OUTPUTS
from fastspec.model.model import Model
from fastspec.model.predictor import Predictor
from fastspec.model.readout import Readout
from fastspec.tiles.grid import Tile, read_with_halo
from fastspec.tiles.labelled import PLANES, encoding_of, in_raster_order
from fastspec.tiles.lazy import lazy_array
from fastspec.tiles.runner import Runner
from fastspec.tiles.source import as_raster, is_labelled
from fastspec.workflows.prepare import prepare


def _window(raster: Raster, predictor: Predictor, tile: Tile, planes: np.ndarray) -> np.ndarray:
    if len(planes) < predictor.size:
        predictor = replace(predictor, readout=predictor.readout.keeping(planes))
    pixels, origin = read_with_halo(raster, tile, predictor.halo)
    out = np.empty((*tile.shape, len(planes)), np.float32)
    predictor(pixels, out, origin)
    return out


@dataclass(frozen=True)
class Request:
    """A call of `predict`, less its pixels."""

    model: Model
    readout: Readout
    gains: Any
    encoding: str | None
    white_level: float | None
    threads: int | None
    own: Encoding = field(default_factory=Encoding)
    """What an xarray declares about the array that it wraps."""

    def __call__(self, rgb: Any) -> Any:
        if is_labelled(rgb):
            return self._labelled(rgb)
        if isinstance(rgb, str | os.PathLike):
            return self._file(rgb)
        if getattr(rgb, "chunks", None) is None:
            declared = self.own.overridden(self.encoding, self.white_level)
            return self.model.predict_array(rgb, self.readout, self.gains, declared, self.threads)
        if rgb.ndim == 3:
            return self._image(replace(as_raster(rgb), encoding=self.own))
        return self._blocks(rgb) if hasattr(rgb, "map_blocks") else self(rgb[...])

    def _image(self, raster: Raster) -> Any:
        raster = as_raster(raster, encoding=self.encoding, white_level=self.white_level)
        runner = Runner(self.threads, progress=False)
        predictor = prepare(self.model, raster, readout=self.readout, gains=self.gains, runner=runner)
        shape = (*raster.shape[:2], predictor.size)
        return lazy_array(partial(_window, raster, predictor), shape, np.float32, chunks=raster.chunks)

    def _blocks(self, rgb: Any) -> Any:
        """A Dask table or stack of images. Where pixels depend on others, each image stays in one block."""
        nothing = np.ones((0,) * (rgb.ndim - 1) + rgb.shape[-1:], rgb.dtype)
        self(nothing)  # Bad input is refused now, and not when it is computed.
        whole = 3 if self.model.halo or (self.model.white_balance and self.gains is None) else 1
        rgb = rgb.rechunk(dict.fromkeys(range(rgb.ndim - whole, rgb.ndim), -1))
        chunks, meta = (*rgb.chunks[:-1], (self.readout.size,)), np.empty((0,) * rgb.ndim, np.float32)
        return rgb.map_blocks(replace(self, threads=1), chunks=chunks, meta=meta)

    def _file(self, path: str | os.PathLike[str]) -> Any:
        from fastspec.workflows.open import open as open_lazily

        return self._label(open_lazily(path), self._image(as_raster(path)))

    def _labelled(self, rgb: Any) -> Any:
        image = in_raster_order(rgb)
        if image.ndim > 3:  # The axes of a stack come before those of its images.
            planes = next((name for name in rgb.dims if str(name).lower() in PLANES), rgb.dims[-1])
            image = rgb.transpose(..., planes)
        if image.ndim == 3 and (image.chunks or "stored_dtype" in image.attrs):
            spectra = self._image(as_raster(image))
            cube = self._label(image, spectra if image.chunks else np.asarray(spectra))
        else:
            cube = self._label(image, replace(self, own=encoding_of(rgb))(image.data))
        order = [cube.dims[-1] if name == image.dims[-1] else name for name in rgb.dims]
        return cube if list(cube.dims) == order else cube.transpose(*order)

    def _label(self, image: Any, spectra: Any) -> Any:
        """The spectra, with the image's dimensions and coordinates in place of its channels."""
        *kept, planes = image.dims
        coordinates = {name: value for name, value in image.coords.items() if planes not in value.dims}
        if self.readout.of_errors:
            name, coordinates["error"] = "error", list(OUTPUTS)
        elif self.readout.wavelengths is None:
            name = "channel"
        else:
            name = "wavelength"
            coordinates[name] = name, self.readout.wavelengths, {"units": "nm"}
        known = {"quantity": self.readout.quantity, "light": self.model.light, **self.readout.describe()}
        attributes = {key: value for key, value in known.items() if value}
        return type(image)(spectra, coordinates, (*kept, name), "spectra", attributes)

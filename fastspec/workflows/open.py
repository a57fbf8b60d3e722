"""Any image or cube as a lazy xarray.DataArray."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray

from fastspec.colour.wavelengths import as_wavelengths
from fastspec.errors import FastspecError
from fastspec.io.formats import open_raster
from fastspec.io.placement import cf_attributes, pixel_centres
from fastspec.io.raster import Raster
from fastspec.tiles.chunk_cache import cached
from fastspec.tiles.grid import Tile
from fastspec.tiles.labelled import CODES
from fastspec.tiles.lazy import lazy_array
from fastspec.tiles.source import as_raster


def open(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    wavelengths: Any = None,
    encoding: str | None = None,
    white_level: float | None = None,
) -> xarray.DataArray:
    """Open an image or a cube. Pixels are read when they are asked for, and only those.

    A cube is (wavelength, y, x) in float32, scaled as its file says. An image is (y, x, channel): linear
    float32 if its file says how it is encoded, and otherwise the stored numbers, which a model decodes as
    it would the file. NaN marks no data.

    Args:
        path: A path or a URL.
        variable: Which array to take from a file that holds several.
        wavelengths: Band centres in nm, for a cube that does not state them.
        encoding: "linear" or "srgb", in place of what an image declares.
        white_level: The stored value that stands for 1.
    """
    raster = cached(open_raster(path, variable=variable))
    raster = as_raster(raster, encoding=encoding, white_level=white_level)
    if wavelengths is not None:
        centres = as_wavelengths(wavelengths)
        raster = replace(raster, wavelengths=centres)
        if len(centres) != raster.shape[2]:
            raise FastspecError(f"{raster.name} has {raster.shape[2]} bands: give that many wavelengths")
    is_cube = raster.wavelengths is not None or raster.quantity is not None
    array = _open_cube(raster) if is_cube else _open_image(raster)
    array.attrs["source"] = raster.name
    return _with_georeference(array, raster)


def _lazy(read: Any, raster: Raster, dtype: Any, planes_first: bool = False) -> Any:
    return lazy_array(
        partial(read, raster), raster.shape, dtype, chunks=raster.chunks, planes_first=planes_first
    )


def _open_cube(raster: Raster) -> xarray.DataArray:
    planes = "channel" if raster.wavelengths is None else "wavelength"
    coordinates = (
        {} if raster.wavelengths is None else {planes: (planes, raster.wavelengths, {"units": "nm"})}
    )
    attributes = {"quantity": raster.quantity} if raster.quantity else {}
    values = _lazy(_read_spectra, raster, np.float32, planes_first=True)
    return xarray.DataArray(values, coordinates, (planes, "y", "x"), "spectra", attributes)


def _open_image(raster: Raster) -> xarray.DataArray:
    encoding, attributes = raster.encoding, dict[str, Any]()
    if encoding.curve is not None:
        values = _lazy(_read_linear, raster, np.float32)
        attributes = {"space": encoding.space} if encoding.space else {}
    else:
        # The curve is for a model to decide. Integers cannot hold NaN, so with no data they become floats.
        dtype = np.result_type(raster.dtype, np.float32) if raster.alpha else raster.dtype
        values = _lazy(_read_stored, raster, dtype)
        if encoding.white is not None:
            attributes["white_level"] = encoding.white
        if dtype != raster.dtype:
            attributes["stored_dtype"] = raster.dtype.name
    image = xarray.DataArray(values, dims=("y", "x", "channel"), name="image", attrs=attributes)
    if encoding.curve is None:
        image.encoding[CODES] = True
    return image


def _read_stored(raster: Raster, tile: Tile, planes: np.ndarray) -> np.ndarray:
    pixels = raster.read(tile.rows, tile.columns)
    if not raster.alpha:
        return pixels[..., planes]
    values = pixels[..., planes].astype(np.result_type(raster.dtype, np.float32), copy=False)
    values[pixels[..., -1] == 0] = np.nan
    return values


def _read_spectra(raster: Raster, tile: Tile, planes: np.ndarray) -> np.ndarray:
    values = _read_stored(raster, tile, planes).astype(np.float32, copy=False)
    if raster.encoding.white not in (None, 1):
        values /= np.float32(raster.encoding.white)
    return values


def _read_linear(raster: Raster, tile: Tile, planes: np.ndarray) -> np.ndarray:
    light = raster.encoding.linear(raster.read(tile.rows, tile.columns), raster.alpha)
    return light if len(planes) == light.shape[2] else light[..., planes]


def _with_georeference(array: xarray.DataArray, raster: Raster) -> xarray.DataArray:
    if raster.georeference is None:
        return array
    centres = pixel_centres(raster.georeference, raster.shape)
    placed = array.assign_coords(centres).assign_coords(
        spatial_ref=((), 0, cf_attributes(raster.georeference))
    )
    placed.encoding["grid_mapping"] = "spatial_ref"
    return placed

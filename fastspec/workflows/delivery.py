"""Handing a computed raster back: as the kind of array that it came from, or stored in a file."""

from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.destination import WRITERS
from fastspec.io.plain_files import write_csv, write_npy
from fastspec.io.raster import Raster
from fastspec.io.site import Site
from fastspec.model.predictor import Counts
from fastspec.tiles.fingerprint import short_digest
from fastspec.tiles.grid import Tile
from fastspec.tiles.job import Patch
from fastspec.tiles.labelled import in_raster_order
from fastspec.tiles.runner import Runner
from fastspec.tiles.source import is_labelled
from fastspec.workflows.build import Build, Recipe
from fastspec.workflows.cubes import Weighted, is_listed
from fastspec.workflows.gather import gather, read_tiles
from fastspec.workflows.layout import Storage, as_region
from fastspec.workflows.sources import is_path


def as_image(source: Any) -> Any:
    """A stack of bare arrays as one tall image, which is all one to work that is done pixel by pixel."""
    if isinstance(source, list | tuple):
        source = np.array(source, np.float64)
    if getattr(source, "ndim", 0) > 3 and not is_labelled(source):
        return source.reshape(int(np.prod(source.shape[:-2])), *source.shape[-2:])
    return source


def as_given(source: Any, result: Raster, runner: Runner) -> Any:
    """NumPy for NumPy and tables, Dask for Dask, xarray for xarray, and a lazy xarray for a path."""
    if is_listed(source):
        return gather(result, runner, result.name)[:, 0]
    if is_path(source):
        from fastspec.workflows.open import open as open_lazily

        source = open_lazily(source)
    if is_labelled(source):
        return _labelled(source, result, runner)
    values = _lazy(result) if hasattr(source, "dask") else gather(result, runner, result.name)
    return values.reshape(*np.shape(source)[:-1], result.shape[2])


def _planes(raster: Raster, tile: Tile, planes: np.ndarray) -> np.ndarray:
    values = raster.read(tile.rows, tile.columns)
    return values if len(planes) == raster.shape[2] else values[..., planes]


def _lazy(raster: Raster) -> Any:
    from fastspec.tiles.lazy import lazy_array

    chunks = raster.chunks if all(raster.chunks) else (1, 1)
    return lazy_array(partial(_planes, raster), raster.shape, raster.dtype, chunks=chunks)


def _labelled(source: Any, result: Raster, runner: Runner) -> Any:
    *kept, planes = in_raster_order(source).dims
    values = gather(result, runner, result.name) if source.chunks is None else _lazy(result)
    values = values.reshape(*(source.sizes[name] for name in kept), result.shape[2])
    coordinates = {name: value for name, value in source.coords.items() if planes not in value.dims}
    if result.wavelengths is not None:
        coordinates["wavelength"] = ("wavelength", result.wavelengths, {"units": "nm"})
    if result.quantity is None:
        attributes = {"space": result.encoding.space} if result.encoding.space else {}
        return type(source)(values, coordinates, (*kept, "channel"), "image", attributes)
    bands = planes if result.wavelengths is None else "wavelength"
    cube = type(source)(values, coordinates, (*kept, bands), "spectra", {"quantity": result.quantity})
    return cube.transpose(*(bands if name == planes else name for name in source.dims))


def store(
    result: Raster, destination: Any, runner: Runner, overwrite: bool, inputs: list[Any], **attributes: Any
) -> None:
    """Write a raster in the format that the suffix names, but never over one of the `inputs`."""
    suffix, paths = PurePath(destination).suffix.lower(), [each for each in inputs if is_path(each)]
    if suffix == ".npy":
        tiles = (
            (tile.rows.start, tile.columns.start, values)
            for tile, values in read_tiles(result, runner, "writing")
        )
        write_npy(destination, result.shape, tiles, overwrite, paths)
    elif suffix == ".csv" and result.shape[1] == 1:
        planes = np.arange(1, result.shape[2] + 1) if result.wavelengths is None else result.wavelengths
        header = [f"{'channel ' * (result.wavelengths is None)}{plane:g}" for plane in planes]
        write_csv(destination, header, gather(result, runner, "writing")[:, 0], overwrite, paths)
    elif suffix in WRITERS:
        site = Site(destination, overwrite)
        for path in paths:
            site.protect(path)
        Build(_recipe(result, attributes), site, runner).run()
    else:
        raise FastspecError(
            f"end the destination in {', '.join(WRITERS)} or .npy, which hold linear floats, or in .csv for "
            "a table; for a picture to look at, use render"
        )


def _copy(patch: Patch) -> Counts:
    patch.out[...] = patch.pixels
    return Counts(patch.place.pixels, int(np.isnan(patch.pixels[..., 0]).sum()))


def _recipe(result: Raster, attributes: dict[str, Any]) -> Recipe:
    region, weights = as_region(None, result), b""
    if isinstance(
        result.read, Weighted
    ):  # The job is then known by its file, without a pass over the values.
        weights = result.read.weights.astype(np.float32).tobytes()
        result = replace(result, fingerprint=result.read.source.fingerprint)
    attributes = {"quantity": result.quantity, "source": result.name, **attributes}
    return Recipe(
        raster=result,
        region=region,
        layout=Storage().layout(result, region, result.wavelengths, result.shape[2], None),
        halo=0,
        model="none",
        settings=short_digest(weights.hex(), result.quantity),
        attributes={name: value for name, value in attributes.items() if value is not None},
        measure=dict,
        filler=lambda findings: _copy,
    )

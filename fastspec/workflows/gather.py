"""Tiles for work that is bound by memory, and the reading of a whole raster on all cores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fastspec.io.raster import Raster
from fastspec.tiles.grid import Tile
from fastspec.tiles.runner import Runner

TILE_PIXELS = 2**17
STRIP_PIXELS = 2**14
"""The spectra of this many pixels stay in the cache from one step to the next."""


def whole_rows(runner: Runner, rasters: Sequence[Raster], bytes_per_pixel: float) -> Sequence[Tile]:
    """Tiles as wide as the image where no chunks say otherwise, since those are contiguous in memory."""
    if all(raster.chunks == (1, 1) for raster in rasters):
        rasters = [replace(rasters[0], chunks=(1, max(1, min(rasters[0].shape[1], TILE_PIXELS))))]
    return runner.tiles(rasters, bytes_per_pixel, TILE_PIXELS)


def strips(tile: Tile) -> Iterator[slice]:
    """A tile's rows, counted from its top, a few at a time."""
    height, width = tile.shape
    step = max(1, STRIP_PIXELS // max(width, 1))
    return (slice(top, min(top + step, height)) for top in range(0, height, step))


def _read(raster: Raster, tile: Tile) -> np.ndarray:
    return raster.read(tile.rows, tile.columns)


def working_bytes(raster: Raster) -> int:
    """An upper bound on what reading one pixel takes, through any rasters from which this one is computed."""
    source = getattr(raster.read, "source", None)
    own = (raster.shape[2] + raster.alpha) * raster.dtype.itemsize
    return 2 * own + (0 if source is None else working_bytes(source))


def read_tiles(raster: Raster, runner: Runner, description: str) -> Iterator[tuple[Tile, np.ndarray]]:
    """Each tile of a raster with its values, read ahead on all cores."""
    tiles = whole_rows(runner, [raster], working_bytes(raster))
    size = tiles[0].pixels * raster.shape[2] * raster.dtype.itemsize if tiles else 0
    return zip(
        tiles, runner.map(_read, raster, tiles, description=description, result_bytes=size), strict=True
    )


def _read_into(shared: tuple[Raster, np.ndarray], tile: Tile) -> None:
    shared[1][tile.rows, tile.columns] = _read(shared[0], tile)


def gather(raster: Raster, runner: Runner, description: str) -> np.ndarray:
    """All of a raster, as (y, x, planes)."""
    out = np.empty(raster.shape, raster.dtype)
    if runner.client is None:  # Threads can each put their own tile in place.
        list(
            runner.map(
                _read_into,
                (raster, out),
                whole_rows(runner, [raster], working_bytes(raster)),
                description=description,
            )
        )
        return out
    for tile, values in read_tiles(raster, runner, description):
        out[tile.rows, tile.columns] = values
    return out

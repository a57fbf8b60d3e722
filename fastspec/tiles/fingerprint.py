"""Telling whether a source is the one that a job began with."""

import hashlib

import numpy as np

from fastspec.io.raster import Raster
from fastspec.tiles.chunk_cache import pixel_bytes
from fastspec.tiles.grid import Tile, cut
from fastspec.tiles.runner import Runner

TILE_BYTES = 16 * 2**20


def short_digest(*parts: object) -> str:
    """Of values whose repr is complete and the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def fingerprint(raster: Raster, runner: Runner) -> str:
    """A file answers for itself. A Dask array keeps its name when its data change, so it is read."""
    form = tuple(map(int, raster.shape)), raster.dtype.name, raster.georeference
    if raster.fingerprint is not None:
        return short_digest(form, raster.fingerprint())
    tiles = cut([raster], TILE_BYTES // pixel_bytes(raster))
    return short_digest(form, *runner.map(_digest, raster, tiles, description="Reading the source"))


def _digest(raster: Raster, tile: Tile) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(raster.read(tile.rows, tile.columns)).data).digest()

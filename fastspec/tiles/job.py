"""Filling a cube tile by tile, and recording each tile once it is stored.

A job knows nothing of models. It needs a halo, and a function that fills the output of a patch.
"""

import threading
from collections.abc import Callable
from dataclasses import astuple, dataclass
from math import prod
from typing import Any

import numpy as np

from fastspec.io.destination import Layout
from fastspec.io.ledger import JobId, Ledger
from fastspec.io.raster import Raster
from fastspec.kernels.pipeline import aligned_empty
from fastspec.model.predictor import Counts
from fastspec.tiles.grid import Grid, Tile, count, read_with_halo


@dataclass(frozen=True)
class Patch:
    """A piece of the source, and the output to be filled for it."""

    place: Tile
    """Where it lies in the source."""
    pixels: np.ndarray
    """Stored values, with as much of the halo as exists."""
    origin: tuple[int, int]
    """The row and column in `pixels` of the output's first pixel."""
    out: np.ndarray
    """(y, x, bands), a view of a band-first buffer."""
    maps: dict[str, np.ndarray]
    """A (y, x) output for each of the layout's maps."""
    tile: Tile
    """Where its whole tile lies in the source."""
    kept: dict[str, Any]
    """Shared by the patches of one tile, for whatever is best read or computed once for them all."""

    @property
    def streams(self) -> bool:
        """Whether the output is too large for a core's own cache, and so is best written past it."""
        return self.out.nbytes > 2**22


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs. It is sent once; each task is then only a tile's number."""

    id: JobId
    raster: Raster
    corner: tuple[int, int]
    """The row and column in the source at which the cube starts."""
    halo: int
    fill: Callable[[Patch], Counts]
    layout: Layout
    tiles: Grid
    writer: Any
    ledger: Ledger


def run_tile(job: Job, number: int) -> Counts:
    """Read a tile once, then compute and store it a block at a time."""
    job.ledger.require_claim(job.id, len(job.tiles))
    tile = job.tiles[number]
    pixels, origin = read_with_halo(job.raster, tile.shifted(*job.corner), job.halo)
    counts, kept = Counts(), dict[str, Any]()
    for within in Grid(tile.shape, job.writer.block):
        near = within.shifted(*origin)
        top, left = max(near.rows.start - job.halo, 0), max(near.columns.start - job.halo, 0)
        window = pixels[top : near.rows.stop + job.halo, left : near.columns.stop + job.halo]
        block = within.shifted(tile.rows.start, tile.columns.start)
        start = near.rows.start - top, near.columns.start - left
        counts += _run_block(job, tile, block, window, start, kept)
    job.ledger.record(job.id, number, astuple(counts))
    return counts


def _run_block(
    job: Job, tile: Tile, block: Tile, pixels: np.ndarray, origin: tuple[int, int], kept: dict[str, Any]
) -> Counts:
    (rows, columns), layout = block.shape, job.layout
    values = _buffer((layout.shape[2], *job.writer.block), layout.dtype)
    values[:, rows:] = values[:, :, columns:] = layout.no_data
    maps = {name: np.full(job.writer.block, np.nan, np.float32) for name in layout.maps}
    out = values[:, :rows, :columns].transpose(1, 2, 0)
    views = {name: plane[:rows, :columns] for name, plane in maps.items()}
    place, whole = block.shifted(*job.corner), tile.shifted(*job.corner)
    counts = job.fill(Patch(place, pixels, origin, out, views, whole, kept))
    for name, plane in maps.items():
        job.writer.write_map(name, block.rows.start, block.columns.start, plane)
    job.writer.write(block.rows.start, block.columns.start, values)
    return counts


_thread = threading.local()


def _buffer(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """This thread's buffer. A new one would cost a page fault for every 4 kB of output."""
    size = prod(shape) * dtype.itemsize
    if len(getattr(_thread, "memory", ())) < size:
        _thread.memory = aligned_empty((size,), np.uint8)
    return _thread.memory[:size].view(dtype).reshape(shape)


def stored_tiles(ledger: Ledger, job: JobId, tiles: Grid, writer: Any) -> dict[int, Counts]:
    """The tiles that need no more work: the ledger has them, and their chunks have not gone missing."""
    done = {number: Counts(*counts) for number, counts in ledger.done(job).items()}
    if not done or not writer.in_place:
        return done
    intact, (rows, columns) = writer.intact_blocks(), writer.block

    def is_intact(tile: Tile) -> bool:
        down = slice(tile.rows.start // rows, count(tile.rows.stop, rows))
        return intact[down, tile.columns.start // columns : count(tile.columns.stop, columns)].all()

    return {number: counts for number, counts in done.items() if is_intact(tiles[number])}

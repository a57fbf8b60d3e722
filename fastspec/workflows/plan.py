"""What a job will take, worked out before it writes anything."""

from dataclasses import dataclass
from math import prod
from typing import Any

from fastspec.errors import FastspecError
from fastspec.io.destination import Layout
from fastspec.io.raster import Raster
from fastspec.tiles import budget
from fastspec.tiles.budget import format_bytes
from fastspec.tiles.chunk_cache import pixel_bytes
from fastspec.tiles.grid import Grid, count, cut
from fastspec.tiles.runner import Runner

FEWEST_TILES = 64  # So that cores finish together, and a kill loses little.
TILE_PIXELS = (2**17, 2**22)  # The largest makes a cluster's cost for each task negligible.
TILE_BYTES = 16 * 2**20
BEST_COMPRESSION = 4  # How much a compressed cube is hoped to shrink, when the disk is checked.


@dataclass(frozen=True)
class Plan:
    """What `reconstruct(..., dry_run=True)` returns. Sizes are in bytes, before any compression."""

    source: str
    destination: str
    layout: Layout
    tiles: int
    tile_shape: tuple[int, int]
    tiles_done: int
    threads: int
    memory: int
    output_bytes: int
    free_bytes: int | None

    def __str__(self) -> str:
        rows, columns, bands = self.layout.shape
        packed = f" before {self.layout.compression}" if self.layout.compression else ""
        free = "" if self.free_bytes is None else f", with {format_bytes(self.free_bytes)} free"
        return (
            f"{self.source} -> {self.destination}\n"
            f"  cube    {rows:,} x {columns:,} pixels, {bands} bands, {self.layout.dtype}\n"
            f"  size    {format_bytes(self.output_bytes)}{packed}{free}\n"
            f"  tiles   {self.tiles:,} of {self.tile_shape[0]:,} x {self.tile_shape[1]:,}, "
            f"{self.tiles_done:,} already done\n"
            f"  memory  {format_bytes(self.memory)} for pixels, with {self.threads} tiles at once"
        )

    __repr__ = __str__

    @property
    def bytes_to_write(self) -> int:
        """What the disk must still take, with a hopeful guess at any compression."""
        missing = self.output_bytes * (self.tiles - self.tiles_done) // self.tiles
        return missing // BEST_COMPRESSION if self.layout.compression else missing


def check_room(destination: str, needed: int, free: int | None) -> None:
    if free is not None and needed > free:
        raise FastspecError(
            f"{destination} needs {format_bytes(needed)} and its disk has {format_bytes(free)} free: "
            "store less with --dtype uint16, --bands, --region or --compression, or store nothing and use "
            "model.predict(fastspec.open(path))"
        )


def job_tiles(raster: Raster, layout: Layout, block: tuple[int, int]) -> Grid:
    """The tiles depend on neither threads nor memory, so a job can be resumed on any machine."""
    pixels = min(max(prod(layout.shape[:2]) // FEWEST_TILES, TILE_PIXELS[0]), TILE_PIXELS[1])
    pixels = min(pixels, TILE_BYTES // pixel_bytes(raster))
    return cut([raster], pixels, multiple=block, image=layout.shape[:2])


def threads_within_budget(
    raster: Raster, layout: Layout, tiles: Grid, writer: Any, runner: Runner, extra: tuple[int, int] = (0, 0)
) -> tuple[int, int]:
    """How many threads the budget has room for, and the memory that they take. A worker's are all in use."""
    block_bytes = prod(writer.block) * layout.shape[2] * layout.dtype.itemsize
    copies = 4 if layout.compression or layout.shards else 2
    reading = prod(map(min, tiles.tile, tiles.image)) * pixel_bytes(raster) * 3 // 2
    each = reading + budget.decoding_bytes([raster]) + copies * block_bytes + extra[1]
    shared = budget.held_bytes([raster]) + extra[0]
    fewest = 1 if runner.client is None else runner.threads
    if shared + fewest * each > runner.memory:
        raise budget.over_budget([raster], shared + fewest * each, runner.memory)
    threads = min(runner.threads, len(tiles), (runner.memory - shared) // each)
    return threads, shared + threads * each


def stored_bytes(layout: Layout, writer: Any) -> int:
    """Chunks at the edges are stored whole."""
    sides = (*writer.block, (layout.shards or layout.chunks)[0] if writer.in_place else 1)
    rows, columns, bands = (count(length, side) * side for length, side in zip(layout.shape, sides))
    return rows * columns * (bands * layout.dtype.itemsize + 4 * len(layout.maps))

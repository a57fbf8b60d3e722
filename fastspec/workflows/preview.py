"""A raster of any size as a small array, averaged in one streamed pass."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.kernels.compiling import kernel
from fastspec.tiles.grid import Tile, count
from fastspec.tiles.runner import Runner
from fastspec.workflows.gather import TILE_PIXELS, gather, whole_rows, working_bytes

MOST_VALUES = 2**28


@dataclass(frozen=True, eq=False)
class Preview:
    values: np.ndarray
    """(y, x, planes) float32, with NaN where a whole block has no data."""
    step: int
    """The side of the block of pixels that each value stands for."""


@kernel
def _add_blocks(
    values: np.ndarray, step: int, top: int, left: int, sums: np.ndarray, counts: np.ndarray
) -> None:
    """Add the finite values of a tile that starts at (top, left) within its first block."""
    for y in range(values.shape[0]):
        row = (top + y) // step
        for column in range(sums.shape[1]):
            start, stop = max(column * step - left, 0), min((column + 1) * step - left, values.shape[1])
            for plane in range(values.shape[2]):
                total, seen = np.float32(0), 0
                for x in range(start, stop):
                    value = values[y, x, plane]
                    if np.isfinite(value):
                        total += value
                        seen += 1
                sums[row, column, plane] += total
                counts[row, column, plane] += seen


def _blocks(tile: Tile, step: int) -> Tile:
    return Tile(*(slice(axis.start // step, count(axis.stop, step)) for axis in (tile.rows, tile.columns)))


def _sum_tile(shared: tuple[Raster, int], tile: Tile) -> np.ndarray:
    raster, step = shared
    totals = np.zeros((2, *_blocks(tile, step).shape, raster.shape[2]), np.float32)
    values = np.require(raster.read(tile.rows, tile.columns), np.float32, ["C", "W"])
    _add_blocks(values, step, tile.rows.start % step, tile.columns.start % step, *totals)
    return totals


def shrink(raster: Raster, size: int, runner: Runner) -> Preview:
    """Means of a linear raster over square blocks, such that its longer side is at most `size`."""
    if not isinstance(size, Integral) or size < 1:
        raise FastspecError(f"size is the longer side in pixels: give a whole number above 0, not {size!r}")
    rows, columns, planes = raster.shape
    if not rows * columns:
        raise FastspecError(f"{raster.name} has no pixels to show")
    step = count(max(rows, columns), size)
    shape = count(rows, step), count(columns, step), planes
    if np.prod(shape, dtype=float) > MOST_VALUES:
        raise FastspecError(
            f"a picture of {shape[1]:,} x {shape[0]:,} is too large to hold: give a smaller size"
        )
    if step == 1:
        return Preview(gather(raster, runner, "drawing"), step)
    totals, tiles = np.zeros((2, *shape), np.float32), whole_rows(runner, [raster], working_bytes(raster))
    part_bytes = 8 * planes * TILE_PIXELS // step
    parts = runner.map(_sum_tile, (raster, step), tiles, description="drawing", result_bytes=part_bytes)
    for tile, part in zip(tiles, parts):
        blocks = _blocks(tile, step)
        totals[:, blocks.rows, blocks.columns] += part
    with np.errstate(invalid="ignore"):
        return Preview(np.divide(*totals, out=totals[0]), step)

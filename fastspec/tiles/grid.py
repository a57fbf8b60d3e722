"""Cutting an image into tiles that suit the way it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isqrt, lcm
from typing import Any

import numpy as np

from fastspec.io.raster import Raster
from fastspec.tiles.chunk_cache import chunk_shape, has_large_chunks

type Size = tuple[int, int]


@dataclass(frozen=True)
class Tile:
    """A unit of work: a window whose slices have a start, a stop and no step."""

    rows: slice
    columns: slice

    @property
    def shape(self) -> Size:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    @property
    def pixels(self) -> int:
        return self.shape[0] * self.shape[1]

    def shifted(self, down: int, right: int) -> Tile:
        return Tile(
            slice(self.rows.start + down, self.rows.stop + down),
            slice(self.columns.start + right, self.columns.stop + right),
        )


def count(length: int, step: int) -> int:
    """How many steps cover a length."""
    return -(-length // step)


@dataclass(frozen=True)
class Grid(Sequence[Tile]):
    """The tiles that cover an image. Each is made on demand, so a grid of any size costs nothing."""

    image: Size
    tile: Size
    group: Size = (1, 1)
    """Tiles, down and across, that share a large chunk and so come one after another."""

    def __len__(self) -> int:
        return count(self.image[0], self.tile[0]) * count(self.image[1], self.tile[1])

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        row, column = self._position(range(len(self))[index])
        top, left = row * self.tile[0], column * self.tile[1]
        return Tile(
            slice(top, min(top + self.tile[0], self.image[0])),
            slice(left, min(left + self.tile[1], self.image[1])),
        )

    def _position(self, index: int) -> Size:
        down, across = map(count, self.image, self.tile)
        group_row, index = divmod(index, self.group[0] * across)
        top = group_row * self.group[0]
        group_column, index = divmod(index, min(self.group[0], down - top) * self.group[1])
        left = group_column * self.group[1]
        row, column = divmod(index, min(self.group[1], across - left))
        return top + row, left + column


def cut(
    rasters: Sequence[Raster],
    pixels: int,
    *,
    multiple: Size = (1, 1),
    most: int | None = None,
    image: Size | None = None,
) -> Grid:
    """Tiles of about `pixels` each, over rasters of one size, such that no chunk is decoded many times.

    Small chunks are covered whole, which can take more than `pixels`, though never more than `most`.
    Large chunks are shared out among tiles, through the chunk cache. Tiles' sides are multiples of
    `multiple`, so that each chunk of an output belongs to one tile. They cover `image`, if only a
    region of that size is wanted.
    """
    image = image or rasters[0].shape[:2]
    shared = [r for r in rasters if has_large_chunks(r) and chunk_shape(r)[0] >= multiple[0]]
    covered, large = _largest_chunk([r for r in rasters if r not in shared]), _largest_chunk(shared)
    rows, columns = (_side(*axis) for axis in zip(covered, multiple, image))
    if shared and multiple == (1, 1):
        rows, columns = _grow((rows, columns), large, pixels)
    else:
        rows, columns = _grow((rows, columns), image, pixels)
    if most is not None and rows * columns > most:
        columns = min(columns, most)
        rows = most // columns
    return Grid(image, (rows, columns), (count(large[0], rows), count(large[1], columns)))


def _largest_chunk(rasters: Sequence[Raster]) -> Size:
    rows, columns = zip((1, 1), *map(chunk_shape, rasters))
    return max(rows), max(columns)


def _side(chunk: int, multiple: int, length: int) -> int:
    """The least side that lines up with both grids, or else is long enough to cut few chunks in two."""
    side = min(lcm(chunk, multiple), count(3 * chunk, multiple) * multiple)
    return min(side, count(max(length, 1), multiple) * multiple)


def _grow(unit: Size, bounds: Size, pixels: int) -> Size:
    """A whole number of units with about this many pixels: wider than tall, since rows are contiguous."""
    down, across = (count(max(length, 1), side) for length, side in zip(bounds, unit))
    units = max(1, pixels // (unit[0] * unit[1]))
    across = min(across, units, max(1, 2 * isqrt(pixels) // unit[1], units // down))
    return min(down, units // across) * unit[0], across * unit[1]


def read_with_halo(raster: Raster, tile: Tile, halo: int) -> tuple[np.ndarray, Size]:
    """A tile's pixels with as much of its halo as exists, and the place of its first pixel among them."""
    top, left = max(tile.rows.start - halo, 0), max(tile.columns.start - halo, 0)
    bottom = min(tile.rows.stop + halo, raster.shape[0])
    right = min(tile.columns.stop + halo, raster.shape[1])
    pixels = raster.read(slice(top, bottom), slice(left, right))
    return pixels, (tile.rows.start - top, tile.columns.start - left)

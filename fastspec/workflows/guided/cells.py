"""An image on the grid of its guide: each cell is the mean of the linear light in the area that it covers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise, product
from math import ceil, floor, prod
from typing import Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.io.array import array_raster
from fastspec.io.raster import Raster
from fastspec.kernels.guiding import add_areas
from fastspec.kernels.pipeline import Pipeline, Program, Tally, aligned_empty
from fastspec.kernels.simd.memory import BLOCK
from fastspec.tiles.grid import Size, Tile, count, cut
from fastspec.tiles.runner import Runner

PIECE_VALUES = 2**19
LEAST_COVER = 0.5
"""A cell has no colour unless this much of it has data."""


@dataclass(frozen=True, eq=False)
class Linear:
    """Decodes a raster's stored values, by the pipeline that models use."""

    raster: Raster

    @cached_property
    def _pipeline(self) -> Pipeline:
        raster, channels = self.raster, self.raster.shape[2]
        decoding = raster.encoding.decoding(raster.dtype, channels, raster.alpha)
        return Pipeline(Program(channels, np.eye(channels)), decoding)

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, Tally]:
        """(channels, y, x) float32, with NaN for no data and in columns that pad it to whole blocks."""
        rows, columns = pixels.shape[:2]
        planes = aligned_empty((self.raster.shape[2], rows, count(columns, BLOCK) * BLOCK))
        planes[..., columns:] = np.nan
        readable = self.raster.encoding.readable(pixels, self.raster.alpha)
        return planes, self._pipeline.run(readable, planes[..., :columns].transpose(1, 2, 0))

    def __reduce__(self) -> tuple:
        return Linear, (self.raster,)


@dataclass(frozen=True, eq=False)
class Averages:
    """Reads a raster on a coarser grid. However large a cell is, its pixels are taken a piece at a time."""

    source: Raster
    shape: Size
    linear: Linear | None = None
    """None for an opened cube, which is linear already."""
    shift: tuple[float, float] = (0.0, 0.0)
    """How many cells down and to the right the raster is moved."""

    def as_raster(self) -> Raster:
        source = self.source
        return replace(
            source,
            shape=(*self.shape, source.shape[2]),
            dtype=np.dtype("f4"),
            read=self,
            chunks=(1, 1),
            encoding=Encoding("linear"),
            alpha=False,
        )

    def __call__(self, rows: slice, columns: slice) -> np.ndarray:
        cells = Tile(rows, columns)
        return self._means(cells, map(partial(self._sums, cells), self._pieces(cells)))

    def in_memory(self, runner: Runner) -> Raster:
        """All cells, from one pass on all cores."""
        cells = Tile(slice(0, self.shape[0]), slice(0, self.shape[1]))
        parts = runner.map(
            lambda averages, piece: averages._sums(cells, piece),
            self,
            self._pieces(cells),
            description="Averaging",
            result_bytes=16 * PIECE_VALUES // int(self._area),
        )
        return array_raster(self._means(cells, parts), self.source.name)

    @property
    def _axes(self) -> list[tuple[int, int, float]]:
        return list(zip(self.source.shape, self.shape, self.shift))

    @property
    def _area(self) -> float:
        return prod(self.source.shape[:2]) / prod(self.shape)

    def _pieces(self, cells: Tile) -> list[Tile]:
        """The pixels under some cells, cut along lines that suit the raster's chunks."""
        raster, spans = self.source, []
        pixels = PIECE_VALUES // raster.shape[2]
        sides = cut([raster], pixels, most=8 * pixels).tile
        for span, side, (fine, coarse, shift) in zip((cells.rows, cells.columns), sides, self._axes):
            start = max(floor((span.start - shift) * fine / coarse), 0)
            stop = min(ceil((span.stop - shift) * fine / coarse), fine)
            lines = [start, *range(start - start % side + side, stop, side), stop]
            spans.append([slice(*ends) for ends in pairwise(lines)])
        return [Tile(*piece) for piece in product(*spans)]

    def _sums(self, cells: Tile, piece: Tile) -> tuple[Tile, np.ndarray]:
        """Those of the cells that a piece meets, and what it adds to them."""
        met, edges = [], []
        axes = (cells.rows, cells.columns), (piece.rows, piece.columns), self._axes
        for wanted, span, (fine, coarse, shift) in zip(*axes):
            start = max(floor(span.start * coarse / fine + shift), wanted.start)
            stop = min(ceil(span.stop * coarse / fine + shift), wanted.stop)
            met.append(slice(start - wanted.start, stop - wanted.start))
            edges.append((np.arange(start, stop + 1) - shift) * fine / coarse - span.start)
        pixels = self.source.read(piece.rows, piece.columns)
        planes = self.linear(pixels)[0] if self.linear else np.ascontiguousarray(pixels.transpose(2, 0, 1))
        sums = np.empty((*Tile(*met).shape, len(planes), 2))
        add_areas(planes, *edges, sums)
        return Tile(*met), sums

    def _means(self, cells: Tile, parts: Iterable[tuple[Tile, Any]]) -> np.ndarray:
        sums = np.zeros((*cells.shape, self.source.shape[2], 2))
        for met, part in parts:
            sums[met.rows, met.columns] += part
        means, areas = np.full(sums.shape[:3], np.nan, np.float32), sums[..., 1]
        return np.divide(sums[..., 0], areas, out=means, where=areas >= (LEAST_COVER - 1e-9) * self._area)


def read_padded(raster: Raster, cells: Tile) -> np.ndarray:
    """A window of a float raster that may reach beyond it, where it is NaN."""
    spans = zip((cells.rows, cells.columns), raster.shape)
    inside = Tile(*(slice(max(span.start, 0), min(span.stop, length)) for span, length in spans))
    window = np.full((*cells.shape, raster.shape[2]), np.nan, np.float32)
    place = inside.shifted(-cells.rows.start, -cells.columns.start)
    window[place.rows, place.columns] = raster.read(inside.rows, inside.columns)
    return window


def blurred(values: np.ndarray, share: float) -> np.ndarray:
    """(..., y, x, planes), each cell taking a share from those beside it that have data."""
    for axis in -3, -2:
        steps = np.nan_to_num(np.diff(values, axis=axis, prepend=np.float32("nan"), append=np.float32("nan")))
        values = values + share * np.diff(steps, axis=axis)
    return values


def read_blurred(raster: Raster, share: float, rows: slice, columns: slice) -> np.ndarray:
    wider = Tile(*(slice(span.start - 1, span.stop + 1) for span in (rows, columns)))
    return blurred(read_padded(raster, wider), share)[1:-1, 1:-1]

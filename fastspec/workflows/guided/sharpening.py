"""Filling a patch of the cube. Each pixel depends only on the cells around it, so tiles leave no seams."""

from dataclasses import dataclass

import numpy as np

from fastspec.io.raster import Raster
from fastspec.kernels.guiding import REACH, apply_maps
from fastspec.kernels.pipeline import aligned_empty
from fastspec.kernels.products import PADDING
from fastspec.kernels.simd.memory import BLOCK
from fastspec.model.predictor import Counts
from fastspec.tiles.grid import Grid, Tile, count
from fastspec.tiles.job import Patch
from fastspec.workflows.guided.cells import Linear, read_padded
from fastspec.workflows.guided.maps import Fitting

MAP_BYTES = 2 * 2**20
WINDOW_BYTES = 8 * 2**20
WORKING_BYTES = 4 * MAP_BYTES + 3 * WINDOW_BYTES
"""What a thread takes, at most, for maps, their equations, and the cells under its tile."""

type Axis = tuple[np.ndarray, np.ndarray]


def _between_cells(span: slice, fine: int, coarse: int, shift: float) -> Axis:
    """For each pixel, the centre of a cell at or before it, and the fraction of the way to the next."""
    position = ((np.arange(span.start, span.stop) + 0.5) * coarse / fine + shift - 0.5).clip(0, coarse - 1)
    cell = position.astype(np.int32)
    return cell, (position - cell).astype(np.float32)


def _whole_blocks(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, np.zeros(-len(values) % BLOCK, values.dtype)])


@dataclass(frozen=True, eq=False)
class Sharpening:
    """The function that fills a patch. It pickles, and threads can share it."""

    linear: Linear
    colours: Raster
    spectra: Raster
    """On the same grid as the colours, and in the units of the output."""
    fitting: Fitting
    shift: tuple[float, float]
    lowest: float

    def __call__(self, patch: Patch) -> Counts:
        counts = Counts()
        for piece in Grid(patch.place.shape, self._piece_shape):
            rows, columns = self._axes(piece.shifted(patch.place.rows.start, patch.place.columns.start))
            colours, spectra = self._read(patch, _cells(rows, columns))
            maps, whole = self.fitting.maps(colours, spectra)
            counts += self._apply(
                patch.pixels[piece.rows, piece.columns],
                maps,
                whole,
                (rows[0] - rows[0][0], rows[1]),
                (columns[0] - columns[0][0], columns[1]),
                patch.out[piece.rows, piece.columns],
                patch.streams,
            )
        return counts

    @property
    def _piece_shape(self) -> tuple[int, int]:
        """The most pixels whose maps stay in the cache."""
        map_bytes = 4 * (self.colours.shape[2] + 1) * count(self.spectra.shape[2], PADDING) * PADDING
        side = max(4, int((MAP_BYTES / map_bytes) ** 0.5))
        fine, coarse = self.linear.raster.shape, self.colours.shape
        return side * fine[0] // coarse[0], side * fine[1] // coarse[1]

    def _axes(self, place: Tile) -> tuple[Axis, Axis]:
        sizes = self.linear.raster.shape, self.colours.shape
        rows, columns = map(_between_cells, (place.rows, place.columns), *sizes, self.shift)
        return rows, columns

    def _read(self, patch: Patch, cells: Tile) -> list[np.ndarray]:
        """Colours and spectra. Those of the whole tile are read at once, unless they are too many."""
        rasters = self.colours, self.spectra
        if "cells" not in patch.kept:
            under = _cells(*self._axes(patch.tile))
            if 4 * under.pixels * sum(raster.shape[2] for raster in rasters) > WINDOW_BYTES:
                return [read_padded(raster, cells) for raster in rasters]
            patch.kept["cells"] = under, [read_padded(raster, under) for raster in rasters]
        under, windows = patch.kept["cells"]
        within = cells.shifted(-under.rows.start, -under.columns.start)
        return [window[within.rows, within.columns] for window in windows]

    def _apply(
        self,
        pixels: np.ndarray,
        maps: np.ndarray,
        whole: np.ndarray,
        rows: Axis,
        columns: Axis,
        out: np.ndarray,
        streams: bool,
    ) -> Counts:
        (height, width, bands), (terms, pitch) = out.shape, maps.shape[2:]
        planes, tally = self.linear(pixels)
        no_data = tally.no_data
        own_rows, own_columns = (cell + (fraction >= 0.5) for cell, fraction in (rows, columns))
        if not whole[: own_rows[-1] + 1, : own_columns[-1] + 1].all():
            np.copyto(planes[0, :, :width], np.nan, where=~whole[own_rows][:, own_columns])
            no_data = int(np.isnan(planes[0, :, :width]).sum())
        clipped = apply_maps(
            planes,
            maps,
            rows,
            tuple(map(_whole_blocks, columns)),
            self.fitting.gains,
            self.lowest,
            (out.ctypes.data, bands, width, out.itemsize, out.strides[0], out.strides[2], int(streams)),
            aligned_empty(maps.shape[1:]),
            aligned_empty((4 * terms + 2 * pitch, BLOCK)),
        )
        return Counts(height * width, no_data, tally.bright, clipped)


def _cells(rows: Axis, columns: Axis) -> Tile:
    """The cells that decide some pixels' spectra."""
    return Tile(*(slice(int(cell[0]) - REACH, int(cell[-1]) + 2 + REACH) for cell, _ in (rows, columns)))

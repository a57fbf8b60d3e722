"""One scene's estimate against its truth, a strip at a time, so that the estimated cube never exists."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.io.raster import Raster
from fastspec.metrics import METRICS, Errors, compare
from fastspec.model.predictor import Predictor
from fastspec.tiles.grid import Tile, read_with_halo
from fastspec.workflows.gather import strips
from fastspec.workflows.scenes import Scene


@dataclass(frozen=True, eq=False)
class Comparison:
    scene: Scene
    predictor: Predictor
    exposures: tuple[float, ...]
    floor: float | None
    observer: np.ndarray | None

    @cached_property
    def _exposed(self) -> list[tuple[Predictor, float]]:
        """For each exposure, the predictor of the scaled image and the factor of the truth."""
        plain = self.predictor
        # White balance undoes an exposure, and a surface's reflectance does not change with it.
        if plain.model.white_balance:
            return [(plain, 1)] * len(self.exposures)
        gains = np.ones(plain.model.channels) if plain.gains is None else plain.gains
        return [(plain if k == 1 else replace(plain, gains=gains * k), k) for k in self.exposures]

    def _strips(self, tile: Tile, maps: np.ndarray | None = None) -> Iterator[tuple[int, Errors, int]]:
        pixels, (top, left) = read_with_halo(self.scene.image, tile, self.predictor.halo)
        truth, buffer = self.scene.cube.read(tile.rows, tile.columns), None
        # A wide halo would be computed again for every strip.
        for rows in strips(tile) if self.predictor.halo <= 1 else [slice(0, tile.shape[0])]:
            buffer = np.empty(truth[rows].shape, np.float32) if buffer is None else buffer
            estimate = buffer[: rows.stop - rows.start]
            planes = None if maps is None else np.empty((len(METRICS), *estimate.shape[:2]), np.float32)
            for index, (predictor, gain) in enumerate(self._exposed):
                saturated = predictor(pixels, estimate, (top + rows.start, left)).saturated
                errors = compare(
                    truth[rows], estimate, gain=gain, floor=self.floor, observer=self.observer, maps=planes
                )
                yield index, errors, saturated
            if maps is not None:
                maps[:, rows] = planes

    def score(self, tile: Tile) -> tuple[list[Errors], int]:
        """A tile's errors at each exposure, and how many of its pixels are saturated."""
        errors, saturated = [Errors(self.predictor.size) for _ in self.exposures], 0
        for index, part, count in self._strips(tile):
            errors[index] += part
            saturated += count if index == 0 else 0
        return errors, saturated

    def error_map(self, metric: str, exposure: float) -> Raster:
        """Each pixel's error, computed as it is read."""
        read = partial(replace(self, exposures=(exposure,))._read_map, METRICS.index(metric))
        cube = self.scene.cube
        shape, linear = (*cube.shape[:2], 1), Encoding("linear")
        return Raster(
            metric, shape, np.dtype("f4"), read, cube.chunks, linear, georeference=cube.georeference
        )

    def _read_map(self, plane: int, rows: slice, columns: slice) -> np.ndarray:
        tile = Tile(rows, columns)
        maps = np.empty((len(METRICS), *tile.shape), np.float32)
        for _ in self._strips(tile, maps):
            pass
        return maps[plane, ..., None].copy()

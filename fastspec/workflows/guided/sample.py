"""A bounded sample of both sources: windows of cells, placed so that a mirror image has the same ones."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.tiles.grid import Tile
from fastspec.tiles.runner import Runner
from fastspec.workflows.guided.cells import read_padded

LATTICES = (3, 32), (12, 16)
"""Windows each way, and their side. The second is for a field that is mostly empty."""
ENOUGH_CELLS = 256


@dataclass(frozen=True, eq=False)
class Sample:
    """Both arrays are (windows down, windows across, rows, columns, planes)."""

    colours: np.ndarray
    spectra: np.ndarray
    windows: list[Tile]

    def colours_of(self, raster: Raster, runner: Runner) -> np.ndarray:
        """The same windows of another view of the image."""
        return _read(raster, self.windows, runner).reshape(self.colours.shape)

    @cached_property
    def bands(self) -> np.ndarray:
        """Which bands hold any data. Scanners and satellites blank out whole ones."""
        return np.isfinite(self.spectra).any((0, 1, 2, 3))

    @cached_property
    def known(self) -> np.ndarray:
        """The cells that have data in both."""
        bands = self.bands
        whole = np.isfinite(self.spectra).sum(-1) == bands.sum()
        return whole & np.isfinite(self.colours).all(-1) & bands.any()


def _spans(length: int, windows: int, side: int) -> list[slice]:
    if length <= windows * side:
        return [slice(0, length)]
    side += (length - side) % 2
    margin = length - side
    starts = [
        min(max((2 * i + 1) * length // (2 * windows) - side // 2, 0), margin) for i in range(windows // 2)
    ]
    starts += [margin // 2] * (windows % 2) + [margin - start for start in reversed(starts)]
    return [slice(start, start + side) for start in starts]


def _read(raster: Raster, windows: list[Tile], runner: Runner) -> np.ndarray:
    return np.array(list(runner.map(read_padded, raster, windows, description="Comparing")))


def take_sample(colours: Raster, spectra: Raster, runner: Runner) -> Sample:
    for lattice in LATTICES:
        down, across = (_spans(length, *lattice) for length in colours.shape[:2])
        windows = [Tile(*spans) for spans in product(down, across)]
        shape = len(down), len(across), *windows[0].shape, -1
        sampled = [_read(raster, windows, runner).reshape(shape) for raster in (colours, spectra)]
        sample = Sample(sampled[0], sampled[1], windows)
        if len(windows) == 1 or np.sum(sample.known & (sample.colours != 0).any(-1)) >= ENOUGH_CELLS:
            break
    if not sample.known.any():
        raise FastspecError(
            f"no place was found where both {colours.name} and the guide, {spectra.name}, have data: "
            "crop both to the field that they share"
        )
    return sample

"""Uncompressed arrays in a file, read by window.

Plain reads are used, not a memory map: mapped pages count as resident, and a file that shrinks
under a map kills the process.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastspec.io.blocks import extent
from fastspec.io.faults import require_size
from fastspec.io.location import Location
from fastspec.io.raster import Raster

_SCRATCH_BYTES = 2**22


@dataclass(frozen=True)
class FlatArray:
    """Three dimensions in C order. `axes` spells them: "yxp" by pixel, "ypx" by line, "pyx" by plane."""

    location: Location
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    axes: str

    def raster(self) -> Raster:
        end = self.offset + math.prod(self.shape) * self.dtype.itemsize
        require_size(self.location.name, end, self.location.size())
        rows, columns, planes = (self.shape[self.axes.index(axis)] for axis in "yxp")
        return Raster(
            self.location.name,
            (rows, columns, planes),
            self.dtype.newbyteorder("="),
            self.read,
            fingerprint=self.location.fingerprint,
        )

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        window = {"y": rows, "x": columns, "p": slice(0, self.shape[self.axes.index("p")])}
        outer, middle, inner = (window[axis] for axis in self.axes)
        out = np.empty((extent(outer), extent(middle), extent(inner)), self.dtype)
        line = self.shape[2] * self.dtype.itemsize
        sheet = self.shape[1] * line
        start = self.offset + outer.start * sheet + middle.start * line + inner.start * self.dtype.itemsize
        if out.size:
            with self.location.open(read_ahead=False) as file:
                if extent(inner) == self.shape[2]:
                    self._fill(file, start, sheet, out.reshape(len(out), -1).view(np.uint8))
                else:
                    for number, runs in enumerate(out):
                        self._fill(file, start + number * sheet, line, runs.view(np.uint8))
        if not self.dtype.isnative:
            out = out.byteswap(inplace=True).view(self.dtype.newbyteorder("="))
        return out.transpose([self.axes.index(axis) for axis in "yxp"])

    def _fill(self, file: Any, start: int, stride: int, runs: np.ndarray) -> None:
        """Read evenly spaced runs of bytes, with their gaps where that is cheaper than another request."""
        count, length = runs.shape
        if stride == length:
            self._read_into(file, start, runs.reshape(-1))
        elif stride - length > (2**14 if self.location.is_local else 2**20) or stride > _SCRATCH_BYTES:
            for number, run in enumerate(runs):
                self._read_into(file, start + number * stride, run)
        else:
            scratch = np.empty((min(count, _SCRATCH_BYTES // stride), stride), np.uint8)
            for first in range(0, count, len(scratch)):
                batch = runs[first : first + len(scratch)]
                span = (len(batch) - 1) * stride + length
                self._read_into(file, start + first * stride, scratch.reshape(-1)[:span])
                batch[:] = scratch[: len(batch), :length]

    def _read_into(self, file: Any, start: int, buffer: np.ndarray) -> None:
        file.seek(start)
        require_size(self.location.name, start + len(buffer), start + file.readinto(buffer.data))

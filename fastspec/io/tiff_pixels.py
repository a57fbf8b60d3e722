"""Windows of one TIFF page. tifffile parses and decodes; this finds the strips or tiles that are needed."""

import math
from itertools import product
from typing import Any

import numpy as np
import tifffile

from fastspec.errors import FastspecError
from fastspec.io.blocks import extent, overlaps
from fastspec.io.faults import DEFLATE_RATIO, require_plausible, require_size
from fastspec.io.flat import FlatArray
from fastspec.io.location import Location
from fastspec.io.raster import Raster

# The most that a byte can expand to under no compression, LZW, JPEG, Deflate, PackBits and Zstandard.
_RATIOS = {1: 1, 5: 4096, 7: 8192, 8: DEFLATE_RATIO, 32946: DEFLATE_RATIO, 32773: 128, 50000: 2**16}


def page_raster(location: Location, page: Any, size: int) -> Raster:
    """All the samples of a page or frame, as stored. `size` is the file's."""
    layout = page.keyframe
    if layout.dtype is None or layout.imagedepth != 1:
        raise FastspecError(f"{location.name} holds a volume or unusual samples: export a plain TIFF")
    segments = _Segments(location, page)
    segments.check(size)
    if layout.is_final and segments.are_contiguous():
        separate, _, height, width, together = layout.shaped
        shape, axes = (
            ((separate, height, width), "pyx") if separate > 1 else ((height, width, together), "yxp")
        )
        dtype = layout.dtype.newbyteorder(page.parent.byteorder)
        return FlatArray(location, page.dataoffsets[0], dtype, shape, axes).raster()
    shape = (layout.imagelength, layout.imagewidth, layout.samplesperpixel)
    chunks = (min(segments.height, shape[0]), min(segments.width, shape[1]))
    return Raster(location.name, shape, segments.dtype, segments.read, chunks)


class _Segments:
    """A page's strips or tiles. Nothing here needs the file to stay open."""

    def __init__(self, location: Location, page: Any) -> None:
        layout = self.layout = page.keyframe
        self.location = location
        self.offsets = np.array(page.dataoffsets, np.uint64)
        self.lengths = np.array(page.databytecounts, np.uint64)
        self.height = layout.tilelength if layout.is_tiled else layout.rowsperstrip
        self.width = layout.tilewidth if layout.is_tiled else layout.imagewidth
        self.grid = (
            layout.shaped[0],
            -(-layout.imagelength // self.height),
            -(-layout.imagewidth // self.width),
        )
        self.dtype = np.dtype(np.uint8) if layout.dtype.kind == "b" else layout.dtype
        self.decode = layout.decode
        self.jpeg = {"jpegtables": page.jpegtables, "jpegheader": layout.jpegheader}

    def check(self, size: int) -> None:
        name, layout = self.location.name, self.layout
        if min(len(self.offsets), len(self.lengths)) < math.prod(self.grid):
            raise FastspecError(
                f"{name} declares a size of {layout.imagewidth} x {layout.imagelength} pixels, in "
                f"{math.prod(self.grid)} strips or tiles, but lists {len(self.offsets)}: it is corrupt"
            )
        require_size(name, int((self.offsets + self.lengths).max()), size)
        bits = int(np.min(layout.bitspersample))
        decoded = min(self.height, layout.imagelength) * min(self.width, layout.imagewidth) * layout.shaped[4]
        if layout.compression in _RATIOS and self.lengths.any():
            require_plausible(
                name, 0 if layout.is_final else decoded * bits // 8, size, _RATIOS[layout.compression]
            )
        self.decode(None, 0)  # Raises now if the compression is not supported.

    def are_contiguous(self) -> bool:
        return bool(self.lengths.all() and (self.offsets[1:] == (self.offsets + self.lengths)[:-1]).all())

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        separate, down, across = self.grid
        out = np.empty((separate, extent(rows), extent(columns), self.layout.shaped[4]), self.dtype)
        places = {
            (plane * down + i) * across + j: ((0, y, x), (plane, out_y, out_x))
            for plane, (i, y, out_y), (j, x, out_x) in product(
                range(separate), overlaps(rows, self.height), overlaps(columns, self.width)
            )
        }
        numbers = list(places)
        offsets, lengths = self.offsets[numbers].tolist(), self.lengths[numbers].tolist()
        with self.location.open(read_ahead=False) as file, tifffile.FileHandle(file) as handle:
            for data, number in handle.read_segments(offsets, lengths, indices=numbers, buffersize=2**22):
                segment = self.decode(data, number, **self.jpeg)[0]
                source, target = places[number]
                out[target] = (
                    self.layout.nodata if segment is None else segment[source]
                )  # None: a sparse file
        return out[0] if separate == 1 else out[..., 0].transpose(1, 2, 0)

"""From a user's choices of region and storage to the layout of a cube."""

from dataclasses import dataclass
from operator import index
from typing import Any

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.destination import Layout
from fastspec.io.placement import shifted
from fastspec.io.raster import Raster
from fastspec.tiles.chunk_cache import chunk_shape, pixel_bytes
from fastspec.tiles.grid import Tile, count

CHUNK = (8, 256, 256)
STRIP_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Storage:
    """How the user wants the cube stored; `reconstruct` describes each choice."""

    dtype: Any = "float32"
    largest: float | None = None
    chunks: Any = None
    compression: str | None = None
    shards: Any = None
    zarr_format: int | None = None

    def __post_init__(self) -> None:
        if not any(
            self.dtype in (name, np.dtype(name), np.dtype(name).type) for name in ("float32", "uint16")
        ):
            raise FastspecError(f"a cube is stored as float32 or uint16, not {self.dtype!r}")
        if self.largest is not None and not (self.is_integer and 0 < self.largest < np.inf):
            raise FastspecError(
                "`largest` is a positive number that sets the range of uint16, and of no other type"
            )

    @property
    def is_integer(self) -> bool:
        return np.dtype(self.dtype).kind == "u"

    def layout(
        self, raster: Raster, region: Tile, wavelengths: Any, bands: int, step: float | None
    ) -> Layout:
        shape = (*region.shape, bands)
        shards = _three("shards", self.shards)
        # Shards are given in terms of the chunks that the user knows, so those are then left as they are.
        chunks = _three("chunks", self.chunks) or (CHUNK if shards else _default_chunks(raster, shape))
        place = shifted(raster.georeference, region.rows.start, region.columns.start)
        compression = None if str(self.compression).lower() == "none" else str(self.compression).lower()
        dtype = np.dtype(self.dtype)
        return Layout(shape, dtype, wavelengths, step, place, chunks, compression, shards, self.zarr_format)


def _three(name: str, sides: Any) -> Any:
    if sides is None:
        return None
    if np.shape(sides) != (3,) or not all(isinstance(side, int | np.integer) and side > 0 for side in sides):
        raise FastspecError(
            f"{name} are three positive whole numbers, bands, rows and columns, not {sides!r}"
        )
    return tuple(map(int, sides))


def _default_chunks(raster: Raster, shape: tuple[int, int, int]) -> tuple[int, int, int]:
    """CHUNK, with little padding, and lower where a row of chunks would need too many wide strips at once."""
    depth, rows, columns = CHUNK
    strip_rows, strip_columns = chunk_shape(raster)
    area = rows * columns
    while strip_rows < rows // 2 and rows * strip_columns * pixel_bytes(raster) > STRIP_BYTES:
        rows //= 2
    columns = area // rows
    while rows >= 2 * shape[0]:  # A thin image gets long chunks, rather than many tiny ones.
        rows, columns = rows // 2, columns * 2
    while columns >= 2 * shape[1]:
        rows, columns = rows * 2, columns // 2
    return count(shape[2], count(shape[2], depth)), min(rows, shape[0]), min(columns, shape[1])


def as_region(region: Any, raster: Raster) -> Tile:
    """Rows and columns, each a slice or a (start, stop) pair, as a window that lies within the image."""
    if 0 in raster.shape:
        raise FastspecError(f"{raster.name} has no pixels: its shape is {raster.shape}")
    try:
        rows, columns = (slice(None),) * 2 if region is None else region
        window = Tile(_span(rows, raster.shape[0]), _span(columns, raster.shape[1]))
    except TypeError, ValueError:
        raise FastspecError(
            f"the region must be rows and columns within the image's {raster.shape[0]} x {raster.shape[1]}, "
            f"each from a start to a later stop, not {region!r}"
        ) from None
    return window


def _span(span: Any, length: int) -> slice:
    span = span if isinstance(span, slice) else slice(*span)
    start, stop, step = span.indices(length)
    if step != 1 or start >= stop or any(abs(index(end or 0)) > length for end in (span.start, span.stop)):
        raise ValueError(span)
    return slice(start, stop)

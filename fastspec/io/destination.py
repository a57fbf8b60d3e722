"""What a format must do for cubes to be written in it. The suffix of the destination picks the format.

A writer only puts values and metadata in files. Locking, resuming, and moving a finished cube into
place are the same for every format, and are done in `fastspec.io.site`.
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePosixPath
from typing import Any, ClassVar, Protocol

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.raster import Georeference

FORMAT_VERSION = 1
UINT16_NO_DATA = 65535

WRITERS = {
    ".zarr": "zarr_cube.ZarrWriter",
    ".hdr": "envi_cube.EnviWriter",
    ".img": "envi_cube.EnviWriter",
    ".tif": "tiff_cube.TiffWriter",
    ".tiff": "tiff_cube.TiffWriter",
}


@dataclass(frozen=True, eq=False)
class Layout:
    """The shape and meaning of a cube that is to be written, and the user's choices of storage."""

    shape: tuple[int, int, int]
    """Rows, columns and bands."""
    dtype: np.dtype
    """float32 with NaN for no data, or uint16 with UINT16_NO_DATA."""
    wavelengths: np.ndarray | None
    """In nm. None where the planes are a camera's channels."""
    step: float | None = None
    """The value of one count of uint16."""
    georeference: Georeference | None = None
    chunks: tuple[int, int, int] = (8, 256, 256)
    """Bands, rows and columns. A format may follow this as far as it can."""
    # A writer refuses, when it is made, any of the following that its format lacks.
    compression: str | None = None
    shards: tuple[int, int, int] | None = None
    zarr_format: int | None = None
    maps: tuple[str, ...] = ()
    """Names of float32 (y, x) variables to be stored beside the spectra."""

    @property
    def no_data(self) -> float:
        return UINT16_NO_DATA if self.dtype.kind == "u" else np.nan


class Writer(Protocol):
    """Writes one cube. It pickles small, and many threads and processes write through it at once.

    A format that takes `Layout.maps` also has `write_map(name, top, left, values)`. One that is built in
    place also has `intact_blocks()`, which lets a resumed job see chunks that have gone missing.
    """

    in_place: ClassVar[bool]
    """True if the cube is a folder that opens nowhere until `finish`, on a disk or an object store.
    Otherwise it is given a local path in a scratch folder, and its `files` are moved when it is whole."""
    block: tuple[int, int]
    """The rows and columns of each write."""

    def __init__(self, path: str, layout: Layout) -> None:
        """Check that the format can hold this layout. Touch no file."""

    def start(self, attributes: dict[str, Any]) -> None:
        """Make the empty cube. Called before any write, and not again once a tile has been written."""

    def write(self, top: int, left: int, values: np.ndarray) -> None:
        """Store C-contiguous (bands, *block) values, at a multiple of `block`. May be repeated.

        Whatever overhangs the cube's edge is padding. The buffer is reused after the call.
        """

    def finish(self, attributes: dict[str, Any]) -> None:
        """Write the rest of the metadata. May be repeated. The attributes are as at `start`, plus counts."""

    @staticmethod
    def files(path: str) -> list[str]:
        """The paths that make up a cube, ending with the one that makes it open."""

    @staticmethod
    def stored_attributes(path: str) -> dict[str, Any] | None:
        """The attributes of the finished cube at a path, or None if nothing that we wrote is there."""


def writer_for(path: str) -> type[Writer]:
    """The writer that a destination's suffix asks for."""
    suffix = PurePosixPath(path).suffix.lower()
    if suffix not in WRITERS:
        raise FastspecError(
            f"the destination's suffix picks its format: end it in one of {', '.join(WRITERS)}"
        )
    module, name = WRITERS[suffix].split(".")
    return getattr(import_module(f"fastspec.io.{module}"), name)

"""The one shape in which every image and cube reaches the rest of the package."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastspec.colour.encoding import Encoding


@dataclass(frozen=True)
class Georeference:
    """Where the pixels lie on the ground."""

    crs: str | None
    """Well-known text."""
    transform: tuple[float, float, float, float, float, float]
    """GDAL's order: x of the corner, x per column, x per row, y of the corner, y per column, y per row."""


@dataclass(frozen=True, eq=False)
class Raster:
    """An upright image or cube that is read by window.

    Making one reads headers only. It pickles small, as a path and not as pixels or open files,
    unless it wraps an array that is already in memory.
    """

    name: str
    """For messages and provenance. It holds no credentials."""
    shape: tuple[int, int, int]
    """Rows, columns, and channels or bands. Alpha is not counted."""
    dtype: np.dtype
    read: Callable[[slice, slice], np.ndarray]
    """Stored values of some rows and columns, as (y, x, planes) with any strides. Safe across threads."""
    chunks: tuple[int, int] = (1, 1)
    """The rows and columns that have to be decoded together. (1, 1) where any window is cheap."""
    encoding: Encoding = field(default_factory=Encoding)
    """A cube's `white` is the stored value that stands for 1."""
    alpha: bool = False
    """Whether `read` gives one more plane, which is zero where there are no data."""
    wavelengths: np.ndarray | None = None
    """Band centres in nm, where the source is a cube that states them."""
    quantity: str | None = None
    """"reflectance" or "radiance", where the source says."""
    georeference: Georeference | None = None
    fingerprint: Callable[[], str] | None = None
    """Text that changes whenever the stored values may have."""

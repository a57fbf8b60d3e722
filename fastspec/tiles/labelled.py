"""What the dimensions and coordinates of an xarray.DataArray say about it."""

from typing import Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.io.placement import edge_and_step
from fastspec.io.raster import Georeference

CODES = "fastspec_codes"
PLANES = ("wavelength", "wavelengths", "band", "bands", "channel", "channels", "c", "rgb", "colour", "color")
ROWS = ("y", "row", "rows", "lat", "latitude", "line", "lines", "height")
COLUMNS = ("x", "column", "columns", "col", "lon", "longitude", "width")


def _named(array: Any, names: tuple[str, ...]) -> list:
    return [dimension for dimension in array.dims if str(dimension).lower() in names][:1]


def in_raster_order(array: Any) -> Any:
    """Transposed to (y, x, planes). Dimensions whose names say nothing keep their order."""
    rows, columns, planes = (_named(array, names) for names in (ROWS, COLUMNS, PLANES))
    if rows and columns:
        return array.transpose(*rows, *columns, ...)
    return array.transpose(..., *planes)


def holds_codes(array: Any) -> bool:
    """Whether these are still a file's own numbers: arithmetic keeps attrs, but drops the encoding."""
    return CODES in array.encoding


def encoding_of(array: Any) -> Encoding:
    """What `fastspec.open` noted about an image's numbers."""
    space, white = array.attrs.get("space"), array.attrs.get("white_level")
    if array.dtype.kind == "f" and not holds_codes(array):
        white = None
    if space is None and white is None:
        return Encoding()
    curve = "linear" if space is not None and array.dtype.kind == "f" else None
    return Encoding(curve, white, space=space, origin="the array's attributes")


def wavelengths_of(array: Any) -> tuple[np.ndarray | None, str | None]:
    """The band centres along the last dimension, if it has any, and their units."""
    for name, coordinate in array.coords.items():
        if str(name).lower() in PLANES[:2] and coordinate.dims == array.dims[-1:]:
            return coordinate.values, coordinate.attrs.get("units")
    return None, None


def georeference_of(array: Any) -> Georeference | None:
    """Where a (y, x, planes) array lies. Coordinates come first, since they follow a selection."""
    if "spatial_ref" not in array.coords or array.ndim != 3:
        return None
    attributes = array.coords["spatial_ref"].attrs
    if "GeoTransform" not in attributes:
        return None
    x0, dx, x_per_row, y0, y_per_column, dy = map(float, attributes["GeoTransform"].split())
    y, x = (array.coords.get(dimension) for dimension in array.dims[:2])
    if x_per_row == y_per_column == 0 and x is not None and y is not None and x.size and y.size:
        (y0, dy), (x0, dx) = edge_and_step(y.values, dy), edge_and_step(x.values, dx)
    return Georeference(attributes.get("crs_wkt"), (x0, dx, x_per_row, y0, y_per_column, dy))

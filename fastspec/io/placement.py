"""Arithmetic on georeferences."""

from typing import Any

import numpy as np

from fastspec.io.raster import Georeference


def shifted(place: Georeference | None, top: int, left: int) -> Georeference | None:
    """The georeference of a region that starts at this row and column."""
    if place is None:
        return None
    x, x_per_column, x_per_row, y, y_per_column, y_per_row = place.transform
    x, y = x + left * x_per_column + top * x_per_row, y + left * y_per_column + top * y_per_row
    return Georeference(place.crs, (x, x_per_column, x_per_row, y, y_per_column, y_per_row))


def pixel_centres(place: Georeference, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """The y of each row and the x of each column. A rotated image has neither."""
    x, x_per_column, x_per_row, y, y_per_column, y_per_row = place.transform
    if x_per_row or y_per_column:
        return {}
    return {
        "y": y + (np.arange(shape[0]) + 0.5) * y_per_row,
        "x": x + (np.arange(shape[1]) + 0.5) * x_per_column,
    }


def edge_and_step(centres: Any, step: float = 1) -> tuple[float, float]:
    """The inverse of `pixel_centres` along one axis. `step` is for an axis of one pixel."""
    first = float(centres[0])
    if centres.size > 1:
        step = (float(centres[-1]) - first) / (centres.size - 1)
    return first - step / 2, step


def cf_attributes(place: Georeference) -> dict[str, str]:
    """The attributes of a `spatial_ref` coordinate, as rioxarray writes them."""
    transform = {"GeoTransform": " ".join(repr(float(number)) for number in place.transform)}
    return transform | ({"crs_wkt": place.crs} if place.crs else {})

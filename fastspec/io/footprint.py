"""Whether two georeferenced rasters cover the same ground."""

import numpy as np

from fastspec.errors import FastspecError, needs_extra
from fastspec.io.raster import Georeference, Raster


def _matrix(place: Georeference) -> np.ndarray:
    """From (1, column, row) to (1, x, y)."""
    return np.reshape((1, 0, 0, *place.transform), (3, 3))


def _systems_differ(first: str | None, second: str | None) -> bool:
    """Formats spell one system in many ways, so only two that are both recognised can be told apart."""
    if not first or not second or first == second:
        return False
    with needs_extra("geo", "comparing georeferences"):
        from rasterio.crs import CRS

    codes = {CRS.from_user_input(text).to_authority() for text in (first, second)}
    return None not in codes and len(codes) == 2


def check_same_ground(fine: Raster, coarse: Raster) -> None:
    """If both are placed, their corners must agree to within half a pixel of the coarser."""
    if fine.georeference is None or coarse.georeference is None:
        return
    remedy = "warp both to one system and extent, as with gdalwarp -t_srs and -te"
    if _systems_differ(fine.georeference.crs, coarse.georeference.crs):
        raise FastspecError(f"{fine.name} and {coarse.name} are in different coordinate systems: {remedy}")
    corners = np.array([[1, 1, 1, 1], [0, 1, 0, 1], [0, 0, 1, 1]])
    fine_size, coarse_size = (np.array([[1], [each.shape[1]], [each.shape[0]]]) for each in (fine, coarse))
    ground = _matrix(fine.georeference) @ (corners * fine_size)
    offsets = np.linalg.solve(_matrix(coarse.georeference), ground) - corners * coarse_size
    if (apart := np.abs(offsets * np.minimum(fine_size / coarse_size, 1)).max()) > 0.501:
        raise FastspecError(
            f"{fine.name} and {coarse.name} do not show the same field: georeferences put their corners "
            f"{apart:,.1f} coarse pixels apart; {remedy}"
        )


def stretched(raster: Raster, shape: tuple[int, ...]) -> Georeference | None:
    """The georeference of another number of rows and columns on the same ground."""
    if (place := raster.georeference) is None:
        return None
    scaled = _matrix(place)[1:] * (1, raster.shape[1] / shape[1], raster.shape[0] / shape[0])
    return Georeference(place.crs, tuple(scaled.ravel().tolist()))

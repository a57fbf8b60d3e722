"""What formats say about their numbers: orientation, no-data values, scales, axes and wavelengths."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fastspec.colour.encoding import Encoding
from fastspec.errors import FastspecError
from fastspec.io.raster import Raster

WAVELENGTH_NAMES = ("wavelength", "wavelengths", "bands", "band", "wl", "wvl", "lambda", "waves")
QUANTITIES = ("reflectance", "radiance")

_AXES = {
    **dict.fromkeys(("y", "row", "rows", "line", "lines", "height", "lat", "latitude", "northing"), "y"),
    **dict.fromkeys(("x", "col", "column", "columns", "width", "lon", "longitude", "easting"), "x"),
    **dict.fromkeys(("c", "channel", "channels", "rgb", "rgba", "colour", "color", *WAVELENGTH_NAMES), "p"),
}
_NANOMETRES = {"nm": 1, "nano": 1, "um": 1e3, "µm": 1e3, "μm": 1e3, "micro": 1e3, "ang": 0.1, "mm": 1e6}


def upright(raster: Raster, orientation: int | None) -> Raster:
    """Undo an EXIF orientation, by reading the mirrored window and returning a view of it.

    A georeference places the pixels as they are stored, so a map is left alone.
    """
    if orientation not in range(2, 9) or raster.georeference:
        return raster
    height, width, planes = raster.shape
    flip_y = orientation in (3, 4, 6, 7)
    flip_x = orientation in (2, 3, 7, 8)
    turned = orientation in range(5, 9)

    def read(rows: slice, columns: slice) -> np.ndarray:
        y, x = (columns, rows) if turned else (rows, columns)
        pixels = raster.read(
            slice(height - y.stop, height - y.start) if flip_y else y,
            slice(width - x.stop, width - x.start) if flip_x else x,
        )[:: -1 if flip_y else 1, :: -1 if flip_x else 1]
        return pixels.swapaxes(0, 1) if turned else pixels

    if turned:
        return replace(raster, read=read, shape=(width, height, planes), chunks=raster.chunks[::-1])
    return replace(raster, read=read)


def with_alpha(raster: Raster, pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """What `raster` read, with an alpha plane that is also zero wherever `valid` is false."""
    planes = raster.shape[2]
    out = np.empty_like(pixels, shape=(*pixels.shape[:2], planes + 1))
    out[..., :planes] = pixels[..., :planes]
    out[..., planes] = valid & (pixels[..., planes] != 0) if raster.alpha else valid
    return out


def with_no_data(raster: Raster, marker: float | None) -> Raster:
    """Honour a no-data value.

    A marker that could be a real value, such as 0 or 255, counts only where every plane has it: pure
    red is a colour. One that could not, such as -9999, becomes NaN wherever it stands.
    """
    if marker is None or np.isnan(marker):
        return raster
    planes, is_float = raster.shape[2], raster.dtype.kind == "f"
    if not is_float and not np.iinfo(raster.dtype).min <= marker <= np.iinfo(raster.dtype).max:
        return raster
    with np.errstate(over="ignore"):
        code = raster.dtype.type(marker)
    dtype = raster.dtype if is_float else np.dtype(np.float32)

    def read_with_nan(rows: slice, columns: slice) -> np.ndarray:
        pixels = raster.read(rows, columns)
        return np.where(pixels == code, dtype.type(np.nan), pixels.astype(dtype, copy=False))

    def read_with_alpha(rows: slice, columns: slice) -> np.ndarray:
        pixels = raster.read(rows, columns)
        valid = pixels[..., 0] != code
        for plane in range(1, planes):  # Several times faster than any() along a short axis.
            valid |= pixels[..., plane] != code
        return with_alpha(raster, pixels, valid)

    if marker < 0 or (is_float and marker > 255):
        return replace(raster, read=read_with_nan, dtype=dtype)
    return replace(raster, read=read_with_alpha, alpha=True)


def with_scale(raster: Raster, scale: ArrayLike | None, offset: ArrayLike | None, origin: str) -> Raster:
    """Honour value = code * scale + offset. One scale for all planes is a white level, and costs nothing."""
    gains = np.asarray(1 if scale is None else scale, np.float64).ravel()
    offsets = np.asarray(0 if offset is None else offset, np.float64).ravel()
    planes = raster.shape[2]
    if {len(gains), len(offsets)} - {1, planes} or not (np.isfinite(gains) & (gains > 0)).all():
        raise FastspecError(f"{raster.name} has an unusable {origin}: give one above 0, or one for each band")
    if not offsets.any() and (gains == gains[0]).all():
        if scale is None:
            return raster
        return replace(raster, encoding=Encoding("linear", float(1 / gains[0]), origin=origin))

    def read(rows: slice, columns: slice) -> np.ndarray:
        values = raster.read(rows, columns).astype(np.float32)
        values[..., :planes] *= gains
        values[..., :planes] += offsets
        return values

    encoding = Encoding("linear", 1.0, origin=origin)
    return replace(raster, read=read, dtype=np.dtype(np.float32), encoding=encoding)


def with_wavelengths(raster: Raster, values: ArrayLike | None, units: str | None = None) -> Raster:
    """Attach band centres in nm. Numbers that merely count the bands are not wavelengths."""
    if values is None:
        return raster
    centres = np.asarray(values, np.float64).ravel()
    if len(centres) != raster.shape[2]:
        raise FastspecError(
            f"{raster.name} has {raster.shape[2]} bands but lists {len(centres)} wavelengths: mend the list"
        )
    units = (units or "").strip().lower()
    factor = next((factor for prefix, factor in _NANOMETRES.items() if units.startswith(prefix)), None)
    if units.startswith("wavenumber"):
        centres, factor = 1e7 / centres, 1
    elif units in ("m", "meters", "metres"):
        factor = 1e9
    elif factor is None:
        if units not in ("", "unknown") or (centres.min() < 100 and (centres % 1 == 0).all()):
            return raster
        factor = 1e3 if centres.max() < 100 else 1
    return replace(raster, wavelengths=np.round(centres * factor, 6))


def axis_roles(name: str, shape: Sequence[int], dimensions: Sequence[str | None] | None) -> str:
    """A letter for each axis: "y", "x", "p" for planes, or "-" for a further axis of length 1.

    Axes without a known name take the roles that are left, in the order rows, columns, planes.
    """
    roles = [_AXES.get(str(dimension).lower(), "-") for dimension in dimensions or [None] * len(shape)]
    missing = [role for role in "yxp" if role not in roles]
    free = [axis for axis, role in enumerate(roles) if role == "-"]
    is_depth = [str(dimension).lower() in ("t", "time", "z") for dimension in dimensions or roles]
    free = [axis for axis in free if not is_depth[axis]]
    while len(free) > len(missing) and (single := [axis for axis in free if shape[axis] == 1]):
        free.remove(single[0])
    for axis, role in zip(free, missing):
        roles[axis] = role
    is_stack = any(role == "-" and length != 1 for role, length in zip(roles, shape))
    if is_stack or sorted(role for role in roles if role != "-") != ["p", "x", "y"]:
        named = f" {tuple(dimensions)}" if dimensions else ""
        raise FastspecError(
            f"{name} has shape {tuple(shape)}{named}, but one image or cube is needed, with rows, columns "
            "and channels or bands: a greyscale image holds no colour, and a stack must be split into frames"
        )
    return "".join(roles)

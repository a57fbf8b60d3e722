"""Spectra as an sRGB picture."""

import os
from functools import cache
from typing import Any

import numpy as np

from fastspec.colour.cameras import camera_response, xyz_to_srgb
from fastspec.colour.catalogue import colour_science
from fastspec.colour.encoding import linear_to_srgb
from fastspec.colour.lights import light_spectrum
from fastspec.colour.wavelengths import span
from fastspec.errors import FastspecError
from fastspec.io.picture_file import PICTURE_FORMATS, picture_path, write_picture
from fastspec.workflows.cubes import positive
from fastspec.workflows.preview import Preview, shrink
from fastspec.workflows.spectra import Spectra, open_spectra

MOST_WHOLE_PIXELS = 2**25
PREVIEW_SIZE = 2048
_SEEN = 380, 780
_NEEDED = 440, 650
"""Bands that do not reach this far leave out a primary."""
_LEVELS = 2**16 - 1


def render(
    src: Any,
    dst: str | os.PathLike[str] | None = None,
    model: Any = None,
    *,
    light: Any = None,
    adapt: bool = False,
    band: float | None = None,
    exposure: float = 1,
    size: int | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> np.ndarray:
    """A cube, or an image through a model, as 8-bit sRGB: (y, x, 3), with alpha if some pixels have no data.

    Args:
        src: A cube or an image, as a path or an array.
        dst: A .png, .jpg or .tif file to write as well.
        model: For an image. By default, the one that ships for sRGB.
        light: What reflectances are lit by. By default D65.
        adapt: Show the scene as an eye that is used to the light sees it, with white as white.
            Otherwise the picture takes on the light's colour.
        band: Show this wavelength alone, in nm, as grey.
        exposure: A factor on the light. Radiance is first scaled so that its brightest 1% is white.
        size: The most pixels on the longer side. By default all of them, or 2048 beyond 33 megapixels.
        overwrite: Replace `dst` if it exists.
        reading: `wavelengths`, `scale` and `quantity` for a cube; `encoding`, `white_level` and `gains`
            for an image; `threads`, `memory` and `progress`.
    """
    path = None if dst is None else picture_path(dst, PICTURE_FORMATS, overwrite, [src])
    exposure = positive(exposure, "the exposure")
    if band is not None and (light is not None or adapt or np.size(band) != 1):
        raise FastspecError("a band is one wavelength, shown as it is: give either it or a light")
    spectra = open_spectra(src, model, **reading)
    raster = spectra.through(srgb_matrix(spectra, light, adapt)) if band is None else spectra.bands(band)
    if size is None:
        rows, columns, _ = raster.shape
        size = max(rows, columns, 1) if rows * columns <= MOST_WHOLE_PIXELS else PREVIEW_SIZE
    picture = to_picture(shrink(raster, size, spectra.runner), spectra.has_white, exposure)
    if path is not None:
        write_picture(path, picture, overwrite)
    return picture


def covers_colour(wavelengths: np.ndarray) -> bool:
    """Whether these bands say what colour a spectrum has."""
    seen = wavelengths[(wavelengths >= _SEEN[0]) & (wavelengths <= _SEEN[1])]
    return len(seen) >= 3 and seen.min() <= _NEEDED[0] and seen.max() >= _NEEDED[1]


def srgb_matrix(spectra: Spectra, light: Any = None, adapt: bool = False) -> np.ndarray:
    """The (bands, 3) matrix to linear sRGB. A flat spectrum of 1 gets a luminance of 1."""
    wavelengths = spectra.wavelengths
    if not covers_colour(wavelengths):
        raise FastspecError(
            f"{spectra.raster.name} has {len(wavelengths)} bands from {span(wavelengths)}, but colour "
            f"needs three or more across {_NEEDED[0]} to {_NEEDED[1]} nm: show one band with --band"
        )
    seen = (wavelengths >= _SEEN[0]) & (wavelengths <= _SEEN[1])
    if spectra.quantity == "radiance":
        if light is not None or adapt:
            raise FastspecError(f"{spectra.raster.name} gives radiance, which is lit already: give no light")
    elif isinstance(light, np.ndarray | list | tuple):
        light = light_spectrum(light, wavelengths)[seen]
    elif light is None:
        light = "D65"
    xyz = camera_response("cie1931", wavelengths[seen], light)
    if adapt:
        daylight = camera_response("cie1931", wavelengths[seen], "D65").sum(0)
        von_kries = colour_science().adaptation.matrix_chromatic_adaptation_VonKries
        xyz = xyz @ von_kries(xyz.sum(0), daylight, "Bradford").T
    matrix = np.zeros((len(wavelengths), 3))
    matrix[seen] = xyz @ xyz_to_srgb(wavelengths[seen]).T
    return matrix


def brightest(values: np.ndarray, percent: float = 99) -> float:
    """The level that all but the brightest pixels of (y, x, planes) lie under, or 1 if there is none."""
    stride = max(1, round((values[..., 0].size / 2**18) ** 0.5))
    peaks = values[::stride, ::stride].max(2)
    peaks = peaks[np.isfinite(peaks) & (peaks > 0)]
    return float(np.percentile(peaks, percent)) if peaks.size else 1.0


@cache
def _codes() -> np.ndarray:
    return np.rint(255 * linear_to_srgb(np.linspace(0, 1, _LEVELS + 1))).astype(np.uint8)


def to_picture(preview: Preview, has_white: bool = True, exposure: float = 1) -> np.ndarray:
    """Linear colours or greys as sRGB codes, with alpha if there are pixels with no data."""
    values = preview.values
    gain = np.float32(_LEVELS * exposure / (1 if has_white else brightest(values)))
    picture, known = np.empty((*values.shape[:2], 3), np.uint8), np.empty(values.shape[:2], bool)
    step = max(1, 2**16 // values.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        for top in range(0, len(values), step):
            rows = slice(top, top + step)
            known[rows] = np.isfinite(values[rows] @ np.ones(values.shape[2], np.float32))
            levels = np.fmin(np.fmax(values[rows] * gain + 0.5, 0), _LEVELS)
            picture[rows] = _codes().take(levels.astype(np.uint16))
    return picture if known.all() else np.dstack([picture, known * np.uint8(255)])

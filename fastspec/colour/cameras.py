"""Cameras and CIE observers, as matrices from spectra to channels."""

import os
from typing import Any

import numpy as np

from fastspec.colour.catalogue import colour_science, find_name, plain, unknown_name
from fastspec.colour.lights import light_spectrum
from fastspec.colour.tables import CHANNEL_NAMES, Table, as_table, is_file, read_table
from fastspec.colour.wavelengths import as_wavelengths, band_widths, interpolation_matrix
from fastspec.errors import FastspecError

XYZ_TO_SRGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])
"""IEC 61966-2-1."""

_OBSERVED, _LIT = (360, 830), (380, 780)
"""Where the observers are tabulated, and where lights are too. The eye sees nothing of bands beyond."""

_OBSERVERS = {
    "cie1931": "CIE 1931 2 Degree Standard Observer",
    "cie1964": "CIE 1964 10 Degree Standard Observer",
    "cie2015-2": "CIE 2015 2 Degree Standard Observer",
    "cie2015-10": "CIE 2015 10 Degree Standard Observer",
}
_SHORT_NAMES = _OBSERVERS | {
    "xyz": _OBSERVERS["cie1931"],
    "Nikon 5100": "Nikon 5100 (NPL)",
    "Nikon D5100": "Nikon 5100 (NPL)",
    "Sigma SD Merrill": "Sigma SDMerill (NPL)",
    "Sigma SDMerill": "Sigma SDMerill (NPL)",
}


def _is_name(camera: Any) -> bool:
    return isinstance(camera, str) and not is_file(camera)


def _full_name(name: str) -> str:
    return _SHORT_NAMES.get(find_name(name, _SHORT_NAMES) or "", name)


def camera_space(camera: Any) -> str:
    """What a camera's channels are: "srgb", "xyz", or "camera" for a sensor's own."""
    if not _is_name(camera):
        return "camera"
    if plain(camera) == "srgb":
        return "srgb"
    return "xyz" if find_name(_full_name(camera), _OBSERVERS.values()) else "camera"


def camera_response(camera: Any, wavelengths: Any, light: Any = None) -> np.ndarray:
    """The (bands, channels) matrix with which `spectra @ matrix` is what a camera sees under a light.

    A flat reflectance of 1 gives Y = 1 for observers and "srgb", and a largest channel of 1 for other
    cameras. An array keeps its own scale. With no light, "srgb" takes D65 and the others take none.
    """
    wavelengths, space = as_wavelengths(wavelengths), camera_space(camera)
    lowest, highest = _OBSERVED if light is None and space == "xyz" else _LIT
    if space != "camera" and 0 < (seen := (lowest <= wavelengths) & (wavelengths <= highest)).sum() < len(
        seen
    ):
        response = np.zeros((len(seen), 3))
        is_array = isinstance(light, np.ndarray | list | tuple)
        lit = light_spectrum(light, wavelengths)[seen] if is_array else light
        response[seen] = camera_response(camera, wavelengths[seen], lit)
        return response
    if space == "srgb":
        xyz = camera_response("cie1931", wavelengths, "D65" if light is None else light)
        return xyz @ xyz_to_srgb(wavelengths).T
    power = np.ones(len(wavelengths)) if light is None else light_spectrum(light, wavelengths)
    sensitivities = _tabulated(camera, wavelengths)
    if sensitivities is None:
        return _checked(np.array(camera, np.float64), wavelengths) * power[:, None]
    widths = band_widths(wavelengths)
    response = _checked(sensitivities, wavelengths) * (power * (widths / widths[0]))[:, None]
    white = response[:, 1].sum() if space == "xyz" else response.sum(0).max()
    if not white > 0:
        raise FastspecError("the camera sees nothing under this light at these wavelengths")
    return response / white


def xyz_to_srgb(wavelengths: Any) -> np.ndarray:
    """The sRGB matrix, with its white moved to D65 as these bands sample it, so that greys stay grey."""
    white = camera_response("cie1931", wavelengths, "D65").sum(0) @ XYZ_TO_SRGB.T
    if white.min() < 0.5:
        raise FastspecError("sRGB needs bands across the visible range, such as 400 to 700 nm")
    return XYZ_TO_SRGB / white[:, None]


def _tabulated(camera: Any, wavelengths: np.ndarray) -> np.ndarray | None:
    """(bands, channels) sensitivities of anything that knows its own wavelengths."""
    if _is_name(camera):
        colour = colour_science()
        known = dict(colour.MSDS_CAMERA_SENSITIVITIES.items()) | dict(colour.MSDS_CMFS.items())
        name = find_name(_full_name(camera), [name for name in known if " " in name])
        if name is None:
            remedy = "give srgb, cie1931, cie1964, 'Nikon D5100', or a file of sensitivities"
            raise unknown_name("camera", camera, ["srgb", *_SHORT_NAMES, *known], remedy)
        return interpolation_matrix(known[name].wavelengths, wavelengths, name).T @ known[name].values
    if isinstance(camera, str | os.PathLike):
        return _red_first(read_table(camera)).at(wavelengths, str(camera)).T
    table = as_table(camera)
    return None if table is None else table.at(wavelengths, "the camera").T


def _red_first(table: Table) -> Table:
    """Columns that are named for red, green and blue, in the order in which images hold them."""
    names = [plain(name) for name in table.names]
    for wanted in CHANNEL_NAMES:
        if sorted(names) == sorted(wanted):
            return Table(table.wavelengths, table.values[[names.index(n) for n in wanted]], wanted)
    return table


def _checked(sensitivities: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    if sensitivities.ndim != 2 or len(sensitivities) != len(wavelengths) or not sensitivities.size:
        raise FastspecError(
            f"a camera given as an array must be (bands, channels) with {len(wavelengths)} bands, "
            f"but its shape is {sensitivities.shape}"
        )
    if not np.isfinite(sensitivities).all() or not sensitivities.any():
        raise FastspecError("a camera's sensitivities must be finite, and not all zero")
    return sensitivities

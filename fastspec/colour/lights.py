"""Lights, from a name, a colour temperature, a file or an array."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from fastspec.colour.catalogue import colour_science, find_name, plain, unknown_name
from fastspec.colour.tables import Table, as_table, is_file, read_table
from fastspec.colour.wavelengths import WIDEST, as_wavelengths, interpolation_matrix
from fastspec.errors import FastspecError

_TEMPERATURE = re.compile(r"(daylight|blackbody)?(\d{3,6})k?")
_SMOOTH = re.compile(r"[ABCE]|I?D\d\d")


def named_lights() -> dict[str, Any]:
    """The CIE illuminants and measured lamps that colour-science carries."""
    colour = colour_science()
    return dict(colour.SDS_ILLUMINANTS.items()) | dict(colour.SDS_LIGHT_SOURCES.items())


def _known_name(light: str) -> str:
    lights = named_lights()
    name = find_name(light, lights) or find_name(re.sub(r"^f(?=\d)", "fl", plain(light)), lights)
    if name is None:
        remedy = "give a name such as D65, A or FL2, a temperature such as 3200K, or a file"
        raise unknown_name("light", light, lights, remedy)
    return name


def light_name(light: Any) -> str:
    """What to call a light in a model's or a cube's record."""
    if not isinstance(light, str | os.PathLike):
        return "custom"
    if is_file(light):
        return Path(light).name
    if found := _TEMPERATURE.fullmatch(plain(str(light))):
        return f"{found[1] or 'blackbody'} {found[2]}K"
    return _known_name(str(light))


def light_spectrum(light: Any, wavelengths: Any) -> np.ndarray:
    """A light's power at each wavelength.

    Smooth named lights are 1 at 560 nm and named lamps peak at 1. Files and arrays keep their own scale.
    """
    wavelengths = as_wavelengths(wavelengths)
    if isinstance(light, str | os.PathLike):
        power = (
            _only_light(read_table(light), light, wavelengths)
            if is_file(light)
            else _named(light, wavelengths)
        )
    elif (table := as_table(light)) is not None:
        power = _only_light(table, "the light", wavelengths)
    else:
        power = np.array(light, np.float64)
    if power.shape != wavelengths.shape:
        raise FastspecError(
            f"a light given as an array needs one value for each of the {len(wavelengths)} bands, "
            f"but its shape is {power.shape}"
        )
    # Measured lights dip just below zero where they are dark.
    if not (np.isfinite(power).all() and power.max() > 0 and power.min() > -0.05 * power.max()):
        raise FastspecError("a light's power must be finite, not negative, and above zero in some band")
    return np.maximum(power, 0)


def _only_light(table: Table, source: Any, wavelengths: np.ndarray) -> np.ndarray:
    if len(table.values) > 1:
        example = f", as in {source}:{table.names[0]}" if table.names else ""
        raise FastspecError(f"{source} holds {len(table.values)} spectra: choose one light{example}")
    # Lamps have narrow lines, which sampling would miss or magnify.
    return table.at(wavelengths, str(source), narrow=WIDEST)[0]


def _named(light: Any, wavelengths: np.ndarray) -> np.ndarray:
    if found := _TEMPERATURE.fullmatch(plain(light)):
        return (daylight if found[1] == "daylight" else black_body)(float(found[2]), wavelengths)
    name = _known_name(light)
    spectrum = named_lights()[name]
    if _SMOOTH.fullmatch(name):
        return _sampled(spectrum, wavelengths, f"the light {name}")
    lamp = Table(spectrum.wavelengths, spectrum.values[None] / spectrum.values.max(), (name,))
    return _only_light(lamp, f"the light {name}", wavelengths)


def _sampled(spectrum: Any, wavelengths: np.ndarray, what: str) -> np.ndarray:
    power = spectrum.values @ interpolation_matrix(spectrum.wavelengths, wavelengths, what)
    return power / np.interp(560, spectrum.wavelengths, spectrum.values)


def black_body(kelvin: float, wavelengths: np.ndarray) -> np.ndarray:
    """Planck's law, relative to 560 nm."""
    if not 1000 <= kelvin <= 100_000:
        raise FastspecError(f"a black body's temperature must be 1000 to 100000 K, not {kelvin:g}")
    second_constant = 1.4388e7 / kelvin
    return (
        (560 / wavelengths) ** 5 * np.expm1(second_constant / 560) / np.expm1(second_constant / wavelengths)
    )


def daylight(kelvin: float, wavelengths: np.ndarray) -> np.ndarray:
    """The CIE daylight of a correlated colour temperature, relative to 560 nm."""
    if not 4000 <= kelvin <= 25_000:
        raise FastspecError(f"CIE daylight is defined from 4000 to 25000 K, not at {kelvin:g}")
    colour = colour_science()
    spectrum = colour.sd_CIE_illuminant_D_series(colour.temperature.CCT_to_xy_CIE_D(kelvin))
    return _sampled(spectrum, wavelengths, "CIE daylight")

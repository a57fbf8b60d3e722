"""Measured reflectances that need no download, all as colour-science (BSD-3-Clause) carries them.

- 190 training patches of rawtoaces, from the Academy of Motion Picture Arts and Sciences.
- 99 test colour samples of CIE 224:2017.
- The 24-patch ColorChecker, as averaged by BabelColor and as measured by N. Ohta.
"""

from typing import Any

import numpy as np

from fastspec.colour.catalogue import colour_science
from fastspec.colour.tables import Table
from fastspec.colour.wavelengths import interpolation_matrix

BUILTIN = "builtin"
"""The name that stands for these reflectances wherever a table of spectra is taken."""


def _chart(name: str) -> Table:
    patches = colour_science().SDS_COLOURCHECKERS[name]
    spectra = list(patches.values())
    return Table(spectra[0].wavelengths, np.array([patch.values for patch in spectra]), tuple(patches))


def colorchecker_table() -> Table:
    """The 24 patches, row by row from dark skin to black, at 380 to 730 nm."""
    return _chart("BabelColor Average")


def colorchecker(wavelengths: Any) -> np.ndarray:
    """The (24, bands) reflectances of a ColorChecker, row by row from dark skin to black."""
    return colorchecker_table().at(wavelengths, "the ColorChecker's reflectances")


def builtin_reflectances(wavelengths: Any) -> np.ndarray:
    """All the reflectances as (n, bands). BabelColor's chart is left out past 730 nm, where it ends."""
    colour = colour_science()
    sets = [
        colour.characterisation.read_training_data_rawtoaces_v1(),
        colour.quality.cfi2017.load_TCS_CIE2017(colour.SpectralShape(380, 780, 5)),
    ]
    matrix = interpolation_matrix(sets[0].wavelengths, wavelengths, "the built-in reflectances")
    spectra = [each.values.T @ matrix for each in sets] + [_chart("ColorChecker N Ohta").values @ matrix]
    if np.max(wavelengths) <= colorchecker_table().wavelengths[-1]:
        spectra.append(colorchecker(wavelengths))
    return np.concatenate(spectra)

"""What ENVI and TIFF output share: one uncompressed file, in which every block has a fixed place.

Blocks can then be written in any order, by any process, and again after a kill.
"""

import json
from typing import Any

from fastspec.errors import FastspecError
from fastspec.io.destination import UINT16_NO_DATA, Layout


def require_plain(layout: Layout, kind: str) -> None:
    """Refuse the choices of storage that only Zarr offers."""
    choices = {
        "compression": layout.compression not in (None, "none"),
        "shards": layout.shards,
        "a Zarr format": layout.zarr_format,
        "maps beside the spectra": layout.maps,
        "zero pixels": 0 in layout.shape,
    }
    for choice, is_chosen in choices.items():
        if is_chosen:
            raise FastspecError(f"{kind} output cannot have {choice}: write a .zarr cube instead")


def no_data_text(layout: Layout) -> str:
    return "nan" if layout.dtype.kind == "f" else str(UINT16_NO_DATA)


def band_names(layout: Layout) -> list[str]:
    if layout.wavelengths is None:
        return [f"channel {number + 1}" for number in range(layout.shape[2])]
    return [f"{wavelength:g} nm" for wavelength in layout.wavelengths]


def readable(value: Any) -> str:
    """An attribute as one line of printable text."""
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)

"""Writing ENVI: a band-sequential file, and last the header that makes it open."""

import json
import math
import re
import tempfile
import textwrap
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, unquote

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.conventions import QUANTITIES
from fastspec.io.destination import Layout
from fastspec.io.envi import DATA_TYPES, header_georeference, placement_lines, read_header
from fastspec.io.geotiff import write_placed_pixel
from fastspec.io.location import Location
from fastspec.io.raster import Georeference
from fastspec.io.single_file import band_names, no_data_text, readable, require_plain

_ATTRIBUTES = "fastspec attributes"
_WIDEST_BLOCK = 8192
_BLOCK_PIXELS = 2**16


class EnviWriter:
    """See `destination.Writer`."""

    in_place: ClassVar[bool] = False

    def __init__(self, path: str, layout: Layout) -> None:
        require_plain(layout, "ENVI")
        self.layout = layout
        self.data, self.header = map(Path, self.files(path))
        self.placement = _placement(layout.georeference) if layout.georeference else []
        # Wide blocks make long writes; a power of two of rows lines up with the source's chunks.
        columns = math.ceil(layout.shape[1] / math.ceil(layout.shape[1] / _WIDEST_BLOCK))
        self.block = min(layout.shape[0], 2 ** int(math.log2(_BLOCK_PIXELS / columns))), columns

    def start(self, attributes: dict[str, Any]) -> None:
        self.header.unlink(missing_ok=True)
        with self.data.open("wb") as file:
            file.truncate(math.prod(self.layout.shape) * self.layout.dtype.itemsize)

    def write(self, top: int, left: int, values: np.ndarray) -> None:
        height, width, _ = self.layout.shape
        inside = values[:, : height - top, : width - left].astype(values.dtype.newbyteorder("<"), copy=False)
        with self.data.open("r+b") as file:
            for band, plane in enumerate(inside):
                for row, run in enumerate([plane] if values.shape[2] == width else plane):
                    file.seek(((band * height + top + row) * width + left) * values.itemsize)
                    file.write(run.data)

    def finish(self, attributes: dict[str, Any]) -> None:
        lines = ["ENVI", *_layout_lines(self.layout), *self.placement, *_provenance_lines(attributes)]
        self.header.write_text("\n".join(lines) + "\n", encoding="ascii")

    @staticmethod
    def files(path: str) -> list[str]:
        stem, suffix = path[:-4], path[-4:]
        return [f"{stem}.img", path] if suffix.lower() == ".hdr" else [path, f"{stem}.hdr"]

    @staticmethod
    def stored_attributes(path: str) -> dict[str, Any] | None:
        data, header = map(Path, EnviWriter.files(path))
        if not (data.is_file() and header.is_file()):
            return None
        found = re.search(
            rf"^{_ATTRIBUTES} = {{(.*?)}}", header.read_text("latin-1"), re.MULTILINE | re.DOTALL
        )
        return json.loads(unquote("".join(found[1].split()))) if found else None


def _layout_lines(layout: Layout) -> list[str]:
    lines, samples, bands = layout.shape
    fields = {
        "samples": samples,
        "lines": lines,
        "bands": bands,
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": next(code for code, kind in DATA_TYPES.items() if layout.dtype == kind),
        "interleave": "bsq",
        "byte order": 0,
        "data ignore value": no_data_text(layout),
        "band names": _listed(band_names(layout)),
    }
    if layout.wavelengths is not None:
        fields |= {"wavelength units": "Nanometers", "wavelength": _listed(layout.wavelengths.tolist())}
    if layout.step is not None:  # Spectral Python applies only the first of these, and GDAL only the second.
        fields |= {
            "reflectance scale factor": 1 / layout.step,
            "data gain values": _listed([layout.step] * bands),
        }
    return [f"{key} = {value}" for key, value in fields.items()]


def _listed(values: list) -> str:
    return "{\n " + ",\n ".join(map(str, values)) + "}"


def _provenance_lines(attributes: dict[str, Any]) -> list[str]:
    """ENVI has no escapes, so the description loses what could end it, and an encoded copy loses nothing."""
    summary = "; ".join(
        f"{key}: {readable(value)}" for key, value in attributes.items() if isinstance(value, str)
    )
    description = re.sub(r"[^ -~]|[{}=;]", "_", summary.replace("; ", ", "))
    lines = [
        "description = {\n " + "\n ".join(textwrap.wrap(f"Estimated by fastspec. {description}", 100)) + "}",
        f"{_ATTRIBUTES} = {{\n " + "\n ".join(re.findall(".{1,100}", quote(json.dumps(attributes)))) + "}",
    ]
    if attributes.get("quantity") in QUANTITIES:
        lines.append(f"quantity = {attributes['quantity']}")
    return lines


def _placement(georeference: Georeference) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_placed_pixel(Path(folder, "pixel.img"), "ENVI", georeference)
        header = read_header(Location.of(Path(folder, "pixel.hdr")))
    kept = header_georeference(header)
    tolerance = 1e-6 * np.abs(georeference.transform[1:3]).max()
    if kept and not np.allclose(kept.transform, georeference.transform, rtol=1e-12, atol=tolerance):
        raise FastspecError("ENVI cannot describe the source's sheared map grid: write .tif or .zarr instead")
    return placement_lines(header)

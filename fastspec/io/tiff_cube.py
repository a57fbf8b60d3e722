"""Writing a tiled BigTIFF with one plane for each band, and GDAL's tags for what the numbers are."""

import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, ClassVar
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import tifffile

from fastspec.errors import FastspecError
from fastspec.io.destination import Layout
from fastspec.io.geotiff import gdal_items, write_placed_pixel
from fastspec.io.raster import Georeference
from fastspec.io.single_file import band_names, no_data_text, readable, require_plain

_SIGNATURE = b"II+\0\x08\0\0\0"
"""Until the cube is whole, the offset of its first tile stands here instead, so that nothing opens it."""
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_ATTRIBUTES = "fastspec_attributes"
_MOST_TILES = 2**22  # Every reader loads the whole table of tiles.


class TiffWriter:
    """See `destination.Writer`."""

    in_place: ClassVar[bool] = False

    def __init__(self, path: str, layout: Layout) -> None:
        require_plain(layout, "TIFF")
        self.path, self.layout = Path(path), layout
        rows, columns = (16 * math.ceil(min(pair) / 16) for pair in zip(layout.chunks[1:], layout.shape))
        self.block = rows, columns
        self.down, self.across = math.ceil(layout.shape[0] / rows), math.ceil(layout.shape[1] / columns)
        if self.down * self.across * layout.shape[2] > _MOST_TILES:
            raise FastspecError(
                f"this cube would have over {_MOST_TILES} TIFF tiles: choose larger chunks, or write .zarr"
            )
        self.geo_tags = _geo_tags(layout.georeference) if layout.georeference else []

    def start(self, attributes: dict[str, Any]) -> None:
        rows, columns, bands = self.layout.shape
        gdal_tags = [
            (_GDAL_METADATA, "s", 0, "<GDALMetadata/>"),
            (_GDAL_NODATA, "s", 0, no_data_text(self.layout)),
        ]
        extra_tags: list[Any] = [(*tag, True) for tag in (*self.geo_tags, *gdal_tags)]
        tifffile.imwrite(
            self.path,
            shape=(bands, rows, columns) if bands > 1 else (rows, columns),
            dtype=self.layout.dtype,
            bigtiff=True,
            byteorder="<",
            photometric="minisblack",
            planarconfig="separate" if bands > 1 else None,
            tile=self.block,
            metadata=None,
            software="fastspec",
            extratags=extra_tags,
        )
        with self.path.open("r+b") as file:
            offset = _first_tile(file)
            file.seek(0)
            file.write(offset.to_bytes(len(_SIGNATURE), "little"))

    def write(self, top: int, left: int, values: np.ndarray) -> None:
        number = top // self.block[0] * self.across + left // self.block[1]
        inside = values[:, : self.layout.shape[0] - top, : self.layout.shape[1] - left]
        if inside.shape != values.shape:  # The padding may be any old memory, which must not reach a file.
            values = np.pad(inside, [(0, whole - part) for whole, part in zip(values.shape, inside.shape)])
        with self.path.open("r+b") as file:
            first = _first_tile(file)
            for band, tile in enumerate(values.astype(values.dtype.newbyteorder("<"), copy=False)):
                file.seek(first + (band * self.down * self.across + number) * tile.nbytes)
                file.write(tile.data)

    def finish(self, attributes: dict[str, Any]) -> None:
        with self.path.open("r+b") as file:
            file.write(_SIGNATURE)
        with tifffile.TiffFile(self.path, mode="r+") as tiff:
            tiff.pages.first.tags[_GDAL_METADATA].overwrite(
                _gdal_metadata(self.layout, attributes), erase=False
            )

    @staticmethod
    def files(path: str) -> list[str]:
        return [path]

    @staticmethod
    def stored_attributes(path: str) -> dict[str, Any] | None:
        try:
            with tifffile.TiffFile(path) as tiff:
                return json.loads(
                    gdal_items(tiff.pages.first.tags.valueof(_GDAL_METADATA))[_ATTRIBUTES][None]
                )
        except Exception:  # Whatever cannot be read as our cube is somebody else's file.
            return None


def _first_tile(file: BinaryIO) -> int:
    start = file.read(len(_SIGNATURE))
    if start != _SIGNATURE:
        return int.from_bytes(start, "little")
    with tifffile.TiffFile(file, offset=0) as tiff:
        return tiff.pages.first.dataoffsets[0]


def _geo_tags(georeference: Georeference) -> list[tuple]:
    with tempfile.TemporaryDirectory() as folder:
        write_placed_pixel(Path(folder, "pixel.tif"), "GTiff", georeference)
        with tifffile.TiffFile(Path(folder, "pixel.tif")) as tiff:
            return [tag.astuple()[:4] for tag in tiff.pages.first.tags if tag.code in _GEO_TAGS]


def _gdal_metadata(layout: Layout, attributes: dict[str, Any]) -> bytes:
    root = ElementTree.Element("GDALMetadata")
    whole: list[tuple[str, str, dict[str, str]]] = [
        (key, readable(value), {}) for key, value in attributes.items()
    ]
    for name, text, place in (*whole, (_ATTRIBUTES, json.dumps(attributes), {}), *_band_items(layout)):
        ElementTree.SubElement(root, "Item", {"name": name, **place}).text = escape(
            text
        )  # GDAL unescapes twice.
    return ElementTree.tostring(root, encoding="us-ascii")


def _band_items(layout: Layout) -> Iterator[tuple[str, str, dict[str, str]]]:
    for band, name in enumerate(band_names(layout)):
        sample = {"sample": str(band)}
        yield "DESCRIPTION", name, sample | {"role": "description"}
        if layout.step is not None:
            yield "SCALE", str(layout.step), sample | {"role": "scale"}
            yield "OFFSET", "0", sample | {"role": "offset"}
        if layout.wavelengths is not None:
            yield "wavelength", str(layout.wavelengths[band]), sample
            yield "wavelength_units", "Nanometers", sample
            yield (
                "CENTRAL_WAVELENGTH_UM",
                f"{layout.wavelengths[band] / 1e3:.9g}",
                sample | {"domain": "IMAGERY"},
            )

"""What GDAL adds to a TIFF: a georeference, a no-data value, and metadata for each band."""

import re
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import unescape

import numpy as np

from fastspec.errors import needs_extra
from fastspec.io.conventions import QUANTITIES, with_no_data, with_scale, with_wavelengths
from fastspec.io.location import Location
from fastspec.io.raster import Georeference, Raster

_PLACEMENT_TAGS = ("ModelTiepointTag", "ModelTransformationTag")
_WORLD_FILES = (".tfw", ".tifw", ".wld")
_DESCRIBED_WAVELENGTH = re.compile(r"(\d+(?:\.\d+)?) ?(nm|nanomet|um|µm|micromet)", re.IGNORECASE)

Items = dict[str, dict[int | None, str]]
"""Values by lower-case name, then by band; None stands for the whole file."""


def with_georeference(raster: Raster, location: Location, page: Any) -> Raster:
    has_tags = any(tag in page.tags for tag in _PLACEMENT_TAGS)
    if has_tags or (location.is_local and any(location.sibling(each).is_file() for each in _WORLD_FILES)):
        return replace(raster, georeference=gdal_georeference(location, "GTiff"))
    return raster


def gdal_georeference(location: Location, driver: str) -> Georeference | None:
    """Where GDAL places a file."""
    with needs_extra("geo", "keeping a georeference"):
        import rasterio

    def open_remote(path: str, mode: str = "rb") -> Any:
        if path != "remote":
            raise FileNotFoundError(path)
        return location.open()

    source, opener = (Path(location.address), None) if location.is_local else ("remote", open_remote)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(source, driver=driver, opener=opener) as dataset:
            crs, transform = dataset.crs, dataset.transform
    if not crs and transform.is_identity:
        return None
    return Georeference(crs.to_wkt() if crs else None, transform.to_gdal())


def with_gdal_metadata(raster: Raster, page: Any) -> Raster:
    items = _items(page.tags.valueof("GDAL_METADATA"))
    planes = raster.shape[2]
    if (marker := page.tags.valueof("GDAL_NODATA")) is not None:
        code = float(marker.replace(",", "."))
        if page.colormap is None:
            raster = with_no_data(raster, code)
    scales, offsets = (
        [float(items[name].get(band, default)) for band in range(planes)]
        for name, default in (("scale", 1), ("offset", 0))
    )
    if set(scales) != {1} or any(offsets):
        raster = with_scale(raster, scales, offsets, "GDAL scale")
    raster = with_wavelengths(raster, *_wavelengths(items, planes))
    if (quantity := items["quantity"].get(None)) in QUANTITIES:
        raster = replace(raster, quantity=quantity)
    colours = [items["colorinterp"].get(band, "").lower() for band in range(planes)]
    if sorted(colours) == ["blue", "green", "red"] and raster.wavelengths is None:
        return _reordered(raster, [colours.index(colour) for colour in ("red", "green", "blue")])
    return raster


def _items(xml: str | None) -> Items:
    items: Items = defaultdict(dict)
    for item in ElementTree.fromstring(xml).iter("Item") if xml else ():
        band = item.get("sample")
        text = unescape(item.text or "", {"&quot;": '"'})  # GDAL escapes twice.
        items[item.get("name", "").lower()][None if band is None else int(band)] = text
    return items


def _wavelengths(items: Items, planes: int) -> tuple[list[float] | None, str | None]:
    """As GDAL carries them over from ENVI, as its own IMAGERY item, or in the bands' descriptions."""
    bands = range(planes)
    stated = items["wavelength_units"].get(0) or items["wavelength_units"].get(None)
    for name, units in (("wavelength", stated), ("central_wavelength_um", "um")):
        if all(band in items[name] for band in bands):
            return [float(items[name][band]) for band in bands], units
    matches = [_DESCRIBED_WAVELENGTH.search(items["description"].get(band, "")) for band in bands]
    found = [match for match in matches if match]
    return ([float(match[1]) for match in found], found[0][2]) if len(found) == planes else (None, None)


def _reordered(raster: Raster, order: list[int]) -> Raster:
    def read(rows: slice, columns: slice) -> np.ndarray:
        return raster.read(rows, columns)[..., order + [3] * raster.alpha]

    return raster if order == [0, 1, 2] else replace(raster, read=read)

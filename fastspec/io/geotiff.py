"""What GDAL adds to a TIFF: a georeference, a no-data value, and metadata for each band."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import unescape

import numpy as np

from fastspec.errors import ignoring_warnings, needs_extra
from fastspec.io.conventions import QUANTITIES, with_no_data, with_scale, with_wavelengths
from fastspec.io.location import Location
from fastspec.io.raster import Georeference, Raster

_PLACEMENT_TAGS = ("ModelTiepointTag", "ModelTransformationTag")
_DESCRIBED_WAVELENGTH = re.compile(r"(\d+(?:\.\d+)?) ?(nm|nanomet|um|µm|micromet)", re.IGNORECASE)

type Items = dict[str, dict[int | None, str]]
"""Values by lower-case name, then by band; None stands for the whole file."""


def is_placed(page: Any) -> bool:
    return any(tag in page.tags for tag in _PLACEMENT_TAGS)


def with_georeference(raster: Raster, location: Location, has_tags: bool = False) -> Raster:
    """From a file's own tags, or from a world file beside it: .tfw for .tif, .jgw for .jpg, and so on."""
    suffix = location.suffix
    world_files = (f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w") if location.is_local and suffix else ()
    if has_tags or any(location.sibling(each).is_file() for each in world_files):
        return replace(raster, georeference=gdal_georeference(location))
    return raster


def gdal_no_data(page: Any) -> float | None:
    text = page.tags.valueof("GDAL_NODATA")
    return float(text.replace(",", ".")) if text else None


def gdal_georeference(location: Location, driver: str | None = None) -> Georeference | None:
    """Where GDAL places a file."""
    with needs_extra("geo", "keeping a georeference"):
        import rasterio

    def open_remote(path: str, mode: str = "rb") -> Any:
        if path != "remote":
            raise FileNotFoundError(path)
        return location.open()

    source, opener = (Path(location.address), None) if location.is_local else ("remote", open_remote)
    quietly = ignoring_warnings(category=rasterio.errors.NotGeoreferencedWarning)
    with quietly, rasterio.open(source, driver=driver, opener=opener) as dataset:
        crs, transform = dataset.crs, dataset.transform
    if not crs and transform.is_identity:
        return None
    return Georeference(crs.to_wkt() if crs else None, transform.to_gdal())


def write_placed_pixel(path: Path, driver: str, georeference: Georeference) -> None:
    """Have GDAL write a one-pixel file, from which a writer copies its spelling of a georeference."""
    with needs_extra("geo", "keeping a georeference"):
        import rasterio

    crs = rasterio.crs.CRS.from_wkt(georeference.crs) if georeference.crs else None
    transform = rasterio.Affine.from_gdal(*georeference.transform)
    with ignoring_warnings(category=rasterio.errors.NotGeoreferencedWarning):
        rasterio.open(path, "w", driver, 1, 1, 1, crs, transform, "uint16").close()


def with_gdal_metadata(raster: Raster, page: Any) -> Raster:
    items = gdal_items(page.tags.valueof("GDAL_METADATA"))
    planes = raster.shape[2]
    if page.colormap is None:  # A palette's no-data value is an index, and has been dealt with.
        raster = with_no_data(raster, gdal_no_data(page))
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


def gdal_items(xml: str | None) -> Items:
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

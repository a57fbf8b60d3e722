"""TIFF in its many kinds: which pages make the image, and whether they are all there."""

import logging
import struct
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tifffile

from fastspec.errors import FastspecError
from fastspec.io.blocks import extent
from fastspec.io.conventions import upright, with_alpha
from fastspec.io.faults import require_size
from fastspec.io.geotiff import is_placed, with_gdal_metadata, with_georeference
from fastspec.io.location import Location, joint_fingerprint
from fastspec.io.raster import Raster
from fastspec.io.stacked import common_chunks, side_by_side
from fastspec.io.tiff_pixels import page_raster
from fastspec.io.tiff_samples import as_declared, as_rgb, white_level, with_stored_alpha

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # Faults that matter are raised here.


def open_tiff(location: Location) -> Raster:
    """The main image in the file, at full resolution."""
    size = location.size()
    with location.open() as file, tifffile.TiffFile(file, _multifile=False) as tiff:
        _require_whole_directories(tiff, location.name, size)
        if tiff.pages.first.is_dng:
            from fastspec.io.camera_raw import open_raw

            return open_raw(location)
        series = _main_series(tiff)
        page = series.keyframe
        raster = _samples(location, series, size)
        raster = replace(raster, encoding=white_level(tiff, page))
        raster = with_stored_alpha(as_rgb(raster, page), page)
        raster, sidecars = _with_mask(raster, location, tiff, size)
        raster = with_georeference(with_gdal_metadata(raster, page), location, is_placed(page))
        if raster.shape[2] == 3 and raster.wavelengths is None and raster.encoding.curve is None:
            raster = as_declared(raster, page)
        orientation = page.tags.valueof("Orientation")
    return replace(upright(raster, orientation), fingerprint=partial(joint_fingerprint, location, *sidecars))


def _require_whole_directories(tiff: Any, name: str, size: int) -> None:
    """tifffile skips pages and tags that lie past the end, which would lose a band or a profile."""
    form, handle = tiff.tiff, tiff.filehandle
    has_pages = len(tiff.pages) > 0
    handle.seek(tiff.pages.next_page_offset if has_pages else form.offsetsize)
    field = handle.read(form.offsetsize)
    if len(field) == form.offsetsize and not tiff.is_ndpi:
        require_size(name, struct.unpack(form.offsetformat, field)[0] + form.tagnosize, size)
    first = tiff.pages.first.offset
    handle.seek(first)
    for number in range(struct.unpack(form.tagnoformat, handle.read(form.tagnosize))[0]):
        try:
            tag = tifffile.TiffTag.fromfile(
                tiff, offset=first + form.tagnosize + number * form.tagsize, validate=False
            )
            end = tag.valueoffset + tag.valuebytecount
        except tifffile.TiffFileError, KeyError:
            continue  # A tag of an unknown type, which the standard says to skip.
        require_size(name, end, size)


def _main_series(tiff: Any) -> Any:
    """The first, unless that is a thumbnail or a slide's overview."""
    if tiff.pages.first.is_reduced or tiff.is_scn or tiff.is_bif:
        return max(tiff.series, key=lambda series: series.size)
    return tiff.series[0]


def _samples(location: Location, series: Any, size: int) -> Raster:
    """One page's samples, or one plane from each page."""
    layout, pages = series.keyframe, list(series.pages)
    stacked = [axis for axis, length in zip(series.axes, series.shape) if axis not in "YXS" and length > 1]
    if not stacked and len(pages) == 1:
        return page_raster(location, pages[0], size)
    if any(page is None for page in pages) or len(pages) * layout.size != series.size:
        raise FastspecError(f"{location.name} lacks some of its pages: export it as one whole file")
    is_bands = stacked in (["C"], ["E"], ["Q"], ["I"], []) or (stacked == ["Z"] and series.kind == "imagej")
    if not is_bands or (layout.samplesperpixel > 1 and stacked != ["C"]):
        raise FastspecError(
            f"{location.name} holds a stack of pictures ({series.axes} {series.shape}): save them one by one"
        )
    rasters = [page_raster(location, page, size) for page in pages]
    if stacked == ["Q"] and layout.imagewidth < min(len(pages), layout.imagelength):
        return _page_per_row(rasters)
    return side_by_side(rasters, location.name)


def _page_per_row(pages: list[Raster]) -> Raster:
    """Unless told otherwise, tifffile writes a (y, x, bands) array as one page for each row."""
    width, planes, _ = pages[0].shape

    def read(rows: slice, columns: slice) -> np.ndarray:
        out = np.empty((extent(rows), extent(columns), planes), pages[0].dtype)
        for row, page in zip(out, pages[rows]):
            row[:] = page.read(columns, slice(0, planes))[..., 0]
        return out

    return replace(pages[0], shape=(len(pages), width, planes), read=read, chunks=(1, pages[0].chunks[0]))


def _with_mask(raster: Raster, location: Location, tiff: Any, size: int) -> tuple[Raster, list[Location]]:
    """Honour GDAL's mask, which is a page of the file or a file beside it. Also returns that file."""
    sidecar = location.sibling(".msk", keep_suffix=True)
    pages = (series.keyframe for series in tiff.series)
    page = next((page for page in pages if page.is_mask and page.shape == raster.shape[:2]), None)
    if page is not None:
        mask, sidecars = page_raster(location, page, size), []
    elif sidecar.is_file():
        mask, sidecars = open_tiff(sidecar), [sidecar]
    else:
        return raster, []

    def read(rows: slice, columns: slice) -> np.ndarray:
        return with_alpha(raster, raster.read(rows, columns), mask.read(rows, columns)[..., 0] != 0)

    return replace(raster, read=read, alpha=True, chunks=common_chunks([raster, mask])), sidecars

"""TIFF in its many kinds: which pages make the image, and what their samples mean."""

import logging
import re
import struct
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from fastspec.colour import icc
from fastspec.colour.encoding import Encoding
from fastspec.errors import FastspecError
from fastspec.io.blocks import extent
from fastspec.io.conventions import upright, with_alpha
from fastspec.io.faults import require_size
from fastspec.io.geotiff import with_gdal_metadata, with_georeference
from fastspec.io.location import Location, joint_fingerprint
from fastspec.io.picture_colour import declared, not_rgb, untagged, with_profile
from fastspec.io.raster import Raster
from fastspec.io.stacked import side_by_side
from fastspec.io.tiff_pixels import page_raster

_JPEG = (6, 7, 33007, 34892)
_DECODED_TO_RGB = (*_JPEG, 33003, 33004, 33005, 34712, 50001)
_UNDERSTOOD = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # Faults that matter are raised here.


def open_tiff(location: Location) -> Raster:
    """The first image in the file, at full resolution."""
    size = location.size()
    with location.open() as file, tifffile.TiffFile(file, _multifile=False) as tiff:
        _require_whole_directories(tiff, location.name, size)
        if tiff.pages.first.is_dng:
            from fastspec.io.camera_raw import open_raw

            return open_raw(location)
        page = tiff.series[0].keyframe
        raster = _samples(location, tiff.series[0], size)
        raster = replace(raster, encoding=_white_level(tiff, page))
        raster = _with_stored_alpha(_as_rgb(raster, page), page)
        raster, sidecars = _with_mask(raster, location, tiff, size)
        raster = with_georeference(with_gdal_metadata(raster, page), location, page)
        if raster.shape[2] == 3 and raster.wavelengths is None and raster.encoding.curve is None:
            raster = _as_declared(raster, page)
        orientation = None if raster.georeference else page.tags.valueof("Orientation")  # As GDAL does.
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
        except (tifffile.TiffFileError, KeyError):
            continue  # A tag of an unknown type, which the standard says to skip.
        require_size(name, end, size)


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
            f"{location.name} holds a stack of pictures ({series.axes} {series.shape}): save each as its own file"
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


def _white_level(tiff: Any, page: Any) -> Encoding:
    """The depth of the data, where it is less than that of their type."""
    if (
        page.dtype.kind != "u"
        or page.photometric == PHOTOMETRIC.PALETTE
        or isinstance(page.bitspersample, tuple)
    ):
        return Encoding()
    bits = page.bitspersample
    if significant := re.search(r'SignificantBits="(\d+)"', tiff.ome_metadata or ""):
        bits = min(bits, int(significant[1]))
    # MaxSampleValue may be merely the brightest pixel, so it counts only when it spells a depth.
    largest = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    if largest in (2**10 - 1, 2**12 - 1, 2**14 - 1):
        bits = min(bits, largest.bit_length())
    if bits == 8 * page.dtype.itemsize:
        return Encoding()
    return Encoding(white=float(2**bits - 1), origin=f"its {bits}-bit samples")


def _as_rgb(raster: Raster, page: Any) -> Raster:
    if page.photometric == PHOTOMETRIC.PALETTE:
        return _through_palette(raster, page.colormap)
    if page.photometric == PHOTOMETRIC.YCBCR:
        is_converted = page.compression in _DECODED_TO_RGB and page.planarconfig == 1
        return raster if is_converted else _from_ycbcr(raster, page)
    if page.photometric not in _UNDERSTOOD:
        kind = getattr(page.photometric, "name", "of an unknown colour model")
        raise not_rgb(raster.name, "CMYK" if kind == "SEPARATED" else kind)
    return raster


def _through_palette(raster: Raster, colormap: np.ndarray) -> Raster:
    """The palette has 16 bits, but writers fill it from 8 by multiplying by 1, 256 or 257."""
    palette = (colormap >> 8 if colormap.max() > 255 else colormap).T.astype(np.uint8)

    def read(rows: slice, columns: slice) -> np.ndarray:
        samples = raster.read(rows, columns)
        return np.concatenate([palette[samples[..., 0]], samples[..., 1:].astype(np.uint8)], -1)

    return replace(raster, shape=(*raster.shape[:2], raster.shape[2] + 2), dtype=palette.dtype, read=read)


def _from_ycbcr(raster: Raster, page: Any) -> Raster:
    if raster.dtype != np.uint8 or raster.shape[2] != 3:
        raise not_rgb(raster.name, "YCbCr of an unusual kind")
    reference = _ratios(page.tags.valueof("ReferenceBlackWhite", (0, 1, 255, 1) + (128, 1, 255, 1) * 2))
    zero, full = reference.reshape(3, 2).T.astype(np.float32)
    matrix = _YCBCR_TO_RGB * (np.float32([255, 127, 127]) / (full - zero))[:, None]

    def read(rows: slice, columns: slice) -> np.ndarray:
        return ((raster.read(rows, columns) - zero) @ matrix + 0.5).clip(0, 255).astype(np.uint8)

    return replace(raster, read=read)


def _with_stored_alpha(raster: Raster, page: Any) -> Raster:
    """Put the alpha sample last, and undo premultiplication."""
    extras, samples = list(page.extrasamples), raster.shape[2]
    kind = next((kind for kind in extras if kind != EXTRASAMPLE.UNSPECIFIED), None)
    if kind is None:
        return raster
    position = samples - len(extras) + extras.index(kind)
    order = [*range(position), *range(position + 1, samples), position]
    white = raster.encoding.full_scale(raster.dtype)

    def read(rows: slice, columns: slice) -> np.ndarray:
        pixels = raster.read(rows, columns)
        pixels = pixels if position == samples - 1 else pixels[..., order]
        return _unmultiplied(pixels, white) if kind == EXTRASAMPLE.ASSOCALPHA else pixels

    return replace(raster, shape=(*raster.shape[:2], samples - 1), alpha=True, read=read)


def _unmultiplied(pixels: np.ndarray, white: float) -> np.ndarray:
    translucent = (pixels[..., -1] > 0) & (pixels[..., -1] < white)
    if not translucent.any():
        return pixels
    out, some = pixels.copy(), pixels[translucent]
    colours = some[:, :-1] * (white / some[:, -1:])
    out[translucent, :-1] = colours if pixels.dtype.kind == "f" else np.minimum(np.rint(colours), white)
    return out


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

    return replace(raster, read=read, alpha=True), sidecars


def _as_declared(raster: Raster, page: Any) -> Raster:
    if page.iccprofile:
        return with_profile(raster, page.iccprofile)
    raster = untagged(raster)
    white, colours = page.tags.valueof("WhitePoint"), page.tags.valueof("PrimaryChromaticities")
    if white is None or colours is None:
        return raster
    curve = "srgb" if raster.encoding.curve else None
    encoding = icc.primaries_encoding([*_ratios(white), *_ratios(colours)], curve, "its chromaticity tags")
    return raster if encoding.matrix is None else declared(raster, encoding)


def _ratios(rationals: Any) -> np.ndarray:
    return np.divide(rationals[::2], rationals[1::2])

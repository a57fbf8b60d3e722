"""What the samples of a TIFF page mean: depth, palette, YCbCr, alpha and colour space."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from fastspec.colour import icc
from fastspec.colour.encoding import Encoding
from fastspec.io.conventions import with_no_data
from fastspec.io.geotiff import gdal_no_data
from fastspec.io.picture_colour import declared, not_rgb, untagged, with_profile
from fastspec.io.raster import Raster

_JPEG = (6, 7, 33007, 34892)
_JPEG_2000, _APERIO_YCBCR = (33004, 33005, 34712), 33003
# A SIZ segment with three full-size components, then a COD segment with no colour transform.
_PLAIN_CODESTREAM = re.compile(rb"\xff\x4f\xff\x51.{38}(.\x01\x01){3}.*?\xff\x52.{6}\0", re.DOTALL)
_UNDERSTOOD = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def white_level(tiff: Any, page: Any) -> Encoding:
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


def as_rgb(raster: Raster, page: Any) -> Raster:
    if page.photometric == PHOTOMETRIC.PALETTE:
        indices = with_no_data(raster, gdal_no_data(page)) if raster.shape[2] == 1 else raster
        return _through_palette(indices, page.colormap)
    if _decodes_to_ycbcr(page):
        return _from_ycbcr(raster, page)
    if page.photometric not in _UNDERSTOOD:
        kind = getattr(page.photometric, "name", "of an unknown colour model")
        raise not_rgb(raster.name, "CMYK" if kind == "SEPARATED" else kind)
    return raster


def _decodes_to_ycbcr(page: Any) -> bool:
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
    if page.compression == _APERIO_YCBCR or (is_ycbcr and page.compression in _JPEG_2000):
        # The decoder converts only where the stream itself is subsampled or names a colour transform.
        page.parent.filehandle.seek(max(page.dataoffsets))
        return _PLAIN_CODESTREAM.match(page.parent.filehandle.read(512)) is not None
    return is_ycbcr and not (page.compression in _JPEG and page.planarconfig == 1)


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
    matrix = _YCBCR_TO_RGB * (np.array([255, 127, 127], np.float32) / (full - zero))[:, None]

    def read(rows: slice, columns: slice) -> np.ndarray:
        return ((raster.read(rows, columns) - zero) @ matrix + 0.5).clip(0, 255).astype(np.uint8)

    return replace(raster, read=read)


def with_stored_alpha(raster: Raster, page: Any) -> Raster:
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


def as_declared(raster: Raster, page: Any) -> Raster:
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

"""JPEG, and the other 8-bit pictures that Pillow reads: BMP, GIF and WebP."""

import threading
from collections.abc import Callable
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from fastspec.colour import icc
from fastspec.errors import FastspecError
from fastspec.io.conventions import upright
from fastspec.io.faults import require_plausible
from fastspec.io.geotiff import with_georeference
from fastspec.io.location import Location
from fastspec.io.picture_colour import declared, not_rgb, untagged, with_profile
from fastspec.io.raster import Raster

_END_OF_IMAGE = b"\xff\xd9"
_PIXELS_PER_JPEG_BYTE = 2048  # Huffman coding spends at least a bit on 64 pixels; this leaves a margin.
_cap_lock = threading.Lock()


def open_jpeg(location: Location) -> Raster:
    with location.open() as file:
        header = _jpeg_header(file)
        _require_end(file, location)
    if header.mode == "CMYK":
        raise not_rgb(location.name, "CMYK")
    width, height = header.size
    require_plausible(location.name, width * height, location.size(), _PIXELS_PER_JPEG_BYTE)
    shape = (height, width, len(header.getbands()))
    raster = whole_picture(location, shape, np.uint8, lambda: imagecodecs.jpeg8_decode(location.read_bytes()))
    return _as_declared(raster, location, header)


def open_picture(location: Location) -> Raster:
    formats = ("BMP", "GIF", "WEBP")
    with location.open() as file, Image.open(file, formats=formats) as header:
        alpha = header.has_transparency_data
    mode = ("L" if header.mode in ("1", "L") else "RGB") + "A" * alpha

    def decode() -> np.ndarray:
        with location.open() as file, Image.open(file, formats=formats) as image:
            return np.asarray(image.convert(mode))

    shape = (header.height, header.width, len(mode) - alpha)
    return _as_declared(whole_picture(location, shape, np.uint8, decode, alpha=alpha), location, header)


def whole_picture(
    location: Location,
    shape: tuple[int, int, int],
    dtype: type,
    decode: Callable[[], np.ndarray],
    *,
    alpha: bool = False,
) -> Raster:
    """A picture that is one chunk: every read decodes it all, so `tiles` reads it once and keeps it."""

    def read(rows: slice, columns: slice) -> np.ndarray:
        pixels = np.atleast_3d(decode())
        if pixels.shape != (*shape[:2], shape[2] + alpha):
            raise ValueError(f"its header gives shape {shape}, but its pixels have shape {pixels.shape}")
        return pixels[rows, columns]

    fingerprint = location.fingerprint
    return Raster(
        location.name, shape, np.dtype(dtype), read, shape[:2], alpha=alpha, fingerprint=fingerprint
    )


def read_exif(block: bytes | None) -> Image.Exif:
    exif = Image.Exif()
    exif.load(block or b"")
    return exif


def _jpeg_header(file: BinaryIO) -> Image.Image:
    """Pillow's cap on pixels would refuse a 200 Mpx phone photo, although it decodes nothing here."""
    with _cap_lock:
        cap, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return JpegImagePlugin.JpegImageFile(file)
        finally:
            Image.MAX_IMAGE_PIXELS = cap


def _as_declared(raster: Raster, location: Location, header: Image.Image) -> Raster:
    exif = header.getexif()
    if raster.shape[2] == 3:
        if profile := header.info.get("icc_profile"):
            raster = with_profile(raster, profile)
        elif _is_adobe_rgb(exif):
            encoding = icc.primaries_encoding(icc.ADOBE_PRIMARIES, 563 / 256, "Adobe RGB, by its EXIF data")
            raster = declared(raster, encoding)
        else:
            raster = untagged(raster)
    return upright(with_georeference(raster, location), exif.get(ExifTags.Base.Orientation))


def _is_adobe_rgb(exif: Image.Exif) -> bool:
    """Cameras embed no profile for Adobe RGB. They mark it as the DCF standard says, or with a 2."""
    details = exif.get_ifd(ExifTags.IFD.Exif)
    space = details.get(ExifTags.Base.ColorSpace)
    if space == 0xFFFF and ExifTags.IFD.Interop in details:
        return exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
    return space == 2


def _require_end(file: BinaryIO, location: Location) -> None:
    """libjpeg fills a truncated picture with grey. Phones append data, so the marker may not come last."""
    scan = file.tell()
    file.seek(-2, 2)
    if file.read() != _END_OF_IMAGE:
        file.seek(scan)
        if _END_OF_IMAGE not in file.read():
            raise FastspecError(
                f"{location.name} is truncated: its {location.size()} bytes end before the picture does; "
                "copy or download it again"
            )

"""PNG at its full depth. Pillow reads the header; libpng decodes, since Pillow drops the low byte."""

import logging
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, PngImagePlugin

from fastspec.colour import icc
from fastspec.colour.encoding import SRGB
from fastspec.errors import FastspecError
from fastspec.io.conventions import upright
from fastspec.io.faults import DEFLATE_RATIO, require_plausible, require_size
from fastspec.io.geotiff import with_georeference
from fastspec.io.location import Location
from fastspec.io.picture import read_exif, whole_picture
from fastspec.io.picture_colour import declared, untagged, with_profile
from fastspec.io.raster import Raster

_COLOUR, _ALPHA, _PALETTE = 2, 4, 3
_CICP_PRIMARIES = {1: icc.SRGB_PRIMARIES, 9: icc.REC2020_PRIMARIES, 12: icc.P3_PRIMARIES}
_CICP_CURVES: dict[int, str | float] = {4: 2.2, 5: 2.8, 8: "linear", 13: "srgb"}
_CICP_CURVES |= dict.fromkeys((1, 6, 14, 15), 2.4)  # Video's curves, as BT.1886 displays them.

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # libpng remarks on harmless things.


def open_png(location: Location) -> Raster:
    size = location.size()
    with location.open() as file:
        chunks = _small_chunks(file, location.name, size)
        file.seek(0)
        header = PngImagePlugin.PngImageFile(file)  # Image.open would refuse a large scan.
    width, height = header.size
    depth, kind = chunks[b"IHDR"][8:10]
    samples = 3 if kind & _COLOUR and kind != _PALETTE else 1
    require_plausible(location.name, width * height * samples * depth // 8, size, DEFLATE_RATIO)
    raster = whole_picture(
        location,
        (height, width, 3 if kind & _COLOUR else 1),
        np.uint16 if depth == 16 else np.uint8,
        lambda: imagecodecs.png_decode(location.read_bytes()),
        alpha=bool(kind & _ALPHA) or b"tRNS" in chunks,
    )
    if kind & _COLOUR:
        raster = _as_declared(raster, header.info, chunks.get(b"cICP"), kind == _PALETTE)
    raster = with_georeference(raster, location)
    return upright(raster, read_exif(chunks.get(b"eXIf")).get(ExifTags.Base.Orientation))


def _small_chunks(file: BinaryIO, name: str, size: int) -> dict[bytes, bytes]:
    """The chunks that Pillow does not report without decoding. The walk also finds a truncated file."""
    stream, chunks, position = PngImagePlugin.ChunkStream(file), {}, 8
    while b"IEND" not in chunks:
        require_size(name, position + 12, size)
        file.seek(position)
        kind, start, length = stream.read()
        position = start + length + 4
        require_size(name, position, size)
        if kind in (b"IHDR", b"tRNS", b"cICP", b"eXIf", b"IEND"):
            chunks[kind] = file.read(length)
    return chunks


def _as_declared(raster: Raster, info: dict[Any, Any], cicp: bytes | None, has_palette: bool) -> Raster:
    """Honour the colour chunks in the standard's order of precedence."""
    if cicp:
        gamut, curve, _, is_full_range = cicp
        if gamut in _CICP_PRIMARIES and curve in _CICP_CURVES and is_full_range:
            encoding = icc.primaries_encoding(_CICP_PRIMARIES[gamut], _CICP_CURVES[curve], "its cICP chunk")
            return declared(raster, encoding)
        if "icc_profile" not in info:
            raise FastspecError(
                f"{raster.name} is HDR or video-range (cICP {tuple(cicp)}), which is not decoded: "
                "export it as sRGB, Display P3 or linear"
            )
    if "icc_profile" in info:
        return with_profile(raster, info["icc_profile"] or b"")
    if "srgb" in info:
        return declared(raster, SRGB)
    gamma, primaries = info.get("gamma"), info.get("chromaticity")
    if has_palette and gamma == 1 and not primaries:
        gamma = None  # Nobody keeps linear light in 256 colours: this is a writer's "no correction".
    if not gamma and not primaries:
        return untagged(raster)
    # Writers that mean sRGB record its nearest power, 1/2.2.
    power = "srgb" if not gamma or abs(gamma - 1 / 2.2) < 5e-3 else 1 / gamma
    return declared(
        raster, icc.primaries_encoding(primaries or icc.SRGB_PRIMARIES, power, "its gAMA or cHRM chunk")
    )

"""Camera raw files, through LibRaw: the sensor's own linear values, with black subtracted."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile

from fastspec.colour.encoding import Encoding
from fastspec.errors import FastspecError, needs_extra
from fastspec.io.conventions import upright
from fastspec.io.faults import require_size
from fastspec.io.location import Location
from fastspec.io.picture import whole_picture
from fastspec.io.raster import Raster

_ENCODING = Encoding("linear", space="camera", origin="camera raw, with no white balance")
_EXIF_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)
"""Indexed by LibRaw's flip."""


def open_raw(location: Location) -> Raster:
    """The sensor's saturation becomes code 65535, whatever the brightest pixel is."""
    with needs_extra("raw", "reading camera raw"):
        import rawpy

    def load() -> Any:
        with location.open() as file:
            return rawpy.imread(file)

    def develop() -> np.ndarray:
        with load() as raw:
            return raw.postprocess(
                output_color=rawpy.ColorSpace.raw,
                output_bps=16,
                gamma=(1, 1),
                user_wb=[1, 1, 1, 1],
                no_auto_bright=True,
                adjust_maximum_thr=0,
                user_flip=0,
            )

    _require_whole(location)
    with load() as raw:
        sizes, colours = raw.sizes, raw.color_desc[: raw.num_colors].decode()
    if colours != "RGB":
        raise FastspecError(f"{location.name} is from a greyscale or {colours} sensor, but RGB is needed")
    raster = whole_picture(location, (*_square_pixels(sizes), 3), np.uint16, develop)
    return upright(replace(raster, encoding=_ENCODING), _EXIF_ORIENTATIONS[sizes.flip & 7])


def _require_whole(location: Location) -> None:
    """A DNG is a TIFF. LibRaw would print its own complaint, and give no sizes."""
    end = 0
    with suppress(Exception), location.open() as file, tifffile.TiffFile(file) as tiff:  # Not a DNG, then.
        first = tiff.pages.first
        for page in (first, *(first.pages or ())) if first.is_dng else ():
            end = max(end, *map(sum, zip(page.dataoffsets, page.databytecounts)))
    require_size(location.name, end, location.size())


def _square_pixels(sizes: Any) -> tuple[int, int]:
    """The size after LibRaw has stretched a sensor's oblong pixels."""
    if sizes.pixel_aspect < 1:
        return int(sizes.height / sizes.pixel_aspect + 0.5), sizes.width
    return sizes.height, int(sizes.width * sizes.pixel_aspect + 0.5)

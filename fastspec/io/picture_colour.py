"""The colour declarations that JPEG, PNG and TIFF share."""

from dataclasses import replace

import numpy as np

from fastspec.colour import icc
from fastspec.colour.encoding import SRGB, Encoding
from fastspec.errors import FastspecError
from fastspec.io.conventions import with_alpha
from fastspec.io.raster import Raster


def not_rgb(name: str, kind: str) -> FastspecError:
    return FastspecError(f"{name} is {kind}, but spectra are estimated from RGB: export it in RGB colour")


def untagged(raster: Raster) -> Raster:
    """By convention, an 8-bit RGB picture that declares nothing is sRGB."""
    if raster.dtype != np.uint8 or raster.shape[2] != 3:
        return raster
    return declared(raster, replace(SRGB, origin="sRGB, as an 8-bit picture with no profile"))


def declared(raster: Raster, encoding: Encoding) -> Raster:
    """Give a raster its colour encoding, and keep its white level."""
    return replace(raster, encoding=replace(encoding, white=raster.encoding.white))


def with_profile(raster: Raster, profile: bytes) -> Raster:
    """Honour an embedded ICC profile."""
    if icc.is_for_grey_or_ink(profile):  # Left over from before a conversion, and void for RGB.
        return untagged(raster)
    try:
        encoding = icc.profile_encoding(profile)
    except (RuntimeError, ValueError) as error:
        raise FastspecError(
            f"{raster.name} has a corrupt ICC profile: export it again, or remove the profile"
        ) from error
    return declared(raster, encoding) if encoding else _through_table(raster, profile)


def _through_table(raster: Raster, profile: bytes) -> Raster:
    gain = np.float32(65535 / raster.encoding.full_scale(raster.dtype))

    def read(rows: slice, columns: slice) -> np.ndarray:
        pixels = raster.read(rows, columns)
        codes = np.nan_to_num(pixels[..., :3] * gain + 0.5, copy=False).clip(0, 65535).astype(np.uint16)
        converted = icc.through_table(codes, profile) if codes.size else codes
        if not has_alpha:
            return converted
        valid = np.isfinite(pixels).all(-1) & (pixels[..., 3:] != 0).all(-1)
        return with_alpha(replace(raster, alpha=False), converted, valid)

    has_alpha = raster.alpha or raster.dtype.kind == "f"
    return replace(
        raster, read=read, dtype=np.dtype(np.uint16), alpha=has_alpha, encoding=icc.table_encoding()
    )

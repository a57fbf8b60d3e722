"""Colour profiles, reduced to the curves and the matrix that the kernels apply at no cost.

Little CMS does all the parsing. A profile is probed with ramps of each primary, and the curves and
matrix so measured are used if they reproduce it on mixed colours.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

import imagecodecs
import numpy as np

from fastspec.colour.encoding import SRGB, Encoding, srgb_to_linear

_STEPS = np.linspace(0, 1, 255 * 16 + 1)  # Every 8-bit code falls on a step.
_MIXTURES = np.stack(np.meshgrid(*[np.linspace(0, 1, 7)] * 3), -1).reshape(-1, 3)
_RELATIVE_COLORIMETRIC = 1

# Chromaticities x, y of white, red, green and blue, in the order of PNG's cHRM chunk.
SRGB_PRIMARIES = (0.3127, 0.3290, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
ADOBE_PRIMARIES = (0.3127, 0.3290, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
P3_PRIMARIES = (0.3127, 0.3290, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
REC2020_PRIMARIES = (0.3127, 0.3290, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046)
_PROPHOTO_PRIMARIES = (0.3457, 0.3585, 0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001)


def is_for_grey_or_ink(profile: bytes) -> bool:
    return profile[16:20] in (b"GRAY", b"CMYK")


@lru_cache(maxsize=16)  # A batch of photos shares a few profiles.
def profile_encoding(profile: bytes) -> Encoding | None:
    """The curves and matrix of an RGB profile, or None if it is a table that they cannot stand for."""
    ramps = _to_xyz(np.eye(3)[:, None, :] * _STEPS[:, None], profile)
    primaries = ramps[:, -1]
    curves = ramps.sum(-1) / primaries.sum(-1, keepdims=True)
    mixed = Encoding(curves).linearise(_MIXTURES) @ primaries
    if not np.abs(mixed - _to_xyz(_MIXTURES[None], profile)[0]).max() < 2e-4:
        return None
    matrix = _to_srgb(primaries)
    curve = _named(curves)
    if matrix is None and isinstance(curve, str) and curve == "srgb":
        return SRGB
    return Encoding(curve, matrix=matrix, space="srgb", origin="its ICC profile")


def primaries_encoding(primaries: Sequence[float], curve: str | float | None, origin: str) -> Encoding:
    """The encoding that has these chromaticities, and a named curve or a power."""
    is_srgb = np.allclose(primaries, SRGB_PRIMARIES, atol=1e-3)
    matrix = None if is_srgb else _to_srgb(_to_xyz(np.eye(3)[None], _profile(tuple(primaries), 1.0))[0])
    table = _named(np.tile(_STEPS**curve, (3, 1))) if isinstance(curve, float) else curve
    return Encoding(table, matrix=matrix, space="srgb", origin=origin)


def through_table(codes: np.ndarray, profile: bytes) -> np.ndarray:
    """Convert (y, x, 3) uint16 codes by a table-based profile, to uint16 codes in `table_encoding()`.

    The target is ProPhoto, which is wide enough to clip no surface colour, and which keeps Little
    CMS on its fast integer path.
    """
    return imagecodecs.cms_transform(
        np.ascontiguousarray(codes),
        profile,
        _profile(_PROPHOTO_PRIMARIES, 1.8),
        colorspace="rgb",
        outcolorspace="rgb",
        intent=_RELATIVE_COLORIMETRIC,
        flags=imagecodecs.CMS.FLAGS.HIGHRESPRECALC,
    )


def table_encoding() -> Encoding:
    """The encoding of what `through_table` returns."""
    return replace(primaries_encoding(_PROPHOTO_PRIMARIES, 1.8, "its table-based ICC profile"), white=65535.0)


@lru_cache(maxsize=16)
def _profile(primaries: tuple[float, ...], gamma: float) -> bytes:
    white, *colours = ((x, y, 1.0) for x, y in zip(primaries[::2], primaries[1::2]))
    flat = [value for colour in colours for value in colour]
    return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=flat, gamma=gamma)


def _to_xyz(codes: np.ndarray, profile: bytes) -> np.ndarray:
    return imagecodecs.cms_transform(
        np.ascontiguousarray(codes, np.float64),
        profile,
        imagecodecs.cms_profile("xyz"),
        colorspace="rgb",
        outcolorspace="xyz",
        intent=_RELATIVE_COLORIMETRIC,
    )


@cache
def _srgb_primaries() -> np.ndarray:
    return _to_xyz(np.eye(3)[None], imagecodecs.cms_profile("srgb"))[0]


def _to_srgb(primaries: np.ndarray) -> np.ndarray | None:
    """The matrix to linear sRGB from primaries given as rows of XYZ, or None if they are sRGB's own."""
    matrix = np.linalg.solve(_srgb_primaries().T, primaries.T)
    white = matrix.sum(1, keepdims=True)
    if np.abs(white - 1).max() < 2e-3:  # Profiles round to 16 bits; greys should stay grey.
        matrix /= white
    return None if np.abs(matrix - np.eye(3)).max() < 2e-3 else matrix


def _named(curves: np.ndarray) -> str | np.ndarray:
    """A curve's name where it has one, since named curves also hold for floats beyond 0..1."""
    if np.abs(curves - _STEPS).max() < 1e-4:
        return "linear"
    return "srgb" if np.abs(curves - srgb_to_linear(_STEPS)).max() < 5e-4 else curves

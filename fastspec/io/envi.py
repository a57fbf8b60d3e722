"""ENVI cubes: a text header beside a flat file. Spectral Python parses the header."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.errors import FastspecError, ignoring_warnings, needs_extra
from fastspec.io.conventions import QUANTITIES, with_no_data, with_scale, with_wavelengths
from fastspec.io.flat import FlatArray
from fastspec.io.geotiff import gdal_georeference
from fastspec.io.location import Location, joint_fingerprint
from fastspec.io.raster import Georeference, Raster

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_INTERLEAVES = {"bsq": "pyx", "bil": "ypx", "bip": "yxp"}
_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".envi", ".bin", ".cube", ".hyspex")
_PLACEMENT_KEYS = ("map info", "projection info", "coordinate system string")


def open_envi(location: Location) -> Raster:
    """From the path of either file."""
    if location.suffix == ".hdr":
        header_file, data_file = location, _data_beside(location)
    else:
        header_file, data_file = header_beside(location) or location, location
    header = read_header(header_file)
    raster = _layout(header, data_file, header_file.name).raster()
    raster = replace(
        raster, name=location.name, fingerprint=partial(joint_fingerprint, header_file, data_file)
    )
    if (marker := _numbers(header, "data ignore value")) is not None:
        raster = with_no_data(raster, float(marker[0]))
    raster = with_wavelengths(raster, _numbers(header, "wavelength"), header.get("wavelength units"))
    quantity = header["quantity"] if header.get("quantity") in QUANTITIES else None
    return _scaled(replace(raster, quantity=quantity, georeference=header_georeference(header)), header)


def header_beside(data: Location) -> Location | None:
    candidates = (
        data.sibling(suffix, keep_suffix=keep) for keep in (True, False) for suffix in (".hdr", ".HDR")
    )
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _data_beside(header: Location) -> Location:
    for suffix in _DATA_SUFFIXES:
        for candidate in (header.sibling(suffix), header.sibling(suffix.upper())):
            if candidate.is_file():
                return candidate
    raise FastspecError(f"{header.name} has no data file beside it: give the path of the data file itself")


def read_header(location: Location) -> dict[str, Any]:
    with needs_extra("envi", "reading ENVI"):
        from spectral.io import envi

    # Spectral Python reads only local files, in the locale's encoding. Beyond ASCII, only "µm" matters.
    text = location.read_bytes().replace(b"\xb5", b"u").replace(b"\xce\xbc", b"u").decode("ascii", "ignore")
    with tempfile.TemporaryDirectory() as folder, ignoring_warnings("Parameters with non-lowercase names"):
        copy = Path(folder, "copy.hdr")
        copy.write_text(text.lstrip())
        return {key.lower(): value for key, value in envi.read_envi_header(str(copy)).items()}


def _layout(header: dict[str, Any], data: Location, name: str) -> FlatArray:
    for key in ("samples", "lines", "bands", "data type", "interleave"):
        if key not in header:
            raise FastspecError(f"{name} lacks the ENVI key '{key}': add it to the header")
    axes, code = _INTERLEAVES.get(header["interleave"].lower()), int(header["data type"])
    if axes is None or code not in DATA_TYPES or header.get("file compression", "0") != "0":
        raise FastspecError(
            f"{name} has interleave {header['interleave']} and data type {code}, but only uncompressed "
            "BSQ, BIL and BIP of real numbers are read"
        )
    lengths = {"y": int(header["lines"]), "x": int(header["samples"]), "p": int(header["bands"])}
    dtype = np.dtype((">" if int(header.get("byte order", 0)) else "<") + DATA_TYPES[code])
    return FlatArray(
        data, int(header.get("header offset", 0)), dtype, tuple(lengths[axis] for axis in axes), axes
    )


def _numbers(header: dict[str, Any], key: str) -> np.ndarray | None:
    values = [float(text) for text in np.atleast_1d(header.get(key, [])) if text]
    return np.array(values) if values else None


def _scaled(raster: Raster, header: dict[str, Any]) -> Raster:
    factor = _numbers(header, "reflectance scale factor")
    gains, offsets = _numbers(header, "data gain values"), _numbers(header, "data offset values")
    if gains is not None and (gains == 1).all():
        gains = None
    raster = with_scale(raster, gains, offsets, "data gain values")
    if factor is None or not factor[0] > 0:
        return raster
    # A header with both may state one scale twice, for readers that know only one of the keys.
    if gains is None or not np.allclose(gains * factor[0], 1):
        white = float(factor[0]) * (raster.encoding.white or 1)
        raster = replace(raster, encoding=Encoding("linear", white, origin="reflectance scale factor"))
    return (
        raster if raster.quantity or raster.wavelengths is None else replace(raster, quantity="reflectance")
    )


def placement_lines(header: dict[str, Any]) -> list[str]:
    """The lines of a header that place it on the ground."""
    return [f"{key} = {{{','.join(header[key])}}}" for key in _PLACEMENT_KEYS if key in header]


def header_georeference(header: dict[str, Any]) -> Georeference | None:
    """GDAL knows ENVI's projections. It is shown a one-pixel file with the same placement."""
    if not any(header.get("map info", ())):
        return None
    lines = ["ENVI", "samples = 1", "lines = 1", "bands = 1", "data type = 1", "interleave = bsq"]
    lines += placement_lines(header)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pixel.hdr").write_text("\n".join(lines) + "\n")
        Path(folder, "pixel.img").write_bytes(bytes(2))
        return gdal_georeference(Location.of(Path(folder, "pixel.img")), "ENVI")

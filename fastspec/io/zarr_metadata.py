"""The metadata of a Zarr cube, in the conventions that xarray, CF and GDAL follow."""

from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec

from fastspec.errors import ignoring_warnings
from fastspec.io.destination import Layout
from fastspec.io.placement import cf_attributes, pixel_centres

SPECTRA = "spectra"
COMPRESSIONS = ("zstd", "blosc", "gzip")


def _compressor(name: str | None, version: int) -> Any:
    """Only codecs that every reader has, at their fastest levels: spectra hardly shrink at higher ones."""
    if name == "blosc":
        if version == 2:
            return numcodecs.Blosc("zstd", 1, numcodecs.Blosc.SHUFFLE)
        return BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
    if name == "zstd":
        return numcodecs.Zstd(1) if version == 2 else ZstdCodec(level=1)
    if name == "gzip":
        return numcodecs.GZip(1) if version == 2 else GzipCodec(level=1)
    return None


def version_of(layout: Layout) -> Any:
    return layout.zarr_format or 3


def array_settings(layout: Layout, name: str) -> dict[str, Any]:
    """How the spectra, or one of the maps beside them, are chunked and encoded."""
    version, spectra = version_of(layout), name == SPECTRA
    axes = slice(0 if spectra else 1, 3)
    return {
        "dtype": layout.dtype if spectra else np.dtype(np.float32),
        "fill_value": layout.no_data if spectra else np.nan,
        "chunks": layout.chunks[axes],
        "shards": layout.shards and layout.shards[axes],
        "compressors": _compressor(layout.compression, version),
        "chunk_key_encoding": {"name": "v2" if version == 2 else "default", "separator": "/"},
        "config": {"write_empty_chunks": True},
    }


def cube_metadata(layout: Layout, attributes: dict[str, Any]) -> dict[str, bytes]:
    """Every file of a cube but the chunks of its spectra and maps."""
    files: dict[str, Any] = {}
    group = zarr.create_group(files, zarr_format=version_of(layout), attributes=attributes)
    rows, columns, bands = layout.shape
    planes = "channel" if layout.wavelengths is None else "wavelength"
    placed = _add_georeference(group, layout)
    if layout.wavelengths is not None:
        about = {"units": "nm", "standard_name": "radiation_wavelength", "long_name": "wavelength"}
        _add_coordinate(group, planes, layout.wavelengths, about)
    about = placed | _describe_values(layout, attributes)
    _add(
        group,
        SPECTRA,
        (planes, "y", "x"),
        about,
        shape=(bands, rows, columns),
        **array_settings(layout, SPECTRA),
    )
    for name in layout.maps:
        _add(group, name, ("y", "x"), placed, shape=(rows, columns), **array_settings(layout, name))
    # Zarr says that version 3 does not specify this yet; xarray complains if it is missing.
    with ignoring_warnings("Consolidated metadata"):
        zarr.consolidate_metadata(files)
    return {key: buffer.to_bytes() for key, buffer in files.items()}


def _describe_values(layout: Layout, attributes: dict[str, Any]) -> dict[str, Any]:
    about: dict[str, Any] = {name: attributes[name] for name in ("quantity", "light") if name in attributes}
    about["long_name"] = f"estimated {about.get('quantity', 'spectrum')}"
    if about.get("quantity") == "reflectance":
        about["units"] = "1"
    if layout.step is not None:
        about["scale_factor"] = layout.step
        if version_of(layout) == 3:  # In version 2, xarray takes the array's own fill value.
            about["_FillValue"] = layout.no_data
    return about


def _add(group: zarr.Group, name: str, dimensions: tuple, attributes: dict, **settings: Any) -> Any:
    if group.metadata.zarr_format == 2:
        return group.create_array(name, attributes=attributes | {"_ARRAY_DIMENSIONS": dimensions}, **settings)
    return group.create_array(name, attributes=attributes, dimension_names=dimensions, **settings)


def _add_coordinate(group: zarr.Group, name: str, values: np.ndarray, attributes: dict) -> None:
    settings = {"shape": values.shape, "chunks": values.shape, "dtype": values.dtype, "compressors": None}
    # No fill value, or xarray would read a coordinate of 0 in version 2 as missing.
    settings |= {"fill_value": None, "config": {"write_empty_chunks": True}}
    _add(group, name, (name,) * values.ndim, attributes, **settings)[...] = values


def _add_georeference(group: zarr.Group, layout: Layout) -> dict[str, Any]:
    """Add the coordinates, and return the attributes that tie a variable to them."""
    if layout.georeference is None:
        return {}
    crs = layout.georeference.crs
    _add_coordinate(group, "spatial_ref", np.array(0, np.int32), cf_attributes(layout.georeference))
    for name, centres in pixel_centres(layout.georeference, layout.shape).items():
        _add_coordinate(group, name, centres, {"axis": name.upper()})
    placed: dict[str, Any] = {"grid_mapping": "spatial_ref", "coordinates": "spatial_ref"}
    return placed | ({"_CRS": {"wkt": crs}} if crs else {})  # GDAL looks here, not at the grid mapping.

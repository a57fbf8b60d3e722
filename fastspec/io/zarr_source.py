"""Zarr arrays and groups as others write them, OME-Zarr, and our own cubes."""

import base64
import struct
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from fastspec.errors import FastspecError
from fastspec.io.conventions import QUANTITIES, axis_roles, with_no_data, with_scale, with_wavelengths
from fastspec.io.location import Location
from fastspec.io.picture_colour import untagged
from fastspec.io.placement import edge_and_step
from fastspec.io.raster import Georeference, Raster
from fastspec.io.variables import choose_variable, sliced_raster
from fastspec.io.zarr_chunks import chunks_fingerprint, uncompressed_raster

NEWEST_FORMAT = 1


def open_zarr(location: Location, variable: str | None) -> Raster:
    node = zarr.open(location.address, mode="r")
    if isinstance(node, zarr.Array):
        return _array_raster(location, location.name, node, _dimensions(node), {})
    if (version := node.attrs.get("fastspec_format", 0)) not in range(NEWEST_FORMAT + 1):
        raise FastspecError(
            f"{location.name} is a cube of format {version}, but this fastspec reads up to {NEWEST_FORMAT}: "
            "upgrade fastspec"
        )
    ome: Any = node.attrs.get("ome", node.attrs)
    if variable is None and "bioformats2raw.layout" in ome:
        return open_zarr(location / "0", None)
    if variable is None and "multiscales" in ome:
        return _ome_raster(location, node, ome)
    arrays = dict(node.arrays())
    if variable is not None and isinstance(nested := node.get(variable), zarr.Array):
        arrays[variable] = nested
    key = choose_variable(location.name, {key: array.shape for key, array in arrays.items()}, variable)
    array = arrays[key]
    raster = _array_raster(location / key, location.name, array, _dimensions(array), arrays)
    quantity = array.attrs.get("quantity", node.attrs.get("quantity"))
    return replace(raster, quantity=str(quantity) if quantity in QUANTITIES else None)


def _ome_raster(location: Location, group: zarr.Group, ome: Mapping[str, Any]) -> Raster:
    """The finest level of the first pyramid."""
    pyramid = ome["multiscales"][0]
    key = pyramid["datasets"][0]["path"]
    axes = [axis if isinstance(axis, str) else axis["name"] for axis in pyramid.get("axes", "tczyx")]
    return untagged(_array_raster(location / key, location.name, group[key], axes, {}))


def _array_raster(
    location: Location, name: str, array: Any, dimensions: Any, beside: Mapping[str, Any]
) -> Raster:
    roles = axis_roles(name, array.shape, dimensions)
    raster = uncompressed_raster(location, array, roles) or sliced_raster(name, array, roles, array.chunks)
    raster = replace(raster, name=name, fingerprint=partial(chunks_fingerprint, location))
    attributes = array.attrs
    raster = with_no_data(raster, _fill_value(array))
    raster = with_scale(raster, attributes.get("scale_factor"), attributes.get("add_offset"), "scale_factor")
    if not dimensions:
        return raster
    coordinates = {role: beside.get(dimension) for role, dimension in zip(roles, dimensions)}
    bands = beside.get("wavelength", coordinates["p"])
    if bands is not None and bands.shape == raster.shape[2:] and bands.dtype.kind in "uif":
        raster = with_wavelengths(raster, bands[:], bands.attrs.get("units"))
    mapping = beside.get(attributes.get("grid_mapping", "spatial_ref"))
    return replace(raster, georeference=_georeference(mapping, coordinates["x"], coordinates["y"]))


def _dimensions(array: Any) -> Any:
    return getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")


def _fill_value(array: Any) -> float | None:
    """The CF no-data value, where xarray would find it. Zarr's default of 0 is black, not missing."""
    marker = array.attrs.get("_FillValue", array.attrs.get("missing_value"))
    if marker is None and array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in array.attrs:
        marker = array.fill_value or None
    if isinstance(marker, str) and marker.endswith("="):  # xarray's spelling of a float
        return struct.unpack("<d", base64.b64decode(marker))[0]
    return None if marker is None else float(marker)


def _georeference(mapping: Any, x: Any, y: Any) -> Georeference | None:
    """From a CF grid mapping. Coordinates come first, since cropping in xarray leaves GeoTransform stale."""
    if mapping is None:
        return None
    crs = mapping.attrs.get("crs_wkt") or mapping.attrs.get("spatial_ref") or None
    stated = [float(number) for number in mapping.attrs.get("GeoTransform", "").split()]
    is_rotated = bool(stated and (stated[2] or stated[4]))
    if not is_rotated and all(axis is not None and axis.size > 1 for axis in (x, y)):
        (left, across), (top, down) = edge_and_step(x), edge_and_step(y)
        derived = [left, across, 0.0, top, 0.0, down]
        if not stated or not np.allclose(stated, derived, rtol=0, atol=1e-4 * abs(across)):
            stated = derived
    return Georeference(crs, tuple(stated)) if len(stated) == 6 else None  # type: ignore[arg-type]

"""Zarr as zarr-python, xarray and OME tools write it."""

import tracemalloc

import numpy as np
import pytest
import xarray
import zarr
from raster_checks import ALL, assert_reads, light_of, noise

from fastspec.errors import FastspecError
from fastspec.io import zarr_chunks
from fastspec.io.formats import is_one_raster, open_raster

RGB = noise((20, 30, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.zarr"


@pytest.mark.parametrize(
    "options", [{"zarr_format": 2}, {"zarr_format": 2, "order": "F"}, {"shards": (16, 16, 3)}]
)
def test_a_bare_array_declares_nothing_and_zero_is_black(path, options):
    zarr.create_array(path, data=RGB, chunks=(8, 16, 3), **options)
    raster = assert_reads(path, RGB)
    assert (raster.chunks, raster.encoding.curve, raster.alpha) == ((8, 16), None, False)
    assert is_one_raster(path)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("order", [("channel", "y", "x"), ("x", "channel", "y")])
def test_named_dimensions_are_honoured(path, zarr_format, order):
    image = xarray.DataArray(RGB, dims=("y", "x", "channel"), name="photo").transpose(*order)
    image.to_zarr(path, zarr_format=zarr_format, consolidated=False)
    assert_reads(path, RGB)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "uint16", "scale_factor": 1e-4, "_FillValue": 65535},
        {"dtype": "int16", "scale_factor": 1e-4, "add_offset": 0.5, "_FillValue": -9999},
        {"dtype": "float32", "_FillValue": -1.0},
    ],
)
def test_cf_cubes_decode_as_in_xarray(path, zarr_format, encoding):
    values = noise((4, 5, 6), np.float32)
    values[:, 2, 3] = np.nan
    wavelength = ("wavelength", [0.4, 0.5, 0.6, 0.7], {"units": "um"})
    cube = xarray.Dataset({"spectra": (("wavelength", "y", "x"), values)}, {"wavelength": wavelength})
    cube.attrs["quantity"] = "radiance"
    cube.to_zarr(path, zarr_format=zarr_format, encoding={"spectra": encoding}, consolidated=False)
    raster, light = open_raster(path), light_of(path)
    if raster.alpha:
        light[raster.read(ALL, ALL)[..., -1] == 0] = np.nan
    np.testing.assert_allclose(light, values.transpose(1, 2, 0), atol=1e-4)
    assert (raster.wavelengths.tolist(), raster.quantity) == ([400, 500, 600, 700], "radiance")


def test_a_cropped_cube_is_placed_by_its_coordinates(path):
    place = ((), 0, {"crs_wkt": "WKT", "GeoTransform": "100 2 0 50 0 -2"})
    coordinates = {"y": 49 - 2 * np.arange(20), "x": 101 + 2 * np.arange(30), "spatial_ref": place}
    image = xarray.DataArray(RGB, coordinates, ("y", "x", "band"), name="image")
    image[5:, 10:].to_zarr(path, consolidated=False)
    assert open_raster(path).georeference.transform == (120, 2, 0, 40, 0, -2)


@pytest.mark.parametrize("version", ["0.1", "0.4", "0.5"])
def test_ome_zarr_gives_its_finest_level(path, version):
    group = zarr.create_group(path, zarr_format=3 if version == "0.5" else 2)
    planes = RGB.transpose(2, 0, 1)[None, :, None]
    group.create_array("s0", data=planes, chunks=(1, 1, 1, 8, 8))
    group.create_array("s1", data=planes[..., ::2, ::2])
    pyramid = {"datasets": [{"path": "s0"}, {"path": "s1"}]}
    if version != "0.1":
        pyramid["axes"] = [{"name": name} for name in "tczyx"]
    group.attrs.update(
        {"ome": {"multiscales": [pyramid]}} if version == "0.5" else {"multiscales": [pyramid]}
    )
    assert assert_reads(path, RGB).encoding.curve == "srgb"


@pytest.mark.parametrize("options", [{"zarr_format": 2, "order": "F"}, {"zarr_format": 3}])
def test_a_huge_uncompressed_chunk_is_read_by_window(path, options):
    pixels = np.tile(RGB, (110, 70, 1))
    zarr.create_array(path, data=pixels, chunks=(2100, 2050, 3), compressors=None, **options)
    raster = assert_reads(path, pixels)
    tracemalloc.start()
    raster.read(slice(500, 600), slice(500, 600))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert raster.chunks == (1, 1) and peak < 2e6


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {}, {"shards": (16, 16, 3)}])
def test_the_fingerprint_notices_one_rewritten_chunk(path, options):
    array = zarr.create_array(path, data=RGB, chunks=(4, 4, 3), compressors=None, **options)
    before = open_raster(path).fingerprint()
    assert open_raster(path).fingerprint() == before
    array[9, 9, 0] = RGB[9, 9, 0] ^ 1
    assert open_raster(path).fingerprint() != before


def test_the_fingerprint_of_a_vast_array_samples_it_to_the_last_chunk(path, monkeypatch):
    monkeypatch.setattr(zarr_chunks, "_MOST_STATS", 1000)
    array = zarr.create_array(path, shape=(10**7, 10**7, 3), chunks=(64, 64, 3), dtype="u1")
    before = open_raster(path).fingerprint()
    array[-1, -1] = 1
    assert open_raster(path).fingerprint() != before


def test_what_is_not_one_colour_image_is_refused(path):
    for shape, message in (
        ((20, 30), "greyscale"),
        ((5, 20, 30, 3), "stack"),
        ((10**6, 10**6, 3), "declares a size"),
    ):
        zarr.create_array(path, shape=shape, chunks=shape, dtype="u1", overwrite=True)
        with pytest.raises(FastspecError, match=message):
            open_raster(path)


def test_a_newer_format_is_refused(path):
    zarr.create_group(path, attributes={"fastspec_format": 2}).create_array("spectra", data=RGB)
    with pytest.raises(FastspecError, match="upgrade fastspec"):
        open_raster(path)


def test_a_corrupt_chunk_is_one_line(path):
    zarr.create_array(path, data=RGB, chunks=(8, 8, 3))
    (path / "c/1/1/0").write_bytes(b"rubbish")
    with pytest.raises(FastspecError, match="it is corrupt"):
        open_raster(path).read(ALL, ALL)

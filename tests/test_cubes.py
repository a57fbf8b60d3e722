"""What `reconstruct` stores, as other people's readers see it."""

import json
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import dask.array
import numpy as np
import pytest
import xarray
from jobs import BASIS, WAVELENGTHS, linear_model, picture, read, save_zarr, stacked_model
from PIL import Image

import fastspec
from fastspec.cli.main import main
from fastspec.errors import FastspecError
from fastspec.io.array import array_raster
from fastspec.io.raster import Georeference, Raster
from fastspec.io.site import Site
from fastspec.model.predictor import Counts
from fastspec.tiles.runner import Runner
from fastspec.workflows.build import Build
from fastspec.workflows.layout import Storage
from fastspec.workflows.model_recipe import Request, model_recipe

STORED = Path(__file__).parent / "stored"
RGB = picture(300, 520) / np.float32(255)


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"zarr_format": 2},
        {"dtype": "uint16"},
        {"dtype": np.uint16, "zarr_format": 2, "compression": "blosc"},
        {"compression": "zstd"},
        {"compression": "gzip", "zarr_format": 2},
        {"chunks": (4, 64, 100)},
        {"chunks": (4, 64, 64), "shards": (8, 128, 256)},
        {"shards": (16, 512, 512), "compression": "blosc"},
    ],
    ids=str,
)
def test_plain_xarray_reads_every_kind_of_storage(tmp_path, storage):
    rgb = RGB.copy()
    rgb[5, 7], rgb[0, 0] = np.nan, 0
    with warnings.catch_warnings(action="error"):
        report = fastspec.reconstruct(rgb, tmp_path / "c.zarr", linear_model(), **storage)
        cube = xarray.open_zarr(tmp_path / "c.zarr").load()
    assert cube.spectra.dims == ("wavelength", "y", "x") and cube.wavelength.units == "nm"
    assert np.array_equal(cube.wavelength, WAVELENGTHS)
    np.testing.assert_allclose(cube.spectra.transpose("y", "x", ...), rgb @ BASIS, atol=3e-5)
    np.testing.assert_allclose(fastspec.open(tmp_path / "c.zarr"), cube.spectra, atol=1e-6)
    assert (cube.fastspec_format, cube.quantity) == (1, "reflectance")
    assert json.loads(cube.model)["method"] == "Linear"
    assert (report.pixels, report.no_data) == (300 * 520, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["c.zarr"]


@pytest.mark.parametrize("name", ["cube-1-v2.zarr", "cube-1-v3.zarr"])
def test_cubes_of_the_first_format_still_open(name):
    expected = np.arange(18).reshape(2, 3, 3) / 18 @ BASIS[:, [1, 5]]
    np.testing.assert_allclose(read(STORED / name), expected, atol=3e-5)
    np.testing.assert_allclose(fastspec.open(STORED / name).transpose("y", "x", ...), expected, atol=3e-5)


@pytest.mark.parametrize("settings", [{"threads": 1}, {"threads": 3, "chunks": (3, 37, 41)}])
def test_tiles_leave_no_seam(tmp_path, settings):
    pixels, model = picture(), stacked_model()
    fastspec.reconstruct(
        save_zarr(tmp_path / "i.zarr", pixels, (90, 110, 3)), tmp_path / "c.zarr", model, **settings
    )
    np.testing.assert_allclose(read(tmp_path / "c.zarr"), model.predict(pixels), atol=1e-6)


def test_a_region_and_some_bands_equal_that_part_of_the_whole(tmp_path):
    pixels, model = picture(), stacked_model()
    fastspec.reconstruct(pixels, tmp_path / "c.zarr", model, region=np.s_[33:, 100:-7], bands=[430, 550])
    np.testing.assert_allclose(
        read(tmp_path / "c.zarr"), model.predict(pixels)[33:, 100:-7, [1, 5]], atol=1e-6
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 70_000), (70_000, 1), (257, 257)])
def test_odd_shapes(tmp_path, shape):
    rgb = picture(*shape) / 255
    fastspec.reconstruct(dask.array.from_array(rgb, 40_000), tmp_path / "c.zarr", linear_model())
    np.testing.assert_allclose(read(tmp_path / "c.zarr"), rgb @ BASIS, atol=1e-5)


def test_values_beyond_uint16_are_clipped_and_counted(tmp_path):
    report = fastspec.reconstruct(RGB, tmp_path / "c.zarr", linear_model(), dtype="uint16", largest=0.25)
    np.testing.assert_allclose(read(tmp_path / "c.zarr"), np.minimum(RGB @ BASIS, 0.25), atol=2e-5)
    assert report.clipped == pytest.approx((RGB @ BASIS > 0.25).sum(), rel=1e-3)


def test_uint16_makes_room_for_radiance(tmp_path):
    model = fastspec.fit(
        fastspec.Linear(), RGB, RGB @ BASIS * 3000, wavelengths=WAVELENGTHS, scale=1, quantity="radiance"
    )
    assert fastspec.reconstruct(RGB, tmp_path / "c.zarr", model, dtype="uint16").clipped == 0
    np.testing.assert_allclose(read(tmp_path / "c.zarr"), model.predict(RGB), atol=0.1)


def test_gdal_places_a_region_on_the_ground(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    crs = rasterio.CRS.from_epsg(32618)
    source = replace(array_raster(RGB), georeference=Georeference(crs.to_wkt(), (5e5, 2, 0, 4e6, 0, -3)))
    fastspec.reconstruct(source, tmp_path / "c.zarr", linear_model(), region=np.s_[10:, 20:], zarr_format=2)
    with rasterio.open(f'ZARR:"{tmp_path}/c.zarr":/spectra:5') as band:
        assert band.crs == crs
        assert band.transform.to_gdal() == pytest.approx((5e5 + 40, 2, 0, 4e6 - 30, 0, -3))
        np.testing.assert_allclose(band.read(1), RGB[10:, 20:] @ BASIS[:, 5], atol=1e-5)
    for cube in (xarray.open_zarr(tmp_path / "c.zarr").spectra, fastspec.open(tmp_path / "c.zarr")):
        assert (cube.x[0], cube.y[0]) == (5e5 + 41, 4e6 - 31.5)
        assert rasterio.CRS.from_wkt(cube.spatial_ref.crs_wkt) == crs


@pytest.mark.parametrize("storage", [{}, {"dtype": "uint16", "zarr_format": 2}, {"shards": (8, 512, 512)}])
def test_error_maps_lie_beside_the_spectra(tmp_path, storage):
    greys = RGB.mean(axis=2, keepdims=True) * (0.9 + RGB / 5)
    model = fastspec.fit(fastspec.Linear(), greys, greys**1.2 @ BASIS, wavelengths=WAVELENGTHS)
    report = fastspec.reconstruct(RGB, tmp_path / "c.zarr", model, error_map=True, **storage)
    cube, errors = xarray.open_zarr(tmp_path / "c.zarr"), model.predict_error(RGB)
    np.testing.assert_allclose(np.dstack([cube.expected_error, cube.error_bound, cube.unfamiliar]), errors)
    assert 0 < report.unfamiliar == errors[..., 2].sum() < report.pixels
    assert "unlike any in training" in str(report)
    assert fastspec.open(tmp_path / "c.zarr").shape == (11, 300, 520)
    with pytest.raises(FastspecError, match="only Zarr"):
        fastspec.reconstruct(RGB, tmp_path / "c.tif", model, error_map=True)


def test_any_function_of_a_patch_makes_a_cube_with_maps(tmp_path):
    def fill(patch):
        patch.out[...] = np.r_[patch.place.rows][:, None, None]
        patch.maps["column"][...] = np.r_[patch.place.columns]
        return Counts(patch.place.pixels)

    model, runner = linear_model(), Runner()
    recipe = model_recipe(Request(model, model.readout(), Storage()), array_raster(RGB), runner)
    recipe = replace(recipe, layout=replace(recipe.layout, maps=("column",)), filler=lambda _: fill)
    Build(recipe, Site(tmp_path / "c.zarr"), runner).run()
    cube = xarray.open_zarr(tmp_path / "c.zarr")
    assert np.array_equal([cube.spectra[3], cube.column], np.indices(RGB.shape[:2]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dtype": "int8"}, "float32 or uint16"),
        ({"region": np.s_[:301, :]}, "300 x 520"),
        ({"region": np.s_[9:9, :]}, "region"),
        ({"bands": [800]}, "800"),
        ({"compression": "rar"}, "zstd"),
        ({"shards": (8, 300, 300)}, "whole chunks"),
        ({"shards": (8, 256, 256), "zarr_format": 2}, "no shards"),
        ({"chunks": (0, 1, 1)}, "positive"),
        ({"memory": "1MB"}, "--memory"),
        ({"src": RGB[:0]}, "no pixels"),
        ({"src": RGB[..., :2]}, "channels"),
        ({"dst": "new/cube.npy"}, "suffix"),
    ],
)
def test_bad_requests_leave_nothing(tmp_path, monkeypatch, settings, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FastspecError, match=cause):
        fastspec.reconstruct(**{"src": RGB, "dst": "new/c.zarr", "model": linear_model()} | settings)
    assert not list(tmp_path.iterdir())


def test_pixels_found_to_be_bad_on_the_way_leave_nothing(tmp_path):
    rgb = picture() / np.float32(255)
    rgb[-1, -1] = 255
    with pytest.raises(FastspecError, match="scale"):
        fastspec.reconstruct(rgb, tmp_path / "c.zarr", replace(linear_model(), space="srgb"))
    assert not list(tmp_path.iterdir())


def test_the_plan_is_true_and_writes_nothing(tmp_path):
    plan = fastspec.reconstruct(RGB, tmp_path / "new/c.zarr", linear_model(), dry_run=True)
    assert not list(tmp_path.iterdir())
    assert fastspec.reconstruct(RGB, tmp_path / "c.zarr", linear_model()).tiles_done == plan.tiles
    chunks = (path for path in (tmp_path / "c.zarr/spectra/c").rglob("*") if path.is_file())
    assert sum(path.stat().st_size for path in chunks) == plan.output_bytes


def test_a_cube_that_no_disk_holds_is_refused_unread(tmp_path):
    huge = Raster("huge", (10**8, 10**8, 3), np.dtype(np.uint8), None, fingerprint=lambda: "")
    with pytest.raises(FastspecError, match=r"needs .* free: .*--dtype uint16, --bands, --region"):
        fastspec.reconstruct(huge, tmp_path / "c.zarr", linear_model())
    assert not list(tmp_path.iterdir())


def test_open_decodes_a_picture_lazily(tmp_path):
    pixels = np.full((4, 5, 4), 128, np.uint8)
    pixels[1, 2, 3] = 0
    Image.fromarray(pixels).save(tmp_path / "p.png")
    image = fastspec.open(tmp_path / "p.png")
    assert image.dims == ("y", "x", "channel") and image.chunks and image.attrs["space"] == "srgb"
    np.testing.assert_allclose(image[0, 0], 0.21586, atol=1e-5)
    assert image.isnull().sum() == image[1, 2].isnull().sum() == 3


@pytest.mark.parametrize("settings", [{}, {"white_level": 4095}])
@pytest.mark.parametrize("alpha", [False, True])
def test_an_opened_image_gives_the_cube_that_its_file_does(tmp_path, settings, alpha):
    tifffile = pytest.importorskip("tifffile")
    pixels = np.dstack([picture(40, 50).astype(np.uint16) * 16, np.tri(40, 50, dtype=np.uint16) * 65535])
    tifffile.imwrite(tmp_path / "p.tif", pixels[..., : 3 + alpha], photometric="rgb")
    model = replace(linear_model(), encoding="srgb")
    fastspec.reconstruct(tmp_path / "p.tif", tmp_path / "file.zarr", model, **settings)
    fastspec.reconstruct(fastspec.open(tmp_path / "p.tif", **settings), tmp_path / "opened.zarr", model)
    np.testing.assert_allclose(read(tmp_path / "opened.zarr"), read(tmp_path / "file.zarr"), atol=1e-6)
    lazy = model.predict(fastspec.open(tmp_path / "p.tif", **settings))
    np.testing.assert_allclose(lazy.transpose("y", "x", ...), read(tmp_path / "file.zarr"), atol=1e-6)


def test_an_image_that_the_user_has_scaled_is_not_scaled_again(tmp_path):
    pixels = picture(40, 50).astype(np.uint16) * 16
    image = fastspec.open(save_zarr(tmp_path / "i.zarr", pixels), white_level=4095)
    fastspec.reconstruct(image / 4095, tmp_path / "c.zarr", linear_model())
    np.testing.assert_allclose(read(tmp_path / "c.zarr"), pixels / 4095 @ BASIS, atol=1e-5)


def test_the_command_mirrors_the_library(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    linear_model().save("m.fastspec")
    arguments = (
        f"reconstruct {save_zarr('i.zarr', RGB)} c.zarr -m m.fastspec --bands 430:490:30 --region 5:9,:7"
    )
    assert main([*arguments.split(), "--dry-run"]) == 0 and "4 x 7 pixels, 3 bands" in capsys.readouterr().out
    assert main(arguments.split()) == 0
    np.testing.assert_allclose(read("c.zarr"), RGB[5:9, :7] @ BASIS[:, 1:4], atol=1e-5)
    assert main([*arguments.split(), "--bands", "700:400:10"]) == 2


def test_a_photo_needs_no_slow_import(tmp_path):
    Image.fromarray(picture(20, 20)).save(tmp_path / "p.jpg")
    script = (
        "import sys; from fastspec.cli.main import main;"
        "assert main(['reconstruct', 'p.jpg', 'c.zarr']) == 0;"
        "print({'xarray', 'dask.array', 'colour', 'distributed', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).endswith(
        "set()\n"
    )

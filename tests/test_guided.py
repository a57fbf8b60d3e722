"""Guided reconstruction gives the right cube, whatever the sizes, the tiling and the storage."""

import numpy as np
import pytest
import xarray
from click.testing import CliRunner
from guided_scenes import CAMERA, WAVELENGTHS, mrae, naive, scene, sharpen, shrink
from jobs import read, save_zarr, watched
from PIL import Image
from scipy import ndimage

import fastspec
from fastspec import FastspecError
from fastspec.cli.commands.reconstruct import command
from fastspec.colour.cameras import camera_response
from fastspec.colour.encoding import linear_to_srgb, srgb_to_linear
from fastspec.io.array import array_raster
from fastspec.tiles.runner import Runner
from fastspec.workflows.guided import cells, pairing, sharpening
from fastspec.workflows.guided.maps import choose_fitting

CUBE = scene()
IMAGE, GUIDE = CUBE @ CAMERA, shrink(CUBE)


def fitting_of(image, guide):
    paired = pairing.pair(array_raster(image), pairing.Guide(guide, WAVELENGTHS), Runner(progress=False))
    return choose_fitting(paired.sample)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return sharpen(tmp_path_factory.mktemp("plain"), IMAGE, GUIDE)[1]


@pytest.mark.parametrize(("shape", "channels"), [((9, 11), 3), ((17, 5), 3), ((30, 40), 6), ((1, 1), 3)])
def test_it_matches_a_plain_reference(tmp_path, shape, channels):
    cube = CUBE[:70, :83]
    camera = np.exp(-(((WAVELENGTHS[:, None] - np.linspace(450, 650, channels)) / 50) ** 2))
    image, guide = cube @ camera, shrink(cube, shape)
    expected = naive(image, guide, fitting_of(image, guide))
    np.testing.assert_allclose(sharpen(tmp_path, image, guide)[1], expected, atol=2e-5)


def test_it_beats_interpolation_and_the_best_single_matrix(plain):
    pixels, spectra = IMAGE.reshape(-1, 3), CUBE.reshape(-1, len(WAVELENGTHS))
    by_matrix = mrae(CUBE, IMAGE @ np.linalg.lstsq(pixels, spectra)[0])
    by_zoom = mrae(CUBE, ndimage.zoom(GUIDE, (8, 8, 1), order=1, mode="nearest", grid_mode=True))
    assert mrae(CUBE, plain) < min(by_matrix, by_zoom) / 3
    assert plain.min() >= 0
    assert mrae(GUIDE, shrink(plain)) < 0.02


def test_spectra_that_are_linear_in_the_colour_come_back(tmp_path):
    cube = IMAGE @ np.random.default_rng(0).random((3, 70))
    _, result = sharpen(tmp_path, IMAGE, shrink(cube), wavelengths=np.arange(400, 1100, 10))
    assert mrae(cube, result) < 1e-3


@pytest.mark.parametrize("shape", [(64, 80), (128, 200)])
def test_a_guide_as_fine_as_the_image_or_finer_comes_back(tmp_path, shape):
    _, result = sharpen(tmp_path, shrink(IMAGE, (64, 80)), shrink(CUBE, shape))
    assert mrae(shrink(shrink(CUBE, shape), (64, 80)), result) < 1e-3


def test_the_guide_sets_the_scale_and_the_image_does_not(tmp_path, plain):
    np.testing.assert_allclose(
        sharpen(tmp_path, IMAGE * [900, 400, 70], 50 * GUIDE)[1], 50 * plain, atol=2e-3
    )


@pytest.mark.parametrize("shape", [(24, 30), (53, 41), (2, 3), (192, 240)])
def test_tiles_and_regions_leave_no_seams(tmp_path, monkeypatch, shape):
    guide = shrink(ndimage.gaussian_filter(np.roll(CUBE, 2 * (shape[0] < 99), 1), (2, 2, 0)), shape)
    whole = sharpen(tmp_path, IMAGE, guide)[1]
    np.testing.assert_array_equal(sharpen(tmp_path, IMAGE, guide, chunks=(4, 37, 50))[1], whole)
    # Now nothing is held, and all is read in small pieces, as for a large pair.
    monkeypatch.setattr(pairing, "HELD_COLOURS", 0)
    monkeypatch.setattr(pairing, "HELD_SPECTRA", 0)
    monkeypatch.setattr(cells, "PIECE_VALUES", 9000)
    monkeypatch.setattr(sharpening, "MAP_BYTES", 2**16)
    monkeypatch.setattr(sharpening, "WINDOW_BYTES", 0)
    region = np.s_[13:150, 101:240]
    np.testing.assert_allclose(sharpen(tmp_path, IMAGE, guide, region=region)[1], whole[region], atol=1e-5)


def test_bands_cameras_and_counts_are_views_of_the_same_cube(tmp_path, plain):
    np.testing.assert_allclose(
        sharpen(tmp_path, IMAGE, GUIDE, bands=[430, 550])[1], plain[..., [1, 5]], atol=1e-6
    )
    seen = sharpen(tmp_path, IMAGE, GUIDE, camera="cie1931", light="D65")[1]
    assert mrae(plain @ camera_response("cie1931", WAVELENGTHS, "D65"), seen) < 1e-4
    report, counts = sharpen(tmp_path, IMAGE, GUIDE, dtype="uint16")
    np.testing.assert_allclose(counts, plain, atol=4e-5)
    assert report.clipped == 0
    assert sharpen(tmp_path, IMAGE, GUIDE, dtype="uint16", largest=0.25)[0].clipped == pytest.approx(
        (plain > 0.25).sum(), rel=1e-3
    )


def test_missing_data_stay_where_they_are(tmp_path):
    image, guide = IMAGE.copy(), GUIDE.copy()
    image[5, 7, 1], image[100:130, 50:90], guide[3, 20, 4], guide[20:, :2] = np.inf, np.nan, np.nan, np.nan
    missing = ~np.isfinite(image).all(-1) | np.isnan(guide).any(-1).repeat(8, 0).repeat(8, 1)
    report, result = sharpen(tmp_path, image, guide)
    np.testing.assert_array_equal(np.isnan(result), np.broadcast_to(missing[..., None], result.shape))
    assert report.no_data == missing.sum()
    assert mrae(CUBE[~missing], result[~missing]) < 0.06


def test_an_empty_band_stays_empty_and_spoils_no_other(tmp_path):
    guide = GUIDE.copy()
    guide[..., 3] = np.nan
    result = sharpen(tmp_path, IMAGE, guide)[1]
    assert np.isnan(result[..., 3]).all()
    assert mrae(np.delete(CUBE, 3, -1), np.delete(result, 3, -1)) < 0.06
    picked = sharpen(tmp_path, IMAGE, guide, bands=WAVELENGTHS[2:4])[1]
    np.testing.assert_allclose(picked, result[..., 2:4], atol=1e-6)


def test_black_gives_black(tmp_path):
    assert not sharpen(tmp_path, 0 * IMAGE, 0 * GUIDE)[1].any()


@pytest.mark.parametrize("suffix", [".zarr", ".tif", ".hdr"])
def test_the_command_takes_a_png_with_alpha_and_a_stored_guide(tmp_path, suffix):
    codes = (255 * linear_to_srgb(IMAGE / IMAGE.max())).round().astype(np.uint8)
    alpha = np.full(codes.shape[:2], 255, np.uint8)
    alpha[:8] = 0
    Image.fromarray(np.dstack([codes, alpha])).save(tmp_path / "photo.png")
    guide = xarray.DataArray(GUIDE, {"wavelength": WAVELENGTHS}, ("y", "x", "wavelength"))
    guide.to_dataset(name="spectra").to_zarr(tmp_path / "guide.zarr", consolidated=False)
    names = "photo.png", f"cube{suffix}", "guide.zarr"
    photo, cube, guide = (str(tmp_path / name) for name in names)
    assert "image and guide agree at" in CliRunner().invoke(command, [photo, cube, "--guide", guide]).output
    expected = sharpen(tmp_path, np.where(alpha[..., None], srgb_to_linear(codes / 255), np.nan), GUIDE)[1]
    np.testing.assert_allclose(fastspec.open(cube).values.transpose(1, 2, 0), expected, atol=1e-4)


def test_a_stopped_job_resumes_and_only_with_its_own_guide(tmp_path):
    cube, reads = scene(520, 1040), []
    image, guide, path = cube @ CAMERA, shrink(cube), tmp_path / "cube.zarr"
    settings = {"wavelengths": WAVELENGTHS, "threads": 1, "progress": False}
    fastspec.reconstruct(watched(image, reads), tmp_path / "whole.zarr", guide=guide, **settings)
    with pytest.raises(KeyboardInterrupt):
        fastspec.reconstruct(watched(image, [], fail_after=len(reads) - 2), path, guide=guide, **settings)
    with pytest.raises(FastspecError, match="overwrite"):
        fastspec.reconstruct(image, path, guide=1.01 * guide, **settings)
    report = fastspec.reconstruct(image, path, guide=guide, **settings)
    assert report.tiles_done == 2 < report.tiles_skipped
    np.testing.assert_array_equal(read(path), read(tmp_path / "whole.zarr"))
    again = fastspec.reconstruct(image, path, guide=guide, **settings)
    assert (again.tiles_done, again.agreement) == (0, report.agreement)


def test_a_cluster_gives_the_same_cube(tmp_path, plain):
    distributed = pytest.importorskip("distributed")
    image = save_zarr(tmp_path / "image.zarr", IMAGE, chunks=(64, 64, 3))
    with distributed.Client(n_workers=1, threads_per_worker=2, dashboard_address=None):
        np.testing.assert_allclose(sharpen(tmp_path, image, GUIDE)[1], plain, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"wavelengths": None}, "states no wavelengths"),
        ({"model": "srgb"}, "model"),
        ({"gains": [1, 1, 1]}, "gains"),
        ({"error_map": True}, "error"),
        ({"guide": None}, "guide"),
        ({"guide": GUIDE[0]}, "must be a cube"),
        ({"guide": GUIDE[:0]}, "with pixels"),
        ({"guide": GUIDE * np.nan}, "have data"),
        ({"src": IMAGE[..., :1]}, "channels"),
        ({"src": ["a.png", "b.png"], "dst": "cubes"}, "one image"),
        ({"memory": "1MB"}, "budget"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(tmp_path, monkeypatch, changes, cause):
    monkeypatch.chdir(tmp_path)
    request = {"src": IMAGE, "dst": "cube.zarr", "guide": GUIDE, "wavelengths": WAVELENGTHS} | changes
    with pytest.raises(FastspecError, match=cause):
        fastspec.reconstruct(**request, progress=False)
    assert not list(tmp_path.iterdir())


def test_the_guide_is_never_overwritten(tmp_path):
    path = save_zarr(tmp_path / "guide.zarr", GUIDE, chunks=GUIDE.shape)
    with pytest.raises(FastspecError, match="choose another place"):
        fastspec.reconstruct(IMAGE, path, guide=path, wavelengths=WAVELENGTHS, overwrite=True)

"""A chart gives the same model however it was photographed, and what is not the chart gives none."""

import numpy as np
import pytest
import tifffile
from chart_photos import CAMERA, SPECTRA, WAVELENGTHS, codes, corners_of, photograph, tilted
from PIL import Image

import fastspec
from fastspec import FastspecError
from fastspec.cli.main import main
from fastspec.colour.cameras import camera_response
from fastspec.colour.encoding import linear_to_srgb
from fastspec.colour.reflectances import builtin_reflectances
from fastspec.workflows.calibrate import held_out_spectra
from fastspec.workflows.chart import read_chart

PHOTO, PIXELS = photograph(), SPECTRA @ CAMERA
CORNERS = corners_of(PHOTO)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_every_orientation_gives_the_same_patches(turns, mirrored):
    photo = np.rot90(PHOTO[:, ::-1] if mirrored else PHOTO, turns)
    corners = np.random.default_rng(turns).permutation(corners_of(photo))
    chart = read_chart(photo, corners=corners)
    np.testing.assert_allclose(chart.pixels, PIXELS, rtol=1e-5)
    turn = ["upright", "on its side", "upside down", "on its side"][turns]
    assert chart.placement.orientation == turn + ", mirrored" * mirrored


@pytest.mark.parametrize(("angle", "mirrored"), [(0, False), (25, True), (100, False), (-140, False)])
def test_a_tilted_noisy_chart_is_found(angle, mirrored):
    pytest.importorskip("colour_checker_detection")
    photo = tilted(PHOTO[:, ::-1] if mirrored else PHOTO, angle)
    photo = photo.swapaxes(0, 1) if angle > 90 else photo
    chart = read_chart(photo + np.random.default_rng(0).normal(0, 0.001, photo.shape))
    assert not chart.left_out
    np.testing.assert_allclose(chart.pixels, PIXELS, atol=0.001)


@pytest.mark.parametrize("photo", [np.full((90, 120, 3), 0.3), photograph(np.roll(PIXELS, 7, 0)[::-1])])
def test_a_photo_without_the_chart_is_refused(photo):
    pytest.importorskip("colour_checker_detection")
    with pytest.raises(FastspecError, match="--corners"):
        read_chart(photo)


@pytest.mark.parametrize("shift", [(20, 0), (40, 0), (0, 40), (20, 20), (500, 0)])
def test_corners_that_miss_the_patches_are_refused(shift):
    with pytest.raises(FastspecError, match="does not match"):
        read_chart(PHOTO, corners=np.add(CORNERS, shift))


def test_glints_and_dust_do_not_move_a_patch():
    photo, chance = PHOTO.copy(), np.random.default_rng(0).random(PHOTO.shape[:2])
    photo[chance < 0.04], photo[chance > 0.96] = 1, 0
    np.testing.assert_allclose(read_chart(codes(photo), corners=CORNERS).pixels, PIXELS, atol=1e-4)


def test_flat_field_and_dark_frame_are_undone():
    shading = np.linspace(0.6, 1.1, PHOTO.shape[1])[:, None] * np.ones(PHOTO.shape)
    dark = np.full(PHOTO.shape, [0.02, 0.03, 0.04])
    flat = shading * [0.3, 0.5, 0.4] + dark
    chart = read_chart(PHOTO * shading + dark, corners=CORNERS, flat=flat, dark=dark)
    np.testing.assert_allclose(chart.pixels, 0.85 * PIXELS, rtol=0.002)
    with pytest.raises(FastspecError, match="in size"):
        read_chart(PHOTO, corners=CORNERS, flat=flat[1:])
    with pytest.raises(FastspecError, match="clipped or black"):
        read_chart(PHOTO, corners=CORNERS, flat=0 * flat)


@pytest.mark.parametrize("stored", [codes, np.float32])
def test_the_dark_level_reaches_prediction(stored, tmp_path):
    dark, method = np.full(PHOTO.shape, [0.02, 0.03, 0.04]), fastspec.Linear()
    photo = stored(PHOTO + dark)
    fastspec.calibrate(photo, method, corners=CORNERS, dark=stored(dark)).save(tmp_path / "model")
    expected = fastspec.calibrate(PHOTO, method, corners=CORNERS).predict(PHOTO)
    np.testing.assert_allclose(fastspec.load(tmp_path / "model").predict(photo), expected, atol=1e-3)


def test_clipped_patches_are_left_out_and_too_many_refused():
    chart = read_chart(codes(1.6 * PHOTO, 4095), corners=CORNERS, white_level=4095)
    assert chart.left_out == {18: "clipped"}
    model = fastspec.calibrate(chart, fastspec.Linear())
    assert (model.training["pairs"], model.training["saturated"]) == (23, 1)
    assert model.white_levels == {"uint16": 4095}
    with pytest.raises(FastspecError, match="less exposure"):
        read_chart(codes(8 * PHOTO), corners=CORNERS)


def test_the_reported_error_is_that_of_refitting_without_each_patch():
    chart, method = read_chart(PHOTO, corners=CORNERS), fastspec.Linear(ridge=0)
    rest = ~np.eye(24, dtype=bool)
    expected = [PIXELS[at] @ np.linalg.lstsq(PIXELS[rest[at]], SPECTRA[rest[at]])[0] for at in range(24)]
    np.testing.assert_allclose(held_out_spectra(chart, method), expected, atol=1e-4)
    mrae = np.mean(np.abs(expected - SPECTRA) / SPECTRA)
    assert fastspec.calibrate(chart, method).held_out["mrae"] == pytest.approx(mrae, rel=1e-3)


def test_a_high_degree_stays_sound_on_other_surfaces():
    model = fastspec.calibrate(PHOTO, fastspec.RootPolynomial(degree=4), corners=CORNERS)
    others = builtin_reflectances(WAVELENGTHS)[:289]
    assert np.sqrt(np.mean((model.predict(others @ CAMERA) - others) ** 2)) < 0.1


def test_an_undeclared_curve_is_noticed_and_a_declared_one_recorded():
    photo = codes(linear_to_srgb(photograph(SPECTRA @ camera_response("srgb", WAVELENGTHS))))
    with pytest.raises(FastspecError, match="--encoding srgb"):
        read_chart(photo, corners=CORNERS)
    model = fastspec.calibrate(photo, fastspec.Linear(), corners=CORNERS, encoding="srgb")
    assert (model.space, model.encoding) == ("srgb", "srgb")
    assert model.predict(photo)[200, 160].mean() == pytest.approx(SPECTRA[20].mean(), rel=0.05)


def test_another_chart_comes_as_a_grid_and_a_table(tmp_path):
    spectra = builtin_reflectances(WAVELENGTHS)[190:289:4]
    np.savetxt(table := tmp_path / "chart.csv", np.vstack([WAVELENGTHS, 100 * spectra]).T, delimiter=",")
    photo = np.rot90(photograph(spectra @ CAMERA, (5, 5)))
    given = {"corners": corners_of(photo), "spectra": table}
    chart = read_chart(photo, grid=(5, 5), scale=100, **given)
    np.testing.assert_allclose(chart.pixels, chart.spectra @ CAMERA, rtol=1e-4)
    with pytest.raises(FastspecError, match="percent"):
        read_chart(photo, grid=(5, 5), **given)
    with pytest.raises(FastspecError, match="25 spectra"):
        read_chart(photo, scale=100, **given)


def test_the_command_makes_a_model_for_that_cameras_files_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("chart.tif", codes(PHOTO), photometric="rgb")
    Image.new("RGB", (8, 8), "teal").save("photo.jpg")
    command = ["calibrate", "chart.tif", "--corners", ",".join(map(str, np.ravel(CORNERS)))]
    assert main(command) == 0
    assert "24 of 24" in capsys.readouterr().out
    assert Image.open("camera.png").width > 1000
    assert main(["reconstruct", "chart.tif", "cube.zarr", "-m", "camera.fastspec"]) == 0
    np.testing.assert_allclose(fastspec.open("cube.zarr")[:, 200, 160], SPECTRA[20], atol=0.06)
    assert main(["reconstruct", "photo.jpg", "other.zarr", "-m", "camera.fastspec"]) == 1
    assert "holds sRGB" in capsys.readouterr().err
    assert main(command) == 1
    assert "exists" in capsys.readouterr().err

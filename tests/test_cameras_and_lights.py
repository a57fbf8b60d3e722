"""Resampling, lights and cameras, against colour-science and against known values."""

import subprocess
import sys

import numpy as np
import pytest

from fastspec import FastspecError
from fastspec.colour.cameras import camera_response, camera_space
from fastspec.colour.catalogue import colour_science
from fastspec.colour.encoding import linear_to_srgb
from fastspec.colour.lights import light_name, light_spectrum
from fastspec.colour.reflectances import builtin_reflectances, colorchecker
from fastspec.colour.wavelengths import as_wavelengths, resampling_matrix

NM = np.arange(400.0, 701, 10)


@pytest.mark.parametrize(
    "source", [np.arange(380, 781, 4), np.arange(780, 379, -5), np.linspace(400, 1000, 580)]
)
def test_resampling_keeps_a_straight_line(source):
    np.testing.assert_allclose((0.2 + source / 1000) @ resampling_matrix(source, NM), 0.2 + NM / 1000)


def test_narrow_bands_are_averaged_and_coarse_ones_sampled():
    fine = np.arange(380, 721)
    spike = (fine == 543) @ resampling_matrix(fine, NM)
    np.testing.assert_allclose(spike, 0.1 * (NM == 540))
    np.testing.assert_array_equal(resampling_matrix(NM, [450, 550]), np.eye(31)[:, [5, 15]])


def test_a_range_that_is_not_covered_is_refused():
    with pytest.raises(FastspecError, match="cover 420 to 720 nm, but 400 to 700 nm"):
        resampling_matrix(NM + 20, NM)


@pytest.mark.parametrize("given", [range(400, 701, 10), "400:700:10", NM / 1000])
def test_wavelengths_in_any_spelling(given):
    np.testing.assert_array_equal(as_wavelengths(given), NM)


@pytest.mark.parametrize("given", [range(31), [400, 400], [400, np.nan], [], "blue", "400:700:0", "1:1e12:1"])
def test_what_cannot_be_wavelengths_is_refused(given):
    with pytest.raises(FastspecError, match="wavelengths"):
        as_wavelengths(given)


def test_the_1964_observer_is_sampled_and_scaled_to_y():
    observer = colour_science().MSDS_CMFS["CIE 1964 10 Degree Standard Observer"][NM]
    np.testing.assert_allclose(camera_response("CIE 1964", NM), observer / observer[:, 1].sum(), atol=1e-15)


@pytest.mark.parametrize("wavelengths", [NM, np.arange(380, 781, 5), np.arange(420, 721, 10)])
def test_flat_reflectances_are_grey_in_srgb(wavelengths):
    white = camera_response("sRGB", wavelengths).sum(0)
    np.testing.assert_allclose(white, 1, rtol=1e-12)
    assert np.round(255 * linear_to_srgb(0.18 * white)).tolist() == [118] * 3


def test_the_chart_has_its_published_colours():
    codes = 255 * linear_to_srgb(colorchecker(NM) @ camera_response("srgb", NM))
    np.testing.assert_allclose(codes[[0, 2, 21]], [[115, 82, 68], [98, 122, 157], [122, 122, 121]], atol=8)
    assert builtin_reflectances(NM).shape == (190 + 99 + 24 + 24, 31)


def test_uneven_bands_count_for_their_widths():
    uneven = np.concatenate([np.arange(400, 500, 2), np.arange(500, 701, 10)])
    whites = [camera_response("cie1931", each, "D65").sum(0) for each in (uneven, NM)]
    np.testing.assert_allclose(*whites, atol=0.01)


def test_a_lamp_keeps_its_colour_on_a_coarse_grid():
    white = camera_response("cie1931", NM, "f2").sum(0)
    published = colour_science().CCS_ILLUMINANTS["CIE 1931 2 Degree Standard Observer"]["FL2"]
    np.testing.assert_allclose(white[:2] / white.sum(), published, atol=2e-3)


def test_temperatures():
    np.testing.assert_allclose(light_spectrum("2856 K", NM), light_spectrum("a", NM), rtol=2e-3)
    np.testing.assert_allclose(light_spectrum("Daylight 6504K", NM), light_spectrum("d65", NM), rtol=2e-3)
    assert [light_name(each) for each in ("d65", "3200k", NM)] == ["D65", "blackbody 3200K", "custom"]


def test_a_camera_file_in_any_order_equals_the_camera_by_name(tmp_path):
    nikon = colour_science().MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"]
    rows = np.column_stack([nikon.wavelengths / 1000, 7 * nikon.values[:, ::-1]])[::-1]
    np.savetxt(tmp_path / "camera.csv", rows, delimiter=";", header="um;Blue;Green;Red", comments="")
    response = camera_response(tmp_path / "camera.csv", NM, "A")
    np.testing.assert_allclose(response, camera_response("nikon d5100", NM, "A"), atol=1e-12)
    assert response.sum(0).max() == pytest.approx(1)
    assert [camera_space(each) for each in (tmp_path / "camera.csv", "SRGB", "cie1964")] == [
        "camera",
        "srgb",
        "xyz",
    ]


def test_arrays_keep_their_scale():
    camera, light = np.random.default_rng(0).random((31, 6)), np.linspace(1, 9, 31)
    np.testing.assert_array_equal(camera_response(camera, NM, light), camera * light[:, None])


def test_a_file_of_several_lights_needs_a_choice(tmp_path):
    (tmp_path / "lamps.csv").write_text("nm,desk,hall\n400,1,4\n550,2,4\n700,3,4\n")
    with pytest.raises(FastspecError, match=r"lamps\.csv:desk"):
        light_spectrum(tmp_path / "lamps.csv", NM)
    np.testing.assert_allclose(light_spectrum(f"{tmp_path}/lamps.csv:Desk", NM), np.linspace(1, 3, 31))


@pytest.mark.parametrize(
    ("camera", "light", "cause"),
    [
        ("nikon d510", None, "did you mean 'Nikon D5100'"),
        ("srgb", "D56", "no light named 'D56'"),
        ("missing.csv", None, "no file missing.csv"),
        (np.ones((3, 31)), None, r"\(bands, channels\)"),
        ("srgb", np.ones(30), "each of the 31 bands"),
        ("srgb", np.zeros(31), "above zero"),
        ("srgb", "daylight 2000K", "4000 to 25000"),
    ],
)
def test_bad_cameras_and_lights(camera, light, cause):
    with pytest.raises(FastspecError, match=cause):
        camera_response(camera, NM, light)


def test_colour_science_is_imported_late_and_leaves_no_trace():
    code = """
import sys, numpy
from fastspec.colour.cameras import camera_response
camera_response(numpy.ones((2, 3)), [400, 500], "3000K")
assert "colour" not in sys.modules
before = numpy.get_printoptions()
camera_response("cie1931", [400, 500])
assert numpy.get_printoptions() == before
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_the_eye_is_blind_to_infrared_but_a_camera_may_not_be():
    wide = np.arange(400.0, 1001, 10)
    response = camera_response("srgb", wide, "FL2")
    np.testing.assert_array_equal(response[:39], camera_response("srgb", wide[:39], "FL2"))
    assert not response[39:].any()
    with pytest.raises(FastspecError, match="cover 380 to 780 nm"):
        camera_response("Nikon D5100", wide)

"""Figures hold the numbers that they claim to show."""

import subprocess
import sys

import numpy as np
import pytest
import xarray
from PIL import Image

import fastspec
from fastspec import FastspecError, plot
from fastspec.cli.main import main

WAVELENGTHS = np.arange(400.0, 701, 10)
IMAGE = np.random.default_rng(0).integers(60, 200, (12, 20, 3), np.uint8)


@pytest.fixture(scope="module")
def cube():
    return fastspec.load("srgb").predict(IMAGE)


def test_spectra_are_those_at_x_and_y_with_the_truth_dashed(cube):
    graph = plot.spectra(IMAGE, [(15, 3)], truth=cube / 2).axes[1]
    estimate, truth, _ = graph.lines
    np.testing.assert_allclose(estimate.get_xydata(), np.c_[WAVELENGTHS, cube[3, 15]], atol=1e-6)
    np.testing.assert_allclose(truth.get_ydata(), cube[3, 15] / 2)
    assert (truth.get_linestyle(), graph.get_xlabel()) == ("--", "Wavelength (nm)")
    with pytest.raises(FastspecError, match="outside"):
        plot.spectra(IMAGE, [(3, 15)])


def test_default_points_find_each_colour():
    image = np.array([[(200, 30, 30), (30, 200, 30), (30, 30, 200)]], np.uint8).repeat(9, 0).repeat(9, 1)
    marks = plot.spectra(image).axes[0].lines
    assert {mark.get_xdata()[0] // 9 for mark in marks} == {0, 1, 2}


def test_bands_share_one_scale(cube):
    first, second, _ = plot.bands(cube, [650, 455], wavelengths=WAVELENGTHS).axes
    assert (first.get_title(), second.get_title()) == ("455 nm", "650 nm")
    np.testing.assert_allclose(first.images[0].get_array(), cube[..., 5:7].mean(2), rtol=1e-5)
    assert first.images[0].get_clim() == second.images[0].get_clim()


def test_error_maps_show_where_the_error_is(cube):
    truth = cube.copy()
    truth[:, 10:] /= 1.25
    _, mrae, angle, _ = (axes.images[0].get_array() for axes in plot.errors(IMAGE, truth).axes)
    np.testing.assert_allclose(mrae, np.broadcast_to(np.repeat([0, 0.25], 10), (12, 20)), atol=1e-4)
    assert angle.max() < 0.01
    with pytest.raises(FastspecError, match="same pixels"):
        plot.errors(IMAGE, truth[1:])


def test_an_infrared_cube_with_gaps_can_be_drawn():
    values = np.full((9, 9, 20), 0.5)
    values[:6] = np.nan
    graph = plot.overview(values, wavelengths=np.linspace(900, 1700, 20)).axes[1]
    assert (graph.lines[0].get_ydata() == 0.5).all()


def test_the_command_writes_each_figure(cube, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("photo.png")
    np.save("truth.npy", cube)
    assert main(["plot", "photo.png", "a.svg", "--show", "spectra", "--at", "7,2", "--at", "1,1"]) == 0
    assert "x 7, y 2" in (tmp_path / "a.svg").read_text()
    assert main(["plot", "photo.png", "a.pdf", "--show", "errors", "--truth", "truth.npy"]) == 0
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert main(["plot", "photo.png", "b.png", "--show", "errors"]) == 1
    assert "--truth" in capsys.readouterr().err


def test_drawing_leaves_pyplot_alone():
    script = (
        "import sys, numpy; from fastspec import plot;"
        "plot.bands(numpy.ones((4, 4, 2)), wavelengths=[500, 600]);"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_demo_runs_twice_and_replaces_nobodys_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == main(["demo"]) == 0
    assert xarray.open_zarr("demo/grace_hopper.zarr").spectra.shape == (31, 600, 512)
    assert np.asarray(Image.open("demo/spectra.png")).std() > 30
    (tmp_path / "demo/spectra.png").write_text("mine")
    assert main(["demo"]) == 1
    assert (tmp_path / "demo/spectra.png").read_text() == "mine"

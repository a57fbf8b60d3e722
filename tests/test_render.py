"""Pictures of spectra, against known colours."""

import tracemalloc

import numpy as np
import pytest
import xarray
from matplotlib import cbook
from PIL import Image

import fastspec
from fastspec import FastspecError, render
from fastspec.cli.main import main
from fastspec.colour.catalogue import colour_science
from fastspec.colour.lights import light_spectrum
from fastspec.io.array import array_raster
from fastspec.tiles.runner import Runner
from fastspec.workflows.preview import shrink

WAVELENGTHS = np.arange(400.0, 701, 10)
PHOTO = np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))[::3, ::3]


def cube(values, wavelengths=WAVELENGTHS, quantity="reflectance"):
    values = values * np.ones((2, 2, len(wavelengths))) if np.ndim(values) < 3 else values
    attributes = {"quantity": quantity} if quantity else {}
    return xarray.DataArray(values, {"wavelength": wavelengths}, ("y", "x", "wavelength"), attrs=attributes)


@pytest.mark.parametrize("wavelengths", [WAVELENGTHS, np.arange(420.0, 721, 10), np.linspace(366, 1048, 580)])
def test_a_flat_18_percent_is_code_118(wavelengths):
    assert (render(cube(0.18, wavelengths)) == 118).all()
    assert (render(cube(0.18, wavelengths), band=555) == 118).all()


def test_a_light_tints_the_picture_unless_the_eye_adapts():
    # Illuminant A has x, y = 0.4476, 0.4074, which at Y = 0.18 is sRGB (156, 108, 58).
    np.testing.assert_allclose(render(cube(0.18), light="A")[0, 0], [156, 108, 58], atol=1)
    assert (render(cube(0.18), light="A", adapt=True) == 118).all()
    as_array = light_spectrum("A", WAVELENGTHS)
    np.testing.assert_array_equal(render(cube(0.18), light=as_array), render(cube(0.18), light="A"))


def test_a_photo_comes_back_as_itself():
    colour = colour_science()
    picture = render(cube(fastspec.load("srgb").predict(PHOTO)))
    before, after = (colour.XYZ_to_Lab(colour.sRGB_to_XYZ(each / 255)) for each in (PHOTO, picture))
    assert colour.delta_E(before, after, "CIE 2000").mean() < 0.5


@pytest.mark.parametrize("options", [{"light": "FL11"}, {"band": 615}, {"size": 30}])
def test_an_image_renders_as_its_cube_does(options):
    spectra = cube(fastspec.load("srgb").predict(PHOTO))
    np.testing.assert_allclose(render(PHOTO, **options).astype(int), render(spectra, **options), atol=1)


def test_radiance_is_exposed_and_cannot_be_relit():
    daylight = light_spectrum("D65", WAVELENGTHS) * np.array([[[500.0], [90.0]]]).repeat(200, 1)
    picture = render(cube(daylight, quantity="radiance"))
    assert picture[0, [0, -1]].tolist() == [[255] * 3, [118] * 3]
    with pytest.raises(FastspecError, match="lit already"):
        render(cube(daylight, quantity="radiance"), light="A")
    with pytest.raises(FastspecError, match="--quantity radiance"):
        render(cube(daylight, quantity=None))


def test_a_preview_averages_light_and_not_codes():
    checks = (np.indices((8, 8)).sum(0) % 2)[..., None] * np.ones(31)
    assert (render(cube(checks), size=2) == 188).all()


@pytest.mark.parametrize("size", [1, 7, 100, 699])
def test_blocks_are_means_of_what_has_data_in_any_tiling(size):
    values = np.random.default_rng(size).random((451, 700, 2), np.float32)
    values[::3, ::5] = np.nan
    preview = shrink(array_raster(values), size, Runner(2, "1MB", progress=False))
    (rows, columns, _), step = preview.values.shape, preview.step
    padded = np.full((rows * step, columns * step, 2), np.nan)
    padded[:451, :700] = values
    assert max(rows, columns) <= size
    expected = np.nanmean(padded.reshape(rows, step, columns, step, 2), (1, 3))
    np.testing.assert_allclose(preview.values, expected, rtol=1e-4)


def test_a_large_image_is_previewed_in_bounded_memory():
    render(PHOTO, size=8)
    large = np.broadcast_to(np.uint8(118), (4000, 10_240, 3))
    tracemalloc.start()
    picture = render(large, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert picture.shape == (800, 2048, 3)
    assert np.abs(picture.astype(int) - 118).max() <= 1
    assert peak < 2 * large.shape[0] * large.shape[1]


def test_no_data_is_transparent_or_marked(tmp_path):
    values = np.full((32, 32, 31), 0.18)
    values[:16] = np.nan
    for name in "a.png", "a.jpg":
        render(cube(values), tmp_path / name)
    assert np.asarray(Image.open(tmp_path / "a.png"))[[0, -1], 0, 3].tolist() == [0, 255]
    np.testing.assert_allclose(Image.open(tmp_path / "a.jpg").getpixel((0, 0)), (255, 0, 255), atol=2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("photo.png --overwrite", "an input"),
        ("mine.png", "exists"),
        ("new.gif", "suffix"),
        ("new.png --band 800", "400 to 700"),
        ("new.png --light D66", "no light named"),
        ("new.png --size 0", "size"),
        ("new.png --exposure -1", "positive"),
    ],
)
def test_the_command_refuses_and_writes_nothing(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("photo.png")
    (tmp_path / "mine.png").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["render", "photo.png", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

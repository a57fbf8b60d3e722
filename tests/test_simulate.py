"""Images from spectra, reflectance from radiance, and the light from both."""

import dask.array
import numpy as np
import pytest
import xarray
from test_evaluate import NM, scene

import fastspec
from fastspec import FastspecError
from fastspec.cli.main import main
from fastspec.colour.cameras import camera_response
from fastspec.colour.lights import light_spectrum
from fastspec.metrics import summarise

CAMERA = "Nikon D5100"
LIT = camera_response(CAMERA, NM, "A")


def labelled(cube, **attributes):
    return xarray.DataArray(
        cube.transpose(2, 0, 1), {"wavelength": NM}, ("wavelength", "y", "x"), attrs=attributes
    )


@pytest.mark.parametrize("shape", [(), (7,), (0, 3), (5, 6), (2, 3, 4)])
@pytest.mark.parametrize("kind", [np.asarray, dask.array.from_array])
def test_simulate_returns_the_kind_and_shape_it_was_given(kind, shape):
    spectra = kind(np.random.default_rng(0).random((*shape, 31)))
    rgb = fastspec.simulate(spectra, CAMERA, "A", 0.5, wavelengths=NM)
    assert (type(rgb), rgb.dtype) == (type(spectra), np.float32)
    np.testing.assert_allclose(rgb, 0.5 * np.asarray(spectra) @ LIT, rtol=1e-5, strict=False)


def test_an_xarray_keeps_its_coordinates_and_radiance_is_not_lit_twice():
    cube = scene(0)
    radiance = labelled(cube * light_spectrum("D65", NM), quantity="radiance").assign_coords(
        x=np.arange(50) * 2
    )
    rgb = fastspec.simulate(radiance)
    assert rgb.dims == ("y", "x", "channel")
    assert rgb.x[-1] == 98
    expected = fastspec.simulate(cube, wavelengths=NM)
    np.testing.assert_allclose(rgb * (expected.sum() / rgb.sum()), expected, atol=1e-5)
    with pytest.raises(FastspecError, match="lit already"):
        fastspec.simulate(radiance, light="A")


def test_integers_follow_the_scale_and_wavelengths_are_never_guessed():
    counts = np.full((2, 31), 2048, np.uint16)
    np.testing.assert_allclose(fastspec.simulate(counts, wavelengths=NM), 2048 / 65535, rtol=1e-5)
    np.testing.assert_allclose(fastspec.simulate(counts, wavelengths=NM, scale=4096), 0.5, rtol=1e-5)
    np.testing.assert_allclose(fastspec.simulate(counts, LIT, scale=2048)[0], LIT.sum(0), rtol=1e-5)
    with pytest.raises(FastspecError, match="states no wavelengths"):
        fastspec.simulate(counts)


def test_nan_counts_only_in_bands_that_are_used():
    wide = xarray.DataArray(
        np.ones((2, 41)), {"wavelength": np.arange(400, 801, 10)}, ("sample", "wavelength")
    )
    wide[0, -1] = wide[1, 15] = np.nan
    np.testing.assert_allclose(fastspec.simulate(wide, wavelengths=NM), [[1] * 3, [np.nan] * 3], rtol=1e-5)


@pytest.mark.parametrize("name", ["rgb.tif", "rgb.zarr", "rgb.npy"])
def test_the_command_writes_an_image_and_replaces_nothing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cube = scene(0, 300, 600)
    np.save("cube.npy", cube)
    options = ["--camera", CAMERA, "--light", "A", "--wavelengths", "400:700:10", "--memory", "100MB"]
    assert main(["simulate", "cube.npy", name, *options]) == 0
    assert main(["simulate", "cube.npy", name, *options, "--exposure", "2"]) == 1
    assert main(["simulate", "cube.npy", "cube.npy", *options, "--overwrite"]) == 1
    np.testing.assert_allclose(fastspec.open(name), cube @ LIT, rtol=1e-5)
    lazy = fastspec.simulate("cube.npy", CAMERA, "A", wavelengths=NM)
    assert lazy.chunks is not None
    np.testing.assert_allclose(lazy[5:9, 3], cube[5:9, 3] @ LIT, rtol=1e-5)


def test_reflectance_undoes_the_light(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cube, counts = scene(0), 30_000 * light_spectrum("D50", NM)
    cube[4:8, 10:20] = 0.95
    radiance = np.round(cube * counts).astype(np.uint16)
    np.testing.assert_allclose(fastspec.reflectance(radiance, counts), cube, atol=1e-4)
    found = fastspec.reflectance(labelled(radiance), radiance[4:8, 10:20], tile_reflectance=0.95)
    assert (found.dims[0], found.attrs["quantity"]) == ("wavelength", "reflectance")
    np.testing.assert_allclose(found, labelled(cube), atol=1e-4)
    np.save("radiance.npy", radiance)
    options = "--region 4:8,10:20 --tile-reflectance 0.95 --wavelengths 400:700:10"
    assert main(f"reflectance radiance.npy out.zarr {options}".split()) == 0
    xarray.testing.assert_allclose(xarray.open_zarr("out.zarr").spectra, found)


@pytest.mark.parametrize(
    ("white", "cause"),
    [(None, "white tile"), (NM > 400, "dark at 400 nm"), (NM / 1e5, "same units"), (NM[1:], "30 bands")],
)
def test_a_white_tile_that_cannot_serve_is_refused(white, cause):
    with pytest.raises(FastspecError, match=cause):
        fastspec.reflectance(scene(0), white if white is None else 1.0 * white, wavelengths=NM)


def gfc(light, found):
    return summarise(light_spectrum(light, NM), found)["gfc"]


# The last is in no basis of ours: a halogen lamp behind a wavy filter.
@pytest.mark.parametrize("light", ["A", "D75", light_spectrum("3000K", NM) * (1 + 0.2 * np.sin(NM / 25))])
def test_true_reflectances_give_the_light_at_its_scale(light):
    cube, unlit = scene(0), camera_response(CAMERA, NM)
    rgb = (cube * light_spectrum(light, NM)) @ unlit
    found = fastspec.recover_illuminant(rgb, reflectances=cube, camera=CAMERA, wavelengths=NM)
    assert gfc(light, found) > 0.995
    assert found.values.min() >= 0
    np.testing.assert_allclose(fastspec.simulate(cube, unlit, found, wavelengths=NM), rgb, atol=2e-3)


def test_outliers_and_tiling_do_not_move_the_light():
    cube = scene(0, 100, 90)
    rgb = cube @ LIT
    rgb[:3], rgb[50, 50] = [0.1, 0.2, 3], np.nan
    options = {"reflectances": cube, "camera": CAMERA, "wavelengths": NM}
    found = fastspec.recover_illuminant(rgb, **options)
    assert gfc("A", found) > 0.999 > gfc("A", fastspec.recover_illuminant(rgb, rounds=1, **options))
    assert found.outliers >= 270
    np.testing.assert_allclose(fastspec.recover_illuminant(rgb, memory="2MB", **options), found, rtol=1e-6)
    with pytest.raises(FastspecError, match="no light to recover"):
        fastspec.recover_illuminant(0 * rgb, **options)


def test_the_command_recovers_an_unseen_light_from_a_balanced_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    options = {"wavelengths": NM, "camera": CAMERA, "light": ["D65", "4000K"], "white_balance": True}
    fastspec.fit(fastspec.RootPolynomial(degree=2), None, scene(0), **options).save("model.fastspec")
    np.save("rgb.npy", scene(1) @ LIT)
    assert main(["illuminant", "rgb.npy", "--model", "model.fastspec", "--camera", CAMERA]) == 0
    (tmp_path / "light.csv").write_text(capsys.readouterr().out)
    assert gfc("A", light_spectrum("light.csv", NM)) > 0.97
    assert main(["illuminant", "rgb.npy", "--model", "srgb"]) == 1
    assert "white_balance=True" in capsys.readouterr().err

"""Predicting on arrays: their types, layouts and encodings."""

import subprocess
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback
from synthetic import assert_close, fitted, scene

import fastspec
from fastspec import FastspecError, Linear, RootPolynomial
from fastspec.colour.encoding import Encoding

IMAGE = scene(4, (9, 70))[0]


@pytest.fixture
def model():
    return fitted(RootPolynomial(3))


@pytest.fixture
def srgb():
    return fastspec.load("srgb")


def colour_of(model, pixels, **options):
    return model.predict(pixels, **options) @ model.sensitivities


def test_integers_follow_the_models_record(model, srgb):
    grey = np.full(3, 128, np.uint8)
    np.testing.assert_allclose(colour_of(srgb, grey), 0.21586, atol=1e-5)
    np.testing.assert_allclose(colour_of(srgb, grey, encoding="linear"), 0.502, atol=1e-4)
    assert_close(model.predict(grey), model.predict(grey / 255), 1e-5)
    assert_close(model.predict(grey, encoding="srgb"), model.predict(np.full(3, 0.2158605)), 1e-5)


def test_the_same_light_in_any_type_gives_the_same_spectrum(srgb):
    codes = np.array([200, 17, 96])
    expected = srgb.predict(codes.astype(np.uint8))
    np.testing.assert_array_equal(srgb.predict((257 * codes).astype(np.uint16)), expected)
    np.testing.assert_array_equal(srgb.predict((257 * codes).astype(">u2")), expected)
    assert_close(srgb.predict((16 * codes).astype(np.uint16), white_level=4080), expected, 1e-6)
    assert_close(srgb.predict(codes, white_level=255), expected, 1e-6)
    assert_close(srgb.predict(codes / 255, encoding="srgb"), expected, 1e-6)
    assert_close(srgb.predict(1.0 * codes, encoding="srgb", white_level=255), expected, 1e-6)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float64),
        lambda x: x.astype(np.longdouble),
        lambda x: np.ascontiguousarray(x.T).T,
        lambda x: x[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
        lambda x: x.repeat(2, 1)[:, ::2],
        lambda x: np.frombuffer(b"!" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: x.tolist(),
    ],
)
def test_odd_arrays(model, change):
    np.testing.assert_array_equal(model.predict(change(IMAGE)), model.predict(IMAGE))


def test_any_leading_axes(model):
    stacked, stack = fitted(Linear(neighbourhood=3)), np.stack([IMAGE, IMAGE[::-1]])
    np.testing.assert_array_equal(model.predict(IMAGE[2, 3]), model.predict(IMAGE)[2, 3])
    np.testing.assert_array_equal(model.predict(IMAGE[::2, 3]), model.predict(IMAGE)[::2, 3])
    np.testing.assert_array_equal(stacked.predict(stack)[1], stacked.predict(IMAGE[::-1]))
    np.testing.assert_array_equal(stacked.predict(da.from_array(stack, (1, 4, 9, 3))), stacked.predict(stack))
    np.testing.assert_array_equal(model.predict(da.from_array(IMAGE[0], (9, 2))), model.predict(IMAGE[0]))


def test_masked_pixels_have_no_data(srgb):
    image = np.ma.masked_equal(np.uint8([[[9, 9, 9], [7, 9, 9]]]), 7)
    spectra = srgb.predict(image)
    assert np.isnan(spectra[0, 1]).all() and np.array_equal(spectra[0, 0], srgb.predict(image.data[0, 0]))


@pytest.mark.parametrize("offset", [0, 1, 5, 15])
@pytest.mark.parametrize("band_first", [False, True])
def test_streamed_output_at_any_alignment_stays_within_its_buffer(model, offset, band_first):
    image, size = np.tile(IMAGE, (32, 8, 1)), 32 * 8 * IMAGE.size // 3 * 31
    buffer = np.full(size + 32, -7, np.float32)
    own = buffer[offset : offset + size]
    out = own.reshape(31, 288, 560).transpose(1, 2, 0) if band_first else own.reshape(288, 560, 31)
    assert model.predict(image, out=out) is out
    np.testing.assert_array_equal(out, np.tile(model.predict(IMAGE), (32, 8, 1)))
    assert (buffer[:offset] == -7).all() and (buffer[offset + size :] == -7).all()


def test_out_allocates_nothing_of_the_cubes_size(model):
    image = np.tile(IMAGE, (50, 20, 1)).astype(">f8")
    out = model.predict(image)
    tracemalloc.start()
    model.predict(image, out=out, threads=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < out.nbytes / 20


def test_positions_beyond_two_to_the_31():
    model, pixels = fitted(Linear()), np.broadcast_to(IMAGE[0], (2**31 + 9, 70, 3))
    out = np.empty((5, 70, 31), np.float32)
    model.predictor(None, pixels.dtype)(pixels, out, (2**31 + 4, 0))
    np.testing.assert_array_equal(out[-1], model.predict(IMAGE[0]))


def test_integer_output_is_clipped_and_counted(model):
    pixels = np.float32([[[0.2, 0.2, 0.2], [50, 50, 50], [-1, -1, -1], [np.nan, 0, 0]]])
    exact, out = model.predict(pixels)[0, :3] / 1e-4, np.empty((1, 4, 31), np.uint16)
    counts = model.predictor(Encoding(), pixels.dtype, step=1e-4)(pixels, out)
    np.testing.assert_allclose(out[0, :3], exact.clip(0, 65534), atol=0.51)
    assert (out[0, 3] == 65535).all()
    assert (counts.no_data, counts.clipped) == (1, np.sum((exact < -0.5) | (exact > 65534.5)))


def test_dask_stays_lazy_and_xarray_keeps_its_coordinates(model):
    image = xr.DataArray(da.from_array(IMAGE, (4, 30, 3)), {"y": 10 * np.arange(9)}, ("y", "x", "band"))
    started = []
    with Callback(start=started.append):
        cube = model.predict(image)
    assert not started and cube.chunks and cube.dims == ("y", "x", "wavelength")
    np.testing.assert_array_equal(cube.sel(y=20, wavelength=550), model.predict(IMAGE)[2, :, 15])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(IMAGE * 255), "white_level=255"),
        (lambda m: m.predict(np.ones((4, 4, 4), np.uint8)), "4 channels"),
        (lambda m: m.predict(np.ones((3, 8, 8), np.uint8)), "last axis"),
        (lambda m: m.predict(da.ones((8, 4))), "4 channels"),
        (lambda m: m.predict([[255, 0, 0]]), "give white_level"),
        (lambda m: m.predict(IMAGE.astype(complex)), "integers or floats"),
        (lambda m: m.predict(IMAGE, bands=[800]), "no information on 800 nm"),
        (lambda m: m.predict(IMAGE, bands=[500], camera="srgb"), "either bands or a camera"),
        (lambda m: m.predict(IMAGE, out=np.empty((9, 70, 31))), "float32"),
        (lambda m: m.predict(IMAGE, out=np.empty((9, 70, 62), np.float32)[..., ::2]), "contiguous"),
        (lambda m: m.predict(IMAGE, threads=0), "at least 1"),
        (lambda m: m.predict(IMAGE, encoding="gamma"), "'linear' or 'srgb'"),
        (lambda m: m.predict(IMAGE, gains=[1, 0, 1]), "positive"),
        (lambda m: m.predict(xr.DataArray(IMAGE, attrs={"space": "camera"})), "fitted on sRGB"),
        (lambda m: fitted(Linear(neighbourhood=3)).predict(IMAGE[0]), "images"),
    ],
)
def test_bad_input_names_its_cause(srgb, call, message):
    with pytest.raises(FastspecError, match=message):
        call(srgb)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import fastspec", "numpy"),
        ("from fastspec.cli.main import main; main(['--help']); main(['fit', '--help'])", "numpy numba dask"),
        (
            "import fastspec; fastspec.load('srgb').predict([.1, .2, .3])",
            "dask zarr xarray colour matplotlib",
        ),
    ],
)
def test_nothing_is_imported_before_it_is_needed(code, absent):
    check = f"{code}\nimport sys; assert not (found := set({absent.split()}) & set(sys.modules)), found"
    subprocess.run([sys.executable, "-c", check], check=True, stdout=subprocess.DEVNULL)

"""Arrays on a GPU, real or simulated. The laws of each method are in test_conformance.py."""

from dataclasses import replace

import gpus
import numpy as np
import pytest
from synthetic import assert_close, camera, fitted, scene

import fastspec
from fastspec import RBF, APlus, FastspecError, Linear, Mesh, Polynomial, RootPolynomial

IMAGE = scene(10, (7, 23))[0]
STACKED = RootPolynomial(2, neighbourhood=3)


@pytest.fixture
def gpu():
    return gpus.find()


def same_as_on_the_processor(gpu, predict, pixels, **options):
    assert_close(gpu.fetch(predict(gpu.put(pixels), **options)), predict(pixels, **options))


@pytest.mark.parametrize(
    ("dtype", "scale", "options"),
    [
        ("uint8", 255, {}),
        ("uint8", 255, {"encoding": "linear", "white_level": 200}),
        ("uint16", 65535, {}),
        ("int32", 4095, {"white_level": 4095}),
        ("float64", 1, {}),
        ("float32", 1, {"encoding": "srgb"}),
        ("float32", 255, {"encoding": "srgb", "white_level": 255}),
    ],
)
def test_every_type_and_encoding_of_pixel(gpu, dtype, scale, options):
    same_as_on_the_processor(gpu, fastspec.load("srgb").predict, (IMAGE * scale).astype(dtype), **options)


def test_a_dark_level_and_gains(gpu):
    model = replace(fitted(Linear()), dark=[0.01, 0.02, 0.005])
    for gains in [1, 2, 3], [2, 1, 0.5]:
        same_as_on_the_processor(gpu, model.predict, IMAGE, gains=gains)


@pytest.mark.parametrize("method", [Linear(), STACKED], ids=["alone", "stacked"])
def test_stacks_with_any_strides(gpu, method):
    model, stack = fitted(method), np.random.default_rng(0).random((3, 3, 3, 5, 7, 3), np.float32)
    for part in np.s_[:], np.s_[::2, ::2, ::2, ::2, ::-2], np.s_[:1, 1, :, :1], np.s_[0, 0, :, 2:3, 1:2]:
        assert_close(gpu.fetch(model.predict(gpu.put(stack)[part])), model.predict(stack[part]))


@pytest.mark.parametrize("shape", [(3,), (1, 3), (129, 3), (0, 3)])
def test_a_pixel_and_tables_of_them(gpu, shape):
    model, pixels = fitted(Linear()), np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_allclose(gpu.fetch(model.predict(gpu.put(pixels))), model.predict(pixels), atol=1e-5)


def test_each_image_of_a_stack_has_its_own_white_balance(gpu):
    model = fitted(RBF(centres=20, spread=0.9), white_balance=True)
    stack = np.stack([IMAGE, IMAGE[::-1] * np.float32([0.2, 1, 3])])
    stack[1, 3, 4] = np.nan
    np.testing.assert_allclose(gpu.fetch(model.predict(gpu.put(stack))), model.predict(stack), atol=1e-4)


@pytest.mark.parametrize("bands", [1, 32, 61, 150, 301, 500])
@pytest.mark.parametrize(
    ("method", "options"),
    [(RootPolynomial(6), {}), (Mesh(stiffness=1e-6), {}), (RootPolynomial(3), {"physical": True})],
    ids=["contracted", "blended", "constrained"],
)
def test_any_number_of_bands(gpu, method, options, bands):
    same_as_on_the_processor(
        gpu, fitted(method, **options).predict, IMAGE, bands=np.linspace(400, 700, bands)
    )


def test_a_constraint_on_more_bands_than_a_thread_holds_at_once(gpu):
    wavelengths = np.linspace(400, 700, 101)
    spectra = fitted(Linear()).predict(scene(0)[0], bands=wavelengths) ** 2
    rgb = spectra @ camera(3, wavelengths)
    model = fastspec.fit(Linear(), rgb, spectra, wavelengths=wavelengths, physical=True)
    same_as_on_the_processor(gpu, model.predict, IMAGE)


def test_as_many_features_as_are_allowed(gpu):
    model, image = fitted(Polynomial(4, ridge=1e-3), channels=12), scene(10, (7, 23), 12)[0]
    same_as_on_the_processor(gpu, model.predict, image)


def test_expected_errors(gpu):
    model = fitted(APlus(anchors=200))
    assert_close(gpu.fetch(model.predict_error(gpu.put(IMAGE))), model.predict_error(IMAGE), share=0.98)


def test_unscaled_codes_are_refused_before_anything_is_written(gpu):
    pixels, out = IMAGE.copy(), gpu.put(np.zeros((7, 23, 31), np.float32))
    pixels[-1, -1] = 255
    with pytest.raises(FastspecError, match=r"reach 16 or more.*white_level=255"):
        fastspec.load("srgb").predict(gpu.put(pixels), out=out)
    assert not gpu.fetch(out).any()


def test_bad_input_is_refused(gpu):
    model, pixels = fitted(Linear()), gpu.put(IMAGE)
    buffer = gpu.put(np.zeros((7, 23, 31), np.float32))
    refusals = {
        "has 2 channels": lambda: model.predict(pixels[..., :2]),
        "no usual full scale": lambda: model.predict(gpu.put(IMAGE.astype(np.int64))),
        "not numbers that stand for light": lambda: model.predict(gpu.put(IMAGE > 0)),
        "needs .y, x, channels": lambda: fitted(STACKED).predict(pixels[0]),
        "on a GPU and out is not": lambda: model.predict(pixels, out=np.empty((7, 23, 31), np.float32)),
        r"shape \(7, 23, 31\)": lambda: model.predict(pixels, out=buffer[1:]),
        r"shape \(0, 23, 31\)": lambda: model.predict(pixels[:0], out=buffer),
        "not float64": lambda: model.predict(pixels, out=gpu.put(np.zeros((7, 23, 31)))),
        "overlaps": lambda: model.predict(buffer[..., 5:8], out=buffer),
        "only predict takes": lambda: fastspec.evaluate(model, pixels, buffer),
    }
    for message, call in refusals.items():
        with pytest.raises(FastspecError, match=message):
            call()

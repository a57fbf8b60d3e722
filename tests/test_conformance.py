"""The laws that every method obeys. A new method adds a line to CASES and a reference to naive.py."""

import pickle
from dataclasses import replace

import dask.array as da
import naive
import numpy as np
import pytest
import xarray as xr
from synthetic import WAVELENGTHS, assert_close, camera, fitted, scene, scenes

import fastspec
from fastspec import (
    PCA,
    RBF,
    APlus,
    APlusPlus,
    Delaunay,
    Linear,
    Mesh,
    Polynomial,
    RootPolynomial,
    SparseCoding,
    WeightedPCA,
)
from fastspec.methods.method import all_methods
from fastspec.methods.table import BoundedTable

CASES = {
    "linear": (Linear(), {}),
    "linear 3x3": (Linear(neighbourhood=3), {}),
    "polynomial 6": (Polynomial(6), {}),
    "polynomial 2, 6 channels": (Polynomial(2), {"channels": 6}),
    "root-polynomial 2 3x3": (RootPolynomial(2, neighbourhood=3), {}),
    "root-polynomial 6": (RootPolynomial(6), {}),
    "root-polynomial 3, relative": (RootPolynomial(3, loss="relative"), {}),
    "root-polynomial 3, physical": (RootPolynomial(3), {"physical": True}),
    "linear 3x3, physical": (Linear(neighbourhood=3), {"physical": True}),
    "A+": (APlus(anchors=200), {}),
    "A+ 3x3": (APlus(anchors=60, neighbourhood=3), {}),
    "A+, 6 channels": (APlus(anchors=300), {"channels": 6}),
    "A+, physical": (APlus(anchors=200), {"physical": True}),
    "A++": (APlusPlus(anchors=300, neighbours=256), {}),
    "sparse coding": (SparseCoding(atoms=200), {}),
    "sparse coding, 6 channels": (SparseCoding(atoms=200), {"channels": 6}),
    "RBF": (RBF(centres=20, spread=0.3), {}),
    "RBF, white balance": (RBF(centres=20, spread=0.9), {"white_balance": True}),
    "PCA": (PCA(), {}),
    "weighted PCA": (WeightedPCA(steps=5), {}),
    "Delaunay": (Delaunay(), {}),
    "mesh": (Mesh(stiffness=1e-6), {}),
    "bounded table": (BoundedTable(steps=8), {}),
}
# Where a pixel all but ties between two anchors, rounding may pick either.
PIECEWISE = (APlus, APlusPlus, SparseCoding)


@pytest.fixture(params=CASES, scope="module")
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def model(case):
    return fitted(case[0], **case[1])


@pytest.fixture
def image(model):
    return scene(10, (21, 83), model.channels)[0]


def agree(model, spectra, expected, tolerance=2e-4):
    assert_close(spectra, expected, tolerance, 0.998 if isinstance(model.method, PIECEWISE) else 1)


def test_every_method_is_here():
    ours = {
        name for name, method in all_methods().items() if method.__module__.startswith("fastspec.methods")
    }
    assert {type(method).__name__ for method, _ in CASES.values()} == ours


def test_agrees_with_the_float64_reference(model, image):
    agree(model, model.predict(image), naive.predict(model, image))


def test_agrees_on_random_weights_and_wild_pixels(model):
    random = np.random.default_rng(0)
    name = next(name for name in ("weights", "maps", "atoms", "nodes", "spectra") if name in model.arrays)
    changed = replace(model, arrays={**model.arrays, name: random.random(model.arrays[name].shape)})
    image = random.uniform(-0.05, 1.2, (9, 70, model.channels)).astype(np.float32)
    if (
        model.program.constrain
    ):  # No spectrum has most of these colours, and the search for one amplifies rounding.
        assert changed.predict(image).min() >= 0
        image = scene(12, (9, 70))[0]
    agree(model, changed.predict(image), naive.predict(changed, image))


def test_learns_something(model):
    rgb, spectra = scene(11, channels=model.channels)
    flat_spectrum = np.abs(spectra.mean(-1, keepdims=True) / spectra - 1).mean()
    error = np.abs(model.predict(rgb) / spectra - 1).mean()
    assert error < 0.7 * flat_spectrum
    assert 0.4 * error < model.held_out["mrae"] < 2.5 * error


@pytest.mark.parametrize("exposure", [1e-3, 0.37, 1e3])
def test_exposure_invariance_holds_just_where_it_is_claimed(model, image, exposure):
    scaled, expected = model.predict(image * np.float32(exposure)), model.predict(image)
    if model.white_balance:
        agree(model, scaled, expected)
    elif model.method.exposure_invariant:
        agree(model, scaled / exposure, expected)
    else:
        assert np.abs(scaled / exposure - expected).max() > 1e-3


def test_any_layout_and_thread_count_give_the_same(model, image):
    large = np.tile(image, (21, 4, 1))
    expected = model.predict(large, threads=1)
    band_first = np.empty((31, *large.shape[:2]), np.float32).transpose(1, 2, 0)
    with_gaps = np.zeros((*large.shape[:2], 40), np.float32)
    np.testing.assert_array_equal(model.predict(large, threads=3), expected)
    np.testing.assert_array_equal(model.predict(large, out=band_first), expected)
    np.testing.assert_array_equal(model.predict(np.asfortranarray(large), out=with_gaps[..., 2:33]), expected)
    assert not with_gaps[..., :2].any() and not with_gaps[..., 33:].any()


def test_any_interface_and_tiling_give_the_same(model, image, tmp_path):
    expected = model.predict(image)
    lazy = model.predict(da.from_array(image, (5, 17, 2)))
    labelled = model.predict(xr.DataArray(image, dims=("y", "x", "channel")).transpose("channel", "y", "x"))
    fastspec.reconstruct(image, tmp_path / "cube.zarr", model, chunks=(31, 8, 16), memory="1MB", threads=2)
    stored = xr.open_zarr(tmp_path / "cube.zarr").spectra
    assert isinstance(lazy, da.Array) and labelled.dims == stored.dims == ("wavelength", "y", "x")
    np.testing.assert_array_equal(labelled.wavelength, WAVELENGTHS)
    for spectra in lazy.compute(), labelled.values.transpose(1, 2, 0), stored.values.transpose(1, 2, 0):
        assert_close(spectra, expected, 1e-6)
    assert_close(lazy[7:9, 30:50].compute(), expected[7:9, 30:50], 1e-6)


def test_any_tiling_gives_the_same_fit(case, model, image):
    (method, options), (rgb, spectra) = case, scenes(channels=model.channels)
    options = {name: value for name, value in options.items() if name != "channels"}
    chunked = [[da.from_array(array, (17, 29, -1)) for array in arrays] for arrays in (rgb, spectra)]
    again = fastspec.fit(method, *chunked, wavelengths=WAVELENGTHS, threads=2, memory="3MB", **options)
    agree(model, again.predict(image), model.predict(image))
    assert again.training == pytest.approx(model.training)


def test_saved_and_pickled_models_predict_identically(model, image, tmp_path):
    model.save(tmp_path / "model.fastspec")
    for copy in fastspec.load(tmp_path / "model.fastspec"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(image), model.predict(image))
        np.testing.assert_array_equal(copy.predict_error(image), model.predict_error(image))
        assert (copy.digest, copy.method) == (model.digest, model.method)


def test_a_read_out_equals_that_of_the_full_cube(model, image):
    cube, light = model.predict(image).astype(float), np.linspace(0.5, 1.5, 31)
    np.testing.assert_allclose(
        model.predict(image, bands=[450, 455, 700]),
        np.dstack([cube[..., 5], cube[..., 5:7].mean(-1), cube[..., 30]]),
        atol=2e-4 * cube.max(),
    )
    assert_close(model.predict(image, light=light), cube * light)
    assert_close(model.predict(image, camera=camera(5), light=light), cube * light @ camera(5))


def test_black_and_negative_pixels_give_finite_spectra(model, image):
    image[:4], image[10, 10, :3], image[11, 11], image[12, 12] = 0, (-0.029, 0.249, 0.383), -0.01, 1e-42
    spectra = model.predict(image)
    assert np.isfinite(spectra).all()
    assert not (model.method.exposure_invariant and spectra[:3].any())


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_pixel_with_no_data_touches_nothing_beyond_the_halo(model, image, bad):
    gains = {"gains": [2, 2, 2]} if model.white_balance else {}
    expected, reach = model.predict(image, **gains), model.halo
    image[5, 63, 1] = bad
    expected[5 - reach : 6 + reach, 63 - reach : 64 + reach] = np.nan
    np.testing.assert_array_equal(model.predict(image, **gains), expected)


@pytest.mark.parametrize("shape", [(1, 1), (0, 5), (3, 0), (1, 63), (2, 65), (130, 1)])
def test_odd_sizes(model, shape):
    if model.white_balance:
        model = replace(model, white_balance=False)
    image = np.random.default_rng(1).uniform(0.1, 0.5, (*shape, model.channels)).astype(np.float32)
    spectra = model.predict(image)
    assert spectra.shape == (*shape, 31)
    if image.size:
        assert_close(spectra, naive.predict(model, image))


@pytest.mark.parametrize("kind", ["one colour", "one pair", "six pairs", "greys", "black", "a dead channel"])
def test_poor_training_sets_give_a_sound_model_or_a_clear_error(case, kind):
    method, (rgb, spectra) = case[0], scene(0, (12, 12))
    if kind == "one colour":
        rgb[:], spectra[:] = rgb[0, 0], spectra[0, 0]
    elif kind in ("one pair", "six pairs"):
        rgb, spectra = (array[::12, ::2][:, : 1 if kind == "one pair" else 6] for array in (rgb, spectra))
    elif kind == "greys":
        rgb[:], spectra[:] = rgb[..., :1], rgb[..., :1]
    elif kind == "black":
        rgb[:], spectra[:] = 0, 0
    else:
        rgb[..., 2] = 0
    try:
        model = fastspec.fit(method, rgb, spectra, wavelengths=WAVELENGTHS)
    except fastspec.FastspecError:
        assert kind == "black" or isinstance(method, Delaunay)
        return
    assert np.isfinite(model.predict(scene(1)[0])).all()
    assert np.abs(model.predict(rgb) - spectra).mean() < 0.3 * spectra.mean()

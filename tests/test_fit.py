import dask.array as da
import naive
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from synthetic import WAVELENGTHS, assert_close, camera, fitted, scene, scenes

import fastspec
from fastspec import FastspecError, Linear, Mesh, Polynomial, RootPolynomial
from fastspec.cli.main import main
from fastspec.colour.cameras import camera_response
from fastspec.colour.reflectances import colorchecker
from fastspec.methods.method import make_method
from fastspec.methods.training import Training


def fit(method, rgb=None, spectra=None, **options):
    return fastspec.fit(method, rgb, spectra, **{"wavelengths": WAVELENGTHS, **options})


def flat(arrays):
    return np.concatenate([array.reshape(-1, array.shape[-1]) for array in arrays]).astype(float)


@pytest.mark.parametrize(("degree", "plain", "rooted"), [(2, 9, 6), (3, 19, 13), (4, 34, 22), (6, 83, 55)])
def test_numbers_of_terms(degree, plain, rooted):
    pixel = np.ones((1, 3), np.float32)
    assert Polynomial(degree).features(pixel).size == plain
    assert RootPolynomial(degree).features(pixel).size == rooted
    assert RootPolynomial(degree, neighbourhood=3).features(np.tile(pixel, 9)).size == 9 * rooted


def test_known_root_terms():
    terms = RootPolynomial(2).features(np.float32([[0.04, 0.09, 0.16]]))
    np.testing.assert_allclose(terms, [[0.04, 0.09, 0.16, 0.06, 0.08, 0.12]], rtol=1e-6)


@pytest.mark.parametrize(("channels", "degree"), [(3, 12), (4, 6), (7, 3), (12, 2)])
def test_terms_are_good_to_float32_at_any_brightness(channels, degree):
    random = np.random.default_rng(0)
    pixels = (random.random((300, channels)) * 10.0 ** random.uniform(-9, 6, (300, 1))).astype(np.float32)
    if channels < 12:
        expected = naive.terms(pixels.astype(float), degree, True)
    else:
        i, j = np.triu_indices(channels, 1)
        expected = np.hstack([pixels, np.sqrt(pixels[:, i].astype(float) * pixels[:, j])])
    np.testing.assert_allclose(RootPolynomial(degree).features(pixels), expected, rtol=3e-7 * degree)


@pytest.mark.parametrize("neighbourhood", [1, 3])
def test_the_fit_is_the_ridge_solution(neighbourhood):
    rgb, spectra = scenes()
    model = fit(RootPolynomial(3, neighbourhood, ridge=1e-5), rgb, spectra)
    features = flat(naive.stacked(naive.terms(image.astype(float), 3, True), neighbourhood) for image in rgb)
    assert_close(flat(map(model.predict, rgb)), features @ naive.ridge(features, flat(spectra), 1e-5))


def test_relative_loss_weights_each_band_by_its_own_value():
    rgb, spectra = (flat(arrays) for arrays in scenes())
    spectra += 0.02
    model = fit(Polynomial(2, ridge=1e-6, loss="relative"), rgb, spectra)
    features = naive.terms(rgb, 2, False)
    assert_close(model.predict(rgb), features @ naive.ridge(features, spectra, 1e-6, spectra**-2))


def test_the_held_out_error_is_that_of_scenes_left_out():
    (rgb, spectra), method = scenes(), RootPolynomial(4, ridge=1e-6)
    spectra = [cube + np.float32(0.002) for cube in spectra]
    others = [fit(method, rgb[:i] + rgb[i + 1 :], spectra[:i] + spectra[i + 1 :]) for i in range(3)]
    errors = [
        np.abs(other.predict(image) / cube - 1).mean() for other, image, cube in zip(others, rgb, spectra)
    ]
    assert fit(method, rgb, spectra).held_out["mrae"] == pytest.approx(np.mean(errors), rel=1e-3)


def test_a_chart_is_validated_by_leave_one_out():
    spectra = colorchecker(WAVELENGTHS)
    rgb = spectra @ camera()
    model, loose = fit(RootPolynomial(4), rgb, spectra), fit(RootPolynomial(4, ridge=0), rgb, spectra)
    features, errors = naive.terms(rgb, 4, True), []
    penalty = model.training["ridge"] * np.diag(np.square(features).sum(0))
    for patch in range(24):
        x, r = np.delete(features, patch, 0), np.delete(spectra, patch, 0)
        errors.append(
            np.abs(features[patch] @ np.linalg.solve(x.T @ x + penalty, x.T @ r) / spectra[patch] - 1)
        )
    assert model.held_out["mrae"] == pytest.approx(np.mean(errors), rel=1e-3)
    assert loose.held_out["mrae"] > 10 * model.held_out["mrae"]


def test_the_ridge_is_one_that_float32_can_evaluate():
    rgb = scene(0)[0]
    spectra = np.abs(naive.terms(rgb.astype(float), 6, True) @ np.random.default_rng(0).normal(size=(55, 31)))
    model = fit(RootPolynomial(6), rgb, spectra)
    assert_close(model.predict(rgb), naive.predict(model, rgb))


@given(st.tuples(st.integers(3, 48), st.integers(3, 70)), st.integers(1, 3))
def test_the_sample_does_not_depend_on_the_tiling(chunks, threads):
    class _Spy(Linear):
        samples = []  # noqa: RUF012

        def sample_size(self, channels, scenes):
            return 100

        def solve(self, training: Training):
            self.samples.append(training.sample)
            return super().solve(training)

    rgb, spectra = scene(0)
    fit(_Spy(), rgb, spectra)
    fit(_Spy(), da.from_array(rgb, (*chunks, 3)), spectra, threads=threads, memory="1MB")
    whole, tiled = _Spy.samples
    assert len(whole) == 100 and set(whole.folds) == set(range(5))
    np.testing.assert_array_equal(whole.spectra, tiled.spectra)
    np.testing.assert_array_equal(whole.folds, tiled.folds)


def test_a_seed_makes_a_fit_repeatable():
    models = [fit(fastspec.APlus(anchors=16), *scenes(), seed=seed) for seed in (1, 1, 2)]
    assert models[0].digest == models[1].digest
    assert not np.array_equal(models[0].arrays["anchors"], models[2].arrays["anchors"])


def test_stores_fit_like_arrays(tmp_path):
    rgb, spectra = scene(0)
    stores = [
        zarr.create_array(tmp_path / name, data=data, chunks=(20, 20, 3))
        for name, data in (("a.zarr", rgb), ("b.zarr", spectra))
    ]
    expected = fit(RootPolynomial(2), rgb, spectra).predict(rgb)
    for sources in stores, (tmp_path / "a.zarr", tmp_path / "b.zarr"):
        assert_close(fit(RootPolynomial(2), *sources).predict(rgb), expected, 1e-5)


def test_pixels_with_no_data_or_saturated_are_skipped_and_counted():
    rgb, spectra = scene(0)
    codes, spoilt = (rgb * 4000).astype(np.uint16), spectra.copy()
    codes[0, :5, 1], spoilt[0, :5], spoilt[1, :3, 7] = 4095, 1e6, np.nan
    model = fit(Linear(ridge=1e-6), codes, spoilt, white_level=4095)
    kept = np.ones(rgb.shape[:2], bool)
    kept[0, :5] = kept[1, :3] = False
    clean = fit(Linear(ridge=1e-6), codes[kept] / 4095, spectra[kept])
    assert (model.training["saturated"], model.training["no_data"], model.training["pairs"]) == (
        5,
        3,
        kept.sum(),
    )
    assert_close(model.predict(codes), clean.predict(codes / 4095))


@pytest.mark.parametrize("bands", [1, 7, 32, 33, 100])
@pytest.mark.parametrize("method", [RootPolynomial(2), Mesh(stiffness=1e-6)])
def test_any_number_of_bands(method, bands):
    rgb = scene(0, (12, 70))[0]
    spectra = rgb @ np.random.default_rng(0).random((3, bands)).astype(np.float32)
    model = fit(method, rgb, spectra, wavelengths=400 + np.arange(bands), physical=bands > 7)
    band_first = np.empty((bands, 12, 70), np.float32).transpose(1, 2, 0)
    assert_close(model.predict(rgb), naive.predict(model, rgb))
    np.testing.assert_array_equal(model.predict(rgb, out=band_first), model.predict(rgb))
    assert_close(band_first, spectra, 0.05)


def test_cubes_and_a_camera_stand_in_for_images():
    cubes, response = scenes()[1], camera_response("cie1964", WAVELENGTHS, "A")
    simulated = fit(RootPolynomial(2), spectra=cubes, camera="cie1964", light="A", physical=False)
    paired = fit(RootPolynomial(2), [cube @ response for cube in cubes], cubes)
    assert (simulated.space, simulated.light, simulated.quantity) == ("xyz", "A", "reflectance")
    assert_close(simulated.predict(cubes[0] @ response), paired.predict(cubes[0] @ response))
    np.testing.assert_allclose(simulated.sensitivities, response, atol=1e-6)


def test_white_balance_is_over_the_whole_image_or_given():
    model, image = fitted(Linear(), white_balance=True), scene(5, (400, 400))[0]
    gains = np.mean(image.astype(float) ** 5, (0, 1)) ** -0.2
    whole = model.predict(image)
    assert_close(model.predict(image * np.float32([3, 1, 0.5])), whole, 1e-5)
    assert_close(model.predict(image[:9, :9], gains=gains), whole[:9, :9], 1e-5)
    assert_close(model.predict(np.stack([image, 2 * image]))[1], whole, 1e-5)
    for poor, cause in (0 * image, "black"), (0 * image + 0.4, "uniform"), (image[0], "table"):
        with pytest.raises(FastspecError, match=f"{cause}.*give the gains"):
            model.predict(poor)


RGB, SPECTRA = scene(0, (12, 12))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(Linear(), RGB, SPECTRA[:5]), r"\(12, 12, 3\).*\(5, 12, 31\)"),
        (lambda: fit(Linear(), RGB, SPECTRA, wavelengths=None), "states no wavelengths"),
        (lambda: fit(Linear, RGB, SPECTRA), "must be a method"),
        (lambda: fit(Linear(), RGB[..., :2], SPECTRA), "3 to 12 channels"),
        (lambda: fit(Mesh(), SPECTRA[..., :6], SPECTRA), "takes 3 channels"),
        (lambda: fit(Polynomial(12), SPECTRA[..., :12], SPECTRA), "more than 2,000 features"),
        (lambda: fit(RootPolynomial(6, 3), SPECTRA[..., :6], SPECTRA), "more than 2,000 features"),
        (lambda: fit(Polynomial(6, 3, loss="relative"), RGB, SPECTRA), "relative loss"),
        (lambda: fit(Linear(3), RGB[0], SPECTRA[0]), "no neighbouring pixels"),
        (lambda: fit(Linear(), RGB * np.nan, SPECTRA), "144 pixels have no data"),
        (lambda: fit(Linear(), RGB[:0], SPECTRA[:0]), "nothing to fit"),
        (lambda: fit(Linear(), RGB[0], SPECTRA[0], white_balance=True), "give the gains"),
        (lambda: fit(Linear(), RGB, SPECTRA, gains=[1, 1, 1]), "white_balance=True"),
        (lambda: fit(Linear(), [RGB, SPECTRA[..., :4]], [SPECTRA, SPECTRA]), "scenes of one kind"),
        (lambda: RootPolynomial(degree=2.5), "whole number"),
        (lambda: Linear(neighbourhood=2), "1 or 3"),
        (lambda: Linear(ridge=-1), "zero or more"),
        (lambda: make_method("cubic"), "choose from"),
        (lambda: make_method("pca", degree=2), "no setting degree"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(FastspecError, match=message):
        call()


def test_the_command(tmp_path, capsys):
    rgb, spectra = scene(0)
    tifffile.imwrite(tmp_path / "rgb.tif", rgb, photometric="rgb")
    np.save(tmp_path / "cube.npy", spectra)
    path = str(tmp_path / "model.fastspec")
    sources = ["--rgb", str(tmp_path / "rgb.tif"), "--spectra", str(tmp_path / "cube.npy")]
    assert (
        main(
            [
                "fit",
                path,
                *sources,
                "--wavelengths",
                "400:700:10",
                "--method",
                "root-polynomial",
                "--degree",
                "2",
            ]
        )
        == 0
    )
    assert "Held out: mrae" in capsys.readouterr().out
    assert_close(fastspec.load(path).predict(rgb), fit(RootPolynomial(2), rgb, spectra).predict(rgb), 1e-6)
    assert main(["fit", path, "--camera", "cie1931"]) == 1
    assert capsys.readouterr().err.count("\n") == 1 and fastspec.load(path).method == RootPolynomial(2)
    assert main(["fit", path, "--camera", "cie1931", "--light", "D50", "--overwrite"]) == 0
    assert (fastspec.load(path).method, fastspec.load(path).light) == (Mesh(), "D50")

"""What is particular to each method, beyond the conformance laws."""

import naive
import numpy as np
import pytest
from synthetic import WAVELENGTHS, assert_close, camera, fitted, scene, scenes

import fastspec
from fastspec import PCA, RBF, APlus, Delaunay, Linear, Mesh, RootPolynomial, SparseCoding, WeightedPCA
from fastspec.kernels.pipeline import Program, located
from fastspec.methods import a_plus
from fastspec.methods.dictionary import k_svd
from fastspec.methods.rbf import orthogonal_least_squares
from fastspec.methods.table import knots
from fastspec.methods.training import Training


def table(count=400):
    rgb, spectra = (array.reshape(-1, array.shape[-1])[:: 3360 // count][:count] for array in scene(0))
    return rgb.astype(float), spectra.astype(float)


def mrae(model, seed=20):
    rgb, spectra = scene(seed, channels=model.channels)
    return np.abs(model.predict(rgb) / spectra - 1).mean()


@pytest.mark.parametrize("channels", [3, 5, 12])
@pytest.mark.parametrize("count", [1, 2, 17, 1024])
@pytest.mark.parametrize("spread", [1e-3, 0.3, 10])
def test_the_search_finds_the_anchor_that_brute_force_does(channels, count, spread):
    random = np.random.default_rng(count)
    anchors = naive.unit(1 + spread * random.normal(size=(count, channels)))
    pixels = np.vstack(
        [1 + scale * random.normal(size=(1500, channels)) for scale in (spread, 0.3, 5)]
    ).astype(np.float32)
    search = a_plus.searching(a_plus._locate_on_grid, a_plus._locate_in_boxes, anchors, 1, channels)
    winners = located(Program(channels, anchors, locate=search, depth=channels), pixels)[0][:, 0] // channels
    distances = np.linalg.norm(naive.unit(pixels.astype(float))[:, None] - anchors, axis=-1)
    assert (distances[np.arange(len(pixels)), winners] - distances.min(1)).max() < 1e-6


def test_each_anchor_regresses_on_its_nearest_pairs():
    rgb, spectra = table(1600)
    model = fastspec.fit(APlus(anchors=8, neighbours=100, ridge=1e-4), rgb, spectra, wavelengths=WAVELENGTHS)
    lengths = np.linalg.norm(rgb, axis=1, keepdims=True)
    for anchor, found in zip(model.arrays["anchors"], model.arrays["maps"], strict=True):
        near = np.argsort(-(rgb / lengths) @ anchor)[:100]
        x, r = (rgb / lengths)[near], (spectra / lengths)[near]
        np.testing.assert_allclose(found, np.linalg.solve(x.T @ x + 1e-2 * np.eye(3), x.T @ r), atol=1e-3)


def test_dim_noise_does_not_spoil_a_plus():
    rgb, spectra = table(3000)
    noise = np.random.default_rng(0).normal(0, 1e-3, (1000, 31)).astype(np.float32)
    noisy = np.vstack([rgb, np.abs(noise[:, :3])]), np.vstack([spectra, noise])
    clean, spoiled = (
        np.abs(fastspec.fit(APlus(anchors=30), *pairs, wavelengths=WAVELENGTHS).predict(rgb) - spectra).mean()
        for pairs in ((rgb, spectra), noisy)
    )
    assert spoiled < 1.1 * clean


def test_k_svd_recovers_the_atoms_that_made_the_signals():
    random = np.random.default_rng(3)
    atoms = naive.unit(random.normal(size=(12, 31)))
    picks = np.array([random.choice(12, 2, replace=False) for _ in range(360)])
    signals = (atoms[picks] * random.uniform(0.2, 1, (360, 2, 1))).sum(1).astype(np.float32)
    found = k_svd(signals, 12, 2, Training(None, None, False, 3, None))
    start, end = (np.abs(atoms @ naive.unit(each).T).max(1) for each in (signals[:12], found))
    assert np.median(end) > 0.99 > np.median(start)


def test_orthogonal_least_squares_takes_the_best_feature_at_each_step():
    random = np.random.default_rng(0)
    features, targets = np.column_stack([np.ones(80), random.random((80, 15))]), random.random((80, 4))
    expected = [0]
    for _ in range(6):
        left = sorted(set(range(16)) - set(expected))
        expected.append(
            min(left, key=lambda k: np.linalg.lstsq(features[:, [*expected, k]], targets)[1].sum())
        )
    assert orthogonal_least_squares(features.T @ features, features.T @ targets, 6)[0] == expected


def test_cross_validation_gives_noise_few_centres_and_structure_many():
    rgb, spectra = table()
    noise = np.random.default_rng(0).random(spectra.shape)
    few, many = (
        fastspec.fit(RBF(), rgb, each, wavelengths=WAVELENGTHS).training["centres"]
        for each in (noise, spectra)
    )
    assert few <= 3 and many >= 8


def test_pca_is_the_mean_plus_three_components():
    rgb, spectra = table()
    model = fastspec.fit(PCA(), rgb, spectra, wavelengths=WAVELENGTHS, camera=camera(), physical=False)
    mean = spectra.mean(0)
    components = np.linalg.svd(spectra - mean)[2][:3]
    assert_close(
        model.predict(rgb), mean + (rgb - mean @ camera()) @ np.linalg.inv(components @ camera()) @ components
    )


def test_weighted_pca_is_exact_at_its_nodes_and_close_between_them():
    (rgb, spectra), others = table(), scene(3)[0][::7, ::7].reshape(-1, 3)
    model = fastspec.fit(
        WeightedPCA(), rgb, spectra, wavelengths=WAVELENGTHS, camera=camera(), physical=False
    )
    nodes = knots(20)[np.random.default_rng(0).integers(10, 24, (30, 3))] * model.arrays["top"]
    exact = [
        np.array([naive.weighted_pca_itself(x, rgb, spectra, camera()) for x in each])
        for each in (nodes, others)
    ]
    assert_close(model.predict(nodes), exact[0])
    assert_close(model.predict(others), exact[1], 0.05, share=0.5)


def test_delaunay_gives_back_its_samples_and_the_nearest_outside():
    rgb, spectra = table()
    model = fastspec.fit(Delaunay(), rgb, spectra, wavelengths=WAVELENGTHS)
    assert_close(model.predict(rgb), spectra)
    assert_close(model.predict([[5.0, 5, 5]]), spectra[[np.linalg.norm(rgb - 5, axis=1).argmin()]])


def test_sparse_coding_is_never_negative():
    assert fitted(SparseCoding(atoms=200)).predict(np.random.default_rng(0).normal(size=(999, 3))).min() >= 0


def test_the_mesh_is_continuous_and_sane_for_any_colour():
    angles = np.linspace(0, 2 * np.pi, 200_000)[:, None]
    circle = 0.3 + np.linspace(0, 0.4, 200_000)[:, None] * np.cos(9 * angles + [0, 2.094, 4.189])
    spectra = fitted(Mesh()).predict(circle)
    assert np.abs(np.diff(spectra, axis=0)).max() < 0.02
    assert spectra.min() >= 0 and spectra.max() < 5


def test_the_mesh_beats_linear_regression_and_six_channels_beat_three():
    assert mrae(fitted(Mesh())) < mrae(fitted(Linear()))
    assert mrae(fitted(Linear(), channels=6)) < mrae(fitted(Linear())) / 2


@pytest.mark.parametrize(
    "method", [Mesh(), Mesh(loss="relative"), RootPolynomial(3), Linear(), RBF(10, 0.5), WeightedPCA(8)]
)
def test_physical_spectra_are_non_negative_and_give_back_their_pixels(method):
    model = fastspec.fit(method, *scenes(), wavelengths=WAVELENGTHS, camera=camera(), physical=True)
    rgb = scene(9)[0]
    spectra = model.predict(rgb)
    assert spectra.min() >= 0 and (model.program.constrain is None) == method.blends_nodes
    assert_close(spectra @ camera(), rgb, 1e-3, share=0.97)


def test_physical_output_is_the_default_only_where_it_helps():
    rgb, spectra = scenes()
    right, wrong = (
        fastspec.fit(RBF(10, 0.5), rgb, spectra, wavelengths=WAVELENGTHS, camera=each)
        for each in (camera(), camera()[:, ::-1])
    )
    assert right.physical and not wrong.physical


def test_expected_errors_follow_the_true_ones():
    random = np.random.default_rng(0)
    rgb, spectra = scenes(5)
    invisible = np.linalg.svd(camera().T)[2][10]

    def blurred(image, cube):
        """Reddish colours hide metamers."""
        return cube * 1 + (image[..., :1] > 1.3 * image[..., 2:]) * random.normal(
            0, 1, (*cube.shape[:2], 1)
        ) * invisible * cube.min(-1, keepdims=True)

    model = fastspec.fit(Mesh(), rgb, list(map(blurred, rgb, spectra)), wavelengths=WAVELENGTHS)
    image, cube = scene(30, (120, 120))
    errors = np.abs(model.predict(image) / np.maximum(blurred(image, cube), 1e-3) - 1).mean(-1).ravel()
    expected, bound, unfamiliar = model.predict_error(image).reshape(-1, 3).T
    tenths = np.array_split(errors[np.argsort(expected)], 10)
    assert tenths[-1].mean() > 1.5 * tenths[0].mean()
    assert 0.82 < np.mean(errors <= bound) < 0.97
    assert unfamiliar.mean() < 0.05
    assert model.predict_error([[0.0, 1, 0], [0, 0, 0]])[:, 2].tolist() == [1, 0]
    assert np.isnan(model.predict_error([np.nan, 1, 1])).all()

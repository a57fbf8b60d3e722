"""The scoring kernels, against plain float64 formulas and colour-science."""

import numpy as np
import pytest

from fastspec.colour.cameras import camera_response
from fastspec.colour.catalogue import colour_science
from fastspec.colour.reflectances import builtin_reflectances
from fastspec.metrics import METRICS, compare, summarise

NM = np.arange(400.0, 701, 10)


def plain_scores(truth, estimate):
    cosine = (truth * estimate).sum(-1) / np.linalg.norm(truth, axis=-1) / np.linalg.norm(estimate, axis=-1)
    return {
        "mrae": np.abs(estimate / truth - 1).mean(),
        "angle": np.degrees(np.arccos(cosine.clip(-1, 1))).mean(),
        "rmse": np.sqrt(np.square(estimate - truth).mean()),
        "gfc": np.abs(cosine).mean(),
    }


@pytest.mark.parametrize("bands", [2, 16, 31, 61])
@pytest.mark.parametrize("pixels", [1, 17, 1000])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_scores_match_the_formulas(bands, pixels, orders):
    random = np.random.default_rng(bands)
    truth, estimate = random.uniform(0.01, 1, (pixels, bands)), random.normal(0.2, 0.5, (pixels, bands))
    stored = [np.asarray(each, np.float32, order) for each, order in zip((truth, estimate), orders)]
    assert summarise(*stored) == pytest.approx(plain_scores(truth, estimate), rel=1e-5)


def test_small_angles_are_not_lost_to_rounding():
    truth = builtin_reflectances(NM) + 0.01
    estimate = 3 * truth * (1 + 1e-4 * np.cos(NM))
    assert summarise(truth, estimate)["angle"] == pytest.approx(
        plain_scores(truth, estimate)["angle"], rel=0.01
    )


@pytest.mark.parametrize("zero", [0, 1e-17, -0.001])
def test_a_true_zero_is_left_out_and_counted(zero):
    errors = compare(np.array([zero, 0.5]), np.array([0.1, 0.4]))
    assert errors.means()["mrae"] == pytest.approx(0.2)
    assert errors.counts()["left_out"] == 1


def test_each_omission_is_counted_and_spoils_nothing():
    truth = np.array([[1, 1], [np.nan, 1], [1, 1], [0, 0], [-2, 1]])
    estimate = np.array([[2, 2], [1, 1], [np.inf, 1], [1, 1], [1, 1]])
    errors = compare(truth, estimate, floor=-1)
    assert errors.counts() == {"pixels": 2, "no_data": 2, "below_floor": 1, "black": 1, "left_out": 2}
    assert [errors.means()[name] for name in METRICS[:4]] == pytest.approx([1, 0, 1, 1], abs=1e-6)


def test_a_black_estimate_is_not_excused():
    assert summarise([1, 2], [0, 0]) == pytest.approx({"mrae": 1, "angle": 90, "rmse": 2.5**0.5, "gfc": 0})


@pytest.mark.parametrize("share", [1, 0.05, 0])
def test_ciede2000_matches_colour_science(share):
    colour, observer = colour_science(), camera_response("cie1931", NM, "D65")
    truth = np.vstack([builtin_reflectances(NM), np.zeros(31), np.full(31, 0.18)])
    truth = np.vstack([truth, truth / 100])
    estimate = truth + share * (np.roll(truth, 7, 0) - truth)
    maps = np.empty((len(METRICS), len(truth)), np.float32)
    errors = compare(truth, estimate, observer=observer, maps=maps)
    white = colour.XYZ_to_xy(observer.sum(0))
    expected = colour.delta_E(*(colour.XYZ_to_Lab(each @ observer, white) for each in (truth, estimate)))
    np.testing.assert_allclose(maps[-1], expected, atol=2e-3)
    assert errors.means()["ciede2000"] == pytest.approx(expected.mean(), abs=1e-4)

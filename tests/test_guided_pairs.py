"""A pair that does not show one field is refused, and an honest one is measured and accepted."""

from dataclasses import replace

import numpy as np
import pytest
import xarray
from guided_scenes import CAMERA, WAVELENGTHS, mrae, scene, sharpen, shrink
from scipy import ndimage

from fastspec import FastspecError
from fastspec.io.array import array_raster
from fastspec.io.formats import open_raster
from fastspec.io.raster import Georeference

CUBE = scene()
IMAGE, GUIDE = CUBE @ CAMERA, shrink(CUBE)


def moved(cube, down, right):
    return ndimage.shift(cube, (down, right, 0), order=0, mode="nearest")


def noisy(values, share):
    return values + np.random.default_rng(0).normal(0, share * values.mean(), values.shape)


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("ratio", [2, 8])
@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (scene(seed=1), "unrelated"),
        (np.full_like(CUBE, 0.3), "unrelated"),
        (CUBE[::-1], "upside down"),
        (CUBE[:, ::-1], "left to right"),
        (CUBE[::-1, ::-1], "180"),
        (CUBE.swapaxes(0, 1), "same field"),
        (CUBE[:120, :160], "same field"),
        (moved(CUBE, 70, 0), "same field"),
    ],
)
def test_another_field_is_refused(tmp_path, field, cause, ratio, dry_run):
    with pytest.raises(FastspecError, match=cause):
        sharpen(tmp_path, IMAGE, shrink(field, (192 // ratio, 240 // ratio)), dry_run=dry_run)
    assert not list(tmp_path.iterdir())


def test_a_hazy_field_is_still_checked(tmp_path):
    assert sharpen(tmp_path, IMAGE + 20, GUIDE + 20)[0].agreement > 0.99
    with pytest.raises(FastspecError, match="upside down"):
        sharpen(tmp_path, IMAGE + 20, GUIDE[::-1] + 20)


def test_a_large_shift_is_named(tmp_path):
    with pytest.raises(FastspecError, match=r"shifted by -2\.0 of its pixels down and 1\.0 to the right"):
        sharpen(tmp_path, IMAGE, shrink(moved(CUBE, -16, 8)))


def test_unrelated_noise_is_refused(tmp_path):
    first, second = np.random.default_rng(0).random((2, *CUBE.shape))
    assert sharpen(tmp_path, first @ CAMERA, shrink(first))[0].agreement > 0.85
    with pytest.raises(FastspecError, match="unrelated"):
        sharpen(tmp_path, first @ CAMERA, shrink(second))


@pytest.mark.parametrize(("down", "right"), [(0, 4), (-4, 4), (2, -1)])
def test_a_small_shift_is_measured_and_allowed_for(tmp_path, down, right):
    report, result = sharpen(tmp_path, IMAGE, shrink(moved(CUBE, down, right)))
    assert report.shift == pytest.approx((down / 8, right / 8), abs=0.04)
    assert "allowed for a shift" in str(report)
    assert mrae(CUBE, result) < 1.5 * mrae(CUBE, sharpen(tmp_path, IMAGE, GUIDE)[1])


def test_blur_is_measured_and_allowed_for(tmp_path):
    guide = ndimage.convolve(GUIDE, np.outer(*[[0.15, 0.7, 0.15]] * 2)[..., None], mode="nearest")
    report, result = sharpen(tmp_path, IMAGE, guide)
    assert (report.shift, report.blur) == ((0, 0), 0.15)
    assert mrae(CUBE, result) < 0.08


def test_agreement_falls_with_noise_and_nothing_is_corrected(tmp_path):
    reports = [sharpen(tmp_path, noisy(IMAGE, share), noisy(GUIDE, share))[0] for share in (0, 0.1, 0.5)]
    assert 1 >= reports[0].agreement > reports[1].agreement > reports[2].agreement
    assert reports[0].agreement > 0.99
    assert {report.shift for report in reports} == {(0, 0)}
    assert xarray.open_zarr(reports[1].destination).attrs["guide_agreement"] == reports[1].agreement


def test_a_tone_curve_and_vignetting_are_no_reason_to_refuse(tmp_path):
    falloff = np.cos(np.linspace(-0.9, 0.9, IMAGE.shape[1]))[:, None]
    assert sharpen(tmp_path, np.tanh(4 * IMAGE * falloff) ** 0.5, GUIDE)[0].agreement > 0.9


@pytest.mark.parametrize(
    ("image", "guide"),
    [(noisy(np.ones_like(IMAGE), 0.02), noisy(np.ones_like(GUIDE), 0.05)), (IMAGE, shrink(CUBE, (3, 4)))],
)
def test_a_pair_that_cannot_be_checked_says_so(tmp_path, image, guide):
    report, result = sharpen(tmp_path, image, guide)
    assert report.agreement is None
    assert "too plain" in str(report)
    assert result.mean() == pytest.approx(guide.mean(), rel=0.02)


def placed(values, size, east=0, code=32633):
    crs = pytest.importorskip("rasterio.crs").CRS.from_epsg(code).to_wkt()
    return replace(array_raster(values), georeference=Georeference(crs, (5e5 + east, size, 0, 4e6, 0, -size)))


@pytest.mark.parametrize(
    ("place", "cause"),
    [((80, 160), "2.0 coarse pixels apart"), ((90,), "apart"), ((80, 0, 32634), "systems")],
)
def test_georeferences_that_disagree_are_refused(tmp_path, place, cause):
    with pytest.raises(FastspecError, match=cause):
        sharpen(tmp_path, placed(IMAGE, 10), placed(GUIDE, *place), wavelengths=WAVELENGTHS)


def test_the_cube_is_placed_as_the_image_or_else_as_the_guide(tmp_path):
    for image, east in (placed(IMAGE, 10), 0), (IMAGE, 20):
        report, _ = sharpen(tmp_path, image, placed(GUIDE, 80, 20), wavelengths=WAVELENGTHS)
        assert open_raster(report.destination).georeference.transform == (5e5 + east, 10, 0, 4e6, 0, -10)

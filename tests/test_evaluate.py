"""Streamed scores equal those of the whole estimated cube, by whichever way the data come."""

import csv
import io
import json
import tracemalloc

import dask.array
import numpy as np
import pytest
import tifffile
import xarray
from test_metrics import plain_scores

import fastspec
from fastspec import FastspecError
from fastspec.cli.main import main
from fastspec.colour.cameras import camera_response
from fastspec.colour.reflectances import builtin_reflectances

NM = np.arange(400.0, 701, 10)
OBSERVER = camera_response("cie1964", NM)


def scene(seed, height=40, width=50):
    random, surfaces = np.random.default_rng(seed), builtin_reflectances(NM).clip(0.01, 1)
    return (surfaces[random.integers(len(surfaces), size=(height, width))] * random.uniform(0.3, 1)).astype(
        "f4"
    )


def seen(cube):
    return (cube @ OBSERVER).astype("f4")


def spectral(result):
    return {name: result[name] for name in ("mrae", "angle", "rmse", "gfc")}


def fitted(method):
    return fastspec.fit(method, seen(scene(0)), scene(0), wavelengths=NM)


@pytest.fixture(scope="module")
def model():
    return fitted(fastspec.Polynomial(degree=2))


@pytest.mark.parametrize(
    "kind", [np.asarray, np.asfortranarray, lambda a: dask.array.from_array(a, (90, 70, -1))]
)
def test_tiles_leave_no_trace_even_with_a_halo(kind):
    model, cube = fitted(fastspec.Linear(neighbourhood=3)), scene(1, 150, 130)
    estimate = model.predict(seen(cube))
    result = fastspec.evaluate(model, kind(seen(cube)), kind(cube), memory="8MB", threads=2)
    assert spectral(result) == pytest.approx(plain_scores(cube.astype("f8"), estimate.astype("f8")), rel=1e-5)
    np.testing.assert_allclose(result.error_map(), np.abs(estimate / cube - 1).mean(-1), rtol=1e-4)


def test_statistics_are_over_images_not_pixels(model):
    cubes = [scene(seed, 10 * seed) for seed in (1, 2, 3)]
    each = [np.abs(model.predict(seen(cube)) / cube - 1).mean() for cube in cubes]
    result = fastspec.evaluate(model, list(map(seen, cubes)), cubes)
    assert [image.mrae for image in result.images] == pytest.approx(each, rel=1e-5)
    assert result.mrae == result["mrae"] == pytest.approx(np.mean(each), rel=1e-5)
    assert result.p95["mrae"] == pytest.approx(np.percentile(each, 95), rel=1e-5)
    assert result.p95["gfc"] < result.gfc
    assert f"{result.mrae:.4f}" in str(result)


def test_an_exposure_scales_the_image_and_the_truth(model):
    cube = scene(1)
    result = fastspec.evaluate(model, seen(cube), cube, exposures=[0.5, 1, 2])
    assert dict(result.at(2)) == pytest.approx(
        dict(fastspec.evaluate(model, 2 * seen(cube), 2 * cube)), rel=1e-4
    )
    assert result.mrae == result.at(1).mrae != result.at(2).mrae


def test_the_floor_keeps_only_pixels_above_it_in_every_band(model):
    cube = scene(1)
    kept = (cube > 0.02).all(-1)
    result = fastspec.evaluate(model, seen(cube), cube, floor=0.02)
    assert (result.pixels, result.below_floor) == (kept.sum(), (~kept).sum())
    assert dict(result) == pytest.approx(
        dict(fastspec.evaluate(model, seen(cube)[kept], cube[kept])), rel=1e-5
    )
    np.testing.assert_array_equal(np.isnan(result.error_map("ciede2000")), ~kept)


def test_the_rgb_can_be_simulated(model):
    cube = scene(1)
    expected = pytest.approx(dict(fastspec.evaluate(model, seen(cube), cube)), rel=1e-3)
    assert dict(fastspec.evaluate(model, spectra=cube, camera="cie1964")) == expected
    assert dict(fastspec.evaluate(model, spectra=cube)) == expected


def test_stated_wavelengths_are_honoured(model):
    cube = scene(1)
    backwards = xarray.DataArray(cube[..., ::-1], {"wavelength": NM[::-1]}, ("y", "x", "wavelength"))
    assert fastspec.evaluate(model, seen(cube), backwards).mrae == pytest.approx(
        fastspec.evaluate(model, seen(cube), cube).mrae
    )
    with pytest.raises(FastspecError, match="cover 420 to 720"):
        fastspec.evaluate(model, seen(cube), cube, wavelengths=NM + 20)
    shared = fastspec.evaluate(model, seen(cube), cube, wavelengths=NM + 20, bands=NM[2:])
    assert shared.mrae == pytest.approx(
        np.abs(model.predict(seen(cube))[..., 2:] / cube[..., :-2] - 1).mean(), rel=1e-5
    )


def test_the_estimated_cube_is_never_held(model):
    cube = np.tile(scene(1), (20, 20, 1))
    rgb = seen(cube)
    fastspec.evaluate(model, rgb[:9], cube[:9])
    tracemalloc.start()
    fastspec.evaluate(model, rgb, cube, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cube.nbytes / 10


def test_bad_input_names_its_cause(model):
    cube = scene(1)
    for arguments, options, cause in [
        ((model, seen(cube)[1:], cube), {}, r"\(39, 50, 3\).*\(40, 50, 31\)"),
        ((model, [seen(cube)], [cube, cube]), {}, "1 images but 2 cubes"),
        ((model, seen(cube), cube), {"floor": 5}, "nothing to score"),
        ((model, seen(cube), cube), {"exposures": [1, 0]}, "positive"),
        ((model, seen(cube), cube), {"camera": "srgb"}, "either"),
        (("srgb", seen(cube), 100 * cube), {}, "100 for percent"),
        (("srgb", None, cube), {"camera": "cie1964"}, "XYZ"),
    ]:
        with pytest.raises(FastspecError, match=cause):
            fastspec.evaluate(*arguments, **options)


@pytest.mark.parametrize("floor", [None, 0.02])
def test_cross_validation_holds_whole_scenes_out(floor):
    method, cubes = fastspec.Linear(ridge=1e-9), [scene(seed) ** (1 + seed / 4) for seed in range(5)]
    result = fastspec.cross_validate(method, list(map(seen, cubes)), cubes, 3, wavelengths=NM, floor=floor)
    tables = [cube[(cube > (floor or 0)).all(-1)].astype("f8") for cube in cubes]
    for number, image in enumerate(result.images):
        training = np.concatenate([table for other, table in enumerate(tables) if other % 3 != number % 3])
        estimate = tables[number] @ OBSERVER @ np.linalg.lstsq(training @ OBSERVER, training)[0]
        assert image.rmse == pytest.approx(plain_scores(tables[number], estimate)["rmse"], rel=1e-3)
    with pytest.raises(FastspecError, match="6 folds of 5 scenes"):
        fastspec.cross_validate(method, None, cubes, 6, wavelengths=NM, camera="srgb")


def test_the_command_pairs_files_by_name(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model.fastspec")
    for folder in "rgb", "cubes":
        (tmp_path / folder).mkdir()
    cubes = {"=lake": scene(1), "lake2": scene(2)}
    for name, cube in cubes.items():
        np.save(f"rgb/{name}_rgb.npy", seen(cube))
        np.save(f"cubes/{name}.npy", cube)
    expected = fastspec.evaluate(model, list(map(seen, cubes.values())), list(cubes.values()))
    command = ["evaluate", "model.fastspec", "rgb", "cubes/*.npy"]
    assert main([*command, "--format", "csv", "--maps", "maps"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["name"] for row in rows] == ["'=lake", "lake2", "mean", "95th percentile"]
    assert float(rows[2]["mrae"]) == pytest.approx(expected.mrae)
    np.testing.assert_allclose(
        tifffile.imread("maps/2-lake2-mrae-x1.tif"), expected.error_map(image=1), rtol=1e-5
    )
    assert main([*command, "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)["angle"] == pytest.approx(expected.angle)
    (tmp_path / "rgb/lake2_rgb.npy").rename("rgb/hill_rgb.npy")
    assert main(command) == 1
    assert "cannot pair" in capsys.readouterr().err


def test_a_cluster_gives_the_same_scores(model):
    distributed = pytest.importorskip("distributed")
    cube = scene(1, 200, 150)
    options = {"spectra": cube, "camera": "cie1964", "exposures": [1, 2], "memory": "16MB"}
    with distributed.Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        remote = fastspec.evaluate(model, **options)
    assert dict(remote.at(2)) == pytest.approx(dict(fastspec.evaluate(model, **options).at(2)), rel=1e-6)

"""Folders, globs and lists of images."""

from pathlib import Path

import numpy as np
import pytest
from jobs import linear_model, picture, read
from PIL import Image

import fastspec
from fastspec.cli.main import main
from fastspec.errors import FastspecError
from fastspec.workflows import batch

NAMES = ["a.jpg", "a.png", "B.PNG", "b.tif", "c.v2.png", "d [1].png"]
CUBES = ["a.jpg.zarr", "a.png.zarr", "B.PNG.zarr", "b.tif.zarr", "c.v2.zarr", "d [1].zarr"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/more").mkdir(parents=True)
    for seed, name in enumerate([*NAMES, "more/a.png"]):
        Image.fromarray(picture(20 + seed, 30, seed)).save(f"photos/{name}")
    Path("photos/notes.txt").write_text("not an image")
    Path("photos/._a.jpg").write_text("left by macOS")


def found(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*.zarr")}


@pytest.mark.filterwarnings("error:Consolidated metadata")
@pytest.mark.parametrize("large", [batch.LARGE_PIXELS, 22 * 30])
def test_each_image_gets_its_own_cube_once(monkeypatch, large):
    monkeypatch.setattr(batch, "LARGE_PIXELS", large)
    assert "6 cubes written" in str(fastspec.reconstruct("photos", "cubes", linear_model(), threads=2))
    assert found("cubes") == set(CUBES)
    for name, cube in zip(NAMES, CUBES):
        expected = linear_model().predict(fastspec.open(f"photos/{name}").values)
        np.testing.assert_allclose(read(f"cubes/{cube}"), expected, atol=1e-6)
    assert "0 cubes written, 6 already" in str(fastspec.reconstruct("photos", "cubes", linear_model()))


@pytest.mark.parametrize(
    ("source", "cubes"),
    [
        ("photos/**/a.png", {"a.zarr", "more/a.zarr"}),
        (["photos/d [1].png", Path("photos/b.tif"), "./photos/b.tif"], {"d [1].zarr", "b.zarr"}),
        ("photos/a.jpg", {"a.zarr"}),
    ],
)
def test_globs_and_lists(source, cubes):
    fastspec.reconstruct(source, "cubes/", linear_model())
    assert found("cubes") == cubes


def test_cubes_may_lie_beside_their_images():
    for _ in range(2):
        assert len(fastspec.reconstruct("photos", "photos", linear_model()).results) == len(NAMES)


def test_a_bad_file_is_listed_and_stops_no_other(capsys):
    Path("photos/broken.png").write_bytes(Path("photos/a.png").read_bytes()[:200])
    linear_model().save("m.fastspec")
    assert main(["reconstruct", "photos", "cubes", "--model", "m.fastspec"]) == 1
    printed = capsys.readouterr()
    assert "failed: photos/broken.png" in printed.out and "1 of 7 images failed" in printed.err
    assert found("cubes") == set(CUBES)


def test_a_dry_run_writes_nothing():
    assert "6 cubes planned" in str(fastspec.reconstruct("photos", "cubes", linear_model(), dry_run=True))
    assert not Path("cubes").exists()


@pytest.mark.parametrize(
    ("source", "destination", "cause"),
    [
        ("photos/*.bmp", "cubes", "no image"),
        ("photos/*.png", "c.zarr", "needs a folder"),
        ("photos", "c.zarr", "folder"),
    ],
)
def test_refusals(source, destination, cause):
    with pytest.raises(FastspecError, match=cause):
        fastspec.reconstruct(source, destination, linear_model())

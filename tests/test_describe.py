"""`info` tells each kind of file apart, and says how it will be read."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

import fastspec
from fastspec.cli.main import main
from fastspec.io.array import array_raster
from fastspec.workflows.describe import describe


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (30, 20), "teal").save("photo.jpg")


def test_an_image_is_decoded_as_the_model_would():
    tifffile.imwrite("deep.tif", np.zeros((4, 5, 3), np.uint16), photometric="rgb")
    spectra = np.random.default_rng(0).random((40, 31))
    linear = fastspec.fit(fastspec.Linear(), None, spectra, wavelengths="400:700:10", camera="Nikon D5100")
    assert describe("deep.tif")["decoding"] == "divided by 65535, decoded by the sRGB curve"
    assert describe("deep.tif", linear)["decoding"] == "divided by 65535, taken as linear"
    assert "holds sRGB" in describe("photo.jpg", linear)["model"]


@pytest.mark.parametrize("name", ["cube.zarr", "cube.tif", "cube.hdr"])
def test_a_cube_says_how_it_was_made(name):
    fastspec.reconstruct("photo.jpg", name, bands=[450, 550], dtype="uint16")
    facts = describe(name)
    assert (facts["kind"], facts["width"], facts["height"], facts["wavelengths"]) == (
        "cube",
        30,
        20,
        [450, 550],
    )
    assert (facts["source"], facts["model_digest"]) == ("photo.jpg", fastspec.load("srgb").digest)
    assert facts["decoding"] == "values are divided by 32768"


def test_an_unfinished_cube_says_how_far_it_got():
    image = np.full((2000, 1000, 3), 0.5, np.float32)

    def read(rows, columns):
        if rows.start > 1500:
            raise KeyboardInterrupt
        return image[rows, columns]

    with pytest.raises(KeyboardInterrupt):
        fastspec.reconstruct(replace(array_raster(image), read=read), "cube.zarr", bands=[550], threads=1)
    facts = describe("cube.zarr")
    assert facts["kind"] == "unfinished cube"
    assert facts["tiles_done"] < facts["tiles"]


def test_the_command_prints_words_or_json(tmp_path, capsys):
    fastspec.load("srgb").save("model.bin")
    (tmp_path / "lamp.csv").write_text("nm,lamp\n400,1\n550,2\n700,3\n")
    assert main(["info", "--json", "photo.jpg", "model.bin", "lamp.csv"]) == 0
    kinds = [json.loads(line)["kind"] for line in capsys.readouterr().out.splitlines()]
    assert kinds == ["image", "model", "table"]
    assert main(["info", "srgb"]) == 0
    assert "400 to 700 nm, every 10 nm" in capsys.readouterr().out
    assert main(["info", "absent.png"]) == 1
    assert "absent.png" in capsys.readouterr().err

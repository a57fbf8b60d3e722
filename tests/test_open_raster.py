"""What all formats share: paths, URLs, stacks, arrays in memory and fingerprints."""

import os
import pickle

import fsspec
import numpy as np
import pytest
import rasterio
import scipy.io
import tifffile
import zarr
from PIL import Image
from raster_checks import ALL, assert_reads, noise
from spectral.io import envi

from fastspec.colour.encoding import srgb_to_linear
from fastspec.errors import FastspecError
from fastspec.io.array import array_raster
from fastspec.io.formats import open_raster
from fastspec.io.location import Location

RGB = noise((20, 30, 3))


@pytest.mark.parametrize("name", ["a.png", "tiled.tif", "geo.tif", "a.npy", "a.hdr", "a.mat", "a.zarr"])
def test_urls_read_as_paths_do(tmp_path, name):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "tiled.tif", RGB, tile=(16, 16), compression="zlib")
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine.scale(2, -2)}
    with rasterio.open(tmp_path / "geo.tif", "w", "GTiff", 30, 20, 3, dtype="uint8", **place) as dataset:
        dataset.write(RGB.transpose(2, 0, 1))
    np.save(tmp_path / "a.npy", RGB)
    envi.save_image(str(tmp_path / "a.hdr"), RGB)
    scipy.io.savemat(tmp_path / "a.mat", {"cube": RGB})
    zarr.create_array(tmp_path / "a.zarr", data=RGB, chunks=(8, 8, 3))
    url = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").put(str(tmp_path), url, recursive=True)
    assert assert_reads(f"{url}/{name}", RGB).georeference == open_raster(tmp_path / name).georeference
    assert_reads((tmp_path / name).as_uri(), RGB)


def test_names_and_messages_hold_no_credentials():
    url = "memory://me:hunter2@store/a.tif?Signature=hunter2"
    assert Location.of(url).name == "memory://store/a.tif"
    with pytest.raises(FastspecError, match=r"store/a\.tif") as caught:
        open_raster(url)
    assert "hunter2" not in str(caught.value) and caught.value.__cause__ is None


def test_a_pickled_raster_does_not_depend_on_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", RGB)
    pickled = pickle.dumps(open_raster("a.npy"))
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(pickle.loads(pickled).read(ALL, ALL), RGB)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "no such file"), (b"", "is empty"), (b"<html>", "not an image or cube")]
)
def test_what_is_no_image_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(FastspecError, match=message):
        open_raster(tmp_path / "a.jpg")


def test_exposures_are_stacked_with_a_plus_sign(tmp_path):
    valid = noise((20, 30), seed=2) > 50
    Image.fromarray(RGB).save(tmp_path / "uv+ir.png")
    Image.fromarray(np.dstack([~RGB, valid * np.uint8(255)])).save(tmp_path / "b.tif")
    raster = assert_reads(f"{tmp_path}/uv+ir.png+{tmp_path}/b.tif", np.dstack([RGB, ~RGB, valid]))
    assert (raster.shape[2], raster.encoding.curve, raster.encoding.space) == (6, "srgb", None)
    with pytest.raises(FastspecError, match=r"absent\.png: there is no such file"):
        open_raster(f"{tmp_path}/b.tif+{tmp_path}/absent.png")


def test_unlike_exposures_are_each_decoded(tmp_path):
    light = noise((20, 30, 3), np.float32)
    Image.fromarray(RGB).save(tmp_path / "a.png")
    np.save(tmp_path / "b.npy", light)
    np.save(tmp_path / "small.npy", light[:5])
    raster = pickle.loads(pickle.dumps(open_raster(f"{tmp_path}/a.png+{tmp_path}/b.npy")))
    np.testing.assert_allclose(
        raster.read(ALL, ALL), np.dstack([srgb_to_linear(RGB / 255), light]), rtol=1e-6
    )
    with pytest.raises(FastspecError, match=r"\(20, 30\).*\(5, 30\)"):
        open_raster(f"{tmp_path}/b.npy+{tmp_path}/small.npy")


def test_a_small_files_fingerprint_follows_its_bytes_not_its_date(tmp_path):
    path = tmp_path / "a.npy"
    prints = []
    for pixels, date in ((RGB, 1), (RGB, 2), (~RGB, 2)):
        np.save(path, pixels)
        os.utime(path, (date, date))
        prints.append(open_raster(path).fingerprint())
    assert prints[0] == prints[1] != prints[2]


def test_arrays_in_memory():
    strided = noise((8, 9, 3), np.uint16).astype(">u2")[::-1, ::2]
    raster = array_raster(strided)
    assert raster.read(ALL, ALL).dtype == raster.dtype == np.uint16
    np.testing.assert_array_equal(raster.read(slice(2, 5), ALL), strided[2:5])
    before = raster.fingerprint()
    assert array_raster(strided.copy()).fingerprint() == before
    strided[7, 4, 2] ^= 1
    assert raster.fingerprint() != before
    assert array_raster(np.zeros((0, 4, 3))).fingerprint() != array_raster(np.zeros((4, 0, 3))).fingerprint()

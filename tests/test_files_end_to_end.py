"""From people's files to cubes: what a file declares reaches the spectra, and the cube's other readers."""

import imagecodecs
import numpy as np
import pytest
import rasterio
import spectral
import tifffile
from PIL import Image
from raster_checks import light_of, noise

import fastspec
from fastspec.errors import FastspecError

RGB = noise((40, 50, 3))


def spectra_of(source, folder, **options):
    destination = folder / f"{source.name}.zarr"
    fastspec.reconstruct(source, destination, progress=False, **options)
    return fastspec.open(destination).values.transpose(1, 2, 0)


def test_depth_and_layout_do_not_change_the_spectra(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "8.png")
    deep = RGB.astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "16.tif", deep.transpose(2, 0, 1), photometric="rgb", tile=(16, 16))
    expected = fastspec.load("srgb").predict(RGB)
    for name in ("8.png", "16.tif"):
        np.testing.assert_allclose(spectra_of(tmp_path / name, tmp_path), expected, atol=1e-5)


def test_the_low_byte_of_a_png_counts(tmp_path):
    pixels = np.uint16([[[1000] * 3, [1001] * 3]])
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    darker, lighter = spectra_of(tmp_path / "a.png", tmp_path)[0]
    assert lighter.sum() > darker.sum()


def test_a_profile_and_a_rotation_reach_the_spectra(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=imagecodecs.cms_profile("adobergb"), exif=exif)
    expected = fastspec.load("srgb").predict(light_of(tmp_path / "a.png").astype(np.float32))
    assert expected.shape[:2] == (50, 40)
    np.testing.assert_allclose(spectra_of(tmp_path / "a.png", tmp_path), expected, atol=1e-4)


def test_transparent_is_no_data_and_black_is_black(tmp_path):
    Image.fromarray(np.uint8([[[0, 0, 0, 0], [0, 0, 0, 255]]])).save(tmp_path / "a.png")
    transparent, black = spectra_of(tmp_path / "a.png", tmp_path)[0]
    assert np.isnan(transparent).all() and black == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "uint16"])
@pytest.mark.parametrize("name", ["cube.img", "cube.tif"])
def test_a_geotiff_becomes_a_cube_in_the_same_place(tmp_path, name, dtype):
    pixels = RGB.copy()
    pixels[5, 6] = 0
    place = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6), "nodata": 0}
    source = tmp_path / "a {map}\nlines = 1.tif"
    with rasterio.open(source, "w", "GTiff", 50, 40, 3, dtype="uint8", **place) as dataset:
        dataset.write(pixels.transpose(2, 0, 1))
    expected = fastspec.load("srgb").predict(pixels).transpose(2, 0, 1)
    expected[:, 5, 6] = np.nan
    for _ in range(2):  # The second run finds its own cube.
        fastspec.reconstruct(source, tmp_path / name, dtype=dtype, progress=False)
    with rasterio.open(tmp_path / name) as cube:
        values = (cube.read(masked=True) * cube.scales[0]).filled(np.nan)
        assert (cube.crs.to_epsg(), cube.transform) == (32618, place["transform"])
    np.testing.assert_allclose(values, expected, atol=1e-4)
    np.testing.assert_allclose(fastspec.open(tmp_path / name), expected, atol=1e-4)
    if name == "cube.img":
        assert spectral.open_image(str(tmp_path / "cube.hdr")).shape == (40, 50, 31)


def test_a_truncated_source_leaves_no_output(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB)
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-9])
    with pytest.raises(FastspecError, match="is truncated"):
        fastspec.reconstruct(tmp_path / "a.tif", tmp_path / "cube.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


@pytest.mark.parametrize("name", ["cube.zarr", "cube.hdr", "cube.tif"])
def test_a_cube_that_a_corrupt_tile_stopped_says_it_is_unfinished(tmp_path, name, monkeypatch):
    monkeypatch.setattr("fastspec.workflows.build.CHEAP_SECONDS", 0)  # Or so short a job is cleared away.
    source = tmp_path / "a.tif"
    tifffile.imwrite(source, np.tile(RGB, (50, 40, 1)), tile=(256, 256), compression="zlib")
    source.write_bytes(source.read_bytes()[:-40] + bytes(40))
    with pytest.raises(FastspecError, match="it is corrupt"):
        fastspec.reconstruct(source, tmp_path / name, bands=[550], threads=1, progress=False)
    with pytest.raises(FastspecError, match="is unfinished"):
        fastspec.open(tmp_path / name)

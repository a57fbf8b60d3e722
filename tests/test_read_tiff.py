"""TIFF as tifffile, Pillow and GDAL write it."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from raster_checks import ALL, assert_reads, light_of, noise, pixels_of, truncate

from fastspec.errors import FastspecError
from fastspec.io.formats import open_raster

TRANSFORM = (500000.0, 30.0, 0.0, 4000000.0, 0.0, -30.0)
RGB = noise((50, 70, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.tif"


def with_gdal(path, pixels, **options):
    rows, columns, planes = pixels.shape
    transform = rasterio.Affine.from_gdal(*TRANSFORM)
    dataset = rasterio.open(
        path, "w", "GTiff", columns, rows, planes, "EPSG:32618", transform, pixels.dtype, **options
    )
    dataset.write(pixels.transpose(2, 0, 1))
    return dataset


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "rowsperstrip": 7},
        {"tile": (16, 32), "bigtiff": True},
        {"tile": (32, 16), "compression": "zstd", "predictor": True, "byteorder": ">"},
        {"rowsperstrip": 1, "compression": "lzw"},
        {"rowsperstrip": 50, "compression": "zlib"},
    ],
)
def test_every_layout_gives_the_same_pixels(path, dtype, planar, options):
    pixels = noise((50, 70, 3), dtype)
    tifffile.imwrite(path, pixels.transpose(2, 0, 1) if planar else pixels, photometric="rgb", **options)
    assert assert_reads(path, pixels).encoding.curve == ("srgb" if dtype == np.uint8 else None)


@pytest.mark.parametrize("options", [{"rowsperstrip": 2000}, {"tile": (128, 128), "compression": "zstd"}])
def test_a_window_costs_only_its_own_memory(path, options):
    tifffile.imwrite(path, np.ones((2000, 3000, 3), np.uint16), **options)
    raster = open_raster(path)
    tracemalloc.start()
    window = raster.read(slice(1000, 1100), slice(1000, 1100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert window.all() and peak < 3e6 and max(raster.chunks) <= 128


def test_threads_read_at_once(path):
    tifffile.imwrite(path, RGB, tile=(16, 16), compression="lzw")
    raster = open_raster(path)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda y: raster.read(slice(y, y + 1), ALL), range(50)))
    np.testing.assert_array_equal(np.concatenate(rows), RGB)


@pytest.mark.parametrize("ome", [False, True])
def test_a_pyramid_gives_its_finest_level(path, ome):
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        tiff.write(RGB, subifds=1, tile=(16, 16))
        tiff.write(RGB[::2, ::2], subfiletype=1, tile=(16, 16))
        tiff.write(RGB[::8, ::8])
    assert_reads(path, RGB)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("options", [{"ome": True}, {"imagej": True}])
def test_channels_may_be_pages(path, options, compression):
    pixels = noise((20, 30, 6), np.uint16)
    tifffile.imwrite(
        path, pixels.transpose(2, 0, 1), metadata={"axes": "CYX"}, compression=compression, **options
    )
    assert_reads(path, pixels)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_a_cube_saved_with_no_options(path, order):
    cube = noise((40, 50, 31), np.float32)
    tifffile.imwrite(path, cube.transpose(order))
    assert_reads(path, cube)


def test_a_time_series_is_refused(path):
    tifffile.imwrite(path, noise((3, 20, 30)), ome=True, photometric="minisblack", metadata={"axes": "TYX"})
    with pytest.raises(FastspecError, match="stack of pictures"):
        open_raster(path)


def test_ycbcr_becomes_rgb(path):
    flat = np.full((40, 40, 3), (200, 60, 30), np.uint8)
    with_gdal(path, flat, compress="jpeg", photometric="ycbcr", tiled=True).close()
    np.testing.assert_allclose(pixels_of(path), flat, atol=3)
    Image.fromarray(flat).convert("YCbCr").save(path)
    np.testing.assert_allclose(pixels_of(path), flat, atol=3)


def test_twelve_bits_set_the_white_level(path):
    pixels = noise((20, 30, 3), np.uint16) >> 4
    with_gdal(path, pixels, nbits=12).close()
    assert assert_reads(path, pixels).encoding.white == 4095
    for largest, white in ((4095, 4095), (3871, None)):
        tifffile.imwrite(path, pixels, extratags=[(281, "H", 3, (largest,) * 3, True)])
        assert open_raster(path).encoding.white == white


def test_a_palette_is_plain_rgb(path):
    image = Image.fromarray(RGB).quantize(50)
    image.save(path)
    assert assert_reads(path, np.asarray(image.convert("RGB"))).encoding.curve == "srgb"


def test_associated_alpha_is_divided_out(path):
    stored = np.uint8([[[0, 0, 0, 0], [20, 10, 5, 51], [9, 8, 7, 255]]])
    tifffile.imwrite(path, stored, photometric="rgb", extrasamples=["assocalpha"])
    assert_reads(path, np.uint8([[[0, 0, 0, 0], [100, 50, 25, 51], [9, 8, 7, 255]]]))


def test_the_orientation_tag_is_honoured(path):
    tifffile.imwrite(path, RGB, tile=(16, 32), extratags=[(274, "H", 1, 6, True)])
    assert assert_reads(path, np.rot90(RGB, -1)).chunks == (32, 16)


def test_nodata_needs_every_channel_and_the_georeference_is_kept(path):
    with_gdal(path, np.uint8([[[0, 0, 0], [255, 0, 0]]]), nodata=0).close()
    place = assert_reads(path, np.uint8([[[0, 0, 0, 0], [255, 0, 0, 1]]])).georeference
    assert place.transform == TRANSFORM and rasterio.crs.CRS.from_wkt(place.crs).to_epsg() == 32618


@pytest.mark.parametrize(("dtype", "marker"), [(np.int16, -9999), (np.float32, float(np.finfo("f4").min))])
def test_an_impossible_nodata_value_becomes_nan(path, dtype, marker):
    with_gdal(path, np.array([[[1, marker, 3]]], dtype), nodata=marker).close()
    assert_reads(path, np.float32([[[1, np.nan, 3]]]))


def test_a_palettes_nodata_is_an_index(path):
    with with_gdal(path, np.uint8([[[0], [1]]]), nodata=1, photometric="palette") as dataset:
        dataset.write_colormap(1, {0: (1, 1, 1), 1: (9, 8, 7)})
    assert pixels_of(path)[0, :, 3].tolist() == [1, 0]


@pytest.mark.parametrize("internal", [True, False])
def test_a_mask_is_the_alpha_plane(path, internal):
    valid = noise((50, 70), seed=3) > 99
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), with_gdal(path, RGB, tiled=True) as dataset:
        dataset.write_mask(valid)
    assert_reads(path, np.dstack([RGB, valid]))


def test_a_sparse_files_missing_tiles_have_no_data(path):
    pixels = np.full((32, 32, 3), 7, np.uint8)
    pixels[:16] = 9
    with_gdal(path, pixels, nodata=7, sparse_ok=True, tiled=True, blockxsize=16, blockysize=16).close()
    assert_reads(path, np.dstack([pixels, pixels[..., 0] == 9]))


def test_bands_in_bgr_order_are_put_right(path):
    with with_gdal(path, RGB[..., ::-1], photometric="minisblack") as dataset:
        dataset.colorinterp = [rasterio.enums.ColorInterp[name] for name in ("blue", "green", "red")]
    assert_reads(path, RGB)


@pytest.mark.parametrize("style", ["tags", "imagery", "descriptions"])
def test_wavelengths_and_scale_as_gdal_keeps_them(path, style):
    cube = noise((5, 6, 5), np.uint16)
    with with_gdal(path, cube) as dataset:
        dataset.scales = [1e-4] * 5
        for band, nm in enumerate(range(400, 601, 50), 1):
            if style == "tags":
                dataset.update_tags(band, wavelength=nm / 1000, wavelength_units="Micrometers")
            elif style == "imagery":
                dataset.update_tags(band, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=nm / 1000)
            else:
                dataset.set_band_description(band, f"Band {band} ({nm}.0 Nanometers)")
    assert open_raster(path).wavelengths.tolist() == [400, 450, 500, 550, 600]
    np.testing.assert_allclose(light_of(path), cube * 1e-4)


@pytest.mark.parametrize("options", [{}, {"tile": (16, 16), "compression": "zlib"}])
def test_a_truncated_file_gives_both_sizes(path, options):
    tifffile.imwrite(path, RGB, **options)
    whole = truncate(path, 5000)
    with pytest.raises(FastspecError, match=f"truncated.* {whole} bytes.* 5000"):
        open_raster(path)


def test_a_lost_directory_or_page_is_truncation_too(path):
    Image.fromarray(RGB).save(path, compression="tiff_lzw")  # libtiff puts the directory last.
    truncate(path, 5000)
    with pytest.raises(FastspecError, match=r"is truncated.* 5000"):
        open_raster(path)
    tifffile.imwrite(path, noise((9, 30, 40)), metadata=None, compression="zlib")
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[6].offset
    truncate(path, end)
    with pytest.raises(FastspecError, match="is truncated"):
        open_raster(path)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"compression": "jpeg"}, {"tile": (16, 16)}]
)
@pytest.mark.parametrize("side", [20_000, 2**31 - 1])
def test_an_absurd_size_is_refused_at_opening(path, options, side):
    tifffile.imwrite(path, RGB, metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in tiff.pages.first.tags:
            if tag.name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                tag.overwrite(side, dtype=4)
    with pytest.raises(FastspecError, match=r"declares a size|is truncated"):
        open_raster(path)


def test_a_corrupt_tile_spoils_only_its_own_windows(path):
    tifffile.imwrite(path, RGB, tile=(16, 16), compression="zlib")
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    raster = open_raster(path)
    np.testing.assert_array_equal(raster.read(slice(0, 16), ALL), RGB[:16])
    with pytest.raises(FastspecError, match="it is corrupt"):
        raster.read(ALL, ALL)


@pytest.mark.parametrize("is_ycbcr", [False, True])
def test_aperios_jpeg_2000_tiles_become_rgb(path, is_ycbcr):
    flat = np.full((32, 32, 3), (200, 60, 30), np.uint8)
    stored = np.asarray(Image.fromarray(flat).convert("YCbCr")) if is_ycbcr else flat
    tile = imagecodecs.jpeg2k_encode(stored, codecformat="j2k", mct=not is_ycbcr)
    tifffile.imwrite(path, iter([tile]), shape=flat.shape, dtype="u1", tile=(32, 32), compression=33003)
    np.testing.assert_allclose(pixels_of(path), flat, atol=3)


def test_a_leading_thumbnail_is_not_the_image(path):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(RGB[:9, :9], subfiletype=1, metadata=None)
        tiff.write(RGB, metadata=None)
    assert_reads(path, RGB)


@pytest.mark.parametrize(("suffix", "world"), [("tif", "tfw"), ("jpg", "jgw"), ("png", "pgw")])
def test_a_world_file_places_a_picture(tmp_path, suffix, world):
    Image.fromarray(RGB).save(tmp_path / f"map.{suffix}")
    (tmp_path / f"map.{world}").write_text("30\n0\n0\n-30\n500015\n3999985\n")
    assert open_raster(tmp_path / f"map.{suffix}").georeference.transform == TRANSFORM

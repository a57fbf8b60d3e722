"""JPEG, PNG and their kin: depth, colour declarations, orientation and faults."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps
from raster_checks import ALL, assert_reads, light_of, noise, pixels_of, truncate

from fastspec.colour import icc
from fastspec.colour.encoding import SRGB, srgb_to_linear
from fastspec.errors import FastspecError
from fastspec.io.formats import open_raster

RGB = noise((21, 34, 3))
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
ADOBE_TO_SRGB = np.array([[1.3984, -0.3984, 0], [0, 1, 0], [0, -0.0429, 1.0429]])


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def write_png(path, pixels, **chunks):
    data = imagecodecs.png_encode(pixels)
    path.write_bytes(
        data[:33] + b"".join(chunk(key.encode(), body) for key, body in chunks.items()) + data[33:]
    )
    return path


def rgb_profile(primaries, gamma):
    white, *colours = np.c_[np.reshape(primaries, (4, 2)), np.ones(4)]
    return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=np.ravel(colours), gamma=gamma)


def table_profile(to_xyz, points=17):
    """An ICC v2 input profile that holds only a 16-bit look-up table."""
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, points)] * 3, indexing="ij"), -1)
    ramps = struct.pack(">6H", *[0, 65535] * 3)
    table = b"mft2" + bytes(4) + bytes([3, 3, points, 0]) + (np.eye(3) * 65536).astype(">i4").tobytes()
    table += struct.pack(">2H", 2, 2) + ramps + np.rint(to_xyz(grid) * 32768).astype(">u2").tobytes() + ramps
    header = struct.pack(">I4xI", 144 + len(table), 0x02100000) + b"scnrRGB XYZ " + bytes(12) + b"acsp"
    header = header.ljust(68, b"\0") + struct.pack(">3i", 63190, 65536, 54061)
    return header.ljust(128, b"\0") + struct.pack(">I4s2I", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("suffix", ["png", "jpg", "JPG", "tif", "bmp", "gif", "webp"])
def test_an_untagged_8_bit_picture_is_srgb(tmp_path, suffix):
    Image.new("RGB", (16, 16), (128, 128, 128)).save(tmp_path / f"grey.{suffix}", lossless=True)
    assert light_of(tmp_path / f"grey.{suffix}") == pytest.approx(0.21586, abs=1e-5)
    assert open_raster(tmp_path / f"grey.{suffix}").encoding.space == "srgb"


def test_a_16_bit_png_keeps_its_low_byte_and_declares_no_curve(tmp_path):
    pixels = noise((9, 7, 3), np.uint16)
    assert assert_reads(write_png(tmp_path / "deep.png", pixels), pixels).encoding.curve is None


def test_a_file_is_known_by_its_content(tmp_path):
    assert_reads(write_png(tmp_path / "really a png.jpg", RGB), RGB)


@pytest.mark.parametrize("colours", [2, 16, 200])
@pytest.mark.parametrize("transparency", [None, 1])
def test_a_palette_is_plain_rgb(tmp_path, colours, transparency):
    options = {} if transparency is None else {"transparency": transparency}
    Image.fromarray(RGB).quantize(colours).save(tmp_path / "palette.png", **options)
    with Image.open(tmp_path / "palette.png") as image:
        assert_reads(tmp_path / "palette.png", np.asarray(image.convert("RGBA" if options else "RGB")))


def test_transparency_is_the_alpha_plane(tmp_path):
    pixels = np.uint8([[[0, 0, 0, 0], [0, 0, 0, 255]]])
    assert assert_reads(write_png(tmp_path / "rgba.png", pixels), pixels).alpha
    keyed = write_png(
        tmp_path / "keyed.png", np.uint8([[[1, 2, 3], [1, 2, 4]]]), tRNS=struct.pack(">3H", 1, 2, 3)
    )
    assert pixels_of(keyed)[0, :, 3].tolist() == [0, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_pictures_come_upright(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(RGB).save(tmp_path / f"turned.{suffix}", exif=exif)
    with Image.open(tmp_path / f"turned.{suffix}") as image:
        assert_reads(tmp_path / f"turned.{suffix}", np.asarray(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_matrix_profile_becomes_curves_and_a_matrix(tmp_path, suffix):
    path = tmp_path / f"wide.{suffix}"
    Image.fromarray(RGB).save(path, icc_profile=rgb_profile(icc.P3_PRIMARIES, 1.8))
    np.testing.assert_allclose(light_of(path), (pixels_of(path) / 255) ** 1.8 @ P3_TO_SRGB.T, atol=5e-4)


def test_curves_keep_16_bits():
    encoding = icc.profile_encoding(rgb_profile(icc.ADOBE_PRIMARIES, 1.8))
    codes = np.arange(65536, dtype=np.uint16).repeat(3).reshape(-1, 3)
    np.testing.assert_allclose(encoding.linearise(codes), (codes / 65535) ** 1.8, atol=1e-5)
    assert encoding.linearise(np.full((1, 3), 0.5)) == pytest.approx(0.287, abs=5e-4)


def test_an_srgb_profile_is_recognised():
    assert icc.profile_encoding(imagecodecs.cms_profile("srgb")) is SRGB


def test_a_linear_profile_leaves_bright_floats_unclipped(tmp_path):
    pixels = 4 * noise((5, 6, 3), np.float32)
    tifffile.imwrite(
        tmp_path / "hdr.tif", pixels, photometric="rgb", iccprofile=rgb_profile(icc.SRGB_PRIMARIES, 1)
    )
    np.testing.assert_allclose(light_of(tmp_path / "hdr.tif"), pixels)


def test_a_table_profile_is_converted_in_reading(tmp_path):
    def light(codes):  # One channel leaks into another, as no curve and matrix can.
        return 0.1 + 0.6 * codes + 0.2 * codes * np.roll(codes, 1, -1)

    srgb_to_xyz = np.array([[0.4360, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7139]])
    pixels = np.dstack([RGB, noise(RGB.shape[:2]) > 99]).astype(np.uint8)
    Image.fromarray(pixels).save(
        tmp_path / "scan.png", icc_profile=table_profile(lambda c: light(c) @ srgb_to_xyz.T)
    )
    np.testing.assert_allclose(light_of(tmp_path / "scan.png"), light(RGB / 255), atol=2e-3)
    np.testing.assert_array_equal(pixels_of(tmp_path / "scan.png")[..., 3], pixels[..., 3])


def test_a_corrupt_profile_is_refused(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "bad.jpg", icc_profile=imagecodecs.cms_profile("srgb")[:150])
    with pytest.raises(FastspecError, match="ICC profile"):
        open_raster(tmp_path / "bad.jpg")


def test_a_cameras_adobe_rgb_marker_is_honoured(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    path = tmp_path / "_DSC0001.JPG"
    Image.fromarray(RGB).save(path, exif=exif)
    np.testing.assert_allclose(light_of(path), (pixels_of(path) / 255) ** 2.2 @ ADOBE_TO_SRGB.T, atol=1e-3)


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ({"gAMA": struct.pack(">I", 100000)}, RGB / 255),
        ({"gAMA": struct.pack(">I", 55556)}, (RGB / 255) ** 1.8),
        ({"gAMA": struct.pack(">I", 45455)}, srgb_to_linear(RGB / 255)),
        ({"gAMA": struct.pack(">I", 100000), "sRGB": b"\0"}, srgb_to_linear(RGB / 255)),
        ({"cICP": bytes([12, 13, 0, 1])}, srgb_to_linear(RGB / 255) @ P3_TO_SRGB.T),
        (
            {"cHRM": np.rint(np.multiply(icc.P3_PRIMARIES, 1e5)).astype(">u4").tobytes()},
            srgb_to_linear(RGB / 255) @ P3_TO_SRGB.T,
        ),
    ],
)
def test_png_colour_chunks(tmp_path, chunks, expected):
    np.testing.assert_allclose(
        light_of(write_png(tmp_path / "tagged.png", RGB, **chunks)), expected, atol=5e-4
    )


def test_hdr_png_is_refused_not_misread(tmp_path):
    with pytest.raises(FastspecError, match="HDR"):
        open_raster(write_png(tmp_path / "pq.png", RGB, cICP=bytes([9, 16, 0, 1])))


@pytest.mark.parametrize(
    ("mode", "suffix", "word"),
    [
        (mode, suffix, "greyscale")
        for mode, suffix in [("L", "jpg"), ("LA", "png"), ("1", "png"), ("LA", "tif"), ("1", "tif")]
    ]
    + [("CMYK", "jpg", "CMYK"), ("CMYK", "tif", "CMYK")],
)
def test_pictures_without_rgb_say_what_they_are(tmp_path, mode, suffix, word):
    Image.fromarray(RGB).convert(mode).save(tmp_path / f"a.{suffix}")
    with pytest.raises(FastspecError, match=f"is {word}"):
        open_raster(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_truncated_picture_is_refused_at_opening(tmp_path, suffix):
    Image.fromarray(RGB).save(tmp_path / f"a.{suffix}")
    truncate(tmp_path / f"a.{suffix}", 800)
    with pytest.raises(FastspecError, match=r"is truncated.*800"):
        open_raster(tmp_path / f"a.{suffix}")


def test_a_progressive_jpeg_with_a_phones_trailer_is_read(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", progressive=True)
    (tmp_path / "b.jpg").write_bytes((tmp_path / "a.jpg").read_bytes() + b"ftypmp42 a motion photo's video")
    assert_reads(tmp_path / "b.jpg", pixels_of(tmp_path / "a.jpg"))


def test_absurd_sizes_are_refused_at_opening(tmp_path):
    png = imagecodecs.png_encode(RGB)
    (tmp_path / "a.png").write_bytes(
        png[:8] + chunk(b"IHDR", struct.pack(">2I", 30000, 30000) + png[24:29]) + png[33:]
    )
    jpeg = imagecodecs.jpeg8_encode(RGB)
    (tmp_path / "a.jpg").write_bytes(
        jpeg.replace(struct.pack(">2H", 21, 34), struct.pack(">2H", 30000, 30000))
    )
    for name in ("a.png", "a.jpg"):
        with pytest.raises(FastspecError, match="declares a size"):
            open_raster(tmp_path / name)


def test_a_fault_in_the_pixels_is_one_line(tmp_path):
    png = imagecodecs.png_encode(RGB)
    (tmp_path / "a.png").write_bytes(png[:100] + bytes(50) + png[150:])
    raster = open_raster(tmp_path / "a.png")
    with pytest.raises(FastspecError, match=r"^cannot read .*a\.png: it is corrupt[^\n]*$"):
        raster.read(ALL, ALL)


def write_dng(path, mosaic, orientation=1):
    tags = [
        (274, "H", 1, orientation),
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, bytes([0, 1, 1, 2])),
        (50706, "B", 4, bytes([1, 4, 0, 0])),
        (50708, "s", 0, "Test camera"),
        (50714, "H", 1, 500),
        (50717, "H", 1, 10500),
        (50728, "2I", 3, (1, 2, 1, 1, 2, 3)),  # A white balance, which must not be applied.
    ]
    tifffile.imwrite(path, mosaic, photometric="cfa", metadata=None, extratags=[(*tag, True) for tag in tags])
    return path


def test_raw_is_the_sensors_linear_signal(tmp_path):
    mosaic = np.tile(np.uint16([[1500, 8500], [8500, 3500]]), (20, 30))
    raster = open_raster(write_dng(tmp_path / "flat.dng", mosaic))
    assert (raster.shape, raster.encoding.space) == ((40, 60, 3), "camera")
    np.testing.assert_allclose(light_of(tmp_path / "flat.dng")[20, 30], [0.1, 0.8, 0.3], atol=1e-4)


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_raw_comes_upright(tmp_path, orientation, turns):
    mosaic = noise((40, 60), np.uint16) // 8
    plain = pixels_of(write_dng(tmp_path / "plain.dng", mosaic))
    assert_reads(write_dng(tmp_path / "turned.dng", mosaic, orientation), np.rot90(plain, turns))


def test_a_jpeg_above_pillows_cap_is_read(tmp_path, monkeypatch):
    Image.fromarray(RGB).save(tmp_path / "a.jpg")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert pixels_of(tmp_path / "a.jpg").shape == RGB.shape
    assert Image.MAX_IMAGE_PIXELS == 10


def test_a_truncated_dng_gives_both_sizes(tmp_path):
    whole = truncate(write_dng(tmp_path / "a.dng", noise((40, 60), np.uint16)), 3000)
    with pytest.raises(FastspecError, match=f"truncated.* {whole} bytes.* 3000"):
        open_raster(tmp_path / "a.dng")

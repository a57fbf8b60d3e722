"""ENVI, MATLAB, HDF5, NumPy and folders of bands."""

import h5py
import imagecodecs
import numpy as np
import pytest
import rasterio
import scipy.io
from PIL import Image
from raster_checks import assert_reads, light_of, noise, truncate
from spectral.io import envi

from fastspec.errors import FastspecError
from fastspec.io.formats import is_one_raster, open_raster

CUBE = noise((9, 13, 11), np.uint16) >> 4
NM = np.linspace(400, 700, 11)


def write_envi(folder, extra="", data="cube.img", offset=0):
    (folder / data).write_bytes(bytes(offset) + CUBE.astype("<u2").tobytes())
    text = f"ENVI\nsamples = 13\nlines = 9\nbands = 11\ndata type = 12\ninterleave = bip\n{extra}\n"
    (folder / "cube.hdr").write_text(text, "latin-1")
    return folder / "cube.hdr"


def write_matlab_73(path, chunked=False, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, values in variables.items():
            file.create_dataset(key, data=np.atleast_2d(values).T, compression="gzip" if chunked else None)
            file[key].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
    return path


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("byteorder", [0, 1])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_every_envi_layout_is_the_same_cube(tmp_path, interleave, byteorder, dtype):
    options = {"interleave": interleave, "byteorder": byteorder, "metadata": {"wavelength": NM.tolist()}}
    envi.save_image(str(tmp_path / "cube.hdr"), CUBE.astype(dtype), **options)
    for name in ("cube.hdr", "cube.img"):
        np.testing.assert_array_equal(assert_reads(tmp_path / name, CUBE).wavelengths, NM)


@pytest.mark.parametrize("interleave", ["bsq", "bip"])
def test_windows_of_a_wide_cube_skip_the_rest_of_each_line(tmp_path, interleave):
    cube = noise((4, 40000, 3), np.float32)
    envi.save_image(str(tmp_path / "wide.hdr"), cube, interleave=interleave)
    assert_reads(tmp_path / "wide.hdr", cube)


@pytest.mark.parametrize("data", ["cube", "cube.raw", "cube.DAT"])
def test_an_envi_header_as_people_have_them(tmp_path, data):
    extra = "Header Offset = 77\r\nWAVELENGTH UNITS = µm\n; a comment\nReflectance Scale Factor = 1e4\n"
    extra += "Wavelength = {\n" + ",\n".join(map(str, NM / 1000)) + ",\n}"
    raster = assert_reads(write_envi(tmp_path, extra, data, offset=77), CUBE)
    np.testing.assert_array_equal(raster.wavelengths, NM)
    assert (raster.encoding.white, raster.quantity) == (10000, "reflectance")


def test_envi_gains_and_ignored_values(tmp_path):
    gains = np.arange(1, 12) / 100
    header = write_envi(tmp_path, f"data gain values = {{{', '.join(map(str, gains))}}}")
    np.testing.assert_allclose(light_of(header), CUBE * gains, rtol=1e-6)
    envi.save_image(str(tmp_path / "a.hdr"), np.int16([[[5, -9999]]]), metadata={"data ignore value": -9999})
    assert_reads(tmp_path / "a.hdr", np.float32([[[5, np.nan]]]))


def test_envi_map_info(tmp_path):
    header = write_envi(tmp_path, "map info = {UTM, 1, 1, 500000, 4000000, 30, 30, 18, North, WGS-84}")
    place = open_raster(header).georeference
    assert place.transform == (500000, 30, 0, 4000000, 0, -30)
    assert rasterio.crs.CRS.from_wkt(place.crs).to_epsg() == 32618


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("header offset = 10", f"truncated.* {CUBE.nbytes + 10} bytes.* {CUBE.nbytes}"),
        ("lines = 4000000000", "is truncated"),
        ("lines = -9", "declares a size"),
        ("wavelength = {400, 500}", "11 bands but lists 2"),
        ("data type = 6", "real numbers"),
    ],
)
def test_envi_faults_are_named(tmp_path, extra, message):
    with pytest.raises(FastspecError, match=message):
        open_raster(write_envi(tmp_path, extra))


def test_wavelengths_are_never_invented(tmp_path):
    assert open_raster(write_envi(tmp_path)).wavelengths is None
    scipy.io.savemat(tmp_path / "a.mat", {"cube": CUBE, "bands": np.arange(1, 12)})
    assert open_raster(tmp_path / "a.mat").wavelengths is None


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("shape", [(9, 13, 11), (11, 11, 11)])
def test_matlab_5_and_7_3_agree(tmp_path, compressed, shape):
    variables = {"cube": noise(shape, np.float64), "bands": NM, "norm_factor": 1.0}
    scipy.io.savemat(tmp_path / "old.mat", variables, do_compression=compressed)
    for path in (tmp_path / "old.mat", write_matlab_73(tmp_path / "new.mat", compressed, **variables)):
        np.testing.assert_array_equal(assert_reads(path, variables["cube"]).wavelengths, NM)


def test_icvl_is_12_bit_radiance(tmp_path):
    path = write_matlab_73(tmp_path / "icvl.mat", rad=CUBE.astype(float), bands=NM, rgb=noise((9, 13, 3)))
    raster = assert_reads(path, CUBE)
    assert (raster.encoding.white, raster.quantity) == (4095, "radiance")


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_plain_hdf5_finds_its_band_axis_by_the_wavelengths(tmp_path, order):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["scan/data"], file["scan/Wavelength"] = CUBE.transpose(order).astype(">u2"), NM
    np.testing.assert_array_equal(assert_reads(tmp_path / "a.h5", CUBE).wavelengths, NM)


def test_one_of_several_cubes_must_be_named(tmp_path):
    scipy.io.savemat(tmp_path / "two.mat", {"day": CUBE, "night": CUBE // 2})
    with pytest.raises(FastspecError, match=r"several cubes.*'day'.*'night'.*:VARIABLE"):
        open_raster(tmp_path / "two.mat")
    assert_reads(tmp_path / "two.mat", CUBE, variable="day")
    assert_reads(f"{tmp_path}/two.mat:night", CUBE // 2)


def test_truncated_containers_give_both_sizes(tmp_path):
    scipy.io.savemat(tmp_path / "old.mat", {"cube": CUBE})
    np.save(tmp_path / "a.npy", CUBE)
    for path in (tmp_path / "old.mat", write_matlab_73(tmp_path / "new.mat", cube=CUBE), tmp_path / "a.npy"):
        whole = truncate(path, 2000)
        with pytest.raises(FastspecError, match=f"truncated.* {whole} bytes.* 2000"):
            open_raster(path)


@pytest.mark.parametrize("array", [CUBE, np.asfortranarray(CUBE), CUBE.astype(">f4"), CUBE[None]])
def test_numpy_files(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert assert_reads(tmp_path / "a.npy", CUBE).encoding.curve is None
    np.savez_compressed(tmp_path / "a.npz", scene=array, wavelengths=NM)
    np.testing.assert_array_equal(assert_reads(tmp_path / "a.npz", CUBE).wavelengths, NM)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.full((2, 2, 3), None))
    np.savez(tmp_path / "a.npz", cube=np.full((2, 2, 3), None))
    with pytest.raises(FastspecError, match="pickled"):
        open_raster(tmp_path / "a.npy")
    with pytest.raises(FastspecError, match="no array"):
        open_raster(tmp_path / "a.npz")


def write_bands(folder, names, planes=1):
    for band, name in enumerate(names):
        (folder / name).write_bytes(imagecodecs.png_encode(CUBE[..., [band] * planes].squeeze().copy()))


@pytest.mark.parametrize("planes", [1, 3])
def test_a_folder_of_bands_is_one_cube_in_natural_order(tmp_path, planes):
    write_bands(tmp_path, [f"toy_{band}.png" for band in range(1, 12)], planes)
    Image.new("RGB", (13, 9)).save(tmp_path / "toy_RGB.bmp")
    (tmp_path / "Thumbs.db").write_text("")
    (tmp_path / "._toy_1.png").write_text("")
    raster = assert_reads(tmp_path, CUBE)
    assert (raster.wavelengths, raster.encoding.curve, raster.encoding.white) == (None, "linear", 65535)
    assert is_one_raster(tmp_path) == (planes == 1)
    (tmp_path / "toy_5.png").unlink()
    with pytest.raises(FastspecError, match=r"between toy_4\.png and toy_6\.png"):
        open_raster(tmp_path)


def test_band_names_may_state_wavelengths(tmp_path):
    write_bands(tmp_path, [f"scan2_{nm:g}nm.png" for nm in NM])
    np.testing.assert_array_equal(assert_reads(tmp_path, CUBE).wavelengths, NM)


def test_a_folder_of_photos_is_not_a_cube(tmp_path):
    for number in range(4):
        Image.fromarray(noise((8, 8, 3))).convert("RGB" if number else "L").save(
            tmp_path / f"IMG_{number}.png"
        )
    assert not is_one_raster(tmp_path)
    with pytest.raises(FastspecError, match="in colour"):
        open_raster(tmp_path)

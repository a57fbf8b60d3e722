"""ENVI and TIFF output, opened with other people's readers and with ours."""

import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import rasterio
import spectral
from raster_checks import ALL, light_of, noise

from fastspec.errors import FastspecError
from fastspec.io.destination import Layout, writer_for
from fastspec.io.formats import open_raster
from fastspec.io.raster import Georeference

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning", "ignore:.*NaN")

NM = np.array([400, 512.5, 600, 650, 700])
PLACE = Georeference(rasterio.crs.CRS.from_epsg(32618).to_wkt(), (500000.0, 30.0, 0.0, 4000000.0, 0.0, -30.0))
LAYOUT = Layout((37, 50, 5), np.dtype("f4"), NM, georeference=PLACE, chunks=(8, 16, 32))
ATTRIBUTES = {
    "quantity": "radiance",
    "source": 'a}\nbands = 1\r\n{ é <&amp;> "; \0.jpg',
    "model": {"degree": 3},
}
formats = pytest.mark.parametrize("name", ["cube.img", "cube.tif"])


def write_blocks(writer, cube):
    """In reverse order, each through its own copy of the writer, with rubbish for padding."""
    corners = product(*(range(0, length, side) for length, side in zip(cube.shape, writer.block)))
    for top, left in reversed(list(corners)):
        part = cube[top : top + writer.block[0], left : left + writer.block[1]].transpose(2, 0, 1)
        values = np.full((len(part), *writer.block), 77, cube.dtype)
        values[:, : part.shape[1], : part.shape[2]] = part
        pickle.loads(pickle.dumps(writer)).write(top, left, values)


def write_cube(path, layout, cube):
    writer = writer_for(str(path))(str(path), layout)
    writer.start({})
    write_blocks(writer, cube)
    writer.finish(ATTRIBUTES)
    return writer


@formats
@pytest.mark.parametrize("step", [None, 2e-5])
def test_gdal_and_we_read_what_was_written(tmp_path, name, step):
    cube = noise(LAYOUT.shape, np.uint16 if step else np.float32)
    cube[3, 4] = 65535 if step else np.nan
    write_cube(tmp_path / name, replace(LAYOUT, dtype=cube.dtype, step=step), cube)
    with rasterio.open(tmp_path / name) as dataset:
        np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), cube)
        assert np.argwhere(dataset.read_masks(1) == 0).tolist() == [[3, 4]]
        assert (dataset.crs.to_epsg(), dataset.transform.to_gdal()) == (32618, PLACE.transform)
        assert [float(dataset.tags(band)["wavelength"]) for band in dataset.indexes] == NM.tolist()
        assert dataset.scales == (step or 1,) * 5
    raster = open_raster(tmp_path / name)
    np.testing.assert_allclose(light_of(tmp_path / name), cube * (step or 1))
    assert (raster.wavelengths.tolist(), raster.quantity) == (NM.tolist(), "radiance")
    assert raster.georeference.transform == PLACE.transform
    assert not step or np.argwhere(raster.read(ALL, ALL)[..., -1] == 0).tolist() == [[3, 4]]


@pytest.mark.parametrize("step", [None, 2e-5])
def test_spectral_python_reads_envi_whatever_the_source_is_called(tmp_path, step):
    cube = noise(LAYOUT.shape, np.uint16 if step else np.float32)
    write_cube(tmp_path / "cube.hdr", replace(LAYOUT, dtype=cube.dtype, step=step), cube)
    image = spectral.open_image(str(tmp_path / "cube.hdr"))
    np.testing.assert_allclose(image[:, :, :], cube * (step or 1), rtol=1e-6)
    assert (image.bands.centers, image.bands.band_unit) == (NM.tolist(), "Nanometers")


@formats
@pytest.mark.parametrize("shape", [(1, 1, 1), (20, 9001, 2), (300, 260, 3)])
def test_any_shape(tmp_path, name, shape):
    cube = noise(shape, np.float32)
    write_cube(tmp_path / name, Layout(shape, cube.dtype, None), cube)
    with rasterio.open(tmp_path / name) as dataset:
        np.testing.assert_array_equal(dataset.read().transpose(1, 2, 0), cube)


@formats
def test_a_cube_opens_nowhere_until_it_is_finished(tmp_path, name):
    path, cube = str(tmp_path / name), noise(LAYOUT.shape, np.float32)
    make = writer_for(path)
    make(path, LAYOUT).start(ATTRIBUTES)
    write_blocks(make(path, LAYOUT), cube)
    assert make.stored_attributes(path) is None
    with pytest.raises(rasterio.RasterioIOError):
        rasterio.open(path)
    with pytest.raises(FastspecError):
        open_raster(path)
    for _ in range(2):  # A killed job repeats its last steps.
        make(path, LAYOUT).finish(ATTRIBUTES)
        write_blocks(make(path, LAYOUT), cube)
    assert make.stored_attributes(path) == ATTRIBUTES
    assert sorted(map(str, tmp_path.iterdir())) == sorted(make.files(path))
    np.testing.assert_array_equal(light_of(path), cube)


@formats
def test_a_rotated_grid_is_kept(tmp_path, name):
    turned = Georeference(PLACE.crs, (500000.0, 24.0, 18.0, 4000000.0, 18.0, -24.0))
    write_cube(tmp_path / name, replace(LAYOUT, georeference=turned), noise(LAYOUT.shape, np.float32))
    assert open_raster(tmp_path / name).georeference.transform == pytest.approx(turned.transform)


def test_envi_refuses_a_grid_that_it_would_misplace():
    with pytest.raises(FastspecError, match="sheared"):
        writer_for("a.hdr")(
            "a.hdr", replace(LAYOUT, georeference=Georeference(PLACE.crs, (0, 30, 9, 0, 0, -30)))
        )


@formats
@pytest.mark.parametrize("choice", [{"compression": "zstd"}, {"shards": (8, 64, 64)}, {"zarr_format": 2}])
def test_zarrs_choices_are_refused(name, choice):
    with pytest.raises(FastspecError, match=r"\.zarr"):
        writer_for(name)(name, replace(LAYOUT, **choice))

"""A network obeys the laws of every model, and its tiles equal its whole image."""

import pickle
from dataclasses import replace

import dask.array
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from jobs import picture, read, watched
from PIL import Image

import fastspec
from fastspec.cli.main import main
from fastspec.colour.cameras import camera_response
from fastspec.colour.encoding import linear_to_srgb, srgb_to_linear
from fastspec.metrics import summarise
from fastspec.model.onnx_graph import Graph

pytest.importorskip("onnx")
from tiny_networks import BANDS, WAVELENGTHS, Convolutions, node, save

NET, POINTWISE, HALO = Convolutions(), Convolutions(((1, 1, 1),) * 2), 3
EXPORTS = {
    "NCHW": {},
    "NHWC": {"layout": "NHWC"},
    "fixed": {"size": (40, 56)},
    "fixed NHWC": {"layout": "NHWC", "size": (12, 64)},
    "fixed width": {"size": ("y", 32)},
}
IMAGE = np.random.default_rng(0).random((310, 450, 3), np.float32)


def close(found, expected, tolerance=2e-6):
    np.testing.assert_allclose(found, expected, 0, tolerance)


@pytest.fixture(scope="module", params=EXPORTS)
def export(request, tmp_path_factory):
    path = NET.save(tmp_path_factory.mktemp("export") / "net.onnx", **EXPORTS[request.param])
    return fastspec.Network(path, WAVELENGTHS)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    return NET.save(folder / "net.onnx", wavelengths="400:700:50", Quantity="Reflectance")


@pytest.fixture(scope="module")
def network(path):
    return fastspec.load(path)


def test_windows_equal_the_whole_image_on_any_threads(export):
    spectra = export.predict(IMAGE, threads=1)
    assert export.halo == HALO and spectra.dtype == np.float32
    close(spectra, NET(IMAGE))
    assert np.array_equal(export.predict(IMAGE, threads=3), spectra)


@given(st.integers(2 * HALO, 70), st.integers(2 * HALO, 70), st.data())
def test_any_tile_of_any_image_equals_the_whole(export, rows, columns, data):
    image = IMAGE[:rows, :columns]
    top, left = (data.draw(st.integers(0, length - 1)) for length in (rows, columns))
    tile = np.s_[top : top + data.draw(st.integers(1, 50)), left : left + data.draw(st.integers(1, 50))]
    close(export.predict(dask.array.from_array(image, (9, 14, 3)))[tile].compute(), NET(image)[tile])


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (4, 2), (0, 5), (2, 8, 9)])
def test_odd_sizes_and_stacks(network, shape):
    images = np.random.default_rng(1).random((*shape, 3))
    expected = np.stack([NET(image) for image in images]) if len(shape) == 3 else NET(images)
    close(network.predict(images), expected)


def test_every_interface_gives_the_same(network, tmp_path):
    expected = NET(IMAGE)
    labelled = network.predict(
        xarray.DataArray(IMAGE.transpose(2, 0, 1), dims=("channel", "y", "x")).chunk(99)
    )
    assert list(labelled.wavelength) == list(WAVELENGTHS)
    close(labelled.transpose("y", "x", ...), expected)
    out = np.empty((BANDS, *IMAGE.shape[:2]), np.float32).transpose(1, 2, 0)
    close(network.predict(IMAGE, out=out), expected)
    region = np.s_[33:301, 17:420]
    fastspec.reconstruct(IMAGE, tmp_path / "cube.zarr", model=network, region=region, progress=False)
    close(read(tmp_path / "cube.zarr"), expected[region])


def test_read_outs_and_counts_equal_those_of_the_full_cube(network, tmp_path):
    expected = NET(IMAGE)
    close(network.predict(IMAGE, bands=[425, 600]), np.dstack([expected[..., :2].mean(-1), expected[..., 4]]))
    response = camera_response("cie1931", WAVELENGTHS, "A")
    close(network.predict(IMAGE, camera="cie1931", light="A"), expected @ response)
    report = fastspec.reconstruct(IMAGE, tmp_path / "c.zarr", model=network, dtype="uint16", progress=False)
    close(read(tmp_path / "c.zarr"), expected.clip(0), 2**-15)
    assert report.clipped == pytest.approx((expected < -(2**-16)).sum(), abs=3)


def test_counts_have_room_for_white_when_the_quantity_is_unknown(tmp_path):
    network, white = fastspec.Network(NET.save(tmp_path / "net.onnx"), WAVELENGTHS), np.full((20, 20, 3), 1.0)
    fastspec.reconstruct(white, tmp_path / "c.zarr", model=network, dtype="uint16", progress=False)
    assert xarray.open_zarr(tmp_path / "c.zarr").spectra.encoding["scale_factor"] * 2**15 >= NET(white).max()


def test_no_data_stays_so_and_touches_nothing_beyond_the_halo(export):
    image, expected = IMAGE[:230, :260].copy(), NET(IMAGE[:230, :260])
    for (y, x), bad in zip([(0, 1), (100, 191), (193, 50)], [np.nan, np.inf, np.nan]):
        image[y, x, 1] = bad
        expected[max(y - HALO, 0) : y + HALO + 1, max(x - HALO, 0) : x + HALO + 1] = np.nan
    close(export.predict(image), expected)
    close(export.predict(np.ma.MaskedArray(np.nan_to_num(image, posinf=0), ~np.isfinite(image))), expected)
    assert np.isnan(export.predict(np.full((9, 9, 3), np.nan))).all()


def test_each_pixel_is_counted_once(network, tmp_path):
    pixels = np.dstack([picture(300, 300), np.full((300, 300), 255, np.uint8)])
    pixels[190:194, 190:194, 0], pixels[50, 192, 3] = 255, 0
    Image.fromarray(pixels).save(tmp_path / "in.png")
    report = fastspec.reconstruct(tmp_path / "in.png", tmp_path / "c.zarr", model=network, progress=False)
    assert (report.saturated, report.no_data) == (16, (2 * HALO + 1) ** 2)


def test_a_network_is_fed_its_own_encoding_and_scale(path, network):
    coded, codes = fastspec.Network(path, encoding="srgb", white_level=255, scale=100), picture(30, 40)
    close(coded.predict(codes), NET(codes) / 100)
    close(coded.predict(IMAGE[:30]), NET(255 * linear_to_srgb(IMAGE[:30])) / 100)
    close(network.predict(codes, encoding="srgb"), NET(srgb_to_linear(codes / 255)))
    close(network.predict(codes, gains=[2, 1, 0.5]), NET(codes / 255 * [2, 1, 0.5]))
    with pytest.raises(fastspec.FastspecError, match="white at 1"):
        coded.predict(codes.astype(float))
    assert coded.digest != network.digest


def test_half_precision(tmp_path):
    half = fastspec.Network(NET.save(tmp_path / "half.onnx", dtype=np.float16), WAVELENGTHS)
    close(half.predict(IMAGE), NET(IMAGE), 3e-3)


@pytest.mark.parametrize("size", [("y", "x"), (16, 24)])
def test_a_network_with_no_halo_takes_tables(tmp_path, size):
    network = fastspec.Network(POINTWISE.save(tmp_path / "net.onnx", size=size), WAVELENGTHS)
    assert network.halo == 0
    close(network.predict(IMAGE[0]), POINTWISE(IMAGE[:1])[0])
    close(network.predict(IMAGE[:50, ::3]), POINTWISE(IMAGE[:50, ::3]))


@pytest.mark.parametrize("batch", ["n", 100])
def test_a_network_of_single_pixels_takes_images(tmp_path, batch):
    weights = np.random.default_rng(3).random((3, BANDS))
    nodes = [node("MatMul", ["rgb", "w"], ["sums"]), node("Tanh", ["sums"], ["spectra"])]
    network = fastspec.Network(save(tmp_path / "net.onnx", nodes, {"w": weights}, (batch, 3)), WAVELENGTHS)
    close(network.predict(IMAGE), np.tanh(IMAGE @ weights))


def test_windows_stay_small_however_large_the_image(network, monkeypatch):
    sizes, run = [], Graph.__call__
    monkeypatch.setattr(
        Graph, "__call__", lambda self, image: sizes.append(image[..., 0].size) or run(self, image)
    )
    out = np.empty((700, 900, BANDS), np.float32)
    network.predictor(None, np.dtype("u1"))(picture(700, 900), out)
    assert max(sizes) <= 200**2 and sum(sizes) < 1.1 * 700 * 900


def test_saved_and_pickled_networks_predict_identically(path, tmp_path):
    network = fastspec.Network(path, halo=5, encoding="srgb", scale=2, camera="srgb", light="D50")
    network.save(tmp_path / "net.fastspec")
    for copy in fastspec.load(tmp_path / "net.fastspec"), pickle.loads(pickle.dumps(network)):
        assert (copy.digest, copy.halo, copy.describe()) == (network.digest, 5, network.describe())
        assert np.array_equal(copy.predict(IMAGE), network.predict(IMAGE))
        assert np.array_equal(copy.sensitivities, camera_response("srgb", WAVELENGTHS, "D50"))


def test_a_job_resumes_with_its_own_network_only(network, tmp_path):
    pixels, reads, cube = picture(), [], tmp_path / "cube.zarr"
    options = {"model": network, "threads": 1, "progress": False}
    fastspec.reconstruct(watched(pixels, reads), tmp_path / "whole.zarr", **options)
    with pytest.raises(KeyboardInterrupt):
        fastspec.reconstruct(watched(pixels, [], fail_after=len(reads) - 1), cube, **options)
    other = fastspec.Network(replace(NET, seed=1).save(tmp_path / "other.onnx"), WAVELENGTHS)
    with pytest.raises(fastspec.FastspecError, match="model"):
        fastspec.reconstruct(watched(pixels, []), cube, **options | {"model": other})
    fastspec.reconstruct(watched(pixels, again := []), cube, **options)
    assert len(again) < len(reads) and np.array_equal(read(cube), read(tmp_path / "whole.zarr"))
    close(read(cube), NET(pixels / 255))


def test_a_cluster_runs_it(network, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster):
        fastspec.reconstruct(dask.array.from_array(IMAGE), tmp_path / "c.zarr", model=network, progress=False)
    close(read(tmp_path / "c.zarr"), NET(IMAGE))


def test_evaluation_scores_the_whole_image_at_each_exposure(path, network):
    truth = np.random.default_rng(4).uniform(0.1, 0.9, (150, 200, BANDS))
    rgb = truth @ camera_response("cie1964", WAVELENGTHS)
    knowing = fastspec.Network(path, camera="cie1964")
    result = fastspec.evaluate(knowing, None, truth, exposures=[1, 2], progress=False)
    for exposure in 1, 2:
        expected = summarise(exposure * truth, NET(exposure * rgb))
        assert {name: result.at(exposure)[name] for name in expected} == pytest.approx(expected, 1e-4)
    with pytest.raises(fastspec.FastspecError, match="give the camera"):
        fastspec.evaluate(network, None, truth)


def test_the_commands_take_an_onnx_file(path, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(pixels := picture(40, 50)).save("in.png")
    for words in (
        ["reconstruct", "in.png", "cube.zarr", "--model", path],
        ["render", "in.png", "direct.png", "--model", path],
        ["render", "cube.zarr", "stored.png"],
        ["info", path],
    ):
        assert not main(list(map(str, words)))
    close(read("cube.zarr"), NET(srgb_to_linear(pixels / 255)))
    close(*(np.asarray(Image.open(name), int) for name in ("direct.png", "stored.png")), 1)
    assert "halo 3" in capsys.readouterr().out
    assert main(["reconstruct", "in.png", "no.zarr", "--model", str(NET.save("bare.onnx"))])
    assert "does not state its wavelengths" in capsys.readouterr().err and not list(
        tmp_path.glob("*no.zarr*")
    )

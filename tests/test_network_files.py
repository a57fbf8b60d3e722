"""What is found out about a network, and which ones are refused."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import fastspec
from fastspec.model import archive

onnx = pytest.importorskip("onnx")
from tiny_networks import WAVELENGTHS, Convolutions, after, node, save  # noqa: E402

NET = Convolutions()
IMAGE = np.random.default_rng(0).random((40, 50, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def refused(path, words, **options):
    with pytest.raises(fastspec.FastspecError, match=words) as refusal:
        fastspec.Network(path, **{"wavelengths": WAVELENGTHS} | options)
    assert path.name in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("layers", "halo"),
    [
        ([(5, 5, 1)], 2),
        ([(1, 9, 1), (3, 1, 1)], 4),
        ([(7, 1, 3)], 9),
        ([(3, 3, 100)], 100),
        ([(3, 3, 1)] * 8, 8),
    ],
)
def test_the_halo_is_the_receptive_field(path, layers, halo):
    assert fastspec.Network(Convolutions(layers).save(path), WAVELENGTHS).halo == halo


def test_the_halo_sees_one_sided_and_nonlinear_reach(path):
    pool = node("MaxPool", ["rgb"], ["mixed"], kernel_shape=[1, 6], pads=[0, 5, 0, 0])
    assert fastspec.Network(after(path, pool), WAVELENGTHS).halo == 5 + 3


@pytest.mark.parametrize("size", [("y", "x"), (64, 64)])
@pytest.mark.parametrize("pool", ["GlobalAveragePool", "GlobalMaxPool"])
def test_global_context_needs_a_halo(path, pool, size):
    after(path, node(pool, ["rgb"], ["level"]), node("Div", ["rgb", "level"], ["mixed"]), size=size)
    refused(path, "most of the image")
    refused(path, "most of the image", halo=0)
    network, image = fastspec.Network(path, WAVELENGTHS, halo=8), np.resize(IMAGE, (64, 64, 3))
    assert network.describe()["settings"]["seamless"] is False
    level = image.mean((0, 1)) if "Average" in pool else image.max((0, 1))
    np.testing.assert_allclose(network.predict(image), NET(image / level), atol=1e-5)


@pytest.mark.parametrize("size", [("y", "x"), (64, 64)])
@pytest.mark.parametrize("skip", ["rgb", "large"])
def test_strides_are_refused_whatever_the_halo(path, size, skip):
    nodes = (
        node("AveragePool", ["rgb"], ["small"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", ["small", "", "twice"], ["large"]),
        node("Add", ["large", skip], ["mixed"]),
    )
    after(path, *nodes, size=size, twice=np.array([1.0, 1, 2, 2]))
    refused(path, "strides or pooling")
    refused(path, "strides or pooling", halo=16)


def test_a_network_that_fails_on_odd_sizes_is_refused_before_any_tile(path):
    nodes = (
        node("GlobalAveragePool", ["rgb"], ["level"]),
        node("SpaceToDepth", ["rgb"], ["small"], blocksize=2),
        node("DepthToSpace", ["small"], ["large"], blocksize=2),
        node("Div", ["large", "level"], ["mixed"]),
    )
    refused(after(path, *nodes), "fails on 63 x 63", halo=16)


def test_a_network_that_shrinks_its_image_is_refused(path):
    refused(
        after(path, node("MaxPool", ["rgb"], ["mixed"], kernel_shape=[3, 3])), "one spectrum for each pixel"
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"wavelengths": None}, "does not state its wavelengths"),
        ({"wavelengths": "400:700:10"}, "gives 7 bands"),
        ({"halo": 2}, "looks 3 pixels around"),
        ({"halo": 3.5}, "whole number"),
        ({"halo": 10**6}, "whole number"),
        ({"encoding": "gamma"}, "'linear' or 'srgb'"),
        ({"scale": 0}, "positive"),
        ({"layout": "NC"}, "is not NC"),
        ({"camera": np.ones((7, 4))}, "camera has 4"),
    ],
)
def test_wrong_options(path, options, words):
    refused(NET.save(path), words, **options)


def test_arguments_win_over_metadata(path):
    NET.save(path, wavelengths="400:700:50", halo="6", encoding=" sRGB", scale="2")
    stated, told = fastspec.Network(path), fastspec.Network(path, WAVELENGTHS + 5, halo=4, scale=1)
    assert (stated.halo, stated.method.scale, stated.space, stated.wavelengths[0]) == (6, 2, "srgb", 400)
    assert (told.halo, told.method.scale, told.space, told.wavelengths[0]) == (4, 1, "srgb", 405)


def test_files_that_are_no_network(path):
    refused(path, "no such file")
    whole = NET.save(path).read_bytes()
    for content in b"", b"<html>not found</html>", whole[: len(whole) // 2]:
        path.write_bytes(content)
        refused(path, "not a whole ONNX file")
    refused(save(path, [node("Unheard", ["rgb"], ["spectra"])], {}), "onnxruntime cannot load it")
    refused(save(path, [node("Identity", ["rgb"], ["spectra"])], {}, dtype=np.uint8), "as floats")
    refused(save(path, list(NET.nodes()), NET.weights, (4, 3, 32, 32)), "batches of 4")
    refused(NET.save(path, size=(5000, 5000)), "over the limit")


@pytest.mark.parametrize("in_a_node", [False, True])
def test_weights_in_another_file_are_never_loaded(path, monkeypatch, in_a_node):
    monkeypatch.chdir(path.parent)
    gains = onnx.numpy_helper.from_array(np.ones((3, 1, 1), np.float32), "gains")
    constant, scaling = node("Constant", [], ["gains"], value=gains), node("Mul", ["rgb", "gains"], ["mixed"])
    model = onnx.load(after(path, constant, scaling))
    fastspec.Network(path, WAVELENGTHS).save("inside.fastspec")
    tensor = model.graph.node[0].attribute[0].t if in_a_node else model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    onnx.save(model, path)
    assert (path.parent / "weights.bin").exists()
    refused(path, "another file")
    with archive.open_file("inside.fastspec") as file:
        header, _ = archive.unpack(file, "inside")
    path.with_suffix(".fastspec").write_bytes(archive.pack(header, {"onnx": np.fromfile(path, np.uint8)}))
    with pytest.raises(fastspec.FastspecError, match="another file"):
        fastspec.load(path.with_suffix(".fastspec"))


def test_custom_operators_are_never_loaded(path):
    refused(after(path, node("Gelu", ["rgb"], ["mixed"], domain="com.example")), "custom operator")


def test_what_a_network_cannot_do(path):
    network = fastspec.Network(NET.save(path), WAVELENGTHS)
    with pytest.raises(fastspec.FastspecError, match="neighbours"):
        network.predict(IMAGE[0])
    with pytest.raises(fastspec.FastspecError, match="no held-out errors"):
        network.predict_error(IMAGE)


def test_a_missing_runtime_names_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    refused(replace(NET, seed=7).save(path), r"\[onnx\]")

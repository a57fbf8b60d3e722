"""Small ONNX networks, and what they give in plain float64."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

WAVELENGTHS = np.arange(400, 701, 50.0)
BANDS = len(WAVELENGTHS)
node = helper.make_node


def save(path, nodes, weights, takes=(1, 3, "y", "x"), dtype=np.float32, **metadata):
    """A network from "rgb" to "spectra"."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    gives = [BANDS if length == 3 else length for length in takes]
    tensors = [
        numpy_helper.from_array(array.astype(dtype) if array.dtype.kind == "f" else array, name)
        for name, array in weights.items()
    ]
    ends = (
        [helper.make_tensor_value_info(name, kind, shape)]
        for name, shape in (("rgb", takes), ("spectra", gives))
    )
    graph = helper.make_graph(nodes, "tiny", *ends, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


@dataclass(frozen=True)
class Convolutions:
    """Zero-padded layers, each of (rows, columns, dilation), with rectifiers between them."""

    layers: tuple = ((3, 3, 1), (3, 3, 2))
    seed: int = 0

    @property
    def weights(self):
        random, widths = np.random.default_rng(self.seed), [3, *[6] * (len(self.layers) - 1), BANDS]
        weights = {}
        for k, (rows, columns, _) in enumerate(self.layers):
            shape = widths[k + 1], widths[k], rows, columns
            weights[f"w{k}"] = random.normal(0.3, 1, shape) / np.prod(shape[1:])
            weights[f"b{k}"] = random.normal(0.02, 0.05, shape[0])
        return weights

    def nodes(self, source="rgb", target="spectra"):
        for k, (rows, columns, step) in enumerate(self.layers):
            pads, is_last = [rows // 2 * step, columns // 2 * step] * 2, k == len(self.layers) - 1
            result = target if is_last else f"c{k}"
            yield node("Conv", [source, f"w{k}", f"b{k}"], [result], pads=pads, dilations=[step, step])
            if not is_last:
                yield node("Relu", [result], [source := f"r{k}"])

    def save(self, path, layout="NCHW", size=("y", "x"), **options):
        if layout == "NCHW":
            return save(path, list(self.nodes()), self.weights, (1, 3, *size), **options)
        nodes = [
            node("Transpose", ["rgb"], ["planes"], perm=[0, 3, 1, 2]),
            *self.nodes("planes", "bands"),
            node("Transpose", ["bands"], ["spectra"], perm=[0, 2, 3, 1]),
        ]
        return save(path, nodes, self.weights, ("n", *size, 3), **options)

    def __call__(self, image):
        values, weights, (height, width) = np.asarray(image, np.float64), self.weights, image.shape[:2]
        for k, (rows, columns, step) in enumerate(self.layers):
            margins = (rows // 2 * step,) * 2, (columns // 2 * step,) * 2, (0, 0)
            padded = np.pad(np.maximum(values, 0) if k else values, margins)
            values = weights[f"b{k}"] + sum(
                padded[y * step :, x * step :][:height, :width] @ weights[f"w{k}"][..., y, x].T
                for y, x in np.ndindex(rows, columns)
            )
        return values


def after(path, *nodes, size=("y", "x"), **constants):
    """The usual convolutions, on whatever some nodes make of "rgb" and call "mixed"."""
    layers = Convolutions()
    return save(path, [*nodes, *layers.nodes("mixed")], layers.weights | constants, (1, 3, *size))

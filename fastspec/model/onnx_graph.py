"""An ONNX file as a function from (y, x, channels) to (y, x, bands). Nothing outside the file is loaded."""

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from fastspec.errors import FastspecError, needs_extra
from fastspec.methods.method import MOST_CHANNELS

LAYOUTS = {"NCHW": 1, "NHWC": 3, "NC": 1}
"""The axis of the channels in each. NC is a table of pixels."""
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_STANDARD_DOMAINS = "", "ai.onnx", "ai.onnx.ml"


def _parts(message: Any) -> Iterator[Any]:
    """A protobuf message and all that it holds. Tensors also hide in attributes, subgraphs and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _parts(part)


def _require_self_contained(content: bytes) -> None:
    with needs_extra("onnx", "a network"):
        import onnx
        from google.protobuf.message import DecodeError
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise FastspecError("it is not a whole ONNX file: copy or export it again")
    defined = {(function.domain, function.name) for function in model.functions}
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto) and part.data_location == part.EXTERNAL:
            raise FastspecError(
                "it keeps weights in another file, which is never opened: export it as one file, "
                "with external_data=False in PyTorch"
            )
        is_foreign = isinstance(part, onnx.NodeProto) and part.domain not in _STANDARD_DOMAINS
        if is_foreign and (part.domain, part.op_type) not in defined:
            raise FastspecError(
                f"it uses the custom operator {f'{part.domain}.{part.op_type}'!r}, which is never loaded: "
                "export it with standard ONNX operators"
            )


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:400]


@lru_cache(4)
def _session(content: bytes) -> Any:
    """One for each network in a process. It is serial, releases the GIL, and threads can share it."""
    _require_self_contained(content)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # The runtime reports on its use unless told not to.
    with needs_extra("onnx", "a network"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for every shape of window.
    options.log_severity_level = 4  # Errors are raised, and need not be printed too.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # The runtime's errors have no other class in common.
        raise FastspecError(f"onnxruntime cannot load it ({_one_line(error)}): export it again") from error


def metadata_of(content: bytes) -> dict[str, str]:
    """The file's own keys, in lower case, and their values."""
    stated = _session(content).get_modelmeta().custom_metadata_map
    return {key.strip().lower(): value.strip() for key, value in stated.items()}


def _fixed(shape: list[Any]) -> list[int | None]:
    return [length if isinstance(length, int) and length > 0 else None for length in shape]


def _find_layout(takes: list[int | None], gives: list[int | None]) -> str:
    """The channels are on an axis that is short and fixed, and whose length the network changes."""
    found = [
        layout
        for layout, axis in LAYOUTS.items()
        if len(layout) == len(takes) and 1 <= (takes[axis] or 0) <= MOST_CHANNELS
    ]
    if len(found) > 1 and len(gives) == len(takes):
        found = [layout for layout in found if takes[LAYOUTS[layout]] != gives[LAYOUTS[layout]]]
    if len(found) != 1:
        raise FastspecError(
            f"its input's shape {takes} does not show where the channels are: export it as NCHW, NHWC or NC "
            f"with 1 to {MOST_CHANNELS} channels, and give the layout"
        )
    return found[0]


class Graph:
    """A network that has one input, and gives spectra in the same layout as its first output."""

    def __init__(self, content: bytes, layout: str | None) -> None:
        session = _session(content)
        if len(inputs := session.get_inputs()) != 1 or inputs[0].type not in _TYPES:
            found = ", ".join(each.type for each in inputs) or "nothing"
            raise FastspecError(f"it takes {found}: export it with one input, the image as floats")
        takes, output = _fixed(inputs[0].shape), session.get_outputs()[0]
        if output.type not in _TYPES:
            raise FastspecError(f"it gives {output.type}: export it with the spectra as floats")
        self.content, self.layout = content, layout or _find_layout(takes, _fixed(output.shape))
        if len(takes) != len(self.layout):
            raise FastspecError(f"its input's shape {takes} is not {self.layout}: give its own layout")
        axes = dict(zip(self.layout, takes))
        if not 1 <= (channels := axes["C"] or 3) <= MOST_CHANNELS:
            raise FastspecError(f"as {self.layout} it takes {channels} channels: give its own layout")
        if "H" in axes and (axes["N"] or 1) != 1:
            raise FastspecError(f"it takes batches of {axes['N']} images: export it for a batch of one")
        self.channels = channels
        self.size = (axes["H"], axes["W"]) if "H" in axes else (axes["N"] and 1, axes["N"])
        """The rows and columns that it takes, or None where any number will do."""
        self._input, self._output, self.dtype = inputs[0].name, output.name, _TYPES[inputs[0].type]

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """The spectra of one window, perhaps as a view."""
        axis = LAYOUTS[self.layout]
        batch = image.reshape(-1, self.channels) if self.layout == "NC" else np.moveaxis(image[None], 3, axis)
        session, feed = _session(self.content), {self._input: np.ascontiguousarray(batch, self.dtype)}
        try:
            (result,) = session.run([self._output], feed)
        except Exception as error:
            raise FastspecError(
                f"the network fails on {image.shape[0]} x {image.shape[1]} pixels ({_one_line(error)}): "
                "export it for any size of image, or for one fixed size"
            ) from error
        if result.ndim != batch.ndim or any(np.delete(result.shape, axis) != np.delete(batch.shape, axis)):
            raise FastspecError(
                f"the network turns the shape {batch.shape} into {result.shape}: export it so that it pads "
                f"its input and gives one spectrum for each pixel, as {self.layout}"
            )
        spectra = np.moveaxis(result, axis, -1).reshape(*image.shape[:2], -1)
        return spectra.astype(np.float32, copy=False)

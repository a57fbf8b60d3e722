"""A neural network in an ONNX file, as a model."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fastspec.colour.cameras import camera_response, camera_space
from fastspec.colour.encoding import CURVES, linear_to_srgb
from fastspec.colour.lights import light_name
from fastspec.colour.wavelengths import as_wavelengths
from fastspec.errors import FastspecError
from fastspec.kernels.pipeline import Program
from fastspec.methods.method import MOST_BANDS, Arrays, require_shape
from fastspec.model import archive
from fastspec.model.model import SPACES, Model
from fastspec.model.network_predictor import NetworkPredictor
from fastspec.model.network_settings import ONNX, Facts, as_halo, choice, positive
from fastspec.model.onnx_graph import LAYOUTS, Graph, metadata_of
from fastspec.model.reach import MOST_HALO, measure_reach
from fastspec.model.readout import Readout

_LARGEST_FILE = archive.MOST_BYTES - 2**22
"""So that a network that is saved can be loaded."""
_MOST_FIXED_PIXELS = 2**22


class Network(Model):
    """Your own network, run by onnxruntime, wherever a model can be used.

    `wavelengths` are those of its outputs, in nm. It is fed pixels in its `encoding`, "linear" (the default)
    or "srgb", with white at `white_level` (1), and its output is divided by `scale` (1). Images are converted
    from whatever they hold, and refused if they declare another `space` ("srgb", "xyz" or "camera").
    `quantity` is "reflectance" or "radiance". The `layout` ("NCHW", "NHWC" or "NC") and the `halo` are found
    from the network. One that looks at the whole image needs a halo, and its output then depends on tiling.
    Each of these that is not given is taken from the file's metadata, under the same name.

    The `camera` and `light` that it was trained for let `evaluate` simulate its input.
    """

    method: ONNX  # type: ignore[assignment]
    graph: Graph
    predictor_type: ClassVar = NetworkPredictor

    def __init__(
        self,
        path: str | os.PathLike[str],
        wavelengths: Any = None,
        *,
        halo: int | None = None,
        encoding: str | None = None,
        white_level: float | None = None,
        scale: float | None = None,
        layout: str | None = None,
        space: str | None = None,
        quantity: str | None = None,
        camera: Any = None,
        light: Any = None,
    ) -> None:
        given = {
            "wavelengths": wavelengths,
            "halo": halo,
            "encoding": encoding,
            "white_level": white_level,
            "scale": scale,
            "layout": layout,
            "space": space or (None if camera is None else camera_space(camera)),
            "quantity": quantity,
        }
        try:
            content = _read(os.fspath(path))
            stated = metadata_of(content)
            facts = {name: stated.get(name) if value is None else value for name, value in given.items()}
            self._set_up(content, facts, None if light is None else light_name(light))
            self._set_halo(*self._find_halo(facts["halo"]))
            if camera is not None:
                self._set_camera(camera_response(camera, self.wavelengths, light))
        except FastspecError as error:
            raise FastspecError(f"{archive.shown(os.fspath(path))} cannot be used: {error}") from error

    @classmethod
    def restore(cls, header: dict[str, Any], stored: Arrays) -> Network:
        """The network in a saved model. Its file is checked again, but its halo is not measured again."""
        network, facts = cls.__new__(cls), header | header["settings"]
        network._set_up(stored["onnx"].tobytes(), facts, header["light"])
        network._set_halo(as_halo(facts["halo"]), bool(facts["seamless"]))
        if "camera" in stored:
            network._set_camera(require_shape(stored["camera"], len(network.wavelengths), None))
        return network

    def _set_up(self, content: bytes, facts: Facts, light: str | None) -> None:
        if facts["wavelengths"] is None:
            raise FastspecError(
                "it does not state its wavelengths: add 'wavelengths' to its metadata, or use the file that "
                "fastspec.Network(path, wavelengths='400:700:10').save('net.fastspec') writes"
            )
        graph = Graph(content, choice(facts, "layout", LAYOUTS))
        encoding, space = choice(facts, "encoding", CURVES) or "linear", choice(facts, "space", SPACES)
        space = space or ("srgb" if encoding == "srgb" else None)
        vars(self).update(
            graph=graph,
            method=ONNX(graph.layout, encoding, positive(facts, "white_level"), positive(facts, "scale")),
            arrays={"onnx": np.frombuffer(content, np.uint8)},
            wavelengths=as_wavelengths(facts["wavelengths"]),
            space=space,
            encoding="srgb" if "srgb" in (space, encoding) else "linear",
            quantity=choice(facts, "quantity", ("reflectance", "radiance")),
            light=light,
            white_levels={},
            held_out={},
            training={},
        )
        self._check_sizes()

    def _check_sizes(self) -> None:
        rows, columns = self.graph.size
        if (rows or 1) * (columns or 1) > _MOST_FIXED_PIXELS:
            raise FastspecError(
                f"it takes {rows} x {columns} pixels at once, over the limit of 2048 x 2048: "
                "export it for any size"
            )
        bands = self._run_on_grey(64).shape[2]
        if bands > MOST_BANDS:
            raise FastspecError(
                f"it gives {bands} bands, over the limit of {MOST_BANDS}: export it with fewer"
            )
        if bands != len(self.wavelengths):
            raise FastspecError(
                f"it gives {bands} bands: give as many wavelengths, not {len(self.wavelengths)}"
            )

    def _run_on_grey(self, side: int) -> np.ndarray:
        return self.run(np.full((*(length or side for length in self.graph.size), self.channels), 0.5))

    def _find_halo(self, given: Any) -> tuple[int, bool]:
        halo = None if given is None else as_halo(given)
        reach = measure_reach(self.run, self.graph)
        if reach is None:
            if not halo:
                raise FastspecError(
                    f"a pixel's spectrum depends on most of the image, or on pixels over {MOST_HALO} away, "
                    "so tiles would show seams: to accept them, give a halo such as 32"
                )
            self._run_on_grey(63)  # Tiles come in any size, so it must fail now if it is going to.
            return halo, False
        if halo is not None and halo < reach:
            raise FastspecError(
                f"it looks {reach} pixels around, so a halo of {halo} leaves seams: give none, or {reach}"
            )
        return halo or reach, True

    def _set_halo(self, halo: int, seamless: bool) -> None:
        if any(length and length <= 2 * halo for length in self.graph.size):
            raise FastspecError(
                f"a halo of {halo} leaves nothing of its fixed size: export it for any size, or a larger one"
            )
        vars(self)["method"] = replace(self.method, halo=halo, seamless=seamless)

    def _set_camera(self, response: np.ndarray) -> None:
        if response.shape[1] != self.channels:
            raise FastspecError(
                f"it takes {self.channels} channels, but the camera has {response.shape[1]}: give its own"
            )
        vars(self)["arrays"] = {**self.arrays, "camera": response}

    def run(self, linear: np.ndarray) -> np.ndarray:
        """The network's own output for one window of linear pixels."""
        coded = linear_to_srgb(linear) if self.method.encoding == "srgb" else linear
        return self.graph(coded * self.method.white_level)

    @property
    def channels(self) -> int:
        return self.graph.channels

    @property
    def sensitivities(self) -> np.ndarray:
        if "camera" not in self.arrays:
            raise FastspecError("this network does not know its camera: give the camera, or the RGB")
        return self.arrays["camera"]

    @cached_property
    def program(self) -> Program:
        """The kernel only decodes, and hands the channels on."""
        return Program(self.channels, np.eye(self.channels))

    @property
    def error_readout(self) -> Readout:
        raise FastspecError(
            "a network has no held-out errors to learn from: use a model that fastspec fitted"
        )

    @property
    def _all_arrays(self) -> Arrays:
        return self.arrays

    def __getstate__(self) -> dict[str, Any]:
        """The file travels once, in the graph, and each process starts its own runtime."""
        kept = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return kept | {"arrays": {name: array for name, array in self.arrays.items() if name != "onnx"}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        content = np.frombuffer(state["graph"].content, np.uint8)
        vars(self).update(state, arrays={**state["arrays"], "onnx": content})


def _read(path: str) -> bytes:
    try:
        with archive.open_file(path) as file:
            if file.seek(0, os.SEEK_END) > _LARGEST_FILE:
                raise FastspecError("it is over the limit of about 1 GiB: use a smaller network")
            file.seek(0)
            return file.read()
    except FileNotFoundError, IsADirectoryError:
        raise FastspecError("there is no such file: give the path of an ONNX file") from None

"""A fitted method, with all that is known about its input and its output."""

import hashlib
import os
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cache, cached_property
from importlib import import_module, resources
from typing import Any, ClassVar

import numpy as np

from fastspec.colour.encoding import CURVES, Encoding
from fastspec.colour.wavelengths import as_wavelengths
from fastspec.colour.white_balance import as_gains
from fastspec.errors import FastspecError
from fastspec.kernels.pipeline import Program
from fastspec.methods.expected_error import OUTPUTS, ErrorTable
from fastspec.methods.method import Arrays, Method, make_method, require_shape
from fastspec.methods.physical import constraint
from fastspec.model import archive, arrays
from fastspec.model.predictor import Predictor
from fastspec.model.readout import Readout, make_readout

SHIPPED = "srgb"
_ERRORS = "errors/"
SPACES = {"srgb": "sRGB", "xyz": "CIE XYZ", "camera": "a camera's raw values"}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` and `load` return."""

    method: Method
    arrays: Arrays
    wavelengths: np.ndarray
    sensitivities: np.ndarray
    """(bands, channels), given or estimated, with the light: pixels = spectra @ sensitivities."""
    space: str | None = None
    """What the input must be: "srgb", "xyz" or "camera". None takes any linear input."""
    encoding: str = "linear"
    """The curve of integer pixels that declare none."""
    white_levels: dict[str, float] = field(default_factory=dict)
    """By type, the full scale of the integers that it was fitted on, where that was not the type's own."""
    dark: list[float] | None = None
    """Each channel's linear value with no light, which is subtracted from every image."""
    white_balance: bool = False
    physical: bool = False
    """Whether each spectrum is made non-negative and true to its pixel."""
    quantity: str | None = None
    light: str | None = None
    held_out: dict[str, float] = field(default_factory=dict)
    """MRAE, angle, RMSE and GFC on pairs that were left out of a fit."""
    training: dict[str, Any] = field(default_factory=dict)
    """How many pairs it saw and skipped, how it was validated, and the settings that were searched for."""
    error_table: ErrorTable | None = None
    """What the held-out errors taught about each colour."""
    predictor_type: ClassVar[type[Predictor]] = Predictor

    @property
    def channels(self) -> int:
        """The values that it takes for each pixel."""
        return self.sensitivities.shape[1]

    @property
    def halo(self) -> int:
        """How far a pixel's spectrum depends on its neighbours."""
        return self.method.halo

    @cached_property
    def program(self) -> Program:
        """The arithmetic from linear channels to spectra."""
        program = self.method.program(self.arrays, self.channels)
        fused = self.physical and not self.method.blends_nodes
        return replace(program, constrain=constraint(self.sensitivities)) if fused else program

    def predict(
        self,
        rgb: Any,
        *,
        out: np.ndarray | None = None,
        threads: int | None = None,
        encoding: str | None = None,
        white_level: float | None = None,
        gains: Any = None,
        bands: Any = None,
        camera: Any = None,
        light: Any = None,
    ) -> Any:
        """Estimate float32 spectra, (..., channels) -> (..., bands), as the kind of array that was given.

        Floats are linear, and integers follow the model's record, unless `encoding` and `white_level` say
        otherwise. `gains` stand in for the white balance. `bands` (in nm), `light` and `camera` read part
        of each spectrum out without forming the cube. For band-first output, give a transposed view as `out`.
        Dask arrays and paths stay lazy, and run on whatever computes them.
        """
        return self._predict(
            rgb, self.readout(bands, camera, light), out, threads, encoding, white_level, gains
        )

    def predict_error(
        self,
        rgb: Any,
        *,
        threads: int | None = None,
        encoding: str | None = None,
        white_level: float | None = None,
        gains: Any = None,
    ) -> Any:
        """How wrong `predict` is likely to be, with no ground truth: (..., channels) -> (..., 3).

        The values are the expected MRAE, a bound that the MRAE stays under for nine pixels in ten,
        and 1 where the colour is unlike any in training, so that neither figure can be trusted.
        """
        return self._predict(rgb, self.error_readout, None, threads, encoding, white_level, gains)

    @property
    def error_readout(self) -> Readout:
        """The read-out that gives the values of `predict_error`."""
        if self.error_table is None:
            raise FastspecError(
                "this model has no held-out errors to learn from: fit it with fastspec, on more pairs"
            )
        return Readout(None, len(OUTPUTS), None, "relative error", of_errors=True)

    @property
    def error_program(self) -> Program:
        """The arithmetic from linear channels to expected errors."""
        assert self.error_table is not None
        return self.error_table.program()

    def _predict(
        self,
        rgb: Any,
        readout: Readout,
        out: np.ndarray | None,
        threads: int | None,
        encoding: str | None,
        white_level: float | None,
        gains: Any,
    ) -> Any:
        if not isinstance(rgb, np.ndarray | list | tuple):
            if out is not None:
                raise FastspecError("out is for NumPy input: to store a lazy cube, use fastspec.reconstruct")
            # The one place that reaches up a layer, and only when it is handed something from there.
            lazy = import_module("fastspec.workflows.lazy")
            return lazy.Request(self, readout, gains, encoding, white_level, threads)(rgb)
        declared = (
            Encoding().overridden(encoding, white_level) if encoding or white_level is not None else None
        )
        return self.predict_array(rgb, readout, gains, declared, threads, out)

    def predict_array(
        self,
        rgb: Any,
        readout: Readout,
        gains: Any,
        declared: Encoding | None,
        threads: int | None,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """`predict` for pixels in memory, with its options made into objects."""
        pixels, threads = np.asarray(rgb), arrays.count_threads(threads)
        self.check_channels(pixels.shape[-1] if pixels.ndim else 0, f"an array of shape {pixels.shape}")
        balances = self.white_balance and gains is None
        if pixels.ndim < 3 and self.halo:
            raise FastspecError(
                "a model that sees a pixel's neighbours needs (y, x, channels) images, "
                f"not an array of shape {pixels.shape}"
            )
        if pixels.ndim < 3 and balances:
            raise FastspecError("a table of pixels cannot supply its own white balance: give the gains")
        out = arrays.output_for(pixels, readout.size, out)
        if alpha := isinstance(rgb, np.ma.MaskedArray):
            pixels = np.concatenate([pixels, ~np.ma.getmaskarray(rgb).any(-1, keepdims=True)], -1)
        pairs = arrays.images(pixels, out, not (self.halo or balances)) if out.size else []
        for group in [[pair] for pair in pairs] if balances else [pairs]:
            if balances:
                gains = arrays.measure_gains(
                    group[0][0], self.decoded_as(declared, pixels.dtype), alpha, threads
                )
            arrays.fill(self.predictor(declared, pixels.dtype, alpha, gains, readout), group, threads)
        return out

    def check_channels(self, channels: int, name: str) -> None:
        """Refuse input with another number of channels."""
        if channels != self.channels:
            remedy = "drop any alpha, or " if channels == self.channels + 1 else ""
            raise FastspecError(
                f"{name} has {channels} channel{'s' * (channels != 1)}, but the model takes "
                f"{self.channels} on the last axis: {remedy}use a model fitted for such input"
            )

    def decoded_as(self, declared: Encoding | None, dtype: np.dtype, name: str = "the image") -> Encoding:
        """What a source declares, completed from the model's record."""
        encoding = declared or Encoding()
        if encoding.space and self.space and encoding.space != self.space:
            raise FastspecError(
                f"{name} holds {SPACES[encoding.space]}, but the model was fitted on {SPACES[self.space]}: "
                "use a model fitted for this input, or say encoding='linear' if the file is mislabelled"
            )
        if encoding.curve is None:
            curve = "linear" if dtype.kind == "f" else self.encoding
            encoding = replace(
                encoding, curve=curve, white=encoding.white or self.white_levels.get(dtype.name)
            )
        return encoding if self.dark is None else replace(encoding, dark=np.array(self.dark))

    def predictor(
        self,
        declared: Encoding | None,
        dtype: np.dtype,
        alpha: bool = False,
        gains: Any = None,
        readout: Readout | None = None,
        step: float | None = None,
    ) -> Predictor:
        """The function for one kind of source. Those for plain arrays are kept, to speed small calls."""
        readout = readout or self._whole
        plain = declared is None and gains is None and step is None and not alpha and readout is self._whole
        if plain and dtype in self._plain_predictors:
            return self._plain_predictors[dtype]
        gains = None if gains is None else as_gains(gains, self.channels)
        encoding = self.decoded_as(declared, dtype)
        predictor = self.predictor_type(self, encoding, dtype, alpha, gains, readout, step)
        if plain:
            self._plain_predictors[dtype] = predictor
        return predictor

    @cached_property
    def _plain_predictors(self) -> dict[np.dtype, Predictor]:
        return {}

    @cached_property
    def _whole(self) -> Readout:
        return make_readout(self.wavelengths, self.quantity, None, None, None)

    def readout(self, bands: Any = None, camera: Any = None, light: Any = None) -> Readout:
        """Some bands in nm, the spectra under a light, or what a camera would see of them."""
        if bands is None and camera is None and light is None:
            return self._whole
        return make_readout(self.wavelengths, self.quantity, bands, camera, light)

    def describe(self) -> dict[str, Any]:
        """Everything but the arrays, as plain data."""
        plain = {
            item.name: getattr(self, item.name)
            for item in fields(self)
            if item.name not in ("arrays", "sensitivities", "error_table")
        }
        method = {"method": type(self.method).__name__, "settings": asdict(self.method)}
        return {**plain, **method, "wavelengths": self.wavelengths.tolist()}

    @property
    def _all_arrays(self) -> Arrays:
        errors = (
            {}
            if self.error_table is None
            else {f"{_ERRORS}{name}": array for name, array in vars(self.error_table).items()}
        )
        return {**self.arrays, **errors, "sensitivities": self.sensitivities}

    @cached_property
    def digest(self) -> str:
        """Text that differs between any two models."""
        digest = hashlib.sha256(repr(sorted(self.describe().items())).encode())
        for _, array in sorted(self._all_arrays.items()):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the model to a path or a URL. Replacing another model has to be asked for."""
        archive.write_file(os.fspath(path), archive.pack(self.describe(), self._all_arrays), overwrite)

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __repr__(self) -> str:
        bands = f"{len(self.wavelengths)} bands from {self.wavelengths[0]:g} to {self.wavelengths[-1]:g} nm"
        error = f", held-out MRAE {self.held_out['mrae']:.3f}" if "mrae" in self.held_out else ""
        return f"<Model: {self.method}, {self.channels} channels to {bands}{error}>"


def _restore(header: dict[str, Any], stored: dict[str, np.ndarray]) -> Model:
    if not all(array.dtype.kind in "uif" and np.isfinite(array).all() for array in stored.values()):
        raise ValueError("it holds values that are not finite numbers")
    if header["method"] == "ONNX":
        return import_module("fastspec.model.network").Network.restore(header, stored)
    method = make_method(header.pop("method"), **header.pop("settings"))
    wavelengths = as_wavelengths(header.pop("wavelengths"))
    sensitivities = require_shape(stored.pop("sensitivities"), len(wavelengths), None)
    errors = {
        name.removeprefix(_ERRORS): stored.pop(name) for name in list(stored) if name.startswith(_ERRORS)
    }
    table = ErrorTable(**errors).checked(sensitivities.shape[1]) if errors else None
    model = Model(method, stored, wavelengths, sensitivities, error_table=table, **header)
    method.check(model.channels, len(wavelengths))
    if model.encoding not in CURVES or model.space not in (*SPACES, None):
        raise ValueError("its input is of an unknown kind")
    require_shape(np.array(model.dark or [0] * model.channels, float), model.channels)
    require_shape(wavelengths, model.program.bands)
    return model


def _read(path: str) -> Model:
    name = archive.shown(path)
    if name.lower().endswith(".onnx"):
        return import_module("fastspec.model.network").Network(path)
    try:
        with archive.open_file(path) as file:
            contents = archive.unpack(file, name)
    except FileNotFoundError, IsADirectoryError:
        raise FastspecError(
            f"there is no model file {name}: give a saved model's path, or {SHIPPED!r}"
        ) from None
    try:
        return _restore(*contents)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise FastspecError(f"{name} cannot be used as a model ({error}): copy or fit it again") from error


@cache
def _shipped() -> Model:
    with resources.as_file(resources.files("fastspec.model") / f"{SHIPPED}.fastspec") as path:
        return _read(str(path))


def load(source: str | os.PathLike[str]) -> Model:
    """A saved model, from a path or a URL. "srgb" is the one that ships: sRGB to reflectance under D65."""
    return _shipped() if isinstance(source, str) and source.lower() == SHIPPED else _read(os.fspath(source))


def as_model(model: Model | str | os.PathLike[str] | None) -> Model:
    """The model that a `model=` argument stands for."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike | None):
        raise FastspecError(
            f"{model!r} is not a fitted model: use what fastspec.fit or fastspec.load returns"
        )
    return load(SHIPPED if model is None else model)

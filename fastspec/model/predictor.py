"""A model made ready for one kind of input and one kind of output."""

import hashlib
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.errors import FastspecError
from fastspec.kernels.pipeline import Pipeline, Program
from fastspec.model.readout import Readout

if TYPE_CHECKING:
    from fastspec.model.model import Model

BRIGHTEST_SRGB = 16.0
"""Linear sRGB has white at 1. Floats beyond this are codes that were never scaled."""


@dataclass(frozen=True)
class Counts:
    """What happened to the pixels of a job."""

    pixels: int = 0
    no_data: int = 0
    saturated: int = 0
    """Pixels with a channel at the input's white level."""
    clipped: int = 0
    """Values that did not fit an integer output."""
    unfamiliar: int = 0
    """Pixels whose colour is unlike any in training."""

    def __add__(self, other: Counts) -> Counts:
        return Counts(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other))))


@dataclass(frozen=True, eq=False)
class Predictor:
    """The function from a tile of stored pixels to its output. It pickles, and threads can share it."""

    model: Model
    encoding: Encoding
    dtype: np.dtype
    alpha: bool
    gains: np.ndarray | None
    readout: Readout
    step: float | None = None
    """The value of one count, for uint16 output."""
    surveys: bool = False
    """Whether it counts unfamiliar pixels."""

    @property
    def halo(self) -> int:
        """The pixels that it reads around a tile."""
        return self.model.halo

    @property
    def size(self) -> int:
        """The values that it gives for each pixel."""
        return self.readout.size

    @cached_property
    def digest(self) -> str:
        """Text that changes with anything that changes the output."""
        decoding = self.encoding.curve, self.encoding.full_scale(self.dtype), self.encoding.matrix, self.alpha
        parts = (
            self.model.digest,
            *decoding,
            self.gains,
            self.readout.matrix,
            self.readout.of_errors,
            self.step,
        )
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        return digest.hexdigest()

    @cached_property
    def _expects_unit_floats(self) -> bool:
        return self.dtype.kind == "f" and self.model.space == "srgb"

    @cached_property
    def _pipeline(self) -> Pipeline:
        program = self.model.error_program if self.readout.of_errors else self.model.program
        if self.surveys and (table := self.model.error_table):
            program = replace(program, survey=table.survey())
        decoding = self.encoding.decoding(self.dtype, self.model.channels, self.alpha, self.gains)
        if self._expects_unit_floats:
            decoding = replace(decoding, bright=BRIGHTEST_SRGB * self.encoding.full_scale(self.dtype))
        return Pipeline(self._read_out(program), decoding)

    def _read_out(self, program: Program) -> Program:
        """A program for spectra, made into one for the values that are stored."""
        if self.readout.matrix is not None:
            program = program.read_out(self.readout.matrix)
        return program if self.step is None else program.read_out(np.eye(self.size) / self.step)

    def checked(self) -> Predictor:
        """Itself, compiled, so that pixels that it cannot decode are refused before any output exists."""
        _ = self._pipeline
        return self

    def __call__(
        self, pixels: np.ndarray, out: np.ndarray, origin: tuple[int, int] = (0, 0), streams: bool = False
    ) -> Counts:
        """Fill `out` (y, x, size) from `pixels` (y, x, planes), in which it starts at `origin`."""
        tally = self._pipeline.run(self.encoding.readable(pixels, self.alpha), out, origin, streams)
        if tally.bright and self._expects_unit_floats:
            peak = pixels[np.isfinite(pixels)].max()
            raise FastspecError(
                f"float pixels reach {peak:g}, but this model takes linear sRGB on a scale with white at 1: "
                "for codes from 0 to 255, use uint8 or give encoding='srgb' and white_level=255"
            )
        return Counts(out.shape[0] * out.shape[1], *tally)

    def __getstate__(self) -> dict[str, Any]:
        """Machine code stays behind: each worker compiles for its own processor."""
        return {name: value for name, value in vars(self).items() if name != "_pipeline"}

"""What a method hands to the driver, and the Python side of running it."""

import ctypes
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastspec.kernels.compiling import FLOAT_PLANES, INDEX_PLANES, Record, routine
from fastspec.kernels.driver import drive
from fastspec.kernels.pixels import KINDS
from fastspec.kernels.products import PADDING
from fastspec.kernels.simd.memory import BLOCK

_PLANE_BYTES = 4 * BLOCK
_Driver, _Locator = (ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count) for count in (3, 4))


@dataclass(frozen=True)
class Formula:
    """A function for Numba to compile. It works on planes, and takes `tables` as its last argument."""

    function: Callable[..., None]
    tables: Mapping[str, Any]
    rows: int = 0
    """The rows that it uses in its first planes, where that is more than it is given."""


@dataclass(frozen=True)
class Program:
    """A method's arithmetic, in one of two forms.

    Expand, then contract: `expand(planes, tables)` finds a pixel's channels in the first rows and fills
    later ones. The spectrum is the rows named by `features`, times `weights`.
    A NaN pixel must give a NaN feature.

    Locate, then blend: `locate(pixel, nodes, shares, tables)` fills `depth` rows of each.
    The spectrum is the sum of shares[k] * weights[nodes[k]].

    With a halo, both see the 3 x 3 neighbours side by side, in reading order.
    """

    channels: int
    weights: np.ndarray | None
    """Without them, the features are the output."""
    expand: Formula | None = None
    features: np.ndarray | None = None
    """By default, the channels themselves."""
    locate: Formula | None = None
    depth: int = 0
    halo: int = 0
    constrain: Formula | None = None
    """`constrain(pixel, spectra, tables)` changes the spectra in place."""
    readout: np.ndarray | None = None
    survey: Formula | None = None
    """`survey(pixel, marks, tables)` sets marks[0] to 1 for pixels that are to be counted, and else to 0."""

    def read_out(self, matrix: np.ndarray) -> Program:
        """The program that gives `spectra @ matrix`. The matrix folds into the weights where it can."""
        if self.constrain is None:
            return replace(self, weights=matrix if self.weights is None else self.weights @ matrix)
        return replace(self, readout=matrix if self.readout is None else self.readout @ matrix)

    @cached_property
    def bands(self) -> int:
        """The values of each pixel before any read-out."""
        if self.weights is not None:
            return self.weights.shape[1]
        return (self.channels if self.features is None else len(self.features)) * (1 + 2 * self.halo) ** 2

    @cached_property
    def size(self) -> int:
        """The values that it gives for each pixel."""
        return self.bands if self.readout is None else self.readout.shape[1]


@dataclass(frozen=True)
class Decoding:
    """How stored pixels become the linear channels that a program takes."""

    curve: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    """(planes, codes): the linear value of every code of an integer type. Floats do not use it."""
    matrix: np.ndarray | None = None
    alpha: bool = False
    bright: float = np.inf
    """Pixels with a channel at least this high, before the matrix, are counted."""


class Tally(NamedTuple):
    """What the driver counted."""

    no_data: int
    bright: int
    clipped: int
    marked: int


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """An array that starts on a cache line."""
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def _whole_vectors(size: int) -> int:
    return -(-size // PADDING) * PADDING


def _padded(matrix: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A matrix with rows of whole vectors, and where each row starts."""
    matrix = np.zeros((0, 0)) if matrix is None else matrix
    padded = aligned_empty((len(matrix), _whole_vectors(matrix.shape[1])))
    padded[:] = 0
    padded[:, : matrix.shape[1]] = matrix
    return padded, np.arange(len(matrix), dtype=np.int32) * np.int32(padded.shape[1])


def _ring_starts(rows: np.ndarray, slot_rows: int, halo: int) -> np.ndarray:
    """[phase, neighbour, k]: where a neighbour's row k starts, with the newest pixels in slot `phase`."""
    side = 1 + 2 * halo
    phase, dy, dx, row = np.ix_(*[np.arange(side)] * 3, rows)
    starts = ((phase + 1 + dy) % side * slot_rows + row) * BLOCK + dx
    return starts.reshape(side, side * side, len(rows)).astype(np.int32)


_VIEW = "address", "kind", "rows", "columns", "row_stride", "column_stride", "plane_stride"
_IMAGE, _OUT = (
    Record(**dict.fromkeys((*_VIEW, *more), 0)).type
    for more in (("top", "left"), ("band_first", "streams", "scratch"))
)


def _view(array: np.ndarray, *more: int) -> bytes:
    """An _IMAGE or an _OUT. Making Records would double the time of a small call."""
    words = array.ctypes.data, KINDS[array.dtype], *array.shape[:2], *array.strides, *more
    return struct.pack(f"{len(words)}q", *words)


class Pipeline:
    """A program and a decoding, compiled and ready to run from any number of threads."""

    def __init__(self, program: Program, decoding: Decoding | None = None) -> None:
        self.program, self.decoding = program, decoding or Decoding()
        self._tables: list[Record] = []
        sizes = self._scratch_rows()
        starts = [_PLANE_BYTES * rows for rows in accumulate(sizes.values(), initial=1)]
        self._scratch_bytes = starts[-1]
        self._plan = Record(**dict(zip(sizes, starts)), **self._steps(), **self._matrices())
        self._drive = _Driver(routine(drive, self._plan.type, _IMAGE, _OUT))

    @property
    def _slot_rows(self) -> int:
        return max(self.program.channels, self.program.expand.rows if self.program.expand else 0)

    def _scratch_rows(self) -> dict[str, int]:
        """The parts of the scratch memory, after the counts. Spare rows take vectors that overrun."""
        program, side = self.program, 1 + 2 * self.program.halo
        working = [formula.rows for formula in (program.locate, program.constrain) if formula]
        outputs = _whole_vectors(max(program.bands, program.size)) + 1
        return {
            "raw": program.channels + 1,
            "ring": side * self._slot_rows + 1,
            "pixel": max([side * side * program.channels, *working]),
            "nodes": program.depth,
            "shares": program.depth,
            "result": outputs,
            "spare": outputs,
        }

    def _steps(self) -> dict[str, Any]:
        program, decoding = self.program, self.decoding
        matrix = np.zeros((0, 0)) if decoding.matrix is None else decoding.matrix
        return {
            "channels": program.channels,
            "alpha": int(decoding.alpha),
            "curve": decoding.curve.astype(np.float32),
            "matrix": matrix.astype(np.float32),
            "bright": float(decoding.bright),
            "halo": program.halo,
            "slot": self._slot_rows * _PLANE_BYTES,
            "depth": program.depth,
            **self._link("expand", program.expand, FLOAT_PLANES),
            **self._link("locate", program.locate, FLOAT_PLANES, INDEX_PLANES, FLOAT_PLANES),
            **self._link("survey", program.survey, FLOAT_PLANES, FLOAT_PLANES),
            **self._link("constrain", program.constrain, FLOAT_PLANES, FLOAT_PLANES),
        }

    def _link(self, name: str, formula: Formula | None, *planes: Any) -> dict[str, int]:
        if formula is None:
            return {name: 0, f"{name}_tables": 0}
        tables = Record(**formula.tables)
        self._tables.append(tables)
        return {name: routine(formula.function, *planes, tables.type), f"{name}_tables": tables.address}

    def _matrices(self) -> dict[str, Any]:
        program, channels = self.program, np.arange(self.program.channels)
        features = _ring_starts(
            channels if program.features is None else program.features, self._slot_rows, program.halo
        )
        if (
            program.weights is not None
            and program.locate is None
            and features[0].size != len(program.weights)
        ):
            raise ValueError(
                f"{features[0].size} features need as many rows of weights, not {len(program.weights)}"
            )
        weights, weight_starts = _padded(program.weights)
        readout, readout_starts = _padded(program.readout)
        return {
            "features": features.reshape(len(features), -1),
            "centre": _ring_starts(channels, self._slot_rows, program.halo)[:, 4 * program.halo],
            "weights": weights,
            "weight_starts": weight_starts,
            "bands": program.bands,
            "readout": readout,
            "readout_starts": readout_starts,
            "band_starts": np.arange(len(readout), dtype=np.int32) * np.int32(BLOCK),
            "size": program.size,
        }

    def _check(self, pixels: np.ndarray, out: np.ndarray, origin: tuple[int, int]) -> None:
        """The driver trusts what it is given, so nothing that would take it out of bounds gets through."""
        planes = self.program.channels + self.decoding.alpha
        codes = 256**pixels.itemsize
        if not (
            pixels.shape[2] == planes
            and (pixels.dtype.kind == "f" or self.decoding.curve.shape == (planes, codes))
            and 0 <= origin[0] <= pixels.shape[0] - out.shape[0]
            and 0 <= origin[1] <= pixels.shape[1] - out.shape[1]
            and out.shape[2] == self.program.size
            and out.dtype.char in "fH"
            and out.flags.writeable
            and has_runs(out)
        ):
            raise ValueError(f"{pixels.dtype} {pixels.shape} at {origin} cannot fill {out.dtype} {out.shape}")

    def run(
        self, pixels: np.ndarray, out: np.ndarray, origin: tuple[int, int] = (0, 0), streams: bool = False
    ) -> Tally:
        """Fill `out` (y, x, size) from the pixels (y, x, planes) at `origin` and after. Releases the GIL.

        `streams` writes past the cache, which suits an output that is larger than it.
        """
        if out.size == 0:
            return Tally(0, 0, 0, 0)
        self._check(pixels, out, origin)
        memory = (ctypes.c_char * (self._scratch_bytes + 64))()
        start = -ctypes.addressof(memory) % 64
        band_first, scratch = out.strides[2] != out.itemsize, ctypes.addressof(memory) + start
        self._drive(self._plan.address, _view(pixels, *origin), _view(out, band_first, streams, scratch))
        return Tally(*struct.unpack_from("4q", memory, start))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The program's output for a table of pixels, or with a halo, of their neighbours side by side."""
        side = 1 + 2 * self.program.halo
        # Patches stand side by side in a strip, of which every third result is that of a centre.
        strip = rows.reshape(len(rows), side, side, rows.shape[1] // side**2).swapaxes(0, 1)
        out = np.empty((1, len(rows) * side, self.program.size), np.float32)
        self.run(strip.reshape(side, len(rows) * side, strip.shape[3]), out, (self.program.halo, 0))
        return out[0, self.program.halo :: side]


def located(program: Program, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (pixels, depth) nodes and shares that a program's `locate` finds, for fitting its weights."""
    formula, blocks = program.locate, -(-len(pixels) // BLOCK)
    assert formula is not None
    planes = np.zeros((blocks, max(formula.rows, program.channels), BLOCK), np.float32)
    planes[:, : program.channels] = np.resize(pixels, (blocks, BLOCK, program.channels)).mT
    nodes, shares = (np.empty((blocks, program.depth, BLOCK), dtype) for dtype in (np.int32, np.float32))
    tables = Record(**formula.tables)
    locate = _Locator(routine(formula.function, FLOAT_PLANES, INDEX_PLANES, FLOAT_PLANES, tables.type))
    for block in zip(planes, nodes, shares):
        locate(*(array.ctypes.data for array in block), tables.address)
    nodes, shares = (array.mT.reshape(-1, program.depth)[: len(pixels)] for array in (nodes, shares))
    return nodes, shares


def has_runs(out: np.ndarray) -> bool:
    """Whether an array is contiguous along its bands or its columns, as the driver needs."""
    return out.itemsize in out.strides[-2:] or out.shape[-2:-1] == (1,) or out.shape == (1,)

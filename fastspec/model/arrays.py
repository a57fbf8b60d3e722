"""Predicting on arrays in memory: checking them, cutting them up, and the threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.colour.white_balance import Shades
from fastspec.errors import FastspecError
from fastspec.kernels.pipeline import aligned_empty, has_runs
from fastspec.model.predictor import Predictor

_PIECE = 2**17
"""The pixels that a thread takes at a time."""
_SIDE = 384
_CACHE_BYTES = 2**24
"""An output larger than this will not be found in the cache later, so it is written past it."""


def count_threads(threads: int | None) -> int:
    """The user's choice, or else the cores that this process may use."""
    if threads is None:
        return os.process_cpu_count() or 1
    if not isinstance(threads, int | Integral) or threads < 1:
        raise FastspecError(f"threads must be a whole number of at least 1, not {threads!r}")
    return int(threads)


def _map[T](function: Callable[[Any], T], items: list[Any], threads: int) -> list[T]:
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(threads, len(items))) as pool:
        return list(pool.map(function, items))


def _pieces(rows: int, columns: int, halo: int = 0) -> Iterator[tuple[slice, slice]]:
    """Whole rows, unless a wide halo would then be most of the work."""
    width = max(min(columns, _PIECE if halo <= 1 else _SIDE), 1)
    height = _PIECE // width
    for y in range(0, rows, height):
        for x in range(0, columns, width):
            yield slice(y, y + height), slice(x, x + width)


def output_for(pixels: np.ndarray, size: int, out: np.ndarray | None) -> np.ndarray:
    """A new output, or the user's after checking it."""
    shape = (*pixels.shape[:-1], size)
    if out is None:
        return aligned_empty(shape) if pixels.size > _PIECE else np.empty(shape, np.float32)
    if not isinstance(out, np.ndarray) or out.shape != shape or out.dtype != np.float32:
        found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
        raise FastspecError(f"out must be a float32 array of shape {shape}, not {found}")
    if not out.flags.writeable:
        raise FastspecError("out is read-only: give an array that can be written")
    if out.size and not has_runs(out):
        raise FastspecError(
            "out must be contiguous along its bands or its columns: give such an array, or none"
        )
    if np.may_share_memory(pixels, out):
        raise FastspecError("out overlaps the pixels in memory: give a separate array")
    return out


def images(pixels: np.ndarray, out: np.ndarray, independent: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """Views of both arrays as pairs of (y, x, planes). Independent pixels run best as one long row."""
    if independent:
        try:
            row = out.reshape(1, -1, out.shape[-1], copy=False)
            if has_runs(row):
                return [(pixels.reshape(1, -1, pixels.shape[-1], copy=False), row)]
        except ValueError:  # The strides do not allow it.
            pass
    return [(pixels[index], out[index]) for index in np.ndindex(pixels.shape[:-3])]


def measure_gains(image: np.ndarray, encoding: Encoding, alpha: bool, threads: int) -> np.ndarray:
    """The white balance of a whole image."""
    parts = _map(
        lambda piece: Shades.of(encoding.linear(image[piece], alpha)),
        list(_pieces(*image.shape[:2])),
        threads,
    )
    return sum(parts[1:], parts[0]).gains("the image")


def fill(predictor: Predictor, pairs: list[tuple[np.ndarray, np.ndarray]], threads: int) -> None:
    """Predict each image into its output."""
    if len(pairs) == 1 and pairs[0][1].shape[0] * pairs[0][1].shape[1] <= _PIECE:
        predictor(*pairs[0])
        return
    halo, streams = predictor.halo, sum(out.nbytes for _, out in pairs) > _CACHE_BYTES

    def run(job: tuple[np.ndarray, np.ndarray, tuple[slice, slice]]) -> None:
        pixels, out, piece = job
        around = tuple(slice(max(axis.start - halo, 0), axis.stop + halo) for axis in piece)
        predictor(pixels[around], out[piece], (min(piece[0].start, halo), min(piece[1].start, halo)), streams)

    jobs = [(pixels, out, at) for pixels, out in pairs for at in _pieces(len(out), out.shape[1], halo)]
    _map(run, jobs, threads)

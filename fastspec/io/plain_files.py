"""NumPy arrays and CSV tables, written whole or not at all."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastspec.drafts import drafted
from fastspec.errors import FastspecError


def check_free(path: Any, overwrite: bool, inputs: Iterable[Any] = ()) -> Path:
    """The path of a file that may be written. An input is never replaced, and another file only if asked."""
    if "://" in os.fspath(path):
        raise FastspecError("only Zarr can be written to a URL: give a local path")
    target = Path(path).expanduser()
    if target.exists():
        named = [
            Path(name).expanduser()
            for each in inputs
            for name in (each, str(each).rpartition(":")[0] or each)
        ]
        if target.is_dir() or any(each.exists() and target.samefile(each) for each in named):
            raise FastspecError(
                f"{path} is {'a folder' if target.is_dir() else 'an input'}: choose another name"
            )
        if not overwrite:
            raise FastspecError(f"{path} exists: choose another name, or give --overwrite")
    return target


def new_file(path: Any, overwrite: bool, inputs: Iterable[Any] = ()) -> AbstractContextManager[BinaryIO]:
    """A file that takes its name only when it is whole."""
    return drafted(check_free(path, overwrite, inputs), lambda: check_free(path, overwrite))


def write_csv(
    path: Any, header: Sequence[str], rows: np.ndarray, overwrite: bool, inputs: Iterable[Any] = ()
) -> None:
    with new_file(path, overwrite, inputs) as file:
        np.savetxt(file, rows, "%.8g", ",", header=",".join(header), comments="")


def write_npy(
    path: Any,
    shape: tuple[int, int, int],
    tiles: Iterable[tuple[int, int, np.ndarray]],
    overwrite: bool,
    inputs: Iterable[Any] = (),
) -> None:
    """Write float32 (y, x, planes) from tiles, each with the row and column at which it starts."""
    with new_file(path, overwrite, inputs) as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        start = file.tell()
        for top, left, values in tiles:
            runs = values.reshape(1, -1) if values.shape[1] == shape[1] else values
            for row, run in enumerate(runs, top):
                file.seek(start + 4 * (row * shape[1] + left) * shape[2])
                file.write(np.ascontiguousarray(run, "<f4").data)

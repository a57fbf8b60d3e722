"""Formulas and their tables, as constants of a kernel."""

from collections import namedtuple
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from fastspec.kernels.compiling import inline
from fastspec.kernels.pipeline import Formula

_MOST_BYTES = 8 * 1024
"""A kernel has 64 KiB of constant memory for all its tables."""
_MOST_SCATTERED_BYTES = 64
"""Constant memory serves one address at a time, which is slow for tables that each thread looks up."""

_compiled = cache(inline)


@cache
def _fields(names: tuple[str, ...]) -> Any:
    """One class for each set of names, so that Numba compiles a formula once for all models."""
    return namedtuple("Tables", names)


def upload(array: np.ndarray) -> Any:
    """A copy on the current device, which is there for any stream to read."""
    copy = cuda.to_device(np.ascontiguousarray(array))
    cuda.default_stream().synchronize()
    return copy


def _nothing(planes: Any, tables: Any) -> None:
    pass


def bound(formula: Formula | None, scattered: bool = False) -> tuple[Any, Any]:
    """A formula's function, and what it sees in place of a `Record`. Without one, nothing is done."""
    formula, most = (
        formula or Formula(_nothing, {"unused": 0}),
        _MOST_SCATTERED_BYTES if scattered else _MOST_BYTES,
    )

    def constant(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        return upload(value) if value.nbytes > most else np.ascontiguousarray(value)

    tables = _fields(tuple(formula.tables))(*map(constant, formula.tables.values()))
    return _compiled(formula.function), tables

"""Compiling Python functions with Numba, behind a disk cache that is safe to develop with and to share."""

import ctypes
import hashlib
import inspect
import logging
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, ccallback
from numba.core.compiler_lock import global_compiler_lock

from fastspec.kernels.simd.linkage import RecordType
from fastspec.kernels.simd.memory import PlanesType

type Fields = Any
"""A `Record`, as a jitted function sees it."""

FLOAT_PLANES, INDEX_PLANES = PlanesType(numba.float32), PlanesType(numba.int32)

_BARE = {"error_model": "numpy", "_nrt": False}

inline: Callable[[Any], Any] = numba.njit(
    forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_BARE
)
"""Decorates a piece of a kernel or a routine. It cannot allocate, and cannot be called from Python."""


@cache
def _source_digest(folder: Path) -> str:
    """Numba watches only a function's own file, and would miss an edit to the pieces that it inlines."""
    paths = sorted({*Path(__file__).parent.rglob("*.py"), *folder.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@cache
def _explain_wait() -> None:
    logging.getLogger("fastspec").info("Compiling kernels for this processor. Later runs will reuse them.")


class _Cache(caching.FunctionCache):
    def _use_own_file(self, signature: Any, codegen: Any) -> None:
        """One file per signature and processor, or workers that share a disk could swap their code."""
        variant = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()[:16]
        digest = _source_digest(Path(inspect.getfile(self._py_func)).parent)
        self._cache_file = caching.IndexDataCacheFile(
            self._cache_path, f"{self._impl.filename_base}.{variant}", digest
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._use_own_file(sig, target_context.codegen())
        compiled = super().load_overload(sig, target_context)
        if compiled is None:
            _explain_wait()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        self._use_own_file(sig, data.codegen)
        with suppress(OSError):
            super().save_overload(sig, data)


def _cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _Cache(function)
    except RuntimeError:  # No folder is writable, or the function has no file.
        return caching.NullCache()


def kernel(function: Callable[..., Any]) -> Any:
    """Decorate a serial function on arrays that Python calls, and that releases the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    compiled._cache = _cache_for(function)
    return compiled


class Record:
    """Named integers, floats and arrays, packed so that a routine can take them as one pointer."""

    def __init__(self, **fields: Any) -> None:
        self._fields = {
            name: np.ascontiguousarray(value) if isinstance(value, np.ndarray) else value
            for name, value in fields.items()
        }
        words: list[int] = []
        for value in self._fields.values():
            if isinstance(value, np.ndarray):
                words += value.ctypes.data, *value.shape
            else:
                words += struct.unpack("q", struct.pack("d", value)) if isinstance(value, float) else [value]
        self._words = (ctypes.c_int64 * len(words))(*words)
        self.address = ctypes.addressof(self._words)

    @property
    def type(self) -> RecordType:
        """Arrays keep their dtype. Scalars are int64 or float64."""

        def kind(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return numba.types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
            return numba.float64 if isinstance(value, float) else numba.int64

        return RecordType(tuple((name, kind(value)) for name, value in self._fields.items()))


@cache
def _compile(function: Callable[..., Any], arguments: tuple[Any, ...]) -> ccallback.CFunc:
    compiled = ccallback.CFunc(function, (arguments, numba.void), {}, dict(_BARE))
    compiled._cache = _cache_for(function)
    compiled.compile()
    return compiled


def routine(function: Callable[..., Any], *arguments: Any) -> int:
    """The address of `function`, compiled for these types of planes and records."""
    # Under the lock, two threads cannot each compile a copy, of which the cache would keep only one alive.
    with global_compiler_lock:
        return _compile(function, arguments).address

"""Other libraries' arrays on a CUDA device: their memory, their stream, and new ones of the same kind."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int64
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from cuda.core.utils import StridedMemoryView
from numba import cuda

from fastspec.errors import FastspecError

_DEFAULT_STREAM, _NO_WAIT = 1, -1
"""As DLPack and the CUDA array interface number them."""

_has_gpu = cache(cuda.is_available)


@dataclass(frozen=True)
class View:
    """An array's place in a device's memory. Strides are in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    device: int
    readonly: bool
    owner: Any

    def __getitem__(self, index: tuple[int, ...]) -> View:
        if not index:
            return self
        address = self.address + sum(i * stride for i, stride in zip(index, self.strides))
        return replace(
            self, address=address, shape=self.shape[len(index) :], strides=self.strides[len(index) :]
        )

    @property
    def is_contiguous(self) -> bool:
        """Whether it is in C order, with no gaps."""
        packed = _packed_strides(self.shape, self.dtype.itemsize)
        return all(size == 1 or own == other for size, own, other in zip(self.shape, self.strides, packed))

    @property
    def bounds(self) -> tuple[int, int]:
        """Its first address, and the one after its last."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        low = self.address + sum(min(reach, 0) for reach in reaches)
        return low, low + sum(map(abs, reaches)) + self.dtype.itemsize


def _packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Library:
    """Any library with DLPack or the CUDA array interface. Its new arrays are Numba's."""

    def __init__(self, array: Any) -> None:
        self.array = array

    @cached_property
    def handle(self) -> int | None:
        """The stream on which the caller works with the array, where that can be known."""
        return getattr(self.array, "__cuda_array_interface__", {}).get("stream")

    @property
    def stream(self) -> int:
        """The one to work on."""
        return self.handle or _DEFAULT_STREAM

    def view(self, stream: int) -> View:
        """The array, made ready for work on `stream`."""
        own = StridedMemoryView.from_any_interface(self.array, _NO_WAIT if stream == self.handle else stream)
        shape, dtype = tuple(own.shape), np.dtype(own.dtype)
        # CuPy divides a negative stride as if it had no sign. Wrapping the product undoes that.
        steps = own.strides or _packed_strides(shape, 1)
        strides = tuple(c_int64(dtype.itemsize * step).value for step in steps)
        return View(own.ptr, shape, strides, dtype, own.device_id, own.readonly, own)

    def readable(self) -> Library:
        """Itself, or a float32 copy if NumPy has no such type."""
        return self

    def empty(self, shape: tuple[int, ...], stream: Any) -> Any:
        """A float32 array on the current device."""
        return cuda.device_array(shape, np.float32, stream=stream)


class _CuPy(Library):
    @cached_property
    def handle(self) -> int:
        return sys.modules["cupy"].cuda.get_current_stream(self.array.device.id).ptr or _DEFAULT_STREAM

    def empty(self, shape: tuple[int, ...], stream: Any) -> Any:
        return sys.modules["cupy"].empty(shape, np.float32)


class _Torch(Library):
    def __init__(self, array: Any) -> None:
        if array.requires_grad:
            raise FastspecError(
                "fastspec gives no gradients, and this tensor requires them: give its detach()"
            )
        self.array, self.torch = array, sys.modules["torch"]

    def readable(self) -> Library:
        return _Torch(self.array.float()) if self.array.dtype == self.torch.bfloat16 else self

    @cached_property
    def handle(self) -> int:
        return self.torch.cuda.current_stream(self.array.device).cuda_stream or _DEFAULT_STREAM

    def empty(self, shape: tuple[int, ...], stream: Any) -> Any:
        return self.array.new_empty(shape, dtype=self.torch.float32)


def library_of(array: Any) -> Library:
    """It imports none of them: a library that made the array is loaded already."""
    for name, kind, library in ("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy):
        if isinstance(array, getattr(sys.modules.get(name), kind, ())):
            return library(array)
    return Library(array)


@contextmanager
def working_on(array: Any) -> Iterator[tuple[Library, View, Any]]:
    """Make an array's device the current one. Gives its library, its memory and the stream to use."""
    if not _has_gpu():
        raise FastspecError(
            "the array says that it is on a CUDA device, but Numba finds no GPU that it can compile for: "
            "check the driver with `numba -s`, or give a NumPy array to predict on the processor"
        )
    library = library_of(array).readable()
    view = library.view(library.stream)
    with cuda.gpus[view.device]:
        stream = cuda.external_stream(library.stream)
        yield library, view, stream
        if library.handle is None:  # Its library could not be told to wait, and might reuse the memory.
            stream.synchronize()


@contextmanager
def explaining_full_memory(shape: tuple[int, ...]) -> Iterator[None]:
    """Each library has its own exception for it, and the driver has two."""
    try:
        yield
    except Exception as error:
        if "out of memory" not in str(error).lower().replace("_", " "):
            raise
        raise FastspecError(
            f"the GPU is out of memory for an output of shape {shape}, which takes "
            f"{4 * math.prod(shape) / 1e9:,.1f} GB: predict on fewer rows at a time, or keep fewer bands"
        ) from error

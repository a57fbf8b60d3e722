"""The GPU for tests: a real one through CuPy, or Numba's CUDA simulator if NUMBA_ENABLE_CUDASIM is set."""

import ctypes
import os
from functools import cache
from types import SimpleNamespace

import numba
import numpy as np
import pytest

SIMULATED = bool(os.environ.get("NUMBA_ENABLE_CUDASIM"))


class Simulated(np.ndarray):
    """Host memory that says that it is a device's."""

    def __dlpack_device__(self):
        return 2, 0

    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__


def _for_python(build):
    """The simulator runs a kernel as Python. What a thread calls is compiled for the processor instead."""

    def built(*arguments):
        compiled = numba.njit(build(*arguments).py_func, error_model="numpy")
        return lambda *values: compiled(*(int(x) if isinstance(x, np.integer) else x for x in values))

    return built


def _floats_at(address, dtype):
    """Unchecked, as a pointer is."""
    return np.frombuffer((ctypes.c_float * 2**28).from_address(int(address)), dtype)


def _simulate():
    """Stand in for what the simulator lacks: pointers, streams and the driver's view of an array."""
    from numba import cuda

    from fastspec.kernels.gpu import arrays, constants, grid, pipeline, pixel, reading

    def view(library, stream):
        array = library.array
        place = array.ctypes.data, array.shape, array.strides
        return arrays.View(*place, array.dtype, 0, not array.flags.writeable, array)

    arrays.Library.view = view
    arrays.Library.empty = lambda library, shape, stream: np.full(shape, -7, np.float32).view(Simulated)
    cuda.external_stream = lambda handle: cuda.stream()
    constants.upload = pixel.upload = np.ascontiguousarray
    pipeline.upload = lambda array: array.view(Simulated)
    for name in "estimator", "picker", "blender", "adder":
        setattr(pipeline, name, _for_python(getattr(pixel, name)))
    pipeline._FEWEST_BLOCKS = pipeline._SUMMING_BLOCKS = 3
    grid.place_of, grid.address_at = reading.place_of.py_func, reading.address_at.py_func
    grid.pointer_at = _floats_at
    return SimpleNamespace(put=lambda array: np.array(array, order="C").view(Simulated), fetch=np.array)


@cache
def find():
    """It has `put` and `fetch`, for copies to and from the device. With no GPU, the test is skipped."""
    if SIMULATED:
        return _simulate()
    cupy = pytest.importorskip("cupy", reason="no GPU, or no CuPy")
    if not cupy.is_available():
        pytest.skip("no GPU")
    return SimpleNamespace(put=lambda array: cupy.asarray(array, order="C"), fetch=cupy.asnumpy)

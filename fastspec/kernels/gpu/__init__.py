"""The driver for CUDA devices. It runs the same programs and formulas, with one pixel to a thread.

Each kernel is compiled for one model. Its tables are then constants, so the loops over them unroll and the
planes become registers.
"""

from typing import Any

_CUDA_MEMORY = 2, 13
"""DLPack's numbers for a device's own memory, and for managed memory."""


def is_on_gpu(array: Any) -> bool:
    """Whether an array says that it lives on a CUDA device. Unlike the rest, this needs no numba-cuda."""
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in _CUDA_MEMORY
    return hasattr(array, "__cuda_array_interface__")

"""What can be known of the GPU's code on any machine: that it compiles well, and runs in the simulator."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from synthetic import fitted

import fastspec
from fastspec import RBF, APlus, Mesh, RootPolynomial

pytest.importorskip("numba_cuda")

ON_A_DEVICE = """
import sys, fastspec
class Array:
    __cuda_array_interface__ = {"shape": (3,), "typestr": "<f4", "data": (256, False), "version": 3}
"""


def python(*arguments, **variables):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[1],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    ("absent", "message"),
    [("", "finds no GPU"), ("sys.modules['cuda.core.utils'] = None", "pip install '.[cuda]'")],
    ids=["no GPU", "no extra"],
)
def test_a_device_array_that_cannot_be_served(absent, message):
    code = f"{ON_A_DEVICE}\n{absent}\nfastspec.load('srgb').predict(Array())"
    last = python("-c", code, CUDA_VISIBLE_DEVICES="").stderr.splitlines()[-1]
    assert "FastspecError" in last and message in last


@pytest.mark.parametrize(
    "tests",
    [
        ["tests/test_conformance.py", "-k", "(float64 and gpu) or (refuses and (3x3 or PCA))"],
        ["tests/test_gpu.py", "-k", "not (number_of_bands and (32 or 61 or 301))"],
    ],
    ids=["conformance", "arrays"],
)
def test_in_the_simulator(tests):
    result = python("-m", "pytest", "-q", *tests, NUMBA_ENABLE_CUDASIM="1")
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 20


@pytest.mark.parametrize(
    "method",
    [RootPolynomial(6), RootPolynomial(2, 3), RBF(50, 0.3), APlus(anchors=200), Mesh(stiffness=1e-6), None],
    ids=lambda method: type(method).__name__,
)
def test_kernels_compile_to_float32_in_registers(method, monkeypatch):
    from numba import cuda, typeof
    from numba.cuda import dispatcher

    from fastspec.kernels.gpu import constants, pipeline, pixel, reading
    from fastspec.kernels.pipeline import Decoding

    def upload(array):
        return SimpleNamespace(__cuda_array_interface__={**array.__array_interface__, "data": (256, False)})

    monkeypatch.setattr(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    monkeypatch.setattr(constants, "upload", upload)
    monkeypatch.setattr(pixel, "upload", upload)
    program = (fitted(method) if method else fastspec.load("srgb")).program
    kernel, _ = pipeline.DevicePipeline(program, np.dtype("f4"), Decoding()).kernel(contiguous=True)
    stack = reading.Stack(0, (1, 1, 1, 3), (12, 12, 12, 4))
    types = tuple(map(typeof, (pipeline._source(stack, 0, Decoding()), stack, 1)))
    fastmath = kernel.targetoptions["fastmath"]
    ptx, _ = cuda.compile_ptx(kernel.py_func, types, cc=(9, 0), abi="numba", fastmath=fastmath)
    assert "ld.v4.f32" in ptx if program.locate else ptx.count("fma.rn.ftz.f32") >= 1000
    assert not re.search(r"\.f64|\.local|ld\.const|\bcall\b", ptx)
    assert isinstance(method, RootPolynomial) or "0f7FC00000" in ptx, "no data no longer becomes NaN"

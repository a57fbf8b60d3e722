"""The vector maths, the machine code, and the cache."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastspec
from fastspec.kernels.compiling import kernel
from fastspec.kernels.maths import exp2, root
from fastspec.kernels.simd.memory import load, store

TESTS = Path(__file__).parent


@kernel
def apply_maths(values, degree, out):
    for i in range(0, len(values), 16):
        x = load(values, i, 16)
        store(out, i, root(x, degree) if degree else exp2(x))


def python(code, cwd=TESTS, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, cwd=cwd, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize("degree", [3, 5, 7, 11])
def test_roots(degree):
    x = np.float32([0, -1, 1e-44, 1, *np.geomspace(1e-37, 1e38, 65532)])
    apply_maths(x, degree, out := np.empty_like(x))
    np.testing.assert_allclose(out, np.where(x > 1e-38, np.abs(x, dtype=float) ** (1 / degree), 0), rtol=3e-7)


def test_powers_of_two():
    x = np.linspace(-100, 126, 65536, dtype=np.float32)
    apply_maths(x, 0, out := np.empty_like(x))
    np.testing.assert_allclose(out, 2 ** x.astype(float), rtol=3e-7)


def test_denormals_come_back_after_a_prediction():
    fastspec.load("srgb").predict([0.1, 0.2, 0.3])
    assert np.float32(1e-38) / np.float32(4) > 0


LISTING = """
import os, platform, numba, llvmlite.binding as llvm
if triple := os.environ.get("TRIPLE"):
    platform.machine = lambda: triple.split("-")[0]
import naive, synthetic as s, fastspec as fs
from fastspec.kernels import compiling
compiled = {}
compile_anew = compiling._compile
def keep(function, types):
    return compiled.setdefault(f"{function.__module__}.{function.__name__}", compile_anew(function, types))
compiling._compile = keep
for method, options in (fs.RootPolynomial(6), {}), (fs.RBF(9, .3), {"physical": True}), (fs.Mesh(1e-6), {}):
    model, image = s.fitted(method, **options), s.scene(9)[0]
    s.assert_close(model.predict(image), naive.predict(model, image))
for name, routine in compiled.items():
    if triple:
        llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(triple).create_target_machine()
        module = llvm.parse_assembly(routine.inspect_llvm())
        module.triple, module.data_layout = triple, str(target.target_data)
    print("=====", name, target.emit_assembly(module) if triple else routine._library.get_asm_str())
"""
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi2,+sse4.2"}
# The code for ARM runs on this processor, and is then translated for ARM too.
ARM = AVX2 | {"TRIPLE": "aarch64-unknown-linux-gnu"}


@pytest.mark.parametrize("processor", [{}, AVX2, ARM], ids=["this processor", "AVX2", "aarch64"])
def test_inner_loops_keep_their_vector_instructions(processor, tmp_path):
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    if processor and not x86:
        pytest.skip("this processor has no AVX2")
    listing = python(LISTING, NUMBA_CACHE_DIR=str(tmp_path), **processor)
    routines = {part.split()[0].removeprefix("fastspec."): part for part in listing.split("=====")[1:]}
    widest = "zmm" if "%zmm" in listing else "ymm"
    fused = rf"vfn?m(add|sub)\d+ps.*%{widest}" if x86 and processor != ARM else r"fml[as]\s+v\d+\.4s"
    assert not (processor and widest == "zmm")
    for name in (
        "kernels.driver.drive",
        "methods.regression._expand",
        "methods.rbf._gaussians",
        "methods.mesh._locate",
        "methods.physical._constrain",
    ):
        assert len(re.findall(fused, routines[name])) >= 8, name
        assert not re.search(r"\b(pow|exp|log)2?f?\b", routines[name].replace("exp2", "")), name
    # The contraction is a loop of at least eight multiply-adds, which stores nothing.
    loops = [
        block
        for label, block in re.findall(r"(\.LBB\w+):\n((?:\t.*\n)+)", routines["kernels.driver.drive"])
        if label in block
    ]
    assert any(
        len(re.findall(fused, loop)) >= 8 and not re.search(r"mm\d+, .*\(|\bst[rp]\s+q", loop)
        for loop in loops
    )


PREDICT = """
import logging, fastspec
logging.basicConfig(level="INFO")
print(fastspec.load("srgb").predict([0.5] * 3)[15])
"""


def test_the_cache_is_used_until_any_kernel_is_edited(tmp_path):
    shutil.copytree(
        Path(fastspec.__file__).parent, tmp_path / "fastspec", ignore=shutil.ignore_patterns("__pycache__")
    )
    first, second = python(PREDICT, tmp_path), python(PREDICT, tmp_path)
    assert "Compiling" in first and "Compiling" not in second
    pixels = tmp_path / "fastspec" / "kernels" / "pixels.py"
    pixels.write_text(pixels.read_text().replace("raw[c] + poison", "raw[c] * 0.5 + poison"))
    assert float(python(PREDICT, tmp_path).split()[0]) == pytest.approx(float(second) / 2, rel=0.05)


def test_it_runs_where_no_folder_can_be_written(tmp_path):
    shutil.copytree(
        Path(fastspec.__file__).parent, tmp_path / "fastspec", ignore=shutil.ignore_patterns("__pycache__")
    )
    # Files in the folders' places stop root too, which permissions do not.
    for folder in [tmp_path, *(path for path in tmp_path.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    nowhere = str(tmp_path / "__pycache__")
    assert 0.4 < float(python(PREDICT, tmp_path, HOME=nowhere, XDG_CACHE_HOME=nowhere).split()[0]) < 0.6
    assert not list(tmp_path.rglob("*.nbi"))

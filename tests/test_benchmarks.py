"""Every benchmark runs once at a tiny size, so that none rots. Nothing here looks at a time."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from synthetic import cube

from benchmarks.guard import worse_in

ROOT = Path(__file__).parents[1]

EVERY_ASV_BENCHMARK = """
import inspect, itertools
from asv_runner.benchmarks.timeraw import _SeparateProcessTimer
from benchmarks.suite import kernels, pipelines, start_up
count = 0
for module in kernels, pipelines:
    for _, suite in inspect.getmembers(module, lambda item: hasattr(item, "param_names")):
        getattr(suite(), "setup_cache", list)()
        cases = itertools.product(*suite.params) if len(suite.param_names) > 1 else zip(suite.params)
        names = [name for name in vars(suite) if name.startswith("time_")]
        for case, name in itertools.product(cases, names):
            benchmark = suite()
            benchmark.setup(*case)
            getattr(benchmark, name)(*case)
            getattr(benchmark, "teardown", lambda *_: None)(*case)
            count += 1
for name in [name for name in vars(start_up) if name.startswith("timeraw_")]:
    _SeparateProcessTimer(getattr(start_up, name)).timeit(1)
print(count)
"""


def run(folder, *arguments):
    environment = os.environ | {"FASTSPEC_BENCHMARKS_TINY": "1", "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def cubes(tmp_path):
    (tmp_path / "cubes").mkdir()
    for seed in range(4):
        np.save(tmp_path / "cubes" / f"{seed}.npy", (65535 * cube(seed, (64, 64))).astype(np.uint16))
    return tmp_path / "cubes"


def test_the_asv_suite(tmp_path):
    assert int(run(tmp_path, "-c", EVERY_ASV_BENCHMARK).split()[-1]) > 70


def test_the_comparison_and_that_its_rivals_do_the_same_work(tmp_path):
    assert run(tmp_path, "-m", "benchmarks.compare").count("x | ") > 55


def test_the_guard_reads_what_got_worse():
    report = """
| Change   | Before [287c7a82] <main>   | After [f7956a49]   |   Ratio | Benchmark (Parameter)  |
| -        | 873±60μs                   | 659±40μs           |    0.75 | kernels.A.time_x(1)    |
| +        | 15.9±0.2μs                 | 24.9±0.7μs         |    1.57 | kernels.A.time_x(2, 'a') |
| !        | 7.17±0.2ms                 | failed             |     n/a | start_up.timeraw_help  |
"""
    assert worse_in(report) == {"kernels.A.time_x(2, 'a')", "start_up.timeraw_help"}


def test_accuracy(tmp_path, cubes):
    assert "six channels" in run(
        tmp_path, "-m", "benchmarks.accuracy", cubes, "--only", "Linear", "--plot", "plot.png"
    )
    assert (tmp_path / "plot.png").exists()


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("scale.cores --megapixels 0.1", "of two threads"),
        ("scale.gigapixels --few 0.1 --all 0.1", "31 bands"),
        ("scale.kills --kills 2 --megapixels 0.3", "the right cube"),
        ("scale.lazy_fit --megapixels 0.1", "of the truth"),
        ("scale.memory --megapixels 0.5", "evaluate"),
        ("scale.planning --megapixels 1", "planned"),
        ("scale.scaling --megapixels 0.1", "the memory"),
        ("scale.storage --megapixels 0.1", "shards"),
        ("scale.task_cost --tasks 10 --megapixels 0.1", "feeds"),
        ("tiff_source --megapixels 0.1", "of Zarr's speed"),
        ("guided cubes --speed --side 128", "of the mesh's speed"),
    ],
    ids=lambda text: text.split()[0],
)
def test_the_large_runs(tmp_path, cubes, command, ending):
    assert ending in run(tmp_path, "-m", *f"benchmarks.{command}".split()).splitlines()[-1]

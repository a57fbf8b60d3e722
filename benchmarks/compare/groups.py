"""The groups of cells, and running one."""

import os
import re
import tempfile
from importlib import import_module
from pathlib import Path

GROUPS = {
    "methods": ("arrays", 1),
    "inputs": ("arrays", 1),
    "interfaces": ("files", None),
    "files": ("files", None),
    "command": ("files", None),
    "fitting": ("workflows", None),
    "workflows": ("workflows", None),
}
"""Each group's module, and the cores that it gets."""


def run_group(name, pattern):
    """In a process of its own, held to its cores before any library has started threads."""
    module, cores = GROUPS[name]
    if cores and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    if cores:
        os.environ["OPENBLAS_NUM_THREADS"] = os.environ["VECLIB_MAXIMUM_THREADS"] = str(cores)
    from benchmarks.compare import page

    group, results = getattr(import_module(f"benchmarks.compare.{module}"), name), []
    title = f"{group.__doc__} ({'one core' if cores else 'all cores'})"
    print(f"\n{title}\n\n{page.HEADER}", flush=True)
    with tempfile.TemporaryDirectory(prefix="fastspec-") as folder:
        for cell in group(re.compile(pattern).search, Path(folder)):
            results.append(cell.measure())
            print(page.row(results[-1]), flush=True)
    return title, results

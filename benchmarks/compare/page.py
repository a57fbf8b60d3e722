"""The results as Markdown and as a plot."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.compare.limits import cores
from fastspec.kernels.simd.machine import LANES

HEADER = (
    "| Case | Time | Mpx/s | Fastest rival | Times its speed | Limit | Share of it | Target |\n"
    + "|---" * 8
    + "|"
)
_START, _END = "<!-- Written by python -m benchmarks.compare --write -->", "<!-- End of what it writes -->"


def is_met(result):
    reached = result["times_rival"], result["share_of_limit"]
    pairs = [(value, target) for value, target in zip(reached, result["targets"]) if value and target]
    return not pairs or any(value >= target for value, target in pairs)


def row(result):
    seconds, (times, share) = result["seconds"], result["targets"]
    time = f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.0f} ms"
    targets = " or ".join(
        text for text, target in ((f"{times or 0:.2g}x", times), (f"{share or 0:.0%}", share)) if target
    )
    cells = (
        result["name"],
        time,
        f"{result['pixels'] / seconds / 1e6:.3g}",
        result["rival"],
        f"{result['times_rival']:.2f}x" if result["times_rival"] < 2 else f"{result['times_rival']:.1f}x",
        result["limit"] or "",
        f"{result['share_of_limit']:.0%}" if result["limit"] else "",
        targets if is_met(result) else f"**{targets}: missed**",
    )
    return f"| {' | '.join(cells)} |"


def hardware():
    details = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "numba", "dask", "zarr"))
    processor = found[1] if found else platform.processor()
    software = f"Python {platform.python_version()}, {libraries}"
    return f"{processor}, {cores()} cores, {32 * LANES}-bit vectors; {software}."


def _plot(results, path):
    figure = Figure(figsize=(7.5, 0.27 * len(results) + 1), layout="constrained")
    axes, speeds = figure.subplots(), [result["pixels"] / result["seconds"] / 1e6 for result in results]
    names = [result["name"] for result in results]
    rivals = [speed / result["times_rival"] for speed, result in zip(speeds, results)]
    axes.hlines(names, rivals, speeds, color="0.8", zorder=1)
    axes.scatter(rivals, names, color="0.45", label="fastest rival")
    axes.scatter(speeds, names, color="C0", label="fastspec")
    limits = [speed / (result["share_of_limit"] or float("nan")) for speed, result in zip(speeds, results)]
    axes.scatter(limits, names, color="C3", marker="|", label="the machine's limit")
    axes.set(xscale="log", xlabel="Mpx/s on one core, 31 bands", ylim=(len(names) - 0.5, -0.5))
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def write(groups, page):
    """Replace these groups' tables, between the page's two marks."""
    before, _, rest = page.read_text().partition(_START)
    old, _, after = rest.partition(_END)
    tables = dict(re.findall(r"### (.*)\n\n((?:\|.*\n)+)", old))
    for title, results in groups.items():
        tables[title] = "\n".join([HEADER, *map(row, results), ""])
        if title == next(iter(tables)):
            _plot(results, page.parent / "pictures" / "speed.png")
    head = f"{_START}\n\n{hardware()}\n\n![Each method's speed](pictures/speed.png)\n\n"
    body = "".join(f"### {title}\n\n{table}\n" for title, table in tables.items())
    page.write_text(before + head + body + _END + after)

"""Time fastspec beside its rivals and the limits of the machine, and print the ratios."""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.compare.groups import GROUPS, run_group


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"some of {', '.join(GROUPS)}; by default all"
    )
    parser.add_argument("--only", default="", metavar="PATTERN", help="only the cases whose names match")
    parser.add_argument(
        "--write", action="store_true", help="rewrite the tables and the plot in docs/performance.md"
    )
    arguments = parser.parse_args()
    if set(arguments.groups) - set(GROUPS) or (arguments.write and arguments.only):
        parser.error(f"the groups are {', '.join(GROUPS)}, and --write takes whole ones")
    for name in (
        "OPENBLAS_CORETYPE",
        "OPENBLAS_L2_SIZE",
        "OPENBLAS_NUM_THREADS",
    ):  # These would slow the rivals.
        os.environ.pop(name, None)
    results = {}
    for name in arguments.groups or GROUPS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            title, results[title] = pool.submit(run_group, name, arguments.only).result()
    if arguments.write:
        from benchmarks.compare import page

        page.write(results, Path(__file__).parents[2] / "docs" / "performance.md")


if __name__ == "__main__":
    main()

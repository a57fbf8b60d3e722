"""Many images at once. Small ones are a task each; large ones take turns, each on all cores."""

from dataclasses import dataclass
from math import prod
from typing import Any

from fastspec.errors import FastspecError
from fastspec.io.destination import writer_for
from fastspec.io.location import Location
from fastspec.io.site import Site, tidy_path
from fastspec.tiles.budget import OverBudgetError, format_bytes
from fastspec.tiles.runner import Runner
from fastspec.tiles.source import as_raster
from fastspec.workflows.batch_files import list_images, name_cubes
from fastspec.workflows.model_recipe import Request, reconstruct_one
from fastspec.workflows.plan import Plan, check_room
from fastspec.workflows.report import Report

LARGE_PIXELS = 2**25
Outcome = Report | Plan | str


@dataclass(frozen=True)
class BatchReport:
    """What became of each image, by its name."""

    results: dict[str, Any]
    """A Report for each image that succeeded, or a Plan in a dry run."""
    failures: dict[str, str]

    def __str__(self) -> str:
        results = list(self.results.values())
        plans = [result for result in results if isinstance(result, Plan)]
        if plans:
            total = f"{len(plans):,} cubes planned, {format_bytes(sum(p.output_bytes for p in plans))} in all"
        else:
            written = sum(result.tiles_done > 0 for result in results)
            total = f"{written:,} cubes written, {len(results) - written:,} already finished"
        failed = [f"failed: {name}: {reason}" for name, reason in self.failures.items()]
        return "\n".join([*map(str, results), *failed, f"{total}, {len(failed):,} failed"])

    __repr__ = __str__


class BatchError(FastspecError):
    """Some images of a batch failed. The rest are done."""

    def __init__(self, report: BatchReport) -> None:
        name, reason = next(iter(report.failures.items()))
        total = len(report.failures) + len(report.results)
        super().__init__(
            f"{len(report.failures):,} of {total:,} images failed; the first was {name}: {reason}"
        )
        self.report = report

    def __reduce__(self) -> tuple:
        return BatchError, (self.report,)


def reconstruct_batch(request: Request, src: Any, folder: str, suffix: str, runner: Runner) -> BatchReport:
    suffix = f".{suffix.lstrip('.')}"
    writer_for(f"cube{suffix}")
    images = list_images(src)
    cubes = name_cubes(images, folder, suffix)
    free_bytes = Site(cubes[0]).free_bytes()
    jobs = list(zip(images, cubes))
    if runner.client is not None:  # Workers have another working folder.
        jobs = [(tidy_path(image), tidy_path(cube)) for image, cube in jobs]
    quick: list[Outcome | None] = [None] * len(jobs)
    if len(jobs) >= 2 * runner.slots:
        shared = request, runner.memory // runner.threads
        quick = list(runner.map(_attempt_if_small, shared, jobs, description="Images"))
    outcomes = {
        Location.of(image).name: outcome or _attempt(request, job, runner)
        for image, job, outcome in zip(images, jobs, quick)
    }
    failures = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    report = BatchReport({name: each for name, each in outcomes.items() if name not in failures}, failures)
    if failures:
        raise BatchError(report)
    if request.dry_run:
        check_room(folder, sum(plan.bytes_to_write for plan in report.results.values()), free_bytes)
    return report


def _attempt(request: Request, job: tuple[str, str], runner: Runner) -> Outcome:
    try:
        return reconstruct_one(request, *job, runner)
    except Exception as error:  # Whatever one file does to its decoder, the others go on.
        return _reason(error)


def _attempt_if_small(shared: tuple[Request, int], job: tuple[str, str]) -> Outcome | None:
    """None for an image that should have all the cores, or needs more than one core's share of memory."""
    request, memory = shared
    try:
        if prod(as_raster(job[0]).shape[:2]) > LARGE_PIXELS:
            return None
        return reconstruct_one(request, *job, Runner.inline(memory))
    except OverBudgetError:
        return None
    except Exception as error:
        return _reason(error)


def _reason(error: Exception) -> str:
    text = str(error) if isinstance(error, FastspecError | OSError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())

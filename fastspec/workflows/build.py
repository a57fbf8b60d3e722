"""Building one cube safely: plan, claim the destination, run the tiles that are missing, and publish."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from fastspec import __version__
from fastspec.errors import FastspecError
from fastspec.io.destination import FORMAT_VERSION, Layout
from fastspec.io.ledger import JobId
from fastspec.io.raster import Raster
from fastspec.io.site import JOB_ATTRIBUTE, Site, Survey
from fastspec.io.storage import StorageError, explaining_full_disk
from fastspec.model.predictor import Counts
from fastspec.tiles.fingerprint import fingerprint, short_digest
from fastspec.tiles.grid import Tile
from fastspec.tiles.job import Job, Patch, run_tile, stored_tiles
from fastspec.tiles.runner import Runner
from fastspec.workflows.plan import Plan, check_room, job_tiles, stored_bytes, threads_within_budget
from fastspec.workflows.report import Report

GAINS_ATTRIBUTE = "white_balance_gains"
COUNT_ATTRIBUTES = {
    "no_data": "no_data_pixels",
    "saturated": "saturated_pixels",
    "clipped": "clipped_values",
    "unfamiliar": "unfamiliar_pixels",
}
CHEAP_SECONDS = 60


@dataclass(frozen=True, eq=False)
class Recipe:
    """What to compute. Any way of making a cube gets plans, resuming and clusters by writing one."""

    raster: Raster
    region: Tile
    layout: Layout
    halo: int
    model: str
    """A digest of the model, or of whatever stands in its place."""
    settings: str
    """A digest of all else that decides the values."""
    attributes: dict[str, Any]
    measure: Callable[[], dict[str, Any]]
    """A pass over the whole source, made once for a job. Its JSON-safe findings join the attributes."""
    filler: Callable[[dict[str, Any]], Callable[[Patch], Counts]]
    """From those findings, the picklable function that fills a patch."""
    counts_unfamiliar: bool = False
    """Whether that function can tell colours that are unlike any in training."""
    extra_bytes: tuple[int, int] = (0, 0)
    """The memory that it holds for all threads, and that it takes in each."""


class Build:
    def __init__(self, recipe: Recipe, site: Site, runner: Runner) -> None:
        self.recipe, self.site, self.runner = recipe, site, runner
        raster, layout = recipe.raster, recipe.layout
        if layout.maps and not hasattr(site.writer, "write_map"):
            raise FastspecError(f"only Zarr holds an error map beside the spectra: end {site.name} in .zarr")
        writer = site.writer(site.path, layout)
        self.tiles = job_tiles(raster, layout, writer.block)
        self.threads, self.memory = threads_within_budget(
            raster, layout, self.tiles, writer, runner, recipe.extra_bytes
        )
        self.output_bytes = stored_bytes(layout, writer)
        storage = (
            layout.dtype.name,
            layout.chunks,
            layout.compression,
            layout.shards,
            layout.zarr_format or 3,
        )
        settings = short_digest(
            recipe.settings, recipe.region, storage, layout.maps, self.tiles, FORMAT_VERSION
        )
        self.id = JobId(fingerprint(raster, runner), short_digest(recipe.model), settings)

    def plan(self) -> Plan:
        """Refuses whatever running would, and changes nothing."""
        return self._look()[2]

    def _look(self) -> tuple[Survey, dict[int, Counts], Plan]:
        survey, layout = self.site.survey(self.id), self.recipe.layout
        if survey.finished and self.site.writer.in_place:
            writer: Any = self.site.writer(survey.path, layout)
            if not writer.intact_blocks().all():  # After a power cut, say, or a copy that broke off.
                survey = self.site.survey(self.id, damaged=True)
        done = stored_tiles(survey.ledger, self.id, self.tiles, self.site.writer(survey.path, layout))
        plan = Plan(
            source=self.recipe.raster.name,
            destination=self.site.name,
            layout=layout,
            tiles=len(self.tiles),
            tile_shape=self.tiles[0].shape,
            tiles_done=len(self.tiles) if survey.finished else len(done),
            threads=self.threads,
            memory=self.memory,
            output_bytes=self.output_bytes,
            free_bytes=self.site.free_bytes(),
        )
        check_room(plan.destination, plan.bytes_to_write, plan.free_bytes)
        return survey, done, plan

    def run(self) -> Report:
        with explaining_full_disk(self.site.name), self.site.lock():
            self.site.recover()
            survey, done, _ = self._look()
            if survey.finished is not None:
                self.site.sweep(self.id)
                return self._report(survey.finished, skipped=len(self.tiles))
            findings: Any = survey.ledger.recall(f"findings-{self.id}")
            findings = self.recipe.measure() if findings is None else findings
            self.site.claim(self.id, survey, len(self.tiles))
            began = time.monotonic()
            try:
                attributes = self._fill(survey, done, findings)
            except FastspecError as error:
                # Bad pixels came to light. A cube that cost little goes, or it would block the next try.
                cheap = not done and time.monotonic() - began < CHEAP_SECONDS
                if cheap and not isinstance(error, StorageError) and self._writers_have_stopped:
                    survey.ledger.discard()
                raise
            self.site.publish(self.id, survey)
        return self._report(attributes, skipped=len(done))

    @property
    def _writers_have_stopped(self) -> bool:
        """A cluster's tasks cannot be interrupted, and an object store has no lock against a twin."""
        return self.runner.client is None and not self.site.remote

    def _fill(self, survey: Survey, done: dict[int, Counts], findings: dict[str, Any]) -> dict[str, Any]:
        recipe, ledger = self.recipe, survey.ledger
        ledger.note(f"findings-{self.id}", findings)
        stamp = {
            "fastspec_format": FORMAT_VERSION,
            "fastspec_version": __version__,
            JOB_ATTRIBUTE: str(self.id),
        }
        attributes = stamp | recipe.attributes | findings
        writer = self.site.writer(survey.path, recipe.layout)
        if not done:
            writer.start(attributes)
        corner = recipe.region.rows.start, recipe.region.columns.start
        fill = recipe.filler(findings)
        job = Job(
            self.id, recipe.raster, corner, recipe.halo, fill, recipe.layout, self.tiles, writer, ledger
        )
        missing = [number for number in range(len(self.tiles)) if number not in done]
        results = self.runner.map(run_tile, job, missing, description="Reconstructing", at_once=self.threads)
        counts = asdict(sum(results, sum(done.values(), Counts())))
        if recipe.raster.fingerprint and fingerprint(recipe.raster, self.runner) != self.id.source:
            raise FastspecError(f"{recipe.raster.name} changed while it was being read: run the job afresh")
        if not recipe.counts_unfamiliar:
            del counts["unfamiliar"]
        attributes |= {
            name: int(counts[field]) for field, name in COUNT_ATTRIBUTES.items() if field in counts
        }
        writer.finish(attributes)
        return attributes

    def _report(self, attributes: dict[str, Any], skipped: int) -> Report:
        counts = {field: attributes.get(name) for field, name in COUNT_ATTRIBUTES.items()}
        gains = tuple(attributes.get(GAINS_ATTRIBUTE, ())) or None
        return Report(
            self.site.name, self.recipe.layout.shape, len(self.tiles) - skipped, skipped, gains, **counts
        )

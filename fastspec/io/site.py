"""The place where a cube is built: what is there already, and how the cube gets there safely.

A new Zarr cube is built in place, since object stores cannot rename. Other formats, and any cube that
replaces another, are built in a folder beside the destination, NAME.partial, and moved when whole.
"""

import os
import shutil
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastspec.errors import FastspecError
from fastspec.io.destination import writer_for
from fastspec.io.ledger import FOLDER, JobId, Ledger, Progress
from fastspec.io.lock import locked
from fastspec.io.storage import folder_at, is_remote

JOB_ATTRIBUTE = "fastspec_job"
STAGING_SUFFIX = ".partial"


def tidy_path(path: str | os.PathLike[str]) -> str:
    """A URL without a closing slash, or an absolute path, which means the same on a cluster's workers."""
    text = os.fspath(path).removeprefix("file://")
    return text.rstrip("/") if is_remote(text) else str(Path(text).expanduser().absolute())


def progress_of(path: str | os.PathLike[str]) -> Progress | None:
    """How far the unfinished job at a destination has got, or None if there is none."""
    path = tidy_path(path)
    homes = [path] if is_remote(path) else [path, os.path.realpath(path) + STAGING_SUFFIX]
    return next(filter(None, (Ledger(home).progress() for home in homes)), None)


@dataclass(frozen=True)
class Survey:
    """What a job finds at its destination."""

    ledger: Ledger
    """Of the folder to build in."""
    path: str
    """Where the writer writes."""
    finished: dict[str, Any] | None = None
    """The cube's attributes, if this very job has been done."""
    abandoned: tuple[Ledger, ...] = ()
    """Other unfinished jobs, which the user has asked to overwrite."""


class Site:
    def __init__(self, destination: str | os.PathLike[str], overwrite: bool = False) -> None:
        self.path = tidy_path(destination)
        self.writer = writer_for(self.path)
        self.remote = is_remote(self.path)
        self.overwrite = overwrite
        if self.remote:
            folder_at(self.path)  # Refuses credentials, before any message can repeat them.
            if not self.writer.in_place:
                raise FastspecError(f"only Zarr can be written to object storage: end {self.path} in .zarr")
        elif self.writer.in_place:
            self.path = os.path.realpath(self.path)
        self.name = os.fspath(destination)
        self._in_place = Ledger(self.path)
        self._staging = Ledger(self.path + STAGING_SUFFIX)
        self._staged_path = f"{self._staging.home}/{Path(self.path).name}"

    def protect(self, source: str | os.PathLike[str]) -> None:
        """Refuse a destination that is, holds or lies within something that the job reads."""
        resolve = (lambda path: Path(path)) if self.remote else (lambda path: Path(path).resolve())
        theirs = resolve(tidy_path(source))
        for ours in map(resolve, [*self.writer.files(self.path), self._staging.home]):
            same = not self.remote and ours.exists() and theirs.exists() and ours.samefile(theirs)
            if same or ours.is_relative_to(theirs) or theirs.is_relative_to(ours):
                raise FastspecError(f"{self.name} is, holds or lies within the source: choose another place")

    def lock(self) -> AbstractContextManager:
        """An object store needs none. There the ledger keeps other jobs out, and twins write equal chunks."""
        return nullcontext() if self.remote else locked(Path(self.path))

    def free_bytes(self) -> int | None:
        if self.remote:
            return None
        return shutil.disk_usage(next(folder for folder in Path(self.path).parents if folder.exists())).free

    def survey(self, job: JobId, damaged: bool = False) -> Survey:
        """Decide where the job goes, or refuse it, changing nothing. A `damaged` cube is not finished."""
        unfinished = self._in_place.jobs() if self.writer.in_place else {}
        cube = self.writer.stored_attributes(self.path)  # Second, since a twin may be finishing just now.
        staged = {} if self.remote else self._staging.jobs()
        if cube is not None and cube.get(JOB_ATTRIBUTE) == str(job) and not damaged:
            return Survey(self._in_place, self.path, finished=cube)
        abandoned = []
        if damaged:
            self._may_replace("a cube that has lost some of its chunks")
        elif cube is not None:
            self._may_replace(f"a cube made with {job.changes(JobId.parse(cube.get(JOB_ATTRIBUTE)))}")
        elif unfinished and job not in unfinished:
            self._may_replace(f"an unfinished cube begun with {job.changes(next(iter(unfinished)))}")
            abandoned.append(self._in_place)
        elif not unfinished and not self._is_moving() and self._is_occupied():
            raise FastspecError(
                f"{self.name} exists and is not a cube that fastspec wrote, so it is never replaced: "
                "choose another name, or remove it yourself"
            )
        if staged and job not in staged:
            self._may_replace(f"an unfinished cube begun with {job.changes(next(iter(staged)))}")
            abandoned.append(self._staging)
        if self.writer.in_place and cube is None and job not in staged:
            return Survey(self._in_place, self.path, abandoned=tuple(abandoned))
        if not staged and _holds_something(self._staging.home):
            raise FastspecError(f"{self._staging.home} is in the way: remove it, or choose another name")
        return Survey(self._staging, self._staged_path, abandoned=tuple(abandoned))

    def _may_replace(self, what: str) -> None:
        if self.remote:
            raise FastspecError(
                f"{self.name} holds {what}, and nothing in object storage is overwritten: "
                "choose another name, or delete it yourself"
            )
        if not self.overwrite:
            raise FastspecError(f"{self.name} holds {what}: choose another name, or give --overwrite")

    def _is_occupied(self) -> bool:
        if self.writer.in_place:
            return _holds_something(self.path)
        return any(map(os.path.lexists, self.writer.files(self.path)))

    def claim(self, job: JobId, survey: Survey, tiles: int) -> None:
        for ledger in survey.abandoned:
            ledger.discard()
        claimed = survey.ledger.claim(job, tiles)
        if claimed and self.remote:  # Another job may have come and gone since the survey.
            cube = self.writer.stored_attributes(self.path)
            if cube is not None and cube.get(JOB_ATTRIBUTE) != str(job):
                survey.ledger.close()
                claimed = False
        if not claimed:
            raise FastspecError(f"another job is writing {self.name}: choose another name")

    def publish(self, job: JobId, survey: Survey) -> None:
        """Put a whole cube in its place, and clear away the ledger."""
        if survey.ledger is self._staging:
            self.survey(job)  # Refuses to replace anything that has appeared there meanwhile.
            self._staging.note("whole", True)
            self.recover()
        else:
            self._in_place.close()

    def _is_moving(self) -> bool:
        return not self.remote and bool(self._staging.recall("whole"))

    def recover(self) -> None:
        """Move a whole cube out of staging, from wherever an earlier attempt stopped."""
        if not self._is_moving():
            return
        staged, final = self.writer.files(self._staged_path), self.writer.files(self.path)
        moves = [(Path(new), Path(old)) for new, old in zip(staged, final) if Path(new).exists()]
        for _, old in reversed(moves):  # The file that makes a cube open leaves first, and arrives last.
            if os.path.lexists(old):
                old.replace(Path(self._staging.home, f"replaced-{old.name}"))
        for new, old in moves:
            new.replace(old)
        self._staging.discard()

    def sweep(self, job: JobId) -> None:
        """Remove what a kill just after this job's end left behind."""
        if self.writer.in_place and FOLDER in self._in_place.folder.names():
            self._in_place.close()
        staged = {} if self.remote else self._staging.jobs()
        if job in staged or not (self.remote or staged or _holds_something(self._staging.home)):
            self._staging.discard()


def _holds_something(path: str) -> bool:
    is_file = not is_remote(path) and os.path.lexists(path) and not Path(path).is_dir()
    return is_file or bool(set(folder_at(path).names()) - {FOLDER})

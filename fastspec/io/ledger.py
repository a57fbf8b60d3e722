"""The record of an unfinished job: which job it is, and which of its tiles are stored.

Each fact is the name of an empty file, so no kill can leave one half-written, one listing reads them
all, and any number of workers can add to them on a store that has neither locks nor appends.
"""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields

from fastspec.io.storage import StorageError, folder_at, is_remote

FOLDER = ".fastspec"


@dataclass(frozen=True)
class JobId:
    """Digests of everything that decides a cube's contents."""

    source: str
    model: str
    settings: str

    def __str__(self) -> str:
        return "-".join(astuple(self))

    @classmethod
    def parse(cls, text: object) -> JobId | None:
        parts = str(text).split("-")
        return cls(*parts) if len(parts) == len(fields(cls)) else None

    def changes(self, other: JobId | None) -> str:
        """What differs in the other job, in words."""
        if other is None:
            return "something else"
        words = {"source": "another source", "model": "another model", "settings": "other settings"}
        return " and ".join(
            text for name, text in words.items() if getattr(self, name) != getattr(other, name)
        )


@dataclass(frozen=True)
class Progress:
    """How far an unfinished cube has got."""

    done: int
    tiles: int

    def __str__(self) -> str:
        return f"{self.done:,} of {self.tiles:,} tiles are written; run the same job again to finish it"


def _claim_key(job: JobId, tiles: int) -> str:
    return f"{FOLDER}/job.{job}.{tiles}"


class Ledger:
    """The ledger inside the folder that a job writes in."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.folder = folder_at(home)

    def jobs(self) -> dict[JobId, int]:
        """The jobs that claim the folder, with their numbers of tiles. Only a race makes two."""
        claims = [name.split(".") for name in self.folder.names(FOLDER) if name.startswith("job.")]
        return {job: int(claim[2]) for claim in claims if (job := JobId.parse(claim[1]))}

    def claim(self, job: JobId, tiles: int) -> bool:
        """Make a claim, and then look for another's: of two different jobs, at most one sees none."""
        key, earlier = _claim_key(job, tiles), self.jobs()
        self.folder.put([(key, [])])
        if list(self.jobs()) == [job]:
            return True
        if job not in earlier:
            self.folder.remove(key)
        return False

    def require_claim(self, job: JobId, tiles: int) -> None:
        """A worker with a disk of its own would otherwise write chunks that the cube never gets."""
        if not is_remote(self.home) and self.folder.get(_claim_key(job, tiles)) is None:
            raise StorageError(
                f"{self.home} was removed, or is on a disk that a worker does not share: "
                "give a destination that all workers see, and run the job again"
            )

    def record(self, job: JobId, tile: int, counts: Sequence[int]) -> None:
        """Note that all of a tile is stored."""
        self.folder.put([(f"{FOLDER}/done/{'.'.join(map(str, [job, tile, *counts]))}", [])])

    def done(self, job: JobId) -> dict[int, list[int]]:
        """The counts of each stored tile."""
        entries = (name.split(".") for name in self.folder.names(f"{FOLDER}/done"))
        return {int(entry[1]): [*map(int, entry[2:])] for entry in entries if entry[0] == str(job)}

    def progress(self) -> Progress | None:
        return next((Progress(len(self.done(job)), tiles) for job, tiles in self.jobs().items()), None)

    def note(self, name: str, value: object) -> None:
        self.folder.put_whole(f"{FOLDER}/{name}.json", json.dumps(value).encode())

    def recall(self, name: str) -> object:
        """A note, or None."""
        return json.loads(self.folder.get(f"{FOLDER}/{name}.json") or "null")

    def close(self) -> None:
        self.folder.remove(FOLDER)

    def discard(self) -> None:
        """Delete the folder, in an order that leaves a true ledger wherever a kill stops it."""
        for name in self.folder.names(FOLDER):
            if not name.startswith("job."):
                self.folder.remove(f"{FOLDER}/{name}")
        for name in self.folder.names():
            if name != FOLDER:
                self.folder.remove(name)
        self.folder.remove()

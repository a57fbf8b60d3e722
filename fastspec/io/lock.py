"""One run at a time for each destination on a disk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fastspec.errors import FastspecError


@contextmanager
def locked(destination: Path) -> Iterator[None]:
    """Hold a lock that the system releases if this process dies. Its file is removed afterwards."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    path = destination.with_name(f".{destination.name}.lock")
    lock = FileLock(path, timeout=0)
    while not _acquire(lock, path, destination):
        lock.release()
    try:
        yield
    finally:
        if os.name == "posix":  # Elsewhere an open file cannot be removed, and filelock sees to it.
            path.unlink(missing_ok=True)
        lock.release()


def _acquire(lock: FileLock, path: Path, destination: Path) -> bool:
    """False if the last holder removed the file meanwhile, which makes a lock on it worthless."""
    with path.open("a") as opened:
        try:
            lock.acquire()
        except Timeout:
            raise FastspecError(f"another run is writing {destination}: wait for it, or stop it") from None
        try:
            return os.path.samestat(os.fstat(opened.fileno()), path.stat())
        except FileNotFoundError:
            return False

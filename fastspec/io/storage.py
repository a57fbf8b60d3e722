"""A folder of small files, on a disk or in an object store."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fastspec.errors import FastspecError, needs_extra
from fastspec.model.archive import shown

Contents = Iterable[tuple[str, Sequence[Any]]]
"""Keys, each with the buffers that make up its file."""


class StorageError(FastspecError):
    """The destination failed, not the input: the same job can go on once that is put right."""


def is_remote(path: str) -> bool:
    return "://" in path


def folder_at(path: str) -> DiskFolder | RemoteFolder:
    return RemoteFolder(path) if is_remote(path) else DiskFolder(path)


class DiskFolder:
    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def get(self, key: str) -> bytes | None:
        try:
            return (self.path / key).read_bytes()
        except FileNotFoundError, NotADirectoryError:
            return None

    def put(self, contents: Contents) -> None:
        """Write files where they belong. A file that a kill cuts short is one that no ledger vouches for."""
        for key, buffers in contents:
            path = self.path / key
            try:
                _write(path, buffers)
            except FileNotFoundError:
                path.parent.mkdir(parents=True, exist_ok=True)
                _write(path, buffers)

    def put_whole(self, key: str, data: bytes) -> None:
        """Write a file that appears whole or not at all."""
        self.put([(f"{key}.new", [data])])
        (self.path / f"{key}.new").replace(self.path / key)

    def names(self, prefix: str = "") -> list[str]:
        try:
            return [entry.name for entry in (self.path / prefix).iterdir()]
        except FileNotFoundError, NotADirectoryError:
            return []

    def sizes(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Every file at any depth under a prefix, by its key from there."""
        return _sizes(self.path / prefix, "") if (self.path / prefix).is_dir() else iter(())

    def remove(self, key: str = "") -> None:
        path = self.path / key
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _sizes(folder: os.PathLike[str], prefix: str) -> Iterator[tuple[str, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _sizes(entry, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry.stat().st_size


def _write(path: Path, buffers: Sequence[Any]) -> None:
    # Not truncated first: a worker that outlives its job then only rewrites the bytes that are there.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666)
    try:
        length = 0
        for buffer in buffers:
            rest = memoryview(buffer).cast("B")
            length += len(rest)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
        if os.fstat(descriptor).st_size > length:
            os.ftruncate(descriptor, length)
    finally:
        os.close(descriptor)


@contextmanager
def explaining_full_disk(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise StorageError(
            f"there is no room left for {name} ({error.strerror}): make some, and run the same job again"
        ) from error


class RemoteFolder:
    """It pickles as its URL: each process finds its own credentials, where AWS's tools do."""

    def __init__(self, url: str) -> None:
        if shown(url) != url:
            raise FastspecError(
                f"the URL of {shown(url)} holds credentials or a query: give them in the environment instead"
            )
        self.url = url.rstrip("/")

    @contextmanager
    def _files(self) -> Iterator[tuple[Any, str]]:
        """The fsspec file system that Zarr's own store uses for this URL, and our path in it."""
        import fsspec

        try:
            with needs_extra("s3", "object storage"):
                files, root = fsspec.url_to_fs(self.url, use_listings_cache=False)
            yield files, root
        except FastspecError:
            raise
        except Exception as error:  # Each store's client has exceptions of its own.
            raise StorageError(
                f"cannot use {self.url} ({type(error).__name__}: {error}): check the bucket, the credentials "
                "and the endpoint, then run the same job again"
            ) from error

    def get(self, key: str) -> bytes | None:
        with self._files() as (files, root), suppress(FileNotFoundError):
            return files.cat_file(f"{root}/{key}")
        return None

    def put(self, contents: Contents) -> None:
        with self._files() as (files, root):
            files.pipe({f"{root}/{key}": b"".join(buffers) for key, buffers in contents})

    def put_whole(self, key: str, data: bytes) -> None:
        self.put([(key, [data])])

    def names(self, prefix: str = "") -> list[str]:
        with self._files() as (files, root), suppress(FileNotFoundError):
            folder = f"{root}/{prefix}".rstrip("/")
            paths = (path.rstrip("/") for path in files.ls(f"{folder}/", detail=False))
            return [path.rpartition("/")[2] for path in paths if path != folder]
        return []

    def matches(self) -> list[str]:
        """The URLs that this one matches as a glob."""
        with self._files() as (files, pattern):
            return [files.unstrip_protocol(path) for path in files.glob(pattern)]

    def sizes(self, prefix: str) -> Iterator[tuple[str, int]]:
        with self._files() as (files, root):
            found = files.find(f"{root}/{prefix}", detail=True)
        return ((path.removeprefix(f"{root}/{prefix}/"), about["size"]) for path, about in found.items())

    def remove(self, key: str = "") -> None:
        with self._files() as (files, root), suppress(FileNotFoundError):
            files.rm(f"{root}/{key}".rstrip("/"), recursive=True)

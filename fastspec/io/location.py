"""Files and folders, on a local disk or behind a URL."""

import hashlib
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlsplit
from urllib.request import url2pathname

from fastspec.model.archive import shown

_LARGEST_HASHED = 2**25


@dataclass(frozen=True, repr=False)
class Location:
    """An absolute path or a URL, so that it means the same to every worker."""

    address: str
    name: str
    """For messages and provenance: as the user wrote it, less any credentials."""

    @classmethod
    def of(cls, source: str | os.PathLike[str]) -> Location:
        text = os.fspath(source)
        if text.startswith("file://"):
            text = url2pathname(urlsplit(text).path)
        if "://" not in text:
            return cls(str(Path(text).expanduser().absolute()), text)
        return cls(text.rstrip("/"), shown(text))

    @property
    def is_local(self) -> bool:
        return "://" not in self.address

    @property
    def suffix(self) -> str:
        """The extension, in lower case."""
        return posixpath.splitext(self.name.rstrip("/"))[1].lower()

    def __truediv__(self, child: str) -> Location:
        return Location(f"{self.address}/{child}", f"{self.name.rstrip('/')}/{child}") if child else self

    def sibling(self, suffix: str, *, keep_suffix: bool = False) -> Location:
        """The file beside this one that has `suffix` in place of, or after, this one's."""
        cut = 0 if keep_suffix else len(self.suffix)
        path, mark, query = (self.address, "", "") if self.is_local else self.address.partition("?")
        path, name = (text[: len(text) - cut] + suffix for text in (path, self.name))
        return Location(path + mark + query, name)

    def is_file(self) -> bool:
        return Path(self.address).is_file() if self.is_local else self._remote().isfile(self.address)

    def is_folder(self) -> bool:
        if self.is_local:
            return Path(self.address).is_dir()
        return not self.is_file() and self._remote().isdir(self.address)

    def children(self) -> list[str]:
        """The names in this folder."""
        if self.is_local:
            return [path.name for path in Path(self.address).iterdir()]
        return [
            posixpath.basename(path.rstrip("/")) for path in self._remote().ls(self.address, detail=False)
        ]

    def size(self) -> int:
        return Path(self.address).stat().st_size if self.is_local else self._remote().size(self.address)

    def open(self, *, read_ahead: bool = True) -> BinaryIO:
        """A handle of the caller's own, so that threads share no file position."""
        if self.is_local:
            return Path(self.address).open("rb")
        cache = "readahead" if read_ahead else "none"
        return self._remote().open(self.address, "rb", block_size=2**20, cache_type=cache)

    def read_bytes(self, count: int = -1) -> bytes:
        with self.open(read_ahead=False) as file:
            return file.read(count)

    def stamp(self) -> str:
        """What the file system says of this file's version, without reading it."""
        try:
            if not self.is_local:
                return _remote_stamp(self._remote().info(self.address))
            status = Path(self.address).stat()
        except FileNotFoundError:
            return "absent"
        return f"{status.st_size} {status.st_mtime_ns}"

    def remote_stamps(self) -> list[str]:
        """The stamps of every object under this URL, from one listing."""
        found = self._remote().find(self.address, detail=True)
        return [f"{path} {_remote_stamp(found[path])}" for path in sorted(found)]

    def fingerprint(self) -> str:
        """A small file is known by its bytes, so that a copy of it counts as the same."""
        if self.is_local and self.size() <= _LARGEST_HASHED:
            return hashlib.sha256(self.read_bytes()).hexdigest()
        return self.stamp()

    def _remote(self) -> Any:
        import fsspec

        return fsspec.filesystem(urlsplit(self.address).scheme, use_listings_cache=False)


def joint_fingerprint(*locations: Location) -> str:
    """The fingerprint of a raster that lies in several files."""
    return hashlib.sha256(" ".join(each.fingerprint() for each in locations).encode()).hexdigest()


def _remote_stamp(details: dict[str, Any]) -> str:
    versions = (details.get(key) for key in ("ETag", "etag", "mtime", "LastModified", "created"))
    return f"{details.get('size')} {next(filter(None, versions), '')}"

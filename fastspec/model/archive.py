"""The model file: a ZIP archive of model.json and NumPy arrays. Nothing in it is ever run."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from fastspec.drafts import drafted
from fastspec.errors import FastspecError, needs_extra

FORMAT = 1
MOST_BYTES = 2**30
_HEADER = "model.json"


def pack(header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    """The same model always gives the same bytes."""
    members = {_HEADER: json.dumps({"format": FORMAT, **header}, indent=1).encode()}
    for name, array in sorted(arrays.items()):
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        members[f"{name}.npy"] = buffer.getvalue()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def unpack(file: IO[bytes], name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays."""
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise ValueError("it unpacks to more than the limit of 1 GiB")
            header = json.loads(archive.read(_HEADER))
            if (version := header.pop("format")) == FORMAT:
                members = (member for member in archive.namelist() if member.endswith(".npy"))
                return header, {
                    member[:-4]: np.lib.format.read_array(archive.open(member)) for member in members
                }
    except (
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        ValueError,
        TypeError,
        AttributeError,
        EOFError,
        MemoryError,
        RuntimeError,
    ) as error:
        raise FastspecError(
            f"{name} is not a whole fastspec model ({error}): copy or fit it again"
        ) from error
    raise FastspecError(
        f"{name} is a model of format {version}, and this release reads {FORMAT}: upgrade fastspec"
    )


def _remote(url: str) -> tuple[Any, str]:
    import fsspec

    with needs_extra("s3", "a model in object storage"):
        return fsspec.core.url_to_fs(url)


def shown(path: str) -> str:
    """A path or URL without any credentials, for messages."""
    scheme, separator, rest = path.partition("://")
    return f"{scheme}://{rest.split('?')[0].rpartition('@')[2]}" if separator else path


def open_file(path: str) -> IO[bytes]:
    """A local path or a URL, for reading."""
    if "://" not in path:
        return Path(path).expanduser().open("rb")
    store, key = _remote(path)
    return store.open(key, "rb")


def check_destination(path: str, overwrite: bool) -> None:
    """Refuse to replace anything but a model, and that only on request."""
    try:
        with open_file(path) as file:
            if not overwrite:
                raise FastspecError(f"{shown(path)} exists: choose another name, or ask to overwrite it")
            if not zipfile.is_zipfile(file) or _HEADER not in zipfile.ZipFile(file).namelist():
                raise FastspecError(
                    f"{shown(path)} is not a model, so it is not overwritten: choose another name"
                )
    except IsADirectoryError:
        raise FastspecError(f"{path} is a folder: give the name of a file for the model") from None
    except FileNotFoundError:
        pass


def write_file(path: str, content: bytes, overwrite: bool) -> None:
    """Write the whole file or nothing. Saving the same model again succeeds at once."""
    with suppress(FileNotFoundError, IsADirectoryError), open_file(path) as file:
        if file.read(len(content) + 1) == content:
            return
    check_destination(path, overwrite)
    if "://" in path:
        store, key = _remote(path)
        store.pipe_file(key, content)
        return
    with drafted(Path(path).expanduser(), lambda: check_destination(path, overwrite)) as file:
        file.write(content)

"""Refusals that all readers share: truncated, absurd and corrupt files."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from fastspec.errors import FastspecError
from fastspec.io.location import Location

DEFLATE_RATIO = 1032
"""The most that one byte of a zlib stream can expand to."""


def require_size(name: str, expected: int, actual: int) -> None:
    """Refuse a file that ends before its header says that it does."""
    if actual < expected:
        raise FastspecError(
            f"{name} is truncated: its header calls for at least {expected} bytes, but it has {actual}; "
            "copy or download it again"
        )


def require_plausible(name: str, decoded: int, stored: int | None = None, ratio: float = 1) -> None:
    """Refuse a block that `stored` bytes cannot expand to, or that no memory here could hold."""
    if stored is not None and decoded > stored * ratio:
        raise FastspecError(
            f"{name} declares a size of {decoded} bytes, which its {stored} bytes cannot hold: "
            "it is truncated or its header is corrupt; copy or export it again"
        )
    if decoded > psutil.virtual_memory().total:
        raise FastspecError(
            f"{name} declares a size of {decoded} bytes to be decoded in one piece, which is more than "
            "this machine's memory; save it in tiles, as TIFF or Zarr"
        )


@contextmanager
def reading(location: Location) -> Iterator[None]:
    """Turn whatever a decoder or a store raises into one line that names the file."""
    try:
        yield
    except FastspecError:
        raise
    except Exception as error:  # Decoders raise anything from KeyError to struct.error on bad bytes.
        raise FastspecError(f"cannot read {location.name}: {_cause(error, location)}") from (
            error if location.is_local else None  # A store's own message may quote a signed URL.
        )


def _cause(error: Exception, location: Location) -> str:
    if isinstance(error, FileNotFoundError):
        return "there is no such file or folder"
    if isinstance(error, PermissionError):
        return "permission was denied"
    if isinstance(error, MemoryError):
        return "it does not fit in memory; save it in tiles, as TIFF or Zarr"
    if not location.is_local:
        if isinstance(error, ImportError):
            return f"{error}; for s3://, run `pip install '.[s3]'` in a clone of fastspec"
        return f"{type(error).__name__}; check the address, the credentials and that the file is whole"
    detail = " ".join(str(error).split())[:200] or type(error).__name__
    return f"it is corrupt or of an unsupported kind ({detail}); copy or export it again"

"""How much memory a job may use, and how much reading its sources takes."""

from collections.abc import Sequence

from dask.utils import format_bytes, parse_bytes

from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.tiles.chunk_cache import cache_bytes, chunk_bytes, has_large_chunks

BYTES_PER_THREAD = 320 * 2**20  # With two threads and the interpreter, this stays under 1 GiB.


class OverBudgetError(FastspecError):
    """The work would fit in more memory."""


def as_bytes(memory: int | float | str) -> int:
    """A budget such as 2_000_000_000, "2GB" or "512 MiB"."""
    try:
        size = parse_bytes(memory)
    except ValueError, TypeError, OverflowError:
        size = 0
    if size <= 0:
        raise FastspecError(f"memory must be a size such as 2GB or 512MiB, not {memory!r}")
    return size


def held_bytes(rasters: Sequence[Raster]) -> int:
    """What is kept decoded for all threads to share."""
    return sum(map(cache_bytes, rasters))


def decoding_bytes(rasters: Sequence[Raster]) -> int:
    """What one thread needs, beside its tile, for a chunk as stored and as decoded."""
    return sum(2 * chunk_bytes(raster) for raster in rasters if not has_large_chunks(raster))


def over_budget(rasters: Sequence[Raster], needed: int, budget: int) -> OverBudgetError:
    worst = max(rasters, key=chunk_bytes)
    remedy = f"give a larger budget (--memory {needed // 2**20 + 1}MiB)"
    if 8 * chunk_bytes(worst) > needed or worst.chunks[1] >= worst.shape[1] > 2**14:
        remedy += ", or give it smaller chunks, as a tiled TIFF, a Zarr array or a Dask array"
    return OverBudgetError(
        f"{worst.name} needs {format_bytes(needed)} of memory and the budget is {format_bytes(budget)}: "
        f"{remedy}"
    )

"""The files of a Zarr array: noticing that one has changed, and reading part of a huge one."""

import hashlib
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numpy as np
import zarr

from fastspec.io.blocks import extent, overlaps
from fastspec.io.flat import FlatArray
from fastspec.io.location import Location
from fastspec.io.raster import Raster

_LARGE_CHUNK_PIXELS = 2**17  # From here on, reading the files is also quicker than going through Zarr.
_MOST_STATS = 250_000
_MOST_LISTED = 20_000
_REMOTE_SAMPLE = 256


def chunks_fingerprint(location: Location) -> str:
    """A digest of an array's metadata, and of the size and age of its chunks.

    Where there are too many to ask about in a second or two, an even sample stands for them.
    """
    array = zarr.open_array(location.address, mode="r")
    grid = [-(-length // side) for length, side in zip(array.shape, array.shards or array.chunks)]
    digest = hashlib.sha256(repr(array.metadata.to_dict()).encode())
    if location.is_local:
        stamps = _local_stamps(location.address, _keys(array, grid, _MOST_STATS))
    elif math.prod(grid) <= _MOST_LISTED:
        stamps = iter(location.remote_stamps())
    else:
        with ThreadPoolExecutor(16) as pool:
            stamps = pool.map(lambda key: (location / key).stamp(), _keys(array, grid, _REMOTE_SAMPLE))
    for stamp in stamps:
        digest.update(stamp.encode())
    return digest.hexdigest()


def _keys(array: Any, grid: list[int], most: int) -> Iterator[str]:
    counts = list(grid)
    while math.prod(counts) > most:
        longest = counts.index(max(counts))
        counts[longest] = counts[longest] * 3 // 4
    axes = [
        np.linspace(0, length - 1, count).round().astype(int).tolist() for length, count in zip(grid, counts)
    ]
    return map(array.metadata.encode_chunk_key, product(*axes))


def _local_stamps(folder: str, keys: Iterator[str]) -> Iterator[str]:
    for key in keys:
        try:
            status = os.stat(f"{folder}/{key}")  # noqa: PTH116 - a Path for each would triple the time
        except FileNotFoundError:
            continue
        yield f"{key} {status.st_size} {status.st_mtime_ns}"


def uncompressed_raster(location: Location, array: Any, roles: str) -> Raster | None:
    """A raster that reads only its window from large uncompressed chunks, or None if they are not such."""
    sides = dict(zip(roles, array.chunks))
    axes = roles.replace("-", "")
    dtype = _plain_dtype(array)
    shape = tuple(sides[role] for role in axes)
    if (
        dtype is None
        or sides["y"] * sides["x"] <= _LARGE_CHUNK_PIXELS
        or math.prod(shape) != math.prod(array.chunks)
    ):
        return None
    if getattr(array.metadata, "order", "C") == "F":
        shape, axes = shape[::-1], axes[::-1]
    height, width, planes = (array.shape[roles.index(role)] for role in "yxp")

    def read(rows: slice, columns: slice) -> np.ndarray:
        out = np.empty((extent(rows), extent(columns), planes), dtype.newbyteorder("="))
        parts = (
            overlaps(window, sides[role]) for window, role in zip((rows, columns, slice(0, planes)), "yxp")
        )
        for (i, y, out_y), (j, x, out_x), (k, p, out_p) in product(*parts):
            position = {"y": i, "x": j, "p": k, "-": 0}
            chunk = location / array.metadata.encode_chunk_key(tuple(position[role] for role in roles))
            if chunk.is_file():
                out[out_y, out_x, out_p] = FlatArray(chunk, 0, dtype, shape, axes).read(y, x)[..., p]
            else:
                out[out_y, out_x, out_p] = array.fill_value or 0
        return out

    return Raster(location.name, (height, width, planes), dtype.newbyteorder("="), read)


def _plain_dtype(array: Any) -> np.dtype | None:
    """The type in which values lie in a chunk's file, if they lie there plainly."""
    if array.compressors or array.filters or array.shards:
        return None
    if array.metadata.zarr_format == 2:
        return array.dtype
    codec = array.serializer.to_dict()
    is_big = codec.get("configuration", {}).get("endian") == "big"
    return array.dtype.newbyteorder(">" if is_big else "<") if codec["name"] == "bytes" else None

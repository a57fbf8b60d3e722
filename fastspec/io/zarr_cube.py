"""Writing a cube as Zarr: the chunks in place, and the metadata last."""

import json
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
import zarr

from fastspec.errors import FastspecError
from fastspec.io.destination import Layout
from fastspec.io.storage import folder_at
from fastspec.io.zarr_metadata import COMPRESSIONS, SPECTRA, array_settings, cube_metadata, version_of

ROOT_FILES = (".zattrs", ".zmetadata", ".zgroup", "zarr.json")


class ZarrWriter:
    """Each write covers whole chunks or shards, so no two tasks ever share a stored object."""

    in_place = True

    def __init__(self, path: str, layout: Layout) -> None:
        _check(layout)
        self.folder, self.layout = folder_at(path), layout
        self.depth, rows, columns = layout.shards or layout.chunks
        self.block = rows, columns
        self.is_plain = layout.compression is None and layout.shards is None
        self.chunk_prefix = "" if version_of(layout) == 2 else "c/"

    def start(self, attributes: dict[str, Any]) -> None:
        """Nothing comes before the chunks: without metadata, no reader takes the folder for a cube."""

    def write(self, top: int, left: int, values: np.ndarray) -> None:
        place = f"{top // self.block[0]}/{left // self.block[1]}"
        objects = self._plain(values) if self.is_plain else self._encoded(SPECTRA, values)
        self.folder.put((f"{SPECTRA}/{self.chunk_prefix}{group}/{place}", parts) for group, parts in objects)

    def write_map(self, name: str, top: int, left: int, values: np.ndarray) -> None:
        key = f"{name}/{self.chunk_prefix}{top // self.block[0]}/{left // self.block[1]}"
        self.folder.put((key, parts) for _, parts in self._encoded(name, values))

    def _plain(self, values: np.ndarray) -> Iterator[tuple[int, list]]:
        """An uncompressed chunk is just its values, so slices of the buffer go to the store as they are."""
        for group, first in enumerate(range(0, len(values), self.depth)):
            bands = values[first : first + self.depth]
            yield group, [bands.data, *[bytes(values[0].nbytes)] * (self.depth - len(bands))]

    def _encoded(self, name: str, values: np.ndarray) -> Iterator[tuple[int, list]]:
        """Let zarr-python encode the block, as an array of its own in memory."""
        files: dict[str, Any] = {}
        settings = array_settings(self.layout, name)
        array = zarr.create_array(files, shape=values.shape, zarr_format=version_of(self.layout), **settings)
        files.clear()
        array[...] = values
        for key, buffer in files.items():
            yield int(key.removeprefix(self.chunk_prefix).split("/")[0]), [buffer.as_numpy_array().data]

    def intact_blocks(self) -> np.ndarray:
        """For each block, whether all its chunks are there, and of the right size where that is known."""
        rows, columns, bands = self.layout.shape
        found = np.zeros((-(-rows // self.block[0]), -(-columns // self.block[1])), np.int32)
        plain_size = prod(self.layout.chunks) * self.layout.dtype.itemsize
        for key, size in self.folder.sizes(f"{SPECTRA}/{self.chunk_prefix}".rstrip("/")):
            numbers = key.split("/")
            if len(numbers) == 3 and all(map(str.isdigit, numbers)):
                found[int(numbers[1]), int(numbers[2])] += size == plain_size if self.is_plain else size > 0
        return found == -(-bands // self.depth)

    def finish(self, attributes: dict[str, Any]) -> None:
        files = cube_metadata(self.layout, attributes)
        # zarr.open, at its default mode, makes a group of any folder that it is shown.
        for key in set(ROOT_FILES).intersection(self.folder.names()) - set(files):
            self.folder.remove(key)
        for key in sorted(files, key=lambda key: ROOT_FILES.index(key) if key in ROOT_FILES else -1):
            self.folder.put_whole(key, files[key])

    @staticmethod
    def files(path: str) -> list[str]:
        return [path]

    @staticmethod
    def stored_attributes(path: str) -> dict[str, Any] | None:
        folder = folder_at(path)
        try:
            attributes = json.loads(folder.get("zarr.json") or "{}").get("attributes")
            if not attributes and folder.get(".zgroup"):
                attributes = json.loads(folder.get(".zattrs") or "{}")
        except json.JSONDecodeError, UnicodeDecodeError:
            return None
        return attributes if attributes and "fastspec_format" in attributes else None


def _check(layout: Layout) -> None:
    if layout.zarr_format not in (None, 2, 3):
        raise FastspecError(f"the Zarr format must be 2 or 3, not {layout.zarr_format!r}")
    if layout.compression not in (None, *COMPRESSIONS):
        raise FastspecError(
            f"Zarr takes the compression {' or '.join(COMPRESSIONS)}, not {layout.compression!r}"
        )
    if layout.shards is None:
        return
    if layout.zarr_format == 2:
        raise FastspecError("Zarr format 2 has no shards: leave out one or the other")
    if any(shard % chunk for shard, chunk in zip(layout.shards, layout.chunks)):
        raise FastspecError(
            f"shards of {layout.shards} must hold whole chunks of {layout.chunks}: change either"
        )

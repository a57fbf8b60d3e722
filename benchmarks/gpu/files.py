"""Whether a GPU would speed `reconstruct` up: the bare job, from a file of pixels to a file for each tile."""

import os
import queue
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import cupyx
import numpy as np

from fastspec.model.arrays import count_threads

TILE = 2**18


class _Processor:
    allocate = staticmethod(np.empty)

    def __init__(self):
        self.pixels, self.cube = self.allocate((TILE, 3), np.float32), self.allocate((31, TILE), np.float32)
        self.cube[:] = 0.5

    def predict(self, model):
        model.predict(self.pixels, out=self.cube.T, threads=1)


class _Nothing(_Processor):
    def predict(self, model):
        pass


class _Device(_Processor):
    """Pinned buffers and a stream for each thread, so that copies overlap the kernels and the writes."""

    allocate = staticmethod(cupyx.empty_pinned)

    def __init__(self):
        super().__init__()
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.pixels_there, self.cube_there = cupy.asarray(self.pixels), cupy.asarray(self.cube)

    def predict(self, model):
        with self.stream:
            self.pixels_there.set(self.pixels)
            model.predict(self.pixels_there, out=self.cube_there.T)
            self.cube_there.get(out=self.cube)


def _job(model, source, tiles, workers):
    """The seconds until the last write returns, and until the disk has it all."""
    idle = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(tile):
        worker = idle.get()
        with source.open("rb") as file:
            file.seek(tile * worker.pixels.nbytes)
            file.readinto(worker.pixels)
        worker.predict(model)
        Path(folder, str(tile)).write_bytes(worker.cube)
        idle.put(worker)

    with tempfile.TemporaryDirectory(dir=source.parent) as folder, ThreadPoolExecutor(len(workers)) as pool:
        os.sync()
        start = time.perf_counter()
        list(pool.map(run, range(tiles)))
        written = time.perf_counter()
        os.sync()
        return written - start, time.perf_counter() - start


def compare(model, image):
    """The rows of a table."""
    threads, tiles = count_threads(None), max(image[..., 0].size // TILE, 1)
    kinds = {"The processor": _Processor, "The GPU": _Device, "No arithmetic": _Nothing}
    workers = {name: [kind() for _ in range(threads)] for name, kind in kinds.items()}
    with tempfile.TemporaryDirectory(dir=".") as folder:
        source = Path(folder, "pixels")
        image.tofile(source)
        times = [[_job(model, source, tiles, own) for own in workers.values()] for _ in range(3)]
    yield f"| Mpx/s on {threads} threads | Into the page cache | Onto the disk |\n|---|---|---|"
    for name, speeds in zip(kinds, tiles * TILE / 1e6 / np.min(times, 0)):
        yield f"| {name} | {speeds[0]:.3g} | {speeds[1]:.3g} |"

"""A tiled TIFF source beside a Zarr source with the same pixels, chunks and compression.

Run `python benchmarks/tiff_source.py --megapixels 500`. Each job runs in a process of its own, so that
its peak memory can be read. Three uint16 bands are written, which leaves reading a large share of the time.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
import zarr

SIDE = 512
JOB = """
import sys, time, fastspec
options = dict(bands=[450, 550, 650], dtype="uint16", threads=2, progress=False)
fastspec.reconstruct(sys.argv[1], sys.argv[2] + "/warm.zarr", region=(slice(0, 64), slice(0, 64)), **options)
start = time.perf_counter()
fastspec.reconstruct(sys.argv[1], sys.argv[2] + "/cube.zarr", **options)
print(time.perf_counter() - start)
"""


def write_sources(folder: Path, tiles: int) -> list[Path]:
    ramp = np.add.outer(np.arange(SIDE), np.arange(SIDE))[..., None] * [0.1, 0.15, 0.2]
    tile = (ramp + np.random.default_rng(0).integers(0, 8, ramp.shape)).astype(np.uint8)
    shape = (tiles * SIDE, tiles * SIDE, 3)
    tifffile.imwrite(
        folder / "image.tif",
        (tile for _ in range(tiles**2)),
        shape=shape,
        dtype=tile.dtype,
        tile=(SIDE, SIDE),
        compression="zstd",
        compressionargs={"level": 1},
        bigtiff=True,
    )
    codec = zarr.codecs.ZstdCodec(level=1)
    array = zarr.create_array(
        folder / "image.zarr", shape=shape, chunks=tile.shape, dtype="u1", compressors=codec
    )
    for top in range(0, shape[0], SIDE):
        array[top : top + SIDE] = np.tile(tile, (1, tiles, 1))
    return [folder / "image.zarr", folder / "image.tif"]


def run(source: Path, output: Path) -> tuple[float, float]:
    """Seconds, and peak resident MiB."""
    with subprocess.Popen([sys.executable, "-c", JOB, source, output], stdout=subprocess.PIPE) as job:
        seconds = float(job.stdout.read())
        peak = os.wait4(job.pid, 0)[2].ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    shutil.rmtree(output)
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=float, default=500)
    tiles = math.ceil(math.sqrt(parser.parse_args().megapixels * 1e6) / SIDE)
    megapixels, speeds = (tiles * SIDE) ** 2 / 1e6, []
    with tempfile.TemporaryDirectory() as folder:
        for source in write_sources(Path(folder), tiles):
            seconds, peak = run(source, Path(folder, "output"))
            speeds.append(megapixels / seconds)
            print(f"{source.name}: {megapixels:.0f} Mpx at {speeds[-1]:.1f} Mpx/s, peak {peak:.0f} MiB")
    print(f"TIFF runs at {speeds[1] / speeds[0]:.0%} of Zarr's speed")


if __name__ == "__main__":
    main()

"""What the large runs share: a made-up image of any size, models for it, and a process to measure."""

import argparse
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import zarr

import fastspec
from fastspec.tiles.grid import Grid, Tile

WAVELENGTHS = np.arange(400, 701, 10.0)
BASIS = np.exp(-(((WAVELENGTHS - np.array([[620], [540], [450]])) / 60) ** 2)) / 2
PATTERN = np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8)


def options(description, **defaults):
    parser = argparse.ArgumentParser(description=description)
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help=f"default: {default}")
    return parser.parse_args()


def square(megapixels):
    return (round((megapixels * 1e6) ** 0.5),) * 2


@contextmanager
def scratch(needed):
    """A temporary folder, under TMPDIR, on a disk with room for this many bytes."""
    if shutil.disk_usage(tempfile.gettempdir()).free < 1.2 * needed:
        sys.exit(f"this run needs {1.2 * needed / 1e9:.0f} GB free in {tempfile.gettempdir()}")
    with tempfile.TemporaryDirectory(prefix="fastspec-") as folder:
        yield Path(folder)


def pixels_at(tile):
    """Noise that repeats with a shift, so that a misplaced tile has wrong values."""
    rows, columns = np.r_[tile.rows], np.r_[tile.columns]
    shift = (rows // 512 * 7).astype(np.uint8)[:, None] + (columns // 512 * 13).astype(np.uint8)
    return PATTERN.take(rows % 512, 0).take(columns % 512, 1) + shift[..., None]


def empty_image(path, shape, chunks=(512, 512), compressors=None):
    return zarr.create_array(
        path, shape=(*shape, 3), chunks=(*chunks, 3), dtype="u1", compressors=compressors
    )


def write_image(path, shape, chunks=(512, 512), compressors=None):
    array = empty_image(path, shape, chunks, compressors)

    def write(tile):
        array[tile.rows, tile.columns] = pixels_at(tile)

    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                write, Grid(shape, tuple(side * max(1, 2048 // side) if side > 1 else 16 for side in chunks))
            )
        )
    return path


@cache
def model_of(method=fastspec.Linear(ridge=1e-12)):  # noqa: B008
    """By default its spectra are codes / 255 @ BASIS, to rounding."""
    rgb = PATTERN[:128, :128] / 255
    return fastspec.fit(
        method, rgb, rgb @ BASIS, wavelengths=WAVELENGTHS, quantity="reflectance", progress=False
    )


def worst_spot_error(path, samples=200):
    """A cube of the default model against float64, at random pixels, the corners, and around pixel 2^31."""
    import xarray

    spectra = xarray.open_zarr(path, chunks=None).spectra
    basis, (_, height, width) = BASIS[:, np.isin(WAVELENGTHS, spectra.wavelength)], spectra.shape
    last = height * width - 1
    spots = [0, width - 1, last - width + 1, last, min(2**31 - 1, last), min(2**31, last)]
    errors = []
    for spot in [*spots, *np.random.default_rng(1).integers(0, last, samples).tolist()]:
        row, column = divmod(spot, width)
        truth = pixels_at(Tile(slice(row, row + 1), slice(column, column + 1)))[0, 0] / 255 @ basis
        errors.append(np.abs(spectra[:, row, column].values - truth).max())
    return np.max(errors)


def reconstruct(source, destination, model, **settings):
    return fastspec.reconstruct(source, destination, model, progress=False, **settings)


def warm_up(model, **settings):
    """Compile, and import what a job needs."""
    with scratch(0) as folder:
        reconstruct(write_image(folder / "i.zarr", (512, 512)), folder / "c.zarr", model, **settings)


def best_seconds(work, output=None, repeats=3):
    seconds = []
    for _ in range(repeats):
        if output is not None:
            shutil.rmtree(output, ignore_errors=True)
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return min(seconds)


def in_own_process(function, *arguments, **settings):
    """The function's result, its seconds, and the process's peak resident MiB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, arguments, settings).result()


def _measured(function, arguments, settings):
    began = time.perf_counter()
    result = function(*arguments, **settings)
    return result, time.perf_counter() - began, _peak_bytes() / 2**20


def _peak_bytes():
    status = Path("/proc/self/status")
    if not status.exists():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # In bytes, on macOS.
    # On Linux, ru_maxrss would include the parent's peak.
    return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])

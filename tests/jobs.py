"""Models, images and child processes for the tests of reconstruction."""

import hashlib
import subprocess
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import xarray
import zarr

import fastspec
from fastspec.io.array import array_raster
from fastspec.io.site import progress_of

WAVELENGTHS = np.arange(400, 701, 30.0)
BASIS = np.exp(-(((WAVELENGTHS - np.array([[620], [540], [450]])) / 60) ** 2)) / 2


def picture(rows=600, columns=700, seed=0):
    return np.random.default_rng(seed).integers(1, 250, (rows, columns, 3), np.uint8)


@cache
def linear_model():
    """Its spectra are rgb @ BASIS, to rounding."""
    rgb = np.random.default_rng(1).random((64, 64, 3))
    method = fastspec.Linear(ridge=1e-12)
    return fastspec.fit(
        method, rgb, rgb @ BASIS, wavelengths=WAVELENGTHS, quantity="reflectance", progress=False
    )


@cache
def stacked_model():
    """Its spectra depend on each pixel's neighbours."""
    rgb = np.random.default_rng(2).random((64, 64, 3))
    spectra = (rgb + np.roll(rgb, (1, 1), (0, 1)) + np.roll(rgb, (-1, -1), (0, 1))) @ BASIS / 3
    method = fastspec.RootPolynomial(degree=2, neighbourhood=3)
    return fastspec.fit(method, rgb, spectra, wavelengths=WAVELENGTHS, progress=False)


def balancing_model():
    return replace(linear_model(), white_balance=True)


def save_zarr(path, pixels, chunks=(256, 256, 3), **settings):
    zarr.create_array(str(path), data=pixels, chunks=chunks, **settings)
    return path


def read(path):
    """A cube as (y, x, bands), by xarray alone."""
    return xarray.open_zarr(str(path)).spectra.transpose("y", "x", ...).values


def contents(folder):
    """A digest of each file in a folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def opens_anywhere(path):
    readers = (
        xarray.open_zarr,
        fastspec.open,
        lambda path: zarr.open(path, mode="r"),
        lambda path: zarr.open(f"{path}/spectra", mode="r"),
    )
    for reader in readers:
        try:
            reader(str(path))
        except OSError, ValueError, KeyError:
            continue
        return True
    return False


def watched(pixels, reads, *, fail_after=None, error=KeyboardInterrupt, **fields):
    """A raster that lists its reads, and can break off after some of them."""
    raster = array_raster(pixels)

    def read_window(rows, columns):
        if len(reads) == fail_after:
            raise error
        reads.append((rows, columns))
        return raster.read(rows, columns)

    return replace(raster, read=read_window, **fields)


def start(*arguments, **settings):
    command = [sys.executable, "-m", "fastspec", "reconstruct", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **settings)


def wait_for_tiles(path, tiles, is_running):
    while is_running() and not ((progress := progress_of(path)) and progress.done >= tiles):
        time.sleep(0.002)

"""Cells for each interface and format, on all cores."""

import shutil
import subprocess
import sys
import threading
from functools import partial

import dask.array
import numpy as np
import tifffile
import xarray
import zarr
from PIL import Image
from threadpoolctl import threadpool_limits

import fastspec
from benchmarks.compare import limits
from benchmarks.compare.cell import Cell
from benchmarks.compare.rivals import rival
from benchmarks.suite import material
from benchmarks.suite.pipelines import save_image
from fastspec.colour.encoding import srgb_to_linear
from fastspec.workflows.layout import CHUNK

PHOTO = 12_000_000
BLOCK = (512, 512, 3)
DECODED = srgb_to_linear(np.arange(256) / 255).astype(np.float32)


def _block_function(model):
    """Tuned NumPy for one block. Each thread has its own buffers."""
    own = threading.local()

    def predict(block, out=None):
        if not hasattr(own, "run"):
            own.run = rival(model)
        out = np.empty((*block.shape[:2], 31), np.float32) if out is None else out
        own.run(DECODED.take(block) if model.encoding == "srgb" else np.ascontiguousarray(block), out)
        return out

    return predict


def _lazy_cube(model, image):
    return image.map_blocks(
        _block_function(model), chunks=(*image.chunks[:2], (31,)), meta=np.empty((0, 0, 0), np.float32)
    )


def interfaces(wanted, _):
    """Root-polynomial 6 on a 12 Mpx photo in memory"""
    model, image = material.model("root-polynomial 6"), material.image(PHOTO)
    out = model.predict(image)
    lazy = dask.array.from_array(image, BLOCK, name=False)
    theirs = _block_function(model)
    labelled, pixels = xarray.DataArray(image, dims=("y", "x", "channel")), out[..., 0].size
    bounds = {"multiply-adds": limits.multiply_adds(out.size * 55), "filling": limits.filling(out)}

    def by_rows(target):
        limits.on_all_cores(
            lambda top: theirs(image[top : top + 64], target[top : top + 64]), range(0, len(image), 64)
        )

    cells = [
        Cell(
            "NumPy, into a buffer",
            pixels,
            lambda: model.predict(image, out=out),
            {"NumPy": lambda: by_rows(out)},
            bounds,
            out=out,
        ),
        Cell(
            "NumPy",
            pixels,
            lambda: model.predict(image),
            {"NumPy": lambda: by_rows(np.empty_like(out))},
            bounds,
        ),
        Cell(
            "xarray",
            pixels,
            lambda: model.predict(labelled),
            {"NumPy": lambda: by_rows(np.empty_like(out))},
            bounds,
        ),
        Cell(
            "Dask, then its maximum",
            pixels,
            lambda: model.predict(lazy).max().compute(),
            {"Dask": lambda: _lazy_cube(model, lazy).max().compute()},
            bounds,
        ),
    ]
    with threadpool_limits(1):
        yield from (cell for cell in cells if wanted(cell.name))


def _read_lazily(path):
    if path.suffix == ".zarr":
        return dask.array.from_zarr(path)
    pixels = tifffile.imread(path) if path.suffix == ".tif" else np.asarray(Image.open(path))
    return dask.array.from_array(pixels, BLOCK, name=False)


class _BandFirstFile:
    """A target for Dask that takes blocks of whole rows. Plain writes are far quicker than a memory map."""

    def __init__(self, path, shape):
        self.path, self.shape, self.start = path, shape, 0
        if path.suffix == ".tif":
            settings = {"bigtiff": True, "photometric": "minisblack", "returnoffset": True}
            self.start = tifffile.imwrite(path, shape=shape, dtype="f4", **settings)[0]
        path.touch()

    def __setitem__(self, window, values):
        with self.path.open("r+b", buffering=0) as file:
            for band, plane in enumerate(values):
                file.seek(self.start + 4 * (band * self.shape[1] + window[1].start) * self.shape[2])
                file.write(np.ascontiguousarray(plane))


def _with_dask(model, source, path, **storage):
    image = _read_lazily(source)
    cube = _lazy_cube(model, image if path.suffix == ".zarr" else image.rechunk((64, -1, -1))).transpose(
        2, 0, 1
    )
    path.parent.mkdir()
    if path.suffix == ".zarr":
        target = zarr.create_array(
            path, shape=cube.shape, dtype="f4", chunks=CHUNK, config={"write_empty_chunks": True}, **storage
        )
    else:
        target = _BandFirstFile(path, cube.shape)
    with threadpool_limits(1):
        dask.array.store(cube, target, lock=False)


def _start_afresh(folder, size):
    """Virtual machines hand idle memory back to their host. Touching it first spares whoever runs next."""
    shutil.rmtree(folder, ignore_errors=True)
    np.ones(size, np.uint8)


def files(wanted, folder):
    """From file to file"""
    scratch, same, shipped = folder / "out", {"compressors": None}, material.SHIPPED
    jobs = {
        "root-polynomial 6, 32 Mpx, Zarr to Zarr": (
            "root-polynomial 6",
            32e6,
            ".zarr",
            ".zarr",
            same,
            (3, None),
        ),
        "the same, against Zarr's default compression": (
            "root-polynomial 6",
            32e6,
            ".zarr",
            ".zarr",
            {},
            (6, None),
        ),
        "shipped model, Zarr to Zarr": (shipped, PHOTO, ".zarr", ".zarr", same, (None, 0.7)),
        "shipped model, TIFF to Zarr": (shipped, PHOTO, ".tif", ".zarr", same, (None, 0.7)),
        "shipped model, JPEG to Zarr": (shipped, PHOTO, ".jpg", ".zarr", same, (None, 0.7)),
        "shipped model, PNG to Zarr": (shipped, PHOTO, ".png", ".zarr", same, (None, 0.7)),
        "shipped model, Zarr to ENVI": (shipped, PHOTO, ".zarr", ".hdr", same, (1, None)),
        "shipped model, Zarr to TIFF": (shipped, PHOTO, ".zarr", ".tif", same, (1, None)),
    }
    for number, (name, (method, size, reads, writes, storage, targets)) in enumerate(jobs.items()):
        if wanted(name):
            model, image, cube = material.model(method), material.photograph(size), scratch / f"cube{writes}"
            source, pixels = save_image(folder / f"{number}{reads}", image), image[..., 0].size
            yield Cell(
                name,
                pixels,
                lambda: fastspec.reconstruct(source, cube, model, progress=False),  # noqa: B023
                {"Dask": lambda: _with_dask(model, source, cube, **storage)},  # noqa: B023
                {"plain files": limits.plain_files(scratch, 124 * pixels)},
                *targets,
                reset=partial(_start_afresh, scratch, 132 * pixels),
            )


def command(wanted, folder):
    """The command, with its kernels in the cache"""

    def python(*arguments):
        return lambda: subprocess.run(
            [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
        )

    imports = {"importing the stack": python("-c", "import numba, zarr, dask.array, xarray")}
    for name, size, target in ("a 1 Mpx JPEG", 1_000_000, 1 / 1.5), ("a 12 Mpx JPEG", PHOTO, None):
        if wanted(name):
            save_image(folder / "photo.jpg", material.photograph(size))
            ours = python("-m", "fastspec", "reconstruct", "photo.jpg", "cube.zarr")
            yield Cell(
                name,
                size,
                ours,
                imports,
                {},
                target,
                reset=lambda: shutil.rmtree(folder / "cube.zarr", ignore_errors=True),
            )

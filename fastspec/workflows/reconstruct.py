"""From an image, or a folder of them, to stored cubes."""

import os
from typing import Any

from numpy.typing import DTypeLike

from fastspec.errors import FastspecError
from fastspec.model.model import Model, as_model
from fastspec.tiles.runner import Runner
from fastspec.workflows.batch import BatchReport, reconstruct_batch
from fastspec.workflows.batch_files import is_batch
from fastspec.workflows.layout import Storage
from fastspec.workflows.model_recipe import Request, reconstruct_one
from fastspec.workflows.plan import Plan
from fastspec.workflows.report import Report


def reconstruct(
    src: Any,
    dst: str | os.PathLike[str],
    model: Model | str | os.PathLike[str] | None = None,
    *,
    guide: Any = None,
    wavelengths: Any = None,
    scale: float | None = None,
    bands: Any = None,
    camera: Any = None,
    light: Any = None,
    gains: Any = None,
    region: Any = None,
    error_map: bool = False,
    encoding: str | None = None,
    white_level: float | None = None,
    dtype: DTypeLike = "float32",
    largest: float | None = None,
    chunks: tuple[int, int, int] | None = None,
    compression: str | None = None,
    shards: tuple[int, int, int] | None = None,
    zarr_format: int | None = None,
    suffix: str | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool = True,
) -> Report | Plan | BatchReport:
    """Estimate the spectra of an image and store them, tile by tile.

    A job that was stopped goes on where it left off, and one that has finished returns at once.
    It runs on the current dask.distributed Client, if there is one.

    Args:
        src: A path, a URL, or a NumPy, Dask or xarray image. A folder, a glob or a list makes a batch.
        dst: A path or an s3:// URL, whose suffix picks the format. For a batch, a folder.
        model: A fitted model or its path. By default, the one that ships for sRGB.
        guide: A coarse cube of the same field, which takes the place of a model.
        wavelengths: Those of a guide that states none, or those to resample it to, in nm.
        scale: The guide's stored value that stands for 1, in place of what it declares.
        bands: The wavelengths to keep, in nm.
        camera: Store what this camera would see, in place of spectra.
        light: Relight reflectances by this light.
        gains: White-balance gains, for a model that needs them. By default they are measured.
        region: Rows and columns, such as `numpy.s_[100:200, 300:400]`.
        error_map: Also store each pixel's expected error, as `Model.predict_error` gives it. Zarr only.
        encoding: "linear" or "srgb", in place of what the source declares.
        white_level: The stored value of full scale.
        dtype: "float32", or "uint16" with a scale factor.
        largest: The top of uint16's range. By default 2 for reflectance, and else twice white or more.
        chunks: Bands, rows and columns of a chunk.
        compression: For Zarr, "zstd", "blosc" or "gzip".
        shards: Bands, rows and columns of a shard, a file that holds many chunks.
        zarr_format: 2 for older readers. By default 3.
        suffix: The format of a batch's cubes. By default ".zarr".
        overwrite: Replace a different cube on a local disk, once the new one is whole.
        dry_run: Return the plan, and write nothing.
        threads: By default, all cores.
        memory: The budget for pixels in one process, such as "2GB".
        progress: Show a bar, on a terminal.

    Raises:
        BatchError: After a batch has done all that it can, if any file failed. Its `report` lists them.
    """
    storage = Storage(dtype, largest, chunks, compression, shards, zarr_format)
    runner = Runner(threads, memory, progress)
    if guide is not None:
        from fastspec.workflows.guided.workflow import Guide, reconstruct_guided

        if model is not None or gains is not None or error_map:
            raise FastspecError(
                "a guide takes the place of a model: give no model, gains or error map with it"
            )
        if is_batch(src, dst, suffix):
            raise FastspecError("a guide belongs to one image: give one, and a destination such as cube.zarr")
        return reconstruct_guided(
            src, dst, Guide(guide, wavelengths, scale), storage, runner, readout=(bands, camera, light),
            region=region, encoding=encoding, white_level=white_level, overwrite=overwrite, dry_run=dry_run,
        )  # fmt: skip
    if wavelengths is not None or scale is not None:
        raise FastspecError("wavelengths and scale describe a guide: to choose what is stored, use bands")
    model = as_model(model)
    readout = model.readout(bands=bands, camera=camera, light=light)
    request = Request(
        model, readout, storage, gains, region, encoding, white_level, overwrite, dry_run, error_map
    )
    if is_batch(src, dst, suffix):
        return reconstruct_batch(request, src, os.fspath(dst), suffix or ".zarr", runner)
    return reconstruct_one(request, src, dst, runner)

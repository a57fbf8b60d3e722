"""The workflows, on all cores."""

import shutil
import tempfile
from pathlib import Path
from typing import ClassVar

import dask.array
import tifffile
import zarr
from PIL import Image

import fastspec

from . import material

QUIET = {"progress": False}


def save_image(path, pixels):
    """In the format that the suffix names, tiled where it can be."""
    if path.suffix == ".zarr":
        zarr.create_array(path, data=pixels, chunks=(512, 512, pixels.shape[2]), compressors=None)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, pixels, tile=(512, 512), photometric="rgb")
    else:
        Image.fromarray(pixels).save(path)
    return path


class Reconstruct:
    params: ClassVar = ["zarr zarr", "tif zarr", "png zarr", "jpg zarr", "zarr hdr", "zarr tif"]
    param_names: ClassVar = ["formats"]
    number, warmup_time = 1, 0

    def setup(self, formats):
        self.folder, (source, cube) = Path(tempfile.mkdtemp()), formats.split()
        self.source = save_image(self.folder / f"image.{source}", material.photograph(4_000_000))
        self.cube = self.folder / f"cube.{cube}"
        fastspec.reconstruct(self.source, self.folder / f"warm.{cube}", region=((0, 9), (0, 9)), **QUIET)

    def teardown(self, _):
        shutil.rmtree(self.folder)

    def time_reconstruct(self, _):
        fastspec.reconstruct(self.source, self.cube, **QUIET)

    peakmem_reconstruct = time_reconstruct


class Fit:
    params: ClassVar = ["root-polynomial 6", "root-polynomial 2, 3x3", "A+", "RBF", "mesh"]
    param_names: ClassVar = ["method"]
    number, repeat, warmup_time, timeout = 1, 2, 0, 300

    def setup(self, name):
        self.pairs = material.image(500_000), material.cube(500_000)
        fastspec.fit(
            material.METHODS[name],
            *(each[:9, :9] for each in self.pairs),
            wavelengths=material.WAVELENGTHS,
            **QUIET,
        )

    def time_fit(self, name):
        fastspec.fit(material.METHODS[name], *self.pairs, wavelengths=material.WAVELENGTHS, **QUIET)

    peakmem_fit = time_fit


class Workflows:
    params: ClassVar = [
        "evaluate",
        "simulate",
        "render",
        "white balance",
        "illuminant",
        "relight",
        "lazy cube",
        "guided",
    ]
    param_names: ClassVar = ["workflow"]

    def setup(self, name):
        rgb, cube, camera = material.image(1_000_000), material.cube(1_000_000), material.camera()
        model, grid = material.model("root-polynomial 3"), {"wavelengths": material.WAVELENGTHS}
        balancing, self.folder = material.model("linear", white_balance=True), Path(tempfile.mkdtemp())

        def guided():
            shutil.rmtree(self.folder / "cube.zarr", ignore_errors=True)
            fastspec.reconstruct(rgb, self.folder / "cube.zarr", guide=cube[1::3, 1::3], **grid, **QUIET)

        self.work = {
            "evaluate": lambda: fastspec.evaluate(model, rgb, cube, **QUIET),
            "simulate": lambda: fastspec.simulate(cube, camera, **grid),
            "render": lambda: fastspec.render(rgb, model=model, **QUIET),
            "white balance": lambda: balancing.predict(rgb, bands=[550]),
            "illuminant": lambda: fastspec.recover_illuminant(
                rgb, reflectances=cube, camera=camera, **grid, **QUIET
            ),
            "relight": lambda: model.predict(rgb, camera=camera, light="A"),
            "lazy cube": lambda: model.predict(dask.array.from_array(rgb, (512, 512, 3))).max().compute(),
            "guided": guided,
        }[name]
        self.work()

    def teardown(self, _):
        shutil.rmtree(self.folder)

    def time_workflow(self, _):
        self.work()

    peakmem_workflow = time_workflow

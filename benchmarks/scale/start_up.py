"""A 1 Mpx photo through the command should take at most 1.5x the time to import the stack."""

import subprocess
import sys
from functools import partial

from PIL import Image

from benchmarks.scale import rig
from benchmarks.scale.storage import photograph

if __name__ == "__main__":
    repeats = rig.options(__doc__, repeats=7).repeats
    with rig.scratch(2e8) as folder:
        Image.fromarray(photograph((1000, 1000))).save(folder / "photo.jpg")
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        command = [sys.executable, "-m", "fastspec", "reconstruct", "photo.jpg", "cube.zarr"]
        ours = rig.best_seconds(lambda: run(command), folder / "cube.zarr", repeats)
        imports = [sys.executable, "-c", "import numba, zarr, dask.array, xarray"]
        stack = rig.best_seconds(lambda: run(imports), repeats=repeats)
    print(f"the command {ours:.2f} s, the imports {stack:.2f} s: {ours / stack:.2f}x")

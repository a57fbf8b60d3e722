"""What a task costs the scheduler and the client, and so how many cores one scheduler can feed."""

import operator

from distributed import Client

import fastspec
from benchmarks.scale import rig
from fastspec.tiles.runner import Runner
from fastspec.workflows.plan import TILE_PIXELS

if __name__ == "__main__":
    given = rig.options(__doc__, tasks=3000, megapixels=16.0)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        runner, numbers = Runner(progress=False), range(given.tasks)
        task = (
            rig.best_seconds(lambda: sum(runner.map(operator.add, 0, numbers, description=""))) / given.tasks
        )
    print(f"an empty task takes {task * 1e3:.2f} ms, client, scheduler and worker together")
    with rig.scratch(given.megapixels * 1e6 * 140) as folder:
        source = rig.write_image(folder / "image.zarr", rig.square(given.megapixels))
        cube = folder / "cube.zarr"
        for method in (
            fastspec.Linear(),
            fastspec.RootPolynomial(6),
            fastspec.RootPolynomial(6, neighbourhood=3),
        ):
            model = rig.model_of(method)
            seconds = rig.best_seconds(
                lambda model=model: rig.reconstruct(source, cube, model, threads=1), cube
            )
            tile = seconds * TILE_PIXELS[1] / (given.megapixels * 1e6)
            print(f"{method}: {tile * 1e3:.0f} ms a tile, so a scheduler feeds {tile / task:.0f} cores")

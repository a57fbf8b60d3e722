"""Root-polynomial 6, stacked 3x3: two threads should give 1.7x one, and two processes 80% of two threads."""

from distributed import Client

import fastspec
from benchmarks.scale import rig

if __name__ == "__main__":
    size = rig.options(__doc__, megapixels=30.0).megapixels
    model = rig.model_of(fastspec.RootPolynomial(degree=6, neighbourhood=3))
    rig.warm_up(model)
    with rig.scratch(size * 1e6 * 140) as folder:
        source, cube = rig.write_image(folder / "image.zarr", rig.square(size)), folder / "cube.zarr"

        def seconds(**settings):
            return rig.best_seconds(lambda: rig.reconstruct(source, cube, model, **settings), cube)

        one, two = seconds(threads=1), seconds(threads=2)
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
            processes = seconds()
    print(f"Mpx/s: 1 thread {size / one:.1f}, 2 threads {size / two:.1f}, 2 processes {size / processes:.1f}")
    print(f"two threads are {one / two:.2f}x one; two processes reach {two / processes:.0%} of two threads")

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
            return rig.best_seconds(lambda: rig.reconstruct(source, cube, model, **settings), cube, repeats=1)

        with Client(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, set_as_default=False
        ) as client:

            def on_workers():
                with client.as_current():
                    return seconds()

            # In turns, so that all meet the same noise.
            rounds = [(seconds(threads=1), seconds(threads=2), on_workers()) for _ in range(4)]
    one, two, processes = map(min, zip(*rounds))
    print(f"Mpx/s: 1 thread {size / one:.1f}, 2 threads {size / two:.1f}, 2 processes {size / processes:.1f}")
    print(f"two threads are {one / two:.2f}x one; two processes reach {two / processes:.0%} of two threads")

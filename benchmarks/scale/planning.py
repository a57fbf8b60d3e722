"""Planning a 100 Gpx job should take under 5 s and 300 MB."""

from benchmarks.scale import rig
from fastspec.errors import FastspecError


def plan(source, cube, model):
    try:
        return str(rig.reconstruct(source, cube, model, dry_run=True))
    except FastspecError as error:  # The plan is complete by the time that it finds the disk too small.
        return str(error)


if __name__ == "__main__":
    size = rig.options(__doc__, megapixels=100_000.0).megapixels
    rig.warm_up(rig.model_of())
    with rig.scratch(0) as folder:
        rig.empty_image(folder / "image.zarr", rig.square(size))
        text, seconds, peak = rig.in_own_process(
            plan, folder / "image.zarr", folder / "cube.zarr", rig.model_of()
        )
    print(f"{text}\nplanned in {seconds:.1f} s and {peak * 2**20 / 1e6:.0f} MB")

"""Ten times the pixels should take at most 11x the time and 1.2x the memory.

Three bands are stored, so that both cubes fit the page cache. Beyond it, the disk sets the speed.
"""

from benchmarks.scale import rig

BANDS = [450, 550, 620]


def run(source, cube, model):
    rig.warm_up(model)
    return rig.best_seconds(lambda: rig.reconstruct(source, cube, model, threads=2, bands=BANDS), cube)


def measure(megapixels):
    with rig.scratch(megapixels * 1e6 * 15) as folder:
        source = rig.write_image(folder / "image.zarr", rig.square(megapixels))
        seconds, _, peak = rig.in_own_process(run, source, folder / "cube.zarr", model)
    print(f"{megapixels:g} Mpx: {seconds:.2f} s, {peak:.0f} MiB")
    return seconds, peak


if __name__ == "__main__":
    size = rig.options(__doc__, megapixels=20.0).megapixels
    model = rig.model_of(rig.fastspec.RootPolynomial(degree=6))
    rig.warm_up(model)
    small, large = measure(size), measure(10 * size)
    print(f"ten times the pixels: {large[0] / small[0]:.1f}x the time, {large[1] / small[1]:.2f}x the memory")

"""Zarr to Zarr on two threads: more than 2^31 pixels in two uint16 bands, and 200 Mpx in all 31."""

from benchmarks.scale import rig


def run(megapixels, bytes_per_pixel, **settings):
    shape, model = rig.square(megapixels), rig.model_of()
    rig.warm_up(model, **settings)
    with rig.scratch(megapixels * 1e6 * (3 + bytes_per_pixel)) as folder:
        source, cube = rig.write_image(folder / "image.zarr", shape), folder / "cube.zarr"
        report, seconds, peak = rig.in_own_process(
            rig.reconstruct, source, cube, model, threads=2, **settings
        )
        error = rig.worst_spot_error(cube)
    print(
        f"{report.pixels:,} px, {report.shape[2]} bands: {seconds:.0f} s, {peak:.0f} MiB, error {error:.1e}"
    )
    assert error < 5e-5, "the cube differs from the reference"


if __name__ == "__main__":
    sizes = rig.options(__doc__, few=2160.0, all=200.0)
    run(sizes.few, 4, bands=[450, 620], dtype="uint16")
    run(sizes.all, 128)

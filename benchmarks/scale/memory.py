"""Peak memory on two threads at default settings, with awkward sources. The target is under 1 GiB."""

import tifffile
from zarr.codecs import ZstdCodec

from benchmarks.scale import lazy_fit, rig
from fastspec.errors import FastspecError
from fastspec.tiles.grid import Grid


def write_tiff(path, shape, rows, **settings):
    strips = (rig.pixels_at(tile) for tile in Grid(shape, (64, shape[1])))
    pixels = tifffile.memmap(path.with_suffix(".flat.tif"), shape=(*shape, 3), dtype="u1")
    for number, strip in enumerate(strips):
        pixels[number * 64 :][:64] = strip
    tifffile.imwrite(path, pixels, rowsperstrip=rows, **settings)
    return path


def sources(megapixels):
    square, wide, zstd = rig.square(megapixels), (int(megapixels * 2), 500_000), ZstdCodec(level=1)
    return {
        "Zarr, 512 x 512 chunks": lambda to: rig.write_image(to / "i.zarr", square),
        "Zarr, misaligned 1000 x 777": lambda to: rig.write_image(to / "i.zarr", square, (1000, 777), zstd),
        "Zarr, 5000 x 5000 chunks": lambda to: rig.write_image(to / "i.zarr", square, (5000, 5000), zstd),
        "Zarr, one uncompressed chunk": lambda to: rig.write_image(to / "i.zarr", square, square),
        "TIFF, one-row strips 500,000 wide": lambda to: write_tiff(to / "i.tif", wide, 1, compression="zstd"),
        "TIFF, one uncompressed strip": lambda to: write_tiff(to / "i.tif", square, square[0]),
        "TIFF, one compressed strip": lambda to: write_tiff(
            to / "i.tif", square, square[0], compression="zstd"
        ),
    }


if __name__ == "__main__":
    size, model = rig.options(__doc__, megapixels=400.0).megapixels, rig.model_of()
    settings = {"threads": 2, "bands": [450, 620], "encoding": "linear"}
    rig.warm_up(model, **settings)
    for name, write in sources(size).items():
        with rig.scratch(size * 1e6 * 16) as folder:
            try:
                peak = rig.in_own_process(
                    rig.reconstruct, write(folder), folder / "c.zarr", model, **settings
                )[2]
            except FastspecError as error:
                print(f"{name}: refused: {error}")
            else:
                print(f"{name}: {peak:.0f} MiB, error {rig.worst_spot_error(folder / 'c.zarr'):.1e}")
    for work in (lazy_fit.fit, lazy_fit.evaluate):
        print(f"{work.__name__}, {size / 10:g} Mpx: {rig.in_own_process(work, size / 10)[2]:.0f} MiB")

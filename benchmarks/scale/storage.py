"""Choices of storage: the time to write a cube, to read one band, and to read one spectrum."""

import numpy as np
import zarr
from matplotlib import cbook
from PIL import Image

from benchmarks.scale import rig

CHOICES = [
    *({"chunks": (bands, side, side)} for side in (128, 256, 512) for bands in (1, 8, 31)),
    {"chunks": (4, 256, 256)},
    {"chunks": (8, 128, 256)},
    {"dtype": "uint16"},
    {"compression": "zstd"},
    {"compression": "blosc"},
    {"compression": "blosc", "dtype": "uint16"},
    {"shards": (32, 512, 512)},
]


def photograph(shape):
    """A real one, repeated, since noise would not compress."""
    pixels = np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg")))
    return np.pad(pixels, [*((0, side) for side in shape), (0, 0)], "symmetric")[: shape[0], : shape[1]]


def measure(source, cube, size, choice):
    write = rig.best_seconds(lambda: rig.reconstruct(source, cube, None, **choice), cube)
    stored = sum(path.stat().st_size for path in cube.rglob("*") if path.is_file())
    spectra = zarr.open_array(cube / "spectra", mode="r")
    spots = np.random.default_rng(0).integers(0, spectra.shape[1], (20, 2))
    band = rig.best_seconds(lambda: spectra[15])
    spectrum = rig.best_seconds(lambda: [spectra[:, row, column] for row, column in spots]) / len(spots)
    return f"{size / write:.1f} | {band * 1e3:.0f} | {spectrum * 1e3:.1f} | {stored / size / 1e6:.0f}"


if __name__ == "__main__":
    size = rig.options(__doc__, megapixels=16.8).megapixels
    print(
        "| Storage | Write, Mpx/s | One band, ms | One spectrum, ms | Bytes a pixel |\n|---|---|---|---|---|"
    )
    with rig.scratch(size * 2e8) as folder:
        shape = tuple(max(512, side - side % 512) for side in rig.square(size))
        rig.empty_image(folder / "image.zarr", shape)[:] = photograph(shape)
        for choice in CHOICES:
            figures = measure(folder / "image.zarr", folder / "cube.zarr", shape[0] * shape[1] / 1e6, choice)
            print(
                f"| {', '.join(f'{name}={value}' for name, value in choice.items())} | {figures} |",
                flush=True,
            )

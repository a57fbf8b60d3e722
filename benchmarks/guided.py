"""Guided reconstruction: its errors, what faults in the pair cost, and its speed beside a mesh's.

Run: python -m benchmarks.guided FOLDER_OF_CUBES [--speed]

Cubes are uint16 .npy files of (y, x, 31), from 400 to 700 nm. The image is the cube seen by the CIE 1964
observer, and the guide is the cube averaged over squares. Pixels count where every band exceeds 0.001.
Settings were chosen on the odd scenes, in the order of their names.
"""

import shutil
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import zarr
from scipy import ndimage

import fastspec
from fastspec.colour.cameras import camera_response
from fastspec.colour.encoding import linear_to_srgb
from fastspec.metrics import summarise

WAVELENGTHS = np.arange(400, 701, 10.0)
OBSERVER = camera_response("cie1964", WAVELENGTHS)
RATIO = 8


def shrink(cube, ratio=RATIO):
    return cube.reshape(len(cube) // ratio, ratio, -1, ratio, cube.shape[2]).mean((1, 3))


def whole_cells(cube, ratio):
    return cube[: len(cube) // ratio * ratio, : cube.shape[1] // ratio * ratio]


def noisy(values, seed):
    """White noise at 1% of the root mean square, which is 40 dB."""
    return values + np.random.default_rng(seed).normal(0, 0.01 * np.sqrt(np.mean(values**2)), values.shape)


def moved(cube, down, right):
    return ndimage.shift(cube, (down, right, 0), order=0, mode="nearest")


def same(values):
    return values


def faults(ratio=RATIO, image=same, field=same, guide=same):
    """From a cube to the truth, the image and the guide."""

    def make(cube):
        cube = whole_cells(cube, ratio)
        return cube, image(cube @ OBSERVER), guide(shrink(field(cube), ratio))

    return make


def half_shifted_strips(cube):
    """Half a guide pixel one way in the upper half and the other way in the lower, which no shift undoes."""
    middle = len(cube) // 2
    return np.vstack([moved(cube, 0, RATIO // 2)[:middle], moved(cube, 0, -RATIO // 2)[middle:]])


CASES = {
    "8x coarser": faults(),
    "4x coarser": faults(4),
    "16x coarser": faults(16),
    "8x, 1% noise in the guide": faults(guide=lambda values: noisy(values, 0)),
    "8x, 1% noise in the image": faults(image=lambda values: noisy(values, 1)),
    "8x, 1% noise in both": faults(
        image=lambda values: noisy(values, 1), guide=lambda values: noisy(values, 0)
    ),
    "8x, shifted by half a guide pixel": faults(field=lambda cube: moved(cube, 0, RATIO // 2)),
    "8x, shifted by half each way": faults(field=lambda cube: moved(cube, RATIO // 2, RATIO // 2)),
    "8x, its halves shifted in opposite ways": faults(field=half_shifted_strips),
    "8x, blurred by a Gaussian of 3 pixels": faults(
        field=lambda cube: ndimage.gaussian_filter(cube, (3, 3, 0))
    ),
}


def errors(truth, image, guide, folder):
    """MRAE and angle, or NaN if the pair is refused."""
    path = folder / "cube.zarr"
    try:
        fastspec.reconstruct(
            image, path, guide=guide, wavelengths=WAVELENGTHS, overwrite=True, progress=False
        )
    except fastspec.FastspecError:
        return np.nan, np.nan
    counted = (truth > 1e-3).all(-1)
    scores = summarise(truth[counted], fastspec.open(path).values.transpose(1, 2, 0)[counted])
    return scores["mrae"], scores["angle"]


def print_accuracy(cubes, folder):
    print("| Guide | MRAE | Angle | MRAE, even scenes | Angle, even scenes | Refused |\n" + "|---" * 6 + "|")
    for name, make in CASES.items():
        scores = np.array([errors(*make(cube), folder) for cube in cubes])
        (mrae, angle), (even_mrae, even_angle) = np.nanmean(scores, 0), np.nanmean(scores[1::2], 0)
        refused = np.isnan(scores[:, 0]).sum()
        print(f"| {name} | {mrae:.3f} | {angle:.1f}° | {even_mrae:.3f} | {even_angle:.1f}° | {refused} |")


def print_speed(cube, folder, side):
    """An 8-bit image and its guide, both Zarr, into a Zarr cube. The best of five runs each, in turns."""
    cube = whole_cells(cube, RATIO)
    light = cube @ OBSERVER
    codes = (255 * linear_to_srgb(light / light.max())).round().astype(np.uint8)
    model = fastspec.fit(
        fastspec.Mesh(), codes, cube, wavelengths=WAVELENGTHS, encoding="srgb", progress=False
    )
    for name, values, length in ("image", codes, side), ("guide", shrink(cube).astype("f4"), side // RATIO):
        padding = [(0, max(length - have, 0)) for have in values.shape[:2]]
        values = np.pad(values, [*padding, (0, 0)], "symmetric")[:length, :length]
        chunks = 256, 256, values.shape[2]
        zarr.create_array(str(folder / f"{name}.zarr"), data=values, chunks=chunks, compressors=None)
    ways = {"mesh": {"model": model}, "guided": {"guide": folder / "guide.zarr", "wavelengths": WAVELENGTHS}}
    best = dict.fromkeys(ways, np.inf)
    for name in [*ways] * 5:
        began = time.perf_counter()
        fastspec.reconstruct(folder / "image.zarr", folder / "timed.zarr", progress=False, **ways[name])
        best[name] = min(best[name], time.perf_counter() - began)
        shutil.rmtree(folder / "timed.zarr")
    for name, seconds in best.items():
        print(f"{name}: {1e9 * seconds / side**2:.1f} ns a pixel")
    print(f"guided runs at {best['mesh'] / best['guided']:.2f} of the mesh's speed")


@click.command(help=__doc__)
@click.argument("scenes", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--speed", is_flag=True, help="Time it, in place of scoring it.")
@click.option("--side", default=4096, show_default=True, help="Of the image that is timed.")
def main(scenes, speed, side):
    cubes = [np.load(path) / 65535 for path in sorted(scenes.glob("*.npy"))]
    with tempfile.TemporaryDirectory() as folder:
        if speed:
            print_speed(cubes[0], Path(folder), side // RATIO * RATIO)
        else:
            print_accuracy(cubes, Path(folder))


if __name__ == "__main__":
    main()

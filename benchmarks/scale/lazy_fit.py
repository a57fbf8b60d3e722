"""A fit over a gigapixel of pairs that Dask makes as they are needed, on two threads."""

import dask.array
import numpy as np

import fastspec
from benchmarks.scale import rig
from fastspec.tiles.grid import Tile


def block_of_image(block_info):
    rows, columns, _ = (slice(*span) for span in block_info[None]["array-location"])
    return rig.pixels_at(Tile(rows, columns)) / np.float32(255)


def lazy_pairs(megapixels):
    chunks = dask.array.core.normalize_chunks((512, 512, 3), (*rig.square(megapixels), 3))
    rgb = dask.array.map_blocks(block_of_image, chunks=chunks, meta=np.empty((0, 0, 0), np.float32))
    basis = rig.BASIS.astype(np.float32)
    spectra = rgb.map_blocks(lambda block: block @ basis, chunks=(*chunks[:2], (31,)), dtype=np.float32)
    return rgb, spectra


def fit(megapixels):
    settings = {"wavelengths": rig.WAVELENGTHS, "threads": 2, "progress": False}
    return fastspec.fit(fastspec.Linear(), *lazy_pairs(megapixels), **settings)


def evaluate(megapixels):
    settings = {"wavelengths": rig.WAVELENGTHS, "threads": 2, "progress": False}
    fastspec.evaluate(rig.model_of(), *lazy_pairs(megapixels), **settings)


if __name__ == "__main__":
    size = rig.options(__doc__, megapixels=1001.0).megapixels
    model, seconds, peak = rig.in_own_process(fit, size)
    error = np.abs(model.predict(np.eye(3)) - rig.BASIS).max()
    print(
        f"fit over {size:,.0f} Mpx: {seconds:.0f} s, {peak:.0f} MiB, weights within {error:.1e} of the truth"
    )
    assert error < 1e-3, "the fit did not find the true weights"

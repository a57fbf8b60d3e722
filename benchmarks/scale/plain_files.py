"""The shipped model, file to Zarr, should reach 70% of the speed of writing the same bytes to plain files."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from dask.system import CPU_COUNT

from benchmarks.scale import rig


def write_plain(folder, count, data):
    folder.mkdir()
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        list(pool.map(lambda number: (folder / str(number)).write_bytes(data), range(count)))


if __name__ == "__main__":
    size = rig.options(__doc__, megapixels=32.0).megapixels
    rig.warm_up(None)
    with rig.scratch(size * 1.5e8) as folder:
        source, out = rig.write_image(folder / "image.zarr", rig.square(size)), folder / "out.zarr"
        ours = rig.best_seconds(lambda: rig.reconstruct(source, out, None), out)
        sizes = [path.stat().st_size for path in (out / "spectra/c").rglob("*") if path.is_file()]
        data = np.random.default_rng(0).bytes(sizes[0])
        plain = rig.best_seconds(lambda: write_plain(out, len(sizes), data), out)
    print(f"reconstruct {size / ours:.1f} Mpx/s, plain files {size / plain:.1f} Mpx/s: {plain / ours:.0%}")

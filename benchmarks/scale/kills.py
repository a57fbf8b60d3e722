"""SIGKILL at random moments of a job, each resumed: no wrong value, and no unfinished cube that opens."""

import multiprocessing
import shutil
import time
from collections import Counter

import numpy as np
import xarray
import zarr

from benchmarks.scale import rig
from fastspec.io.site import progress_of

OLD = {"bands": [500]}
NEW = {"bands": [450, 550, 620], "chunks": (2, 128, 128), "threads": 2, "overwrite": True}


def start(*arguments):
    """Forked, so that the job begins at once, with its kernels compiled."""
    process = multiprocessing.get_context("fork").Process(target=rig.reconstruct, args=arguments, kwargs=NEW)
    process.start()
    return process


def what_opens(cube):
    """The values that each of the usual readers finds."""
    found = []
    for read in (
        lambda: xarray.open_zarr(cube).spectra.values,
        lambda: zarr.open(cube / "spectra", mode="r")[:],
    ):
        try:
            found.append(read())
        except OSError, ValueError:
            continue
    return found


def kill_and_resume(folder, model, delay, whole, replacing):
    source, cube = folder / "image.zarr", folder / "cube.zarr"
    shutil.rmtree(cube, ignore_errors=True)
    if replacing:
        shutil.copytree(folder / "old.zarr", cube)
    process = start(source, cube, model)
    time.sleep(delay)
    process.kill()
    process.join()
    for values in what_opens(cube):
        assert any(np.array_equal(values, each) for each in whole), "an unfinished cube opened"
    progress = progress_of(cube)
    report = rig.reconstruct(source, cube, model, **NEW)
    assert progress is None or report.tiles_skipped >= progress.done, "a stored tile was done again"
    assert [np.array_equal(values, whole[0]) for values in what_opens(cube)] == [True, True], "a wrong value"
    assert not [*folder.glob("*.partial"), *folder.glob(".*"), *cube.glob(".*")], "something was left behind"
    return "unfinished" if report.tiles_done else "whole"


if __name__ == "__main__":
    given, model = rig.options(__doc__, kills=100, megapixels=4.0, seed=0), rig.model_of()
    with rig.scratch(given.megapixels * 1e8) as folder:
        source = rig.write_image(folder / "image.zarr", rig.square(given.megapixels))
        rig.reconstruct(source, folder / "old.zarr", model, **OLD)
        unbroken = folder / "unbroken.zarr"
        duration = rig.best_seconds(lambda: rig.reconstruct(source, unbroken, model, **NEW), unbroken)
        whole = [what_opens(unbroken)[0], what_opens(folder / "old.zarr")[0]]
        delays, found = np.random.default_rng(given.seed), Counter()
        while found["unfinished"] < given.kills:  # Every other job replaces an older cube.
            found[
                kill_and_resume(folder, model, delays.uniform(0, 1.3 * duration), whole, found.total() % 2)
            ] += 1
    print(
        f"{found.total()} kills, {found['unfinished']} with tiles still to do: each resumed to the right cube"
    )

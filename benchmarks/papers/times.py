"""Nguyen, Prasad and Brown 2014, table 1: the time to reconstruct one image. Run it on an idle machine."""

import timeit
from functools import partial

import numpy as np

import fastspec
from benchmarks.papers.nguyen import Models
from benchmarks.papers.study import WAVELENGTHS, Study, whole

SIZE = 1312, 1924
PAPER_SECONDS = {"PCA": "1.14", "Weighted PCA": "144.30", "Delaunay": "23.14", "RBF": "8.56"}


def run(study: Study, models: Models, light: str, size: tuple[int, int]) -> None:
    """Time the first camera's models on a test scene, mirrored or cropped to `size`."""
    camera = next(iter(models))
    scene = fastspec.simulate(whole(study.testing[0]), camera, light, wavelengths=WAVELENGTHS, scale=1)
    scene = scene[: size[0], : size[1]]
    image = np.pad(scene, [(0, size[0] - scene.shape[0]), (0, size[1] - scene.shape[1]), (0, 0)], "symmetric")
    out, rows = np.zeros((*size, len(WAVELENGTHS)), np.float32), []
    for name, model in models[camera].items():
        calls = (partial(model.predict, image, out=out, threads=threads) for threads in (1, None))
        seconds = [min(timeit.repeat(call, number=1, repeat=5)) for call in calls]
        rows.append([name, PAPER_SECONDS.get(name, ""), *(f"{each:.3f}" for each in seconds)])
    title = f"Seconds for a {size[0]} x {size[1]} image, the least of five runs."
    study.table("nguyen-table-1", title, ["Method", "The paper", "One core", "All cores"], rows)

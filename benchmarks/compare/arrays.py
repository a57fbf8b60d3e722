"""Cells for `predict` on arrays, on one core."""

import numpy as np

from benchmarks.compare import limits
from benchmarks.compare.cell import Cell
from benchmarks.compare.libraries import library_rivals
from benchmarks.compare.rivals import rival
from benchmarks.suite import material

PIXELS = 2_000_000
SEARCHING = ("A+", "A+, 3x3", "A++", "sparse coding", "Delaunay")


def _targets(name):
    if name in ("linear", "root-polynomial 2", "PCA"):
        return None, 0.9
    if name in SEARCHING or name == "weighted PCA":
        return 25 if name == "A+" else 1 if name == "A++" else 2, None
    if name.endswith("3x3"):
        return 2.5, 0.85
    if name in ("mesh", material.SHIPPED, material.PHYSICAL):
        return 1, None
    return 4, 0.8


def predicting(name, model, image, targets=(1, None), libraries=True):
    out, theirs, program = model.predict(image), rival(model), model.program
    rivals = {"NumPy": lambda: theirs(image, out), **(library_rivals(model, image) if libraries else {})}
    pixels, depth = out[..., 0].size, program.depth or len(program.weights)
    bounds = {"multiply-adds": limits.multiply_adds(out.size * depth), "filling": limits.filling(out)}
    return Cell(
        name,
        pixels,
        lambda: model.predict(image, out=out, threads=1),
        rivals,
        bounds if pixels > 10**4 else {},
        *targets,
        out=out,
    )


def methods(wanted, _):
    """Every method"""
    for name in filter(wanted, material.MODELS):
        image = material.image(PIXELS // 4 if name in SEARCHING else PIXELS)
        yield predicting(name, material.model(name), image, _targets(name))


def inputs(wanted, _):
    """Root-polynomial 3, changing one thing at a time"""

    def integers(dtype):
        return (material.image(PIXELS).clip(0, 1) * np.iinfo(dtype).max).astype(dtype)

    changes = {
        "1 pixel": lambda: (material.image(1), {}),
        "1,000 pixels": lambda: (material.image(1000), {}),
        "12 Mpx": lambda: (material.image(12_000_000), {}),
        "200 Mpx, 3 bands": lambda: (material.image(200_000_000), {"bands": 3}),
        "uint8": lambda: (integers(np.uint8), {}),
        "uint16": lambda: (integers(np.uint16), {}),
        "6 channels": lambda: (material.image(PIXELS, 6), {"channels": 6}),
        "3 bands": lambda: (material.image(PIXELS), {"bands": 3}),
        "61 bands": lambda: (material.image(PIXELS), {"bands": 61}),
        "noise": lambda: (np.random.default_rng(0).random((*material.shape_of(PIXELS), 3), np.float32), {}),
    }
    for name in filter(wanted, changes):
        image, options = changes[name]()
        yield predicting(
            name,
            material.model("root-polynomial 3", **options),
            image,
            libraries=image.dtype.kind == "f" and image.size < 10**8,
        )
    if wanted(name := "very dark, polynomial 6"):
        yield predicting(name, material.model("polynomial 6"), material.image(PIXELS) * np.float32(1e-6))
    for method in filter(lambda method: wanted(f"noise, {method}"), ("A+", "mesh")):
        yield predicting(f"noise, {method}", material.model(method), changes["noise"]()[0][::2, ::2].copy())

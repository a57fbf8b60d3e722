"""Nguyen, Prasad and Brown 2014: reflectance under seen and unseen lights; tables 2 to 4 and figure 5."""

from typing import Any

import numpy as np

import fastspec
from benchmarks.papers.study import BACKGROUND, WAVELENGTHS, Study, panels, short
from fastspec.colour.reflectances import colorchecker, colorchecker_table

BALANCED = "RBF"
METHODS = {
    "PCA": (fastspec.PCA(), False),
    "Weighted PCA": (fastspec.WeightedPCA(), False),
    "Delaunay": (fastspec.Delaunay(), False),
    "RBF, no white balance": (fastspec.RBF(), False),
    BALANCED: (fastspec.RBF(), True),
}
"""Each method, and whether it takes white balance."""
PATCHES = 0, 1, 2, 3, 12, 13, 14, 15
"""The paper does not name its eight. These are skin, sky, foliage and the primaries."""

Models = dict[str, dict[str, Any]]
"""By camera, then by method."""


def train(study: Study, cameras: list[str], lights: list[str]) -> Models:
    """Each method, fitted on the training scenes under all the lights at once."""
    options = {"light": lights, "scale": 1, "physical": False}
    return {
        camera: {
            name: fastspec.fit(method, None, study.training, camera=camera, white_balance=balance, **options)
            for name, (method, balance) in METHODS.items()
        }
        for camera in cameras
    }


def reflectance_table(study: Study, models: Models, lights: list[str], name: str, title: str) -> None:
    options = {"light": lights, "scale": 1, "floor": BACKGROUND, "colour_difference": False}
    rows: dict[str, list[str]] = {}
    for camera, fitted in models.items():
        for method, model in fitted.items():
            result = fastspec.evaluate(model, None, study.testing, camera=camera, **options)
            rows.setdefault(method, [method]).extend([f"{result.gfc:.4f}", f"{result.rmse:.4f}"])
    header = ["Method", *(f"{short(camera)} {metric}" for camera in models for metric in ("GFC", "RMSE"))]
    study.table(name, title, header, rows.values())


def chart(study: Study, models: Models, light: str) -> None:
    """Table 4 and figure 5, for the first camera. The picture is of the 24 patches and nothing else."""
    camera, fitted = next(iter(models.items()))
    truth = colorchecker(WAVELENGTHS)
    names = colorchecker_table().names
    image = fastspec.simulate(truth.reshape(4, 6, -1), camera, light, wavelengths=WAVELENGTHS)
    estimates = {method: model.predict(image).reshape(truth.shape) for method, model in fitted.items()}
    rows = []
    for method, estimate in estimates.items():
        errors = np.sqrt(np.square(estimate - truth).mean(1))
        rows.append([method, *(f"{error:.4f}" for error in [*errors[list(PATCHES)], errors.mean()])])
    title = f"RMSE of ColorChecker patches, for {short(camera)} under {short(light)}."
    study.table("nguyen-table-4", title, ["Method", *(names[patch] for patch in PATCHES), "all 24"], rows)

    figure, axes = panels(2, 4, 2.7, 2.3, sharex=True, sharey=True)
    for ax, patch in zip(axes.flat, PATCHES):
        ax.plot(WAVELENGTHS, truth[patch], "k", linewidth=2.5, label="true")
        for method, estimate in estimates.items():
            ax.plot(WAVELENGTHS, estimate[patch], linewidth=1.2, label=method)
        ax.set_title(names[patch])
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.supxlabel("wavelength (nm)")
    figure.supylabel("reflectance")
    study.figure("nguyen-figure-5", figure)

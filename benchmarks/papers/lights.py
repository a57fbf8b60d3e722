"""Nguyen, Prasad and Brown 2014: recovered lights and relighting, in table 5 and figures 6 and 7."""

from typing import Any

import numpy as np

import fastspec
from benchmarks.papers.nguyen import BALANCED, Models
from benchmarks.papers.study import BACKGROUND, WAVELENGTHS, Study, panels, picture, short, whole
from fastspec.colour.cameras import camera_response
from fastspec.colour.lights import light_spectrum
from fastspec.metrics import compare, summarise


def _photograph(cube: np.ndarray, camera: str, light: str) -> np.ndarray:
    return fastspec.simulate(cube, camera, light, wavelengths=WAVELENGTHS, scale=1)


def _recover(image: np.ndarray, camera: str, **source: Any) -> np.ndarray:
    return fastspec.recover_illuminant(image, camera=camera, progress=False, **source).values


def recovery(study: Study, models: Models, seen: list[str], unseen: list[str]) -> None:
    """Each light, recovered from each test scene by the first camera."""
    camera, lights = next(iter(models)), [*seen, *unseen]
    found: dict[str, list[list[np.ndarray]]] = {light: [] for light in lights}
    for cube in map(whole, study.testing):
        sources = [{"reflectances": cube, "wavelengths": WAVELENGTHS}, {"model": models[camera][BALANCED]}]
        for light in lights:
            found[light].append(
                [_recover(_photograph(cube, camera, light), camera, **each) for each in sources]
            )
    rows = []
    for light, scenes in found.items():
        truth = light_spectrum(light, WAVELENGTHS)
        fits = np.array([[summarise(truth, estimate)["gfc"] for estimate in pair] for pair in scenes]).T
        rows.append(
            [
                short(light),
                "yes" if light in seen else "no",
                *(f"{f.mean():.4f} ({f.min():.4f})" for f in fits),
            ]
        )
    header = ["Light", "In training", "From true reflectances", "From estimated ones"]
    study.table(
        "nguyen-lights",
        f"GFC of recovered lights for {short(camera)}: mean (least) over scenes.",
        header,
        rows,
    )
    _draw_lights(study, {light: found[light][0] for light in [*_three_of(seen), *_three_of(unseen)]})


def _three_of(lights: list[str]) -> list[str]:
    return [lights[0], lights[len(lights) // 2], lights[-1]]


def _draw_lights(study: Study, found: dict[str, list[np.ndarray]]) -> None:
    figure, axes = panels(2, 3, 3, 2.3, sharex=True)
    for ax, (light, estimates) in zip(axes.flat, found.items()):
        curves = zip([light_spectrum(light, WAVELENGTHS), *estimates], ["k", "C1--", "C0"])
        for (power, style), label in zip(curves, ["true", "from true reflectances", "from estimated ones"]):
            ax.plot(WAVELENGTHS, power / power.mean(), style, label=label)
        ax.set(title=short(light), ylim=(0, None))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("wavelength (nm)")
    figure.supylabel("power over its mean")
    study.figure("nguyen-figure-6", figure)


def colour_table(study: Study, models: Models, lights: list[str]) -> None:
    """Table 5: estimated reflectances under the recovered light, against the image that they came from."""
    rows = []
    for camera, fitted in models.items():
        model, unlit, errors = fitted[BALANCED], camera_response(camera, WAVELENGTHS), []
        for cube in map(whole, study.testing):
            counted = (cube > BACKGROUND).all(-1)
            for image in (_photograph(cube, camera, light) for light in lights):
                again = model.predict(image, camera=unlit, light=_recover(image, camera, model=model))
                means = compare(image[counted], again[counted]).means()
                errors.append([means["gfc"], means["rmse"]])
        rows.append([short(camera), *(f"{mean:.4f}" for mean in np.mean(errors, 0))])
    study.table(
        "nguyen-table-5", "The input's RGB against its reconstruction.", ["Camera", "GFC", "RMSE"], rows
    )


def relighting(study: Study, models: Models, source: str, target: str) -> None:
    """Figure 7: test scenes taken under one light, and shown under another."""
    camera, cubes = next(iter(models)), study.testing[:2]
    figure, axes = panels(len(cubes), 3, 3, 3, subplot_kw={"xticks": [], "yticks": []})
    for row, cube in zip(axes, map(whole, cubes)):
        estimate = models[camera][BALANCED].predict(_photograph(cube, camera, source))
        for ax, spectra, light in zip(row, (cube, estimate, cube), (source, target, target)):
            ax.imshow(picture(spectra, light))
    for ax, title in zip(axes[0], (f"taken under {short(source)}", f"relit by {short(target)}", "truth")):
        ax.set_title(title)
    study.figure("nguyen-figure-7", figure)

"""Cross-validation by scene: neighbouring pixels are near copies, so only whole scenes can be held out."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.methods.method import Method
from fastspec.workflows.evaluate import evaluate
from fastspec.workflows.evaluation import Evaluation, ImageScore
from fastspec.workflows.fit import fit
from fastspec.workflows.scenes import pair_scenes


def cross_validate(
    method: Method,
    rgb: Any = None,
    spectra: Any = None,
    folds: int = 2,
    *,
    wavelengths: Any = None,
    scale: float | None = None,
    encoding: str | None = None,
    white_level: float | None = None,
    camera: Any = None,
    light: Any = None,
    exposures: Any = 1,
    floor: float | None = None,
    colour_difference: bool = True,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool = True,
    **fitting: Any,
) -> Evaluation:
    """Score each scene with a model that was fitted on the other folds. Scene i is in fold i % folds.

    A cube that is seen under several lights is one scene. Pixels at or below the `floor` are neither
    fitted nor scored. Other options are those of `fit` and `evaluate`.
    """
    reading: dict[str, Any] = {
        "encoding": encoding,
        "white_level": white_level,
        "camera": camera,
        "light": light,
    }
    scenes = pair_scenes(rgb, spectra, wavelengths=wavelengths, scale=scale, **reading)
    cubes = list(dict.fromkeys(scene.cube for scene in scenes))
    groups = [[scene for scene in scenes if scene.cube is cube] for cube in cubes]
    if not isinstance(folds, Integral) or not 2 <= folds <= len(groups):
        raise FastspecError(
            f"cannot make {folds!r} folds of {len(groups)} scene{'s' * (len(groups) > 1)}: give a list or a "
            "folder of scenes, and from 2 folds to one for each scene"
        )
    if np.ndim(fitting.get("gains")) > 1:
        raise FastspecError(
            "cross-validation takes one row of gains for all scenes, or measures each scene's"
        )
    common: dict[str, Any] = {"scale": 1, "threads": threads, "memory": memory, "progress": progress}
    scoring = {"exposures": exposures, "floor": floor, "colour_difference": colour_difference, **common}
    scores: dict[int, list[ImageScore]] = {}
    for fold in range(folds):
        training = [group for number, group in enumerate(groups) if number % folds != fold]
        images = [scene.image for group in training for scene in group]
        cubes = [cube for group in training for cube in [_above(group[0].cube, floor)] * len(group)]
        model = fit(method, images, cubes, camera=camera, light=light, **common, **fitting)
        for number in range(fold, len(groups), folds):
            scores[number] = [
                replace(score, name=scene.name)
                for scene in groups[number]
                for score in evaluate(
                    model, scene.image, scene.cube, gains=fitting.get("gains"), **scoring
                ).scores
            ]
    return Evaluation(tuple(score for number in sorted(scores) for score in scores[number]))


@dataclass(frozen=True, eq=False)
class _Above:
    source: Raster
    floor: float

    def __call__(self, rows: slice, columns: slice) -> np.ndarray:
        spectra = self.source.read(rows, columns)
        return np.where(spectra.min(-1, keepdims=True) > np.float32(self.floor), spectra, np.float32("nan"))


def _above(cube: Raster, floor: float | None) -> Raster:
    """The cube with no data wherever a band is at or below the floor."""
    return cube if floor is None else replace(cube, read=_Above(cube, floor))

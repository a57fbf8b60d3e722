"""The trained networks' rows of Lin and Finlayson's table. This needs no PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastspec
from fastspec.io.raster import Raster
from fastspec.workflows.evaluation import Evaluation

LABELS = {
    "hscnn-d": "HSCNN-D (reduced)",
    "hscnn-r": "HSCNN-R (reduced)",
    "hscnn-r-exposures": "HSCNN-R (reduced, random exposures)",
    "hscnn-r-no-biases": "HSCNN-R (reduced, no biases)",
}


def held_out(folder: str, cubes: Sequence[Raster], **options: Any) -> dict[str, Evaluation]:
    """For each network in the folder, every scene's score by the copy that was not trained on it."""
    results = {}
    for name, label in LABELS.items():
        paths = [Path(folder, f"{name}-{fold}.onnx") for fold in (0, 1)]
        if any(path.exists() for path in paths):
            folds = [
                fastspec.evaluate(fastspec.Network(path), None, cubes[fold::2], **options)
                for fold, path in enumerate(paths)
            ]
            results[label] = Evaluation(folds[0].scores + folds[1].scores)
    if not results:
        raise fastspec.FastspecError(f"{folder} holds no networks: run benchmarks.networks.train first")
    return results

"""Estimate spectral cubes from RGB images.

Names are imported on first use, so that `import fastspec` costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "APlus": "methods.a_plus",
    "APlusPlus": "methods.a_plus_plus",
    "Delaunay": "methods.delaunay",
    "FastspecError": "errors",
    "Linear": "methods.regression",
    "Mesh": "methods.mesh",
    "Model": "model.model",
    "Network": "model.network",
    "PCA": "methods.pca",
    "Polynomial": "methods.regression",
    "RBF": "methods.rbf",
    "RootPolynomial": "methods.regression",
    "SparseCoding": "methods.sparse_coding",
    "WeightedPCA": "methods.weighted_pca",
    "calibrate": "workflows.calibrate",
    "cross_validate": "workflows.cross_validate",
    "describe": "workflows.describe",
    "evaluate": "workflows.evaluate",
    "fit": "workflows.fit",
    "load": "model.model",
    "open": "workflows.open",
    "read_chart": "workflows.chart",
    "reconstruct": "workflows.reconstruct",
    "recover_illuminant": "workflows.illuminant",
    "reflectance": "workflows.reflectance",
    "render": "workflows.render",
    "simulate": "workflows.simulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("fastspec.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastspec' has no attribute {name!r}")
    return getattr(import_module(f"fastspec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plot"]

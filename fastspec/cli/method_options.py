"""The options that choose a method and its settings."""

import functools
from collections.abc import Callable
from typing import Any

import click

_NAMES = (
    "mesh, linear, polynomial, root-polynomial, a-plus, a-plus-plus, "
    "sparse-coding, rbf, pca, weighted-pca or delaunay"
)
_SETTINGS = {
    "degree": (int, "The degree of a polynomial or root-polynomial.  [default: 3]"),
    "neighbourhood": (int, "3 lets a regression or A+ see the 3 x 3 neighbours.  [default: 1]"),
    "ridge": (float, "The penalty on a regression's or A+'s weights.  [default: searched]"),
    "loss": (str, "'relative' fits a regression or the mesh for the lowest MRAE."),
    "stiffness": (float, "The mesh's resistance to bending.  [default: searched]"),
    "anchors": (int, "The anchors of A+ or A++."),
    "neighbours": (int, "The pairs that each anchor learns from."),
    "atoms": (int, "The size of sparse coding's dictionary."),
    "centres": (int, "The centres of an RBF network.  [default: searched]"),
    "spread": (float, "The width of its Gaussians.  [default: searched]"),
}


def method_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Pass the command `method(default)`, which makes the method asked for, or else the default."""

    @functools.wraps(command)
    def with_method(method: str | None, **arguments: Any) -> Any:
        settings = {name: value for name in _SETTINGS if (value := arguments.pop(name)) is not None}

        def make(default: str = "root-polynomial" if "degree" in settings else "mesh") -> Any:
            from fastspec.methods.method import make_method

            return make_method(method or default, **settings)

        return command(method=make, **arguments)

    decorated: Callable[..., Any] = with_method
    for name, (kind, text) in reversed(_SETTINGS.items()):
        decorated = click.option(f"--{name}", type=kind, help=text)(decorated)
    return click.option("--method", metavar="NAME", help=f"One of {_NAMES}.")(decorated)

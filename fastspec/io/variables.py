"""Finding the cube and its wavelengths in a file of named arrays, such as MATLAB's or HDF5's."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.errors import FastspecError
from fastspec.io.conventions import WAVELENGTH_NAMES, axis_roles, with_wavelengths
from fastspec.io.raster import Raster

_CUBE_NAMES = ("spectra", "cube", "rad", "reflectance", "reflectances", "ref", "hsi")
_ICVL = Encoding("linear", 4095.0, origin="ICVL's 12-bit layout")


@dataclass(frozen=True)
class Variable:
    """What a file's header says of one array."""

    shape: tuple[int, ...]
    dtype: np.dtype
    dimensions: tuple[str | None, ...] | None = None
    units: str | None = None


def choose_variable(name: str, shapes: Mapping[str, tuple[int, ...]], wanted: str | None) -> str:
    """The array that was asked for, else the only one with a cube's usual name, else the only cube."""
    cubes = [key for key, shape in shapes.items() if len(shape) >= 3]
    if wanted in shapes:
        return str(wanted)
    if wanted is None:
        for candidates in ([key for key in cubes if posixpath.basename(key).lower() in _CUBE_NAMES], cubes):
            if len(candidates) == 1:
                return candidates[0]
    listed = ", ".join(f"{key!r} {shapes[key]}" for key in (cubes or list(shapes))[:8]) or "no arrays"
    if wanted is None and not cubes:
        raise FastspecError(f"{name} has no array of rows, columns and bands: it holds {listed}")
    problem = "has several cubes" if wanted is None else f"has no variable {wanted!r}"
    raise FastspecError(f"{name} {problem}: it holds {listed}; name one as {name}:VARIABLE")


def cube_among(
    name: str,
    variables: Mapping[str, Variable],
    wanted: str | None,
    load: Callable[[str], np.ndarray],
    make_raster: Callable[[str, Variable, str], Raster],
) -> Raster:
    """Choose the cube, work out its axes, and attach the wavelengths that are stored beside it."""
    key = choose_variable(name, {key: each.shape for key, each in variables.items()}, wanted)
    cube = variables[key]
    axis = _wavelength_variable(variables, cube)
    roles = axis_roles(name, cube.shape, cube.dimensions)
    if axis and not cube.dimensions and len(cube.shape) == 3:
        bands = max(variables[axis].shape)
        roles = "yxp" if cube.shape[2] == bands else "pyx" if cube.shape[0] == bands else "ypx"
    raster = make_raster(key, cube, roles)
    if axis and max(variables[axis].shape) == raster.shape[2]:
        raster = with_wavelengths(raster, load(axis), variables[axis].units)
    if key == "rad" and axis == "bands":
        return replace(raster, encoding=_ICVL, quantity="radiance")
    return raster


def sliced_raster(name: str, array: Any, roles: str, chunks: tuple[int, ...] | None) -> Raster:
    """A raster over anything that slices as NumPy does, and has the axes that `roles` spells."""
    dtype = np.dtype(array.dtype).newbyteorder("=")
    order = [roles.replace("-", "").index(role) for role in "yxp"]

    def read(rows: slice, columns: slice) -> np.ndarray:
        window = {"y": rows, "x": columns, "p": slice(None), "-": 0}
        return array[tuple(window[role] for role in roles)].astype(dtype, copy=False).transpose(order)

    rows, columns, planes = (array.shape[roles.index(role)] for role in "yxp")
    block = (
        (min(chunks[roles.index("y")], rows), min(chunks[roles.index("x")], columns)) if chunks else (1, 1)
    )
    return Raster(name, (rows, columns, planes), dtype, read, (block[0] or 1, block[1] or 1))


def whole_variable(name: str, load: Callable[[str], np.ndarray]) -> Callable[[str, Variable, str], Raster]:
    """A maker of rasters for formats in which an array can only be loaded whole."""

    def make_raster(key: str, variable: Variable, roles: str) -> Raster:
        array = _Unloaded(variable.shape, variable.dtype, lambda: load(key))
        return sliced_raster(name, array, roles, variable.shape)

    return make_raster


@dataclass(frozen=True)
class _Unloaded:
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]

    def __getitem__(self, window: Any) -> np.ndarray:
        return self.load()[window]


def _wavelength_variable(variables: Mapping[str, Variable], cube: Variable) -> str | None:
    for name in WAVELENGTH_NAMES:
        for key, each in variables.items():
            is_list = bool(each.shape) and max(each.shape) == np.prod(each.shape)
            if posixpath.basename(key).lower() == name and is_list and max(each.shape) in cube.shape:
                return key
    return None

"""Reflectance from radiance and a white tile (Nguyen, Prasad and Brown 2014, equations 2 and 3)."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastspec.colour.wavelengths import as_wavelengths
from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.tiles.grid import Tile
from fastspec.tiles.runner import Runner
from fastspec.workflows.cubes import check_reflectance, positive, resampled, stored_cube, weighted
from fastspec.workflows.delivery import as_given, as_image, store
from fastspec.workflows.gather import whole_rows, working_bytes
from fastspec.workflows.layout import as_region

DIMMEST = 1e-6
"""A band in which the tile is dimmer than this share of its peak has no light to divide by."""


def reflectance(
    radiance: Any,
    white: Any = None,
    *,
    region: Any = None,
    tile_reflectance: float = 1,
    wavelengths: Any = None,
    to: Any = None,
    overwrite: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool = False,
) -> Any:
    """Radiance divided by the mean spectrum of a white tile, as the kind of array that was given.

    `white` is a cube, a table or one spectrum, in the units and at the exposure of `radiance`. `region`,
    such as `numpy.s_[10:40, 20:50]`, is where the tile lies: in `white`, or else in `radiance` itself.
    `wavelengths` are those of spectra that state none; spectra that do are resampled to them.
    `to` is a file to stream the cube into, in place of returning it.
    """
    if white is None and region is None:
        raise FastspecError(
            "give the white tile's radiance, or the region of the cube in which the tile lies"
        )
    runner, share = Runner(threads, memory, progress), positive(tile_reflectance, "the tile's reflectance")
    if share > 1.5:
        raise FastspecError(f"the tile's reflectance is a fraction, such as 0.99, not {share:g}")
    cube = _radiance(radiance, None if wavelengths is None else as_wavelengths(wavelengths))
    tile = cube if white is None else _radiance(white, cube.wavelengths)
    if tile.shape[2] != cube.shape[2]:
        raise FastspecError(f"the radiance has {cube.shape[2]} bands but the white tile has {tile.shape[2]}")
    light = _mean_spectrum(tile, as_region(region, tile), runner)
    if (dark := np.flatnonzero(~(light > DIMMEST * max(light.max(), 0)))).size:
        band = f"band {dark[0] + 1}" if cube.wavelengths is None else f"{cube.wavelengths[dark[0]]:g} nm"
        raise FastspecError(
            f"the white tile is dark at {band}: check it, or keep only the wavelengths that are lit"
        )
    result = weighted(cube, share / light, quantity="reflectance")
    check_reflectance(result, "the tile must be white, in the same units and at the same exposure")
    return (
        as_given(radiance, result, runner)
        if to is None
        else store(result, to, runner, overwrite, [radiance, white])
    )


def _radiance(source: Any, wavelengths: np.ndarray | None) -> Raster:
    """Counts stay counts, so that a cube of integers can be divided by a spectrum of floats."""
    stored = stored_cube(as_image(source))
    if stored.quantity == "reflectance":
        raise FastspecError(f"{stored.name} is reflectance already: give radiance")
    cube = weighted(stored, 1 / (stored.encoding.white or 1))
    if wavelengths is None or cube.wavelengths is not None:
        return cube if wavelengths is None else resampled(cube, wavelengths)
    if len(wavelengths) != cube.shape[2]:
        raise FastspecError(
            f"{cube.name} has {cube.shape[2]} bands, but there are {len(wavelengths)} wavelengths"
        )
    return replace(cube, wavelengths=wavelengths)


def _sum(cube: Raster, tile: Tile) -> np.ndarray:
    """Each band's sum over the pixels that have data, and then their number."""
    spectra = cube.read(tile.rows, tile.columns)
    known = np.isfinite(spectra).all(-1, keepdims=True)
    return np.append(spectra.sum((0, 1), np.float64, where=known), known.sum())


def _mean_spectrum(cube: Raster, region: Tile, runner: Runner) -> np.ndarray:
    grid = whole_rows(runner, [replace(cube, shape=(*region.shape, cube.shape[2]))], working_bytes(cube))
    tiles = (tile.shifted(region.rows.start, region.columns.start) for tile in grid)
    sums = np.sum(list(runner.map(_sum, cube, tiles, description="white tile", total=len(grid))), 0)
    if not sums[-1]:
        raise FastspecError(f"the white tile in {cube.name} has no data: check the file and the region")
    return sums[:-1] / sums[-1]

"""From a photograph of a chart to its patches' values, each beside its known spectrum."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastspec.colour.encoding import srgb_to_linear
from fastspec.colour.reflectances import colorchecker_table
from fastspec.colour.tables import is_table_path, read_table
from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.tiles.runner import Runner
from fastspec.tiles.source import as_raster
from fastspec.workflows.chart_geometry import Placement, from_corners, from_squares
from fastspec.workflows.chart_patches import Patches, balanced_preview, find_squares, measure
from fastspec.workflows.cubes import VISIBLE, check_reflectance, open_cube
from fastspec.workflows.pairs import MOST_CHART_ROWS

FEWEST_PATCHES = 9
WORST_MISFIT = 0.3
_MOST_UNEVEN = 0.3


@dataclass(frozen=True, eq=False)
class Chart:
    """A chart as one camera saw it. Patches are in the order of their spectra."""

    photo: Raster
    placement: Placement
    pixels: np.ndarray
    """(patches, channels) linear values, after the dark frame and the flat field."""
    spectra: np.ndarray
    wavelengths: np.ndarray
    names: tuple[str, ...]
    left_out: dict[int, str]
    """The patches that cannot be used, counted from 0, each with the reason."""
    dark: np.ndarray | None
    """The dark frame's mean level in each channel, in the units of `pixels`."""

    @property
    def used(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.pixels)), list(self.left_out))

    def __str__(self) -> str:
        found = f"{self.photo.name}: the chart is {self.placement.orientation}"
        lines = [f"{found}; {len(self.used)} of {len(self.pixels)} patches are used"]
        lines += [
            f"patch {at + 1} ({self.names[at]}) is left out: {why}" for at, why in self.left_out.items()
        ]
        return "\n  ".join(lines)

    __repr__ = __str__


def read_chart(
    photo: Any,
    *,
    corners: Any = None,
    grid: tuple[int, int] = (4, 6),
    spectra: Any = None,
    wavelengths: Any = None,
    scale: float | None = None,
    flat: Any = None,
    dark: Any = None,
    encoding: str | None = None,
    white_level: float | None = None,
) -> Chart:
    """Find a chart, work out which way round it lies, and measure its patches.

    Args:
        photo: A path or an array. Numbers that declare no curve are linear.
        corners: The outer (x, y) corners of the four corner patches, in any order. By default, found.
        grid: Its rows and columns.
        spectra: Its reflectances, row by row, as a table's path or an array. By default the ColorChecker's.
        wavelengths: The bands to use, in nm. By default the table's, or 400 to 700 for the ColorChecker.
        scale: The value in `spectra` that stands for 1.
        flat: A photograph of a plain card in the chart's place, to divide out uneven light.
        dark: A photograph with the lens capped, to subtract.
        encoding: "linear" or "srgb", in place of what the photographs declare.
        white_level: The stored value at which they clip.
    """
    references, wavelengths, names = _references(spectra, grid, wavelengths, scale)
    image = as_raster(photo, encoding=encoding, white_level=white_level)
    if image.shape[2] < 3 or image.wavelengths is not None:
        raise FastspecError(f"{image.name} is not a colour photograph: give one with three or more channels")
    frames = {
        name: _frame(as_raster(frame, encoding=encoding, white_level=white_level), image)
        for name, frame in (("flat", flat), ("dark", dark))
        if frame is not None
    }
    if corners is None:
        squares = find_squares(balanced_preview(image, Runner(progress=False)))
        placements: Iterable[Placement] = from_squares(squares, *grid)
    else:
        placements = from_corners(corners, *grid)
    charts = []
    for placement in placements:
        patches, level = _corrected(image, placement, **frames)
        for turned, order in placement.flips():
            own = patches[order]
            charts.append(
                Chart(image, turned, own.light, references, wavelengths, names, _faults(own), level)
            )
    chart = _likeliest(charts, image.name, grid, corners is None)
    _check_linear(chart)
    return chart


def _references(
    spectra: Any, grid: Any, wavelengths: Any, scale: Any
) -> tuple[np.ndarray, np.ndarray, tuple]:
    is_grid = np.shape(grid) == (2,) and np.asarray(grid).dtype.kind in "ui" and min(grid) >= 2
    if not is_grid or not FEWEST_PATCHES <= grid[0] * grid[1] <= MOST_CHART_ROWS:
        raise FastspecError(
            f"a grid is rows and columns, two or more of each and {FEWEST_PATCHES} to {MOST_CHART_ROWS} "
            f"patches in all, not {grid}"
        )
    names: tuple[str, ...] = read_table(spectra).names if is_table_path(spectra) else ()
    if spectra is None:
        if tuple(grid) != (4, 6):
            raise FastspecError(
                "the ColorChecker is 4 x 6, whichever way it lies: another grid needs --spectra"
            )
        spectra, wavelengths = colorchecker_table(), VISIBLE if wavelengths is None else wavelengths
        names = tuple(name.split(" (")[0] for name in spectra.names)
    cube = open_cube(spectra, wavelengths=wavelengths, scale=scale)
    rows, columns, bands = cube.shape
    if rows * columns != grid[0] * grid[1]:
        raise FastspecError(
            f"{cube.name} holds {rows * columns} spectra, but a grid of {grid[0]} x {grid[1]} has "
            f"{grid[0] * grid[1]} patches: give the chart's rows and columns with --grid"
        )
    if scale is None:
        check_reflectance(cube)
    values = cube.read(slice(0, rows), slice(0, columns)).reshape(-1, bands)
    if not np.isfinite(values).all():
        raise FastspecError(f"{cube.name} has missing values: give a whole spectrum for every patch")
    return values, np.asarray(cube.wavelengths), names or ("unnamed",) * len(values)


def _frame(frame: Raster, image: Raster) -> Raster:
    if frame.shape != image.shape or frame.encoding.space != image.encoding.space:
        raise FastspecError(
            f"{frame.name} ({frame.shape}) differs from {image.name} ({image.shape}) in size or colour: "
            "take and save flat fields and dark frames just as the chart was"
        )
    return frame


def _corrected(
    image: Raster, placement: Placement, flat: Raster | None = None, dark: Raster | None = None
) -> tuple[Patches, np.ndarray | None]:
    """The patches, less the dark frame and as if the light were even, with the dark frame's level."""
    patches = measure(image, placement)
    if not (seen := np.isfinite(patches.light).all(1)).any():
        return patches, None
    black = 0 if dark is None else measure(dark, placement).light
    light = patches.light - black
    if flat is not None:
        field = measure(flat, placement)
        shading = field.light - black
        if field.clipped.any() or not (shading[seen] > 0).all():
            raise FastspecError(
                f"the flat field {flat.name} is clipped or black where the chart is: take it again"
            )
        light *= shading[seen].mean(0) / shading
    return replace(patches, light=light), None if dark is None else np.nanmean(black, 0)


def _faults(patches: Patches) -> dict[int, str]:
    peaks = patches.light.max(1)
    # Noise is large beside the darkest patches, so a little of the brightest is allowed for.
    is_uneven = patches.unevenness > _MOST_UNEVEN * (peaks + 0.05 * np.nan_to_num(peaks).max())
    reasons = {
        "not of one colour": is_uneven,
        "clipped": patches.clipped,
        "not in the picture": np.isnan(peaks),
    }
    return dict(
        sorted({int(at): why for why, found in reasons.items() for at in np.flatnonzero(found)}.items())
    )


def misfit(pixels: np.ndarray, spectra: np.ndarray) -> float:
    """The share of the pixels' spread that no linear camera explains: near 0 for the chart, near 1 otherwise.

    Any camera's values are close to linear in the first few principal components of the reflectances.
    """
    pixels, spectra = pixels - pixels.mean(0), spectra - spectra.mean(0)
    basis = np.linalg.svd(spectra, full_matrices=False)[0][:, : min(6, len(pixels) // 3)]
    spread = np.linalg.norm(pixels, axis=0)
    if not (spread > 1e-6).all():
        return 1.0
    return float(np.mean(np.linalg.norm(pixels - basis @ (basis.T @ pixels), axis=0) / spread))


def _misfit(chart: Chart) -> float:
    return misfit(chart.pixels[chart.used], chart.spectra[chart.used])


def _likeliest(charts: list[Chart], name: str, grid: tuple[int, int], searched: bool) -> Chart:
    needed = max(FEWEST_PATCHES, 2 * grid[0] * grid[1] // 3)
    ranked = sorted((chart for chart in charts if len(chart.used) >= needed), key=_misfit)
    if ranked and _misfit(best := ranked[0]) <= WORST_MISFIT:
        for rival in (chart for chart in ranked[1:] if _misfit(chart) < 1.5 * _misfit(best)):
            if not searched or rival.placement.orientation != best.placement.orientation:
                raise FastspecError(
                    f"the chart in {name} matches its spectra both {best.placement.orientation} and "
                    f"{rival.placement.orientation}: use a chart whose colours are less symmetrical"
                )
        return best
    clipped = max((list(chart.left_out.values()).count("clipped") for chart in charts), default=0)
    if clipped > grid[0] * grid[1] - needed:
        raise FastspecError(f"{clipped} patches are clipped in {name}: take it again with less exposure")
    if searched:
        raise FastspecError(
            f"no chart of {grid[0]} x {grid[1]} patches that match the spectra was found in {name}: "
            "give its four corners with --corners, or another chart's --grid and --spectra"
        )
    raise FastspecError(
        f"what lies within the corners in {name} does not match the chart's spectra: give x,y of the outer "
        "corner of each corner patch, and check the grid and the order of the spectra"
    )


def _check_linear(chart: Chart) -> None:
    """Refuse numbers that declare no curve, but plainly have one."""
    pixels, spectra = chart.pixels[chart.used], chart.spectra[chart.used]
    if chart.photo.encoding.curve is None and misfit(srgb_to_linear(pixels), spectra) < 0.6 * _misfit(chart):
        raise FastspecError(
            f"{chart.photo.name} declares no curve, and its patches are not linear in light: "
            "give --encoding srgb, or --encoding linear to take them as they are"
        )

"""Figures of a cube, or of an image through a model.

`source` is a path or an array. `reading` takes what `render` does: `model`, `wavelengths`, `scale`,
`quantity`, `encoding`, `white_level`, `gains`, `threads`, `memory` and `progress`.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure, SubFigure

from fastspec.colour.wavelengths import as_wavelengths
from fastspec.errors import FastspecError
from fastspec.metrics import SPECTRAL
from fastspec.plot import panels
from fastspec.workflows.preview import Preview, shrink
from fastspec.workflows.render import brightest, covers_colour, srgb_matrix, to_picture
from fastspec.workflows.spectra import Spectra, open_spectra

MOST_BANDS = 64
_MAPS = {
    "mrae": "MRAE (fraction of the truth)",
    "angle": "Spectral angle (degrees)",
    "rmse": "RMSE (units of the spectra)",
}

Points = Sequence[tuple[int, int]]


def spectra(source: Any, points: Any = None, *, truth: Any = None, **reading: Any) -> Figure:
    """The picture, beside the spectra at (x, y) `points`, and dashed, those of a `truth` cube.

    By default, the points are five of different colours.
    """
    opened = open_spectra(source, **reading)
    figure = panels.new_figure(11, 4.6)
    _draw_points(figure, opened, points, _truth(opened, truth, reading))
    return figure


def bands(source: Any, bands: Any = None, **reading: Any) -> Figure:
    """A sheet of `bands`, in nm, on one grey scale. By default, twelve from across the range."""
    opened = open_spectra(source, **reading)
    chosen = _choose_bands(opened, bands, 12)
    columns = int(np.ceil(np.sqrt(len(chosen) * 1.3))) if len(chosen) > 3 else len(chosen)
    rows, side = -(-len(chosen) // columns), min(10 / columns, 4.5)
    figure = panels.new_figure(
        side * columns + 1.2, rows * (side * panels.aspect(opened.raster.shape) + 0.35)
    )
    _draw_bands(figure, opened, chosen, rows, columns)
    return figure


def overview(
    source: Any, points: Any = None, bands: Any = None, *, truth: Any = None, **reading: Any
) -> Figure:
    """`spectra` above a row of `bands`."""
    opened = open_spectra(source, **reading)
    chosen = _choose_bands(opened, bands, 6)
    rows, columns = -(-len(chosen) // 6), min(len(chosen), 6)
    height = rows * (1.65 * panels.aspect(opened.raster.shape) + 0.45)
    figure = panels.new_figure(11, 4.6 + height)
    upper, lower = figure.subfigures(2, height_ratios=[4.6, height], squeeze=False).flat
    _draw_points(upper, opened, points, _truth(opened, truth, reading))
    _draw_bands(lower, opened, chosen, rows, columns)
    return figure


def errors(source: Any, truth: Any, **reading: Any) -> Figure:
    """The picture, and maps of MRAE, spectral angle and RMSE against a `truth` cube."""
    opened = open_spectra(source, **reading)
    true, shape = _truth(opened, truth, reading), opened.raster.shape
    if true is None:
        raise FastspecError("errors are measured against true spectra: give their cube with --truth")
    maps = shrink(opened.errors(true), panels.PICTURE_SIZE, opened.runner)
    figure = panels.new_figure(10, 2 * (3.7 * panels.aspect(shape) + 0.5))
    first, *others = figure.subplots(2, 2, sharex=True, sharey=True).flat
    _draw_picture(first, true, _colours(true))
    first.set_title("The truth")
    for axes, (metric, label) in zip(others, _MAPS.items()):
        values = maps.values[..., SPECTRAL.index(metric)]
        top = brightest(values[..., None], 98)
        image = panels.show(axes, values, maps.step, shape, "magma", vmin=0, vmax=top)
        figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.045, 1)), label=label, extend="max")
        axes.set_title(label.split(" (")[0])
    for axes in first, *others:
        panels.label_pixels(axes)
        axes.label_outer()
    return figure


def _truth(opened: Spectra, truth: Any, reading: dict[str, Any]) -> Spectra | None:
    return None if truth is None else opened.truth(truth, reading.get("scale"))


def _colours(opened: Spectra) -> Preview:
    """Linear sRGB, or the middle band of spectra that do not cover the visible range."""
    if covers_colour(opened.wavelengths):
        raster = opened.through(srgb_matrix(opened))
    else:
        raster = opened.bands(opened.wavelengths[len(opened.wavelengths) // 2])
    return shrink(raster, panels.PICTURE_SIZE, opened.runner)


def _draw_picture(axes: Axes, opened: Spectra, colours: Preview) -> None:
    picture = to_picture(colours, opened.has_white and opened.quantity is not None)
    panels.show(axes, picture, colours.step, opened.raster.shape)


def _varied_points(colours: Preview, shape: tuple[int, ...], count: int = 5) -> Points:
    """Points in smooth areas, each as unlike in colour as can be from those before it."""
    stride = max(1, max(colours.values.shape[:2]) // 120)
    lightness = np.cbrt(np.clip(colours.values[::stride, ::stride] / brightest(colours.values), 0, 1))
    padded = np.pad(lightness, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)  # Borders count as rough.
    roughness = np.ptp(np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1)), (3, 4)).sum(2)
    roughness = np.nan_to_num(roughness, nan=9.0)
    rows, columns = np.nonzero((roughness <= np.median(roughness)) & np.isfinite(lightness).all(2))
    if not len(rows):
        return [(shape[1] // 2, shape[0] // 2)]
    found = lightness[rows, columns]
    found = found - 0.75 * found.mean(1, keepdims=True)  # Hue tells more about a spectrum than lightness.
    distances, picks = np.linalg.norm(found - found.mean(0), axis=1), []
    for _ in range(count):
        picks.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(found - found[picks[-1]], axis=1))
    step = stride * colours.step
    return [(int(columns[pick]) * step, int(rows[pick]) * step) for pick in dict.fromkeys(picks)]


def _as_points(points: Any) -> Points:
    try:
        pairs = np.atleast_2d(np.array(points, np.float64))
        return [(round(x), round(y)) for x, y in pairs.tolist()]
    except TypeError, ValueError, OverflowError:
        raise FastspecError("points are pairs of x and y in pixels, such as [(120, 80), (300, 40)]") from None


def _draw_points(figure: Figure | SubFigure, opened: Spectra, points: Any, truth: Spectra | None) -> None:
    if points is not None:
        opened.at(points := _as_points(points))  # A wrong point is refused before the pass over the image.
    colours = _colours(opened)
    points = points or _varied_points(colours, opened.raster.shape)
    widths = [min(4.0 / panels.aspect(opened.raster.shape), 6), 5.8]
    picture, graph = figure.subplots(1, 2, width_ratios=widths)
    _draw_picture(picture, opened, colours)
    panels.label_pixels(picture)
    for number, ((x, y), values, colour) in enumerate(
        zip(points, opened.at(points), cycle(panels.COLOURS)), 1
    ):
        picture.plot(x, y, "o", color=colour, markersize=13, markeredgecolor="white", clip_on=False)
        picture.text(
            x, y, str(number), color="white", ha="center", va="center_baseline", size=8, weight="bold"
        )
        label = f"{number}: x {x}, y {y}" + ", no data" * bool(np.isnan(values).all())
        graph.plot(opened.wavelengths, values, color=colour, linewidth=2, label=label)
        if truth is not None:
            graph.plot(truth.wavelengths, truth.at([(x, y)])[0], "--", color=colour, linewidth=1.3)
    if truth is not None:
        graph.plot([], [], "--", color="0.3", label="truth")
    graph.set(xlabel=panels.WAVELENGTH, ylabel=panels.quantity_label(opened.quantity))
    graph.legend(frameon=False, fontsize=9, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    panels.as_graph(graph, opened.wavelengths)


def _choose_bands(opened: Spectra, bands: Any, count: int) -> np.ndarray:
    if bands is None:
        places = np.linspace(0, len(opened.wavelengths) - 1, count).round().astype(int)
        return opened.wavelengths[np.unique(places)]
    chosen = as_wavelengths(bands if isinstance(bands, str) else np.unique(bands))
    if len(chosen) > MOST_BANDS:
        raise FastspecError(f"a sheet holds at most {MOST_BANDS} bands, not {len(chosen)}: choose fewer")
    return chosen


def _draw_bands(
    figure: Figure | SubFigure, opened: Spectra, chosen: np.ndarray, rows: int, columns: int
) -> None:
    sheet = shrink(opened.bands(chosen), 1600 // max(columns, 2), opened.runner)
    grey = PowerNorm(1 / 2.2, 0, brightest(sheet.values))  # As a monitor would show that light.
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes, wavelength, plane in zip(grid.flat, chosen, np.moveaxis(sheet.values, 2, 0)):
        image = panels.show(axes, plane, sheet.step, opened.raster.shape, norm=grey)
        axes.set(xticks=[], yticks=[])
        axes.set_title(f"{wavelength:.5g} nm", fontsize=10)
    for axes in grid.flat[len(chosen) :]:
        axes.set_axis_off()
    label = panels.quantity_label(opened.quantity).replace(" (", "\n(" if rows == 1 else " (")
    figure.colorbar(image, ax=grid, label=label, pad=0.015, aspect=14 * rows)

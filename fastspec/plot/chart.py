"""The figure by which to judge a calibration."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from fastspec.metrics import summarise
from fastspec.model.model import Model
from fastspec.plot import panels
from fastspec.tiles.runner import Runner
from fastspec.workflows.calibrate import held_out_spectra
from fastspec.workflows.chart import Chart
from fastspec.workflows.chart_patches import balanced_preview
from fastspec.workflows.describe import errors_in_words
from fastspec.workflows.preview import Preview
from fastspec.workflows.render import to_picture

_ESTIMATE, _LEFT_OUT = panels.COLOURS[:2]


def calibration(chart: Chart, model: Model) -> Figure:
    """What was sampled, drawn on the photograph, and each patch's held-out spectrum against its reference."""
    rows, columns = chart.placement.rows, chart.placement.columns
    estimates = held_out_spectra(chart, model.method)
    figure = panels.new_figure(5 + 1.6 * columns, max(1.35 * rows + 1, 5))
    left, right = figure.subfigures(1, 2, width_ratios=[5, 1.6 * columns], squeeze=False).flat
    _draw_photo(left.subplots(), chart)
    graphs = right.subplots(rows, columns, sharex=True, sharey=True).ravel()
    for patch, axes in enumerate(graphs):
        _draw_patch(axes, chart, patch, estimates[patch])
    graphs[0].set_ylim(min(0, np.nanmin(estimates)), 1.05 * max(1, chart.spectra.max(), np.nanmax(estimates)))
    right.legend(
        graphs[0].lines, ["reference", "held-out estimate"], loc="outside upper right", ncols=2, frameon=False
    )
    right.supxlabel(panels.WAVELENGTH, fontsize="medium")
    right.supylabel(panels.quantity_label("reflectance"), fontsize="medium")
    figure.suptitle(f"Held out: {errors_in_words(model.held_out)}")
    return figure


def _draw_photo(axes: Axes, chart: Chart) -> None:
    """The chart and its surroundings, balanced on the patch that reflects most."""
    preview, outlines = balanced_preview(chart.photo, Runner(progress=False)), chart.placement.outlines
    white = chart.used[chart.spectra[chart.used].min(1).argmax()]
    x, y = (outlines[white].mean(0) // preview.step).astype(int)
    level = np.nanmean(preview.values[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3], (0, 1))
    values = preview.values * (chart.spectra[white].mean() / np.maximum(level, 1e-6))
    panels.show(axes, to_picture(Preview(values, preview.step)), preview.step, chart.photo.shape)
    for patch, outline in enumerate(outlines):
        ink = "black" if chart.spectra[patch].mean() > 0.3 else "white"
        edge = _LEFT_OUT if patch in chart.left_out else ink
        axes.add_patch(Polygon(outline, fill=False, edgecolor=edge, linewidth=1.2))
        x, y = outline.mean(0)
        axes.text(x, y, str(patch + 1), color=ink, ha="center", va="center_baseline", size=7, clip_on=True)
    low, high = outlines.min((0, 1)), outlines.max((0, 1))
    margin = 0.2 * (high - low).max()
    low, high = np.maximum(low - margin, -0.5), np.minimum(high + margin, chart.photo.shape[1::-1]) - 0.5
    axes.set(
        xlim=(low[0], high[0]), ylim=(high[1], low[1]), title=f"The chart is {chart.placement.orientation}"
    )
    panels.label_pixels(axes)


def _draw_patch(axes: Axes, chart: Chart, patch: int, estimate: np.ndarray) -> None:
    axes.plot(chart.wavelengths, chart.spectra[patch], "--", color="0.2", linewidth=1.2)
    axes.plot(chart.wavelengths, estimate, color=_ESTIMATE, linewidth=1.8)
    note = chart.left_out.get(patch) or f"MRAE {summarise(chart.spectra[patch], estimate)['mrae']:.2f}"
    is_bright = chart.spectra[patch, : len(estimate) // 2].max() > 0.75
    ink = _LEFT_OUT if patch in chart.left_out else "0.35"
    axes.text(0.05, 0.08 if is_bright else 0.84, note, size=8, color=ink, transform=axes.transAxes)
    axes.set_title(f"{patch + 1}  {chart.names[patch]:.18}", fontsize=9, loc="left", pad=3, parse_math=False)
    axes.tick_params(labelsize=8)
    axes.locator_params(axis="x", nbins=3, prune="upper")
    panels.as_graph(axes, chart.wavelengths)

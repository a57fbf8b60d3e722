"""Lin and Finlayson 2019: table 2 and the error maps of figure 3."""

from collections.abc import Mapping
from typing import Any

import fastspec
from benchmarks.networks.score import held_out
from benchmarks.papers.study import BACKGROUND, Study, panels

EXPOSURES = 1, 0.5, 2
METHODS = {
    "A+ (1x1)": fastspec.APlus(),
    "A+ (3x3)": fastspec.APlus(neighbourhood=3),
    "LR": fastspec.Linear(),
    "PR6": fastspec.Polynomial(degree=6),
    "RPR6 (1x1)": fastspec.RootPolynomial(degree=6),
    "RPR6 (3x3)": fastspec.RootPolynomial(degree=6, neighbourhood=3),
}


def run(study: Study, models: Mapping[str, str], networks: str | None = None) -> None:
    """Cross-validate each method in two folds. Saved `models` are scored on all scenes, as they are."""
    cubes = list(study.cubes.values())
    options = {"camera": "cie1964", "exposures": EXPOSURES, "floor": BACKGROUND, "scale": 1}
    results = {name: fastspec.evaluate(path, None, cubes, **options) for name, path in models.items()}
    if networks:
        results |= held_out(networks, cubes, **options)
    for name, method in METHODS.items():
        # The paper's estimates are not made non-negative or true to their pixel afterwards.
        results[name] = fastspec.cross_validate(method, None, cubes, physical=False, **options)
    _table(study, results)
    _error_maps(study, results)


def _table(study: Study, results: dict[str, Any]) -> None:
    columns = [(metric, digits, k) for metric, digits in (("mrae", 3), ("angle", 1)) for k in EXPOSURES]
    header = ["Model", *(f"{'MRAE' if metric == 'mrae' else 'Angle'} x{k:g}" for metric, _, k in columns)]
    rows = [
        [name, *(f"{result.at(k)[m]:.{d}f} ({result.at(k).p95[m]:.{d}f})" for m, d, k in columns)]
        for name, result in results.items()
    ]
    study.table("lin-table-2", "Mean (95th percentile) over images, at each exposure.", header, rows)


def _error_maps(study: Study, results: dict[str, Any]) -> None:
    figure, axes = panels(len(EXPOSURES), len(results), 2.2, 2.2, subplot_kw={"xticks": [], "yticks": []})
    for column, (name, result) in zip(axes.T, results.items()):
        column[0].set_title(name.replace("(reduced, ", "(reduced,\n"))
        for ax, exposure in zip(column, EXPOSURES):
            shown = ax.imshow(result.at(exposure).error_map("mrae"), vmin=0, vmax=0.5, cmap="viridis")
    for ax, exposure in zip(axes[:, 0], EXPOSURES):
        ax.set_ylabel(f"exposure {exposure:g}")
    figure.colorbar(
        shown, ax=axes, label=f"relative absolute error in {next(iter(study.cubes))}", extend="max"
    )
    study.figure("lin-figure-3", figure)

"""Each method's error beside its speed, on a folder of cubes: the figures of docs/choosing.md.

The cubes are NumPy files of (y, x, 31) reflectances from 400 to 700 nm, as uint16 or floats. Pixels are
the cube times the CIE 1964 observer. Scenes are sorted by name: the odd ones train and the even ones test,
then the reverse. A pixel counts if every band exceeds 0.001, and a figure is the mean of the scenes' means.
"""

import argparse
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fastspec as fs
from benchmarks.suite.material import WAVELENGTHS, spread
from fastspec.colour.cameras import camera_response
from fastspec.colour.tables import read_table
from fastspec.methods.dictionary import representatives
from fastspec.methods.training import Moments, Pairs, Training
from fastspec.methods.weighted_pca import weighted_pca
from fastspec.metrics import summarise

FLOOR = 1e-3
OBSERVER = camera_response("cie1964", WAVELENGTHS)
_FILTER = np.linspace(0, 1, 31)[:, None] ** 2
SIX_CHANNELS = np.hstack([OBSERVER, OBSERVER * _FILTER / (OBSERVER * _FILTER).sum(0)])
"""A second exposure, through a filter that passes more of the long waves."""
METHODS = {
    "Mesh()": fs.Mesh(),
    'Mesh(loss="relative")': fs.Mesh(loss="relative"),
    "Linear()": fs.Linear(),
    "RootPolynomial(3)": fs.RootPolynomial(3),
    "RootPolynomial(6)": fs.RootPolynomial(6),
    'RootPolynomial(6, loss="relative")': fs.RootPolynomial(6, loss="relative"),
    "Polynomial(6)": fs.Polynomial(6),
    "APlus()": fs.APlus(),
    "APlusPlus()": fs.APlusPlus(),
    "SparseCoding()": fs.SparseCoding(),
    "RBF()": fs.RBF(),
    "PCA()": fs.PCA(),
    "WeightedPCA()": fs.WeightedPCA(),
    "Delaunay()": fs.Delaunay(),
}


def read_cube(path):
    cube = np.load(path)
    return (cube / (65535 if cube.dtype == np.uint16 else 1)).astype(np.float32)


def fit(method, cubes, camera=OBSERVER, **options):
    return fs.fit(
        method, [cube @ camera for cube in cubes], cubes, wavelengths=WAVELENGTHS, progress=False, **options
    )


def two_folds(method, cubes, camera=OBSERVER, **options):
    """Each scene's counted spectra, their pixels, and the model that did not see them."""
    models = [fit(method, cubes[fold::2], camera, **options) for fold in (1, 0)]
    counted = [cube[(cube > FLOOR).all(-1)] for cube in cubes]
    return [(spectra, spectra @ camera, models[number % 2]) for number, spectra in enumerate(counted)]


def errors(scenes):
    scores = [summarise(spectra, model.predict(rgb)) for spectra, rgb, model in scenes]
    return [np.mean([score[name] for score in scores]) for name in ("mrae", "angle", "rmse")]


def foresight(scenes):
    """The true error of the worst tenth by prediction over that of the best, and the 90% bound's coverage."""
    true = [np.abs(model.predict(rgb) / spectra - 1).mean(1) for spectra, rgb, model in scenes]
    foreseen = [model.predict_error(rgb) for _, rgb, model in scenes]
    tenths = np.array_split(np.concatenate(true)[np.concatenate(foreseen)[:, 0].argsort(kind="stable")], 10)
    return tenths[-1].mean() / tenths[0].mean(), np.mean(
        [np.mean(e <= f[:, 1]) for e, f in zip(true, foreseen)]
    )


def speeds(models, cubes):
    """Mpx/s on one core. The models take turns, so that all meet the same noise."""
    image = spread(np.hstack([cube[:128] for cube in cubes]) @ OBSERVER.astype(np.float32), 1_000_000)
    out = np.zeros((*image.shape[:2], 31), np.float32)
    calls = [partial(model.predict, image, out=out, threads=1) for model in models]
    seconds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(20)]
    return out[..., 0].size / 1e6 / np.min(seconds, 0)


def table_error(cubes):
    """How far tabulated weighted PCA lies from the method itself, as shares of the peak: median and 95th."""
    spectra = np.vstack([cube.reshape(-1, 31) for cube in cubes[::2]])
    spectra = np.random.default_rng(0).permutation(spectra)[:8000]
    pairs = Pairs((spectra @ OBSERVER).astype(np.float32), spectra, np.zeros(len(spectra), np.int8))
    model = fs.fit(
        fs.WeightedPCA(), pairs.pixels, spectra, wavelengths=WAVELENGTHS, physical=False, progress=False
    )
    training = Training(Moments({}), pairs, False, 3, model.sensitivities)
    colours = np.vstack([cube[(cube > FLOOR).all(-1)][::97] for cube in cubes[1::2]]) @ OBSERVER
    exact = weighted_pca(colours, representatives(training), training)
    return np.quantile(np.abs(model.predict(colours) - exact).max(1) / np.abs(exact).max(1), [0.5, 0.95])


def shipped_error(path):
    model, spectra = fs.load("srgb"), read_table(path).at(WAVELENGTHS, str(path))
    rgb = spectra @ model.sensitivities
    inside = ((rgb >= 0) & (rgb <= 1)).all(1)
    return inside.sum(), np.sqrt(np.square(model.predict(rgb[inside]) - spectra[inside]).mean(1)).mean()


def plot(points, path):
    figure = Figure(figsize=(7.5, 4.8), layout="constrained")
    axes = figure.subplots()
    for invariant, label, marker in (True, "exposure-invariant", "o"), (False, "for one exposure", "s"):
        own = [point for name, point in points.items() if METHODS[name].exposure_invariant == invariant]
        axes.scatter(*np.reshape(own, (-1, 2)).T, marker=marker, label=label)
    for name, point in points.items():
        below = "relative" in name or name in ("Linear()", "RootPolynomial(6)")
        axes.annotate(
            name.removesuffix("()"),
            point,
            (0, -13 if below else 6),
            textcoords="offset points",
            ha="center",
            size=8,
        )
    axes.set(xscale="log", yscale="log", xlabel="Mpx/s on one core", ylabel="MRAE on unseen scenes")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks([0.15, 0.2, 0.3, 0.4], ["0.15", "0.2", "0.3", "0.4"], minor=True)
    axes.margins(0.12)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=100)


def print_table(methods, cubes):
    """Returns each method's speed and MRAE."""
    print("| Method | Invariant | MRAE | Angle | RMSE | Mpx/s | Fit, s | Worst tenth over best | In bound |")
    print("|---" * 9 + "|")
    folds, points = {name: two_folds(method, cubes) for name, method in methods.items()}, {}
    for (name, scenes), speed in zip(folds.items(), speeds([each[0][2] for each in folds.values()], cubes)):
        seconds = timeit.timeit(partial(fit, methods[name], cubes), number=1)
        (mrae, angle, rmse), (ratio, coverage) = errors(scenes), foresight(scenes)
        points[name], invariant = (speed, mrae), "yes" if methods[name].exposure_invariant else "no"
        print(
            f"| `{name}` | {invariant} | {mrae:.3f} | {angle:.1f}° | {rmse:.3f} | {speed:.0f} "
            f"| {seconds:.1f} | {ratio:.1f}x | {coverage:.0%} |",
            flush=True,
        )
    return points


def print_other_figures(points, cubes):
    for name in filter(points.get, ("Linear()", "RootPolynomial(3)", "APlus()")):
        mrae = errors(two_folds(METHODS[name], cubes, SIX_CHANNELS))[0]
        print(f"{name} on six channels: MRAE {mrae:.3f}, {points[name][1] / mrae:.1f}x lower")
    for name in filter(points.get, ("Linear()", "RootPolynomial(6)", "RBF()")):
        print(f"{name}, physical: MRAE {errors(two_folds(METHODS[name], cubes, physical=True))[0]:.3f}")
    if "WeightedPCA()" in points:
        median, high = table_error(cubes)
        print(f"Weighted PCA's table: off by {median:.1%} of the peak, and {high:.1%} at the 95th percentile")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--reflectances", type=Path, help="a table on which to score the shipped model")
    parser.add_argument("--plot", type=Path, help="where to draw error against speed")
    parser.add_argument("--only", default="", help="only the methods whose names hold this text")
    arguments = parser.parse_args()
    cubes = [read_cube(path) for path in sorted(arguments.folder.glob("*.npy"))]
    points = print_table({name: each for name, each in METHODS.items() if arguments.only in name}, cubes)
    print_other_figures(points, cubes)
    if arguments.reflectances:
        count, rmse = shipped_error(arguments.reflectances)
        print(f"The shipped model on {count} surfaces within sRGB: mean RMSE {rmse:.4f}")
    if arguments.plot:
        plot(points, arguments.plot)


if __name__ == "__main__":
    main()

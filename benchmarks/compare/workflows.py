"""Cells for the other workflows, on all cores. NumPy is given the cores through threads over tiles."""

import numpy as np
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

import fastspec
from benchmarks.compare import limits, rivals
from benchmarks.compare.cell import Cell
from benchmarks.suite import material
from benchmarks.suite.material import WAVELENGTHS
from fastspec.colour.cameras import camera_response
from fastspec.colour.encoding import linear_to_srgb
from fastspec.methods.ridge import RIDGES

PIXELS = 6_000_000
FOLDS = 5


def _rows(array):
    return array.reshape(-1, array.shape[-1])


def _by_tile(make, *arrays, parts=None):
    """For each part, the sum over its tiles of a function that `make` sets up once."""
    parts, arrays = parts or limits.cores(), list(map(_rows, arrays))

    def run(part):
        function, (start, stop) = make(), (len(arrays[0]) * edge // parts for edge in (part, part + 1))
        windows = (slice(at, min(at + rivals.TILE, stop)) for at in range(start, stop, rivals.TILE))
        return sum(function(*(array[window] for array in arrays)) for window in windows)

    with threadpool_limits(1):
        return limits.on_all_cores(run, range(parts))


def _fit_with_numpy(rgb, cube):
    def make():
        expand = rivals.expander(3, 6, True, np.float64)

        def moments(x, spectra):
            features = expand(x.T)
            return np.hstack([features @ features.T, features @ spectra.astype(np.float64)])

        return moments

    def solve(sums, ridge):
        return np.linalg.solve(sums[:, :55] + ridge * np.diag(np.diag(sums)), sums[:, 55:])

    def error(own, ridge):
        weights = solve(folds.sum(0) - own, ridge)
        return np.sum(weights * (own[:, :55] @ weights - 2 * own[:, 55:]))

    folds = np.reshape(_by_tile(make, rgb, cube, parts=FOLDS * limits.cores()), (FOLDS, -1, 55, 86)).sum(1)
    return solve(folds.sum(0), min(RIDGES, key=lambda ridge: sum(error(own, ridge) for own in folds)))


def _fit_with_scikit_learn(rgb, cube):
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    expand = FunctionTransformer(lambda x: rivals.expander(3, 6, True, np.float64, len(x))(x.T).T)
    ridge = RidgeCV(RIDGES[::2] * len(_rows(rgb)), fit_intercept=False)
    make_pipeline(expand, StandardScaler(with_mean=False, copy=False), ridge).fit(_rows(rgb), _rows(cube))


def fitting(wanted, _):
    """Fitting root-polynomial 6, with its ridge search"""
    for name, size, label, theirs, target in (
        ("20 Mpx", 20_000_000, "NumPy", _fit_with_numpy, 2),
        ("2 Mpx, which scikit-learn can hold", 2_000_000, "scikit-learn", _fit_with_scikit_learn, 10),
    ):
        if wanted(name):
            rgb, cube, method = material.image(size), material.cube(size), fastspec.RootPolynomial(6)
            yield Cell(
                name,
                len(_rows(rgb)),
                lambda: fastspec.fit(method, rgb, cube, wavelengths=WAVELENGTHS, progress=False),  # noqa: B023
                {label: lambda: theirs(rgb, cube)},  # noqa: B023
                # Half a Gram matrix and the cross products, in float64, which takes twice the time.
                {"multiply-adds": limits.multiply_adds(2 * len(_rows(rgb)) * 55 * (28 + 31))},
                target,
            )


def _with_spectra(model, use):
    """For `_by_tile`: pass `use` each tile's estimated spectra in place of its pixels."""

    def make():
        predict, buffer = rivals.rival(model), np.empty((rivals.TILE, 31), np.float32)

        def run(x, *others):
            predict(x, buffer[: len(x)])
            return use(buffer[: len(x)], *others)

        return run

    return make


def _scores(estimate, truth):
    def dot(a, b):
        return np.einsum("pb,pb->p", a, b)

    cosine = (dot(estimate, truth) / np.sqrt(dot(estimate, estimate) * dot(truth, truth))).clip(-1, 1)
    estimate -= truth
    squared = np.vdot(estimate, estimate)
    relative = np.abs(np.divide(estimate, truth, out=estimate), out=estimate).sum()
    return np.array([relative, np.arccos(cosine).sum(), squared, np.abs(cosine).sum()])


def _recover_light(rgb, cube, camera):
    """Equations 10 and 14, in three rounds."""
    light, limit, slope = np.zeros(31, np.float32), np.inf, np.diff(np.eye(31), axis=0)

    def sums(x, spectra):
        errors = np.square(spectra @ (camera * light[:, None]) - x) @ np.ones(3, np.float32)
        kept = spectra * (errors <= limit)[:, None]
        return np.hstack([kept.T @ spectra, kept.T @ x, np.full((31, 1), errors.sum())]).astype(float)

    for _ in range(3):
        total = sum(_by_tile(lambda: sums, rgb, cube))
        gram = camera @ camera.T * total[:, :31]
        factor = np.linalg.cholesky(gram + 1e-4 * gram.trace() * slope.T @ slope)
        light = nnls(factor.T, np.linalg.solve(factor, (camera * total[:, 31:34]).sum(1)))[0].astype(
            np.float32
        )
        limit = 4 * total[0, -1] / len(_rows(rgb))


def workflows(wanted, _):
    """Other workflows, on 6 Mpx"""
    rgb = material.image(PIXELS)
    cube = material.cube(PIXELS)
    camera = material.camera()
    quiet = {"progress": False}
    model = material.model("root-polynomial 3")
    heavy = material.model("root-polynomial 6")
    balancing = material.model("linear", white_balance=True)
    lit, to_srgb = (
        camera_response(*each).astype(np.float32)
        for each in ((camera, WAVELENGTHS, "A"), ("srgb", WAVELENGTHS))
    )
    codes = np.round(255 * linear_to_srgb(np.linspace(0, 1, 2**14))).astype(np.uint8)
    one_band = balancing.arrays["weights"][:, 15:16]

    def project(matrix):
        return lambda spectra, out: np.matmul(spectra, matrix, out=out).size

    def draw(spectra, out):
        return codes.take(((spectra @ to_srgb).clip(0, 1) * (2**14 - 1) + 0.5).astype(np.int32), out=out).size

    def fifth_powers(x):
        x = np.maximum(x, 0)
        return np.ones(len(x), np.float32) @ (np.square(np.square(x)) * x).astype(np.float32)

    def balance():
        gains = (sum(_by_tile(lambda: fifth_powers, rgb)) / len(_rows(rgb))) ** -0.2
        _by_tile(
            lambda: project((gains[:, None] * one_band).astype(np.float32)),
            rgb,
            np.empty((*rgb.shape[:2], 1), np.float32),
        )

    cells = {
        "evaluate, four metrics": (
            lambda: fastspec.evaluate(model, rgb, cube, colour_difference=False, **quiet),
            {"NumPy": lambda: _by_tile(_with_spectra(model, _scores), rgb, cube)},
            5,
        ),
        "simulate": (
            lambda: fastspec.simulate(cube, camera, wavelengths=WAVELENGTHS),
            {"NumPy": lambda: _by_tile(lambda: project(camera), cube, np.empty_like(rgb))},
            1,
        ),
        "render": (
            lambda: fastspec.render(rgb, model=model, size=max(rgb.shape), **quiet),
            {"NumPy": lambda: _by_tile(_with_spectra(model, draw), rgb, np.empty(rgb.shape, np.uint8))},
            1,
        ),
        "white balance, then one band": (lambda: balancing.predict(rgb, bands=[550]), {"NumPy": balance}, 1),
        "illuminant recovery": (
            lambda: fastspec.recover_illuminant(
                rgb, reflectances=cube, camera=camera, wavelengths=WAVELENGTHS, **quiet
            ),
            {"NumPy": lambda: _recover_light(rgb, cube, camera)},
            1,
        ),
        "relighting, root-polynomial 6": (
            lambda: heavy.predict(rgb, camera=camera, light="A"),
            {
                "our cube, projected": lambda: heavy.predict(rgb).reshape(-1, 31) @ lit,
                "NumPy": lambda: _by_tile(_with_spectra(heavy, project(lit)), rgb, np.empty_like(rgb)),
            },
            3,
        ),
    }
    for name in filter(wanted, cells):
        ours, theirs, target = cells[name]
        yield Cell(name, len(_rows(rgb)), ours, theirs, {}, target)

"""Pictures, cubes and models to time. They come from a real photograph that matplotlib ships."""

import os
from functools import cache

import numpy as np
from matplotlib import cbook
from PIL import Image
from scipy.ndimage import gaussian_filter

import fastspec

TINY = bool(os.environ.get("FASTSPEC_BENCHMARKS_TINY"))
"""Set by the tests, which only check that every benchmark still runs."""
WAVELENGTHS = np.arange(400.0, 701, 10)

_MANY = 32 if TINY else 1024
METHODS = {
    "linear": fastspec.Linear(),
    **{f"root-polynomial {degree}": fastspec.RootPolynomial(degree) for degree in range(2, 7)},
    **{f"polynomial {degree}": fastspec.Polynomial(degree) for degree in range(4, 7)},
    **{f"root-polynomial {degree}, 3x3": fastspec.RootPolynomial(degree, 3) for degree in (2, 6)},
    "PCA": fastspec.PCA(),
    "RBF": fastspec.RBF(50, 0.3),
    "A+": fastspec.APlus(_MANY),
    "A+, 3x3": fastspec.APlus(_MANY, 3),
    "A++": fastspec.APlusPlus(8 * _MANY),
    "sparse coding": fastspec.SparseCoding(_MANY),
    "weighted PCA": fastspec.WeightedPCA(4 if TINY else 20),
    "Delaunay": fastspec.Delaunay(),
    "mesh": fastspec.Mesh(1e-6),
}
SHIPPED, PHYSICAL = "shipped sRGB model", "root-polynomial 3, physical"
MODELS = [*METHODS, PHYSICAL, SHIPPED]


def shape_of(pixels):
    """Rows and columns in about the proportions of a photograph."""
    pixels = min(pixels, 5000) if TINY else pixels
    rows = max(1, round((0.75 * pixels) ** 0.5))
    return rows, round(pixels / rows)


def spread(image, pixels):
    """The image, mirrored or cropped to this many pixels."""
    rows, columns = shape_of(pixels)
    margins = (0, max(rows - image.shape[0], 0)), (0, max(columns - image.shape[1], 0)), (0, 0)
    return np.ascontiguousarray(np.pad(image, margins, "symmetric")[:rows, :columns])


@cache
def _portrait():
    return np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg")))


def photograph(pixels):
    """8-bit sRGB."""
    return spread(_portrait()[::9, ::7] if TINY else _portrait(), pixels)


def wavelengths(bands=31):
    return np.linspace(400, 700, bands)


def camera(channels=3, bands=31):
    peaks = np.linspace(610, 450, channels)
    response = np.exp(-0.5 * ((wavelengths(bands)[:, None] - peaks) / (110 / channels)) ** 2)
    return (response / response.sum(0)).astype(np.float32)


@cache
def _cube(bands):
    """The photograph's spectra, varied smoothly so that colour alone does not decide them."""
    spectra = fastspec.load("srgb").predict(photograph(300_000), bands=wavelengths(bands))
    noise = gaussian_filter(np.random.default_rng(0).normal(0, 2, (*spectra.shape[:2], 4)), (4, 4, 0))
    waves = np.cos(np.outer([3, 4, 5, 6], np.linspace(0, np.pi, bands)))
    return ((spectra + 0.002) * np.exp(noise @ waves)).astype(np.float32)


def cube(pixels, bands=31):
    return spread(_cube(bands), pixels)


def image(pixels, channels=3):
    """Linear float32 channels of `cube`."""
    return spread(_cube(31) @ camera(channels), pixels)


@cache
def model(name, channels=3, bands=31, **options):
    """Fitted on every third row and column, so that most of the pixels that are timed are new to it."""
    if name == SHIPPED:
        return fastspec.load("srgb")
    if name == PHYSICAL:
        return model("root-polynomial 3", physical=True)
    rgb, spectra = (_cube(31) @ camera(channels))[::3, ::3], _cube(bands)[::3, ::3]
    return fastspec.fit(
        METHODS[name],
        rgb,
        spectra,
        wavelengths=wavelengths(bands),
        quantity="reflectance",
        progress=False,
        **options,
    )

"""Real-like scenes: patches of smooth reflectances, with texture and shading, seen by a broad-band camera."""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter

import fastspec

WAVELENGTHS = np.arange(400.0, 701, 10)


def camera(channels=3, wavelengths=WAVELENGTHS):
    peaks = np.linspace(610, 450, channels)
    response = np.exp(-0.5 * ((wavelengths[:, None] - peaks) / (110 / channels)) ** 2)
    return response / response.sum(0)


def cube(seed, shape=(48, 70), wavelengths=WAVELENGTHS):
    random = np.random.default_rng(seed)
    patches = random.normal(size=(shape[0] // 6 + 1, shape[1] // 6 + 1, 6)).repeat(6, 0).repeat(6, 1)
    codes = gaussian_filter(patches, (1, 1, 0))[: shape[0], : shape[1]] + random.normal(0, 0.03, (*shape, 6))
    waves = (
        np.cos(np.outer(range(6), (wavelengths - 400) / 300 * np.pi)) * 1.8 / np.arange(1, 7)[:, None] ** 1.2
    )
    shading = np.exp(gaussian_filter(random.normal(0, 4, shape), 4)).clip(0.05, 1)
    return (shading[..., None] / (1 + np.exp(0.7 - codes @ waves))).astype(np.float32)


def scene(seed, shape=(48, 70), channels=3):
    spectra = cube(seed, shape)
    return (spectra @ camera(channels)).astype(np.float32), spectra


def scenes(count=3, channels=3):
    return tuple(map(list, zip(*(scene(seed, channels=channels) for seed in range(count)))))


@cache
def fitted(method, channels=3, **options):
    return fastspec.fit(method, *scenes(channels=channels), wavelengths=WAVELENGTHS, **options)


def assert_close(spectra, expected, tolerance=2e-4, share=1.0):
    """Each spectrum, or at least a share of them, is within a tolerance of its own peak."""
    assert spectra.shape == expected.shape
    errors = np.abs(np.asarray(spectra) - expected).max(-1) / np.maximum(np.abs(expected).max(-1), 1e-30)
    assert np.mean(errors <= tolerance) >= share, (
        f"worst {errors.max():.2g}, {np.mean(errors > tolerance):.2%} over"
    )

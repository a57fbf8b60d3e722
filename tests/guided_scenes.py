"""Scenes for the tests of guided reconstruction, and a plain float64 version of it."""

from functools import cache
from itertools import count

import numpy as np
from jobs import read
from scipy import ndimage

import fastspec

WAVELENGTHS = np.arange(400, 701, 30.0)
CAMERA = np.exp(-(((WAVELENGTHS[:, None] - [610, 540, 450]) / 50) ** 2)) / 3
_names = count()


@cache
def scene(rows=192, columns=240, seed=0, materials=40):
    """Patches of smooth random spectra, which three channels cannot tell apart, under uneven shading."""
    random = np.random.default_rng(seed)
    spectra = 0.1 + ndimage.gaussian_filter1d(random.random((materials, len(WAVELENGTHS))) ** 3, 1)
    centres = np.ones((rows, columns), bool)
    centres.flat[random.choice(centres.size, max(centres.size // 900, 3), replace=False)] = False
    nearest = ndimage.distance_transform_edt(centres, return_distances=False, return_indices=True)
    labels = random.integers(0, materials, centres.shape)[tuple(nearest)]
    shading = np.exp(2 * ndimage.gaussian_filter(random.normal(size=centres.shape), 2))
    return (0.6 * spectra[labels] * shading[..., None]).astype(np.float32)


def area_weights(fine, coarse):
    """(coarse, fine): the share of each cell that each pixel covers."""
    edges, pixels = np.arange(coarse + 1)[:, None] * fine / coarse, np.arange(fine)
    return (np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(0) * coarse / fine


def shrink(values, shape=None):
    rows, columns = shape or (values.shape[0] // 8, values.shape[1] // 8)
    down, across = area_weights(values.shape[0], rows), area_weights(values.shape[1], columns)
    return np.einsum("iy,jx,yxp->ijp", down, across, values, optimize=True)


def sharpen(folder, image, guide, **settings):
    """The report and the cube."""
    path = folder / f"cube{next(_names)}.zarr"
    if isinstance(guide, np.ndarray):
        settings.setdefault("wavelengths", WAVELENGTHS)
    return fastspec.reconstruct(image, path, guide=guide, progress=False, **settings), read(path)


def mrae(truth, estimate):
    return np.abs(estimate / truth - 1).mean()


def naive(image, guide, fitting):
    """Weighted ridge regression around each cell, and bilinear interpolation of its coefficients."""
    (rows, columns, _), image = guide.shape, image.astype(np.float64) * fitting.gains
    colours = shrink(image, (rows, columns))
    terms = np.dstack([colours, np.full((rows, columns), 0.3)]).reshape(rows * columns, -1)
    missed = (guide - colours @ fitting.prior).reshape(len(terms), -1)
    maps = np.empty((rows, columns, terms.shape[1], guide.shape[2]))
    for i, j in np.ndindex(rows, columns):
        dy, dx = np.indices((rows, columns)) - np.array([i, j])[:, None, None]
        weights = np.exp(-(dy**2 + dx**2) / (2 * 0.8**2)) * (np.maximum(abs(dy), abs(dx)) <= 2)
        weights[i, j] = 1e4
        weighted = terms.T * (weights / ((colours**2).sum(-1) + 0.05**2)).ravel()
        maps[i, j] = np.linalg.solve(
            weighted @ terms + fitting.ridge * np.eye(len(weighted)), weighted @ missed
        )
    zoom = image.shape[0] / rows, image.shape[1] / columns, 1, 1
    maps = ndimage.zoom(maps, zoom, order=1, mode="nearest", grid_mode=True)
    terms = np.dstack([image, np.full(image.shape[:2], 0.3)])
    return np.maximum(image @ fitting.prior + np.einsum("yxk,yxkb->yxb", terms, maps), 0)

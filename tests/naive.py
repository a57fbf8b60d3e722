"""Slow, obvious float64 versions of every method, which share no code with the package."""

from itertools import combinations, product
from math import gcd

import numpy as np
from scipy import spatial


def unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def stacked(image, neighbourhood):
    if neighbourhood == 1:
        return image
    padded, (rows, columns) = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge"), image.shape[:2]
    return np.concatenate([padded[y : y + rows, x : x + columns] for y in range(3) for x in range(3)], -1)


def exponents(channels, degree, roots):
    every = [e for e in product(range(degree, -1, -1), repeat=channels) if 0 < sum(e) <= degree]
    return sorted((e for e in every if not roots or gcd(*e) == 1), key=sum)


def terms(x, degree, roots):
    def term(e):
        return np.prod(
            np.maximum(x, 0) ** np.divide(e, sum(e)) if roots and sum(e) > 1 else x ** np.array(e), -1
        )

    return np.stack([term(e) for e in exponents(x.shape[-1], degree, roots)], -1)


def regression(model, x):
    features = terms(x, model.method.degree, type(model.method).__name__ != "Polynomial")
    return stacked(features, model.method.neighbourhood) @ model.arrays["weights"]


def ridge(features, spectra, amount, importance=None):
    importance = np.ones_like(spectra) if importance is None else importance
    columns = []
    for band, weight in zip(spectra.T, importance.T):
        gram = features.T * weight @ features
        columns.append(np.linalg.solve(gram + amount * np.diag(np.diag(gram)), features.T @ (weight * band)))
    return np.stack(columns, 1)


def a_plus(model, x):
    patches, anchors = stacked(x, model.method.neighbourhood), model.arrays["anchors"]
    flat_patches = unit(np.tile(anchors, model.method.neighbourhood**2))
    return np.einsum("...c,...cb->...b", patches, model.arrays["maps"][(patches @ flat_patches.T).argmax(-1)])


def a_plus_plus(model, x):
    first = unit(terms(x, {3: 6, 6: 3}[x.shape[-1]], False) @ model.arrays["first"])
    winners = spatial.KDTree(model.arrays["anchors"]).query(first)[1]
    return np.einsum("...c,...cb->...b", x, model.arrays["maps"][winners])


def sparse_coding(model, x):
    anchors, atoms = model.arrays["anchors"], model.arrays["atoms"]

    def one(pixel):
        best, least = np.zeros(atoms.shape[1]), np.linalg.norm(pixel)
        near = np.argsort(-anchors @ pixel)[:3]
        for support in (list(some) for size in (1, 2, 3) for some in combinations(near, size)):
            weights = np.linalg.lstsq(anchors[support].T, pixel)[0]
            if weights.min() >= 0 and (error := np.linalg.norm(weights @ anchors[support] - pixel)) < least:
                best, least = weights @ atoms[support], error
        return best

    return np.apply_along_axis(one, -1, x)


def rbf(model, x):
    squared = np.square(x[..., None, :] - model.arrays["centres"]).sum(-1)
    weights = model.arrays["weights"]
    return weights[0] + np.exp(-np.log(2) * squared / model.arrays["spread"] ** 2) @ weights[1:]


def pca(model, x):
    return x @ model.arrays["weights"][:-1] + model.arrays["weights"][-1]


def weighted_pca_itself(colour, pixels, spectra, sensitivities):
    def lab(values):
        t = values / sensitivities.sum(0)
        f = np.where(t > 216 / 24389, np.cbrt(t), t * 841 / 108 + 4 / 29)
        return np.stack(
            [116 * f[..., 1] - 16, 500 * (f[..., 0] - f[..., 1]), 200 * (f[..., 1] - f[..., 2])], -1
        )

    weights = 1 / (np.linalg.norm(lab(pixels) - lab(colour), axis=1) + 0.01)
    mean = np.average(spectra, 0, weights**2)
    components = np.linalg.svd(weights[:, None] * (spectra - mean), full_matrices=False)[2][:3]
    return mean + np.linalg.solve((components @ sensitivities).T, colour - mean @ sensitivities) @ components


def table(model, x):
    nodes = model.arrays["nodes"].astype(float)
    knots = np.concatenate([[-1 / 2, -9 / 32, -1 / 8, -1 / 32], np.linspace(0, 1, len(nodes) - 4) ** 2])

    def one(pixel):
        exposure = max(1, pixel.max())
        position = np.interp(pixel / exposure, knots, range(len(knots)))
        corner = np.minimum(position.astype(int), len(knots) - 2)
        fractions, spectrum = position - corner, nodes[tuple(corner)].copy()
        for axis in np.argsort(-fractions):
            before = nodes[tuple(corner)]
            corner[axis] += 1
            spectrum += fractions[axis] * (nodes[tuple(corner)] - before)
        return exposure * spectrum

    return np.apply_along_axis(one, -1, x / model.arrays["top"])


def delaunay(model, x):
    colours, spectra = model.arrays["colours"], model.arrays["spectra"]
    mesh = spatial.Delaunay(colours)

    def one(pixel):
        if (simplex := mesh.find_simplex(pixel)) < 0:
            return spectra[np.linalg.norm(colours - pixel, axis=1).argmin()].astype(float)
        corners = mesh.simplices[simplex]
        return np.linalg.solve(np.vstack([colours[corners].T, np.ones(4)]), [*pixel, 1]) @ spectra[corners]

    return np.apply_along_axis(one, -1, x)


def mesh(model, x):
    nodes, steps = model.arrays["nodes"].reshape(33, 33, -1).astype(float), np.linspace(-1, 1, 33)
    lines = [
        middle + steps**2 * (np.where(steps < 0, -0.1, 1.1) - middle) for middle in model.arrays["middle"]
    ]

    def one(pixel):
        *shares, brightness = model.arrays["frame"] @ pixel
        if brightness <= 0:
            return 0 * nodes[0, 0]
        positions = np.array(
            [np.interp(share / brightness, own, range(33)) for share, own in zip(shares, lines)]
        )
        i, j = corner = np.minimum(positions.astype(int), 31)
        u, v = positions - corner
        if u + v <= 1:
            return brightness * ((1 - u - v) * nodes[i, j] + u * nodes[i + 1, j] + v * nodes[i, j + 1])
        return brightness * (
            (u + v - 1) * nodes[i + 1, j + 1] + (1 - v) * nodes[i + 1, j] + (1 - u) * nodes[i, j + 1]
        )

    return np.apply_along_axis(one, -1, x)


def physical(spectrum, pixel, sensitivities):
    spectrum = np.maximum(spectrum, 0)
    basis, sizes, mixing = np.linalg.svd(sensitivities, full_matrices=False)
    peak = max(spectrum.max(), np.abs(mixing @ pixel / sizes).max() / np.sqrt(len(basis)), 1e-30)
    for _ in range(8):
        moving = (
            sensitivities * np.maximum(np.minimum(spectrum / peak, 3 - spectrum / peak), 0.03)[:, None] ** 2
        )
        moved = spectrum + moving @ np.linalg.solve(
            sensitivities.T @ moving, pixel - spectrum @ sensitivities
        )
        spectrum = moved.clip(0, 3 * peak)
        if (moved == spectrum).all():
            break
    return spectrum


BY_METHOD = {
    "Linear": regression,
    "Polynomial": regression,
    "RootPolynomial": regression,
    "APlus": a_plus,
    "APlusPlus": a_plus_plus,
    "SparseCoding": sparse_coding,
    "RBF": rbf,
    "PCA": pca,
    "WeightedPCA": table,
    "BoundedTable": table,
    "Delaunay": delaunay,
    "Mesh": mesh,
}


def predict(model, image):
    x = np.asarray(image, float)
    if model.white_balance:
        x = x / np.mean(np.maximum(x, 0) ** 5, (0, 1)) ** 0.2
    spectra = BY_METHOD[type(model.method).__name__](model, x)
    if model.physical and BY_METHOD[type(model.method).__name__] not in (mesh, table):
        for at in np.ndindex(x.shape[:-1]):
            spectra[at] = physical(spectra[at], x[at], model.sensitivities)
    return spectra

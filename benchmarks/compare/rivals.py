"""What a careful user would write in NumPy and SciPy.

Each rival works in float32 on tiles that fit the cache, reuses its buffers, and leaves products to BLAS.
`rival(model)` does any set-up, and returns a function that fills (pixels, bands) from (pixels, channels).
"""

from functools import reduce

import numpy as np
from scipy import sparse, spatial

from fastspec.methods import chromaticity, table
from fastspec.methods.regression import terms

TILE = 4096


def tiled(function, size=TILE):
    """`function` is given each tile's channels as contiguous rows, and its part of the output."""

    def run(pixels, out):
        for start in range(0, len(pixels), size):
            x = np.ascontiguousarray(pixels[start : start + size].T)
            if x.dtype.kind == "u":
                x = x * np.float32(1 / np.iinfo(x.dtype).max)
            function(x, out[start : start + size])

    return run


def expander(channels, degree, roots, dtype=np.float32, size=TILE):
    """The function from (channels, pixels) to (terms, pixels), with each product made once."""
    wanted = list(terms(channels, degree, roots))
    rows = {(term, len(term) if roots else 1): row for row, term in enumerate(wanted)}
    steps, done = [], {((channel,), 1) for channel in range(channels)}
    for order in range(2, degree + 1) if roots else ():
        done |= {((channel,), order) for channel in range(channels)}
        rows |= {((channel,), order): len(rows) + channel for channel in range(channels)}

    def plan(term, order):
        if (term, order) not in done:
            halves = [plan(part, order) for part in (term[: len(term) // 2], term[len(term) // 2 :])]
            steps.append((*halves, rows.setdefault((term, order), len(rows))))
            done.add((term, order))
        return rows[term, order]

    for term in wanted:
        plan(term, len(term) if roots else 1)
    buffer = np.empty((len(rows), size), dtype)

    def expand(x):
        planes = buffer[:, : x.shape[1]]
        planes[:channels] = x

        def root(order):
            return planes[rows[(0,), order] :][:channels]

        positive = np.maximum(planes[:channels], dtype(1e-30)) if roots else None
        logarithm = np.log(positive) if roots and degree > 2 else None
        for order in range(2, degree + 1) if roots else ():
            if order % 2:
                np.exp(logarithm * dtype(1 / order), out=root(order))
            else:
                np.sqrt(positive if order == 2 else root(order // 2), out=root(order))
        for left, right, row in steps:
            np.multiply(planes[left], planes[right], out=planes[row])
        return planes[: len(wanted)]

    return expand


def _floats(model, *names):
    return (model.arrays[name].astype(np.float32) for name in names)


def regression(model):
    (weights,), method = _floats(model, "weights"), model.method
    if method.degree == 1:

        def linear(pixels, out):
            for start in range(0, len(pixels), TILE):
                np.matmul(pixels[start : start + TILE], weights, out=out[start : start + TILE])

        return linear
    expand = expander(model.channels, method.degree, method.exposure_invariant)
    return tiled(lambda x, out: np.matmul(expand(x).T, weights, out=out))


def stacked_regression(model):
    """Takes whole images. Each row is expanded once, and all nine shifts go through one product."""
    (weights,), method = _floats(model, "weights"), model.method
    count = len(weights) // 9

    def run(image, out):
        padded, width = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge"), image.shape[1]
        expand = expander(3, method.degree, True, size=width + 2)
        ring = np.empty((3, 3, count, width), np.float32)
        turned = [np.roll(weights.reshape(3, -1), turn, 0).reshape(weights.shape) for turn in range(3)]
        for y, row in enumerate(padded):
            features = expand(row.T)
            for shift in range(3):
                ring[y % 3, shift] = features[:, shift : shift + width]
            if y >= 2:
                np.matmul(ring.reshape(-1, width).T, turned[(y + 1) % 3], out=out[y - 2])

    return run


def _with_ones(x):
    return np.vstack([x, np.ones_like(x[:1])])


def pca(model):
    (weights,) = _floats(model, "weights")
    return tiled(lambda x, out: np.matmul(_with_ones(x).T, weights, out=out))


def rbf(model):
    """All exponents come from one product with (x, |x|^2, 1). A row of zeros gives the bias."""
    centres, spread, weights = _floats(model, "centres", "spread", "weights")
    lifted = np.column_stack([2 * centres, -np.ones(len(centres)), -np.square(centres).sum(1)])
    lifted = np.vstack([0 * lifted[0], lifted * np.log(2) / spread**2]).astype(np.float32)

    def run(x, out):
        features = lifted @ _with_ones(np.vstack([x, np.einsum("cp,cp->p", x, x)]))
        np.matmul(np.exp(features, out=features).T, weights, out=out)

    return tiled(run, 2048)


def _unit(x):
    return (x / np.maximum(np.sqrt(np.einsum("cp,cp->p", x, x)), 1e-30)).T


def _blend(nodes, shares, rows, out):
    starts = np.arange(0, nodes.size + 1, nodes.shape[1], dtype=np.int32)
    entries = shares.ravel().astype(np.float32, copy=False), nodes.ravel().astype(np.int32), starts
    out[:] = sparse.csr_array(entries, (len(nodes), len(rows))) @ rows


def a_plus(model):
    tree, (maps,) = spatial.cKDTree(model.arrays["anchors"]), _floats(model, "maps")
    return tiled(lambda x, out: np.matmul(x.T[:, None], maps[tree.query(_unit(x))[1]], out=out[:, None]))


def stacked_a_plus(model):
    """Takes whole images. Pixels are sorted by anchor, so that each map is one product."""
    tree, (maps,) = spatial.cKDTree(model.arrays["anchors"]), _floats(model, "maps")

    def run(image, out):
        padded, width = np.pad(image, ((1, 1), (1, 1), (0, 0)), "edge"), image.shape[1]
        for top in range(0, len(image), 128):
            height = min(128, len(image) - top)
            shifts = [padded[top + y : top + y + height, x : x + width] for y, x in np.ndindex(3, 3)]
            patches = np.dstack(shifts).reshape(-1, 27)
            target = out[top : top + height].reshape(height * width, -1)
            winners = tree.query(_unit(reduce(np.add, shifts).reshape(-1, 3).T))[1].astype(np.uint16)
            for rows in np.split(np.argsort(winners, kind="stable"), np.bincount(winners).cumsum()[:-1]):
                if len(rows):
                    target[rows] = patches[rows] @ maps[winners[rows[0]]]

    return run


def a_plus_plus(model):
    tree, expand = spatial.cKDTree(model.arrays["anchors"]), expander(3, 6, False)
    first, maps = _floats(model, "first", "maps")
    return tiled(
        lambda x, out: np.matmul(
            x.T[:, None], maps[tree.query(_unit(first.T @ expand(x)))[1]], out=out[:, None]
        )
    )


def sparse_coding(model):
    """Every support's solution in closed form, for all pixels at once."""
    anchors, (atoms,) = model.arrays["anchors"], _floats(model, "atoms")
    tree, by_channel = spatial.cKDTree(anchors), anchors.T.copy()

    def run(x, out):
        nodes = tree.query(_unit(x), 3)[1]
        near = by_channel[:, nodes.T]
        dots = np.einsum("ckp,cp->kp", near, x)
        best = np.zeros_like(dots)
        best[0] = np.maximum(dots[0], 0)
        explained = best[0] ** 2
        with np.errstate(all="ignore"):
            for i, j in (0, 1), (0, 2), (1, 2):
                cosine, pair = np.einsum("cp,cp->p", near[:, i], near[:, j]), np.zeros_like(dots)
                pair[i], pair[j] = dots[i] - cosine * dots[j], dots[j] - cosine * dots[i]
                pair /= 1 - cosine**2
                gain = np.where(pair.min(0) >= 0, np.einsum("kp,kp->p", pair, dots), 0)
                best, explained = np.where(gain > explained, pair, best), np.maximum(gain, explained)
            normals = np.cross(near[:, [1, 2, 0]], near[:, [2, 0, 1]], axis=0)
            free = np.einsum("ckp,cp->kp", normals, x) / np.einsum("cp,cp->p", normals[:, 0], near[:, 0])
        _blend(nodes, np.where(free.min(0) >= 0, free, best).T, atoms, out)

    return tiled(run)


def _between_squares(position, last):
    knot = np.minimum(np.floor(np.copysign(np.sqrt(np.abs(position)), position)), last)
    return knot, (position - knot * np.abs(knot)) / np.abs(2 * knot + 1)


def look_up(model):
    nodes, top = _floats(model, "nodes", "top")
    side, rows = len(nodes), nodes.reshape(-1, nodes.shape[-1])
    steps, strides = side - 1 - table.BELOW, np.float32([side * side, side, 1])

    def run(x, out):
        x = x / top[:, None]
        exposure = np.maximum(x.max(0), 1)
        knots, (u, v, w) = _between_squares(np.maximum(x, 0) * (steps**2 / exposure), steps - 1)
        most = np.maximum(np.maximum(u, v), w)
        least = np.minimum(np.minimum(u, v), w)
        corner = strides @ (knots + table.BELOW)
        first = np.where(u == most, strides[0], np.where(v == most, strides[1], strides[2]))
        last = np.where(w == least, strides[2], np.where(v == least, strides[1], strides[0]))
        middle, far = u + v + w - most - least, corner + strides.sum()
        shares = np.column_stack([1 - most, most - middle, middle - least, least]) * exposure[:, None]
        _blend(np.column_stack([corner, corner + first, far - last, far]), shares, rows, out)

    return tiled(run, 2 * TILE)


def mesh(model):
    frame, middle, rows = _floats(model, "frame", "middle", "nodes")
    half, side, middle = chromaticity.HALF, chromaticity.SIDE, middle[:, None]

    def run(x, out):
        shares = frame @ x
        offset = shares[:2] / np.maximum(shares[2], 1e-30) - middle
        position = offset * np.where(offset < 0, half**2 / (middle + 0.1), half**2 / (1.1 - middle))
        (i, j), (u, v) = _between_squares(position.clip(-(half**2), half**2), half - 1)
        corner, upper = (i + half) * side + j + half, u + v > 1
        nodes = np.column_stack([np.where(upper, corner + side + 1, corner), corner + side, corner + 1])
        weights = np.column_stack([np.abs(1 - u - v), np.where(upper, 1 - v, u), np.where(upper, 1 - u, v)])
        _blend(nodes, weights * shares[2, :, None], rows, out)

    return tiled(run, 2 * TILE)


def delaunay(model):
    colours, (rows,) = model.arrays["colours"], _floats(model, "spectra")
    cells, tree = spatial.Delaunay(colours), spatial.cKDTree(colours)

    def run(x, out):
        simplices = cells.find_simplex(x.T)
        transforms, nodes, outside = cells.transform[simplices], cells.simplices[simplices], simplices < 0
        shares = np.einsum("pij,pj->pi", transforms[:, :3], x.T - transforms[:, 3])
        shares[outside], nodes[outside] = 0, tree.query(x.T[outside])[1][:, None]
        _blend(nodes, np.column_stack([shares, 1 - shares.sum(1)]), rows, out)

    return tiled(run, 4 * TILE)


def physical_regression(model):
    """One round for all pixels, and more only for those that need them."""
    estimate = regression(model)
    basis, sizes, mixing = np.linalg.svd(model.sensitivities, full_matrices=False)
    basis, to_basis = basis.astype(np.float32), (mixing / sizes[:, None]).astype(np.float32)
    pairs = (basis[:, :, None] * basis[:, None]).reshape(-1, 9)

    def settle(spectra, colours, peak, rounds):
        mobility = np.square(np.maximum(spectra / peak, 0.03))
        a, b, c = (pairs.T @ mobility).reshape(3, 3, -1)
        normals = np.cross([b, c, a], [c, a, b], axis=1)
        step = np.einsum("kcp,cp->kp", normals, colours - basis.T @ spectra) / np.einsum(
            "cp,cp->p", normals[0], a
        )
        spectra += mobility * (basis @ step)
        if len(again := np.flatnonzero(spectra.min(0) < 0)):
            rest = np.maximum(spectra[:, again], 0)
            spectra[:, again] = (
                settle(rest, colours[:, again], peak[again], rounds - 1) if rounds > 1 else rest
            )
        return spectra

    def run(x, out):
        estimate(x.T, out)
        spectra = np.maximum(out.T, 0, order="C")
        out[:] = settle(spectra, to_basis @ x, np.maximum(spectra.max(0), 1e-30), 8).T

    return tiled(run)


_BY_METHOD = {
    "PCA": pca,
    "RBF": rbf,
    "APlus": a_plus,
    "APlusPlus": a_plus_plus,
    "SparseCoding": sparse_coding,
    "WeightedPCA": look_up,
    "BoundedTable": look_up,
    "Delaunay": delaunay,
    "Mesh": mesh,
}


def rival(model):
    """The function that fills a contiguous (y, x, bands) array from a contiguous image."""
    name = type(model.method).__name__
    if model.halo:
        return (stacked_a_plus if name == "APlus" else stacked_regression)(model)
    run = _BY_METHOD.get(name, physical_regression if model.physical else regression)(model)
    return lambda image, out: run(image.reshape(-1, image.shape[-1]), out.reshape(-1, out.shape[-1]))

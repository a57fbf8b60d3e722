"""What a careful user would write in CuPy and PyTorch, in float32.

`rivals(model)` gives functions by name, each of which fills (pixels, bands) from (pixels, 3). Where tiling
may help, there is one for a tile that fits the cache and one for a large tile.
"""

import cupy
import numpy as np
import torch

from fastspec.kernels.search import MARGIN, SIDE, grid_tables
from fastspec.methods.regression import terms

TILES = {"small tiles": 2**18, "large tiles": 2**22}
_LISTED = 8


def _tiled(name, function, tiles=TILES):
    """The last tile overlaps the one before, so that all have one shape."""

    def run(pixels, out, size):
        pixels, out = (map(cupy.asarray, (pixels, out))) if name.startswith("CuPy") else (pixels, out)
        size = min(size, len(pixels))
        for start in (*range(0, len(pixels) - size, size), len(pixels) - size):
            function(pixels[start : start + size], out[start : start + size])

    return {f"{name}, {label}": lambda x, out, size=size: run(x, out, size) for label, size in tiles.items()}


def _compiled(function):
    return torch.compile(function, dynamic=False, fullgraph=True)


def _tensors(model, *names):
    return (torch.tensor(model.arrays[name], dtype=torch.float32).cuda() for name in names)


def _by_features(expand, weights):
    """`expand` gives a list of (pixels, 1) features. They meet the weights in BLAS, or in one kernel."""
    stacked = _compiled(lambda x: torch.cat([feature.T for feature in expand(x)]))
    fused = _compiled(
        lambda x, out: out.copy_(sum(feature * row for feature, row in zip(expand(x), weights)))
    )
    return {
        **_tiled("torch.compile and BLAS", lambda x, out: torch.mm(stacked(x).T, weights, out=out)),
        "torch.compile, fused": fused,
    }


def _cupy_features(lines, weights):
    """One elementwise kernel makes all the features, and BLAS does the rest."""
    body = "".join(f"features[{row} * _ind.size() + i] = {line};" for row, line in enumerate(lines[1:]))
    kernel = cupy.ElementwiseKernel(
        "float32 x0, float32 x1, float32 x2",
        "raw float32 features",
        lines[0] + body,
        options=("--use_fast_math",),
    )

    def run(x, out):
        features = cupy.empty((len(weights), len(x)), np.float32)
        kernel(*x.T, features)
        cupy.matmul(features.T, cupy.asarray(weights), out=out)

    return _tiled("CuPy", run)


def regression(model):
    (weights,), degree = _tensors(model, "weights"), model.method.degree
    wanted = list(terms(3, degree, True))

    def expand(x):
        roots = {n: x.clamp(min=1e-30).log2().mul(1 / n).exp2() if n > 1 else x for n in range(1, degree + 1)}
        made = {(n, (c,)): roots[n][:, c : c + 1] for n in roots for c in range(3)}
        for term in wanted:
            for size in range(2, len(term) + 1):
                if (len(term), term[:size]) not in made:
                    made[len(term), term[:size]] = (
                        made[len(term), term[: size - 1]] * made[len(term), term[size - 1 : size]]
                    )
        return [made[len(term), term] for term in wanted]

    roots = "".join(
        f"float r{n}_{c} = " + (f"powf(fmaxf(x{c}, 1e-30f), 1.f / {n});" if n > 1 else f"x{c};")
        for n in range(1, degree + 1)
        for c in range(3)
    )
    products = [" * ".join(f"r{len(term)}_{c}" for c in term) for term in wanted]
    plain = {"PyTorch": lambda x, out: torch.mm(x, weights, out=out)} if degree == 1 else {}
    return {**_by_features(expand, weights), **_cupy_features([roots, *products], weights), **plain}


def rbf(model):
    (weights,), spread = _tensors(model, "weights"), float(model.arrays["spread"][0])
    centres = (model.arrays["centres"] / spread).tolist()

    def expand(x):
        r, g, b = (x / spread).split(1, 1)
        return [r * 0 + 1, *((-((r - u) ** 2) - (g - v) ** 2 - (b - w) ** 2).exp2() for u, v, w in centres)]

    scaled = "".join(f"float y{c} = x{c} * {1 / spread:e}f;" for c in range(3))
    gaussians = [
        f"exp2f({''.join(f'- (y{c} - {at:e}f) * (y{c} - {at:e}f)' for c, at in enumerate(centre))})"
        for centre in centres
    ]
    return {**_by_features(expand, weights), **_cupy_features([scaled, "1", *gaussians], weights)}


def a_plus(model):
    """The search is by brute force, or else borrows our grid, and leaves crowded cells to brute force."""
    anchors, maps = _tensors(model, "anchors", "maps")
    grid = grid_tables(model.arrays["anchors"], 1)
    begins, ends = grid["spans"].T
    listed = grid["candidates"][np.minimum(begins[:, None] + np.arange(_LISTED), ends[:, None] - 1)]
    listed, crowded = (
        torch.tensor(listed.astype(np.int32)).cuda(),
        torch.tensor(ends - begins > _LISTED).cuda(),
    )

    def distances(x, places):
        unit = x * x.square().sum(1, keepdim=True).clamp(min=1e-30).rsqrt()
        return sum((unit[:, c : c + 1] - places[..., c]) ** 2 for c in range(3))

    def nearest(x):
        return distances(x, anchors[None]).argmin(1)

    @_compiled
    def nearest_listed(x):
        u, v = ((x[:, :2] / x.sum(1, keepdim=True) + MARGIN) * (SIDE / (1 + 2 * MARGIN))).floor().long().T
        cell = torch.where((u >= 0) & (v >= 0) & (u < SIDE) & (v < SIDE), u * SIDE + v, SIDE * SIDE)
        best, least = listed[cell, 0], distances(x, anchors[listed[cell, :1]])[:, 0]
        for k in range(1, _LISTED):
            distance = distances(x, anchors[listed[cell, k : k + 1]])[:, 0]
            best, least = torch.where(distance < least, listed[cell, k], best), distance.minimum(least)
        return best, crowded[cell]

    blend = _compiled(lambda x, best, out: out.copy_(sum(x[:, c : c + 1] * maps[best, c] for c in range(3))))
    all_nearest, some_nearest = _compiled(nearest), torch.compile(nearest, dynamic=True)

    def on_grid(x, out):
        best, unsure = nearest_listed(x)
        if len(rows := unsure.nonzero()[:, 0]):
            best[rows] = some_nearest(x[rows]).int()
        blend(x, best, out)

    def in_cupy(x, out):
        best = (x @ cupy.asarray(anchors).T).argmax(1)
        cupy.sum(x[:, :, None] * cupy.asarray(maps)[best], 1, out=out)

    return {
        "torch.compile, on our grid": on_grid,
        "torch.compile, brute force": lambda x, out: blend(x, all_nearest(x), out),
        **_tiled("CuPy", in_cupy, {"small tiles": 2**18}),
    }


def rivals(model):
    torch.compiler.reset()  # Or it would stop compiling the same function for one more model.
    return {"RBF": rbf, "APlus": a_plus}.get(type(model.method).__name__, regression)(model)

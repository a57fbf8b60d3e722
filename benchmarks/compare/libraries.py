"""The same predictions by JAX, scikit-learn and colour-science, where they can do the job."""

from functools import partial
from importlib.util import find_spec

import numpy as np

from fastspec.colour.catalogue import colour_science
from fastspec.methods.regression import terms

TILE = 2**14


def _by_tile(function, image):
    """Results are left where the library put them: copying them into one cube would only slow it down."""
    pixels = image.reshape(-1, image.shape[-1])
    for start in range(0, len(pixels), TILE):
        function(pixels[start : start + TILE])


def _jax(model):
    import jax
    import jax.numpy as jnp

    arrays, method = {name: array.astype(np.float32) for name, array in model.arrays.items()}, model.method

    def features(x):
        if "centres" in arrays:
            squared = sum(jnp.square(x[c] - arrays["centres"][:, c, None]) for c in range(len(x)))
            return jnp.vstack([jnp.ones_like(x[:1]), jnp.exp2(-squared / arrays["spread"] ** 2)])
        roots = method.exposure_invariant
        bases = [
            x if d == 1 or not roots else jnp.exp(jnp.log(jnp.maximum(x, 1e-30)) / d)
            for d in range(1, method.degree + 1)
        ]
        bases = jax.lax.optimization_barrier(bases)  # Or XLA takes each root again for every term.
        return jnp.stack(
            [_product(bases[len(term) - 1], term) for term in terms(len(x), method.degree, roots)]
        )

    compiled = jax.jit(lambda pixels: features(pixels.T).T @ arrays["weights"])
    return lambda tile: compiled(tile).block_until_ready()


def _product(rows, term):
    return rows[term[0]] if len(term) == 1 else rows[term[0]] * _product(rows, term[1:])


def _scikit_learn(model):
    from sklearn.preprocessing import PolynomialFeatures

    expansion = PolynomialFeatures(model.method.degree, include_bias=False, order="F").fit(
        np.ones((1, model.channels))
    )
    weights = model.arrays["weights"].astype(np.float32)
    return lambda tile: expansion.transform(tile) @ weights


def _colour_science(model):
    expand = colour_science().characterisation.polynomial_expansion_Finlayson2015
    weights = model.arrays["weights"]
    return lambda tile: expand(tile, model.method.degree, model.method.exposure_invariant) @ weights


def library_rivals(model, image):
    """By name. They order their terms as they like, so their results are not compared with ours."""
    name, makers = type(model.method).__name__, {}
    if model.halo or model.physical:
        return {}
    if name in ("Linear", "Polynomial", "RootPolynomial", "RBF") and find_spec("jax"):
        makers["JAX"] = _jax
    if name == "Polynomial":
        makers["scikit-learn"] = _scikit_learn
    if name in ("Polynomial", "RootPolynomial") and model.method.degree <= 4 and model.channels == 3:
        makers["colour-science"] = _colour_science
    return {label: partial(_by_tile, make(model), image) for label, make in makers.items()}

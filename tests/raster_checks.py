"""The laws that every reader obeys, whatever its format."""

import pickle

import numpy as np

from fastspec.io.formats import open_raster

ALL = slice(None)


def noise(shape, dtype=np.uint8, seed=0):
    values = np.random.default_rng(seed).random(shape)
    return (values if np.dtype(dtype).kind == "f" else values * np.iinfo(dtype).max).astype(dtype)


def pixels_of(path):
    return open_raster(path).read(ALL, ALL)


def light_of(path):
    """Linear sRGB in float64, by the raster's own encoding."""
    raster = open_raster(path)
    light = raster.encoding.linearise(raster.read(ALL, ALL)[..., : raster.shape[2]])
    return light if raster.encoding.matrix is None else light @ raster.encoding.matrix.T


def assert_reads(path, expected, **options):
    """The whole and any window match, in this process and after a trip as a small pickle."""
    raster = open_raster(path, **options)
    assert (*raster.shape[:2], raster.shape[2] + raster.alpha) == expected.shape
    np.testing.assert_array_equal(raster.read(ALL, ALL), expected)
    assert len(pickle.dumps((raster.read, raster.fingerprint))) < 2000
    copy = pickle.loads(pickle.dumps(raster))
    assert copy.fingerprint() == raster.fingerprint()
    random = np.random.default_rng(1)
    for _ in range(6):
        rows, columns = (
            slice(*sorted(random.integers(0, side + 1, 2).tolist())) for side in raster.shape[:2]
        )
        window = copy.read(rows, columns)
        assert window.dtype == raster.dtype and window.dtype.isnative
        np.testing.assert_array_equal(window, expected[rows, columns])
    return raster


def truncate(path, size):
    """Cut a file short, and return its former size."""
    whole = path.read_bytes()
    path.write_bytes(whole[:size])
    return len(whole)

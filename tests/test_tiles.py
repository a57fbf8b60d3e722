"""Grids, the chunk cache, the runner, sources and lazy arrays."""

import threading
from collections import Counter
from dataclasses import replace
from itertools import count, product

import dask.array
import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import linear_model, picture, stacked_model, watched

import fastspec
from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.tiles import chunk_cache
from fastspec.tiles.chunk_cache import cached
from fastspec.tiles.grid import Grid, Tile, cut, read_with_halo
from fastspec.tiles.lazy import lazy_array
from fastspec.tiles.runner import Runner
from fastspec.tiles.source import as_raster

sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))


def header(rows, columns, chunks=(1, 1)):
    return Raster("image", (rows, columns, 3), np.dtype(np.uint8), None, chunks)


@settings(derandomize=True, deadline=None)
@given(sizes, sizes, sizes)
def test_a_grid_covers_each_pixel_once(image, tile, group):
    covered = np.zeros(image, int)
    for each in Grid(image, tile, group):
        covered[each.rows, each.columns] += 1
    assert (covered == 1).all()


@settings(derandomize=True, deadline=None)
@given(sizes, sizes, st.integers(1, 10**5))
def test_tiles_line_up_with_the_output(chunks, multiple, pixels):
    tiles = cut([header(900, 700, chunks)], pixels, multiple=multiple)
    assert tiles.tile[0] % multiple[0] == tiles.tile[1] % multiple[1] == 0


def test_tiles_keep_to_the_budget_or_are_refused():
    tiles = Runner(2, "8MB").tiles([header(10**5, 10**5, (256, 256))], bytes_per_pixel=1000)
    assert 2 * tiles[0].pixels * 1000 <= 8e6
    with pytest.raises(FastspecError, match=r"needs .*--memory .* tiled TIFF"):
        Runner(2).tiles([header(10**5, 10**5, (10**5, 10**5))], bytes_per_pixel=100)


@pytest.mark.parametrize(
    ("chunks", "most"),
    [((1, 3000), 1), ((2000, 3000), 1), ((100, 100), 4), ((700, 900), 4), ((600, 3000), 1), ((256, 256), 1)],
)
def test_no_source_chunk_is_decoded_many_times(tmp_path, chunks, most):
    pixels, reads = picture(2000, 3000), []
    fastspec.reconstruct(
        cached(watched(pixels, reads, chunks=chunks)),
        tmp_path / "c.zarr",
        linear_model(),
        bands=[550],
        threads=1,
    )
    decoded = Counter()
    for window in reads:
        spans = (range(s.start // side, (s.stop - 1) // side + 1) for s, side in zip(window, chunks))
        decoded.update(product(*spans))
    assert max(decoded.values()) <= most


def test_the_cache_gives_what_the_source_does():
    pixels = picture(1500, 1400)
    raster = cached(watched(pixels, [], chunks=(600, 500)))
    for window in (np.s_[:, :], np.s_[590:610, 490:1010], np.s_[5:6, 7:9], np.s_[600:600, :]):
        assert np.array_equal(raster.read(*window), pixels[window])


def test_the_cache_lets_go_of_earlier_scenes(monkeypatch):
    monkeypatch.setattr(chunk_cache, "SPARE_BYTES", 0)
    scenes = [cached(watched(picture(), [], chunks=(600, 700))) for _ in range(5)]
    for scene in scenes:
        scene.read(slice(0, 1), slice(0, 1))
    assert [len(scene.read.chunks) for scene in scenes] == [0, 0, 0, 1, 1]


def test_a_halo_stops_at_the_border():
    pixels = picture(9, 9)
    window, origin = read_with_halo(as_raster(pixels), Tile(slice(0, 3), slice(4, 9)), 2)
    assert np.array_equal(window, pixels[:5, 2:]) and origin == (0, 2)


def test_results_come_in_order_and_items_are_drawn_as_needed():
    items = count()
    results = Runner(2, "1MB", False).map(pow, 2, items, description="", result_bytes=10**6)
    assert [next(results) for _ in range(5)] == [1, 2, 4, 8, 16]
    assert next(items) < 10
    results.close()


def test_tasks_run_side_by_side():
    results = Runner(2, progress=False).map(
        lambda both, _: both.wait(10), threading.Barrier(2), "ab", description=""
    )
    assert sorted(results) == [0, 1]


@pytest.mark.parametrize("settings", [{"threads": 0}, {"threads": 1.5}, {"memory": "lots"}, {"memory": -1}])
def test_bad_limits_are_refused(settings):
    with pytest.raises(FastspecError, match=next(iter(settings))):
        Runner(**settings)


@pytest.mark.parametrize(
    "wrap",
    [
        np.asarray,
        lambda a: dask.array.from_array(a, (7, 5, 2)),
        lambda a: xarray.DataArray(a.transpose(2, 0, 1), dims=("band", "y", "x")),
        lambda a: xarray.DataArray(a.transpose(1, 2, 0), dims=("x", "anything", "y")).chunk(4),
    ],
)
def test_every_kind_of_array_reads_alike(wrap):
    pixels = picture(20, 30)
    assert np.array_equal(as_raster(wrap(pixels)).read(slice(3, 11), slice(4, 29)), pixels[3:11, 4:29])


@pytest.mark.parametrize(
    ("index", "most"),
    [
        (np.s_[5000, 7000], 31),
        (np.s_[10:20, 30:50, 4], 200),
        (np.s_[:1000, :1000, 7], 10**6),
        (np.s_[3, 5:9, [9, 2, 9]], 4 * 31),
        (np.s_[20:40:3, -5:, ::10], 20 * 5 * 4),
        (np.s_[40:20:-3, -5:, ::10], 2**23),  # Dask hands no negative step down, so this takes a block.
    ],
)
def test_a_lazy_array_computes_little_more_than_is_selected(index, most):
    computed = []

    def values(tile, planes):
        computed.append(tile.pixels * len(planes))
        return np.r_[tile.rows][:, None, None] * 1e7 + np.r_[tile.columns][:, None] * 100 + planes

    shape = (20_000, 20_000, 31)
    axes = [np.broadcast_to(axis, shape)[index] for axis in np.ogrid[: shape[0], : shape[1], :31]]
    selected = lazy_array(values, shape, np.float64)[index].compute()
    expected = axes[0] * 1e7 + axes[1] * 100 + axes[2]
    assert np.array_equal(selected, expected if selected.shape == expected.shape else expected.T)
    assert sum(computed) <= most


@pytest.mark.parametrize(
    ("selection", "most"),
    [({"y": 900, "x": 1500}, 9), ({"y": slice(5, 25), "x": slice(7, 37), "wavelength": 3}, 22 * 32)],
)
def test_a_lazy_cube_reads_little_more_of_its_file_than_is_selected(monkeypatch, selection, most):
    pixels, reads = picture(2000, 3000), []
    monkeypatch.setattr(
        "fastspec.workflows.open.open_raster", lambda *_, **__: watched(pixels, reads, chunks=(256, 256))
    )
    selected = stacked_model().predict(fastspec.open("image")).isel(selection).values
    assert sum(Tile(*window).pixels for window in reads) <= most
    whole = xarray.DataArray(stacked_model().predict(pixels[:1000, :1600]), dims=("y", "x", "wavelength"))
    np.testing.assert_allclose(selected, whole.isel(selection), atol=1e-6)


def test_a_lazy_array_is_read_without_its_blocks():
    asked = []

    def values(tile, planes):
        asked.append(tile.shape)
        return picture(2000, 2000)[tile.rows, tile.columns, planes]

    cube = xarray.DataArray(
        lazy_array(values, (2000, 2000, 3), np.uint8, planes_first=True), dims=("band", "y", "x")
    )
    assert np.array_equal(as_raster(cube).read(slice(1, 3), slice(4, 9)), picture(2000, 2000)[1:3, 4:9])
    assert asked == [(2, 5)]


def test_dask_s_default_chunks_fit_the_default_budget(tmp_path):
    image = dask.array.zeros((50_000, 50_000, 3), dtype=np.uint8)
    raster = replace(as_raster(image), fingerprint=lambda: "")
    plan = fastspec.reconstruct(
        raster, tmp_path / "c.zarr", linear_model(), region=np.s_[:99, :], threads=2, dry_run=True
    )
    assert plan.threads == 2


def test_a_variable_that_xarray_has_not_loaded_is_sliced(tmp_path):
    pixels = picture(20, 30)
    xarray.Dataset({"rgb": (("band", "y", "x"), pixels.transpose(2, 0, 1))}).to_zarr(
        tmp_path / "i", zarr_format=2
    )
    image = xarray.open_zarr(tmp_path / "i", chunks=None).rgb
    assert np.array_equal(as_raster(image).read(slice(3, 11), slice(4, 29)), pixels[3:11, 4:29])

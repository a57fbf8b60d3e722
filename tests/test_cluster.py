"""A real scheduler on loopback, with worker processes."""

import os
from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import psutil
import pytest
from jobs import contents, linear_model, picture, read, save_zarr, wait_for_tiles

import fastspec
from fastspec.cli.main import main
from fastspec.tiles.runner import Runner

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    linear_model()
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def test_what_is_shared_reaches_each_worker_once(client):
    seen = set(
        Runner().map(lambda shared, _: (os.getpid(), id(shared)), ["model"], range(60), description="")
    )
    assert len(seen) == len(dict(seen)) and os.getpid() not in dict(seen)


def test_the_command_joins_a_scheduler_and_keeps_its_own_working_folder(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    linear_model().save("m.fastspec")
    for name in "abcd":
        save_zarr(f"images/{name}.zarr", picture(50, 60))
    tasks = cluster.scheduler.n_tasks
    for paths in (["images/a.zarr", "a.zarr"], ["images", "cubes"]):
        assert (
            main(["reconstruct", *paths, "-m", "m.fastspec", "--scheduler", cluster.scheduler_address]) == 0
        )
    assert cluster.scheduler.n_tasks > tasks
    for cube in ("a.zarr", "cubes/d.zarr"):
        np.testing.assert_allclose(read(cube), linear_model().predict(picture(50, 60)), atol=1e-6)


def test_an_array_persisted_on_the_cluster(client, tmp_path):
    pixels, model = picture(), linear_model()
    held = dask.array.from_array(pixels, (200, 300, 3)).map_blocks(np.copy).persist()
    fastspec.reconstruct(held, tmp_path / "c.zarr", model)
    np.testing.assert_allclose(read(tmp_path / "c.zarr"), model.predict(pixels), atol=1e-6)
    np.testing.assert_allclose(model.predict(held).compute(), model.predict(pixels), atol=1e-6)


def test_a_killed_worker_costs_only_its_tile(cluster, tmp_path):
    source, model = save_zarr(tmp_path / "i.zarr", picture(2048, 2048)), linear_model()
    settings = {"chunks": (2, 64, 64), "bands": [430, 550]}
    fastspec.reconstruct(source, tmp_path / "local.zarr", model, **settings)
    with distributed.Client(cluster) as client, ThreadPoolExecutor(1) as pool:
        victim = psutil.Process(next(iter(client.run(os.getpid).values())))
        job = pool.submit(fastspec.reconstruct, source, tmp_path / "c.zarr", model, **settings)
        wait_for_tiles(tmp_path / "c.zarr", 2, lambda: not job.done())
        victim.kill()
        assert not job.done()
        job.result(120)
    assert contents(tmp_path / "c.zarr") == contents(tmp_path / "local.zarr")

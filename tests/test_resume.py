"""Jobs that are stopped, repeated, changed, or run twice at once."""

import shutil
import signal
from dataclasses import replace
from pathlib import Path

import dask.array
import numpy as np
import pytest
import zarr
from jobs import (
    balancing_model,
    contents,
    linear_model,
    opens_anywhere,
    picture,
    read,
    save_zarr,
    stacked_model,
    start,
    wait_for_tiles,
    watched,
)

import fastspec
from fastspec.errors import FastspecError
from fastspec.io.ledger import JobId, Ledger
from fastspec.io.site import Site, progress_of

PIXELS = picture(1000, 1000)
TILES = 8


def run(path, source=PIXELS, model=None, **settings):
    return fastspec.reconstruct(source, path, model or linear_model(), threads=1, **settings)


def interrupt(path, after=3, **settings):
    with pytest.raises(KeyboardInterrupt):
        run(path, watched(PIXELS, [], fail_after=after), progress=False, **settings)


@pytest.fixture
def cube(tmp_path):
    return tmp_path / "cube.zarr"


@pytest.mark.parametrize("settings", [{}, {"zarr_format": 2, "compression": "zstd"}])
def test_resuming_does_only_what_is_missing(tmp_path, cube, settings):
    interrupt(cube, **settings)
    assert not opens_anywhere(cube)
    assert str(progress_of(cube)).startswith(f"3 of {TILES} tiles")
    assert run(cube, dry_run=True, **settings).tiles_done == 3
    zarr.open(cube)  # A curious user, whose default mode writes an empty group there.
    report = run(cube, watched(PIXELS, reads := []), **settings)
    assert (report.tiles_skipped, len(reads)) == (3, TILES - 3)
    run(tmp_path / "unbroken.zarr", **settings)
    assert contents(cube) == contents(tmp_path / "unbroken.zarr")
    assert run(cube, watched(PIXELS, [], fail_after=0), **settings).tiles_skipped == TILES


@pytest.mark.parametrize("suffix", [".tif", ".hdr"])
def test_other_formats_resume_and_replace_alike(tmp_path, suffix):
    path = tmp_path / f"cube{suffix}"
    interrupt(path)
    assert not path.exists() and progress_of(path).done == 3
    assert run(path).tiles_skipped == 3
    assert run(path).tiles_done == 0
    np.testing.assert_allclose(
        fastspec.open(path).transpose("y", "x", ...), linear_model().predict(PIXELS), atol=1e-6
    )
    with pytest.raises(FastspecError, match="--overwrite"):
        run(path, bands=[550])
    run(path, bands=[550], overwrite=True)
    assert fastspec.open(path).shape[0] == 1
    assert not list(tmp_path.glob("*.partial"))


def test_chunks_that_went_missing_are_written_again(cube):
    interrupt(cube)
    (cube / "spectra/c/0/0/0").unlink()
    (cube / "spectra/c/1/0/2").write_bytes(b"")
    assert run(cube).tiles_skipped == 1
    np.testing.assert_allclose(read(cube), linear_model().predict(PIXELS), atol=1e-6)


def test_a_finished_cube_that_lost_a_chunk_is_not_taken_for_whole(cube):
    run(cube)
    whole = contents(cube)
    (cube / "spectra/c/1/3/3").write_bytes(b"")
    with pytest.raises(FastspecError, match=r"lost some of its chunks.*--overwrite"):
        run(cube)
    run(cube, overwrite=True)
    assert contents(cube) == whole


def test_a_folder_that_vanishes_during_the_job_gives_no_cube(cube):
    source = watched(PIXELS, [])

    def remove_then_read(rows, columns):
        shutil.rmtree(cube)
        return source.read(rows, columns)

    with pytest.raises(FastspecError, match="was removed"):
        run(cube, replace(source, read=remove_then_read))
    assert not opens_anywhere(cube)


def test_a_file_that_appears_during_the_job_is_kept(tmp_path):
    source, path = watched(PIXELS, []), tmp_path / "cube.tif"

    def save_then_read(rows, columns):
        path.write_text("mine")
        return source.read(rows, columns)

    with pytest.raises(FastspecError, match="not a cube"):
        run(path, replace(source, read=save_then_read))
    assert path.read_text() == "mine"


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda: {"source": picture(1000, 1000, seed=1)}, "another source"),
        (lambda: {"model": stacked_model()}, "another model"),
        (lambda: {"encoding": "srgb"}, "other settings"),
        (lambda: {"dtype": "uint16"}, "other settings"),
        (lambda: {"region": np.s_[1:, :]}, "other settings"),
    ],
)
def test_another_job_is_never_mixed_in(tmp_path, cube, finished, change, named):
    (run if finished else interrupt)(cube)
    before = contents(tmp_path)
    with pytest.raises(FastspecError, match=f"{named}.*--overwrite"):
        run(cube, **change())
    assert contents(tmp_path) == before
    assert run(cube, overwrite=True, **change()).tiles_skipped == 0
    run(tmp_path / "fresh.zarr", **change())
    assert contents(cube) == contents(tmp_path / "fresh.zarr")


def test_a_change_behind_a_dask_array_is_noticed(tmp_path, cube):
    source = zarr.open_array(save_zarr(tmp_path / "i.zarr", PIXELS))
    run(cube, dask.array.from_zarr(source))
    assert run(cube, dask.array.from_zarr(source)).tiles_done == 0
    source[999, 999] = 0
    with pytest.raises(FastspecError, match="another source"):
        run(cube, dask.array.from_zarr(source))


def test_a_source_that_changes_during_the_job_gives_no_cube(cube):
    with pytest.raises(FastspecError, match="changed while"):
        run(cube, watched(PIXELS, reads := [], fingerprint=lambda: str(bool(reads))))
    assert not cube.exists()


def test_gains_are_measured_once_and_recorded(tmp_path, cube):
    model = balancing_model()
    run(tmp_path / "unbroken.zarr", watched(PIXELS, reads := []), model)
    interrupt(cube, after=len(reads) - 2, model=model)
    report = run(cube, watched(PIXELS, reads := []), model)
    assert len(reads) == 2
    assert zarr.open_group(cube).attrs["white_balance_gains"] == list(report.gains)
    np.testing.assert_allclose(read(cube), model.predict(PIXELS, gains=report.gains), atol=1e-6)


def test_the_old_cube_stays_until_the_new_is_whole(tmp_path, cube):
    run(cube)
    before = contents(cube)
    interrupt(cube, bands=[550], overwrite=True)
    assert contents(cube) == before and progress_of(cube).done == 3
    assert run(cube, bands=[550], overwrite=True).tiles_skipped == 3
    assert read(cube).shape == (1000, 1000, 1) and list(tmp_path.iterdir()) == [cube]


def test_a_stop_between_the_two_renames_loses_nothing(tmp_path, cube, monkeypatch):
    run(cube)
    move = Path.replace

    def stop_before_arrival(path, target):
        if target == cube:
            raise KeyboardInterrupt
        return move(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_before_arrival)
        run(cube, bands=[550], overwrite=True)
    assert run(cube, bands=[550], overwrite=True).tiles_done == 0
    assert read(cube).shape == (1000, 1000, 1) and list(tmp_path.iterdir()) == [cube]


@pytest.mark.parametrize(
    "make",
    [
        lambda p: p.write_text("mine"),
        lambda p: save_zarr(p, PIXELS[:9]),
        lambda p: shutil.copytree(Path(__file__).parent / "stored", p),
    ],
)
def test_only_a_cube_is_ever_replaced(tmp_path, cube, make):
    make(cube)
    before = contents(tmp_path)
    with pytest.raises(FastspecError, match="not a cube"):
        run(cube, overwrite=True)
    assert contents(tmp_path) == before


def test_the_source_is_never_written_over(tmp_path, cube):
    run(cube)
    inner, outer = save_zarr(cube / "image.zarr", PIXELS), save_zarr(tmp_path / "i.zarr", PIXELS)
    (tmp_path / "link.zarr").symlink_to(outer)
    before = contents(tmp_path)
    for source, destination in [
        (inner, cube),
        (outer, outer),
        (outer, tmp_path / "link.zarr"),
        (outer, outer / "c.zarr"),
    ]:
        with pytest.raises(FastspecError, match="the source"):
            run(destination, source, overwrite=True)
    assert contents(tmp_path) == before


def test_a_second_run_is_kept_out(cube):
    with Site(cube).lock(), pytest.raises(FastspecError, match="another run"):
        run(cube)
    assert run(cube).tiles_done == TILES


def test_of_two_claims_one_stands(tmp_path):
    first, second = JobId("a", "b", "c"), JobId("a", "b", "d")
    ledger = Ledger(str(tmp_path))
    assert [ledger.claim(job, 1) for job in (first, second, first)] == [True, False, True]


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """The arguments of a job with many small chunks, and the files of its cube."""
    folder = tmp_path_factory.mktemp("job")
    source = save_zarr(folder / "image.zarr", picture(2048, 2048))
    linear_model().save(folder / "model.fastspec")
    run(folder / "cube.zarr", str(source), chunks=(2, 64, 64), bands=[430, 550])
    settings = ["--model", folder / "model.fastspec", "--chunks", "2,64,64", "--bands", "430,550"]
    return source, settings, contents(folder / "cube.zarr")


def test_kills_at_random_moments_lose_nothing(cube, long_job):
    source, settings, expected = long_job
    moments = np.sort(np.random.default_rng(4).choice(np.arange(1, 24), 3, replace=False))
    for tiles, how in zip(moments, (signal.SIGKILL, signal.SIGINT, signal.SIGKILL)):
        job = start(source, cube, *settings, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        wait_for_tiles(cube, tiles, lambda job=job: job.poll() is None)
        job.send_signal(how)
        assert "Traceback" not in job.communicate()[1]
        assert not opens_anywhere(cube) or expected.items() <= contents(cube).items()
    assert "already" in start(source, cube, *settings).communicate()[0]
    assert contents(cube) == expected


def test_a_write_that_finds_no_room_is_explained_and_resumed(cube, long_job):
    resource = pytest.importorskip("resource")
    source, settings, expected = long_job
    job = start(
        source, cube, *settings, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
    )
    (message,) = job.communicate()[1].splitlines()
    assert job.returncode == 1 and "no room left" in message and not opens_anywhere(cube)
    assert start(source, cube, *settings).communicate()[1] == ""
    assert contents(cube) == expected

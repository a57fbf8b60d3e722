"""A real S3 server, SeaweedFS, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from jobs import linear_model, opens_anywhere, picture, read, save_zarr, start, watched
from PIL import Image

import fastspec
from fastspec.errors import FastspecError
from fastspec.io.site import progress_of

s3fs = pytest.importorskip("s3fs")
WEED = shutil.which("weed") or shutil.which("weed", path=Path(__file__).parents[1] / ".tools/seaweedfs/bin")
pytestmark = pytest.mark.skipif(WEED is None, reason="SeaweedFS is not installed: run .ci/seaweedfs")

KEY, SECRET = "test-access-key", "test-secret-key"
PIXELS = picture(600, 1000)
BANDS = {"bands": [430, 550]}


def free_ports(names):
    with ExitStack() as stack:
        return {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }


def server_command(folder, ports):
    user = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    settings = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3.ip.bind": "127.0.0.1",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "master.raftHashicorp": "true",  # It elects itself at once.
        "volume.max": 32,
    }
    return [WEED, "server", "-s3", *(f"-{name}={value}" for name, value in settings.items())]


def make_bucket(server):
    files = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
    deadline = time.monotonic() + 90
    while True:
        try:
            files.makedirs("test", exist_ok=True)
            files.pipe_file("test/ready", b"ready")
            return files
        except Exception:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@pytest.fixture(scope="module", autouse=True)
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weed")
    ports = free_ports(
        f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    )
    environment = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        server = subprocess.Popen(server_command(folder, ports), cwd=folder, stdout=log, stderr=log)
        try:
            yield make_bucket(server)
        finally:
            server.kill()
            server.wait()
            s3fs.S3FileSystem.clear_instance_cache()


def run(url, source=PIXELS, **settings):
    return fastspec.reconstruct(source, url, linear_model(), progress=False, **BANDS | settings)


def expect(url, pixels=PIXELS):
    np.testing.assert_allclose(read(url), linear_model().predict(pixels, **BANDS), atol=1e-6)


def test_source_model_and_cube_all_in_a_bucket(files):
    linear_model().save("s3://test/model.fastspec")
    source = save_zarr("s3://test/image.zarr", PIXELS)
    job = start(source, "s3://test/all.zarr", "--model", "s3://test/model.fastspec", "--bands", "430,550")
    printed = "".join(job.communicate())
    assert job.returncode == 0, printed
    expect("s3://test/all.zarr")
    np.testing.assert_array_equal(
        fastspec.open("s3://test/all.zarr")[:, 5, 7], read("s3://test/all.zarr")[5, 7]
    )
    stored = printed + files.cat_file("test/all.zarr/zarr.json").decode()
    assert KEY not in stored and SECRET not in stored


@pytest.mark.parametrize("settings", [{}, {"zarr_format": 2, "compression": "zstd"}])
def test_resuming(files, settings):
    url = f"s3://test/resumed{len(settings)}.zarr"
    with pytest.raises(KeyboardInterrupt):
        run(url, watched(PIXELS, [], fail_after=2), threads=1, **settings)
    assert not opens_anywhere(url) and progress_of(url).done == 2
    with pytest.raises(FastspecError, match="another source"):
        run(url, PIXELS[::-1], **settings)
    assert run(url, **settings).tiles_skipped == 2
    expect(url)
    assert run(url, **settings).tiles_done == 0
    assert not [key for key in files.find(url) if ".fastspec" in key]
    with pytest.raises(FastspecError, match="nothing in object storage is overwritten"):
        run(url, PIXELS[::-1], overwrite=True)


def test_twins_both_finish_one_cube():
    linear_model()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, ["s3://test/twins.zarr"] * 2))
    expect("s3://test/twins.zarr")


def test_rivals_never_mix():
    url, sources = "s3://test/rivals.zarr", [PIXELS, PIXELS[::-1]]
    linear_model()
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(run, url, source) for source in sources]
    refusals = [job.exception() for job in jobs]
    assert any(refusals) and all(isinstance(refusal, FastspecError | None) for refusal in refusals)
    winner = sources[refusals.index(None) if None in refusals else 0]
    run(url, winner)
    expect(url, winner)


def test_a_batch(files, tmp_path):
    Image.fromarray(picture(9, 9)).save(tmp_path / "p.png")
    for name in "ab":
        files.put_file(str(tmp_path / "p.png"), f"test/photos/{name}.png")
    assert "2 cubes written" in str(run("s3://test/cubes", "s3://test/photos"))
    assert "2 already finished" in str(run("s3://test/cubes", "s3://test/photos/*.png"))
    expect("s3://test/cubes/b.zarr", fastspec.open(tmp_path / "p.png").values)


def test_what_is_not_ours_is_left_alone(files):
    files.pipe_file("test/mine.zarr/notes", b"mine")
    with pytest.raises(FastspecError, match="not a cube"):
        run("s3://test/mine.zarr")
    assert files.find("test/mine.zarr") == ["test/mine.zarr/notes"]


def test_credentials_stay_out_of_messages():
    with pytest.raises(FastspecError, match="environment") as refusal:
        run(f"s3://{KEY}:{SECRET}@test/c.zarr")
    job = start(
        "s3://test/ready", "s3://test/denied.zarr", env=os.environ | {"AWS_SECRET_ACCESS_KEY": "mistyped"}
    )
    (line,) = job.communicate()[1].splitlines()
    assert job.returncode == 1 and "mistyped" not in line and SECRET not in str(refusal.value)

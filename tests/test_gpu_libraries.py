"""What only a real GPU shows: each library's arrays, its streams and its memory."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gpus
import numpy as np
import pytest
import xarray as xr
from synthetic import assert_close, fitted, scene

from fastspec import APlus, FastspecError, Linear, RootPolynomial

IMAGE = scene(10)[0]


@pytest.fixture
def cupy():
    gpus.find()
    return pytest.importorskip("cupy")


@pytest.fixture
def torch(cupy):
    return pytest.importorskip("torch")


@pytest.fixture
def model():
    return fitted(RootPolynomial(3))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_a_tensor_gives_a_tensor(torch, model, dtype):
    batch = torch.tensor(IMAGE).permute(2, 0, 1)[None].contiguous().to("cuda", getattr(torch, dtype))
    spectra = model.predict(batch.permute(0, 2, 3, 1))
    assert isinstance(spectra, torch.Tensor) and (spectra.device, spectra.dtype) == (
        batch.device,
        torch.float32,
    )
    assert_close(spectra.cpu().numpy(), model.predict(batch.permute(0, 2, 3, 1).float().cpu().numpy()))


def test_tensors_that_cannot_be_used(torch, model):
    pixels = torch.tensor(IMAGE, device="cuda")
    with pytest.raises(FastspecError, match="detach"):
        model.predict(pixels.clone().requires_grad_())
    with pytest.raises(FastspecError, match="broadcast"):
        model.predict(pixels, out=pixels.new_zeros(31).expand(48, 70, 31))


def test_either_protocol_is_enough(cupy, model):
    pixels = cupy.asarray(IMAGE)[::2, 1:]

    class Interface:
        __cuda_array_interface__ = pixels.__cuda_array_interface__

    class DLPack:
        __dlpack__, __dlpack_device__ = pixels.__dlpack__, pixels.__dlpack_device__

    assert isinstance(model.predict(pixels), cupy.ndarray)
    for array in Interface(), DLPack():
        assert_close(cupy.asarray(model.predict(array)).get(), model.predict(IMAGE[::2, 1:]))


def test_numba_and_jax_arrays(cupy, model, monkeypatch):
    from numba import cuda

    assert_close(model.predict(cuda.to_device(IMAGE)).copy_to_host(), model.predict(IMAGE))
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    assert_close(np.asarray(jnp.array(model.predict(jnp.asarray(IMAGE)))), model.predict(IMAGE))


def test_an_xarray_keeps_its_data_on_the_device(cupy, model):
    cube = model.predict(xr.DataArray(cupy.asarray(IMAGE), dims=("y", "x", "channel")))
    assert_close(cube.sel(wavelength=slice(400, 700)).data.get(), model.predict(IMAGE))


def test_it_queues_on_the_stream_of_pytorch_and_does_not_wait(torch, model):
    pixels, image, stream = torch.zeros(IMAGE.shape).cuda(), torch.tensor(IMAGE).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        model.predict(pixels).clone()
        torch.cuda.synchronize()
        torch.cuda._sleep(4 * 10**9)
        pixels.copy_(image)  # On any other stream, the kernel would run before this.
        spectra = model.predict(pixels)
        assert not stream.query()
        assert_close(spectra.cpu().numpy(), model.predict(IMAGE))


def test_it_queues_on_the_stream_of_cupy_and_does_not_wait(cupy, torch, model):
    pixels, image = cupy.zeros_like(cupy.asarray(IMAGE)), cupy.asarray(IMAGE)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        model.predict(pixels)
        cupy.cuda.Device().synchronize()
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(4 * 10**9)
        pixels[:] = image
        spectra = model.predict(pixels)
        assert not stream.done
        assert_close(spectra.get(), model.predict(IMAGE))


@pytest.mark.parametrize("side", [1, 3])
def test_near_ties_between_anchors_fall_as_on_the_processor(cupy, side):
    model = fitted(APlus(anchors=200, neighbourhood=side))
    first, second = model.arrays["anchors"][np.random.default_rng(0).integers(0, 200, (2, 5000))]
    midway = (first + second)[None] * np.random.default_rng(1).uniform(0.1, 1, (4, 5000, 1))
    pixels = midway.astype(np.float32).repeat(3, 1)
    assert_close(model.predict(cupy.asarray(pixels)).get(), model.predict(pixels))


def test_threads_share_a_model(cupy):
    model = fitted(Linear(), white_balance=True)

    def predict(seed):
        with cupy.cuda.Stream(non_blocking=True):
            return model.predict(cupy.asarray(scene(seed)[0])).get()

    with ThreadPoolExecutor(4) as pool:
        for seed, spectra in enumerate(pool.map(predict, range(12))):
            assert_close(spectra, model.predict(scene(seed)[0]))


def test_more_than_four_billion_values(cupy, model):
    if cupy.cuda.Device().mem_info[0] < 24e9:
        pytest.skip("the GPU is too small")
    spectra = model.predict(cupy.broadcast_to(cupy.asarray(IMAGE), (42_000, *IMAGE.shape)))
    assert spectra.size > 2**32
    assert_close(spectra[-1].get(), model.predict(IMAGE))


def test_running_out_of_memory(cupy, torch, model):
    shape = 10**6, 10**5, 3
    endless = cupy.broadcast_to(cupy.ones(3, "f"), shape)
    other = type("Other", (), {"__cuda_array_interface__": endless.__cuda_array_interface__})()
    for pixels in endless, torch.ones(3).cuda().expand(shape), other:
        with pytest.raises(FastspecError, match=r"out of memory.*12,400.0 GB.*fewer rows"):
            model.predict(pixels)
    assert_close(model.predict(cupy.asarray(IMAGE)).get(), model.predict(IMAGE))


def test_neither_dask_nor_zarr_is_imported(cupy):
    code = """
import sys, cupy, fastspec
fastspec.load("srgb").predict(cupy.full((4, 3), 0.5))
assert not {"dask", "zarr"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)

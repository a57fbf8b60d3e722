"""Predicting on arrays that live on a CUDA device. This is imported only when one arrives."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.colour.white_balance import Shades, powers
from fastspec.errors import FastspecError
from fastspec.kernels.gpu import is_on_gpu
from fastspec.kernels.gpu.arrays import View, explaining_full_memory, library_of, working_on
from fastspec.kernels.gpu.pipeline import DevicePipeline, DeviceSums
from fastspec.model.predictor import BRIGHTEST_SRGB, Predictor, too_bright
from fastspec.model.readout import Readout

if TYPE_CHECKING:
    from fastspec.model.model import Model


@dataclass(frozen=True)
class _Recipe:
    key: Hashable
    make: Callable[[], Any] = field(compare=False)


@lru_cache(64)
def _kept(recipe: _Recipe) -> Any:
    """Kernels take a second to compile, and are kept for all that share their constants."""
    return recipe.make()


def _input_key(predictor: Predictor, pixels: View) -> Hashable:
    linearise = predictor.decoding.linearise
    tables = linearise and tuple(np.asarray(value).tobytes() for value in linearise.tables.values())
    return pixels.device, pixels.dtype, pixels.shape[-1], tables


def _pipeline(predictor: Predictor, pixels: View) -> DevicePipeline:
    readout = predictor.readout
    matrix = None if readout.matrix is None else readout.matrix.tobytes()
    key = predictor.model.digest, readout.of_errors, matrix, _input_key(predictor, pixels)
    return _kept(_Recipe(key, lambda: DevicePipeline(predictor.program, pixels.dtype, predictor.decoding)))


def _survey(predictor: Predictor, pixels: View, stream: Any) -> Shades:
    """A pass over the pixels that the host waits for. It refuses codes that were never scaled."""
    decoding = predictor.decoding
    recipe = _Recipe(
        _input_key(predictor, pixels), lambda: DeviceSums(powers, pixels.shape[-1], pixels.dtype, decoding)
    )
    sums, bright = _kept(recipe)(pixels, decoding, stream)
    if bright and predictor.expects_unit_floats:
        raise too_bright(f"{BRIGHTEST_SRGB:g} or more")
    return Shades(sums)


def _check_out(out: View, pixels: View, shape: tuple[int, ...]) -> None:
    if (out.shape, out.dtype) != (shape, np.float32) or (out.device != pixels.device and 0 not in shape):
        raise FastspecError(
            f"out must be a float32 array of shape {shape} on GPU {pixels.device}, "
            f"not {out.dtype} {out.shape} on GPU {out.device}"
        )
    if 0 in shape:
        return
    if out.readonly or any(size > 1 and not stride for size, stride in zip(out.shape, out.strides)):
        raise FastspecError("out is read-only or broadcast: give an array that can be written")
    if out.bounds[0] < pixels.bounds[1] and pixels.bounds[0] < out.bounds[1]:
        raise FastspecError("out overlaps the pixels in memory: give a separate array")


def predict(model: Model, rgb: Any, readout: Readout, gains: Any, declared: Encoding | None, out: Any) -> Any:
    """`Model.predict_array`, on the array's own device and stream."""
    if out is not None and not is_on_gpu(out):
        raise FastspecError("the pixels are on a GPU and out is not: give an array on the same GPU, or none")
    with working_on(rgb) as (library, pixels, stream):
        balances, shape = model.white_balance and gains is None, (*pixels.shape[:-1], readout.size)
        model.check_shape(pixels.shape, balances)
        plain = model.predictor(declared, pixels.dtype, False, gains, readout)
        _ = plain.decoding  # Types that it cannot decode are refused even if there is nothing to do.
        with explaining_full_memory(shape):
            result = library.empty(shape, stream) if out is None else out
            owner = library_of(result)
            target = owner.view(library.stream)
            _check_out(target, pixels, shape)
            for index in [] if 0 in shape else np.ndindex(pixels.shape[:-3] if balances else ()):
                predictor, image = plain, pixels[index]
                if balances or plain.expects_unit_floats:
                    shades = _survey(plain, image, stream)
                if balances:
                    predictor = model.predictor(
                        declared, pixels.dtype, False, shades.gains("the image"), readout
                    )
                _pipeline(predictor, image).run(image, target[index], predictor.decoding, stream)
        if owner.handle != library.stream:  # Whoever reads the result does not know of this stream.
            stream.synchronize()
        return result

"""Several rasters of one scene as one raster with all their planes."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.errors import FastspecError
from fastspec.io.raster import Raster


def stack_rasters(rasters: Sequence[Raster]) -> Raster:
    """Exposures through different filters, as one image. A pixel that any of them lacks has no data."""
    if not rasters:
        raise FastspecError("there are no images to stack: give at least one")
    if len(rasters) == 1:
        return rasters[0]
    if not all(_same_codes(raster, rasters[0]) for raster in rasters):
        rasters = [_linearised(raster) for raster in rasters]
    stack = side_by_side(rasters, "+".join(raster.name for raster in rasters))
    is_raw = all(raster.encoding.space == "camera" for raster in rasters)
    stack = replace(stack, encoding=replace(stack.encoding, space="camera" if is_raw else None))
    if all(raster.wavelengths is not None for raster in rasters):
        return replace(stack, wavelengths=np.concatenate([np.asarray(each.wavelengths) for each in rasters]))
    return stack


def side_by_side(rasters: Sequence[Raster], name: str) -> Raster:
    """The planes of rasters whose codes mean the same, in order."""
    first = rasters[0]
    for other in rasters:
        if other.shape[:2] != first.shape[:2] or other.dtype != first.dtype:
            raise FastspecError(
                f"{first.name} is {first.shape[:2]} {first.dtype} but {other.name} is {other.shape[:2]} "
                f"{other.dtype}: the planes of one image must have the same size and type"
            )
    return replace(
        first,
        name=name,
        shape=(*first.shape[:2], sum(raster.shape[2] for raster in rasters)),
        read=partial(_read_all, tuple(rasters)),
        chunks=common_chunks(rasters),
        alpha=any(raster.alpha for raster in rasters),
        wavelengths=None,
        fingerprint=partial(_fingerprint, [raster.fingerprint for raster in rasters]),
    )


def common_chunks(rasters: Sequence[Raster]) -> tuple[int, int]:
    return max(each.chunks[0] for each in rasters), max(each.chunks[1] for each in rasters)


def _read_all(rasters: Sequence[Raster], rows: slice, columns: slice) -> np.ndarray:
    windows = [(raster, raster.read(rows, columns)) for raster in rasters]
    planes = [window[..., : raster.shape[2]] for raster, window in windows]
    if masks := [window[..., -1:] != 0 for raster, window in windows if raster.alpha]:
        planes.append(np.logical_and.reduce(masks))
    return np.concatenate(planes, axis=-1)


def _fingerprint(fingerprints: list) -> str:
    return hashlib.sha256(" ".join(each() for each in fingerprints if each).encode()).hexdigest()


def _same_codes(one: Raster, other: Raster) -> bool:
    a, b = one.encoding, other.encoding
    if any(each.matrix is not None or isinstance(each.curve, np.ndarray) for each in (a, b)):
        return False
    return (one.dtype, a.curve, a.white) == (other.dtype, b.curve, b.white)


def _linearised(raster: Raster) -> Raster:
    if raster.encoding.curve is None and raster.dtype.kind != "f":
        raise FastspecError(
            f"{raster.name} does not declare its encoding, and is stored unlike the other exposures: "
            "export them all in the same way"
        )
    encoding = Encoding("linear", space=raster.encoding.space, origin="each exposure's own encoding")
    return replace(raster, read=partial(_read_linear, raster), dtype=np.dtype(np.float32), encoding=encoding)


def _read_linear(raster: Raster, rows: slice, columns: slice) -> np.ndarray:
    codes, planes = raster.read(rows, columns), raster.shape[2]
    out = codes.astype(np.float32)
    light = raster.encoding.linearise(codes[..., :planes])
    out[..., :planes] = light if raster.encoding.matrix is None else light @ raster.encoding.matrix.T
    return out

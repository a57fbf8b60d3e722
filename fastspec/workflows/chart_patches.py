"""Finding squares in a photograph, and measuring the light in them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastspec.colour.catalogue import colour_science
from fastspec.errors import ignoring_warnings, needs_extra
from fastspec.io.raster import Raster
from fastspec.tiles.runner import Runner
from fastspec.workflows.chart_geometry import SAMPLED, Placement, project
from fastspec.workflows.preview import Preview, shrink
from fastspec.workflows.render import brightest
from fastspec.workflows.spectra import computed

_WORKING_WIDTH = 1440
"""What the segmenter's thresholds are made for."""
_MOST_SAMPLES = 128
"""Along each side of a patch."""
_CLIPPED = 0.995


def _read_linear(photo: Raster, rows: slice, columns: slice) -> np.ndarray:
    return photo.encoding.linear(photo.read(rows, columns), photo.alpha)


def balanced_preview(photo: Raster, runner: Runner) -> Preview:
    """Three channels, each scaled to its own highlights, since raw photographs are dark and green."""
    preview = shrink(
        computed(photo, partial(_read_linear, photo), photo.shape[2]), 2 * _WORKING_WIDTH, runner
    )
    values = preview.values[..., :3]
    levels = [brightest(values[..., channel, None], 97) for channel in range(3)]
    return replace(preview, values=values / np.array(levels, np.float32))


def find_squares(preview: Preview) -> np.ndarray:
    """The (n, 4, 2) corners of all that look like patches, by colour-checker-detection's segmentation."""
    colour_science()
    with needs_extra("chart", "finding a chart without --corners"), ignoring_warnings():
        from colour_checker_detection import segmenter_default
        from cv2 import INTER_AREA, INTER_CUBIC

    is_tall = preview.values.shape[0] > preview.values.shape[1]  # It would turn such a picture itself.
    picture = np.nan_to_num(preview.values.swapaxes(0, 1) if is_tall else preview.values).clip(0, 1) ** 0.45
    zoom = picture.shape[1] / _WORKING_WIDTH
    if not np.ptp(picture.max(2)) or len(picture) < 8 * zoom:
        return np.empty((0, 4, 2))
    found = segmenter_default(
        np.ascontiguousarray(picture),
        apply_cctf_encoding=False,
        additional_data=True,
        interpolation_method=INTER_AREA if zoom > 1 else INTER_CUBIC,
    )
    squares = (np.reshape(found.swatches, (-1, 4, 2)) + 0.5) * zoom * preview.step - 0.5
    return squares[..., ::-1] if is_tall else squares


@dataclass(frozen=True, eq=False)
class Patches:
    """What was measured at each patch."""

    light: np.ndarray
    """(patches, channels) linear values, NaN where a patch has no data."""
    clipped: np.ndarray
    unevenness: np.ndarray
    """How far apart the quarters of a patch are, in linear values."""

    def __getitem__(self, order: np.ndarray) -> Patches:
        return Patches(self.light[order], self.clipped[order], self.unevenness[order])


def measure(photo: Raster, placement: Placement) -> Patches:
    """The middle of each patch, in linear light."""
    inverse = np.linalg.pinv(placement.homography)
    found = [_measure_one(photo, inverse, *each) for each in zip(placement.cells, placement.outlines)]
    return Patches(*map(np.array, zip(*found)))


def _measure_one(
    photo: Raster, inverse: np.ndarray, cell: np.ndarray, outline: np.ndarray
) -> tuple[np.ndarray, bool, float]:
    missing = np.full(photo.shape[2], np.nan), False, 0.0
    if not ((outline >= -0.5) & (outline <= np.subtract(photo.shape[1::-1], 0.5))).all():
        return missing
    (left, top), (right, bottom) = np.ceil(outline.min(0)).astype(int), outline.max(0).astype(int) + 1
    stride = max(right - left, bottom - top) // _MOST_SAMPLES + 1
    grid = np.meshgrid(np.arange(left, right, stride), np.arange(top, bottom, stride))
    offsets = project(inverse, np.stack(grid, -1)) - cell
    if not (inside := np.abs(offsets).max(2) <= SAMPLED / 2).any():
        return missing
    stored = photo.read(slice(top, bottom), slice(left, right))[::stride, ::stride][inside]
    light = photo.encoding.linear(stored[:, None], photo.alpha)[:, 0].astype(np.float64)
    if (known := np.isfinite(light).all(1)).mean() < 0.5:
        return missing
    light, quarter = light[known], (offsets[inside][known] > 0) @ [1, 2]
    quarters = [_middle_mean(light[quarter == each]) for each in np.unique(quarter)]
    return _middle_mean(light), _is_clipped(photo, stored[known]), float(np.ptp(quarters, axis=0).max())


def _middle_mean(light: np.ndarray) -> np.ndarray:
    """The mean between the quartiles, which dust, glints and hot pixels do not move."""
    quarter = len(light) // 4
    return np.sort(light, axis=0)[quarter : len(light) - quarter].mean(0)


def _is_clipped(photo: Raster, stored: np.ndarray) -> bool:
    """Whether so many pixels are at the white level that the middle mean may feel it."""
    if photo.dtype.kind == "f" and photo.encoding.white is None:
        return False
    full = stored[:, : photo.shape[2]] >= _CLIPPED * photo.encoding.full_scale(photo.dtype)
    return bool(full.mean(0).max() > 0.2)

"""An image and its guide, opened, brought to one grid of cells, and found to show the same field."""

from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from fastspec.errors import FastspecError
from fastspec.io.array import array_raster
from fastspec.io.footprint import check_same_ground, stretched
from fastspec.io.raster import Raster
from fastspec.methods.method import FEWEST_CHANNELS, MOST_BANDS, MOST_CHANNELS
from fastspec.tiles import budget
from fastspec.tiles.fingerprint import fingerprint, short_digest
from fastspec.tiles.runner import Runner
from fastspec.workflows.cubes import is_listed, open_cube, stored_cube
from fastspec.workflows.gather import gather
from fastspec.workflows.guided.agreement import LARGEST_SHIFT, Comparison, Shift, check_same_field
from fastspec.workflows.guided.alignment import Alignment, align
from fastspec.workflows.guided.cells import Averages, Linear, read_blurred
from fastspec.workflows.guided.sample import Sample, take_sample

# The shares of the memory budget up to which each is read once and held, rather than read tile by tile.
HELD_COLOURS, HELD_SPECTRA = 1 / 32, 1 / 8


@dataclass(frozen=True, eq=False)
class Guide:
    """A coarse cube as the user gives it; `open_cube` describes the fields."""

    source: Any
    wavelengths: Any = None
    scale: float | None = None


@dataclass(frozen=True, eq=False)
class Pairing:
    linear: Linear
    colours: Raster
    spectra: Raster
    guide: Raster
    digest: str
    """Of the guide's values."""
    sample: Sample
    alignment: Alignment
    held_bytes: int


def _completed(image: Raster, guide: Raster) -> Raster:
    """With no model to say, 8-bit codes are sRGB and others are linear. The guide may know the place."""
    encoding = image.encoding
    if encoding.curve is None:
        encoding = replace(encoding, curve="srgb" if image.dtype == np.uint8 else "linear")
    if image.dtype.kind in "ui":  # The scale is of no account, since the guide sets that of the cube.
        encoding = replace(encoding, white=encoding.full_scale(image.dtype))
    return replace(image, encoding=encoding, georeference=image.georeference or stretched(guide, image.shape))


def _check_shapes(image: Raster, guide: Raster) -> None:
    if not FEWEST_CHANNELS <= image.shape[2] <= MOST_CHANNELS:
        raise FastspecError(
            f"{image.name} has shape {image.shape}, but the sharp image needs {FEWEST_CHANNELS} to "
            f"{MOST_CHANNELS} channels on its last axis: give the picture first, and the cube as the guide"
        )
    if 0 in guide.shape or guide.shape[2] > MOST_BANDS:
        raise FastspecError(
            f"the guide has shape {guide.shape}: give one with pixels, and with 1 to {MOST_BANDS} bands"
        )


def _bytes(raster: Raster) -> int:
    return 4 * prod(raster.shape)


def _colours(averages: Averages, runner: Runner) -> Raster:
    colours = averages.as_raster()
    return averages.in_memory(runner) if _bytes(colours) <= HELD_COLOURS * runner.memory else colours


def _spectra(guide: Raster, shape: tuple[int, int], runner: Runner) -> Raster:
    """Along an axis where the guide is the finer of the two, it is averaged."""
    spectra = guide if guide.shape[:2] == shape else Averages(guide, shape).as_raster()
    if _bytes(spectra) > HELD_SPECTRA * runner.memory:
        return spectra
    return array_raster(gather(spectra, runner, "Reading the guide"), guide.name)


def _aligned(averages: Averages, spectra: Raster, runner: Runner) -> tuple[Raster, Sample, Alignment]:
    """The image's colours as the guide's instrument would see them, a sample of both, and how they differ."""
    colours = _colours(averages, runner)
    sample = take_sample(colours, spectra, runner)
    if not (comparison := Comparison.of(sample)).can_tell:
        return colours, sample, Alignment()

    def shifted(shift: Shift) -> np.ndarray:
        return sample.colours_of(replace(averages, shift=shift).as_raster(), runner)

    found = align(comparison, sample.colours, shifted)
    settled = max(map(abs, found.shift)) < LARGEST_SHIFT
    check_same_field(comparison, settled * (found.agreement or 0), colours.name, spectra.name)
    if any(found.shift):
        colours = _colours(replace(averages, shift=found.shift), runner)
    if found.blur:
        colours = replace(colours, read=partial(read_blurred, colours, found.blur))
    if any(found.shift) or found.blur:
        sample = replace(sample, colours=sample.colours_of(colours, runner))
    return colours, sample, found


def pair(image: Raster, given: Guide, runner: Runner) -> Pairing:
    if is_listed(given.source) or getattr(given.source, "ndim", 3) != 3:
        raise FastspecError("the guide must be a cube of rows, columns and bands: fit a model to a table")
    stored = stored_cube(given.source)
    _check_shapes(image, stored)
    check_same_ground(image, stored)
    guide = open_cube(stored, wavelengths=given.wavelengths, scale=given.scale)
    linear = Linear(_completed(image, stored))
    shape = min(image.shape[0], guide.shape[0]), min(image.shape[1], guide.shape[1])
    spectra = _spectra(guide, shape, runner)
    colours, sample, alignment = _aligned(Averages(linear.raster, shape, linear), spectra, runner)
    reading = np.asarray(guide.wavelengths).tolist(), given.scale or stored.encoding.white, guide.quantity
    digest = short_digest(fingerprint(stored, runner), reading)
    sizes = (_bytes(colours), HELD_COLOURS), (_bytes(spectra), HELD_SPECTRA)
    held = budget.held_bytes([guide]) + sum(size for size, share in sizes if size <= share * runner.memory)
    return Pairing(linear, colours, spectra, guide, digest, sample, alignment, held)

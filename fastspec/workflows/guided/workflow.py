"""One cube from one image, by a guide."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastspec.io.site import Site
from fastspec.model.readout import Readout, make_readout
from fastspec.tiles import budget
from fastspec.tiles.fingerprint import short_digest
from fastspec.tiles.runner import Runner
from fastspec.tiles.source import as_raster
from fastspec.workflows.build import Build, Recipe
from fastspec.workflows.cubes import weighted
from fastspec.workflows.guided.maps import choose_fitting
from fastspec.workflows.guided.pairing import Guide, Pairing, pair
from fastspec.workflows.guided.sharpening import WORKING_BYTES, Sharpening
from fastspec.workflows.layout import Storage, as_region
from fastspec.workflows.model_recipe import COUNTS, LARGEST_REFLECTANCE
from fastspec.workflows.plan import Plan
from fastspec.workflows.report import Report
from fastspec.workflows.sources import is_path

HEADROOM = 4
"""How much brighter than the guide's brightest cell a pixel can be, and fit uint16."""


@dataclass(frozen=True, repr=False)
class GuidedReport(Report):
    """A report that also says how well the image and the guide agree."""

    agreement: float | None = None
    """The correlation of their edges, from 0 to 1. None if the guide is too small or too plain to tell."""
    shift: tuple[float, float] = (0.0, 0.0)
    """How far down and to the right things lie in the guide, in its own pixels. It was allowed for."""
    blur: float = 0.0
    """The share of a guide pixel's light that comes from each neighbour. It was allowed for."""

    def __str__(self) -> str:
        lines = [super().__str__()]
        if self.agreement is None:
            lines.append("the guide is too small, or the field too plain, to check that it matches the image")
        else:
            lines.append(f"image and guide agree at {self.agreement:.3f} of 1")
        if any(self.shift):
            down, right = self.shift
            lines.append(f"allowed for a shift of {down:.2f} guide pixels down and {right:.2f} to the right")
        if self.blur:
            lines.append(f"allowed for blur: a guide pixel has {self.blur:.0%} of each neighbour's light")
        return "\n  ".join(lines)

    __repr__ = __str__


def reconstruct_guided(
    source: Any,
    destination: Any,
    guide: Guide,
    storage: Storage,
    runner: Runner,
    *,
    readout: tuple[Any, Any, Any] = (None, None, None),
    region: Any = None,
    encoding: str | None = None,
    white_level: float | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
) -> GuidedReport | Plan:
    """`readout` is the bands, the camera and the light. `reconstruct` describes the rest."""
    site = Site(destination, overwrite)
    for path in filter(is_path, (source, guide.source)):
        site.protect(path)
    image = as_raster(source, encoding=encoding, white_level=white_level)
    as_region(region, image)
    pairing = pair(image, guide, runner)
    kept = make_readout(np.asarray(pairing.guide.wavelengths), pairing.guide.quantity, *readout)
    build = Build(_recipe(pairing, kept, storage, region), site, runner)
    if dry_run:
        return build.plan()
    found = pairing.alignment
    return GuidedReport(**vars(build.run()), agreement=found.agreement, shift=found.shift, blur=found.blur)


def _recipe(pairing: Pairing, readout: Readout, storage: Storage, region: Any) -> Recipe:
    image, found = pairing.linear.raster, pairing.alignment
    region = as_region(region, image)
    step = (storage.largest or _largest(pairing, readout)) / COUNTS if storage.is_integer else None
    sharpening = _sharpening(pairing, readout, step)
    encoding = image.encoding
    decisive = encoding.curve, encoding.white, encoding.matrix, readout.matrix, step, sharpening.fitting.ridge
    attributes = {
        "quantity": readout.quantity,
        **readout.describe(),
        "guide": pairing.guide.name,
        "guide_agreement": found.agreement,
        "guide_shift": list(found.shift),
        "guide_blur": found.blur,
        "source": image.name,
        "source_encoding": encoding.origin,
        "source_offset": [region.rows.start, region.columns.start],
    }
    return Recipe(
        raster=image,
        region=region,
        layout=storage.layout(image, region, readout.wavelengths, readout.size, step),
        halo=0,
        model=pairing.digest,
        settings=short_digest(
            image.alpha, found.shift, found.blur, *(np.asarray(part).tolist() for part in decisive)
        ),
        attributes={name: value for name, value in attributes.items() if value is not None},
        measure=dict,
        filler=lambda findings: sharpening,
        extra_bytes=(pairing.held_bytes, WORKING_BYTES + budget.decoding_bytes([pairing.guide])),
    )


def _sharpening(pairing: Pairing, readout: Readout, step: float | None) -> Sharpening:
    """The fit is linear in the spectra, so the guide is read out first, while it is small."""
    spectra, fitting, lowest = pairing.spectra, choose_fitting(pairing.sample), 0.0
    if readout.matrix is not None:
        spectra = weighted(spectra, readout.matrix * pairing.sample.bands[:, None])
        fitting = fitting.read_out(readout.matrix)
        lowest = -np.inf if (readout.matrix < 0).any() else 0.0  # Real colours lie outside sRGB's gamut.
    if step is not None:
        spectra, fitting = weighted(spectra, 1 / step), replace(fitting, prior=fitting.prior / step)
    return Sharpening(pairing.linear, pairing.colours, spectra, fitting, pairing.alignment.shift, lowest)


def _largest(pairing: Pairing, readout: Readout) -> float:
    """The top of uint16's range: a power of two."""
    spectra = np.nan_to_num(pairing.sample.spectra[pairing.sample.known], posinf=0, neginf=0)
    peak = float(f"{(spectra if readout.matrix is None else spectra @ readout.matrix).max():.3g}")
    if readout.quantity == "reflectance" or peak <= 0:
        return LARGEST_REFLECTANCE
    return float(2 ** np.ceil(np.log2(HEADROOM * peak)))

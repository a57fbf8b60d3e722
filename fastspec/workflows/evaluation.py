"""The result of scoring a model: figures for each image, and their statistics over images."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastspec.colour.cells import as_text
from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.metrics import METRICS, SPECTRAL, Errors
from fastspec.tiles.runner import Runner
from fastspec.workflows.comparison import Comparison
from fastspec.workflows.delivery import store
from fastspec.workflows.gather import gather

_HEADINGS = {"mrae": "MRAE", "angle": "angle/deg", "rmse": "RMSE", "gfc": "GFC", "ciede2000": "CIEDE2000"}
_OMISSIONS = {
    "no_data": "pixels with no data were left out",
    "below_floor": "pixels at or below the floor were left out",
    "black": "black pixels were left out of the angle and GFC",
    "left_out": "values whose truth is zero or less were left out of MRAE",
    "saturated": "pixels are saturated in the RGB",
}


@dataclass(frozen=True)
class ImageScore:
    """One image at one exposure. A figure that could not be taken is NaN."""

    name: str
    exposure: float
    mrae: float
    angle: float
    rmse: float
    gfc: float
    ciede2000: float
    pixels: int
    no_data: int
    below_floor: int
    black: int
    left_out: int
    """Values that MRAE cannot use, because their truth is not positive."""
    saturated: int
    comparison: Comparison = field(repr=False, compare=False)

    @classmethod
    def of(cls, comparison: Comparison, exposure: float, errors: Errors, saturated: int) -> ImageScore:
        figures: dict[str, Any] = {**errors.means(), **errors.counts(), "saturated": saturated}
        return cls(comparison.scene.name, exposure, **figures, comparison=comparison)

    def plain(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)[:-1]}

    def __getitem__(self, name: str) -> Any:
        return self.plain()[name]

    def error_raster(self, metric: str = "mrae") -> Raster:
        """`error_map`, computed window by window as it is read."""
        if metric not in METRICS:
            raise FastspecError(f"there is no metric named {metric!r}: choose from {', '.join(METRICS)}")
        return self.comparison.error_map(metric, self.exposure)

    def error_map(self, metric: str = "mrae") -> np.ndarray:
        """Each pixel's error as (y, x) float32, or (n,) for a table, with NaN where it was left out."""
        errors = gather(self.error_raster(metric), Runner(progress=False), metric)[..., 0]
        return errors[:, 0] if self.comparison.scene.is_table else errors


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """Means over images, as `result.mrae` or `result["mrae"]`, at exposure 1 or else at the first one.

    `at(exposure)` gives those of another. `p95` holds the 95th percentiles, and `images` each one's figures.
    """

    scores: tuple[ImageScore, ...]

    @property
    def exposures(self) -> tuple[float, ...]:
        return tuple(dict.fromkeys(score.exposure for score in self.scores))

    def at(self, exposure: float) -> Evaluation:
        if exposure not in self.exposures:
            raise FastspecError(f"exposure {exposure:g} was not scored: add it to exposures=")
        return replace(self, scores=tuple(score for score in self.scores if score.exposure == exposure))

    @property
    def images(self) -> tuple[ImageScore, ...]:
        return self.at(1 if 1 in self.exposures else self.exposures[0]).scores

    def _statistic(self, function: Any) -> dict[str, float]:
        images = self.images
        columns = {name: [getattr(image, name) for image in images] for name in METRICS}
        taken = {
            name: [value for value in column if not math.isnan(value)] for name, column in columns.items()
        }
        return {name: float(function(values)) if values else math.nan for name, values in taken.items()}

    @property
    def mean(self) -> dict[str, float]:
        return self._statistic(np.mean)

    @property
    def p95(self) -> dict[str, float]:
        """The 95th percentile of error. High GFC is good, so for it this is the 5th percentile."""
        worst = self._statistic(lambda values: np.percentile(values, 95))
        return worst | {"gfc": self._statistic(lambda values: np.percentile(values, 5))["gfc"]}

    @property
    def counts(self) -> dict[str, int]:
        """The pixels that were scored and all that was left out, summed over images."""
        return {name: sum(getattr(image, name) for image in self.images) for name in ("pixels", *_OMISSIONS)}

    def __getitem__(self, name: str) -> float:
        return (self.mean | self.counts)[name]

    def __getattr__(self, name: str) -> Any:
        if name not in (*METRICS, "pixels", *_OMISSIONS):
            raise AttributeError(f"an evaluation has no {name!r}; its figures are {', '.join(METRICS)}")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(SPECTRAL if math.isnan(self["ciede2000"]) else METRICS)

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *METRICS, "pixels", *_OMISSIONS]

    def error_map(self, metric: str = "mrae", image: int = 0) -> np.ndarray:
        """Each pixel's error in one image. It is computed now, from the inputs as they are now."""
        return self.images[image].error_map(metric)

    def save_maps(
        self, folder: Any, metric: str = "mrae", *, overwrite: bool = False, **running: Any
    ) -> None:
        """Stream each image's errors at each exposure into a float TIFF, NUMBER-NAME-METRIC-xEXPOSURE.tif."""
        runner = Runner(**running)
        for exposure in self.exposures:
            for number, image in enumerate(self.at(exposure).images, 1):
                name = re.sub(r"[^\w-]+", "_", image.name)[:100]
                path = Path(folder, f"{number}-{name}-{metric}-x{exposure:g}.tif")
                store(image.error_raster(metric), path, runner, overwrite, [], metric=metric)

    def _rows(self) -> Iterator[dict[str, Any]]:
        for exposure in self.exposures:
            part = self.at(exposure)
            yield from (image.plain() for image in part.images)
            if len(part.images) > 1:
                yield {"name": "mean", "exposure": exposure, **part.mean}
                yield {"name": "95th percentile", "exposure": exposure, **part.p95}

    def __repr__(self) -> str:
        rows, metrics = list(self._rows()), list(self)
        names = [" ".join(row["name"].split()) for row in rows]
        width = max(map(len, ["image", *names]))
        lines = [f"{'image':{width}}  exposure" + "".join(f"{_HEADINGS[name]:>11}" for name in metrics)]
        for name, row in zip(names, rows):
            figures = (f"{row[each]:11.{2 if each in ('angle', 'ciede2000') else 4}f}" for each in metrics)
            lines.append(f"{name:{width}}  {row['exposure']:8g}{''.join(figures)}")
        counts = self.counts
        notes = [f"{counts[name]:,} {text}" for name, text in _OMISSIONS.items() if counts[name]]
        return "\n".join([*lines, "; ".join([f"{counts['pixels']:,} pixels were scored", *notes]) + "."])

    def to_csv(self) -> str:
        """A row for each image and exposure, then the statistics if there are several images."""
        text = io.StringIO()
        writer = csv.DictWriter(text, list(self.scores[0].plain()), lineterminator="\n")
        writer.writeheader()
        writer.writerows(_without_nan(row) | {"name": as_text(row["name"])} for row in self._rows())
        return text.getvalue()

    def to_json(self) -> str:
        """The means, then for each exposure the statistics and each image's figures."""
        exposures = [
            {
                "exposure": part.exposures[0],
                "mean": _without_nan(part.mean),
                "p95": _without_nan(part.p95),
                "images": [_without_nan(image.plain()) for image in part.images],
            }
            for part in map(self.at, self.exposures)
        ]
        return json.dumps({**_without_nan(self.mean), **self.counts, "exposures": exposures}, indent=2)


def _without_nan(row: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in row.items()
    }

"""What the experiments share: the scenes, and the folder that tables and figures go to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fastspec.colour.cameras import camera_response
from fastspec.colour.encoding import linear_to_srgb
from fastspec.colour.tables import is_table_path, read_table
from fastspec.io.raster import Raster
from fastspec.workflows.scenes import pair_scenes

WAVELENGTHS = np.arange(400.0, 701, 10)
BACKGROUND = 1e-3
"""Pixels count when every band exceeds this. In a dark background, relative errors mean nothing."""


@dataclass(frozen=True)
class Study:
    cubes: dict[str, Raster]
    """Reflectances at WAVELENGTHS, in order of name."""
    out: Path

    @classmethod
    def of(cls, folder: str, out: str, wavelengths: Any, scale: float | None) -> Study:
        scenes = pair_scenes(
            None, folder, wavelengths=WAVELENGTHS, unstated=wavelengths, scale=scale, camera="xyz"
        )
        Path(out).mkdir(parents=True, exist_ok=True)
        return cls({scene.name: scene.cube for scene in scenes}, Path(out))

    @property
    def training(self) -> list[Raster]:
        return list(self.cubes.values())[::2]

    @property
    def testing(self) -> list[Raster]:
        return list(self.cubes.values())[1::2]

    def table(self, name: str, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        """Print a Markdown table, and save it as NAME.md."""
        lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows]]
        text = "\n".join([title, "", *lines, ""])
        print(text, flush=True)
        (self.out / f"{name}.md").write_text(text, "utf-8")

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.out / f"{name}.png", dpi=90)


def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, np.ndarray]:
    """A figure, and its grid of axes of the given size in inches."""
    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def whole(cube: Raster) -> np.ndarray:
    return cube.read(slice(0, cube.shape[0]), slice(0, cube.shape[1]))


def picture(reflectances: np.ndarray, light: Any = "D65") -> np.ndarray:
    """sRGB codes from 0 to 1, with the light's colour left in."""
    return linear_to_srgb(
        np.nan_to_num(reflectances @ camera_response("srgb", WAVELENGTHS, light)).clip(0, 1)
    )


def each_light(given: Iterable[str]) -> list[str]:
    """The lights that were named, with a file standing for all of its columns."""
    lights = []
    for light in given:
        names = read_table(light).names if is_table_path(light) else ()
        lights += [f"{light}:{name}" for name in names] if len(names) > 1 else [light]
    return lights


def short(name: str) -> str:
    """A camera's or a light's name, without its folder or its file."""
    return Path(name).name.rpartition(":")[2].removesuffix(Path(name).suffix if is_table_path(name) else "")

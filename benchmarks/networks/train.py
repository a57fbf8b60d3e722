"""python -m benchmarks.networks.train FOLDER --out DIR"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import onnx
import torch
from torch import nn

from benchmarks.networks.hscnn import CHANNELS, Scaled, hscnn_d, hscnn_r
from benchmarks.papers.study import BACKGROUND, WAVELENGTHS, Study, whole
from fastspec.colour.cameras import camera_response

BATCH, PATCH, RATE = 8, 32, 2e-3


@dataclass(frozen=True)
class Recipe:
    build: Callable[..., nn.Module]
    bias: bool = True
    stops: float = 0
    """Each patch's exposure is drawn evenly from this many stops either side of 1."""


RECIPES = {
    "hscnn-d": Recipe(hscnn_d),
    "hscnn-r": Recipe(hscnn_r),
    "hscnn-r-exposures": Recipe(hscnn_r, stops=2),
    "hscnn-r-no-biases": Recipe(hscnn_r, bias=False),
}


class Patches:
    """Random patches around pixels that count, turned and mirrored, from every scene equally often."""

    def __init__(self, cubes: list[np.ndarray], seed: int) -> None:
        self.cubes, self.random = [np.nan_to_num(cube) for cube in cubes], np.random.default_rng(seed)
        self.centres = [np.argwhere(cube.min(-1) > BACKGROUND) for cube in self.cubes]
        self.observer = camera_response("cie1964", WAVELENGTHS).astype(np.float32)

    @property
    def typical_value(self) -> float:
        return float(np.median(np.concatenate([c[*at.T] for c, at in zip(self.cubes, self.centres)])))

    def _patch(self) -> np.ndarray:
        scene = self.random.integers(len(self.cubes))
        cube, centre = self.cubes[scene], self.random.choice(self.centres[scene])
        y, x = np.clip(centre - PATCH // 2, 0, np.subtract(cube.shape[:2], PATCH))
        patch = np.rot90(cube[y : y + PATCH, x : x + PATCH], self.random.integers(4))
        return patch[::-1] if self.random.integers(2) else patch

    def batch(self, stops: float) -> list[torch.Tensor]:
        """Pixels, spectra, and the weights that make a sum of absolute errors the MRAE."""
        spectra = np.ascontiguousarray([self._patch() for _ in range(BATCH)])
        counts = spectra.min(-1, keepdims=True) > BACKGROUND
        exposures = np.exp2(self.random.uniform(-stops, stops, (BATCH, 1, 1, 1)), dtype=np.float32)
        share = counts / (counts.sum((1, 2, 3), keepdims=True) * BATCH * spectra.shape[-1])
        weights = (share / exposures).astype(np.float32) / np.maximum(spectra, BACKGROUND)
        spectra *= exposures
        return [torch.from_numpy(a).permute(0, 3, 1, 2) for a in (spectra @ self.observer, spectra, weights)]


def train(recipe: Recipe, cubes: list[np.ndarray], steps: int, bfloat16: bool, seed: int) -> nn.Module:
    """The network after its last step. Nothing is chosen by looking at other scenes."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    patches, losses, start = Patches(cubes, seed), [], time.process_time()
    network = Scaled(recipe.build(recipe.bias), patches.typical_value).to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(network.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 100, (1 + math.cos(math.pi * step / steps)) / 2)
    )
    for step in range(1, steps + 1):
        pixels, spectra, weights = patches.batch(recipe.stops)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            estimate = network(pixels)
        loss = ((estimate - spectra).abs() * weights).sum()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 0 or step == steps:
            spent = time.process_time() - start
            print(
                f"step {step}: training MRAE {np.mean(losses[-500:]):.3f}, {spent:.1f} s of CPU", flush=True
            )
    return network.eval()


def export(network: nn.Module, path: Path) -> None:
    """Write an ONNX file that takes any size of image, and says what it takes and gives."""
    axes = {name: {2: "y", 3: "x"} for name in ("pixels", "spectra")}
    example = torch.ones(1, CHANNELS, PATCH, PATCH)
    torch.onnx.export(
        network, (example,), path, input_names=["pixels"], output_names=["spectra"], dynamic_axes=axes,
        dynamo=False,
    )  # fmt: skip
    graph = onnx.load(path)
    onnx.helper.set_model_props(
        graph, {"wavelengths": ",".join(f"{nm:g}" for nm in WAVELENGTHS), "quantity": "reflectance"}
    )
    onnx.save(graph, path)


@click.command()
@click.argument("folder")
@click.option("--out", required=True, help="The folder for the networks. Earlier ones are replaced.")
@click.option("--only", type=click.Choice(list(RECIPES)), multiple=True, help="Train only this network.")
@click.option("--fold", "folds", type=click.IntRange(0, 1), multiple=True, help="Hold out only this fold.")
@click.option("--steps", type=click.IntRange(1), default=7000, show_default=True, help="For each fold.")
@click.option("--bfloat16/--float32", default=True, help="bfloat16 is quicker where the processor has it.")
@click.option("--seed", default=0, show_default=True)
def main(folder: str, out: str, only: tuple, folds: tuple, steps: int, bfloat16: bool, seed: int) -> None:
    """Train on a FOLDER of reflectance cubes, in two folds. NAME-K.onnx has not seen the scenes of fold K."""
    study = Study.of(folder, out, WAVELENGTHS, None)
    cubes = [whole(cube) for cube in study.cubes.values()]
    for name in only or RECIPES:
        for fold in folds or (0, 1):
            print(f"{name}, without fold {fold}", flush=True)
            network = train(RECIPES[name], cubes[1 - fold :: 2], steps, bfloat16, seed)
            export(network, study.out / f"{name}-{fold}.onnx")


if __name__ == "__main__":
    main()

"""The networks' rows of the papers' table."""

import numpy as np
import pytest

import fastspec
from benchmarks.networks.score import held_out
from fastspec.colour.cameras import camera_response
from fastspec.metrics import summarise

pytest.importorskip("onnx")
from tiny_networks import BANDS, WAVELENGTHS, Convolutions


def test_each_scene_is_scored_by_the_network_of_its_fold(tmp_path):
    cubes, nets = list(np.random.default_rng(0).uniform(0.1, 0.9, (3, 12, 12, BANDS))), []
    with pytest.raises(fastspec.FastspecError, match="no networks"):
        held_out(tmp_path, cubes)
    for fold in 0, 1:
        nets.append(Convolutions(seed=fold))
        nets[fold].save(tmp_path / f"hscnn-r-{fold}.onnx", wavelengths="400:700:50")
    (result,) = held_out(tmp_path, cubes, camera="cie1964", progress=False).values()
    observer = camera_response("cie1964", WAVELENGTHS)
    errors = [summarise(cube, nets[k % 2](cube @ observer))["mrae"] for k, cube in enumerate(cubes)]
    assert result.mrae == pytest.approx(np.mean(errors), 1e-4)

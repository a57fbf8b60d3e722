"""The model that ships, and saving and loading."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from synthetic import assert_close, fitted, scene

import fastspec
from fastspec import FastspecError, Linear, Mesh, RootPolynomial
from fastspec.colour.cameras import camera_response
from fastspec.colour.encoding import srgb_to_linear
from fastspec.colour.reflectances import colorchecker
from scripts.build_srgb_model import build

STORED = Path(__file__).parent / "stored" / "models-1"
CODES = np.stack(np.meshgrid(*[np.uint8([0, 1, 2, *range(5, 256, 5)])] * 3), -1).reshape(-1, 3)


def test_the_shipped_model_is_bounded_and_renders_back_over_all_of_srgb():
    spectra = (model := fastspec.load("srgb")).predict(CODES)
    assert spectra.min() >= 0 and spectra.max() <= 1.1
    np.testing.assert_allclose(
        spectra @ camera_response("srgb", model.wavelengths), srgb_to_linear(CODES / 255), atol=1e-5
    )
    assert not spectra[0].any()


def test_the_shipped_model_follows_colours_beyond_srgb():
    model = fastspec.load("srgb")
    display_p3 = np.array([[1.225, -0.042, -0.02], [-0.029, 0.249, 0.383], [0, 0, 1.098]])
    assert model.predict(display_p3).min() >= 0
    np.testing.assert_allclose(model.predict(display_p3) @ model.sensitivities, display_p3, atol=0.02)


def test_the_shipped_model_knows_the_colorchecker():
    spectra = colorchecker((model := fastspec.load("srgb")).wavelengths)
    assert np.sqrt(np.square(model.predict(spectra @ model.sensitivities) - spectra).mean(1)).mean() < 0.05


def test_the_script_rebuilds_the_shipped_model():
    np.testing.assert_allclose(build().predict(CODES), fastspec.load("srgb").predict(CODES), atol=0.01)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.fastspec")), ids=lambda path: path.stem)
def test_models_of_format_1_predict_as_they_did(path):
    model = fastspec.load(path)
    with np.load(STORED / "expected.npz") as expected:
        assert_close(model.predict(expected["image"]), expected[path.stem])
        if f"{path.stem} error" in expected:
            assert_close(model.predict_error(expected["image"]), expected[f"{path.stem} error"])


def test_saving_replaces_only_a_model_and_only_on_request(tmp_path):
    first, second, path = fitted(Linear()), fitted(RootPolynomial(3)), tmp_path / "new" / "model.fastspec"
    first.save(path)
    first.save(path)
    with pytest.raises(FastspecError, match="exists"):
        second.save(path)
    second.save(path, overwrite=True)
    assert fastspec.load(path).digest == second.digest
    (notes := tmp_path / "new" / "notes.txt").write_text("mine")
    with pytest.raises(FastspecError, match="not a model"):
        first.save(notes, overwrite=True)
    assert notes.read_text() == "mine" and len(list(path.parent.iterdir())) == 2


def npy(array):
    np.save(buffer := io.BytesIO(), array, allow_pickle=True)
    return buffer.getvalue()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("loading ran code",)


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("model.json", {"format": 2}, "upgrade fastspec"),
        ("model.json", {"method": "os.system"}, "no method"),
        ("model.json", {"settings": {"stiffness": -1}}, "stiffness"),
        ("model.json", {"wavelengths": [400, 500]}, "shape"),
        ("model.json", {"encoding": "log"}, "unknown kind"),
        ("nodes.npy", npy(np.zeros((5, 31))), "shape"),
        ("nodes.npy", npy(np.full((1089, 31), np.nan)), "not finite"),
        ("nodes.npy", npy(np.array([Trap()])), "not a whole fastspec model"),
        ("errors/cells.npy", npy(np.zeros((7, 3))), "shape"),
    ],
    ids=range(9),
)
def test_a_damaged_model_is_refused(tmp_path, member, change, message):
    fitted(Mesh(stiffness=1e-6)).save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        new = json.dumps(json.loads(good.read(member)) | change) if isinstance(change, dict) else change
        for name in good.namelist():
            bad.writestr(name, new if name == member else good.read(name))
    with pytest.raises(FastspecError, match=message):
        fastspec.load(tmp_path / "bad")


@pytest.mark.parametrize("content", [b"", pickle.dumps(Trap()), None], ids=["empty", "pickle", "truncated"])
def test_what_is_not_a_model_is_refused(tmp_path, content):
    fitted(Linear()).save(path := tmp_path / "model")
    path.write_bytes(path.read_bytes()[:-200] if content is None else content)
    with pytest.raises(FastspecError, match="not a whole fastspec model"):
        fastspec.load(path)
    with pytest.raises(FastspecError, match="no model file"):
        fastspec.load(tmp_path / "absent")


def test_a_crop_has_the_spectra_of_the_whole():
    model, image = fastspec.load("srgb"), (scene(0)[0] * 255).astype(np.uint8)
    np.testing.assert_array_equal(model.predict(image[5:9, 7:12]), model.predict(image)[5:9, 7:12])

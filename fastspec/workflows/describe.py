"""What a file holds, and how it will be read."""

import json
import os
from typing import Any

import numpy as np

from fastspec.colour.tables import is_table_path, read_table
from fastspec.colour.wavelengths import span
from fastspec.errors import FastspecError
from fastspec.io.destination import WRITERS, writer_for
from fastspec.io.formats import open_raster
from fastspec.io.location import Location
from fastspec.io.raster import Raster
from fastspec.io.site import progress_of, tidy_path
from fastspec.model.model import SHIPPED, Model, as_model
from fastspec.workflows.spectra import is_cube

_SPACES = {
    "srgb": "sRGB",
    "xyz": "CIE XYZ",
    "camera": "the camera's own channels",
    None: "any linear channels",
}
_METRICS = {"mrae": "MRAE {:.3f}", "angle": "angle {:.2f} deg", "rmse": "RMSE {:.4f}", "gfc": "GFC {:.4f}"}
_MOST_NAMES = 8


class Description(dict[str, Any]):
    """Plain data, which prints as a line for each fact."""

    def __str__(self) -> str:
        facts = {key: value for key, value in self.items() if value not in (None, {}, [])}
        width = max(map(len, facts))
        lines = (f"  {key.replace('_', ' '):{width}}  {_words(key, value)}" for key, value in facts.items())
        return "\n".join([f"{self['name']}: {self['kind']}", *list(lines)[2:]])


def errors_in_words(errors: dict[str, float]) -> str:
    return ", ".join(text.format(errors[name]) for name, text in _METRICS.items() if name in errors)


def _words(key: str, value: Any) -> str:
    if key == "wavelengths" and isinstance(value, list):
        steps = np.abs(np.diff(value))
        even = f", every {steps[0]:g} nm" if steps.size and np.allclose(steps, steps[0]) else ""
        return span(np.array(value)) + even
    if key == "held_out":
        return errors_in_words(value)
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')} {_words(name, each)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(_words("", each) for each in value[:_MOST_NAMES]) + " ..." * (
            len(value) > _MOST_NAMES
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.6g}" if isinstance(value, float) else " ".join(str(value).split())


def describe(source: str | os.PathLike[str] | Model, model: Any = None) -> Description:
    """Describe an image, a cube, a table or a model. For an image, say how `model` would decode it."""
    if isinstance(source, Model):
        return Description(name="model", kind="model", **_model(source))
    name = Location.of(source).name
    if _is_model(source):
        return Description(name=name, kind="model", **_model(as_model(source)))
    if is_table_path(source):
        return Description(name=name, kind="table", **_table(source))
    unfinished = _unfinished(source)
    try:
        raster = open_raster(source)
    except FastspecError:
        if unfinished:
            return Description(name=name, kind="unfinished cube", **unfinished)
        raise
    size = {"width": raster.shape[1], "height": raster.shape[0]}
    if is_cube(raster):
        facts = _cube(raster) | _storage(raster) | _provenance(source)
        return Description(name=name, kind="cube", **size, **facts, replacement=unfinished.get("progress"))
    return Description(name=name, kind="image", **size, **_image(raster, model), **_storage(raster))


def _is_model(source: str | os.PathLike[str]) -> bool:
    """Under any other name, a model is known as a ZIP archive whose first member is model.json."""
    location = Location.of(source)
    if location.suffix in (".fastspec", ".onnx") or (isinstance(source, str) and source.lower() == SHIPPED):
        return True
    return location.is_local and location.is_file() and location.read_bytes(40)[30:] == b"model.json"


def _is_writable(source: str | os.PathLike[str]) -> bool:
    location = Location.of(source)
    return location.suffix in WRITERS and (location.is_local or location.address.startswith("s3://"))


def _unfinished(source: str | os.PathLike[str]) -> dict[str, Any]:
    progress = progress_of(source) if _is_writable(source) else None
    return (
        {"progress": str(progress), "tiles_done": progress.done, "tiles": progress.tiles} if progress else {}
    )


def _model(model: Model) -> dict[str, Any]:
    facts = model.describe()
    first = {key: facts.pop(key) for key in ("method", "settings")}
    return {
        **first,
        "channels": model.channels,
        "bands": len(model.wavelengths),
        **facts,
        "digest": model.digest,
    }


def _table(source: str | os.PathLike[str]) -> dict[str, Any]:
    table = read_table(source)
    return {
        "spectra": len(table.values),
        "names": list(table.names),
        "bands": len(table.wavelengths),
        "wavelengths": table.wavelengths.tolist(),
        "scale": table.scale,
        "values": {"from": float(table.values.min()), "to": float(table.values.max())},
    }


def _storage(raster: Raster) -> dict[str, Any]:
    place = raster.georeference
    is_chunked = raster.chunks not in ((1, 1), raster.shape[:2])
    return {
        "dtype": raster.dtype.name,
        "chunks": dict(zip(("rows", "columns"), map(int, raster.chunks))) if is_chunked else None,
        "no_data": "marked by alpha or a no-data value" if raster.alpha else None,
        "crs": place.crs.split('"')[1] if place and place.crs and '"' in place.crs else None,
        "geotransform": list(place.transform) if place else None,
    }


def _cube(raster: Raster) -> dict[str, Any]:
    wavelengths, white = raster.wavelengths, raster.encoding.full_scale(raster.dtype)
    return {
        "bands": raster.shape[2],
        "wavelengths": None if wavelengths is None else wavelengths.tolist(),
        "needs": "--wavelengths, which the file does not state" if wavelengths is None else None,
        "quantity": raster.quantity,
        "decoding": "values are taken as they are" if white == 1 else f"values are divided by {white:g}",
    }


def _provenance(source: str | os.PathLike[str]) -> dict[str, Any]:
    """What a cube that fastspec wrote says of its making."""
    if not _is_writable(source):
        return {}
    stored = writer_for(path := tidy_path(source)).stored_attributes(path) or {}
    facts = {key: stored.get(key) for key in ("light", "camera", "source", "source_encoding")}
    if "model" in stored:
        model = json.loads(stored["model"])
        facts |= {"method": model.get("method"), "model_digest": model.get("digest")}
    return facts


def _image(raster: Raster, model: Any) -> dict[str, Any]:
    chosen, name = as_model(model), "the shipped model" if model is None else "the model"
    facts = {"channels": raster.shape[2], "declares": raster.encoding.origin}
    try:
        chosen.check_channels(raster.shape[2], raster.name)
        encoding = chosen.decoded_as(raster.encoding, raster.dtype, raster.name)
        encoding.decoding(raster.dtype, raster.shape[2])
        suits = f"{name} takes it"
    except FastspecError as refusal:
        encoding, suits = raster.encoding, str(refusal)
    if isinstance(encoding.curve, np.ndarray):
        curve = "decoded by its profile's curve"
    else:
        curves = {
            "srgb": "decoded by the sRGB curve",
            "linear": "taken as linear",
            None: "decoded as its model says",
        }
        curve = curves[encoding.curve]
    steps = [f"divided by {encoding.full_scale(raster.dtype):g}", curve]
    if encoding.space:
        steps.append(f"{'read as' if encoding.matrix is None else 'converted to'} {_SPACES[encoding.space]}")
    return facts | {"decoding": ", ".join(steps), "model": suits}

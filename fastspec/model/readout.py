"""Linear views of a spectrum: some bands, another light, another camera."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fastspec.colour.cameras import camera_response
from fastspec.colour.lights import light_name, light_spectrum
from fastspec.colour.wavelengths import as_wavelengths, interpolation_matrix
from fastspec.errors import FastspecError


@dataclass(frozen=True, eq=False)
class Readout:
    """What is kept of each spectrum: `spectrum @ matrix`, or all of it where there is no matrix."""

    matrix: np.ndarray | None
    size: int
    wavelengths: np.ndarray | None
    """None where the outputs are a camera's channels."""
    quantity: str | None
    names: dict[str, str] = field(default_factory=dict)
    of_errors: bool = False
    """Whether it reads the model's expected errors in place of its spectra."""

    def keeping(self, outputs: np.ndarray) -> Readout:
        """The same read-out, with only some of its outputs."""
        matrix = (np.eye(self.size) if self.matrix is None else self.matrix)[:, outputs]
        wavelengths = None if self.wavelengths is None else self.wavelengths[outputs]
        return replace(self, matrix=matrix, size=len(outputs), wavelengths=wavelengths)

    def describe(self) -> dict[str, Any]:
        """For a cube's attributes."""
        return dict(self.names)


def _pick(wavelengths: np.ndarray, bands: np.ndarray) -> np.ndarray:
    lowest, highest = wavelengths.min(), wavelengths.max()
    if outside := [band for band in bands if not lowest - 1e-6 <= band <= highest + 1e-6]:
        raise FastspecError(
            f"the model covers {lowest:g} to {highest:g} nm, and its input holds no information on "
            f"{outside[0]:g} nm: choose bands within that range, in nm"
        )
    return interpolation_matrix(wavelengths, bands)


def make_readout(
    wavelengths: np.ndarray, quantity: str | None, bands: Any, camera: Any, light: Any
) -> Readout:
    """The read-out of spectra on `wavelengths`. Bands between those are interpolated."""
    if light is not None and quantity == "radiance":
        raise FastspecError(
            "these spectra are radiances, which hold a light already: only reflectances can be relit"
        )
    names = {} if light is None else {"light": light_name(light)}
    if camera is not None:
        if bands is not None:
            raise FastspecError("a camera sees all bands: give either bands or a camera")
        response = camera_response(
            camera, wavelengths, np.ones(len(wavelengths)) if quantity == "radiance" else light
        )
        names["camera"] = camera.rsplit("/", 1)[-1] if isinstance(camera, str) else "given as a table"
        return Readout(response, response.shape[1], None, "camera response", names)
    matrix, kept = None, wavelengths
    if bands is not None:
        kept = as_wavelengths(bands)
        matrix = _pick(wavelengths, kept)
    if light is not None:
        power = light_spectrum(light, wavelengths)
        matrix, quantity = np.diag(power) if matrix is None else power[:, None] * matrix, "radiance"
    return Readout(matrix, len(kept), kept, quantity, names)

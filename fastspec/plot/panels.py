"""The parts that figures are made of."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

WAVELENGTH = "Wavelength (nm)"
PICTURE_SIZE = 800
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
"""After Okabe and Ito, for any colour vision."""
NO_DATA = "#c9d6e3"


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def quantity_label(quantity: str | None) -> str:
    labels = {"reflectance": "Reflectance (1 = white)", "radiance": "Radiance (relative units)"}
    return labels.get(quantity or "", "Spectral value (relative units)")


def aspect(shape: tuple[int, ...]) -> float:
    """Height over width, within what a page can hold."""
    return min(max(shape[0] / max(shape[1], 1), 0.3), 1.6)


def show(
    axes: Axes, values: np.ndarray, step: int, shape: tuple[int, ...], colours: str = "gray", **options: Any
) -> AxesImage:
    """Draw a preview in the pixel coordinates of the whole image, whose `shape` is given."""
    extent = -0.5, values.shape[1] * step - 0.5, values.shape[0] * step - 0.5, -0.5
    image = axes.imshow(values, colormaps[colours], extent=extent, **options)
    axes.set(xlim=(-0.5, shape[1] - 0.5), ylim=(shape[0] - 0.5, -0.5), facecolor=NO_DATA)
    return image


def label_pixels(axes: Axes) -> None:
    axes.set(xlabel="x (pixels)", ylabel="y (pixels)")


def as_graph(axes: Axes, wavelengths: np.ndarray) -> None:
    """Make axes into a light frame for spectra, once those are drawn."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    if len(wavelengths) > 1:
        axes.set_xlim(wavelengths.min(), wavelengths.max())
    axes.set_ylim(bottom=min(0.0, axes.dataLim.ymin))

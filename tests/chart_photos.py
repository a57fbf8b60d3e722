"""Photographs of colour charts, made from known spectra and a known camera."""

import numpy as np
from PIL import Image

from fastspec.colour.cameras import camera_response
from fastspec.colour.reflectances import colorchecker

WAVELENGTHS = np.arange(400.0, 701, 10)
CAMERA = 0.8 * camera_response("Nikon D5100", WAVELENGTHS, "D50")
SPECTRA = colorchecker(WAVELENGTHS)
PITCH, MARGIN = 40, 60


def photograph(colours=SPECTRA @ CAMERA, grid=(4, 6)):
    """Linear float pixels: patches of 32 with gaps of 8, on a black card."""
    rows, columns = grid
    image = np.full((rows * PITCH + 2 * MARGIN, columns * PITCH + 2 * MARGIN, colours.shape[1]), 0.004)
    for (row, column), colour in zip(np.ndindex(grid), colours):
        top, left = MARGIN + row * PITCH, MARGIN + column * PITCH
        image[top + 4 : top + 36, left + 4 : left + 36] = colour
    return image


def corners_of(image):
    near, right, bottom = MARGIN + 4, image.shape[1] - MARGIN - 5, image.shape[0] - MARGIN - 5
    return [(near, near), (right, near), (right, bottom), (near, bottom)]


def tilted(image, angle):
    """Seen in perspective, and turned."""
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(image, 2, 0))
    view = (0.6, 0.03, -50, 0.0, 0.6, -70, 0.0002, 0.0001)
    seen = (plane.transform((900, 800), Image.PERSPECTIVE, view, Image.BILINEAR) for plane in planes)
    return np.dstack([plane.rotate(angle, Image.BILINEAR) for plane in seen])


def codes(image, white=65535):
    return np.rint(np.clip(image, 0, 1) * white).astype(np.uint16)

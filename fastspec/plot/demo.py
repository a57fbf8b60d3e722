"""A first run: a real photograph, its cube, and a figure of it."""

import os
from pathlib import Path

from matplotlib import cbook

from fastspec.io.plain_files import new_file
from fastspec.plot.files import encoded
from fastspec.plot.scene import overview
from fastspec.workflows.reconstruct import reconstruct

PHOTO = "grace_hopper.jpg"
CREDIT = "Grace Hopper; US Navy, public domain"
_POINTS = [(450, 150), (92, 318), (70, 250), (310, 270), (176, 70)]
_BANDS = [420, 470, 520, 570, 620, 670]


def demo(folder: str | os.PathLike[str] = "demo", overwrite: bool = False) -> dict[str, Path]:
    """Fill a folder with the photograph that matplotlib ships, its cube and a figure. Returns their paths."""
    photo = Path(folder, PHOTO).expanduser()
    cube, picture = photo.with_suffix(".zarr"), photo.with_name("spectra.png")
    _keep(photo, Path(str(cbook.get_sample_data(PHOTO, asfileobj=False))).read_bytes(), overwrite)
    reconstruct(photo, cube, overwrite=overwrite)
    figure = overview(cube, _POINTS, _BANDS)
    figure.suptitle("Reflectance estimated from one sRGB photograph")
    _keep(picture, encoded(figure, picture.suffix), overwrite)
    return {"photo": photo, "cube": cube, "figure": picture}


def _keep(path: Path, content: bytes, overwrite: bool) -> None:
    """Write a file, unless an earlier run has."""
    if not (path.is_file() and path.read_bytes() == content):
        with new_file(path, overwrite) as file:
            file.write(content)

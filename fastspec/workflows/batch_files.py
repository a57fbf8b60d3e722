"""Which images a batch holds, and what each one's cube is called."""

import glob
import os
import posixpath
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any

from fastspec.errors import FastspecError
from fastspec.io.destination import WRITERS, writer_for
from fastspec.io.faults import reading
from fastspec.io.formats import IMAGE_SUFFIXES
from fastspec.io.location import Location
from fastspec.io.site import STAGING_SUFFIX, progress_of
from fastspec.io.storage import RemoteFolder, is_remote
from fastspec.workflows.sources import is_path


def is_batch(src: Any, dst: Any, suffix: str | None) -> bool:
    """A destination with a format's suffix is one cube. Any other is a folder, if that can be meant."""
    if not is_path(dst):
        raise FastspecError(f"the destination must be a path or a URL, not {type(dst).__name__}")
    several = isinstance(src, list | tuple) and all(map(is_path, src))
    if _suffix(dst) in WRITERS:
        if several or (is_path(src) and _is_pattern(os.fspath(src))) or suffix is not None:
            raise FastspecError(f"{dst} names one cube, but a batch needs a folder: give one, such as cubes/")
        return False
    if several or not is_path(src):
        return several
    into_folder = os.fspath(dst).endswith(("/", os.sep)) or Path(dst).is_dir()
    return into_folder or _is_pattern(os.fspath(src)) or _is_folder(os.fspath(src))


def _suffix(path: Any) -> str:
    return PurePosixPath(path).suffix.lower()


def _is_pattern(text: str) -> bool:
    return glob.has_magic(text.split("?")[0] if is_remote(text) else text) and not os.path.lexists(text)


def _is_folder(text: str) -> bool:
    location = Location.of(text)
    with reading(location):
        return location.suffix != ".zarr" and location.is_folder()


def list_images(src: Any) -> list[str]:
    """A file that is named is always taken. Folders and globs give only their images."""
    images: list[str] = []
    for given in map(os.fspath, src if isinstance(src, list | tuple) else [src]):
        given = given if is_remote(given) else str(Path(given).expanduser())
        if _is_pattern(given):
            found = RemoteFolder(given).matches() if is_remote(given) else glob.glob(given, recursive=True)  # noqa: PTH207
        elif _is_folder(given):
            found = [posixpath.join(given, name) for name in Location.of(given).children()]
        else:
            images.append(given)
            continue
        if not (found := sorted(filter(_is_image, found))):
            raise FastspecError(f"there is no image in {Location.of(given).name}")
        images += found
    if not images:
        raise FastspecError("the list of images is empty")
    return list({Location.of(image).address: image for image in images}.values())


def _is_image(path: str) -> bool:
    """Our own cubes are passed over, so that they may lie beside their images."""
    name = PurePosixPath(path)
    if name.name.startswith(".") or _suffix(path) not in IMAGE_SUFFIXES:
        return False
    if _suffix(path) not in WRITERS or (is_remote(path) and _suffix(path) != ".zarr"):
        return True
    if name.parent.suffix == STAGING_SUFFIX or (_suffix(path) == ".zarr" and progress_of(path)):
        return False
    return writer_for(path).stored_attributes(path) is None


def name_cubes(images: list[str], folder: str, suffix: str) -> list[str]:
    """a.jpg gives a.zarr; but beside a.png they give a.jpg.zarr and a.png.zarr. Subfolders are kept."""
    paths = [PurePosixPath(Path(os.path.normpath(Location.of(image).address)).as_posix()) for image in images]
    try:
        root = posixpath.commonpath([path.parent for path in paths])
    except ValueError:
        raise FastspecError("a batch's images must be all on disk or all in object storage") from None
    whole = [str(path.relative_to(root)) for path in paths]
    short = [posixpath.splitext(name)[0] for name in whole]
    uses = Counter(name.casefold() for name in short + whole)  # Some disks ignore letter case.
    names = [stem if uses[stem.casefold()] == 1 else name for stem, name in zip(short, whole)]
    return [f"{folder.rstrip('/')}/{name}{suffix}" for name in names]

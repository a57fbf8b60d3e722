"""HDF5, which includes MATLAB 7.3 and netCDF-4, and the layouts of ICVL and NTIRE."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastspec.errors import FastspecError, needs_extra
from fastspec.io.conventions import QUANTITIES, with_no_data, with_scale
from fastspec.io.faults import require_size
from fastspec.io.flat import FlatArray
from fastspec.io.location import Location
from fastspec.io.raster import Raster
from fastspec.io.variables import Variable, cube_among, sliced_raster

with needs_extra("hdf5", "reading HDF5 and MATLAB 7.3"):
    import h5py


def open_hdf5(location: Location, variable: str | None) -> Raster:
    with _opened(location) as file:
        datasets = _datasets(file)
        variables = {key: _describe(location, key, dataset, datasets) for key, dataset in datasets.items()}
        raster = cube_among(
            location.name,
            variables,
            variable and variable.strip("/"),
            lambda key: datasets[key][()],
            lambda key, _, roles: _dataset_raster(location, datasets[key], roles),
        )
    return replace(raster, fingerprint=location.fingerprint)


@contextmanager
def _opened(location: Location) -> Iterator[Any]:
    with location.open() as handle:
        try:
            file = h5py.File(location.address, locking=False) if location.is_local else h5py.File(handle)
        except OSError as error:
            if stored := re.search(r"stored_eof = (\d+)", str(error)):
                require_size(location.name, int(stored[1]), location.size())
            raise
        with file:
            yield file


def _datasets(file: Any) -> dict[str, Any]:
    found = {}

    def visit(key: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape and node.dtype.kind in "uif" and key[0] != "#":
            found[key] = node

    file.visititems(visit)
    return found


def _describe(location: Location, key: str, dataset: Any, datasets: dict[str, Any]) -> Variable:
    names = tuple(
        axis.label or (posixpath.basename(axis[0].name) if len(axis) else None) for axis in dataset.dims
    )
    # MATLAB stores its (rows, columns, bands) transposed, and the ICVL and NTIRE layouts come from it.
    bands = datasets["bands"].size if "bands" in datasets else None
    is_benchmark = key in ("rad", "cube") and dataset.shape[0] == bands != dataset.shape[-1]
    is_matlab = "MATLAB_class" in dataset.attrs or (location.suffix == ".mat" and bands != dataset.shape[-1])
    if dataset.ndim == 3 and not any(names) and (is_matlab or is_benchmark):
        names = ("band", "x", "y")
    return Variable(dataset.shape, dataset.dtype, names if any(names) else None, _text(dataset, "units"))


def _dataset_raster(location: Location, dataset: Any, roles: str) -> Raster:
    if dataset.external or dataset.is_virtual:
        raise FastspecError(
            f"{location.name} keeps its cube in other files, which are not read: save it whole"
        )
    if (offset := dataset.id.get_offset()) is not None:  # Contiguous: h5py would hold a lock for every read.
        shape = tuple(length for length, role in zip(dataset.shape, roles) if role != "-")
        raster = FlatArray(location, offset, dataset.dtype, shape, roles.replace("-", "")).raster()
    else:
        array = _Dataset(location, dataset.name, dataset.shape, dataset.dtype)
        raster = sliced_raster(location.name, array, roles, dataset.chunks)
    attributes = dataset.attrs
    if "_FillValue" in attributes:
        raster = with_no_data(raster, float(np.ravel(attributes["_FillValue"])[0]))
    raster = with_scale(raster, attributes.get("scale_factor"), attributes.get("add_offset"), "scale_factor")
    quantity = _text(dataset, "quantity")
    return replace(raster, quantity=quantity if quantity in QUANTITIES else None)


def _text(dataset: Any, attribute: str) -> str | None:
    value = dataset.attrs.get(attribute)
    return value.decode() if isinstance(value, bytes) else value if isinstance(value, str) else None


@dataclass(frozen=True)
class _Dataset:
    """A dataset that holds its file open only while it is being read."""

    location: Location
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, window: Any) -> np.ndarray:
        with _opened(self.location) as file:
            return file[self.key][window]

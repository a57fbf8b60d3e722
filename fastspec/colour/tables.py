"""Tables of spectra: cameras, lights and reflectances, laid out in rows or in columns."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from fastspec.colour.catalogue import find_name, unknown_name
from fastspec.colour.cells import Cell, Grid, grouping_mark, is_number, read_grid, to_number
from fastspec.colour.wavelengths import NARROW, in_nanometres, resampling_matrix
from fastspec.errors import FastspecError

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".cgats", ".cie", ".ti3", ".sp", ".it8")
LARGEST_FILE = 32 * 2**20
CHANNEL_NAMES = ("r", "g", "b"), ("red", "green", "blue"), ("x", "y", "z")

# 400, 400 nm, 0.4 um, nm400, R400, SPEC_400, SPECTRAL_NM400
_WAVELENGTH = re.compile(
    r"(?:[^\W\d][^\d]*?(?=\d{3}))?(\d+(?:[.,]\d+)?(?:e[+-]?\d+)?) ?\(?(?:[nuµμ]m)?\)?", re.I
)
_HEADING = re.compile(r"wave|lambda|λ|wellenl|longueur|^\W*(wl|wvl|[nuµμ]m)\b", re.I)
_DAMAGED = re.compile(r"|nan|-?inf\w*|n/?a|#[A-Z/0]+[!?]?|\d\w\w", re.I)
_SUMMARY = re.compile(r"\W*(grand |sub)?(total|sum|mean|average)s?\W*", re.I)


@dataclass(frozen=True, eq=False)
class Table:
    """Named spectra on one rising grid."""

    wavelengths: np.ndarray
    values: np.ndarray
    """(spectra, bands)."""
    names: tuple[str, ...]
    scale: float | None = None
    """The number that the file declares to stand for 1. `values` are already divided by it."""

    def at(self, wavelengths: Any, what: str = "the table", narrow: float = NARROW) -> np.ndarray:
        """The spectra on another grid, as (spectra, bands)."""
        return self.values @ resampling_matrix(self.wavelengths, wavelengths, what, narrow)


def _split_choice(source: str | os.PathLike) -> tuple[Path, str | None]:
    text = os.fspath(source)
    file, _, choice = text.rpartition(":")
    if file and not Path(text).exists() and (Path(file).is_file() or file.lower().endswith(SUFFIXES)):
        return Path(file).expanduser(), choice
    return Path(text).expanduser(), None


def is_table_path(source: Any) -> bool:
    """Whether this names a table by its suffix, as FILE or FILE:NAME."""
    return isinstance(source, str | os.PathLike) and _split_choice(source)[0].suffix.lower() in SUFFIXES


def is_file(source: str | os.PathLike) -> bool:
    """Whether what was given for a camera or a light is meant as a file, rather than as a name."""
    return isinstance(source, os.PathLike) or is_table_path(source) or _split_choice(source)[0].is_file()


def as_table(source: Any) -> Table | None:
    """The table in an object that carries its wavelengths: ours, colour-science's or an xarray."""
    if isinstance(source, Table):
        return source
    if "wavelength" in getattr(source, "coords", ()):
        wavelengths, values = source["wavelength"].values, source.transpose("wavelength", ...).values
    elif hasattr(source, "wavelengths"):
        wavelengths, values = source.wavelengths, source.values
    else:
        return None
    spectra = np.asarray(values, np.float64).reshape(len(wavelengths), -1).T
    return Table(np.asarray(wavelengths, np.float64), spectra, tuple(map(str, getattr(source, "labels", ()))))


@contextmanager
def grid_of(source: str | os.PathLike) -> Iterator[Grid]:
    """A file's cells. A fault that is found among them is reported with the file's name."""
    path = Path(source).expanduser()
    if not path.is_file():
        raise FastspecError(f"there is no file {path}")
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise FastspecError(f"a table may hold {LARGEST_FILE >> 20} MiB at most: save it as a .npy array")
        yield read_grid(path.read_text("utf-8-sig", "replace"))
    except FastspecError as error:
        raise FastspecError(f"cannot read the table {path}: {error}") from None


def read_table(source: str | os.PathLike) -> Table:
    """Read CSV, CGATS or rawtoaces JSON. "FILE:NAME" keeps only the spectrum of that name."""
    if "://" in os.fspath(source):
        raise FastspecError("a table is read from a local file, not from a URL: download it first")
    path, choice = _split_choice(source)
    with grid_of(path) as grid:
        table = _interpret(grid)
    if choice is None:
        return table
    name = find_name(choice, table.names)
    if name is None:
        raise unknown_name("spectrum", choice, table.names, f"{path} has {', '.join(table.names):.200}")
    if table.names.count(name) > 1:
        raise FastspecError(f"{path} has several spectra named {name!r}: give each its own name")
    return replace(table, values=table.values[[table.names.index(name)]], names=(name,))


@dataclass(frozen=True)
class _Axis:
    """A column that could hold the wavelengths, in the file as it stands or turned on its side."""

    columns: list[tuple[Cell, ...]]
    position: int
    rows: list[int]
    wavelengths: np.ndarray
    merit: tuple[bool, ...]


def _axis_at(columns: list[tuple[Cell, ...]], position: int) -> _Axis | None:
    column = columns[position]
    found = {row: match for row, cell in enumerate(column) if (match := _WAVELENGTH.fullmatch(cell.text))}
    if len(found) < 3:
        return None
    stated = np.array([float(match[1].replace(",", ".")) for match in found.values()])
    wavelengths = in_nanometres(stated)
    steps = np.diff(wavelengths)
    in_nm, ordered = wavelengths is stated, bool((steps > 0).all() or (steps < 0).all())
    if not (100 <= wavelengths.min() < 780 and wavelengths.max() > 380 and (in_nm or ordered)):
        return None
    headed = any(_HEADING.search(cell.text) for cell in column[: min(found)][-2:])
    even = bool(np.ptp(steps) < 0.02 * abs(steps.mean()))
    return _Axis(columns, position, list(found), wavelengths, (ordered, in_nm, headed, even))


def _find_axis(rows: list[list[Cell]]) -> _Axis:
    columns = list(zip_longest(*rows, fillvalue=Cell("", 0)))
    lines = [tuple(c or Cell("", row[0].line) for c, _ in zip_longest(row, columns)) for row in rows]
    columns, axes = list(zip(*lines)), []
    for layout in (columns, lines):
        found = [axis for position in range(min(len(layout), 100)) if (axis := _axis_at(layout, position))]
        axes += [max(found, key=lambda axis: axis.merit[1:3])] if found else []
    if not axes:
        raise FastspecError("no row or column holds wavelengths: put them, in nm, in the first of either")
    if len(axes) == 2 and _shared_heading(axes[0], axes[1]):
        return axes[0]
    if len(axes) == 2 and axes[0].merit == axes[1].merit:
        raise FastspecError("both a row and a column look like wavelengths: give the spectra names in words")
    return max(axes, key=lambda axis: axis.merit)


def _shared_heading(down: _Axis, across: _Axis) -> bool:
    """Whether "wavelength" heads a column of them, with numbers such as 250, 500 and 750 W as names."""
    return all(down.merit[:3]) and down.merit == across.merit and len(down.rows) > len(across.rows)


def _series(axis: _Axis) -> list[tuple[Cell, ...]]:
    """The columns that hold spectra. One with a gap in it is an error, never a shorter spectrum."""
    wavelengths, series = [axis.columns[axis.position][row].text for row in axis.rows], []
    for position, column in enumerate(axis.columns):
        texts = [column[row].text for row in axis.rows]
        if sum(map(is_number, texts)) <= 1 or texts == wavelengths or _is_aside(column, axis, position):
            continue
        for row, wavelength in zip(axis.rows, wavelengths):
            if not is_number(column[row].text):
                found = repr(column[row].text) if column[row].text else "an empty cell"
                raise FastspecError(f"{_place(column[row])}{found} at {wavelength} is not a number")
        series.append(column)
    if not series:
        raise FastspecError("it has wavelengths, but no numbers beside them")
    return series


def _check_no_band_is_lost(axis: _Axis, series: list[tuple[Cell, ...]]) -> None:
    """Numbers among the bands, or fractions next to them, must have a wavelength."""
    first, last, labels = axis.rows[0], axis.rows[-1], axis.columns[axis.position]
    for row in sorted(set(range(max(first - 1, 0), min(last + 2, len(labels)))) - set(axis.rows)):
        texts, label = [column[row].text for column in series], labels[row]
        is_damaged = _DAMAGED.fullmatch(label.text) and not all(map(str.isdigit, texts))
        suspect = is_damaged or (first < row < last and not _SUMMARY.fullmatch(label.text))
        if suspect and all(map(is_number, texts)):
            raise FastspecError(f"{_place(label)}{label.text!r} is not a wavelength")


def _is_aside(column: tuple[Cell, ...], axis: _Axis, position: int) -> bool:
    """Whether a column holds row numbers or totals."""
    if any(_SUMMARY.fullmatch(cell.text) for cell in column[: axis.rows[0]]) and len(axis.columns) > 2:
        return True
    return position < axis.position and all(column[row].text.isdigit() for row in axis.rows)


def _place(cell: Cell) -> str:
    return f"line {cell.line}: " if cell.line else ""


def _names(axis: _Axis, series: list[tuple[Cell, ...]]) -> tuple[str, ...]:
    """The heading that names every spectrum: one in words before a numbering, and distinct ones first."""

    def merit(names: tuple[str, ...]) -> tuple[bool, bool]:
        return not any(map(is_number, names)), len(set(names)) == len(names)

    headings = [tuple(column[row].text for column in series) for row in range(axis.rows[0])]
    numbering = tuple(str(number + 1) for number in range(len(series)))
    return max([*filter(all, headings), numbering], key=merit)


def _interpret(grid: Grid) -> Table:
    axis = _find_axis(grid.rows)
    series = _series(axis)
    _check_no_band_is_lost(axis, series)
    cells = [column[row] for column in series for row in axis.rows]
    mark = grouping_mark(cells)
    values = np.reshape([to_number(cell, mark) for cell in cells], (len(series), -1)) / (grid.scale or 1)
    if not np.isfinite(values).all():
        raise FastspecError(f"{_place(cells[np.isfinite(values).argmin()])}a number is too large")
    wavelengths, first, each = np.unique(axis.wavelengths, return_index=True, return_inverse=True)
    if (clashes := (values != values[:, first[each]]).any(0)).any():
        raise FastspecError(f"{axis.wavelengths[clashes][0]:g} nm is listed twice, with different values")
    scale = 100 if all(cell.text.endswith("%") for cell in cells) else grid.scale
    return Table(wavelengths, values[:, first], _names(axis, series), scale)

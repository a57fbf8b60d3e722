"""Tables of pixels, one to a row, such as the RGB values of a chart's patches."""

import os

import numpy as np

from fastspec.colour.catalogue import plain
from fastspec.colour.cells import Cell, grouping_mark, is_number, to_number
from fastspec.colour.tables import CHANNEL_NAMES, grid_of
from fastspec.errors import FastspecError


def read_pixels(path: str | os.PathLike) -> np.ndarray:
    """(pixels, channels) from the columns headed R, G and B, or else from every column of numbers."""
    with grid_of(path) as grid:
        rows = [row for row in grid.rows if sum(is_number(cell.text) for cell in row) >= 2]
        if not rows:
            raise FastspecError("it has no row of channels")
        columns = _named_columns(grid.rows[: grid.rows.index(rows[0])]) or _numeric_columns(rows)
        for row in rows:
            if not all(column < len(row) and is_number(row[column].text) for column in columns):
                raise FastspecError(f"line {row[0].line} lacks a number for one of the channels")
        cells = [row[column] for row in rows for column in columns]
        mark = grouping_mark(cells)
        return np.reshape([to_number(cell, mark) for cell in cells], (len(rows), -1))


def _named_columns(headers: list[list[Cell]]) -> list[int]:
    for header in reversed(headers):
        names = [plain(cell.text).removeprefix("rgb").removeprefix("xyz") for cell in header]
        for wanted in CHANNEL_NAMES:
            if all(names.count(name) == 1 for name in wanted):
                return [names.index(name) for name in wanted]
    return []


def _numeric_columns(rows: list[list[Cell]]) -> list[int]:
    """All but one that numbers the rows."""
    columns = sorted({column for row in rows for column, cell in enumerate(row) if is_number(cell.text)})
    first = [row[columns[0]].text for row in rows]
    is_numbering = any(first == list(map(str, range(start, start + len(rows)))) for start in (0, 1))
    return columns[1:] if is_numbering and len(columns) > 3 else columns

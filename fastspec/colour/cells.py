"""Text files as grids of cells: spreadsheets' exports, CGATS and rawtoaces JSON."""

import csv
import io
import json
import re
import unicodedata
from typing import NamedTuple

from fastspec.errors import FastspecError

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+)*\.?|[.,]\d+)(e[+-]?\d+)?\s*%?", re.IGNORECASE)
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(\{0}\d{{3}})+(\{1}\d*)?\s*%?"


class Cell(NamedTuple):
    text: str
    line: int


class Grid(NamedTuple):
    rows: list[list[Cell]]
    scale: float | None = None
    """The value that stands for 1, where the file declares it."""


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def read_grid(text: str) -> Grid:
    """The cells of a file, whichever of the three kinds it is."""
    if "\0" in text:
        raise FastspecError("it is not UTF-8 text: save it as CSV UTF-8")
    if text.lstrip().startswith("{"):
        return _rawtoaces(text)
    if re.search(r"^\s*BEGIN_DATA_FORMAT", text, re.MULTILINE | re.IGNORECASE):
        return _cgats(text)
    return _spreadsheet(text)


def _split(text: str, separator: str, first_line: int = 1) -> list[list[Cell]]:
    if separator == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [[Cell(_tidy(cell), reader.line_num + first_line - 1) for cell in row] for row in reader]
    except csv.Error as error:
        raise FastspecError(f"line {reader.line_num} cannot be read ({error})") from None
    return [row for row in rows if any(cell.text for cell in row)]


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lstrip("'").replace("\N{MINUS SIGN}", "-")


def _spreadsheet(text: str) -> Grid:
    """Split at the separator that leaves most numbers, which decimal commas do not mislead."""

    def numbers(separator: str) -> int:
        return sum(is_number(cell.text) for row in _split(sample, separator) for cell in row)

    sample = "\n".join(text.split("\n", 300)[:300])
    return Grid(_split(text, max(";\t,| ", key=numbers)))


def _cgats(text: str) -> Grid:
    def block(name: str) -> list[list[Cell]]:
        found = re.search(rf"^\s*BEGIN_{name}\b(.*?)^\s*END_{name}\b", text, re.M | re.S | re.I)
        if not found:
            raise FastspecError(f"it has no BEGIN_{name} ... END_{name} block: is it cut short?")
        rows = _split(found[1], " ", text.count("\n", 0, found.start(1)) + 1)
        return [row for row in rows if not row[0].text.startswith("#")]

    fields, rows = [cell for row in block("DATA_FORMAT") for cell in row], block("DATA")
    for row in rows:
        if len(row) != len(fields):
            raise FastspecError(f"line {row[0].line} has {len(row)} values for {len(fields)} fields")
    norm = re.search(r'^\s*SPECTRAL_NORM\s+"?(\d+(\.\d*)?)', text, re.M | re.I)
    return Grid([fields, *rows], float(norm[1]) or None if norm else None)


def _rawtoaces(text: str) -> Grid:
    try:
        spectral = json.loads(text)["spectral_data"]
        names, data = spectral["index"]["main"], spectral["data"]["main"]
        rows = [["wavelength", *names], *([wavelength, *values] for wavelength, values in data.items())]
    except json.JSONDecodeError as error:
        raise FastspecError(f"it is not valid JSON: {error}") from None
    except KeyError, TypeError, AttributeError:
        raise FastspecError(
            "it lacks rawtoaces' spectral_data.index.main or spectral_data.data.main"
        ) from None
    return Grid([[Cell(str(value).strip(), 0) for value in row] for row in rows])


def grouping_mark(cells: list[Cell]) -> str | None:
    """The mark that can only group thousands in these numbers, since the other is seen before fractions."""
    grouped = {mark: re.compile(_GROUPED.format(mark, other)) for mark, other in (".,", ",.")}
    marked = {mark: [cell for cell in cells if mark in cell.text] for mark in ".,"}
    decimal = [mark for mark in ".," if not all(grouped[mark].fullmatch(cell.text) for cell in marked[mark])]
    if len(decimal) == 1:
        return "." if decimal == [","] else ","
    if unclear := next((cell for cell in marked[","] if grouped[","].fullmatch(cell.text)), None):
        raise FastspecError(
            f"line {unclear.line}: it is unclear whether the comma in {unclear.text} is a decimal mark; "
            "write every number with a decimal point and no thousands separator"
        )
    return None


def to_number(cell: Cell, grouping: str | None) -> float:
    """The value of a cell that `is_number`."""
    digits = cell.text.rstrip("% ")
    try:
        value = float(digits.replace(grouping or " ", "").replace(",", "."))
    except ValueError:
        raise FastspecError(f"line {cell.line}: {cell.text!r} is not a number") from None
    return value / 100 if cell.text.endswith("%") else value


def as_text(name: str) -> str:
    """A name that no spreadsheet will take for a formula."""
    name = " ".join(name.split())
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name

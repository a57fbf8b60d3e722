"""What has to be known about a network. Each fact is an argument, or text from the file's metadata."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fastspec.errors import FastspecError
from fastspec.model.reach import MOST_HALO

type Facts = Mapping[str, Any]


@dataclass(frozen=True)
class ONNX:
    """How a network is fed and read. It stands where a fitted model has its method."""

    layout: str
    encoding: str
    white_level: float
    scale: float
    halo: int = 0
    seamless: bool = True
    """Whether tiles give what the whole image would."""


def choice(facts: Facts, name: str, choices: Iterable[str]) -> str | None:
    """One of the choices, in any letter case, or None."""
    value = facts[name]
    found = next((each for each in choices if each.lower() == str(value).lower()), None)
    if found is None and value is not None:
        raise FastspecError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return found


def _number(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        return math.nan


def positive(facts: Facts, name: str) -> float:
    """A factor, which is 1 by default."""
    value = 1.0 if facts[name] is None else _number(facts[name])
    if not 0 < value < math.inf:
        raise FastspecError(f"{name} must be a positive number, not {facts[name]!r}")
    return value


def as_halo(value: Any) -> int:
    if _number(value) not in range(MOST_HALO + 1):
        raise FastspecError(f"halo must be a whole number from 0 to {MOST_HALO}, not {value!r}")
    return int(_number(value))

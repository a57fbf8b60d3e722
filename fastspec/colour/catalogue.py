"""The way in to colour-science's data, and the matching of names that people type."""

import difflib
import functools
import re
from collections.abc import Iterable
from types import ModuleType

import numpy as np

from fastspec.errors import FastspecError, ignoring_warnings


@functools.cache
def colour_science() -> ModuleType:
    """The `colour` package, whose import is slow, warns, and changes how NumPy prints."""
    with ignoring_warnings(), np.printoptions():
        import colour

    return colour


def plain(name: str) -> str:
    """A name without the letter case, spaces and punctuation in which its spellings differ."""
    return re.sub(r"[^\w.]|_", "", name.casefold())


def find_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` spells, if there is one."""
    names = list(known)
    return name if name in names else next((other for other in names if plain(other) == plain(name)), None)


def unknown_name(kind: str, name: str, known: Iterable[str], remedy: str) -> FastspecError:
    """The error for a name that matches nothing, with those that come close."""
    spellings = {plain(other): other for other in known}
    close = difflib.get_close_matches(plain(name), spellings, 3)
    hint = f" (did you mean {' or '.join(repr(spellings[other]) for other in close)}?)" if close else ""
    return FastspecError(f"there is no {kind} named {name!r}{hint}: {remedy}")

"""What users are told when a job cannot be done, and what they are spared."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_FILTERS = threading.RLock()


class FastspecError(ValueError):
    """Input that cannot be used. The message is one line, and names the cause and the remedy."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the import of an optional package, so that its absence gives the install command."""
    try:
        yield
    except ImportError as error:
        raise FastspecError(
            f"{purpose} needs {error.name or 'a package that is not installed'}: "
            f"run `pip install '.[{extra}]'` in a clone of fastspec"
        ) from error


@contextmanager
def ignoring_warnings(message: str = "", category: type[Warning] = Warning) -> Iterator[None]:
    """Threads share the filters, so they take turns: otherwise each would undo another's."""
    with _FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", message, category)
        yield

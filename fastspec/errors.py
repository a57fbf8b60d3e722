"""What users are told when a job cannot be done."""

from collections.abc import Iterator
from contextlib import contextmanager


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

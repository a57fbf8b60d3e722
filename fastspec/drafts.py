"""Writing a small file whole or not at all."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def drafted(target: Path, check: Callable[[], object]) -> Iterator[BinaryIO]:
    """A file that takes the target's name once it is whole, unless `check` then raises."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        check()
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

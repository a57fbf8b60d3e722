"""Finding and joining a dask.distributed cluster. Nothing here imports it unless it is in use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from fastspec.errors import FastspecError, needs_extra


def _distributed() -> Any:
    """The package, if it is in use. Importing it waits for any thread that is halfway through doing so."""
    return import_module("distributed") if "distributed" in sys.modules else None


def _on_worker() -> bool:
    try:
        _distributed().get_worker()
    except ValueError:
        return False
    return True


def current_client() -> Any:
    """The user's Client, or None. A task that is already on a worker does its work there."""
    if _distributed() is None or _on_worker():
        return None
    try:
        return _distributed().Client.current()
    except ValueError:
        return None


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Run the enclosed work on the scheduler at an address, if one is given."""
    if address is None:
        yield
        return
    with needs_extra("cluster", "--scheduler"):
        from distributed import Client
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise FastspecError(f"no Dask scheduler answers at {address}: check the address ({error})") from error
    with client:
        yield


def compute_inside_task(array: Any) -> Any:
    """Compute a window of a Dask array on this thread, or fetch it if its blocks live on a cluster."""
    distributed = _distributed()
    if distributed is None or not distributed.futures_of(array):
        return array.compute(scheduler="synchronous")
    if not _on_worker():
        return array.compute()
    with distributed.worker_client() as client:  # This frees the thread's slot, so waiting cannot deadlock.
        return client.compute(array).result()

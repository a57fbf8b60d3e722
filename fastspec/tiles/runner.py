"""Running one function over many tiles, on Dask's threads or on a cluster."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import closing, contextmanager
from functools import partial
from numbers import Integral
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
from dask.system import CPU_COUNT
from dask.threaded import ContextAwareThreadPoolExecutor
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from fastspec.errors import FastspecError
from fastspec.io.raster import Raster
from fastspec.tiles import budget
from fastspec.tiles.cluster import current_client
from fastspec.tiles.grid import Grid, cut

TASKS_AHEAD = 16  # For each thread, so that one slow task leaves no core idle.
SMALLEST_TILE = 256


class Runner:
    """Where work runs, and within what memory.

    `memory` is the budget for pixels and results in one process; the interpreter and its libraries come
    on top. Work goes to the current dask.distributed Client if there is one, and else to local threads.
    """

    def __init__(
        self, threads: int | None = None, memory: int | str | None = None, progress: bool = True
    ) -> None:
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise FastspecError(f"threads must be a whole number of at least 1, not {threads!r}")
        self.client = current_client()
        if self.client is not None:
            threads = max(self.client.nthreads().values(), default=1)
        self.threads: int = int(threads or dask.config.get("num_workers", None) or CPU_COUNT)
        default = budget.BYTES_PER_THREAD * max(self.threads, 2)
        self.memory = default if memory is None else budget.as_bytes(memory)
        self.progress = progress

    @classmethod
    def inline(cls, memory: int) -> Runner:
        """A runner for use inside a task: it works on the calling thread."""
        runner = cls(1, memory, progress=False)
        runner.client, runner.threads = None, 1
        return runner

    @property
    def slots(self) -> int:
        """How many tasks run at once, over all workers."""
        return self.threads if self.client is None else max(1, sum(self.client.nthreads().values()))

    def tiles(self, rasters: Sequence[Raster], bytes_per_pixel: float, pixels: int = 2**18) -> Grid:
        """Tiles of about `pixels`, or fewer if the budget asks, for work that takes this much a pixel."""
        fixed = budget.held_bytes(rasters) + self.threads * budget.decoding_bytes(rasters)
        per_pixel = max(1, self.threads * bytes_per_pixel)
        most = int((self.memory - fixed) / per_pixel)
        if most < SMALLEST_TILE:
            raise budget.over_budget(rasters, int(fixed + 2**14 * per_pixel), self.memory)
        return cut(rasters, min(pixels, most), most=most)

    def map[Result](
        self,
        function: Callable[[Any, Any], Result],
        shared: Any,
        items: Iterable[Any],
        *,
        description: str,
        result_bytes: int = 0,
        total: int | None = None,
        at_once: int | None = None,
    ) -> Iterator[Result]:
        """Yield `function(shared, item)` for each item, in order.

        `shared` goes to each worker once. Only a bounded number of results wait at any time, fewer if
        each takes `result_bytes`. Items are drawn only as they are needed, and `total` counts them for
        the progress bar if they have no length. `at_once` holds local threads to that many.
        """
        threads = min(self.threads, at_once or self.threads)
        if self.client is None and threads == 1 and not self.progress:
            results = _in_turn(function, shared, items)
        else:
            results = self._in_parallel(function, shared, items, threads, result_bytes)
        total = len(items) if isinstance(items, Sized) else total
        hidden = None if self.progress else True
        with closing(results), tqdm(desc=description, total=total, disable=hidden, leave=False) as bar:
            for result in results:
                bar.update()
                yield result

    def _in_parallel(self, function: Callable, shared: Any, items: Iterable, threads: int, size: int) -> Any:
        pool = _threads(shared, threads) if self.client is None else _workers(self.client, shared)
        waiting: deque = deque()
        with pool as submit:
            try:
                for index, item in enumerate(items):
                    if index % 256 == 0:  # A cluster may grow while the job runs.
                        slots = self.slots
                        ahead = max(slots + 1, min(TASKS_AHEAD * slots, self.memory // (4 * size + 1)))
                    waiting.append(submit(partial(_apply, function, item)))
                    while len(waiting) >= ahead:
                        yield waiting.popleft().result()
                while waiting:
                    yield waiting.popleft().result()
            finally:
                for future in waiting:
                    future.cancel()


def _apply(function: Callable, item: Any, shared: Any) -> Any:
    return function(shared, item)


def _in_turn(function: Callable, shared: Any, items: Iterable) -> Any:
    with _one_blas_thread():
        for item in items:
            yield function(shared, item)


_limits: list = []


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS's threads would multiply with ours. The limit is process-wide, so only the outermost sets it."""
    if _limits:
        yield
        return
    with threadpool_limits(1, "blas") as limit:
        _limits.append(limit)
        try:
            yield
        finally:
            _limits.remove(limit)


@contextmanager
def _threads(shared: Any, threads: int) -> Iterator[Callable]:
    with _one_blas_thread(), ContextAwareThreadPoolExecutor(threads) as pool:
        yield lambda task: pool.submit(task, shared)


@contextmanager
def _workers(client: Any, shared: Any) -> Iterator[Callable]:
    # A task rather than scattered data, so that the scheduler can make it again if its workers die.
    held = client.submit(pickle.loads, cloudpickle.dumps(shared), key=f"fastspec-shared-{uuid4().hex}")
    yield lambda task: client.submit(task, held, key=f"fastspec-{uuid4().hex}")

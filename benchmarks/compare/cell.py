"""One comparison, and how it is timed."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from benchmarks.suite.material import TINY

_LEAST_ROUNDS, _MOST_ROUNDS, _SECONDS = 4, 2000, 2.5
_HOPELESS = 3
"""A rival this many times slower than the best one is not timed again."""


@dataclass
class Cell:
    name: str
    pixels: int
    ours: Callable
    rivals: dict[str, Callable]
    limits: dict[str, Callable] = field(default_factory=dict)
    times_rival: float | None = 1
    share_of_limit: float | None = None
    """The target is met by either of these two."""
    out: np.ndarray | None = None
    """What ours and the first rival both fill, so that they can be held to the same result."""
    reset: Callable = lambda: None

    def _once(self, work):
        self.reset()
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def _check_same_work(self):
        rows, results = self.out.reshape(-1, self.out.shape[-1])[::37], []
        for work in self.ours, next(iter(self.rivals.values())):
            rows[:] = np.nan
            self._once(work)
            results.append(rows.copy())
        errors = np.abs(results[0] - results[1]).max(1) / np.maximum(np.abs(results[0]).max(1), 1e-30)
        if not np.quantile(errors, 0.98) < 2e-3:
            raise AssertionError(f"{self.name}: the rival gives other spectra")

    def measure(self):
        """The least time of each contender. They take turns, so that all meet the same noise."""
        if self.out is not None:
            self._check_same_work()
        works = {"ours": self.ours, **self.rivals, **self.limits}
        best, began = {name: self._once(work) for name, work in works.items()}, time.perf_counter()
        for done in range(0 if TINY else _MOST_ROUNDS):
            if done >= _LEAST_ROUNDS and time.perf_counter() - began > _SECONDS:
                break
            leader = min((best[name] for name in self.rivals), default=0)
            for name, work in works.items():
                if not (done and name in self.rivals and best[name] > _HOPELESS * leader):
                    best[name] = min(best[name], self._once(work))
        self.reset()
        rival = min(self.rivals, key=best.get, default=None)
        limit = max(self.limits, key=best.get, default=None)
        return {
            "name": self.name,
            "pixels": self.pixels,
            "seconds": best["ours"],
            "rival": rival,
            "times_rival": rival and best[rival] / best["ours"],
            "limit": limit,
            "share_of_limit": limit and best[limit] / best["ours"],
            "targets": [self.times_rival, self.share_of_limit],
        }

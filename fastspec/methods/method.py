"""What every method is, and how one is found by name."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from importlib import import_module
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from fastspec import methods
from fastspec.errors import FastspecError
from fastspec.kernels.pipeline import Pipeline, Program
from fastspec.methods.training import Moments, Pairs, Training

FEWEST_CHANNELS, MOST_CHANNELS = 3, 12
MOST_BANDS = 4096

type Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Solution:
    """What `solve` found."""

    arrays: Arrays
    held_out: np.ndarray | None = None
    """The first of the sample's spectra, each estimated without its own fold. NaN where none was held out."""
    chosen: dict[str, Any] = field(default_factory=dict)
    """The settings that were searched for."""


@dataclass(frozen=True)
class Method(ABC):
    """The settings of a way to estimate spectra. It knows nothing of files, Dask or threads."""

    exposure_invariant: ClassVar[bool] = False
    """Whether scaling a pixel scales its spectrum by as much."""
    three_channels_only: ClassVar[bool] = False
    blends_nodes: ClassVar[bool] = False
    """Whether each spectrum blends nodes whose colours blend to its pixel. Constraints are then free."""

    @property
    def halo(self) -> int:
        """How far a pixel's spectrum depends on its neighbours."""
        return int(getattr(self, "neighbourhood", 1)) // 2

    @property
    def heeds_brightness(self) -> bool:
        """Whether a colour that is darker or brighter than any in training is new to it."""
        return not self.exposure_invariant

    def check(self, channels: int, bands: int) -> None:
        """Refuse data that these settings cannot serve, before any of it is read."""
        name = type(self).__name__
        if self.three_channels_only and channels != 3:
            raise FastspecError(f"{name} takes 3 channels, not {channels}: use a regression, APlus or RBF")
        if not FEWEST_CHANNELS <= channels <= MOST_CHANNELS:
            raise FastspecError(
                f"{name} takes {FEWEST_CHANNELS} to {MOST_CHANNELS} channels on the last axis, not {channels}"
            )
        if not 1 <= bands <= MOST_BANDS:
            raise FastspecError(
                f"{bands} bands are outside the limit of 1 to {MOST_BANDS}: give fewer wavelengths"
            )

    def sample_size(self, channels: int, scenes: int) -> int:
        """The most pairs that `solve` wants to see one by one."""
        return 50_000

    def summarize(self, pairs: Pairs) -> Moments:
        """Sums over one tile's pairs. Methods that learn from the sample alone leave this as it is."""
        return Moments({})

    @abstractmethod
    def solve(self, training: Training) -> Solution:
        """Fit the model's arrays."""

    @abstractmethod
    def program(self, arrays: Arrays, channels: int) -> Program:
        """How the kernel predicts with those arrays. Raises ValueError if they do not belong together."""

    def physical_nodes(self, arrays: Arrays, sensitivities: np.ndarray) -> Arrays:
        """For a method that `blends_nodes`: the arrays, with each node non-negative and true to colour."""
        return arrays

    def _with_one_fold_held_out(self, training: Training, learn: Callable[[Training], Arrays]) -> Solution:
        """Learn twice: without one fold, to measure the error on it, and then from everything."""
        arrays, sample = learn(training), training.sample
        _, rows = next(sample.by_fold())
        if len(rows) == len(sample):
            return Solution(arrays)
        try:
            rest = learn(replace(training, sample=sample[sample.folds != sample.folds[rows[0]]]))
        except FastspecError:  # There are enough pairs to learn from, but none to spare.
            return Solution(arrays)
        held_out = np.full(sample.spectra.shape, np.nan, np.float32)
        held_out[rows] = Pipeline(self.program(rest, training.channels))(sample.pixels[rows])
        return Solution(arrays, held_out)

    def _require_whole(self, name: str, lowest: int, highest: int) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
            raise FastspecError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
        object.__setattr__(self, name, int(value))

    def _require_amount(self, name: str, or_zero: bool = False) -> None:
        value = getattr(self, name)
        if value is None:
            return
        if not isinstance(value, Real) or not (0 < float(value) < np.inf or (or_zero and value == 0)):
            least = "zero or more" if or_zero else "more than zero"
            raise FastspecError(f"{name} must be {least}, or None to search for it, not {value!r}")
        object.__setattr__(self, name, float(value))

    def _require_choice(self, name: str, *choices: Any) -> None:
        value = getattr(self, name)
        if value not in choices:
            raise FastspecError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
        object.__setattr__(self, name, choices[choices.index(value)])


def require_shape(array: np.ndarray, *shape: int | None) -> np.ndarray:
    """The array, if it has this shape. None stands for any size but zero."""
    if array.ndim != len(shape) or any(
        not size or want not in (None, size) for size, want in zip(array.shape, shape)
    ):
        raise ValueError(f"an array has the shape {array.shape}, not {shape}")
    return array


def _descendants(parent: Any) -> Iterator[type[Method]]:
    for child in parent.__subclasses__():
        if not child.__name__.startswith("_"):
            yield child
        yield from _descendants(child)


def all_methods() -> dict[str, type[Method]]:
    """Every method by name: those in this folder, and any that the program has defined."""
    for module in pkgutil.iter_modules(methods.__path__):
        import_module(f"{methods.__name__}.{module.name}")
    return {method.__name__: method for method in _descendants(Method)}


def make_method(name: str, **settings: Any) -> Method:
    """A method from its name in any spelling, such as "RootPolynomial" or "root-polynomial"."""

    def plain(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower().replace("+", "plus")))

    known = all_methods()
    method = next((method for key, method in known.items() if plain(key) == plain(name)), None)
    if method is None:
        raise FastspecError(f"there is no method {name!r}: choose from {', '.join(sorted(known))}")
    own = [setting.name for setting in fields(method)]
    if unknown := sorted(set(settings) - set(own)):
        raise FastspecError(
            f"{method.__name__} has no setting {unknown[0]}: it has {', '.join(own) or 'none'}"
        )
    return method(**settings)

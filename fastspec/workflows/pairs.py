"""One pass over scenes that boils all their pairs down to a method's moments and a bounded sample."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fastspec.colour.encoding import Encoding
from fastspec.kernels.compiling import kernel
from fastspec.methods.method import Method
from fastspec.methods.training import FOLDS, Moments, Pairs
from fastspec.tiles.grid import Tile, read_with_halo
from fastspec.tiles.runner import Runner
from fastspec.workflows.gather import whole_rows
from fastspec.workflows.scenes import Scene

MOST_CHART_ROWS = 500
_MOST_SAMPLE_VALUES = 2**24
_MOMENTS_BYTES = 2**25
_HIGHEST_KEY = np.uint64(2**64 - 1)


@dataclass(frozen=True)
class Source:
    """A scene, with how it is decoded and where it falls in cross-validation."""

    scene: Scene
    encoding: Encoding
    gains: np.ndarray | None
    fold: int | None
    """None for the only scene, which is split within itself."""

    @property
    def is_chart(self) -> bool:
        rows, columns, _ = self.scene.image.shape
        return self.fold is None and self.scene.is_table and rows * columns <= MOST_CHART_ROWS

    def folds(self, tile: Tile) -> np.ndarray:
        """A fold for each pixel. Neighbours are near copies, so a lone scene is split into large blocks."""
        if self.fold is not None:
            return np.full(tile.pixels, self.fold, np.int8)
        rows, columns = (np.arange(axis.start, axis.stop) for axis in (tile.rows, tile.columns))
        if not self.is_chart:
            height, width, _ = self.scene.image.shape
            rows, columns = rows * FOLDS // height, columns * FOLDS // width
        patterns = ((np.arange(FOLDS)[:, None] + 2 * columns) % FOLDS).astype(np.int8)
        return patterns.take(rows % FOLDS, 0).ravel()


@dataclass(frozen=True)
class _Draw:
    """Pairs with their keys. The sample of a scene is the pairs with the lowest keys."""

    pairs: Pairs
    keys: np.ndarray

    @classmethod
    def lowest(cls, draws: list[_Draw], count: int) -> _Draw:
        keys = np.concatenate([draw.keys for draw in draws])
        rows = np.argsort(keys)[:count]
        return cls(Pairs.join([draw.pairs for draw in draws])[rows], keys[rows])


@kernel
def _hash_positions(
    top: int, left: int, width: int, salt: np.uint64, bar: np.uint64, keys: np.ndarray
) -> np.ndarray:
    """Fill a tile's keys with SplitMix64's hash of each position, and say which are under the bar."""
    for y in range(keys.shape[0]):
        for x in range(keys.shape[1]):
            key = np.uint64((top + y) * width + left + x) + salt
            key = (key ^ key >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            keys[y, x] = (key ^ key >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return keys.ravel() <= bar


def _read_pixels(source: Source, tile: Tile, halo: int) -> tuple[np.ndarray, int]:
    """A tile's linear pixels as a table, with NaN for those that are saturated, and how many are."""
    image = source.scene.image
    stored, (top, left) = read_with_halo(image, tile, halo)
    linear, (height, width) = source.encoding.linear(stored, image.alpha, source.gains), tile.shape
    white, saturated = source.encoding.full_scale(image.dtype), 0
    if image.dtype.kind != "f" and stored.max(initial=0) >= white:
        clipped = np.logical_or.reduce([stored[..., c] >= white for c in range(image.shape[2])])
        clipped &= ~np.isnan(linear[..., 0])
        linear[clipped], saturated = np.nan, int(clipped[top : top + height, left : left + width].sum())
    if halo:
        margins = (
            (1 - top, height + top + 1 - len(linear)),
            (1 - left, width + left + 1 - linear.shape[1]),
            (0, 0),
        )
        padded = np.pad(linear, margins, "edge")
        linear = np.dstack([padded[y : y + height, x : x + width] for y, x in np.ndindex(3, 3)])
    return linear.reshape(tile.pixels, -1), saturated


def _finite_rows(table: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return table @ np.zeros(table.shape[1], table.dtype) == 0


def _summarize(
    shared: tuple[Method, list[Source], int, int], item: tuple[int, Tile, np.uint64]
) -> tuple[int, Moments, _Draw, Counter[str]]:
    (method, sources, quota, seed), (number, tile, bar) = shared, item
    source, cube = sources[number], sources[number].scene.cube
    pixels, saturated = _read_pixels(source, tile, method.halo)
    pairs = Pairs(pixels, cube.read(tile.rows, tile.columns).reshape(tile.pixels, -1), source.folds(tile))
    keys = np.empty(tile.pixels, np.uint64)
    salt = np.random.default_rng([seed, number]).integers(2**64, dtype=np.uint64)
    corner = tile.rows.start, tile.columns.start
    low = _hash_positions(*corner, cube.shape[1], salt, bar, keys.reshape(tile.shape))
    usable = _finite_rows(pairs.pixels) & _finite_rows(pairs.spectra)
    drawn = np.flatnonzero(low & usable)
    if len(drawn) > quota:
        drawn = drawn[np.argpartition(keys[drawn], quota)[:quota]]
    used = int(np.count_nonzero(usable))
    counts = Counter(pairs=used, saturated=saturated, no_data=tile.pixels - used - saturated)
    moments = method.summarize(pairs if used == tile.pixels else pairs[usable])
    return number, moments, _Draw(pairs[drawn], keys[drawn]), counts


class _Sampler:
    """Hands out the tiles, and keeps an equal share of each scene."""

    def __init__(self, grids: list[Sequence[Tile]], quota: int) -> None:
        self.grids, self.quota = grids, quota
        self.draws: list[list[_Draw]] = [[] for _ in grids]
        self.bars = [_HIGHEST_KEY] * len(grids)
        """Pairs with higher keys can no longer get in, so that later tiles need not send them."""

    def __len__(self) -> int:
        return sum(map(len, self.grids))

    def __iter__(self) -> Iterator[tuple[int, Tile, np.uint64]]:
        return ((number, tile, self.bars[number]) for number, grid in enumerate(self.grids) for tile in grid)

    def add(self, number: int, draw: _Draw) -> None:
        draws = self.draws[number]
        draws.append(draw)
        if sum(len(each.keys) for each in draws) >= 1.5 * self.quota or len(draws) > 256:
            draws[:] = [_Draw.lowest(draws, self.quota)]
            if len(draws[0].keys) == self.quota:
                self.bars[number] = draws[0].keys[-1]

    def sample(self) -> Pairs:
        for draws in filter(None, self.draws):
            draws[:] = [_Draw.lowest(draws, self.quota)]
        shares = [draws.pop() for draws in self.draws if draws]
        return _Draw.lowest(shares, self.quota * len(self.draws)).pairs


def summarize_all(
    method: Method, sources: list[Source], seed: int, runner: Runner
) -> tuple[Moments, Pairs, Counter[str]]:
    """The moments of all usable pairs, a sample of them, and counts of those used and skipped."""
    channels, bands = sources[0].scene.image.shape[2], sources[0].scene.cube.shape[2]
    values = channels * (1 + 2 * method.halo) ** 2 + bands
    quota = -(-min(method.sample_size(channels, len(sources)), _MOST_SAMPLE_VALUES // values) // len(sources))
    grids = [whole_rows(runner, [each.scene.image, each.scene.cube], 20 * values) for each in sources]
    sampler, moments, counts = _Sampler(grids, quota), Moments({}), Counter[str]()
    shared, size = (method, sources, quota, seed), _MOMENTS_BYTES
    for number, sums, draw, more in runner.map(
        _summarize, shared, sampler, description="pairs", result_bytes=size
    ):
        moments += sums
        counts.update(more)
        sampler.add(number, draw)
    return moments, sampler.sample(), counts

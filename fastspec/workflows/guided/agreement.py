"""Whether an image and its guide show the same field, judged by how their edges line up.

Edges are compared, not values, because any two pictures of something bright on a dark ground correlate.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastspec.errors import FastspecError
from fastspec.workflows.guided.sample import Sample

SEARCH = 4
"""Shifts are tried up to this many cells each way."""
LARGEST_SHIFT = 0.75
FEWEST_EDGES = 40
SOME_AGREEMENT, CLEAR_AGREEMENT = 0.5, 0.8
FAINTEST_EDGES = 0.02
"""Differences below this share of the image's brightness could be lost in a guide's noise."""
_LAG = 2
_COMPONENTS = 3, 8
"""The fewest and the most that are compared. With few cells, many would match anything."""
_MIRRORS = {"upside down": (1, 3), "mirrored left to right": (2, 4), "turned by 180 degrees": (1, 2, 3, 4)}

type Shift = tuple[float, float]
"""How far down and to the right things lie in the guide, in cells."""


def _components(values: np.ndarray) -> np.ndarray:
    """(components, ...): the strongest few, in which noise has largely cancelled, at a brightness of 1."""
    known = np.isfinite(values).all(-1)
    rows = values[known]
    # The root keeps a few highlights from deciding everything.
    rows = np.sqrt(np.maximum(rows, 0) / max(float(np.abs(rows).mean()), 1e-30) + 0.05)
    few = rows[:: 1 + len(rows) // 2048].astype(np.float64)
    few -= few.mean(0)
    components = np.clip(len(rows) // 64, *_COMPONENTS)
    axes = np.linalg.eigh(few.T @ few)[1][:, -components:] / np.sqrt(rows.shape[1])
    result = np.full((axes.shape[1], *known.shape), np.nan, np.float32)
    result[:, known] = (rows @ axes.astype(np.float32)).T
    return result


def _edges(planes: np.ndarray) -> np.ndarray:
    """(planes + 1, 2, ..., rows, columns): differences down and across, and 1 where they exist."""
    edges = np.full((len(planes) + 1, 2, *planes.shape[1:]), np.nan, np.float32)
    edges[:-1, 0, ..., :-_LAG, :] = planes[..., _LAG:, :] - planes[..., :-_LAG, :]
    edges[:-1, 1, ..., :-_LAG] = planes[..., _LAG:] - planes[..., :-_LAG]
    edges[-1] = 1
    return np.where(np.isnan(edges[0]), 0, edges)


def _correlation(image: np.ndarray, guide: np.ndarray) -> float:
    """The multiple correlation of the image's edges with the guide's, less what chance would give."""
    present = image[-1] * guide[-1]
    both = np.concatenate([image[:-1], guide[:-1]]) * present
    both = both.reshape(len(both), -1)
    gram, n, k = (both @ both.T).astype(np.float64), float(present.sum()), len(image) - 1
    if n < FEWEST_EDGES / 2 or not gram[:k, :k].trace() > 0:
        return 0.0
    cross = gram[k:, :k]
    explained = np.sum(cross * np.linalg.lstsq(gram[k:, k:], cross, rcond=1e-5)[0]) / gram[:k, :k].trace()
    return float(np.sqrt(np.clip(1 - (1 - explained) * n / (n - len(cross)), 0, 1)))


def peak(scores: np.ndarray) -> Shift:
    """The shift at which the scores are highest, by a parabola each way."""

    def refined(line: np.ndarray, at: int) -> float:
        before, top, after = np.pad(line, 1, "reflect")[at : at + 3]
        return float(at - len(line) // 2 + (after - before) / max(2 * (2 * top - before - after), 1e-9))

    i, j = divmod(int(scores.argmax()), len(scores))
    return refined(scores[:, j], i), refined(scores[i], j)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The edges in a sample of both sources."""

    image: np.ndarray
    guide: np.ndarray
    guide_planes: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> Comparison:
        planes = _components(sample.spectra[..., sample.bands])
        return cls(_edges(_components(sample.colours)), _edges(planes), planes)

    def with_colours(self, colours: np.ndarray) -> Comparison:
        return replace(self, image=_edges(_components(colours)))

    @property
    def correlation(self) -> float:
        """1 at best, and near 0 by chance."""
        return _correlation(self.image, self.guide)

    @property
    def _count(self) -> float:
        return float(np.vdot(self.image[-1], self.guide[-1]))

    @property
    def can_tell(self) -> bool:
        """Whether there are enough edges, which are strong or else show in the guide in some way."""
        if self._count < FEWEST_EDGES:
            return False
        contrast = 2 * np.sqrt(np.sum(self.image[:-1] ** 2) / self.image[-1].sum())  # The root halved it.
        if contrast >= FAINTEST_EDGES or self.correlation > SOME_AGREEMENT:
            return True
        return max(self.by_shift(SEARCH).max(), *self.by_mirror().values()) > SOME_AGREEMENT

    def beats(self, one: float, other: float, best: float = 0.995) -> bool:
        """Whether one correlation is clearly the higher, by Fisher's test. All above `best` are alike."""
        gap = np.arctanh(min(one, best)) - np.arctanh(min(other, best))
        return bool(gap > max(0.1, 4 / np.sqrt(self._count)))

    def by_shift(self, reach: int) -> np.ndarray:
        """The correlation at each whole shift, with none at the centre. Most of each side must overlap."""
        scores, (rows, columns) = np.zeros((2 * reach + 1,) * 2), self.image.shape[-2:]

        def overlap(edges: np.ndarray, down: int, right: int) -> np.ndarray:
            return edges[..., max(down, 0) : rows + min(down, 0), max(right, 0) : columns + min(right, 0)]

        for i, j in np.ndindex(scores.shape):
            down, right = i - reach, j - reach
            if 3 * abs(down) <= rows and 3 * abs(right) <= columns:
                scores[i, j] = _correlation(
                    overlap(self.image, -down, -right), overlap(self.guide, down, right)
                )
        return scores

    def by_mirror(self) -> dict[str, float]:
        flipped = {way: _edges(np.flip(self.guide_planes, axes)) for way, axes in _MIRRORS.items()}
        return {way: _correlation(self.image, guide) for way, guide in flipped.items()}


def _fault(comparison: Comparison, aligned: float) -> str | None:
    """Why the two cannot be of one field: they line up clearly better in another way, or only by chance."""
    correlation = comparison.correlation
    if not comparison.beats(1, correlation):
        return None
    scores, mirrors = comparison.by_shift(SEARCH), comparison.by_mirror()
    way, best, (down, right) = max(mirrors, key=lambda way: mirrors[way]), scores.max(), peak(scores)
    if mirrors[way] > max(best, SOME_AGREEMENT) and comparison.beats(mirrors[way], correlation):
        return f"the guide seems to be {way}; turn it to match"
    is_near = max(abs(down), abs(right)) <= LARGEST_SHIFT or aligned > best
    if not is_near and best > SOME_AGREEMENT and comparison.beats(best, correlation):
        return (
            f"the guide seems shifted by {down:z.1f} of its pixels down and {right:z.1f} to the right; "
            "register them to within half of one"
        )
    scores[2:-2, 2:-2] = 0  # What is left shows how high chance goes.
    stands_out = is_near and comparison.beats(best, scores.max())
    if max(correlation, aligned) < CLEAR_AGREEMENT and not stands_out:
        return "they look unrelated; give a guide of the same scene, cropped and turned as the image is"
    return None


def check_same_field(comparison: Comparison, aligned: float, image_name: str, guide_name: str) -> None:
    """`aligned` is the correlation once a small shift and blur are allowed for, or 0 if none will do."""
    if fault := _fault(comparison, aligned):
        raise FastspecError(
            f"{image_name} and the guide, {guide_name}, do not show the same field "
            f"(they agree at {comparison.correlation:.2f} of 1): {fault}"
        )

"""A tile's way through a network: decode, run the network window by window, read out and cast."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastspec.kernels.pipeline import Pipeline, Program
from fastspec.model.predictor import Counts, Predictor
from fastspec.model.readout import Readout

if TYPE_CHECKING:
    from fastspec.model.network import Network

SIDE = 192
"""Of the pixels that are kept from one window. It bounds the memory that the network's layers take."""


@dataclass(frozen=True)
class _Span:
    """One axis of a window: the pixels that it holds, and those among them that it is run for."""

    held: range
    kept: range

    def kept_from(self, start: int) -> slice:
        return slice(self.kept.start - start, self.kept.stop - start)


def _spans(wanted: range, length: int, halo: int, fixed: int | None, most: int) -> Iterator[_Span]:
    """Windows over an axis of pixels. At a border they end too, so the network pads as it was trained to."""
    if fixed and fixed > length:
        # One window cannot end at both borders, so the far one gets its own.
        cut = min(max(length - halo, halo, wanted.start), wanted.stop)
        near = _Span(range(fixed), range(wanted.start, cut))
        far = _Span(range(length - fixed, length), range(cut, wanted.stop))
        yield from (span for span in (near, far) if span.kept)
        return
    step = fixed - 2 * halo if fixed else most
    for index in range(0, len(wanted), step):
        kept = wanted[index : index + step]
        start = min(max(kept.start - halo, 0), length - (fixed or 0))
        yield _Span(range(start, start + fixed if fixed else min(kept.stop + halo, length)), kept)


def _spread(missing: np.ndarray, halo: int) -> np.ndarray:
    from scipy.ndimage import maximum_filter

    return maximum_filter(missing, 2 * halo + 1, mode="constant")


@dataclass(frozen=True, eq=False)
class NetworkPredictor(Predictor):
    """The steps before and after the network are those of every other model."""

    model: Network

    @cached_property
    def _decoder(self) -> Predictor:
        channels = Readout(None, self.model.channels, None, None)
        return Predictor(self.model, self.encoding, self.dtype, self.alpha, self.gains, channels)

    @cached_property
    def _pipeline(self) -> Pipeline:
        bands = len(self.model.wavelengths)
        return Pipeline(self._read_out(Program(bands, np.eye(bands) / self.model.method.scale)))

    def checked(self) -> Predictor:
        self._decoder.checked()
        return super().checked()

    def __call__(
        self, pixels: np.ndarray, out: np.ndarray, origin: tuple[int, int] = (0, 0), streams: bool = False
    ) -> Counts:
        counts = Counts()
        for rows, columns in self._windows(pixels.shape, out.shape, origin):
            # A fixed window may be larger than the pixels, whose border then repeats.
            held = (np.clip(span.held, 0, length - 1) for span, length in zip((rows, columns), pixels.shape))
            kept = rows.kept_from(rows.held.start), columns.kept_from(columns.held.start)
            place = rows.kept_from(origin[0]), columns.kept_from(origin[1])
            counts += self._fill(pixels[np.ix_(*held)], kept, out[place])
        return counts

    def _windows(self, within: Any, shape: Any, origin: tuple[int, int]) -> Iterator[tuple[_Span, _Span]]:
        halo, (height, width) = self.halo, self.model.graph.size if self.halo else (None, None)
        down, across = (range(start, start + length) for start, length in zip(origin, shape))
        side = max(SIDE, 2 * halo)
        for rows in _spans(down, within[0], halo, height, side):
            longest = (side + 2 * halo) ** 2 // len(rows.held) - 2 * halo
            for columns in _spans(across, within[1], halo, width, max(side, longest)):
                yield rows, columns

    def _fill(self, window: np.ndarray, kept: tuple[slice, slice], out: np.ndarray) -> Counts:
        linear = np.empty((*window.shape[:2], self.model.channels), np.float32)
        self._decoder(window, linear)
        # Again, to count only the window's own pixels. It costs nothing beside a network.
        counts = self._decoder(window[kept], linear[kept])
        missing = np.isnan(linear[..., 0])
        if missing[kept].all():
            spectra = np.full((*out.shape[:2], len(self.model.wavelengths)), np.nan, np.float32)
        else:
            linear[missing] = 0
            spectra = self._estimate(linear)[kept]
            if missing.any():
                # Spectra that saw the stand-in for a missing pixel would look right and be wrong.
                spectra[_spread(missing, self.halo)[kept]] = np.nan
        tally = self._pipeline.run(spectra, out)
        return replace(counts, no_data=tally.no_data, clipped=tally.clipped)

    def _estimate(self, linear: np.ndarray) -> np.ndarray:
        rows, columns = self.model.graph.size
        if self.halo or not (rows or columns):
            return self.model.run(linear)
        # With no halo, pixels may stand anywhere, so they are packed into windows of the fixed size.
        shape, pixels = (rows or SIDE, columns or SIDE), linear.shape[0] * linear.shape[1]
        windows = np.resize(linear, (-(-pixels // (shape[0] * shape[1])), *shape, linear.shape[2]))
        spectra = np.concatenate([self.model.run(window) for window in windows])
        return spectra.reshape(-1, spectra.shape[2])[:pixels].reshape(*linear.shape[:2], -1)

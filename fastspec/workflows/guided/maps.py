"""Affine maps from colour to spectrum, one for each cell, and the few settings that all of them share."""

from dataclasses import dataclass, replace

import numpy as np

from fastspec.kernels.guiding import REACH, fit_maps
from fastspec.kernels.pipeline import aligned_empty
from fastspec.kernels.products import PADDING
from fastspec.tiles.grid import count
from fastspec.workflows.guided.sample import Sample

RIDGES = 10.0 ** np.arange(-4.5, 0.6, 1)
FEWEST_TO_SEARCH = 16
OWN_WEIGHT = 1e4
"""Of a cell in its own fit, so that its map takes its colour to its spectrum."""
_PRIOR_RIDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Fitting:
    gains: np.ndarray
    """They bring each channel to a mean of 1, so that nothing depends on exposure or white balance."""
    prior: np.ndarray
    """(channels, bands): one linear map for the whole field. It settles what a neighbourhood leaves open."""
    ridge: float = float(RIDGES[1])

    def read_out(self, matrix: np.ndarray) -> Fitting:
        """The fitting for `spectra @ matrix`. An output that needs an empty band is empty."""
        empty = np.isnan(self.prior[0])
        prior = np.where(matrix[empty].any(0), np.nan, np.nan_to_num(self.prior) @ matrix)
        return replace(self, prior=prior)

    def maps(
        self, colours: np.ndarray, spectra: np.ndarray, own_weight: float = OWN_WEIGHT
    ) -> tuple[np.ndarray, np.ndarray]:
        """For all but a margin of REACH cells: (y, x, channels + 1, padded bands), and which have spectra."""
        (rows, columns, channels), bands = colours.shape, spectra.shape[2]
        prior = np.zeros((channels, count(bands, PADDING) * PADDING))
        prior[:, :bands] = self.prior
        maps = aligned_empty((rows - 2 * REACH, columns - 2 * REACH, channels + 1, prior.shape[1]))
        maps[..., bands:] = 0
        whole = fit_maps(
            colours * self.gains, np.ascontiguousarray(spectra), prior, self.ridge, own_weight, maps
        )
        return maps, whole[REACH:-REACH, REACH:-REACH]


def _global_fit(colours: np.ndarray, spectra: np.ndarray) -> Fitting:
    """Least squares for relative errors, drawn towards the mean spectrum times brightness."""
    size = np.abs(colours).mean(0)
    gains = 1 / np.maximum(size, 1e-3 * size.max()) if size.max() > 1e-30 else np.ones(len(size))
    colours, channels = colours * gains, len(gains)
    grey = np.tile(spectra.mean(0) / channels, (channels, 1))
    weighted = colours.T / ((colours**2).sum(1) + 0.01) / len(colours)
    gram = weighted @ colours + _PRIOR_RIDGE * np.eye(channels)
    return Fitting(
        gains.astype(np.float32), grey + np.linalg.solve(gram, weighted @ (spectra - colours @ grey))
    )


def _held_out_error(fitting: Fitting, colours: np.ndarray, spectra: np.ndarray, known: np.ndarray) -> float:
    """The relative error of cells, each estimated from its neighbours alone."""
    bands, margin = ~np.isnan(fitting.prior[0]), ((REACH, REACH), (REACH, REACH), (0, 0))
    padded = [np.pad(values, margin, constant_values=np.nan) for values in (colours, spectra)]
    maps = fitting.maps(padded[0], padded[1], own_weight=0.0)[0][known]
    terms = np.pad(colours[known] * fitting.gains, ((0, 0), (0, 1)), constant_values=1)
    estimates, truth = (terms[:, None] @ maps)[:, 0, : len(bands)][:, bands], spectra[known][:, bands]
    level = np.abs(truth).mean(1)
    return float(np.mean(np.abs(estimates - truth).mean(1) / (level + 0.1 * level.mean() + 1e-30)))


def choose_fitting(sample: Sample) -> Fitting:
    """The ridge rises for as long as held-out cells gain by it, as they do where the guide is noisy."""
    known, bands = sample.known, sample.bands
    spectra = np.where(bands, sample.spectra[known], 0).astype(np.float64)
    fitting = _global_fit(sample.colours[known].astype(np.float64), spectra)
    fitting.prior[:, ~bands] = np.nan
    if known.sum() < FEWEST_TO_SEARCH:
        return fitting
    # The windows stand one below another, with empty rows between them.
    gap = ((0, 0), (0, 0), (0, REACH), (0, 0), (0, 0))
    colours, spectra = (
        np.pad(values, gap, constant_values=np.nan).reshape(-1, *values.shape[3:])
        for values in (sample.colours, sample.spectra)
    )
    known, least = np.pad(known, gap[:4]).reshape(colours.shape[:2]), np.inf
    for ridge in RIDGES:
        trial = replace(fitting, ridge=float(ridge))
        if (error := _held_out_error(trial, colours, spectra, known)) >= least:
            break
        fitting, least = trial, error
    return fitting

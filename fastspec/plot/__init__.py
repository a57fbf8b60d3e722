"""Figures. Each function returns a matplotlib Figure, and none touches pyplot or its backend."""

from fastspec.plot.chart import calibration
from fastspec.plot.files import save
from fastspec.plot.scene import bands, errors, overview, spectra

__all__ = ["bands", "calibration", "errors", "overview", "save", "spectra"]

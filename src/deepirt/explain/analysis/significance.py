"""Intervals, and the control of false flags."""

import numpy as np
from numpy import ndarray
from scipy.special import ndtr

Z95 = 1.96  # standard errors to each end of a 95% interval
ONE_SIDED = 1.645  # to a one-sided 95% bound
FALSE_FLAGS = 0.05  # the share of one kind of flag that may be false, on average


def discoveries(z: ndarray) -> ndarray:
    """Which z-scores are too high for chance, by Benjamini and Hochberg (1995).

    NaN marks a test that was not made.
    """
    p = ndtr(-z)
    ranked = np.sort(p[~np.isnan(p)])
    limits = FALSE_FLAGS * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)
    return p <= ranked[ranked <= limits].max(initial=-1)


def ratio(top: ndarray, bottom: ndarray) -> ndarray:
    """NaN where the bottom is zero, to within rounding."""
    return top / np.where(bottom > 1e-9, bottom, np.nan)

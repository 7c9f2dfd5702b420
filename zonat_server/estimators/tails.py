"""Outliers, discounted only as far as they are symmetric: one-sided ones are part of the mean."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

OUTLYING = 3.5  # in robust standard deviations
BALANCED_SHARE = 0.2  # with this share of the outliers on the rarer side, their signs are no evidence of skew


def robust_deviation(values: Array) -> float:
    """The scaled median absolute deviation; the mean one where most values are equal."""
    distances = np.abs(values - np.median(values))
    return float(1.4826 * np.median(distances) or distances.mean())


def symmetry(tail: Array, regions: Array) -> float:
    """From 0 if the outlying residuals `tail` lean to one side, overall or within any region, to 1 if they balance.

    `regions` has a column of 0 and 1 for each region. Under symmetry a sum over its own norm is sub-Gaussian,
    however heavy the tail.
    """
    if not len(tail):
        return 0.0
    rarer_side = min(np.mean(tail > 0), np.mean(tail < 0))
    tail = tail / np.abs(tail).max()
    overall = tail.sum() ** 2 / (tail @ tail)
    regional = (tail @ regions) ** 2 / np.maximum(tail**2 @ regions, 1e-300) - 2 * np.log1p(regions.shape[1])
    lean = max(overall, regional.max(initial=0))
    return float(min(1, rarer_side / BALANCED_SHARE) * np.clip((9 - lean) / 4, 0, 1))

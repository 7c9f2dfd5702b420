"""Outliers, discounted only as far as they are symmetric: one-sided ones are part of the mean."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

OUTLYING = 3.0  # in robust standard deviations
EVENT = 10  # the difference between two runs of a point, in typical residuals, that shows a rare event
BALANCED_SHARE = 0.2  # with this share of the outliers on the rarer side, their signs are no evidence of skew


def robust_deviation(values: Array) -> float:
    """The scaled median absolute deviation; the mean one where most values are equal."""
    distances = np.abs(values - np.median(values))
    return float(1.4826 * np.median(distances) or distances.mean())


def surprises(weights: Array, precisions: Array, allowances: Array) -> Array:
    """Held-out residuals in standard deviations, less the variance already allowed for being an outlier.

    For a Gaussian model of covariance C, `weights` is C^-1 f and `precisions` the diagonal of C^-1.
    """
    return weights / precisions / np.sqrt(np.maximum(1 / precisions - allowances, 1e-9 / precisions))


def allowances(values: Array, residuals: Array, surprises: Array, regions: NDArray[np.bool_]) -> tuple[Array, float]:
    """Extra noise variance for each row: about its squared residual for an outlier, otherwise 0. And the share of
    that which leaves the mean as it is: all if the outliers are symmetric, none if they are skewed."""
    limit = OUTLYING * max(robust_deviation(surprises), 0.3)
    # A model that has bent to a high outlier makes its ordinary neighbours look low. They are no sign of symmetry.
    extreme = (np.abs(surprises) > limit) & ((values - np.median(values)) * residuals > residuals**2 / 2)
    share = symmetry(residuals[extreme], regions[extreme].astype(float)) ** 4
    return residuals**2 * (1 - (limit / np.maximum(np.abs(surprises), limit)) ** 2), share


def symmetry(tail: Array, regions: Array) -> float:
    """From 0 if the outlying residuals `tail` lean to one side, overall or within any region, to 1 if they balance.

    `regions` has a column of 0 and 1 for each region. Under symmetry a sum over its own norm is sub-Gaussian,
    however heavy the tail.
    """
    if not len(tail):
        return 0.0
    masses = np.minimum(np.abs(tail), np.quantile(np.abs(tail), 0.75))
    rarer_side = min(masses[tail > 0].sum(), masses[tail < 0].sum()) / masses.sum()
    tail = tail / np.abs(tail).max()
    overall = tail.sum() ** 2 / (tail @ tail)
    regional = (tail @ regions) ** 2 / np.maximum(tail**2 @ regions, 1e-300) - 2 * np.log1p(regions.shape[1])
    lean = max(overall, regional.max(initial=0))
    return float(min(1, rarer_side / BALANCED_SHARE) * np.clip((9 - lean) / 4, 0, 1))

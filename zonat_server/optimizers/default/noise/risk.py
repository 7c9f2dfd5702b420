"""A quantile or a CVaR as the mean of a score that each run gives: equations (21) and (22).

The score needs the quantile at the run's point. A location and a scale, with the pooled residuals nearby, give that.
An error in it changes the score's mean only in the second order, so no shape of the noise is taken for granted.
"""

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from zonat_server.arrays import Array
from zonat_server.optimizers.influence import above
from zonat_server.optimizers.terms import Measure, Part

FEWEST = 3  # runs in the tail: a search with fewer aims at a milder one
NEARBY, ANCHORS = 8, 32  # runs in the tail of a neighbourhood; neighbourhoods


def risk_scores(part: Part, points: Array, values: Array, centres: Array, scales: Array, weights: Array) -> Array:
    """`centres` are the means that the other runs predict, and `weights` make up for uneven scenarios."""
    residuals, tail = values - centres, max(part.tail, min(FEWEST / len(values), 0.5))
    level, residuals = 1 - tail if part.level >= 0.5 else tail, residuals / scales
    thresholds = centres + scales * _nearby(points, residuals, weights, level, tail)
    if part.measure == Measure.CVAR:
        return above(values, thresholds, tail)
    # The mean of the quantiles between two levels is a difference of two CVaRs, and needs no density.
    half = tail * min(0.5, (tail * len(values)) ** (-1 / 3))
    levels = level + np.array([-half, 0, half])
    quantiles = np.quantile(residuals, levels, method="inverted_cdf", weights=weights)
    low, high = (
        (1 - levels[at]) * above(values, thresholds + scales * (quantiles[at] - quantiles[1]), 1 - levels[at])
        for at in (0, 2)
    )
    return (low - high) / (2 * half)


def _nearby(points: Array, residuals: Array, weights: Array, level: float, tail: float) -> Array:
    """The quantile of the residuals around each point."""
    count = round(NEARBY / tail) if NEARBY / tail < len(points) else len(points)
    scaled = (points - points.mean(0)) / (points.std(0) + 1e-300)
    distances = cdist(scaled[np.linspace(0, len(points) - 1, ANCHORS).astype(int)], scaled, "sqeuclidean")
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    found = np.quantile(residuals[nearest], level, 1, method="inverted_cdf", weights=weights[nearest])
    widths = np.take_along_axis(distances, nearest, 1).mean(1, keepdims=True) + 1e-12
    return found @ special.softmax(-distances / widths, 0)

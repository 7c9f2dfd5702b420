"""Where rare events strike: an average over "equally everywhere" and "more often on one side of a threshold".

Counts are Poisson with a gamma prior on each rate, so every hypothesis has its evidence in closed form. With a dozen
events that tells far more than a regression of the values, and is not misled by their sizes.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

Array = NDArray[np.float64]

SHAPE = 1.0  # of the prior, whose mean is the overall rate
ODDS_OF_EQUAL = 2.0  # against all the thresholds together
THRESHOLDS = 8  # for each coordinate
LIKELIEST = 64  # hypotheses kept


class EventRate:
    def __init__(self, points: Array, runs: Array, events: Array) -> None:
        """Each of `points` had so many `runs`, and so many `events` among them."""
        size, self.overall = points.shape[1], events.sum() / runs.sum()
        fractions = (np.arange(THRESHOLDS)[:, None] + 0.5) / THRESHOLDS
        columns = np.r_[0, np.tile(np.arange(size), THRESHOLDS)]
        thresholds = np.r_[np.inf, (points.min(0) + fractions * np.ptp(points, axis=0)).ravel()]
        above = points[:, columns] > thresholds
        shapes = SHAPE + np.array([events @ ~above, events @ above])
        rates = SHAPE / self.overall + np.array([runs @ ~above, runs @ above])
        log_odds = (special.gammaln(shapes) - shapes * np.log(rates)).sum(0)
        log_odds[1:] -= np.log(ODDS_OF_EQUAL * size * THRESHOLDS)
        kept = np.argsort(-log_odds, kind="stable")[:LIKELIEST]
        self.columns, self.thresholds, self.weights = columns[kept], thresholds[kept], special.softmax(log_odds[kept])
        self.means, self.deviations = (shapes / rates)[:, kept], (np.sqrt(shapes) / rates)[:, kept]

    def at(self, points: Array) -> tuple[Array, Array]:
        """The posterior means, and F such that the covariance is F F'."""
        above = points[:, self.columns] > self.thresholds
        by_hypothesis = np.where(above, self.means[1], self.means[0])
        means = by_hypothesis @ self.weights
        factors = by_hypothesis - means[:, None], ~above * self.deviations[0], above * self.deviations[1]
        return means, np.hstack([factor * np.sqrt(self.weights) for factor in factors])

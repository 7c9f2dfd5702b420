"""The gain from twice the runs, by what the model does not know yet and whether records are still being set."""

from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array

FEWEST_RUNS = 12
# A censored regression of the logarithm of the gain, over `least_worthwhile`, on `Signs.logarithms`. It and the table
# were fitted to 891 doubled studies like those of tests/benchmarks/insight, with none of the shapes in its UNSEEN.
LEVEL, POWERS = -1.77, np.array([1.32, 0.21, -0.29, 1.11, 1.0])
FAINTEST, STRONGEST, MOST_PARAMETERS = 0.03, 300.0, 30  # the ranges that the fit holds for
# At these results of the regression: the gain's quantiles at 10%, 50% and 90%, over `least_worthwhile`.
KNOTS = -9, -3, 0, 3, 7
QUANTILES = np.array([[1e-6, 4e-4, 0.045, 2, 3], [1e-5, 0.015, 1, 20, 25], [0.005, 1, 14, 150, 300]])
REGAINED = np.array([-0.1, 0.45, 1.2])  # the same, of the caution; from 45 studies with a noisy limit
SLIPPING = 0.03  # of the noise, by which more runs may lead to a worse answer


class Forecast(NamedTuple):
    gain: float
    low: float
    high: float
    worthwhile: bool


class Signs(NamedTuple):
    """In the goal's units, but for the last."""

    doubt: float  # the model's, about how settings close by compare with the answer
    record: float  # by how much the last quarter of the runs beat all before
    scatter: float  # of runs about the model, be it noise or roughness; it makes records without any progress
    caution: float  # what the answer gives up to be sure of the limits
    room: float  # the most that there can be to gain
    parameters: int

    def logarithms(self, least: float) -> Array:
        sizes = np.clip(np.array([self.doubt, self.record, self.scatter]) / least, 0, STRONGEST) + FAINTEST
        # A cost that has come close to its floor tends to go on falling by a share of itself, until no room is left.
        closeness = -abs(np.log(np.clip(self.room / least, 1, 100) / 10))
        return np.r_[np.log(sizes), np.log(min(self.parameters, MOST_PARAMETERS)), closeness]


def least_worthwhile(value: float, gained: float, noise: float) -> float:
    """A hundredth of the gain so far, or a tenth of the value unless that is next to nothing; and beyond the noise."""
    return max(float(np.clip(abs(value) / 10, gained / 10_000, gained / 100)), noise / 4)


def forecast(signs: Signs, least: float, noise: float) -> Forecast:
    promise = LEVEL + POWERS @ signs.logarithms(least)
    shares = np.exp([np.interp(promise, KNOTS, row) for row in np.log(QUANTILES)])
    shares[0] = max(shares[0] - 0.05, 0)  # so that it holds a gain of exactly 0, which is common
    low, gain, high = np.minimum(least * shares + REGAINED * signs.caution, signs.room).tolist()
    return Forecast(gain, low - SLIPPING * noise, high, gain > least)

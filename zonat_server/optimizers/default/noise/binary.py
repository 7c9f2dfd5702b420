"""Results of 0 or 1 as rows with Gaussian errors: expectation propagation for a probit link, equation (20).

A chance that runs from 0 to 1 over a short way is no quadratic, but its probit nearly is.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.default.noise.link import LARGEST, TRIED, Link
from zonat_server.optimizers.default.noise.sample import Sample
from zonat_server.optimizers.default.observations import Observations

STRAIGHT = Link(0.0, 1.0, LARGEST)
RAREST = 0.01  # a limit of 0 on the chance counts as this
VAGUEST, MOST_DOUBT = 1e4, 16.0  # variances: of a row, and of what the other rows predict of it


@dataclass(frozen=True)
class Probit:
    """The target is the probit of the chance of `high`, less that at which the mean is 0."""

    low: float
    high: float

    @classmethod
    def of(cls, runs: Observations) -> "Probit | None":
        levels = np.unique(runs.values[~runs.failed])
        return cls(*levels.tolist()) if len(levels) == 2 and levels[0] <= 0 < levels[1] and not runs.exact else None

    @property
    def bound(self) -> float:
        return float(np.clip(-self.low / (self.high - self.low), RAREST, 1 - RAREST))

    def sample(self, runs: Observations, rows: Integers, fresh: int) -> Sample:
        """One sweep, from the last fit's prediction of each row by the others. The noise is held at 1."""
        signs, origin = np.where(runs.values[rows] > 0, 1, -1), special.ndtri(self.bound)
        means = np.nan_to_num(runs.expected[rows]).clip(-30, 30) + origin
        doubts = np.clip(np.nan_to_num(runs.deviations[rows], nan=2) ** 2 - 1, 0, MOST_DOUBT)
        z = signs * means / np.sqrt(1 + doubts)
        mills = np.exp(-(z**2) / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
        variances = np.clip((1 + doubts) / (mills * (z + mills) + 1e-30) - doubts, 1, VAGUEST)
        targets = means + signs * np.sqrt(1 + doubts) / (z + mills) - origin
        columns = np.tile(targets[:, None], len(TRIED))
        sample = Sample.of(runs.points[rows], columns, np.zeros(len(rows), np.int64), runs.sites[rows], rows)
        sample = replace(sample, allowances=variances - 1, weights=1 / variances, fresh=rows >= fresh)
        return replace(sample, noise_limit=1.0, least_noise=1.0, smooth=True, probit=True, coarse=True)

    def figures(self, targets: Array, errors: Array) -> Array:
        """Columns: the mean, an error that keeps the chance of its sign, and the standard deviation of a run."""
        span, origin, targets = self.high - self.low, special.ndtri(self.bound), np.where(targets, targets, 1e-9)
        rises = special.ndtr(targets + origin) - self.bound
        noise = np.sqrt(self.bound * (1 - self.bound))
        return span * np.c_[rises, errors * np.abs(rises / targets), np.full(len(rises), noise)]

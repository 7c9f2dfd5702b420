"""Choosing among a pool of candidates by any posterior: which lead, and which to run next, equation (13)."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from zonat_server.arrays import Array, distinct, first_of_each
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.noise.sample import Noise

CONTENDERS = 24
MOST_PENDING = 128
CAUTION = 0.5  # standard deviations added to a candidate's mean before it can be called the best


def expected_gain(gaps: Array, deviations: Array) -> Array:
    """E max(0, -difference) for differences of mean `gaps`, with tails heavy enough to forgive a confident model."""
    z = np.clip(gaps / deviations, -1e6, 1e6)
    gaussian = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * special.ndtr(-z)
    return deviations * (gaussian + 1e-4 / (1 + z**2) ** 2)


def leaders_of(pool: np.ndarray, fit: Fit) -> np.ndarray:
    """The best of the safe candidates, then those that may beat it: by a bold reckoning and a sober one in turn."""
    pool = distinct(pool)
    (means, variances), safety = fit.posterior.predict(pool), fit.hazard.safety(pool)
    means, deviations = means[:, 0], np.sqrt(variances)
    best = np.lexsort((means + CAUTION * deviations, np.round(-np.log(safety))))[0]
    order = np.argsort(-expected_gain(means - means[best], deviations * np.c_[[1, 0.3]]) * safety, kind="stable")
    return distinct(pool[np.r_[best, order[:, : CONTENDERS // 2].T.ravel()]])


@dataclass
class Design:
    """Greedy choice in a pool whose first member is the current best.

    A run at x removes a share of the doubt about each difference f(j) - f(best). Its worth is the sum of these
    shares, weighted by what j may gain. Where the model trusts its trend, that favours points far out, which have
    leverage; where it does not, the contenders themselves; and under noise, repeats.
    """

    pool: np.ndarray
    gaps: Array
    covariance: Array
    noises: Array
    safety: Array
    floor: float

    @classmethod
    def of(cls, candidates: np.ndarray, pending: np.ndarray, fit: Fit) -> "Design":
        pool = np.r_[candidates, pending[-MOST_PENDING:]]
        kept, places = np.unique(first_of_each(pool), return_inverse=True)
        means, covariance = fit.posterior.joint(pool := pool[kept])
        gaps, floor = means[:, 0] - means[0, 0], max(1e-14 * covariance.diagonal().max(), 1e-30)
        own, growing = fit.posterior.variances[: Noise.SEED]
        noises = own + growing * np.maximum(gaps, 0) ** 2
        design = cls(pool, gaps, covariance, noises, fit.hazard.safety(pool), floor)
        for index in places[len(candidates) :]:
            design._observe(index)
        return design

    def pick(self, optimism: float, preference: Array | float = 1.0) -> int:
        """`optimism` scales the doubts: the larger, the less likely the contenders that count."""
        covariance, variances = self.covariance, self._variances()
        doubts = np.maximum(variances + variances[0] - 2 * covariance[0], self.floor)
        gains = expected_gain(self.gaps, optimism * np.sqrt(doubts)) * self.safety
        gains[0] = 0
        top = np.argsort(-gains, kind="stable")[:CONTENDERS]
        shares = np.minimum((covariance[top] - covariance[0]) ** 2 / doubts[top, None] / (variances + self.noises), 1)
        index = int(np.argmax(gains[top] @ shares * self.safety * preference))
        self._observe(index)
        return index

    def _variances(self) -> Array:
        return np.maximum(self.covariance.diagonal(), self.floor)

    def _observe(self, index: int) -> None:
        variances = self._variances()
        largest = np.sqrt(variances * variances[index])  # which rounding may have broken
        column = np.clip(self.covariance[index], -largest, largest)
        self.covariance -= np.outer(column, column / (variances[index] + self.noises[index]))

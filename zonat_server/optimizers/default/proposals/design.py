"""Choosing among a pool of candidates by any posterior: which lead, and which to run next, equation (13)."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from zonat_server.arrays import Array, Integers, distinct, first_of_each
from zonat_server.optimizers.default.fit import Fit, shortfalls
from zonat_server.optimizers.default.noise.sample import Noise
from zonat_server.optimizers.default.outlook import CAUTION

CONTENDERS = 24
MOST_PENDING = 128
MARGIN = 1.5  # standard errors


def expected_gain(gaps: Array, deviations: Array) -> Array:
    """E max(0, -difference) for differences of mean `gaps`, with tails heavy enough to forgive a confident model."""
    z = np.clip(gaps / deviations, -1e6, 1e6)
    gaussian = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * special.ndtr(-z)
    return deviations * (gaussian + 1e-4 / (1 + z**2) ** 2)


def kept_by(excesses: Array, deviations: Array) -> Array:
    """The chance that each limit holds, with heavy tails for the same reason."""
    return special.stdtr(5, np.clip(-excesses / deviations, -1e6, 1e6))


def contenders(gains: Array, scores: Array, chances: Array, unsure: bool) -> tuple[Integers, Array]:
    """Those that may gain the most, and what is at stake in each one's goal and limits.

    Each doubt counts by the chance that it is what rules a contender out. `scores` are the gaps to the best in standard
    errors, which rule none out while the best is `unsure` of its limits. `chances` has a column for each limit.
    """
    top = np.argsort(-(gains := gains * chances.prod(1)), kind="stable")[:CONTENDERS]
    risks = np.c_[special.ndtr(scores) * (not unsure), 1 - chances][top] + 1e-9
    return top, gains[top, None] * (risks / risks.sum(1, keepdims=True))


def leaders_of(pool: np.ndarray, fit: Fit) -> np.ndarray:
    """The best of the safe candidates, then those that may beat it."""
    pool = distinct(pool)
    (means, variances), safety, margins = fit.posterior.predict(pool), fit.hazard.safety(pool), fit.margins(pool)
    means, deviations, short = means[:, 0], np.sqrt(variances), shortfalls(*margins)
    best = np.lexsort((means + CAUTION * deviations, short, np.round(-np.log(safety))))[0]
    gains = expected_gain(means - means[best], deviations) + bool(short[best])
    order = np.argsort(-gains * safety * kept_by(*margins).prod(1), kind="stable")
    return distinct(pool[np.r_[best, order[: CONTENDERS // 2]]])


@dataclass
class Belief:
    """Of one output in a pool, as it will be once the runs that have been chosen are in."""

    gaps: Array  # over the current best, or over the limit
    covariance: Array
    noises: Array
    floor: float

    @classmethod
    def of(cls, pool: np.ndarray, fit: Fit, is_limit: bool) -> "Belief":
        means, covariance = fit.posterior.joint(pool)
        gaps = means[:, 0] - (fit.threshold if is_limit else means[0, 0])
        # What a seed shares cancels out of a comparison, but not out of a level.
        own, growing = (
            fit.posterior.variances[: Noise.SEED] + is_limit * fit.posterior.variances[Noise.SEED : len(Noise)]
        )
        floor = max(1e-14 * covariance.diagonal().max(), 1e-30)
        noises = (own + growing * np.maximum(gaps, 0) ** 2) * fit.likelihood.places.factors(pool)
        return cls(gaps, covariance, noises, floor)

    @property
    def variances(self) -> Array:
        return np.maximum(self.covariance.diagonal(), self.floor)

    def chance_to_keep(self, optimism: float) -> Array:
        """Of a limit. The answer must keep it by a margin, and so must a contender, the more as the runs give out."""
        errors = np.sqrt(self.variances)
        return kept_by(self.gaps + MARGIN * errors / optimism, max(optimism, 1) ** 0.5 * errors)

    def shares(self, covariances: Array, doubts: Array) -> Array:
        """Of each of these doubts, the part that each run would remove."""
        return np.minimum(covariances**2 / doubts[:, None] / (self.variances + self.noises), 1)

    def observe(self, index: int) -> None:
        variances = self.variances
        largest = np.sqrt(variances * variances[index])  # which rounding may have broken
        column = np.clip(self.covariance[index], -largest, largest)
        self.covariance -= np.outer(column, column / (variances[index] + self.noises[index]))


@dataclass
class Design:
    """Greedy choice in a pool whose first member is the current best.

    A run at x removes a share of the doubt about each difference f(j) - f(best), and about each limit at j. Its worth
    is the sum of these shares, weighted by what j may gain. Where the model trusts its trend, that favours points far
    out, which have leverage; where it does not, the contenders themselves; and under noise, repeats.
    """

    pool: np.ndarray
    goal: Belief
    limits: list[Belief]
    safety: Array
    unsure: bool  # of the current best's limits, so that any point that keeps them is a gain

    @classmethod
    def of(cls, candidates: np.ndarray, pending: np.ndarray, fit: Fit) -> "Design":
        pool = np.r_[candidates, pending[-MOST_PENDING:]]
        kept, places = np.unique(first_of_each(pool), return_inverse=True)
        goal, limits = Belief.of(pool := pool[kept], fit, False), [Belief.of(pool, each, True) for each in fit.limits]
        design = cls(pool, goal, limits, fit.hazard.safety(pool), bool(shortfalls(*fit.margins(pool[:1]))[0]))
        for index in places[len(candidates) :]:
            design._observe(index)
        return design

    def pick(self, optimism: float, preference: Array | float = 1.0, negligible: float = 0.0) -> int:
        """`optimism` scales the doubts: the larger, the less likely the contenders that count."""
        goal, covariance, variances = self.goal, self.goal.covariance, self.goal.variances
        doubts = np.maximum(variances + variances[0] - 2 * covariance[0], goal.floor)
        gains = expected_gain(goal.gaps + negligible, optimism * np.sqrt(doubts))
        gains[0] = 0
        chances = np.array([each.chance_to_keep(optimism) for each in self.limits])
        gains, chances = (gains + self.unsure) * self.safety, chances.reshape(-1, len(gains)).T
        top, stakes = contenders(gains, goal.gaps / np.sqrt(doubts), chances, self.unsure)
        worth = stakes[:, 0] @ goal.shares(covariance[top] - covariance[0], doubts[top])
        for stake, limit in zip(stakes.T[1:], self.limits, strict=True):
            worth += stake @ limit.shares(limit.covariance[top], limit.variances[top])
        index = int(np.argmax(worth * self.safety * preference))
        self._observe(index)
        return index

    def _observe(self, index: int) -> None:
        for belief in self.goal, *self.limits:
            belief.observe(index)

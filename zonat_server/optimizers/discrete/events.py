"""Rare events in a mixed space: a value is an ordinary part plus an excess, which is 0 for most runs.

The mean is the sum of the two parts' means, wherever the line between them is drawn. So each has a regression of its
own. In a single one, events would pass for features of their points, or discount themselves as noise that grows with
the value, and the answer would be a lucky point among them.
"""

import copy
from dataclasses import replace

import numpy as np

from zonat_server.estimators import tails
from zonat_server.estimators.event_rate import EventRate
from zonat_server.estimators.variance_components import evidence_step
from zonat_server.optimizers.discrete.surrogate import NOISE, Sites, Surrogate
from zonat_server.optimizers.domain import Array

LEAST_NOISE = 0.5  # of the mean square excess
PATIENCE = 16  # one run says next to nothing about events, so runs are chosen as if each were this many


class Excess:
    """The mean excess: the events' usual `size` times their `rate`, and a smooth regression of what that leaves."""

    def __init__(self, ordinary: Surrogate, skew: float) -> None:
        fit, runs = ordinary.fit, ordinary.fit.runs
        struck, excesses = fit.excesses != 0, fit.excesses / fit.scale * skew
        events, seeds = struck * runs.counts, runs.seeds[struck & (runs.seeds > 0)]
        echo = len(seeds) / len(np.unique(seeds)) if len(seeds) else 1.0  # runs that one unlucky seed strikes
        self.size = excesses @ runs.counts / events.sum()
        self.rate = EventRate(ordinary.vectors, runs.counts / echo, events / echo)

        self.rest = rest = copy.copy(ordinary)  # which shares the Gram matrices
        rest.targets = excesses - self.size * self.rate.at(ordinary.vectors)[0]
        rest.level_variance = float(np.mean(excesses**2 * runs.counts))
        rest.reweigh(replace(fit, variances=rest.level_variance * fit.event_variances, inflations=np.ones(len(runs))))

    @classmethod
    def of(cls, ordinary: Surrogate) -> "Excess | None":
        """Symmetric events leave the mean as it is, and need no model."""
        fit = ordinary.fit
        if not fit.excesses.any():
            return None
        rows = np.repeat(np.arange(len(fit.runs)), fit.runs.counts.astype(int) * (fit.excesses != 0))
        skew = 1 - tails.symmetry(fit.excesses[rows], ordinary.halves[rows].astype(float)) ** 4
        return cls(ordinary, skew) if skew else None

    def refitted_variances(self, steps: int) -> Array:
        """Relative to the mean square excess. Left alone, evidence would deny the noise where no event struck."""
        rest, least = self.rest, LEAST_NOISE * (np.arange(len(self.rest.fit.variances)) == NOISE)
        for _ in range(steps):
            variances = evidence_step(rest.fit.variances, rest.grams, rest.diagonals, rest.solution)
            rest.reweigh(replace(rest.fit, variances=variances.clip(least * rest.level_variance, rest.level_variance)))
        return rest.fit.variances / rest.level_variance


class Posterior:
    """Of the objective's mean."""

    def __init__(self, ordinary: Surrogate) -> None:
        self.ordinary, self.fit, self.sites = ordinary, ordinary.fit, ordinary.sites
        self.excess = Excess.of(ordinary)
        self.regressions = [ordinary, self.excess.rest] if self.excess else [ordinary]

    def _by_rate(self, sites: Sites) -> tuple[Array, Array]:
        if not self.excess:
            return np.zeros(len(sites.vectors)), np.empty((len(sites.vectors), 0))
        means, factors = self.excess.rate.at(sites.vectors)
        return self.excess.size * means, self.excess.size * factors

    def mean(self, sites: Sites) -> Array:
        return sum((part.mean(sites) for part in self.regressions), self._by_rate(sites)[0])

    def fitted(self) -> Array:
        return sum((part.fitted() for part in self.regressions), self._by_rate(self.ordinary.known)[0])

    def marginals(self, sites: Sites) -> tuple[Array, Array]:
        """Means and variances."""
        means, variances = np.sum([part.condition(sites)[:2] for part in self.regressions], 0)
        by_rate, factors = self._by_rate(sites)
        return means + by_rate, variances + (factors**2).sum(1)

    def joint(self, sites: Sites) -> tuple[Array, Array, Array]:
        """Means; then for the ordinary part and the excess, the covariance and the noise of a run."""
        means, _, explained = zip(*(part.condition(sites) for part in self.regressions), strict=True)
        pairs, (by_rate, factors) = zip(self.regressions, explained, strict=True), self._by_rate(sites)
        covariances = np.array([part.kernel(sites, sites) - known @ known.T for part, known in pairs])
        covariances[1:] += factors @ factors.T
        noises = np.array([part.noise(means[0] - means[0][0]) for part in self.regressions])
        noises[1:] /= PATIENCE
        return sum(means, by_rate), covariances, noises

    def derivatives(self, vector: Array) -> tuple[Array, Array]:
        gradients, hessians = zip(*(part.derivatives(vector) for part in self.regressions), strict=True)
        return np.sum(gradients, 0), np.sum(hessians, 0)

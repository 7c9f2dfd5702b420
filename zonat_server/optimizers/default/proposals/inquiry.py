"""Choosing runs, each a setting and a scenario, when terms combine several models: equation (13), with (24)."""

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.outlook import Outlook, Scenarios
from zonat_server.optimizers.default.proposals.design import Belief, contenders, expected_gain, kept_by


class Inquiry:
    """A question is a weighted sum of the models' targets in the pool: a table of (channels, settings, scenarios).

    A run's worth is the share of the doubt about each question that it removes, weighted by what is at stake.
    """

    def __init__(self, rows: Array, pending: Array, outlook: Outlook, fit: Fit, scenarios: Scenarios) -> None:
        """`rows` are the settings of the `outlook`, each in every scenario."""
        self.outlook, self.terms, self.size = outlook, outlook.terms, len(rows)
        self.owners = np.array(self.terms.owners)
        self.beliefs = [Belief.of(np.r_[rows, pending], own, False) for own in fit.channels]
        for belief, own in zip(self.beliefs, fit.channels, strict=True):
            belief.noises *= own.scale.at(scenarios.settings(np.r_[rows, pending])) ** 2 if own.scale else 1
        for index in range(len(pending)):
            self._observe(self.size + index)

    def pick(self, costs: Array, weights: Array, optimism: float) -> int:
        """`costs` rank the settings, and `weights` say how they move with each term."""
        outlook, (excesses, errors), count = self.outlook, self.outlook.limits, len(costs)
        (best, *_), _, short = outlook.ranked(costs, 1.0)
        levels = np.einsum("jcs,jk->jcks", outlook.loadings, np.eye(count))
        shares, doubts = self._shares((levels - levels[best]) * weights[self.owners, None, None])
        gaps, chances = costs - costs[best], kept_by(excesses, max(optimism, 1) ** 0.5 * errors)
        gains = np.ones(count) if short[best] else expected_gain(gaps, optimism * doubts) * (np.arange(count) != best)
        top, stakes = contenders(gains * outlook.safety.min(1), gaps / doubts, chances, short[best])
        worth = stakes[:, 0] @ shares[top]
        for term in range(1, 1 + self.terms.limits):
            worth += stakes[:, term] @ self._shares(levels[top] * (self.owners == term)[:, None, None])[0]
        index = int(np.argmax(worth * outlook.safety.ravel()))
        self._observe(index)
        return index

    def _shares(self, questions: Array) -> tuple[Array, Array]:
        """For each question, the share of its variance that each run would remove; and its standard error."""
        units = np.abs(questions).max((1, 2, 3)) + 1e-300
        flat = questions.reshape(len(questions), len(self.beliefs), -1) / units[:, None, None]
        removed, variances = np.zeros((len(questions), self.size)), np.zeros(len(questions))
        for loadings, belief in zip(flat.transpose(1, 0, 2), self.beliefs, strict=True):
            if loadings.any():
                covariances = loadings @ belief.covariance[: self.size, : self.size]
                removed += covariances**2 / (belief.variances + belief.noises)[: self.size]
                variances += np.maximum((covariances * loadings).sum(1), belief.floor)
        variances += 1e-30
        return np.minimum(removed / variances[:, None], 1), np.sqrt(variances) * units + 1e-300

    def _observe(self, index: int) -> None:
        for belief in self.beliefs:
            belief.observe(index)

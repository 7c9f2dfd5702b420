"""Which runs to make next: those that best tell the contenders from the current best."""

import numpy as np
from scipy import special

from zonat_server.optimizers.base import Batch, Integers, draw_seeds
from zonat_server.optimizers.discrete.embedding import first_of_each
from zonat_server.optimizers.domain import Array


def expected_gain(gaps: Array, deviations: Array) -> Array:
    """E max(0, -difference) for differences of mean `gaps`, with tails heavy enough to forgive a confident model."""
    z = np.clip(gaps / deviations, -1e6, 1e6)
    gaussian = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * special.ndtr(-z)
    return deviations * (gaussian + 1e-4 / (1 + z**2) ** 2)


class Design:
    """Greedy choice among candidates, of which the first is the current best.

    A run at x removes a share of the doubt about each difference f(j) - f(best). Its worth is the sum of these
    shares, weighted by what j may gain. Where the model trusts its trend, that favours points far out, which have
    leverage; where it does not, the contenders themselves; and under noise, repeats.
    """

    def __init__(self, means: Array, covariance: Array, noise: Array) -> None:
        self.gaps, self.noise = means - means[0], noise
        self.covariance = covariance.copy()
        self.floor = 1e-14 * np.diag(covariance).max() + 1e-200

    def observe(self, index: int) -> None:
        column = self.covariance[index].copy()
        self.covariance -= np.outer(column, column / (max(column[index], self.floor) + self.noise[index]))

    def pick(self, optimism: float, eligible: Array, preference: Array, contenders: int = 24) -> int:
        covariance = self.covariance
        variances = np.maximum(np.diag(covariance), self.floor)
        doubts = np.maximum(variances + variances[0] - 2 * covariance[0], self.floor)
        gains = expected_gain(np.abs(self.gaps), optimism * np.sqrt(doubts)) * eligible
        gains[0] = 0
        top = np.argsort(-gains, kind="stable")[:contenders]
        shares = np.minimum((covariance[top] - covariance[0]) ** 2 / doubts[top, None] / (variances + self.noise), 1)
        index = int(np.argmax(gains[top] @ shares * preference))
        self.observe(index)
        return index


def as_batch(points: Array, group_size: int, rng: np.random.Generator) -> Batch:
    """Neighbours in the batch share a seed, so that they can be compared; repeats of a point never do."""
    members: list[set[int]] = []
    groups: Integers = np.empty(len(points), np.int64)
    for row, point in enumerate(first_of_each(points)):
        fits = (g for g, group in enumerate(members) if len(group) < group_size and point not in group)
        groups[row] = group = next(fits, len(members))
        members += [set()] * (group == len(members))
        members[group].add(point)
    order = np.argsort(groups, kind="stable")
    seeds = draw_seeds(rng, len(members))[groups[order]]
    return Batch(points[order], seeds, groups[order], ("sample",) * len(points), np.empty((len(points), 0)))

"""Which runs to make next: those that best tell the contenders from the current best."""

import numpy as np
from scipy import special

from zonat_server.optimizers.base import Batch, Integers, draw_seeds
from zonat_server.optimizers.discrete.embedding import first_of_each
from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.domain import Array

GROUP_SIZE = 4  # runs that share a seed: more would cost information where the seed also tilts the objective
CONTENDERS = 24
MOST_PENDING = 128
CAUTION = 0.5  # standard deviations added to a candidate's mean before it can be called the best


def expected_gain(gaps: Array, deviations: Array) -> Array:
    """E max(0, -difference) for differences of mean `gaps`, with tails heavy enough to forgive a confident model."""
    z = np.clip(gaps / deviations, -1e6, 1e6)
    gaussian = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * special.ndtr(-z)
    return deviations * (gaussian + 1e-4 / (1 + z**2) ** 2)


def best_of(pool: np.ndarray, means: Array, deviations: Array, safety: Array | None, succeeded: np.ndarray) -> int:
    """Where failures cluster, `safety` is given, and the best has to be a point that is known to run."""
    bounds = means + CAUTION * deviations
    if safety is None:
        return int(np.argmin(bounds))
    return int(np.lexsort((bounds, np.round(-np.log(safety)), ~among(pool, succeeded)))[0])


def among(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return first_of_each(np.r_[others, points])[len(others) :] < len(others)


def gather(candidates: np.ndarray, pending: np.ndarray) -> tuple[np.ndarray, Integers]:
    """One pool without duplicates, the first candidate first, and the places in it of the latest `pending`."""
    pool = np.r_[candidates, pending[-MOST_PENDING:]]
    kept, places = np.unique(first_of_each(pool), return_inverse=True)
    return pool[kept], places[len(candidates) :]


class Design:
    """Greedy choice in a pool whose first member is the current best.

    A run at x removes a share of the doubt about each difference f(j) - f(best). Its worth is the sum of these
    shares, weighted by what j may gain. Where the model trusts its trend, that favours points far out, which have
    leverage; where it does not, the contenders themselves; and under noise, repeats.

    `covariances` and `noises` are by independent part of the objective. A run shows each part by itself.
    """

    def __init__(
        self, means: Array, covariances: Array, noises: Array, pending: Integers, safety: Array | None
    ) -> None:
        self.gaps, self.covariances, self.noises = means - means[0], covariances.copy(), noises
        self.safety = np.ones(len(means)) if safety is None else safety
        self.floors = np.maximum(1e-14 * covariances.diagonal(0, 1, 2).max(1, keepdims=True), 1e-30)
        for index in pending:
            self._observe(index)

    def pick(self, optimism: float, preference: Array | float = 1.0) -> int:
        """`optimism` scales the doubts: the larger, the less likely the contenders that count."""
        covariances, variances = self.covariances, self._variances()
        doubts = np.maximum(variances + variances[:, :1] - 2 * covariances[:, 0], self.floors).sum(0)
        gains = expected_gain(self.gaps, optimism * np.sqrt(doubts)) * self.safety
        gains[0] = 0
        top = np.argsort(-gains, kind="stable")[:CONTENDERS]
        shares = (covariances[:, top] - covariances[:, :1]) ** 2 / doubts[top, None]
        shares = np.minimum((shares / (variances + self.noises)[:, None]).sum(0), 1)
        index = int(np.argmax(gains[top] @ shares * self.safety * preference))
        self._observe(index)
        return index

    def _variances(self) -> Array:
        return np.maximum(self.covariances.diagonal(0, 1, 2), self.floors)

    def _observe(self, index: int) -> None:
        for covariance, variances, noise in zip(self.covariances, self._variances(), self.noises, strict=True):
            largest = np.sqrt(variances * variances[index])  # which rounding may have broken
            column = np.clip(covariance[index], -largest, largest)
            covariance -= np.outer(column, column / (variances[index] + noise[index]))


def suspects(runs: Runs, fresh: int, held_out: Array, surprises: Array, rng: np.random.Generator) -> Array:
    """One of the last `fresh` points, if its value is further off than repeats have ever differed by.

    Only a repeat tells a wall from a rare event. Now and then it takes no surprise, so that noise is found out.
    """
    odd = (np.abs(held_out) > 10 * runs.largest_span()) & (runs.counts_of_points == 1)
    odd &= (np.arange(len(runs)) >= len(runs) - fresh) & ((np.abs(surprises) > 4) | (rng.random() < 0.1))
    return runs.points[[np.argmax(np.abs(held_out) * odd)]][: int(odd.any())]


def as_batch(points: Array, rng: np.random.Generator) -> Batch:
    """Neighbours in the batch share a seed, so that they can be compared; repeats of a point never do."""
    members: list[set[int]] = []
    groups = np.empty(len(points), np.int64)
    for row, point in enumerate(first_of_each(points)):
        fits = (at for at, group in enumerate(members) if len(group) < GROUP_SIZE and point not in group)
        groups[row] = next(fits, len(members))
        if groups[row] == len(members):
            members.append(set())
        members[groups[row]].add(point)
    order = np.argsort(groups, kind="stable")
    seeds = draw_seeds(rng, len(members))[groups[order]]
    return Batch(points[order], seeds, groups[order], ("sample",) * len(points), np.empty((len(points), 0)))

"""Random search: a baseline, and a load for testing the service."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Any

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.base import Batch, Progress, Recommendation, Results, Settings, Summary, draw_seeds
from zonat_server.optimizers.domain import Domain, Kind

BATCH = 64
LEADERS = 32
REDRAWS, MOST_DRAWN = 30, 2**17  # for each point that must keep rules; numbers in all


class RandomSettings(Settings):
    pass


def _range(domain: Domain) -> Array:
    """The bounds, with half a unit more for whole numbers so that rounding does not slight the two ends."""
    ends = np.array([domain.lower, domain.upper])
    whole = (domain.kinds != Kind.REAL) & np.isfinite(ends).all(0)
    wider = domain.to_points(domain.to_values(np.where(whole, ends, 0.0)) + np.outer([-0.5, 0.5], whole))
    return np.where(whole, wider, ends)


def scatter(domain: Domain, count: int, rng: np.random.Generator, reach: float = 1.0) -> Array:
    """Uniform between two bounds. Elsewhere Gaussian around the start, mirrored at the bound if there is one.

    A point that breaks a rule is drawn again, since mending it would heap the points on the rule's edge.
    """
    if (rules := domain.rules) is None:
        return domain.snap(_draws(domain, count, rng, reach))
    points = domain.rounded(_draws(domain, max(count, min(REDRAWS * count, MOST_DRAWN // domain.size)), rng, reach))
    kept = points[(held := rules.hold(points))][:count]
    if len(kept) < count:
        kept = np.r_[kept, rules.spread(points[~held][: count - len(kept)], rng, reach)]
    return domain.snap(kept)


def cover(domain: Domain, count: int, rng: np.random.Generator, reach: float, progress: Progress) -> Array:
    """As `scatter`, but a study's batches go on along one Sobol sequence, and so fill the gaps that the others left."""
    from scipy.stats import qmc  # slow to import

    shares = qmc.Sobol(min(domain.size, qmc.Sobol.MAXDIM), seed=progress.seed).fast_forward(1 + progress.proposed)
    return _at_shares(domain, shares.random(count), rng, reach)


def latin_hypercube(domain: Domain, count: int, rng: np.random.Generator, reach: float) -> Array:
    """As `scatter`, but the first 3, 6, 12... points have one in each of as many slices of every parameter."""
    shares = (rng.random((3, domain.size)).argsort(0) + rng.random((3, domain.size))) / 3
    while len(shares) < count:
        empty = rng.permuted((2 * len(shares) * shares).astype(int) ^ 1, axis=0)  # the other half of each slice
        shares = np.r_[shares, (empty + rng.random(empty.shape)) / (2 * len(shares))]
    return _at_shares(domain, shares[:count], rng, reach)


def _at_shares(domain: Domain, shares: Array, rng: np.random.Generator, reach: float) -> Array:
    """Of the way between the bounds, where there are two, and no rules."""
    points, (lower, upper) = scatter(domain, len(shares), rng, reach), _range(domain)
    if domain.rules is None and len(bounded := np.flatnonzero(np.isfinite(upper - lower))[: shares.shape[1]]):
        points[:, bounded] = lower[bounded] + shares[:, : len(bounded)] * (upper - lower)[bounded]
    return domain.snap(points)


def _draws(domain: Domain, count: int, rng: np.random.Generator, reach: float) -> Array:
    (lower, upper), points = _range(domain), np.empty((count, domain.size))
    bounded = np.isfinite(lower) & np.isfinite(upper)
    points[:, bounded] = rng.uniform(lower[bounded], upper[bounded], (count, bounded.sum()))
    if (free := ~bounded).any():
        normal = domain.start[free] + reach * rng.standard_normal((count, free.sum()))
        points[:, free] = 2 * np.clip(normal, lower[free], upper[free]) - normal
    return points


@dataclass(frozen=True)
class RandomState:
    leaders: Array  # the points with the least values so far, best first
    values: Array
    successes: int


@dataclass(frozen=True)
class RandomSearch:
    domain: Domain

    def start(self) -> RandomState:
        return RandomState(np.empty((0, self.domain.size)), np.empty(0), 0)

    def propose(self, state: RandomState, rng: np.random.Generator, progress: Progress) -> Batch:
        roles, memos = ("sample",) * BATCH, np.empty((BATCH, 0))
        return Batch(scatter(self.domain, BATCH, rng), draw_seeds(rng, BATCH), np.arange(BATCH), roles, memos)

    def due(self, state: RandomState) -> int:
        return BATCH

    def update(self, state: RandomState, results: Results, rng: np.random.Generator) -> RandomState:
        ran = np.isfinite(results.values)
        values = np.concatenate([state.values, results.values[ran]])
        best = np.argsort(values, kind="stable")[:LEADERS]
        leaders = np.concatenate([state.leaders, results.points[ran]])[best]
        return RandomState(leaders, values[best], state.successes + int(ran.sum()))

    def recommend(self, state: RandomState) -> Recommendation:
        """The centre of the tightest half of the leaders: one lucky value cannot decide it, nor two basins blur it."""
        if not state.successes:
            return Recommendation(self.domain.start, np.nan, np.nan)
        leaders = state.leaders[: isqrt(state.successes)]
        unordered = self.domain.kinds == Kind.CATEGORICAL
        gaps = leaders[:, None] - leaders
        distances = np.where(unordered, gaps != 0, (gaps / self._spread) ** 2).sum(axis=2)
        nearest = np.argsort(distances, axis=1, kind="stable")[:, : len(leaders) // 2 + 1]
        cluster = leaders[nearest[np.take_along_axis(distances, nearest, axis=1).sum(axis=1).argmin()]]
        voting = self.domain.active(cluster)  # a coordinate that did not matter in a run is no evidence
        voting |= ~voting.any(axis=0)
        point = cluster.mean(axis=0, where=voting)
        for column in np.flatnonzero(unordered):
            point[column] = np.bincount(cluster[voting[:, column], column].round().astype(int)).argmax()
        return Recommendation(self.domain.snap(point), np.nan, np.nan)

    def describe(self, state: RandomState) -> Summary:
        return Summary(self.recommend(state).point, self._spread)

    @cached_property
    def _spread(self) -> Array:
        lower, upper = _range(self.domain)
        return np.where(
            np.isfinite(upper - lower) & (self.domain.kinds != Kind.BINARY), (upper - lower) / np.sqrt(12), 1.0
        )


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> RandomSearch:
    RandomSettings(**options)
    return RandomSearch(domain)

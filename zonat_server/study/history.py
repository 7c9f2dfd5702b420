"""What the search's own results say about the answer: the values that are possible, and the runs near a point."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from zonat_client.records import Interval
from zonat_client.terms import Sum
from zonat_server.arrays import Array, Integers, Mask
from zonat_server.optimizers import registry
from zonat_server.optimizers.base import OUTSIDE
from zonat_server.optimizers.domain import Kind
from zonat_server.optimizers.projection import FARTHEST
from zonat_server.store.database import Database
from zonat_server.store.rows import LogEntry, StudyRow, TrialRow
from zonat_server.study.blas import single_threaded
from zonat_server.study.intervals import finite, unit_of
from zonat_server.study.learner import Learner
from zonat_server.study.space import unpack

EARLIEST, LATEST = 200, 2000  # results: those around the start, and those around the answer
FOR_NOISE = 600
WIDEST_FOR_NOISE = 200  # numbers, and values of switches and choices
A_SCENARIO = 3  # neighbours, at least
MISFIT = 0.01  # of a typical value's distance from the median
FEWEST = 10  # values, before their range says anything


def possible(values: Array) -> Interval:
    """An output that has kept to one sign, or to the range from 0 to 1, is taken to do so always."""
    if len(values) < FEWEST:
        return -np.inf, np.inf
    low, high = values.min(), values.max()
    return 0.0 if low >= 0 else -np.inf, 0.0 if high <= 0 else 1.0 if low >= 0 and high <= 1 else np.inf


def possible_term(term: Sum, values: Array) -> Interval:
    """Beside other parts, a risk is not held to what single runs give: for `cvar(v, 0.9) - v`, each gives 0."""
    return (-np.inf, np.inf) if len(term.parts) > 1 and term.risks else possible(values)


def two_levels(values: Array) -> Interval | None:
    """If every run has given one of two values, as in a game that is won or lost."""
    levels = np.unique(values)
    return (levels[0], levels[1]) if len(levels) == 2 and len(values) >= FEWEST else None


def borrowed_fit(learner: Learner, entries: Sequence[LogEntry], runs: int, widest: int) -> tuple[Any, Any]:
    """The default method and its state after the latest `runs` of another method. Nones if there can be no fit."""
    domain = learner.space.domain
    if not entries or np.where(domain.unordered, domain.levels, 1).sum() > widest:
        return None, None
    method, results = registry.build("auto", {}, domain, runs), learner.results(entries[-runs:])
    results = dataclasses.replace(results, groups=np.full(len(results), OUTSIDE))
    with single_threaded():
        return method, learner.fitted(method, method.start(), results, entries[-1].position)


class History:
    """Values are signed so that less is better, but for `possible`."""

    def __init__(self, database: Database, learner: Learner, study: StudyRow) -> None:
        self.learner, self.domain = learner, learner.space.domain
        self.entries = []
        with database.read() as tables:
            for last in range(study.logged, EARLIEST, -LATEST):
                self.entries = tables.log(study.id, max(EARLIEST, last - LATEST), last)
                if any(entry.value is not None for entry in self.entries):
                    break
            self.entries[:0] = tables.log(study.id, 0, min(EARLIEST, study.logged))
        self.results = learner.sign * np.array([entry.value for entry in self.entries], float)
        self.values = self.results[~np.isnan(self.results)]

    def add(self, values: list[float]) -> None:
        self.values = np.r_[self.values, self.learner.sign * np.array(values)]

    @property
    def possible(self) -> Interval:
        return possible_term(self.learner.spec.problem.goal, self.learner.sign * self.values)

    def levels(self, noise: Array) -> Interval | None:
        """The two values that noisy runs give, if there are only two. A risk's scores are not such values."""
        return two_levels(self.values) if noise.any() and self.learner.parts.plain else None

    def without_misfit(self, noise: Array, ran: Sequence[TrialRow]) -> Array:
        """Where every repeat agrees, slight residuals are the model's fault. Large ones may be rare events."""
        runs: list[LogEntry | TrialRow] = [*self.entries, *ran]
        seen = [(run.point, run.value) for run in runs if run.value is not None]
        agree = len(set(seen)) == len(dict(seen)) < len(seen) - 1
        values = self.values / (unit := unit_of(self.values, noise))
        slight = agree and (np.abs(noise / unit) <= MISFIT * np.median(np.abs(values - np.median(values)))).all()
        return np.zeros_like(noise) if slight and self.learner.parts.plain else noise

    def repeats(self, point: bytes) -> Array:
        """The search's values at exactly this point. A risk's scores cannot be set beside them."""
        values = self.results[[at for at, entry in enumerate(self.entries) if entry.point == point]]
        return values[~np.isnan(values) & self.learner.parts.plain]

    def in_users_terms(self, interval: Interval | None) -> Interval | None:
        """With the user's sign, and within what the output can be."""
        if not interval:
            return None
        low, high = np.clip(sorted(self.learner.sign * finite(end) for end in interval), *self.possible).tolist()
        return low + 0.0, high + 0.0  # never -0

    def nearest_excesses(self, point: Array) -> Array:
        """Of all runs that succeeded, the nearest first."""
        entries = (self.entries[at] for at in self._by_distance(point))
        return unpack([entry.excesses for entry in entries if entry.value is not None], self.domain.limits)

    def nearest_runs(self, point: Array, count: int) -> tuple[Array, list[LogEntry]]:
        """Those that succeeded, as many of each scenario, with their offsets from the point."""
        order, kinds = self._by_distance(point), self.learner.parts.terms.scenarios
        order = order[~np.isnan(self.results[order])]
        scenarios, each = np.array([self.entries[at].scenario for at in order]), max(count // kinds, A_SCENARIO)
        order = np.concatenate([order[scenarios == scenario][:each] for scenario in range(kinds)])
        return self._offsets(point)[order], [self.entries[at] for at in order]

    def nearest_values(self, point: Array, count: int) -> Array:
        values = self.results[self._by_distance(point)]
        return values[~np.isnan(values)][:count]

    def nearest_failures(self, point: bytes, other: bytes, count: int) -> Mask:
        """Of the runs that are nearer to `point` than to `other`."""
        ours, theirs = map(self.distances, unpack([point, other], self.domain.size))
        order = np.argsort(ours, kind="stable")
        return np.isnan(self.results[order[(ours < theirs)[order]][:count]])

    @property
    def sites(self) -> Integers:
        """A number for each result, which the runs of one point share."""
        numbers: dict[bytes, int] = {}
        return np.array([numbers.setdefault(entry.point, len(numbers)) for entry in self.entries], np.int64)

    def distances(self, point: Array) -> Array:
        """Of each result, squared."""
        return (self._offsets(point) ** 2).sum(1)

    def _by_distance(self, point: Array) -> Integers:
        return np.argsort(self.distances(point), kind="stable")

    def _offsets(self, point: Array) -> Array:
        """In steps. A choice counts only as the point's or another."""
        points = np.clip(unpack([entry.point for entry in self.entries], len(point)), -FARTHEST, FARTHEST)
        return np.where(self.domain.kinds == Kind.CATEGORICAL, points != point, points - point)

    def noise(self) -> Array:
        """For a method with no model of the noise: the default method's, fitted to the latest results."""
        method, state = borrowed_fit(self.learner, self.entries, FOR_NOISE, WIDEST_FOR_NOISE)
        with single_threaded():
            noise = method.recommend(state).noise if state else None
        return np.empty(0) if noise is None else noise

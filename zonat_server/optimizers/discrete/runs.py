"""The results that a model is fitted to. Runs of one point can be merged, so that the table stays small."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from zonat_server.estimators.tails import robust_deviation
from zonat_server.optimizers.base import Integers
from zonat_server.optimizers.discrete.embedding import first_of_each
from zonat_server.optimizers.domain import Array

LARGEST_VALUE = 1e250  # so that sums, and a model's extrapolations, stay finite
SMALLEST_SCALE = 1e-280
CLIFF = 300  # a gap in the values, over the range of those below it


@dataclass(frozen=True)
class Runs:
    points: np.ndarray
    values: Array  # the mean of a row's runs
    counts: Array
    spans: Array  # the largest of a row's runs less the smallest
    seeds: Integers  # 0 for merged rows

    @classmethod
    def of(cls, points: np.ndarray, values: Array, seeds: Integers) -> "Runs":
        values = np.where(np.isfinite(values), np.clip(values, -LARGEST_VALUE, LARGEST_VALUE), np.nan)
        return cls(points + 0, values, np.ones(len(values)), np.zeros(len(values)), seeds.astype(np.int64))

    @classmethod
    def empty(cls, size: int) -> "Runs":
        return cls.of(np.empty((0, size)), np.empty(0), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray | slice) -> "Runs":
        return Runs(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Runs") -> "Runs":
        return Runs(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    @property
    def successes(self) -> "Runs":
        return self[~np.isnan(self.values)]

    @property
    def outcomes(self) -> "Runs":
        """With the value 1 for a failure and 0 for a success."""
        return Runs.of(self.points, np.isnan(self.values).astype(float), np.zeros_like(self.seeds))

    @cached_property
    def tamed(self) -> Array:
        """The values, with a penalty cut down to size: it says "not here", and would drown all else in a regression.

        A penalty lies far above a set of values that come from all over the searched region, and no point has had
        runs on both sides of the gap.
        """
        order = np.argsort(self.values, kind="stable")
        rises = self.values[order] - self.values[order[0]]
        for below in np.flatnonzero((rises[1:] > CLIFF * rises[:-1]) & (rises[:-1] > 0)) + 1:
            extents = self.points[order[:below]].std(0).sum(), self.points.std(0).sum()
            ceiling, both = self.values[order[below - 1]] + rises[below - 1], self._by_point
            straddled = (both.spans > CLIFF / 2 * rises[below - 1]) & (both.values - both.spans <= ceiling)
            if below >= max(3, len(self) // 8) and extents[0] > extents[1] / 3 and not straddled.any():
                return np.minimum(self.values, ceiling)
        return self.values

    def units(self, quantile: float, rows: int | None = None) -> tuple[float, float]:
        """A level, and a scale of the first `rows`, that a few wild values do not move."""
        level = float(np.quantile(self.tamed, quantile, method="lower"))
        scale = robust_deviation(self.tamed[:rows]) or robust_deviation(self.tamed) or abs(level) or 1.0
        return level, max(scale, SMALLEST_SCALE)

    def standardized(self, level: Array | float, scale: float, limit: float) -> Array:
        return np.clip(self.tamed - level, -limit * scale, limit * scale) / scale

    @cached_property
    def _by_point(self) -> "Runs":
        return self.merged(len(self), np.zeros(len(self)))[0]

    def largest_span(self) -> float:
        """The most that two runs of one point have differed: 0 as long as the objective looks deterministic."""
        return float(self._by_point.spans.max(initial=0))

    @cached_property
    def firsts(self) -> Integers:
        """For each row, the first row of its point."""
        return first_of_each(self.points)

    @cached_property
    def spans_of_points(self) -> Array:
        """For each row, the most that two runs of its point have differed."""
        points = self._by_point
        return points.spans[first_of_each(np.r_[points.points, self.points])[len(points) :]]

    @cached_property
    def counts_of_points(self) -> Array:
        """For each row, how often its point has been run."""
        return np.bincount(self.firsts, self.counts)[self.firsts].astype(float)

    @cached_property
    def lows_of_points(self) -> Array:
        """For each row, about the least that its point has given."""
        lows = np.full(len(self), np.inf)
        np.minimum.at(lows, self.firsts, self.values - self.spans / 2)
        return lows[self.firsts]

    def merged(self, excess: int, seed_effects: Array, kinds: Array | None = None) -> tuple["Runs", Integers]:
        """Fold up to `excess` rows, oldest first, into others of the same point, net of their seeds' effects.

        Rows of different `kinds` stay apart. A merged row takes the place of its latest member. Also return the
        old place of each row.
        """
        rows = np.arange(len(self))
        if excess <= 0:
            return self, rows
        firsts = self.firsts if kinds is None else first_of_each(np.c_[self.points, kinds])
        folded, latest = np.flatnonzero(firsts != rows)[:excess], rows.copy()
        np.maximum.at(latest, firsts[folded], folded)
        latest[folded] = latest[firsts[folded]]
        kept, targets = np.unique(latest, return_inverse=True)
        shared = np.bincount(targets) > 1
        counts = np.bincount(targets, self.counts).astype(float)
        values = self.values - seed_effects * shared[targets]
        means = values[kept] + np.bincount(targets, (values - values[kept][targets]) * (self.counts / counts[targets]))
        highest, lowest = np.full(len(kept), -np.inf), np.full(len(kept), np.inf)
        np.maximum.at(highest, targets, self.values + self.spans / 2)
        np.minimum.at(lowest, targets, self.values - self.spans / 2)
        seeds = np.where(shared, 0, self.seeds[kept])
        return replace(self[kept], values=means, counts=counts, spans=highest - lowest, seeds=seeds), kept

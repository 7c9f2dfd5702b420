"""The one archive: the runs that the search still learns from, and what the last fit made of each."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from zonat_server.arrays import Array, Integers, Mask, row_bytes
from zonat_server.optimizers.terms import Terms

VALUE_SCALE = 2.0**-4  # so that sums and differences of the largest floats are finite
KEPT_BEST = 8  # runs that outlast any pruning
BY_CHANCE = 0.002  # that all repeats agree although there is noise


def sites_of(points: np.ndarray) -> Integers:
    return np.frombuffer(b"".join(blake2b(row, digest_size=8).digest() for row in row_bytes(points)), "<i8")


def _unfitted(values: Array) -> Array:
    return values[..., None] * [VALUE_SCALE, np.nan, np.nan]


@dataclass(frozen=True)
class Observations:
    """In order of arrival. Values, and all that is measured like them, are the user's times VALUE_SCALE."""

    points: np.ndarray  # in the family's coordinates
    values: Array  # NaN where the run failed
    seeds: Integers  # 0 where unknown
    sites: Integers  # runs of one point share one
    arrivals: Integers  # how many results came before
    expected: Array  # the ordinary value that the other runs predict; NaN until a model has said
    deviations: Array  # the standard deviation of that prediction's error
    event_sizes: Array  # what a rare event added; 0 for most
    limits: Array  # (runs, limits, 3): the values, the expected ones and the deviations of each limit's excess
    sides: Array  # the same of the terms' further channels
    other_events: Array  # a column of event_sizes for each limit and side

    @classmethod
    def of(
        cls, points: np.ndarray, values: Array, seeds: Integers, first: int = 0, excesses: Array | None = None
    ) -> "Observations":
        values = np.where(np.isfinite(values), values * VALUE_SCALE, np.nan)
        unknown, zeros, arrivals = np.full(len(values), np.nan), np.zeros(len(values)), first + np.arange(len(values))
        none = np.empty((len(values), 0))
        excesses = none if excesses is None else excesses
        tables = _unfitted(excesses), _unfitted(none), np.zeros(excesses.shape)
        return cls(points, values, seeds.astype(np.int64), sites_of(points), arrivals, unknown, unknown, zeros, *tables)

    @classmethod
    def of_terms(cls, points: np.ndarray, numbers: Array, seeds: Integers, first: int, terms: Terms) -> "Observations":
        columns = np.c_[numbers, 0 * numbers[:, terms.risks]]  # the premiums have yet to be scored
        values, excesses, sides = np.hsplit(columns, [1, 1 + terms.limits])
        runs = cls.of(points, values[:, 0], seeds, first, excesses)
        return replace(runs, sides=_unfitted(sides), other_events=np.zeros(columns[:, 1:].shape))

    def channel(self, at: int) -> "Observations":
        """The same runs with other values: 0 stands for their own, then come the limits, and then the sides."""
        if not at:
            return self
        values, expected, deviations = np.concatenate([self.limits, self.sides], 1)[:, at - 1].T
        events = self.other_events[:, at - 1]
        return replace(self, values=values, expected=expected, deviations=deviations, event_sizes=events)

    def with_channel(self, at: int, runs: "Observations") -> "Observations":
        if not at:
            return replace(runs, limits=self.limits, sides=self.sides, other_events=self.other_events)
        table, count = np.concatenate([self.limits, self.sides], 1), self.limits.shape[1]
        events = self.other_events.copy()
        table[:, at - 1], events[:, at - 1] = np.c_[runs.values, runs.expected, runs.deviations], runs.event_sizes
        return replace(self, limits=table[:, :count], sides=table[:, count:], other_events=events)

    def of_limit(self, at: int) -> "Observations":
        return self.channel(1 + at)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Integers | Mask | slice) -> "Observations":
        return Observations(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Observations") -> "Observations":
        return Observations(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    @property
    def failed(self) -> Mask:
        return np.isnan(self.values)

    @property
    def ordinary(self) -> Array:
        """The values, without what events added."""
        return np.where(self.event_sizes != 0, self.expected, self.values)

    @property
    def differ(self) -> bool:
        return bool(np.ptp(np.c_[self.values, self.limits[..., 0], self.sides[..., 0]], axis=0).any())

    @property
    def ranked(self) -> Integers:
        """Best first: those that keep the limits by their values, then the others by their violation."""
        values, expected, _ = self.limits.transpose(2, 0, 1)
        excesses = np.nan_to_num(np.where(np.isnan(expected), values, expected))
        violations = (excesses.clip(0) / (np.abs(excesses).max(0, initial=0) + 1e-300)).sum(1)
        return np.lexsort((self.ordinary, violations, self.failed))

    @cached_property
    def repeats(self) -> Integers:
        """A column for each run that repeats its point on another seed, in order: the run before, and itself."""
        ran = np.flatnonzero(~self.failed)
        order = ran[np.argsort(self.sites[ran], kind="stable")]
        pairs = np.array([order[:-1], order[1:]])
        (site, same), (seed, other) = self.sites[pairs], self.seeds[pairs]
        pairs = pairs[:, (site == same) & ((seed != other) | (seed == 0))]
        return pairs[:, np.argsort(pairs[1])]

    @property
    def plain_repeats(self) -> Integers:
        """Those that no event struck."""
        return self.repeats[:, ~self.event_sizes[self.repeats].any(0)]

    @property
    def gaps(self) -> Array:
        return np.ptp(self.values[self.repeats], axis=0)

    @cached_property
    def _ties(self) -> Integers:
        return np.unique(self.values[~self.failed], return_counts=True)[1]

    @property
    def mostly_equal(self) -> bool:
        """As in a game that is won or lost. The few other values are then all that there is to learn from."""
        return bool(self._ties.max() > self._ties.sum() / 2)

    @property
    def game(self) -> bool:
        """Whether runs give one of two values, by chance."""
        return bool(self.gaps.any()) and len(np.unique(self.values[~self.failed])) == 2

    @property
    def only_noise(self) -> bool:
        """Whether the values differ no more than repeats of one point do, as on a plateau."""
        return bool(len(self.gaps) > 2 and np.ptp(self.values[~self.failed]) / 10 < np.median(self.gaps))

    @property
    def chance_of_a_tie(self) -> float:
        return float(self._ties @ (self._ties - 1) / self._ties.sum() ** 2)

    @property
    def exact(self) -> bool:
        """Whether all repeats have agreed, and not by chance."""
        # Of two values, one may be all but certain where the repeats were.
        tie = max(self.chance_of_a_tie, 0.8 * (len(self._ties) == 2))
        return bool(not self.gaps.any() and tie ** len(self.gaps) <= BY_CHANCE)

    @cached_property
    def repeated(self) -> Mask:
        mask = np.zeros(len(self), bool)
        mask[self.repeats] = True
        return mask

    def survivors(self, capacity: int, priorities: Array) -> Mask:
        """The best few runs, then those of the highest priority, and of equal ones the latest."""
        order = self.ranked
        best = np.r_[order[:KEPT_BEST], order[self.repeated[order]][:KEPT_BEST]]
        kept, priorities = np.zeros(len(self), bool), np.where(np.isin(np.arange(len(self)), best), np.inf, priorities)
        kept[np.argsort(priorities, kind="stable")[-capacity:]] = True
        return kept

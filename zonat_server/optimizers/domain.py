"""The search space as a method sees it."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.terms import Terms


class Kind(IntEnum):
    REAL = 0
    INTEGER = 1
    BINARY = 2
    CATEGORICAL = 3


class Rules(Protocol):
    """k rules on d coordinates. The methods take n points as rows."""

    equal: Mask  # (k,): the excess must be 0; that of the others may be below
    involved: Mask  # (d,): some rule names the coordinate

    def excesses(self, points: Array) -> Array:
        """(n, k), in the user's units and without rounding the points. Infinite where a rule has no value."""

    def gradients(self, points: Array) -> Array:
        """(n, k, d), of the excesses. 0 along a choice, and where there is none."""

    def hold(self, points: Array) -> Mask:
        """(n,), for points that keep the bounds and are whole where they must be."""

    def repair(self, points: Array) -> Array:
        """Points near these that keep the rules, and in the involved coordinates the bounds and kinds too."""

    def spread(self, points: Array, rng: np.random.Generator, reach: float) -> Array:
        """As many points, spread about evenly where the rules hold, within some `reach` where nothing bounds them.

        They are yet to be snapped.
        """


class Condition(NamedTuple):
    """The `dependents` matter only while `coordinate` matters itself and stands for one of `values`."""

    dependents: NDArray[np.int64]
    coordinate: int
    values: Array  # as `to_values` gives them


@dataclass(frozen=True, eq=False)
class Domain:
    """One entry a free coordinate; fixed parameters are left out.

    A real or integer value x has the coordinate (t(x) - origin) / step, where t is the logarithm or the identity:
    the start is at 0 and the user's step is 1. A binary coordinate is -1 or +1. A categorical one is the index of
    the choice, from 0 to `upper`, and its order means nothing. A number on a grid is an integer that counts along it.
    """

    kinds: NDArray[np.int8]
    lower: Array  # may be -inf
    upper: Array  # may be +inf
    start: Array
    origin: Array
    step: Array
    log: NDArray[np.bool_]
    rules: Rules | None = None  # the start keeps them
    conditions: tuple[Condition, ...] = ()  # those on a coordinate come before those that read it
    limits: int = 0  # how many there are on outputs
    gridded: bool = False  # whether some integer counts along a grid
    # None for one mean under limits on means. If they have several scenarios, the last coordinate is a trial's: it is
    # in the points of proposals and results, and not in those that are recommended.
    terms: Terms | None = None

    @classmethod
    def box(cls, lower: Array, upper: Array) -> "Domain":
        """Real coordinates that are standardized already."""
        size = len(lower)
        zeros = np.zeros(size)
        return cls(np.zeros(size, np.int8), lower, upper, zeros, zeros, np.ones(size), np.zeros(size, bool))

    @property
    def size(self) -> int:
        return len(self.kinds)

    @cached_property
    def continuous(self) -> bool:
        return bool((self.kinds == Kind.REAL).all())

    @cached_property
    def levels(self) -> Array:
        """How many values each coordinate can take; infinite for a real or an unbounded integer."""
        levels = np.round(self.to_values(self.upper) - self.to_values(self.lower)) + 1
        return np.where(self.kinds == Kind.REAL, np.inf, np.where(self.kinds == Kind.BINARY, 2, levels))

    @property
    def unordered(self) -> NDArray[np.bool_]:
        """The switches and choices. An integer with two values counts as a switch."""
        return (self.kinds == Kind.CATEGORICAL) | (self.levels == 2)

    def to_values(self, points: Array) -> Array:
        """Undo the standardization, without rounding."""
        values = self.origin + self.step * points
        if self.log.any():
            values[..., self.log] = np.exp(np.clip(values[..., self.log], -700, 700))
        return values

    def to_points(self, values: Array) -> Array:
        scaled = np.array(values, dtype=float)
        scaled[..., self.log] = np.log(scaled[..., self.log])
        return (scaled - self.origin) / self.step

    def snap(self, points: Array) -> Array:
        """Points nearby that can be run, for one point or rows of them. One that can be run stays as it is.

        They keep the bounds, the kinds and the rules. A coordinate that does not matter is at its start, so equal
        settings are equal points.
        """
        snapped = self.rounded(points)
        if self.rules is None and not self.conditions:
            return snapped
        rows = snapped.reshape(-1, self.size)
        if self.rules is not None and (broken := ~self.rules.hold(rows)).any():
            repaired = self.rules.repair(np.reshape(points, rows.shape)[broken])
            rows[broken] = np.where(self.rules.involved, repaired, rows[broken])
        return np.where(self.active(rows), rows, self.start).reshape(snapped.shape)

    def allows(self, points: Array) -> Mask:
        """Whether `snap` has nothing to mend, but for the last digits of a whole coordinate."""
        rows = np.reshape(points, (-1, self.size))
        rounded = self.rounded(rows)
        settled = np.where(self.active(rounded), rounded, self.start)
        allowed = (np.abs(settled - rows) <= 1e-12 * (self.kinds != Kind.REAL) * (1 + np.abs(settled))).all(1)
        if self.rules is not None:
            allowed &= self.rules.hold(rounded)
        return allowed.reshape(np.shape(points)[:-1])

    def active(self, points: Array) -> Mask:
        """For rows of rounded points, which coordinates matter."""
        active = np.ones(points.shape, bool)
        values = np.round(self.to_values(points)) if self.conditions else points
        for dependents, coordinate, wanted in self.conditions:
            met = active[:, coordinate] & (values[:, [coordinate]] == wanted).any(1)
            active[:, dependents] &= met[:, None]
        return active

    def rounded(self, points: Array) -> Array:
        """The nearest points inside the bounds that are whole where the kind is not real."""
        points = np.clip(points, self.lower, self.upper)
        if self.continuous:
            return points
        values = self.to_values(points)
        whole = self.to_points(np.where(self.kinds == Kind.REAL, values, np.round(values)))
        spins = np.where(points > 0, 1.0, -1.0)
        return np.where(self.kinds == Kind.REAL, points, np.where(self.kinds == Kind.BINARY, spins, whole))

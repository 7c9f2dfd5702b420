"""The search space as a method sees it."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from zonat_server.arrays import Array


class Kind(IntEnum):
    REAL = 0
    INTEGER = 1
    BINARY = 2
    CATEGORICAL = 3


@dataclass(frozen=True, eq=False)
class Domain:
    """One entry a free coordinate; fixed parameters are left out.

    A real or integer value x has the coordinate (t(x) - origin) / step, where t is the logarithm or the identity:
    the start is at 0 and the user's step is 1. A binary coordinate is -1 or +1. A categorical one is the index of
    the choice, from 0 to `upper`, and its order means nothing.
    """

    kinds: NDArray[np.int8]
    lower: Array  # may be -inf
    upper: Array  # may be +inf
    start: Array
    origin: Array
    step: Array
    log: NDArray[np.bool_]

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
        """The nearest points that can be run: inside the bounds, and whole where the kind is not real."""
        points = np.clip(points, self.lower, self.upper)
        if self.continuous:
            return points
        values = self.to_values(points)
        whole = self.to_points(np.where(self.kinds == Kind.REAL, values, np.round(values)))
        spins = np.where(points > 0, 1.0, -1.0)
        return np.where(self.kinds == Kind.REAL, points, np.where(self.kinds == Kind.BINARY, spins, whole))

"""The coordinates that rules name, each as a line of numbers."""

from collections.abc import Mapping

import numpy as np

from zonat_server.arrays import Array, Integers, Mask
from zonat_server.optimizers.domain import Domain, Kind
from zonat_server.optimizers.projection import FARTHEST
from zonat_server.optimizers.units import LARGEST_WHOLE, Units


class Axes:
    """A position is a point's involved coordinates, but that a choice lies at its number, over a step.

    A switch has the values 0 and 1. A level counts the values of a whole coordinate in rising order.
    """

    def __init__(self, units: Units, involved: Mask, choices: Mapping[int, Array]) -> None:
        """`choices` has the numbers of each choice, by its place among the involved."""
        whole, self.involved, self.choices = units.box, involved, choices
        kinds, log = whole.kinds[involved], whole.log[involved]
        lower, upper, start, origin, step = (
            field[involved] for field in (whole.lower, whole.upper, whole.start, whole.origin, whole.step)
        )
        low, high, first = (field[involved] for field in (units.low, units.high, units.start))
        self.whole, self.real = kinds != Kind.REAL, kinds == Kind.REAL
        switch = kinds == Kind.BINARY
        kinds[switch], origin[switch], step[switch] = Kind.INTEGER, 0.5, 0.5
        low[switch], first[switch] = 0, first[switch] > 0
        self.tables = {at: np.sort(numbers) for at, numbers in choices.items()}
        for at, numbers in choices.items():
            kinds[at], low[at], high[at], first[at] = Kind.REAL, numbers.min(), numbers.max(), numbers[int(first[at])]
            step[at] = 2 ** np.round(np.log2(high[at] / 4 - low[at] / 4))  # dividing by it loses no digit
            lower[at], upper[at], start[at] = low[at] / step[at], high[at] / step[at], first[at] / step[at]
        self.box = Domain(kinds, lower, upper, start, origin, step, log)
        self.units = Units(self.box, low, high, first, units.grids[:, involved])
        self.size, self.start = len(kinds), start
        self.lower, self.upper = np.maximum(lower, -FARTHEST), np.minimum(upper, FARTHEST)
        self.lowest, self.highest = np.clip(
            self.levels(np.array([self.lower, self.upper])), -LARGEST_WHOLE, LARGEST_WHOLE
        )
        self.lowest = np.where(log, np.maximum(self.lowest, 1), self.lowest)

    def positions(self, points: Array) -> Array:
        positions = points[:, self.involved]
        for at, numbers in self.choices.items():
            index = np.clip(np.round(np.nan_to_num(positions[:, at])), 0, len(numbers) - 1).astype(int)
            positions[:, at] = numbers[index] / self.box.step[at]
        return positions

    def points(self, positions: Array, others: Array) -> Array:
        """With the coordinates that are not involved as in `others`."""
        coordinates, points = positions.copy(), others.copy()
        for at, numbers in self.choices.items():
            coordinates[:, at] = np.argsort(numbers)[self._rank(at, positions)]
        points[:, self.involved] = coordinates
        return points

    def levels(self, positions: Array) -> Array:
        """The nearest. What it gives for a real coordinate means nothing."""
        levels = np.round(self.box.to_values(positions))
        for at in self.tables:
            levels[:, at] = self._rank(at, positions)
        return levels

    def placed(self, levels: Array, positions: Array) -> Array:
        """The positions with their whole coordinates at these levels, or as near as the bounds allow."""
        levels = np.minimum(np.maximum(levels, self.lowest), self.highest)
        placed = self.box.to_points(levels)
        for at, table in self.tables.items():
            placed[:, at] = table[levels[:, at].astype(int)] / self.box.step[at]
        return np.where(self.whole, placed, positions)

    def clipped(self, positions: Array) -> Array:
        return np.minimum(np.maximum(positions, self.lower), self.upper)

    def rounded(self, positions: Array) -> Array:
        positions = self.clipped(positions)
        return self.placed(self.levels(positions), positions) if self.whole.any() else positions

    def _rank(self, at: int, positions: Array) -> Integers:
        table = self.tables[at]
        return np.searchsorted(table[:-1] / 2 + table[1:] / 2, positions[:, at] * self.box.step[at])

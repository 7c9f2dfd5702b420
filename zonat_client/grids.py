"""The values of a number that has `every`."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from zonat_client import limits

ROUNDING = 1e-6  # of the spacing: a value as near as this to one of the grid means that one


class Grid(NamedTuple):
    """Counted in a unit that makes both numbers whole, so that three steps of 0.1 are 3 / 10."""

    first: float
    stride: float
    divisor: float

    def value(self, index: float) -> float:
        return (self.first + index * self.stride) / self.divisor

    def steps_to(self, value: float) -> float:
        """Not rounded."""
        return (value * self.divisor - self.first) / self.stride


@lru_cache(limits.COORDINATES)
def grid_from(low: float, every: float) -> Grid:
    first, stride = Fraction(repr(low)), Fraction(repr(every))
    divisor = math.lcm(first.denominator, stride.denominator)
    if divisor > 10**15:  # no short decimals, as with a third
        return Grid(low, every, 1.0)
    return Grid(float(first * divisor), float(stride * divisor), float(divisor))


def last_index(low: float, high: float, every: float) -> float:
    if math.isinf(high):
        return high
    grid = grid_from(low, every)
    index = round(grid.steps_to(high))
    return index if grid.value(index) <= high + 2 * math.ulp(high) * (not high.is_integer()) else index - 1


def nearest(low: float, high: float, every: float, value: float) -> float:
    grid = grid_from(low, every)
    index = min(max(grid.steps_to(value), 0), last_index(low, high, every), limits.WHOLE_NUMBER)
    return min(grid.value(round(index)), high)

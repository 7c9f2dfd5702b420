"""Goals and limits that are more than one mean each, as a method sees them."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple


class Measure(IntEnum):
    MEAN = 0  # over seeds, and equally over scenarios
    CVAR = 1  # the mean of the highest runs
    QUANTILE = 2
    WORST = 3  # the highest of the scenarios' means


class Part(NamedTuple):
    """Of a term. Each run gives a number for it, weighted and signed so that less is better."""

    term: int
    measure: Measure
    level: float = 0.0

    @property
    def tail(self) -> float:
        """The share of runs that it rests on."""
        return {Measure.CVAR: 1 - self.level, Measure.QUANTILE: min(self.level, 1 - self.level)}.get(self.measure, 1.0)


@dataclass(frozen=True)
class Terms:
    """Each is the sum of its parts. They come in this order: the first goal, the limits, the other goals."""

    parts: tuple[Part, ...]
    limits: int
    scenarios: int = 1

    @property
    def count(self) -> int:
        return self.parts[-1].term + 1

    @property
    def goals(self) -> list[int]:
        return [0, *range(1 + self.limits, self.count)]

    @property
    def tail(self) -> float:
        return min(part.tail for part in self.parts)

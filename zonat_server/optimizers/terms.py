"""Goals and limits that are more than one mean each, as a method sees them."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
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


class Channel(NamedTuple):
    """Parts that one model can serve: the runs' scores for them add up, and their mean is the parts' sum."""

    term: int
    parts: tuple[int, ...]
    worst: bool = False  # that mean is taken in the worst scenario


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

    @property
    def risks(self) -> list[int]:
        """The parts that rest on a tail."""
        return [at for at, part in enumerate(self.parts) if part.tail < 1]

    @cached_property
    def channels(self) -> list[Channel]:
        """One for each term, in their order, and then the others."""
        firsts, others = [], []
        for term in range(self.count):
            own = [at for at, part in enumerate(self.parts) if part.term == term]
            worst = [Channel(term, (at,), True) for at in own if self.parts[at].measure == Measure.WORST]
            pooled = tuple(at for at in own if self.parts[at].measure != Measure.WORST)
            first, *rest = [Channel(term, pooled)] * bool(pooled) + worst
            firsts.append(first)
            others += rest
        return firsts + others

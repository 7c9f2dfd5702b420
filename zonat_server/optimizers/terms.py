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
    """Each is the sum of its parts. They are numbered in this order: the first goal, the limits, the other goals.

    `parts` begins with one of each term. A method has a model, or channel, for the mean of each part's number, and then
    one for each risk measure's premium over that mean.
    """

    parts: tuple[Part, ...]
    limits: int
    scenarios: int = 1
    answers: int = 1  # that are wanted, along the front of several goals

    @property
    def count(self) -> int:
        return max(part.term for part in self.parts) + 1

    @property
    def goals(self) -> list[int]:
        return [0, *range(1 + self.limits, self.count)]

    @property
    def of_limits(self) -> slice:
        return slice(1, 1 + self.limits)

    @property
    def owners(self) -> list[int]:
        """The term of each channel."""
        return [channel.term for channel in self.channels]

    @property
    def tail(self) -> float:
        return min(part.tail for part in self.parts)

    @property
    def risks(self) -> list[int]:
        """The parts that rest on a tail."""
        return [at for at, part in enumerate(self.parts) if part.tail < 1]

    @property
    def riskless(self) -> list[int]:
        """The parts of those goals that hold no risk measure."""
        goals = {*self.goals} - {self.parts[at].term for at in self.risks}
        return [at for at, part in enumerate(self.parts) if part.term in goals]

    @property
    def channels(self) -> list[Part]:
        return [*self.parts, *(self.parts[at] for at in self.risks)]

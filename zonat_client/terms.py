"""Goals and constraints as trees of arithmetic, and their value in one run.

Every term sums up numbers that each run gives, so in a run `prob(wait > 2)` is 1 or 0, and `cvar(loss, 0.9)` is the
loss. The trees take NumPy's arrays for parameters as well as numbers.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

VALUE = "value"  # the output of an objective that gives one number


@dataclass(frozen=True)
class Output:
    name: str

    def of(self, params: Mapping[str, Any], outputs: Mapping[str, float]) -> Any:
        return outputs[self.name]


@dataclass(frozen=True)
class Element:
    """A parameter, or one element of a vector. A switch counts as 0 or 1."""

    name: str
    index: int | None = None

    def of(self, params: Mapping[str, Any], outputs: Mapping[str, float]) -> Any:
        return params[self.name] if self.index is None else params[self.name][self.index]


@dataclass(frozen=True)
class Product:
    factors: tuple[tuple["Sum", float], ...]  # each with its exponent

    def of(self, params: Mapping[str, Any], outputs: Mapping[str, float]) -> Any:
        product = 1.0
        for factor, exponent in self.factors:
            value = factor.of(params, outputs)
            product = product / value if exponent == -1 else product * value**exponent
        return product


@dataclass(frozen=True)
class Share:
    """`prob(...)`: whether all of these hold."""

    conditions: tuple["Constraint", ...]

    def of(self, params: Mapping[str, Any], outputs: Mapping[str, float]) -> float:
        return float(all(condition.holds(params, outputs) for condition in self.conditions))


@dataclass(frozen=True)
class Risk:
    """`quantile(...)`, `cvar(...)` or `worst(...)`: what sums up the runs' `inner` in place of their mean."""

    measure: str
    inner: "Sum"
    level: float = 0.0

    def of(self, params: Mapping[str, Any], outputs: Mapping[str, float]) -> Any:
        return self.inner.of(params, outputs)


Part = Output | Element | Product | Share | Risk


@dataclass(frozen=True)
class Sum:
    parts: tuple[tuple[Part, float], ...] = ()  # each with its weight
    constant: float = 0.0

    def of(self, params: Mapping[str, Any], outputs: Mapping[str, float]) -> Any:
        return sum(weight * part.of(params, outputs) for part, weight in self.parts) + self.constant

    def leaves(self) -> Iterator[Output | Element]:
        for part, _ in self.parts:
            if isinstance(part, Product):
                yield from (leaf for factor, _ in part.factors for leaf in factor.leaves())
            elif isinstance(part, Share):
                yield from (leaf for condition in part.conditions for leaf in condition.excess.leaves())
            elif isinstance(part, Risk):
                yield from part.inner.leaves()
            else:
                yield part

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(leaf.name for leaf in self.leaves() if isinstance(leaf, Output)))

    @cached_property
    def elements(self) -> tuple[Element, ...]:
        return tuple(dict.fromkeys(leaf for leaf in self.leaves() if isinstance(leaf, Element)))

    @property
    def output(self) -> str:
        """The name of the output that it is, if it is no more than that."""
        return self.outputs[0] if self.outputs and self == Sum(((Output(self.outputs[0]), 1.0),)) else ""

    @property
    def risks(self) -> tuple[Risk, ...]:
        return tuple(part for part, _ in self.parts if isinstance(part, Risk))

    @property
    def linear(self) -> bool:
        """In the parameters, with no output."""
        return all(isinstance(part, Element) for part, _ in self.parts)


@dataclass(frozen=True)
class Constraint:
    """`excess` is at most 0, below 0, or 0: as `relation` is "<=", "<" or "=="."""

    text: str
    excess: Sum
    relation: str
    sign: float = 1.0  # the term that the user wrote is sign * (excess - excess.constant)

    @property
    def bound(self) -> float:
        """What that term is compared with."""
        return -self.sign * self.excess.constant + 0.0

    def holds(self, params: Mapping[str, Any], outputs: Mapping[str, float]) -> bool:
        excess = self.excess.of(params, outputs)
        return excess == 0 if self.relation == "==" else excess < 0 if self.relation == "<" else excess <= 0


class Goal(NamedTuple):
    text: str
    maximize: bool
    term: Sum


class Measures(NamedTuple):
    """One run, as the search sees it."""

    values: list[float]  # of each goal's term, in the user's sign
    excesses: list[float]  # one for each limit


@dataclass(frozen=True)
class Problem:
    """What a study asks for, apart from its parameters."""

    goals: tuple[Goal, ...]
    rules: tuple[Constraint, ...] = ()  # on parameters alone
    limits: tuple[Constraint, ...] = ()  # on outputs

    @property
    def maximize(self) -> bool:
        """Of the first goal, whose term is a trial's value."""
        return self.goals[0].maximize

    @property
    def goal(self) -> Sum:
        return self.goals[0].term

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """Those that a run must give."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term.outputs))

    @cached_property
    def reads_parameters(self) -> bool:
        """Whether `measure` needs them."""
        return any(term.elements for term in self.terms)

    @property
    def terms(self) -> list[Sum]:
        return [*(goal.term for goal in self.goals), *(limit.excess for limit in self.limits)]

    def measure(self, params: Mapping[str, Any], outputs: Mapping[str, float]) -> Measures:
        """Of a run that gave all of `self.outputs`. A term that has no real value there is NaN."""
        numbers = [real(term, params, outputs) for term in self.terms]
        values, excesses = numbers[: len(self.goals)], numbers[len(self.goals) :]
        # A run that sits on a strict limit exceeds it.
        pairs = zip(excesses, self.limits, strict=True)
        return Measures(values, [excess or (1e-300 if limit.relation == "<" else 0.0) for excess, limit in pairs])


def real(term: Sum, params: Mapping[str, Any], outputs: Mapping[str, float]) -> float:
    try:
        return float(term.of(params, outputs))
    except (ArithmeticError, TypeError):  # the root of a negative number is complex
        return math.nan

"""A host's kinds of variable as zonat's parameters, with the values translated both ways."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from zonat_client import Choice, Float, Int, InvalidInputError
from zonat_client.errors import brief
from zonat_client.parameters import Parameter


@dataclass(frozen=True)
class Dimension:
    """One whose values are the same on both sides."""

    parameter: Parameter

    def to_host(self, value: Any) -> Any:
        return value

    def from_host(self, value: Any) -> Any:
        return value

    def literal(self) -> "Dimension":
        """One whose parameter has the host's own values, which are those that a constraint means."""
        return self


@dataclass(frozen=True)
class _Grid(Dimension):
    """The parameter counts steps from `low`."""

    low: float
    high: float
    step: float

    def to_host(self, value: Any) -> Any:
        return min(self.low + round(value) * self.step, self.high)

    def from_host(self, value: Any) -> Any:
        return round((value - self.low) / self.step)

    def literal(self) -> Dimension:
        kind = Int if isinstance(self.low + self.high + self.step, int) else Float
        start = None if self.parameter.start is None else self.to_host(self.parameter.start)
        return Dimension(kind(self.low, self.high, every=self.step, start=start, log=isinstance(self, _Rounded)))


@dataclass(frozen=True)
class _Rounded(_Grid):
    """The parameter is a real number, on a log scale, and the host gets the nearest point of the grid."""

    def to_host(self, value: Any) -> Any:
        return super().to_host(super().from_host(value))

    def from_host(self, value: Any) -> Any:
        return value


@dataclass(frozen=True)
class _Listed(Dimension):
    """The parameter is a position in `values`."""

    values: tuple[Any, ...]

    def to_host(self, value: Any) -> Any:
        return self.values[value]

    def from_host(self, value: Any) -> Any:
        return position(self.values, value)

    def literal(self) -> Dimension:
        if not all(isinstance(value, Real) for value in self.values):
            raise InvalidInputError("its choices are not numbers")
        start = len(self.values) // 2 if self.parameter.start is None else int(self.parameter.start)
        return Dimension(Choice(self.values, start=self.values[start]))


def position(values: Sequence[Any], value: Any) -> int:
    """1 and True are equal, and a host may offer both."""
    equal = [at for at, other in enumerate(values) if other is value or other == value]
    if not equal:
        raise InvalidInputError(f"{brief(value)} is not one of {brief(list(values))}")
    return next((at for at in equal if type(values[at]) is type(value)), equal[0])


def grid(low: float, high: float, step: float, start: float | None, log: bool = False) -> Dimension:
    """`low`, `low + step` and so on, up to `high`."""
    if log:
        return _Rounded(Float(low, high, start=start, log=True), low, high, step)
    first = None if start is None else round((start - low) / step)
    return _Grid(Int(0, round((high - low) / step), start=first), low, high, step)


def ordered(values: Sequence[Any], start: Any) -> Dimension:
    first = None if start is None else position(values, start)
    return _Listed(Int(0, len(values) - 1, start=first), tuple(values))


def unordered(values: Sequence[Any], start: Any) -> Dimension:
    first = position(values, start) if start is not None else 0
    try:
        return Dimension(Choice(values, start=values[first]))
    except InvalidInputError:  # a host's choices may be any objects
        return _Listed(Choice(list(range(len(values))), start=first), tuple(values))

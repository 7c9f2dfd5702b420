"""A study's parameters as columns of numbers: one for each scalar, and for each element of a vector."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from zonat_client.parameters import Bool, Choice, Parameter, Params, Scalar, element_names
from zonat_client.sentences import setting
from zonat_server.dashboard import scales


class Column(NamedTuple):
    """A switch or a choice is held as its position in `choices`."""

    name: str
    start: Scalar
    low: float = -math.inf
    high: float = math.inf
    log: bool = False
    whole: bool = False
    choices: tuple[Scalar, ...] = ()
    every: float | None = None
    when: Mapping[str, tuple[Scalar, ...]] | None = None

    @property
    def fixed(self) -> bool:
        return self.low == self.high or len(self.choices) == 1

    def number(self, value: Any) -> float:
        """NaN for a parameter that is absent."""
        return math.nan if value is None else self.choices.index(value) if self.choices else value

    def value(self, number: float) -> Scalar:
        return self.choices[int(number)] if self.choices else int(number) if self.whole else number

    def scale(self, numbers: ArrayLike, room: scales.Room) -> scales.Scale:
        if self.choices:
            return scales.categories(list(map(setting, self.choices)), room)
        return scales.logarithmic(numbers, room) if self.log else scales.linear(numbers, room, self.whole)


def columns(parameters: Mapping[str, Parameter]) -> Iterator[Column]:
    for name, parameter in parameters.items():
        yield from (column._replace(when=parameter.when) for column in _columns(name, parameter))


def _columns(name: str, parameter: Parameter) -> Iterator[Column]:
    names = element_names(name, parameter)
    if isinstance(parameter, Choice):
        start = parameter.choices[0] if parameter.start is None else parameter.typed(parameter.start)
        yield Column(name, start, choices=parameter.choices)
    elif isinstance(parameter, Bool):
        yield from (Column(*pair, choices=(False, True)) for pair in zip(names, parameter.each("start"), strict=True))
    else:
        for element, axis, every in zip(names, parameter.axes(), parameter.each("every"), strict=True):
            start = int(axis.start) if parameter.whole else axis.start
            yield Column(element, start, axis.low, axis.high, parameter.log, parameter.whole, every=every)


def elements(parameters: Mapping[str, Parameter], params: Params) -> Iterator[Scalar | None]:
    """In the order of the columns, with None for those that are absent."""
    for name, parameter in parameters.items():
        yield from params.get(name, [None] * parameter.size) if parameter.size else [params.get(name)]

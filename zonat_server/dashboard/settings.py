"""An answer's settings, as the rows of a table."""

from collections.abc import Mapping
from typing import NamedTuple

from zonat_client.parameters import Parameter, Scalar
from zonat_client.records import Best, Status
from zonat_server.dashboard.columns import Column, elements
from zonat_server.study.space import Space, pack


class Row(NamedTuple):
    column: Column
    value: Scalar | None = None  # None if there is no answer, or if it does not use this parameter
    as_good: tuple[Scalar, ...] | None = None
    held_back: bool = False

    @property
    def at_bound(self) -> bool:
        return not self.column.fixed and not self.column.choices and self.value in (self.column.low, self.column.high)


def rows(columns: list[Column], parameters: Mapping[str, Parameter], best: Best | None) -> list[Row]:
    if best is None:
        return [Row(column) for column in columns]
    pairs, held_back = zip(columns, elements(parameters, best.params), strict=True), set(best.held_back)
    return [Row(column, value, best.ranges.get(column.name), column.name in held_back) for column, value in pairs]


def with_moved_start(columns: list[Column], status: Status) -> list[Column]:
    """The gain is measured from the start that keeps the rules."""
    if not status.note:
        return columns
    space = Space(status.spec.parameters, status.spec.problem)
    starts = elements(status.spec.parameters, space.to_params(pack(space.start[None])[0]))
    return [each if start is None else each._replace(start=start) for each, start in zip(columns, starts, strict=True)]

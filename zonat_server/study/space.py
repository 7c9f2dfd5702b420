"""Between the user's parameters and the method's coordinates."""

import dataclasses
import functools
import itertools
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from zonat_client import limits
from zonat_client.conditions import active_params
from zonat_client.errors import brief
from zonat_client.grids import grid_from
from zonat_client.parameters import Bool, Choice, Parameter, Params, element_names
from zonat_client.terms import Constraint, Problem
from zonat_server.arrays import Array
from zonat_server.optimizers.domain import Condition, Domain, Kind, Rules
from zonat_server.optimizers.units import Units

SETTLING = 3  # times that the start may move: coordinates centred on the last place give the next more digits


class _Element(NamedTuple):
    """A switch is -1 or +1 here, and a choice is its index."""

    kind: Kind
    low: float
    high: float
    start: float
    step: float = 1.0
    log: bool = False
    every: float = 0.0


def _elements(parameter: Parameter) -> Iterator[_Element]:
    if isinstance(parameter, Choice):
        start = 0 if parameter.start is None else parameter.choices.index(parameter.start)
        yield _Element(Kind.CATEGORICAL, 0, len(parameter.choices) - 1, start)
    elif isinstance(parameter, Bool):
        yield from (_Element(Kind.BINARY, -1, 1, 1 if start else -1) for start in parameter.each("start"))
    else:
        kind = Kind.INTEGER if parameter.whole else Kind.REAL
        for axis, every in zip(parameter.axes(), parameter.each("every"), strict=True):
            gridded = every and axis.low < axis.high and not (parameter.whole and every == 1)
            yield _Element(kind, *axis, parameter.log, every if gridded else 0.0)


def _grid(element: _Element) -> tuple[float, ...]:
    """As in `Units`. On a log scale the count begins near low / every, so that it grows as the value does."""
    if not element.every:
        return 0, 1, 1, 0
    return *grid_from(element.low, element.every), max(round(element.low / element.every), 1) if element.log else 0


def _numbers(parameter: Parameter, value: Any) -> list[float]:
    if isinstance(parameter, Choice):
        return [parameter.choices.index(value)]
    values = value if parameter.size else [value]
    return [1 if flag else -1 for flag in values] if isinstance(parameter, Bool) else values


def _shown(new: Any, old: Any) -> str:
    """With digits enough to tell it from the old value."""
    if isinstance(new, bool):
        return str(new).lower()
    return f"{new:.6g}" if isinstance(new, float) and f"{new:.6g}" != f"{old:.6g}" else repr(new)


def _when(parameter: Parameter) -> dict[str, set[Any]]:
    return {name: set(values) for name, values in (parameter.when or {}).items()}


def pack(rows: Array) -> list[bytes]:
    data, size = np.asarray(rows, "<f8").tobytes(), 8 * rows.shape[1]
    return [data[at * size : (at + 1) * size] for at in range(len(rows))]


def unpack(blobs: Sequence[bytes], size: int) -> Array:
    return np.frombuffer(b"".join(blobs), "<f8").reshape(len(blobs), size).astype(float)


class Space:
    """A row holds every element of every parameter, in the user's units. A point holds the free ones, standardized."""

    def __init__(self, parameters: Mapping[str, Parameter], problem: Problem | None = None) -> None:
        """Raises `InvalidInputError` if nothing keeps the problem's rules."""
        self.parameters = parameters
        self.elements = {name: list(_elements(parameter)) for name, parameter in parameters.items()}  # as declared
        self._flat = [element for elements in self.elements.values() for element in elements]
        self.start = np.array([element.start for element in self._flat], float)
        self._free = free = np.array([element.low < element.high for element in self._flat])
        self._read_row = struct.Struct(f"<{len(free)}d").unpack
        self._plain = all(p.type == "float" and not p.size for p in parameters.values())
        self._conditional = any(parameter.when for parameter in parameters.values())
        ends = np.cumsum([len(elements) for elements in self.elements.values()]).tolist()
        self._places = dict(zip(parameters, map(slice, [0, *ends], ends), strict=False))
        names = [element for item in parameters.items() for element in element_names(*item)]
        self.names = [name for name, is_free in zip(names, free, strict=True) if is_free]

        self.units, self.note = self._units(), ""
        self._broken_rule: Callable[[Params], str] = lambda params: ""
        rules = self._keep(problem.rules) if problem and problem.rules else None
        self.domain = dataclasses.replace(
            self.units.box,
            rules=rules,
            conditions=tuple(self._conditions()),
            limits=len(problem.limits) if problem else 0,
            gridded=any(element.every for element in self._flat),
        )

        texts = (max(len(str(c).encode()) for c in p.choices) for p in parameters.values() if isinstance(p, Choice))
        trial_bytes = 1000 + 12 * len(names) + sum(len(name.encode()) + 10 for name in parameters) + sum(texts)
        self.largest_reply = max(1, limits.REPLY_BYTES // trial_bytes)

    def _units(self) -> Units:
        """With the start at 0."""
        elements = [element for element, is_free in zip(self._flat, self._free, strict=True) if is_free]
        kinds, low, high, _, step, log, every = np.array(elements, float).reshape(-1, len(_Element._fields)).T
        kinds, logs, start = np.where(every, Kind.INTEGER, kinds).astype(np.int8), log > 0, self.start[self._free]
        grids = np.array([_grid(element) for element in elements], float).reshape(-1, 4).T
        step = np.where(logs | (every == 0), step, step / np.where(every, every, 1))
        units = Units(Domain(kinds, low, high, start, start, step, logs), low, high, start, grids)
        counts = units.to_counts(np.array([np.where(logs, np.maximum(low, 0), low), high, start]))
        origin = np.where(np.isin(kinds, (Kind.REAL, Kind.INTEGER)), counts[2], 0)
        origin[logs] = np.log(origin[logs])
        with np.errstate(divide="ignore"):
            lower, upper, first = dataclasses.replace(units.box, origin=origin).to_points(counts)
        return dataclasses.replace(units, box=Domain(kinds, lower, upper, first, origin, step, logs))

    def _keep(self, rules: Sequence[Constraint]) -> Rules | None:
        """Move the start to where the rules hold."""
        from zonat_server.study.rules import Rulebook, listed  # SciPy is slow to load

        book, declared = Rulebook(rules, self.parameters, self.start, self._free), self.start
        region = book.region(self.units)
        broken = book.broken(region, self.all_params(declared))
        for turn in itertools.count():
            if (moved := book.allowed_start(region, self.start)) is None:
                break
            if turn == SETTLING:
                raise book.refusal()
            self.start = moved
            self.units = self._units()
            region = book.region(self.units)
        if broken:
            changes = zip(self.names, self._free_values(declared), self._free_values(self.start), strict=True)
            shown = [f"{name} = {_shown(new, old)}" for name, old, new in changes if new != old]
            self.note = f"The start breaks the rule {brief(broken)}, so it was moved to {listed(shown)}."
        self._broken_rule = functools.partial(book.broken, region)
        return region if book.involved.any() else None

    def _conditions(self) -> Iterator[Condition]:
        whens = {name: parameter.when for name, parameter in self.parameters.items() if parameter.when}
        coordinates = np.cumsum(self._free) - 1
        read: dict[str, list[tuple[int, Array]]] = {}  # a fixed parameter has no coordinate, so it passes its own on
        for name in TopologicalSorter(whens).static_order():
            read[name] = []
            for other, values in whens.get(name, {}).items():
                if not self._free[at := self._places[other].start]:
                    read[name] += [entry for entry in read[other] if not any(entry is seen for seen in read[name])]
                    continue
                rows = np.tile(self.start, (len(values), 1))
                rows[:, at] = [_numbers(self.parameters[other], value)[0] for value in values]
                read[name].append((coordinates[at], self.units.to_counts(rows[:, self._free])[:, coordinates[at]]))
            if len(dependents := coordinates[self._places[name]][self._free[self._places[name]]]):
                yield from (Condition(dependents, *entry) for entry in read[name])

    def broken_rule(self, params: Params) -> str:
        """The text of a rule that these params break, or "". `typed_params` has checked them."""
        return self._broken_rule(params)

    def to_rows(self, points: Array) -> Array:
        rows = np.tile(self.start, (len(points), 1))
        rows[:, self._free] = self.units.to_values(points)
        return rows

    def to_points(self, rows: Array) -> Array:
        return self.units.to_points(rows[:, self._free])

    def from_params(self, points: Iterable[Params]) -> Array:
        """Of params that `typed_params` has checked. An absent parameter is at its start."""
        starts = {name: self.start[place].tolist() for name, place in self._places.items()}
        rows = [
            [x for n, p in self.parameters.items() for x in (_numbers(p, params[n]) if n in params else starts[n])]
            for params in points
        ]
        return np.array(rows, float).reshape(-1, len(self.start))

    def params_at(self, point: Array) -> Params:
        return self.to_params(pack(self.to_rows(point[None]))[0])

    def to_params(self, blob: bytes) -> Params:
        row = self._read_row(blob)
        if self._plain:
            return dict(zip(self.parameters, row, strict=True))
        params = self.all_params(row)
        return active_params(self.parameters, params.__getitem__) if self._conditional else params

    def all_params(self, row: Sequence[float] | Array) -> Params:
        params = {}
        for name, parameter in self.parameters.items():
            values: list[Any] = list(row[self._places[name]])
            if isinstance(parameter, Choice):
                values = [parameter.choices[int(values[0])]]
            elif parameter.type != "float":
                values = [value > 0 if parameter.type == "bool" else int(value) for value in values]
            params[name] = values if parameter.size else values[0]
        return params

    def free_values(self, point: Array) -> list[Any]:
        """What each of `names` is at this point. One whose `when` does not hold is at its start."""
        return self._free_values(self.to_rows(self.domain.snap(point[None]))[0])

    def _free_values(self, row: Array) -> list[Any]:
        params = self.all_params(row.tolist())
        values = [x for name, p in self.parameters.items() for x in (params[name] if p.size else [params[name]])]
        return [value for value, is_free in zip(values, self._free, strict=True) if is_free]

    def same_as(self, name: str, other: "Space") -> bool:
        """Whether a parameter means the same in both, however it was written."""
        ours, theirs = self.parameters[name], other.parameters[name]
        if isinstance(ours, Choice) and isinstance(theirs, Choice) and ours.choices != theirs.choices:
            return False
        return (ours.size, _when(ours)) == (theirs.size, _when(theirs)) and all(
            # A default step comes from a logarithm, whose last digit may differ between machines.
            a._replace(step=0) == b._replace(step=0) and math.isclose(a.step, b.step, rel_tol=1e-12)
            for a, b in zip(self.elements[name], other.elements[name], strict=True)
        )

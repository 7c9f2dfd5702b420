"""Between the user's parameters and the method's coordinates."""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zonat_client import limits
from zonat_client.parameters import Bool, Choice, Parameter, Params, element_names
from zonat_server.arrays import Array
from zonat_server.optimizers.domain import Domain, Kind

LARGEST = np.finfo(float).max


class _Element(NamedTuple):
    """A switch is -1 or +1 here, and a choice is its index."""

    kind: Kind
    low: float
    high: float
    start: float
    step: float = 1.0
    log: bool = False


def _elements(parameter: Parameter) -> Iterator[_Element]:
    if isinstance(parameter, Choice):
        start = 0 if parameter.start is None else parameter.choices.index(parameter.start)
        yield _Element(Kind.CATEGORICAL, 0, len(parameter.choices) - 1, start)
    elif isinstance(parameter, Bool):
        yield from (_Element(Kind.BINARY, -1, 1, 1 if start else -1) for start in parameter.each("start"))
    else:
        kind = Kind.INTEGER if parameter.whole else Kind.REAL
        yield from (_Element(kind, *axis, parameter.log) for axis in parameter.axes())


def pack(rows: Array) -> list[bytes]:
    data, size = np.asarray(rows, "<f8").tobytes(), 8 * rows.shape[1]
    return [data[at * size : (at + 1) * size] for at in range(len(rows))]


def unpack(blobs: Sequence[bytes], size: int) -> Array:
    return np.frombuffer(b"".join(blobs), "<f8").reshape(len(blobs), size).astype(float)


class Space:
    """A row holds every element of every parameter, in the user's units. A point holds the free ones, standardized."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.parameters = parameters
        self.elements = {name: list(_elements(parameter)) for name, parameter in parameters.items()}
        columns = zip(*(element for elements in self.elements.values() for element in elements), strict=True)
        kinds, self._low, self._high, self.start, step, log = (np.array(column, float) for column in columns)
        self._free = free = self._low < self._high
        self._read_row = struct.Struct(f"<{len(kinds)}d").unpack
        self._whole = kinds == Kind.INTEGER
        self._plain = all(p.type == "float" and not p.size for p in parameters.values())
        names = [element for item in parameters.items() for element in element_names(*item)]
        self.names = [name for name, is_free in zip(names, free, strict=True) if is_free]

        logs = log[free] > 0
        numeric = np.isin(kinds[free], (Kind.REAL, Kind.INTEGER))
        origin = np.where(numeric, self.start[free], 0)
        origin[logs] = np.log(origin[logs])
        scaling = Domain(kinds[free].astype(np.int8), origin, origin, origin, origin, step[free], logs)
        with np.errstate(divide="ignore"):
            lower = scaling.to_points(np.where(logs, np.maximum(self._low[free], 0), self._low[free]))
        upper, start = scaling.to_points(self._high[free]), scaling.to_points(self.start[free])
        self.domain = Domain(scaling.kinds, lower, upper, start, origin, step[free], logs)

        texts = (max(len(str(c).encode()) for c in p.choices) for p in parameters.values() if isinstance(p, Choice))
        trial_bytes = 1000 + 12 * len(names) + sum(len(name.encode()) + 10 for name in parameters) + sum(texts)
        self.largest_reply = max(1, limits.REPLY_BYTES // trial_bytes)

    def to_rows(self, points: Array) -> Array:
        rows = np.tile(self.start, (len(points), 1))
        values = self.domain.to_values(points)
        # Rounding must not move the start, nor a point on a bound.
        for point, row in (
            (self.domain.start, self.start),
            (self.domain.lower, self._low),
            (self.domain.upper, self._high),
        ):
            values = np.where(points == point, row[self._free], values)
        rows[:, self._free] = values
        if self._whole.any():
            rows[:, self._whole] = np.clip(np.round(rows[:, self._whole]), -limits.WHOLE_NUMBER, limits.WHOLE_NUMBER)
        return np.clip(rows, np.maximum(self._low, -LARGEST), np.minimum(self._high, LARGEST))

    def to_points(self, rows: Array) -> Array:
        return self.domain.to_points(rows[:, self._free])

    def from_params(self, points: Iterable[Params]) -> Array:
        """Of params that `typed_params` has checked."""

        def numbers(parameter: Parameter, value: Any) -> list[float]:
            if isinstance(parameter, Choice):
                return [parameter.choices.index(value)]
            values = value if parameter.size else [value]
            return [1 if flag else -1 for flag in values] if isinstance(parameter, Bool) else values

        rows = [[x for name, p in self.parameters.items() for x in numbers(p, params[name])] for params in points]
        return np.array(rows, float).reshape(-1, len(self.start))

    def to_params(self, blob: bytes) -> Params:
        row = self._read_row(blob)
        if self._plain:
            return dict(zip(self.parameters, row, strict=True))
        params, at = {}, 0
        for name, parameter in self.parameters.items():
            values: list[Any] = list(row[at : at + (parameter.size or 1)])
            at += parameter.size or 1
            if isinstance(parameter, Choice):
                values = [parameter.choices[int(values[0])]]
            elif parameter.type != "float":
                values = [value > 0 if parameter.type == "bool" else int(value) for value in values]
            params[name] = values if parameter.size else values[0]
        return params

    def free_values(self, point: Array) -> list[Any]:
        """What each of `names` is at this point."""
        params = self.to_params(pack(self.to_rows(self.domain.snap(point[None])))[0])
        values = [x for name, p in self.parameters.items() for x in (params[name] if p.size else [params[name]])]
        return [value for value, is_free in zip(values, self._free, strict=True) if is_free]

    def same_as(self, name: str, other: "Space") -> bool:
        """Whether a parameter means the same in both, however it was written."""
        ours, theirs = self.parameters[name], other.parameters[name]
        if isinstance(ours, Choice) and isinstance(theirs, Choice) and ours.choices != theirs.choices:
            return False
        return ours.size == theirs.size and all(
            # A default step comes from a logarithm, whose last digit may differ between machines.
            a._replace(step=0) == b._replace(step=0) and math.isclose(a.step, b.step, rel_tol=1e-12)
            for a, b in zip(self.elements[name], other.elements[name], strict=True)
        )

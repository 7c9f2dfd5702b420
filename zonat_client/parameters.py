"""The kinds of parameter that a study tunes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError, model_validator

from zonat_client import grids, limits
from zonat_client.errors import InvalidInputError, brief, explain

Scalar = bool | int | float | str
Params = dict[str, Any]


def plain(value: Any) -> Any:
    """NumPy's scalars and arrays as Python's, without importing NumPy."""
    return value.tolist() if hasattr(value, "tolist") else value


def _number(value: Any) -> float:
    value = plain(value)
    if isinstance(value, bool) or not isinstance(value, Real) or value != value:
        raise ValueError(f"must be a number, not {brief(value)}")
    if isinstance(value, int) and value.bit_length() > 1000:
        raise ValueError("is too large for a floating-point number")
    return float(value)


def _whole_number(value: Any) -> float:
    if isinstance(value := plain(value), int) and abs(value) > limits.WHOLE_NUMBER:  # a float would round it
        raise ValueError(f"must be a whole number of at most 2**53, not {brief(value)}")
    return _number(value)


def _flag(value: Any) -> bool:
    if not isinstance(value := plain(value), bool):
        raise ValueError(f"must be true or false, not {brief(value)}")
    return value


def _scalar(value: Any) -> Scalar:
    value = plain(value)
    if not isinstance(value, Scalar):
        raise ValueError(f"must be a text, a number, true or false, not {brief(value)}")
    if isinstance(value, str) and len(value) > limits.CHOICE_LENGTH:
        raise ValueError(f"is longer than the limit of {limits.CHOICE_LENGTH} characters")
    if isinstance(value, int) and abs(value) > limits.WHOLE_NUMBER:
        raise ValueError("is larger than the limit of 2**53")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"must be finite, not {value}")
    return value


def _choices(values: Any) -> tuple[Scalar, ...]:
    if not isinstance(values := plain(values), list | tuple | range):
        raise ValueError(f"must be a list, not {brief(values)}")
    if not values:
        raise ValueError("needs at least one")
    if len(values) > limits.CHOICES:
        raise ValueError(f"{len(values)} are past the limit of {limits.CHOICES}")
    return tuple(map(_scalar, values))


def _conditions(table: Any) -> dict[str, tuple[Scalar, ...]] | None:
    if table is None:
        return None
    if not isinstance(table, Mapping) or not all(isinstance(name, str) for name in table):
        raise ValueError(f'must map names to values, as in {{ solver = "iterative" }}, not {brief(table)}')
    listed = {name: plain(values) for name, values in table.items()}
    return {name: _choices(v if isinstance(v, list | tuple | range) else [v]) for name, v in listed.items()} or None


def _one_or_many(check: Any) -> PlainValidator:
    def validate(value: Any) -> Any:
        value = plain(value)
        if isinstance(value, list | tuple):
            return tuple(map(check, value))
        return None if value is None else check(value)

    return PlainValidator(validate)


Numbers = Annotated[Any, _one_or_many(_number)]  # None, one number, or a tuple with one for each element
WholeNumbers = Annotated[Any, _one_or_many(_whole_number)]
When = Annotated[dict[str, tuple[Any, ...]] | None, BeforeValidator(_conditions)]  # each must have one of its values
Whole = Annotated[int, BeforeValidator(plain), Field(strict=True)]
Size = Annotated[Whole, Field(ge=1, le=limits.COORDINATES)] | None


class Definition(BaseModel):
    """Frozen, with unknown keys refused and every complaint as an `InvalidInputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise explain(error) from None


class _Elements(Definition):
    """A single value or, with `size`, a vector of them."""

    size: Size = None
    when: When = None

    def each(self, field: str) -> tuple[Any, ...]:
        """A field's entry for each element."""
        value, count = getattr(self, field), self.size or 1
        if not isinstance(value, tuple):
            return (value,) * count
        if self.size is None:
            raise ValueError(f"{field} is a list, so the parameter needs size = {len(value)}")
        if len(value) != count:
            raise ValueError(f"{field} has {len(value)} entries, but size is {count}")
        return value

    def _elements(self, value: Any) -> Sequence[Any]:
        value = plain(value)
        if self.size is None:
            return [value]
        if not isinstance(value, list | tuple) or len(value) != self.size:
            raise ValueError(f"must be a list of {self.size}, not {brief(value)}")
        return value


class Axis(NamedTuple):
    """One element of a number, with the defaults filled in. `step` is on the log scale if the parameter is."""

    low: float
    high: float
    start: float
    step: float


class _Number(_Elements):
    low: Numbers = None
    high: Numbers = None
    start: Numbers = None
    step: Numbers = None
    every: Numbers = None
    log: Annotated[bool, PlainValidator(_flag)] = False
    whole: ClassVar[bool]

    @model_validator(mode="after")
    def _check(self) -> Self:
        list(self.axes())
        return self

    def axes(self) -> Iterator[Axis]:
        for entries in zip(*map(self.each, (*Axis._fields, "every")), strict=True):
            yield self._axis(*entries)

    def _axis(
        self, low: float | None, high: float | None, start: float | None, step: float | None, every: float | None
    ) -> Axis:
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        self._check_entries(low, high, start, step)
        if every is not None:
            self._check_grid(low, high, start, every)
            start = None if start is None else self._on_grid(low, high, every, start, "start ")
            high = high if math.isinf(high) else grids.nearest(low, high, every, high)
        if self.log and self.whole:
            low = max(low, 1.0)
        scale = math.log if self.log else float
        bounded = math.isfinite(low) and math.isfinite(high)
        if start is None:
            if not bounded:
                raise ValueError("needs both low and high, or a start")
            start = math.sqrt(low) * math.sqrt(high) if self.log else low / 2 + high / 2
            start = grids.nearest(low, high, every, start) if every else start
            start = min(max(float(round(start)) if self.whole else start, low), high)
        if step is not None:
            step = min(step, high - low) or step
            return Axis(low, high, start, math.log1p(step / start) if self.log else step)
        if bounded:
            step = scale(high) / 4 - scale(low) / 4
            if low < high and not step:
                raise ValueError(f"low ({low!r}) and high ({high!r}) are too close to search; make them equal")
        elif self.log:
            step = math.log(2)
        else:
            step = abs(start - next(filter(math.isfinite, (low, high, 0.0)))) / 2 or 1.0
        return Axis(low, high, start, step if self.log else max(step, every or float(self.whole)))

    def _check_grid(self, low: float, high: float, start: float | None, every: float) -> None:
        if not 0 < every < math.inf or (self.whole and not every.is_integer()):
            raise ValueError(f"every must be a {'whole' if self.whole else 'finite'} number above 0, not {every:g}")
        if math.isinf(low):
            raise ValueError("every counts from low, so it needs a low")
        if (largest := max(abs(x) for x in (low, high, start or 0) if math.isfinite(x))) / every > limits.GRID_STEPS:
            raise ValueError(f"every ({every:g}) is too fine for numbers as large as {largest:g}")

    def _on_grid(self, low: float, high: float, every: float, value: float, field: str = "") -> float:
        nearest = grids.nearest(low, high, every, value)
        if abs(value - nearest) <= (0 if self.whole else max(grids.ROUNDING * every, 2 * math.ulp(nearest))):
            return nearest
        if not low <= value <= high:
            return value  # the bound is the better complaint
        grid = f"the grid of every {every:.15g} from {low:.15g}"
        raise ValueError(f"{field}{value:.15g} is not on {grid}; the nearest is {nearest:.15g}")

    def _check_entries(self, low: float, high: float, start: float | None, step: float | None) -> None:
        if low > high or low == math.inf or high == -math.inf:
            raise ValueError(f"low ({low:g}) must not be above high ({high:g})")
        if start is not None and not (math.isfinite(start) and low <= start <= high):
            raise ValueError(f"start ({start:g}) must be a finite number from low ({low:g}) to high ({high:g})")
        if step is not None and not 0 < step < math.inf:
            raise ValueError(f"step must be a finite number above 0, not {step:g}")
        for field, entry in (("low", low), ("high", high), ("start", start)):
            if entry is None or math.isinf(entry):
                continue
            if self.log and entry <= 0:
                raise ValueError(f"{field} must be above 0 on a log scale, not {entry:g}")
            if self.whole and not (entry.is_integer() and abs(entry) <= limits.WHOLE_NUMBER):
                raise ValueError(f"{field} must be a whole number of at most 2**53, not {entry:g}")

    def typed(self, value: Any) -> Any:
        """The value as an objective receives it. Raises `ValueError` if the parameter cannot take it."""
        numbers = list(map(_whole_number if self.whole else _number, self._elements(value)))
        if self.every is not None:
            entries = zip(*map(self.each, ("low", "high", "every")), numbers, strict=True)
            numbers = [self._on_grid(low, math.inf if high is None else high, *rest) for low, high, *rest in entries]
        for number, low, high in zip(numbers, self.each("low"), self.each("high"), strict=True):
            if math.isinf(number):
                raise ValueError(f"must be finite, not {number}")
            if low is not None and number < low:
                raise ValueError(f"{number!r} is below low ({low:g})")
            if high is not None and number > high:
                raise ValueError(f"{number!r} is above high ({high:g})")
            if self.log and number <= 0:
                raise ValueError(f"must be above 0 on a log scale, not {number!r}")
            if self.whole and not number.is_integer():
                raise ValueError(f"must be a whole number, not {number!r}")
        elements: list[Any] = [int(number) for number in numbers] if self.whole else numbers
        return elements if self.size else elements[0]


class Float(_Number):
    """A real number: `Float(-5, 5)`, `Float(1e3, 1e5, log=True)`, `Float(low=0, start=5, step=2)`.

    `step` is the distance from the start over which the objective is expected to change. With `size` the value is
    a list, and `low`, `high`, `start`, `step` and `every` may be lists too. `low == high` fixes the value.
    `every=0.1` allows only low, low + 0.1, and so on. With `when={"solver": "iterative"}`, which any kind of
    parameter takes, it is absent from the params of trials that have another solver.
    """

    type: Literal["float"] = "float"
    whole: ClassVar[bool] = False

    def __init__(self, low: Any = None, high: Any = None, **fields: Any) -> None:
        Definition.__init__(self, low=low, high=high, **fields)


class Int(_Number):
    """A whole number, with the arguments of `Float`."""

    type: Literal["int"] = "int"
    whole: ClassVar[bool] = True
    low: WholeNumbers = None
    high: WholeNumbers = None
    start: WholeNumbers = None

    def __init__(self, low: Any = None, high: Any = None, **fields: Any) -> None:
        Definition.__init__(self, low=low, high=high, **fields)


class Bool(_Elements):
    """A switch or, with `size`, a list of them."""

    type: Literal["bool"] = "bool"
    start: Annotated[Any, _one_or_many(_flag)] = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.each("start")
        return self

    def typed(self, value: Any) -> Any:
        flags = [_flag(element) for element in self._elements(value)]
        return flags if self.size else flags[0]


class Choice(Definition):
    """One of some unordered values: `Choice(["cg", "gmres"])`. The start is the first unless given."""

    type: Literal["choice"] = "choice"
    choices: Annotated[tuple[Any, ...], BeforeValidator(_choices)]
    start: Annotated[Any, BeforeValidator(plain)] = None
    when: When = None
    size: ClassVar[None] = None

    def __init__(self, choices: Any = (), **fields: Any) -> None:
        Definition.__init__(self, choices=choices, **fields)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.choices)) < len(self.choices):
            repeated = next(choice for at, choice in enumerate(self.choices) if choice in self.choices[:at])
            raise ValueError(f"choices holds {brief(repeated)} twice")
        if self.start is not None and self.start not in self.choices:
            raise ValueError(f"start ({brief(self.start)}) is not one of the choices")
        return self

    def typed(self, value: Any) -> Scalar:
        if (value := plain(value)) not in self.choices:
            raise ValueError(f"{brief(value)} is not one of {brief(list(self.choices))}")
        return self.choices[self.choices.index(value)]


Parameter = Float | Int | Bool | Choice
KINDS: dict[str, type[Parameter]] = {"float": Float, "int": Int, "bool": Bool, "choice": Choice}


def parse_parameter(fields: Any) -> Parameter:
    """A parameter from its table in a study file."""
    if isinstance(fields, Parameter):
        return fields
    if not isinstance(fields, Mapping):
        raise InvalidInputError(f"must describe a parameter, as in {{ low = 0, high = 1 }}, not {brief(fields)}")
    kind = fields.get("type", "choice" if "choices" in fields else "float")
    if not isinstance(kind, str) or kind not in KINDS:
        raise InvalidInputError(f"type must be one of {', '.join(KINDS)}, not {brief(kind)}")
    return KINDS[kind](**fields)


def element_names(name: str, parameter: Parameter) -> list[str]:
    """`w[0]`, `w[1]`, ... for a vector; the name alone otherwise."""
    return [f"{name}[{index}]" for index in range(parameter.size)] if parameter.size else [name]

"""`fun(x)` as an objective. Workers import this module, so it loads no more than NumPy."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zonat_client.errors import InvalidInputError, brief
from zonat_client.objectives.host import flattened, scenario_argument
from zonat_client.parameters import Params, Scalar
from zonat_client.terms import VALUE


@dataclass(frozen=True)
class ArrayFunction:
    """`fun(x, *args)`, which gets the seed and the scenario too if it takes them."""

    name: str
    fun: Callable[..., Any]
    args: tuple[Any, ...]
    takes: tuple[str, ...]

    @classmethod
    def of(cls, name: str, fun: Any, args: tuple[Any, ...] = ()) -> "ArrayFunction":
        if not callable(fun):
            raise InvalidInputError(f"{name} must be a function, not {brief(fun)}")
        try:
            parameters = inspect.signature(fun).parameters
        except ValueError:  # compiled functions have no signature
            return cls(name, fun, args, ())
        free = [
            key for at, (key, each) in enumerate(parameters.items()) if at > len(args) or each.kind == each.KEYWORD_ONLY
        ]
        return cls(name, fun, args, tuple(key for key in ("seed", "scenario") if key in free))

    def __call__(self, x: Any, seed: int, scenario: Scalar | None = None) -> Any:
        offered = {"seed": seed} | scenario_argument(scenario)
        return self.fun(np.array(x), *self.args, **{key: offered[key] for key in self.takes if key in offered})

    def check_scenarios(self, scenarios: Sequence[Scalar]) -> None:
        if scenarios and "scenario" not in self.takes:
            raise InvalidInputError(f"there are scenarios, so {self.name} needs an argument named scenario")

    def numbers(self, value: Any, count: int) -> list[float]:
        """What it returned. A masked number is NaN."""
        if (array := np.ma.asarray(value)).size != count or array.dtype.kind not in "fiub":
            wanted = "one number" if count == 1 else f"{count} numbers"
            raise TypeError(f"{self.name} must return {wanted}, not {brief(value)}")
        return np.ma.filled(array.astype(float), np.nan).ravel().tolist()


class Measured(NamedTuple):
    """A constraint's function, and the output that each of its values becomes."""

    function: ArrayFunction
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class ArrayObjective:
    """`fun`, and the constraints' functions beside it, as one objective of params and a seed."""

    fun: ArrayFunction
    constraints: tuple[Measured, ...] = ()

    def __call__(self, params: Params, seed: int, scenario: Scalar | None = None) -> float | dict[str, float | str]:
        value = self.fun(params["x"], seed, scenario)
        result = flattened(value) if isinstance(value, Mapping) else self.fun.numbers(value, 1)[0]
        for function, names in self.constraints:
            result = result if isinstance(result, dict) else {VALUE: result}
            if taken := result.keys() & names:
                raise TypeError(f"fun returned {min(taken)!r}, which is the name of an output of {function.name}")
            result.update(zip(names, function.numbers(function(params["x"], seed, scenario), len(names)), strict=True))
        return result

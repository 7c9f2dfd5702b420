"""`fun(x)` as an objective. Workers import this module, so it loads no more than NumPy."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from zonat_client.errors import InvalidInputError, brief
from zonat_client.objectives.host import flattened
from zonat_client.parameters import Params
from zonat_client.terms import VALUE


@dataclass(frozen=True)
class ArrayFunction:
    """`fun(x, *args)`, which gets the seed too if it takes one."""

    name: str
    fun: Callable[..., Any]
    args: tuple[Any, ...]
    takes_seed: bool

    @classmethod
    def of(cls, name: str, fun: Any, args: tuple[Any, ...] = ()) -> "ArrayFunction":
        if not callable(fun):
            raise InvalidInputError(f"{name} must be a function, not {brief(fun)}")
        try:
            parameters = inspect.signature(fun).parameters
        except ValueError:  # compiled functions have no signature
            return cls(name, fun, args, False)
        seed = parameters.get("seed")
        filled = seed and seed.kind != seed.KEYWORD_ONLY and "seed" in [*parameters][: len(args) + 1]
        return cls(name, fun, args, bool(seed and not filled))

    def __call__(self, x: Any, seed: int) -> Any:
        return self.fun(np.array(x), *self.args, **({"seed": seed} if self.takes_seed else {}))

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

    def __call__(self, params: Params, seed: int) -> float | dict[str, float | str]:
        value = self.fun(params["x"], seed)
        result = flattened(value) if isinstance(value, Mapping) else self.fun.numbers(value, 1)[0]
        for function, names in self.constraints:
            result = result if isinstance(result, dict) else {VALUE: result}
            if taken := result.keys() & names:
                raise TypeError(f"fun returned {min(taken)!r}, which is the name of an output of {function.name}")
            result.update(zip(names, function.numbers(function(params["x"], seed), len(names)), strict=True))
        return result

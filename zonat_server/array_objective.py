"""`fun(x)` as an objective. Workers import this module, so it loads no more than NumPy."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Params


@dataclass(frozen=True)
class ArrayObjective:
    """`fun(x)` as an objective of params and a seed."""

    fun: Callable[..., Any]
    takes_seed: bool

    @classmethod
    def of(cls, fun: Callable[..., Any]) -> "ArrayObjective":
        if not callable(fun):
            raise InvalidInputError(f"fun must be a function, not {brief(fun)}")
        try:
            return cls(fun, "seed" in inspect.signature(fun).parameters)
        except ValueError:  # compiled functions have no signature
            return cls(fun, False)

    def __call__(self, params: Params, seed: int) -> float:
        x = np.array(params["x"])
        value = self.fun(x, seed=seed) if self.takes_seed else self.fun(x)
        if (array := np.ma.asarray(value)).size != 1 or array.dtype.kind not in "fiub":
            raise TypeError(f"fun must return one number, not {brief(value)}")
        return float(np.ma.filled(array.astype(float), np.nan).item())

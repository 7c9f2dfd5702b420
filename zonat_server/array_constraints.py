"""SciPy's constraints on `x` as zonat's: a linear one gives rules, and a function gives outputs with limits."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint
from scipy.sparse import csr_array

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Scalar
from zonat_server.array_objective import ArrayFunction, Measured
from zonat_server.arrays import Array


class _Nonlinear(NamedTuple):
    output: str
    function: ArrayFunction
    bounds: Array  # a row (low, high) for each value, or one for all


def between(term: str, low: float, high: float) -> list[str]:
    """The constraint, unless both sides are open. `repr` reads back as the same number."""
    low, high = float(low), float(high)
    if low == -math.inf:
        return [f"{term} <= {high!r}"] if high < math.inf else []
    if high == math.inf:
        return [f"{term} >= {low!r}"]
    return [f"{term} == {low!r}" if low == high else f"{low!r} <= {term} <= {high!r}"]


def _bounds(name: str, low: Any, high: Any) -> Array:
    try:
        bounds = np.column_stack(np.broadcast_arrays(np.ravel(low), np.ravel(high))).astype(float)
    except (TypeError, ValueError):
        raise InvalidInputError(f"{name}: lb and ub must be numbers, or arrays of one length") from None
    low, high = bounds.T
    if len(wrong := bounds[~((low <= high) & (low < np.inf) & (high > -np.inf))]):
        raise InvalidInputError(f"{name}: no number lies from lb ({wrong[0, 0]:g}) to ub ({wrong[0, 1]:g})")
    return bounds


def _weighted(name: str, columns: list[int], weights: list[float], size: int) -> str:
    if size > 1 and weights == weights[:1] * size:
        return "sum(x)" if weights[0] == 1 else f"{weights[0]!r}*sum(x)"
    if len(weights) > limits.TERM_OPERATORS:
        raise InvalidInputError(f"{name}: a row of A is past the limit of {limits.TERM_OPERATORS} operators")
    terms = (f"x[{at}]" if weight == 1 else f"{weight!r}*x[{at}]" for at, weight in zip(columns, weights, strict=True))
    return " + ".join(terms).replace("-1.0*", "-").replace("+ -", "- ")


def _rules(name: str, constraint: LinearConstraint, size: int) -> Iterator[str]:
    if (shape := constraint.A.shape)[1] != size:
        raise InvalidInputError(f"{name}: A has {shape[1]} columns, but x0 has {size} elements")
    if shape[0] > limits.CONSTRAINTS:
        raise InvalidInputError(f"{name}: {shape[0]} rows are past the limit of {limits.CONSTRAINTS}")
    matrix = csr_array(constraint.A, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise InvalidInputError(f"{name}: A must hold finite numbers")
    for at, (low, high) in enumerate(_bounds(name, constraint.lb, constraint.ub)):
        if columns := matrix.indices[row := slice(*matrix.indptr[at : at + 2])].tolist():
            yield from between(_weighted(name, columns, matrix.data[row].tolist(), size), low, high)
        elif not low <= 0 <= high:
            raise InvalidInputError(f"{name}: row {at} of A is all zeros, so no x meets it")


def _nonlinear(name: str, output: str, constraint: Any) -> _Nonlinear:
    if isinstance(constraint, NonlinearConstraint):
        if np.any(constraint.keep_feasible):
            raise InvalidInputError(
                f"{name}: keep_feasible cannot be honoured, as zonat learns where a function's limit lies by running "
                'it. No trial breaks a LinearConstraint, or a text such as "x[0]**2 + x[1]**2 <= 1"'
            )
        function, bounds = ArrayFunction.of(name, constraint.fun), _bounds(name, constraint.lb, constraint.ub)
    elif isinstance(constraint, Mapping):
        if (kind := str(constraint.get("type")).lower()) not in ("eq", "ineq"):
            raise InvalidInputError(f"{name}: type must be 'ineq' or 'eq', not {brief(constraint.get('type'))}")
        if not isinstance(args := constraint.get("args", ()), Iterable):
            raise InvalidInputError(f"{name}: args must be a sequence, not {brief(args)}")
        function = ArrayFunction.of(name, constraint.get("fun"), tuple(args))
        bounds = _bounds(name, 0, 0 if kind == "eq" else np.inf)
    else:
        raise InvalidInputError(
            f"{name} must be a LinearConstraint, a NonlinearConstraint, a dict or a text, not {brief(constraint)}"
        )
    if (bounds[:, 0] == bounds[:, 1]).any():
        raise InvalidInputError(
            f"{name}: zonat cannot hold a function to an equality. Give a linear one as a LinearConstraint, or as a "
            'text such as "sum(x) == 1"; give any other a range'
        )
    return _Nonlinear(output, function, bounds)


def _count(function: ArrayFunction, start: Any, scenario: Scalar | None) -> int:
    try:
        return np.size(function(start, 1, scenario))
    except Exception as error:
        raise InvalidInputError(f"{function.name} failed at x0, where its values are counted: {error!r}") from error


class ArrayConstraints:
    """Checked when it is made. None of the user's functions runs before `stated`."""

    def __init__(self, constraints: Any, size: int) -> None:
        if isinstance(constraints, str | Mapping) or not isinstance(constraints, Iterable):
            constraints = [] if constraints is None else [constraints]
        self._texts: list[str] = []
        self._nonlinear: list[_Nonlinear] = []
        for at, constraint in enumerate(constraints):
            if isinstance(constraint, str):
                self._texts.append(constraint)
            elif isinstance(constraint, LinearConstraint):
                self._texts += _rules(f"constraints[{at}]", constraint, size)
            else:
                self._nonlinear.append(_nonlinear(f"constraints[{at}]", f"constraint_{at}", constraint))

    @property
    def functions(self) -> list[ArrayFunction]:
        return [each.function for each in self._nonlinear]

    def stated(self, start: Any, scenario: Scalar | None = None) -> tuple[list[str], tuple[Measured, ...]]:
        """As in SciPy, a function whose bounds do not say how many values it has is called at the start."""
        texts, measured = list(self._texts), []
        for output, function, bounds in self._nonlinear:
            count = len(bounds) if len(bounds) > 1 else _count(function, start, scenario)
            names = (output,) if count == 1 else tuple(f"{output}_{at}" for at in range(count))
            for name, (low, high) in zip(names, np.broadcast_to(bounds, (count, 2)), strict=True):
                texts += between(name, low, high)
            measured.append(Measured(function, names))
        return texts, tuple(measured)

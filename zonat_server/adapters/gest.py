"""A gest-api generator, for libEnsemble, Xopt and the like."""

from numbers import Real
from typing import Any

import numpy as np
from gest_api import Generator
from gest_api.vocs import (
    VOCS,
    BoundsConstraint,
    ContextualVariable,
    ContinuousVariable,
    DiscreteVariable,
    GreaterThanConstraint,
    LessThanConstraint,
    MaximizeObjective,
    MinimizeObjective,
)

from zonat_client import Best, Float, Int, InvalidInputError, Study
from zonat_client.errors import brief
from zonat_client.parsing import quoted
from zonat_server.adapters.dimensions import Dimension, ordered, unordered
from zonat_server.adapters.hosted import HostedStudy, Reported, Settings, check_objectives
from zonat_server.array_constraints import between


def _dimension(variable: Any) -> Dimension:
    start = variable.default_value
    if isinstance(variable, DiscreteVariable):
        if all(isinstance(value, Real) and not isinstance(value, bool) for value in variable.values):
            return ordered(sorted(variable.values), start)
        return unordered(sorted(variable.values, key=repr), start)  # a set's own order differs between processes
    dtype = np.dtype(variable.dtype or float)
    if isinstance(variable, ContextualVariable) or not isinstance(variable, ContinuousVariable) or dtype.ndim > 1:
        raise InvalidInputError("zonat tunes continuous and discrete variables, and vectors of one dimension")
    kind = Int if dtype.base.kind in "iu" else Float
    return Dimension(kind(*variable.domain, start=start, size=dtype.shape[0] if dtype.shape else None))


def _constraints(name: str, constraint: Any) -> list[str]:
    """As the standard's `check` has them, but of the mean."""
    if np.dtype(constraint.dtype or float).shape:
        raise InvalidInputError(f"{name}: a constraint must be one number; give each element a name of its own")
    if isinstance(constraint, BoundsConstraint):
        return between(quoted(name), *constraint.range)
    if isinstance(constraint, LessThanConstraint):
        return [f"{quoted(name)} < {constraint.value!r}"] if constraint.value != np.inf else []
    if isinstance(constraint, GreaterThanConstraint):
        return [f"{quoted(name)} > {constraint.value!r}"] if constraint.value != -np.inf else []
    raise InvalidInputError(f"{name}: zonat takes the constraints LESS_THAN, GREATER_THAN and BOUNDS")


class ZonatGenerator(Generator):
    """`budget` is the number of points that you mean to evaluate: the last few of them confirm the recommendation.

    A variable's `default_value` is its start. With `seed_key`, each point also holds the simulator's seed under that
    key. The other keywords are `method`, `options`, `seed`, `name`, `db`, `server` and `resume`.
    """

    returns_id = True

    def __init__(self, vocs: VOCS, budget: int, *, seed_key: str | None = None, **settings: Any) -> None:
        super().__init__(vocs)
        self.vocs, self._seed_key, self._issued = vocs, seed_key, 0
        dimensions = {}
        for name, variable in vocs.variables.items():
            try:
                dimensions[name] = _dimension(variable)
            except InvalidInputError as error:
                raise InvalidInputError(f"{name}: {error}") from None
        objectives = {name: isinstance(goal, MaximizeObjective) for name, goal in vocs.objectives.items()}
        constraints = [text for item in vocs.constraints.items() for text in _constraints(*item)]
        self._hosted = HostedStudy(dimensions, budget, objectives, Settings(**settings), constraints)

    def _validate_vocs(self, vocs: VOCS) -> None:
        check_objectives(len(vocs.objectives))
        for name, goal in vocs.objectives.items():
            if not isinstance(goal, MinimizeObjective | MaximizeObjective):
                raise InvalidInputError(f"{name}: zonat takes objectives to MINIMIZE or MAXIMIZE")

    @property
    def study(self) -> Study:
        """The zonat study behind the generator."""
        return self._hosted.study

    def best(self) -> Best:
        """zonat's recommendation, which is not the luckiest point. Its `params` has the constants too."""
        return self._hosted.best(self._with_constants)

    def front(self) -> list[Best]:
        """With several objectives, up to 20 answers like `best` along their trade-off, in order of the first."""
        return self._hosted.front(self._with_constants)

    def _with_constants(self, values: dict[str, Any]) -> dict[str, Any]:
        return values | {name: constant.value for name, constant in self.vocs.constants.items()}

    def suggest(self, num_points: int | None = None) -> list[dict]:
        points = []
        for _ in range(1 if num_points is None else num_points):
            point = self._hosted.demand(self._issued)
            seed = {self._seed_key: point.seed} if self._seed_key else {}
            points.append(self._with_constants(point.values) | seed | {"_id": self._issued})
            self._issued += 1
        return points

    def _outputs(self, result: dict) -> Reported:
        if any(result.get(name) is None for name in self.vocs.objectives):
            return None
        return {name: result[name] for name in self.vocs.output_names if name in result}

    def _why_none(self, result: dict) -> str:
        lacking = next((name for name in self.vocs.objectives if result.get(name) is None), "")
        return f"the result's {lacking!r} was None" if lacking in result else f"the result had no {lacking!r}"

    def ingest(self, results: list[dict]) -> None:
        """A result with no `_id` is an earlier run. One whose objective or constraint is None or NaN has failed."""
        for result in results:
            needed = (*self.vocs.objectives, *self.vocs.constraints, *self.vocs.variables)
            if missing := [name for name in needed if name not in result and "_id" not in result]:
                raise InvalidInputError(f"a result with no _id needs {brief(missing[0])}")
            if "_id" in result and result["_id"] not in range(self._issued):
                raise InvalidInputError(f"this generator suggested no point with the _id {brief(result['_id'])}")
        why = f"the result's {' or '.join(map(repr, self.vocs.objectives))} was None"
        self._hosted.add(((result, self._outputs(result), 0) for result in results if "_id" not in result), why)
        for result in results:
            if result.get("_id") in self._hosted.out:  # else it is an earlier run, or was ingested before
                self._hosted.tell(result["_id"], self._outputs(result), self._why_none(result))

    def finalize(self) -> None:
        """Hand back the points that were never evaluated."""
        for key in list(self._hosted.out):
            self._hosted.give_back(key)

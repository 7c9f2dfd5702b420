"""A `method=` for `scipy.optimize.minimize`."""

import dataclasses
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from zonat_client import Failure, InvalidInputError, Study
from zonat_client.adapters.results import raised, returned
from zonat_client.parameters import Scalar
from zonat_server.array_constraints import ArrayConstraints
from zonat_server.array_objective import ArrayFunction
from zonat_server.function import optimize_result, stated, vector
from zonat_server.local import open_local


def _call_back(callback: Callable[..., Any], study: Study) -> None:
    if study.status().succeeded:
        best = study.best()
        x = np.array(best.params["x"])
        if set(inspect.signature(callback).parameters) == {"intermediate_result"}:
            result = OptimizeResult(x=x, fun=best.value, nfev=best.evaluations, feasibility=best.feasibility)
            callback(intermediate_result=result)
        else:
            callback(x)


def zonat_method(
    fun: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    maxfev: int | None = None,
    budget: int | None = None,
    step: Any = None,
    goal: str | Sequence[str] = "minimize",
    scenarios: Sequence[Scalar] | None = None,
    confirm: int | None = None,
    seed: int | None = None,
    method: str = "auto",
    options: Mapping[str, Any] | None = None,
    **unused: Any,
) -> OptimizeResult:
    """Minimize the mean of `fun(x, *args)` in `maxfev` (or `budget`) evaluations, 1,000 by default.

    The constraints, the other options and the result are those of `zonat_server.minimize`. `callback` is given the
    recommendation after every 2n + 2 evaluations, and may raise `StopIteration`.
    """
    if None not in (maxfev, budget):
        raise InvalidInputError("maxfev and budget are one option: give either")
    if ignored := [name for name, value in unused.items() if value is not None]:
        warnings.warn(f"zonat does not use {', '.join(ignored)}", OptimizeWarning, stacklevel=3)
    if type(fun).__name__ == "MemoizeJac":  # of jac=True: it hides `seed`, and answers a repeated point from its cache
        both = ArrayFunction.of("fun", fun.fun, args)  # type: ignore[attr-defined]
        function = dataclasses.replace(both, fun=lambda *given, **seeded: both.fun(*given, **seeded)[0])
    else:
        function = ArrayFunction.of("fun", fun, args)
    x = vector(x0, bounds, step)
    spec, objective = stated(
        function,
        ArrayConstraints(constraints, len(x.start)),
        x,
        budget=next(given for given in (maxfev, budget, 1000) if given is not None),
        goal=goal,
        scenarios=scenarios,
        confirm=confirm,
        method=method,
        options=options or {},
        seed=seed,
    )

    with open_local() as client:
        study = client.register(spec)
        evaluations, every = 0, 2 * np.size(x0) + 2
        while trials := study.ask():
            (trial,) = trials
            try:
                run = returned(objective(trial.params, trial.seed, trial.scenario), study.needed)
            except Exception as error:
                run = raised(error)
            if run.value is None:
                study.fail(trial, run.message, run.failure or Failure.ERROR)
            else:
                study.tell(trial, run.value)
            evaluations += 1
            if callback and evaluations % every == 0:
                try:
                    _call_back(callback, study)
                except StopIteration:
                    stopped = optimize_result(study, "`callback` raised `StopIteration`.")
                    return OptimizeResult(stopped, success=False, status=99, nit=evaluations // every)
        return OptimizeResult(optimize_result(study), nit=evaluations // every)

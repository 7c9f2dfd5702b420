"""A `method=` for `scipy.optimize.minimize`."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from zonat_client import InvalidInputError, Study
from zonat_client.adapters.results import raised
from zonat_server.array_objective import ArrayObjective
from zonat_server.function import optimize_result, vector
from zonat_server.local import open_local


def _call_back(callback: Callable[..., Any], study: Study) -> None:
    if study.status().succeeded:
        best = study.best()
        x = np.array(best.params["x"])
        if set(inspect.signature(callback).parameters) == {"intermediate_result"}:
            callback(intermediate_result=OptimizeResult(x=x, fun=best.value, nfev=best.evaluations))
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
    seed: int | None = None,
    method: str = "auto",
    options: Mapping[str, Any] | None = None,
    **unused: Any,
) -> OptimizeResult:
    """Minimize the mean of `fun(x, *args)` in `maxfev` (or `budget`) evaluations, 1,000 by default.

    The result and the other options are those of `zonat_server.minimize`. `callback` is given the recommendation
    after every 2n + 2 evaluations, and may raise `StopIteration`.
    """
    if constraints:
        raise InvalidInputError("zonat takes bounds, but no constraints: add a penalty to fun, or return NaN")
    if None not in (maxfev, budget):
        raise InvalidInputError("maxfev and budget are one option: give either")
    if ignored := [name for name, value in unused.items() if value is not None]:
        warnings.warn(f"zonat does not use {', '.join(ignored)}", OptimizeWarning, stacklevel=3)
    # With jac=True, SciPy's wrapper hides `seed`, and answers a repeated point from its cache.
    gives_gradient = type(fun).__name__ == "MemoizeJac"
    fun = fun.fun if gives_gradient else fun  # type: ignore[attr-defined]
    # `args` may fill a parameter named seed.
    takes_seed = (
        ArrayObjective.of(fun).takes_seed and "seed" not in [*inspect.signature(fun).parameters][: len(args) + 1]
    )

    def evaluate(x: Any, **seeded: int) -> Any:
        returned = fun(x, *args, **seeded)
        return returned[0] if gives_gradient else returned

    objective = ArrayObjective(evaluate, takes_seed)
    space = {"x": vector(x0, bounds, step)}
    budget = next(given for given in (maxfev, budget, 1000) if given is not None)

    with open_local() as client:
        study = client.create_study("minimize", space, budget=budget, method=method, options=options, seed=seed)
        evaluations, every = 0, 2 * np.size(x0) + 2
        while trials := study.ask():
            try:
                value = objective(trials[0].params, trials[0].seed)
            except Exception as error:
                study.fail(trials[0], raised(error).message)
            else:
                study.tell(trials[0], value)
            evaluations += 1
            if callback and evaluations % every == 0:
                try:
                    _call_back(callback, study)
                except StopIteration:
                    stopped = optimize_result(study, "`callback` raised `StopIteration`.")
                    return OptimizeResult(stopped, success=False, status=99, nit=evaluations // every)
        return OptimizeResult(optimize_result(study), nit=evaluations // every)

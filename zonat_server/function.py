"""`minimize`: a whole study on a Python function of an array, in one call."""

import inspect
import os
import time
import traceback
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from zonat_client.adapters.results import returned
from zonat_client.client import Client, Study
from zonat_client.errors import ConflictError, InvalidInputError, NotFoundError, brief
from zonat_client.farm.leases import Leases
from zonat_client.farm.loop import work
from zonat_client.farm.workers import Workers
from zonat_client.objectives.base import Result
from zonat_client.objectives.python import PickledFunction
from zonat_client.parameters import Float, Scalar
from zonat_client.records import Best, Failure, Trial
from zonat_client.spec import StudySpec
from zonat_server.array_constraints import ArrayConstraints
from zonat_server.array_objective import ArrayFunction, ArrayObjective
from zonat_server.arrays import Array
from zonat_server.fingerprint import UNREADABLE, fingerprint
from zonat_server.store.database import Database
from zonat_server.study.studies import Studies

NAME = "minimize"  # of the study, and of its worker
ABSENT = "absent"  # in place of the hash of a part that comes or goes, such as a cache
INFEASIBLE = 2  # a result's status, as in SciPy's linprog


def _numbers(field: str, value: Any) -> Array:
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InvalidInputError(f"{field} must hold numbers, not {brief(value)}") from None


def vector(x0: Any, bounds: Any = None, step: Any = None) -> Float:
    """The parameter that SciPy's arguments describe."""
    start = np.atleast_1d(_numbers("x0", x0))
    if start.ndim != 1:
        raise InvalidInputError(f"x0 must have one dimension, not the shape {start.shape}")
    if isinstance(bounds, Bounds):
        bounds = np.column_stack([bounds.lb, bounds.ub])
    box = _numbers("bounds", [[None, None]] if bounds is None else bounds)  # None becomes NaN
    if box.shape not in ((len(start), 2), (1, 2)):
        raise InvalidInputError(f"bounds must be {len(start)} pairs (low, high), not the shape {box.shape}")
    low, high = np.broadcast_to(np.where(np.isnan(box), [-np.inf, np.inf], box), (len(start), 2)).T
    return Float(low, high, size=len(start), start=start, step=None if step is None else _numbers("step", step))


def stated(
    function: ArrayFunction, given: ArrayConstraints, x: Float, **fields: Any
) -> tuple[StudySpec, ArrayObjective]:
    """The study of `x` that has these other fields, and its objective."""
    scenarios = StudySpec(name=NAME, parameters={"x": x}, **fields).scenarios
    function.check_scenarios(scenarios)
    texts, measured = given.stated(x.start, *scenarios[:1])
    return StudySpec(name=NAME, parameters={"x": x}, constraints=texts, **fields), ArrayObjective(function, measured)


def _fingerprints(functions: list[ArrayFunction]) -> dict[str, str]:
    parts: dict[str, str] = {}
    for each in functions:
        parts |= fingerprint(partial(each.fun, *each.args) if each.args else each.fun, each.name)
    return parts


@contextmanager
def _stored_study(
    client: Client, spec: StudySpec, functions: list[ArrayFunction], same_objective: bool
) -> Iterator[Study]:
    """A function may change what it holds, as a counter does. So a part that did is stored with two hashes: as it was
    at first, which a new process meets, and as the last call left it.
    """
    parts, has_results = dict(spec.objective), False
    stored: dict[str, str] = {}
    with suppress(NotFoundError):
        status = client.study(NAME).status()
        stored, has_results = status.spec.objective, status.succeeded > 0
    # A study may hold the source's hash alone, which is enough for a function that was given nothing.
    plain = inspect.isfunction(bare := inspect.unwrap(functions[0].fun)) and not bare.__closure__
    same_objective |= plain and stored == {"fun": parts["fun"]}
    if has_results and not same_objective and (unread := [name for name in parts if parts[name] == UNREADABLE]):
        raise ConflictError(
            f"zonat cannot tell whether {unread[0]} has changed, as it cannot be pickled. "
            "Pass same_objective=True to resume, or use another db to start afresh."
        )
    parts |= {name: hashes for name, hashes in stored.items() if parts.get(name, ABSENT) in hashes.split()}
    study = client.register(spec.model_copy(update={"objective": parts}), same_objective=same_objective)
    try:
        yield study
    finally:
        left = _fingerprints(functions)
        both = {
            name: " ".join(dict.fromkeys([parts.get(name, ABSENT).split()[0], left.get(name, ABSENT)]))
            for name in parts | left
        }
        if both != parts and study.status().succeeded:
            client.register(spec.model_copy(update={"objective": both}), same_objective=True)


def _evaluate_here(objective: ArrayObjective, needed: tuple[str, ...], trial: Trial) -> Result:
    try:
        return returned(objective(trial.params, trial.seed, trial.scenario), needed)
    except Exception:
        return Result(None, Failure.ERROR, traceback.format_exc())


def _workers(count: int) -> Workers:
    try:
        return Workers(count=count)
    except InvalidInputError as error:
        raise InvalidInputError(str(error).replace("count", "workers", 1)) from None


def _described(best: Best) -> OptimizeResult:
    return OptimizeResult(
        x=np.array(best.params["x"]),
        fun=best.value,
        interval=best.interval,
        gain=best.gain,
        gain_interval=best.gain_interval,
        fails_more=best.fails_more,
        outputs=UserDict(best.outputs),  # SciPy cannot print a dict that is empty, or has numbers for keys
        limits=best.limits,
        feasibility=best.feasibility,
        feasible=best.feasible,
        alternatives=[
            OptimizeResult(x=np.array(each.params["x"]), fun=each.value, interval=each.interval)
            for each in best.alternatives
        ],
        goals=best.goals,
        scenarios=UserDict(best.scenarios),
    )


def optimize_result(study: Study, ending: str = "") -> OptimizeResult:
    best, status = study.best(), study.status()
    usual = "The budget is spent." if best.confirmed else "No run confirmed x; fun is the model's estimate."
    return OptimizeResult(
        _described(best),
        front=list(map(_described, study.front())) if len(study.goals) > 1 else [],
        nfev=best.evaluations,
        nfailed=status.failed,
        success=best.confirmed and best.feasible,
        status=int(not best.confirmed) if best.feasible else INFEASIBLE,
        message=" ".join(filter(None, [best.note, status.note, ending or usual])),
    )


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    bounds: Any = None,
    step: Any = None,
    budget: int = 1000,
    method: str = "auto",
    options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    db: str | os.PathLike[str] | None = None,
    same_objective: bool = False,
    constraints: Any = (),
    goal: str | Sequence[str] = "minimize",
    scenarios: Sequence[Scalar] | None = None,
    confirm: int | None = None,
) -> OptimizeResult:
    """Minimize the mean of `fun(x)`, or of `fun(x, seed=...)` if it takes a seed, in `budget` evaluations.

    An exception or a non-finite value is a failed run; if no run succeeds, `NoAnswerError` shows why.
    `constraints` are SciPy's, or texts. `fun` may return a dict of outputs, which `goal` and those texts name.
    With `scenarios`, each run is made in one of them, which `fun` gets as `scenario=`.
    With `workers`, that many Ray actors evaluate: on the Ray that is initialized, or else on a local one for the call.
    With `db`, the study is stored there and a second call resumes it. That is refused if `fun`, a constraint, or
    a value that either holds, has changed, unless `same_objective` is set.
    Beside SciPy's fields, the result has `interval` (95%, for `fun`), `gain`, `gain_interval` and `fails_more` (all
    against `x0`), `nfailed`, and the answer's `outputs`, `limits`, `feasibility`, `feasible` and `alternatives` (each
    with `x`, `fun` and `interval`). Its `message` starts with the answer's note, if there is one. With a list of goals,
    `x` is the knee of their trade-off, `goals` has the value of each, and `front` holds up to 20 such answers.
    """
    function, x = ArrayFunction.of("fun", fun), vector(x0, bounds, step)
    given = ArrayConstraints(constraints, len(x.start))
    functions = [function, *given.functions]
    parts = _fingerprints(functions) if db else {}  # first, as a call may change what a function holds
    spec, objective = stated(
        function,
        given,
        x,
        budget=budget,
        goal=goal,
        scenarios=scenarios,
        confirm=confirm,
        method=method,
        options=options or {},
        seed=seed,
        objective=parts,
    )
    pool = None if workers is None else (PickledFunction.of(objective), _workers(workers))
    with (
        Client(Studies(Database(db, hold=True), time.time)) as client,
        _stored_study(client, spec, functions, same_objective) if db else nullcontext(client.register(spec)) as study,
    ):
        study.release(worker=NAME)  # what a killed call held
        with Leases(study, NAME, lease=None) as leases:
            if not pool:
                work(leases, partial(_evaluate_here, objective, study.needed))
            elif not study.status().finished:
                from zonat_client.farm.driver import run_pool

                run_pool(leases, *pool)
        return optimize_result(study)

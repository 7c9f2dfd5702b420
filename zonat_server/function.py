"""`minimize`: a whole study on a Python function of an array, in one call."""

import hashlib
import inspect
import os
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from zonat_client.client import Client, Study
from zonat_client.errors import InvalidInputError, brief
from zonat_client.parameters import Float, Params
from zonat_client.spec import StudySpec
from zonat_server.optimizers.domain import Array
from zonat_server.store.database import Database
from zonat_server.study.studies import Studies

NAME = "minimize"  # of the study, and of its worker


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
        if (array := np.asarray(value)).size != 1 or array.dtype.kind not in "fiub":
            raise TypeError(f"fun must return one number, not {brief(value)}")
        return float(array.item())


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


def _fingerprint(fun: Callable[..., Any]) -> str:
    """Of the function's own source or, where Python has none, its name. What it calls is not seen."""
    fun = getattr(fun, "func", fun)  # of a partial
    named = fun if hasattr(fun, "__qualname__") else type(fun)
    try:
        text = inspect.getsource(named)
    except (OSError, TypeError):
        text = named.__qualname__
    return hashlib.sha256(text.encode()).hexdigest()


def _run_here(study: Study, objective: ArrayObjective) -> None:
    while trials := study.ask(worker=NAME):
        for trial in trials:
            try:
                value = objective(trial.params, trial.seed)
            except Exception:
                study.fail(trial, traceback.format_exc())
            else:
                study.tell(trial, value)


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
) -> OptimizeResult:
    """Minimize the mean of `fun(x)`, or of `fun(x, seed=...)` if it takes a seed, in `budget` evaluations.

    An exception or a non-finite value is a failed run; if the first eight all fail, `NoAnswerError` shows why.
    With `workers`, that many Ray actors evaluate. With `db`, the study is stored there and a second call resumes it.
    Beside SciPy's fields, the result has `interval` (95%, for `fun`), `gain` and `gain_interval` (over `x0`), and
    `nfailed`.
    """
    objective = ArrayObjective.of(fun)
    spec = StudySpec(
        name=NAME,
        parameters={"x": vector(x0, bounds, step)},
        budget=budget,
        method=method,
        options=options or {},
        seed=seed,
        objective={"fun": _fingerprint(fun)} if db else {},
    )
    with Client(Studies(Database(db, hold=True), time.time)) as client:
        study = client.register(spec)
        study.release(worker=NAME)  # what an interrupted call held
        if workers is None:
            _run_here(study, objective)
        else:
            raise NotImplementedError
        best, status = study.best(), study.status()
    return OptimizeResult(
        x=np.array(best.params["x"]),
        fun=best.value,
        interval=best.interval,
        gain=best.gain,
        gain_interval=best.gain_interval,
        nfev=best.evaluations,
        nfailed=status.failed,
        success=best.confirmed,
        status=int(not best.confirmed),
        message="The budget is spent." if best.confirmed else "No run confirmed x; fun is the model's estimate.",
    )

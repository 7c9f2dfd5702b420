"""The calls on one study, with their arguments checked."""

import dataclasses
import logging
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from zonat_client import limits
from zonat_client.errors import InvalidInputError, brief
from zonat_client.numbers import as_number, as_result, missing_outputs
from zonat_client.parameters import Parameter, Params, typed_params
from zonat_client.records import (
    Attempt,
    Best,
    Distribution,
    EarlierResult,
    Failure,
    Outcome,
    Receipt,
    Status,
    StudyState,
    Trial,
    Trials,
)
from zonat_client.transport import StudyRef, Transport

PAGE = 1000
Given = float | Mapping[str, float | None]  # by a run: one number, or named ones

logger = logging.getLogger(__name__)


def _whole(field: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise InvalidInputError(f"{field} must be a whole number from {least} to {most}, not {brief(value)}")
    return operator.index(value)


def _text(field: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{field} must be a text, not {brief(value)}")
    return value


def _attempt(trial: Trial | Attempt | int) -> Attempt:
    if isinstance(trial, Trial):
        return Attempt(trial.id, trial.attempt)
    trial, number = trial if isinstance(trial, Attempt) else (trial, 0)
    return Attempt(_whole("trial", trial, 0, limits.WHOLE_NUMBER), _whole("attempt", number, 0, limits.BUDGET))


def _lease(seconds: float | None) -> float | None:
    return None if seconds is None else as_number("lease", seconds)


def _failure(kind: Failure | str) -> Failure:
    if kind not in tuple(Failure):
        raise InvalidInputError(f"kind must be one of {', '.join(Failure)}, not {brief(kind)}")
    return Failure(kind)


class StudyHandle:
    """All that workers need of a study. `Study` adds what is built on workers."""

    def __init__(self, transport: Transport, status: Status) -> None:
        self._transport = transport
        self._ref = StudyRef(status.name, status.uid)
        self.name = status.name
        self.goal, self.constraints = status.spec.goal, status.spec.constraints
        self.parameters: dict[str, Parameter] = status.spec.parameters
        self._spec, self._warned = status.spec, False
        # The wire carries every number as a double.
        self._retyped = {name: p for name, p in self.parameters.items() if p.type in ("int", "choice")}

    @property
    def needed(self) -> tuple[str, ...]:
        """The outputs that a run must give."""
        return self._spec.problem.outputs

    def _restore(self, params: Params) -> Params:
        """In the order of the study's parameters, with ints and choices as they were written."""
        params = {name: params[name] for name in self.parameters if name in params}
        for name, parameter in self._retyped.items():
            if name in params:
                params[name] = parameter.typed(params[name])
        return params

    def ask(self, count: int = 1, *, lease: float | None = None, worker: str = "", request_id: str = "") -> Trials:
        """Up to `count` trials; none if there is nothing to give now.

        A trial that is neither told nor renewed within `lease` seconds (by default a day) is issued again.
        """
        count = _whole("count", count, 1, limits.BATCH)
        worker, request_id = _text("worker", worker), _text("request_id", request_id)
        trials = self._transport.ask(self._ref, count, _lease(lease), worker, request_id)
        for trial in trials:
            trial.params = self._restore(trial.params)
        return trials

    def tell(self, trial: Trial | Attempt | int, value: Given) -> Receipt:
        """Store a result durably. It is a failure if an output that a term needs is missing, NaN or infinite."""
        return self.tell_many([(trial, value)])[0]

    def tell_many(self, pairs: Iterable[tuple[Trial | Attempt | int, Given]]) -> list[Receipt]:
        """All or nothing."""
        outcomes = [Outcome(_attempt(trial), as_result("value", value)) for trial, value in pairs]
        receipts = self._transport.tell(self._ref, outcomes)
        self._warn_of_missing_outputs(outcomes)
        return receipts

    def _warn_of_missing_outputs(self, stored: Iterable[Outcome | EarlierResult]) -> None:
        """Once. It is no error, which would end the caller's loop and the runs that it has under way."""
        for run in () if self._warned else stored:
            if not run.failure and (message := missing_outputs(self._spec, run.value)):
                self._warned = True
                logger.warning(
                    "study %r: %s It is stored as a failure, with its outputs. If the goal or a constraint is "
                    "misspelt, correct it and create the study again before any trial succeeds.",
                    self.name,
                    message,
                )
                return

    def fail(self, trial: Trial | Attempt | int, message: str = "", kind: Failure | str = Failure.ERROR) -> Receipt:
        """Record that the objective gave no value. This uses budget, and the search steers away."""
        outcome = Outcome(_attempt(trial), None, _failure(kind), limits.shorten(str(message)))
        return self._transport.tell(self._ref, [outcome])[0]

    def renew(self, trials: Iterable[Trial | Attempt | int], lease: float | None = None) -> list[bool]:
        """Extend each lease, by default by its own length. False where the trial is no longer this attempt's."""
        return self._transport.renew(self._ref, [_attempt(trial) for trial in trials], _lease(lease))

    def release(self, trials: Iterable[Trial | Attempt | int] = (), *, worker: str = "", lost: bool = False) -> None:
        """Hand back these trials, and all that `worker` holds, to be issued again at once.

        With `lost`, as when a machine died under them, this counts as one of their three attempts.
        """
        self._transport.release(self._ref, [_attempt(trial) for trial in trials], _text("worker", worker), lost)

    def add(self, params: Mapping[str, Any], value: Given, seed: int = 0) -> int:
        """Record a run made earlier. It informs the model and uses no budget. Returns its trial id."""
        return self.add_many([EarlierResult(typed_params(self.parameters, params), as_result("value", value), seed)])[0]

    def add_many(self, results: Iterable[EarlierResult | tuple[Mapping[str, Any], Given]]) -> list[int]:
        """All or nothing."""
        checked = []
        for number, entry in enumerate(results, 1):
            try:
                checked.append(self._checked(EarlierResult(*entry)))
            except InvalidInputError as error:
                raise InvalidInputError(f"result {number}: {error}") from None
        first = self._transport.add(self._ref, checked, "")
        self._warn_of_missing_outputs(checked)
        return list(range(first, first + len(checked)))

    def _checked(self, result: EarlierResult) -> EarlierResult:
        outputs = isinstance(result.value, Mapping)  # a failure keeps those
        return EarlierResult(
            typed_params(self.parameters, result.params),
            None if result.failure and not (outputs and result.value) else as_result("value", result.value),
            _whole("seed", result.seed, 0, limits.SEED),
            _failure(result.failure) if result.failure else None,
            limits.shorten(result.message),
        )

    def enqueue(self, params: Mapping[str, Any]) -> int:
        """Have this point handed out next, from the budget. Returns its trial id."""
        return self._transport.enqueue(self._ref, [typed_params(self.parameters, params)], "")

    def set_budget(self, budget: int) -> Status:
        """Raise the budget, and the search goes on; or lower it, as far as what has been handed out."""
        return self._transport.set_budget(self._ref, _whole("budget", budget, 1, limits.BUDGET))

    def restart(self) -> None:
        """Start again a study that stopped because its first trials all failed."""
        if (status := self.status()).state == StudyState.STOPPED:
            self._transport.create_study(status.spec, False)

    def status(self) -> Status:
        return self._transport.get_study(self._ref)

    def best(self) -> Best:
        return self._restored(self._transport.best(self._ref))

    def front(self) -> list[Best]:
        """With several goals, up to 20 answers that trade one against another, in order of the first."""
        return list(map(self._restored, self._transport.front(self._ref)))

    def _restored(self, best: Best) -> Best:
        others = tuple(dataclasses.replace(each, params=self._restore(each.params)) for each in best.alternatives)
        return dataclasses.replace(best, params=self._restore(best.params), alternatives=others)

    def distribution(self) -> Distribution:
        return self._transport.distribution(self._ref)

    def trials(self, after: int = 0) -> Iterator[Trial]:
        """Every trial that was issued or imported with an id above `after`, fetched a page at a time."""
        while page := self._transport.list_trials(self._ref, after, PAGE):
            for trial in page:
                trial.params = self._restore(trial.params)
                yield trial
            after = page[-1].id

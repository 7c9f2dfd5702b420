"""The calls on one study, with their arguments checked."""

import dataclasses
import logging
import math
import operator
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from zonat_client import limits
from zonat_client.conditions import typed_params
from zonat_client.errors import InvalidInputError, NoAnswerError, NotFinishedError, UnavailableError, brief
from zonat_client.numbers import as_number, as_result, as_time, missing_outputs
from zonat_client.parameters import Parameter, Params, Scalar, plain
from zonat_client.records import (
    Attempt,
    Best,
    Distribution,
    EarlierResult,
    Failure,
    Outcome,
    Receipt,
    Status,
    Steering,
    StudyState,
    Trial,
    Trials,
)
from zonat_client.spec import check_name
from zonat_client.transport import StudyRef, Transport

PAGE = 1000
FIRST_POLL, LONGEST_POLL = 0.05, 1.0  # seconds
Given = float | Mapping[str, float | None]  # by a run: one number, or named ones

logger = logging.getLogger(__name__)


def _whole(field: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise InvalidInputError(f"{field} must be a whole number from {least} to {most}, not {brief(value)}")
    return operator.index(value)


def _text(field: str, value: Any) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{field} must be a text, not {brief(value)}")
    if not value.isascii() and value.encode(errors="replace").decode() != value:
        raise InvalidInputError(f"{field} must be valid Unicode, not {brief(value)}")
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
        self.goals: tuple[str, ...] = status.spec.goals
        self.scenarios: tuple[Scalar, ...] = status.spec.scenarios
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

    def add(self, params: Mapping[str, Any], value: Given, seed: int = 0, scenario: Scalar | None = None) -> int:
        """Record a run made earlier. It informs the model and uses no budget. Returns its trial id."""
        return self._add([self._checked(params, value, seed, scenario=scenario)])[0]

    def add_many(self, results: Iterable[EarlierResult | tuple[Mapping[str, Any], Given]]) -> list[int]:
        """All or nothing."""
        entries, checked = list(islice(results, limits.IMPORT_ROWS + 1)), []
        if len(entries) > limits.IMPORT_ROWS:
            raise InvalidInputError(f"the number of results is past the limit of {limits.IMPORT_ROWS} in one import")
        for number, entry in enumerate(entries, 1):
            try:
                if not (isinstance(entry, Sequence) and 2 <= len(entry) <= len(EarlierResult._fields)):
                    raise InvalidInputError(f"must be a pair (params, value) or an EarlierResult, not {brief(entry)}")
                checked.append(self._checked(*entry))
            except InvalidInputError as error:
                raise InvalidInputError(f"result {number}: {error}") from None
        return self._add(checked)

    def _add(self, checked: list[EarlierResult]) -> list[int]:
        first = self._transport.add(self._ref, checked, "")
        self._warn_of_missing_outputs(checked)
        return list(range(first, first + len(checked)))

    def _checked(
        self, params: Any, value: Any, seed: Any = 0, failure: Any = None, message: str = "", scenario: Any = None
    ) -> EarlierResult:
        outputs = isinstance(value, Mapping) and value  # a failure keeps those
        return EarlierResult(
            typed_params(self.parameters, params),
            None if failure and not outputs else as_result("value", value),
            _whole("seed", seed, 0, limits.SEED),
            _failure(failure) if failure else None,
            limits.shorten(str(message or "")),
            self._scenario(plain(scenario)),
        )

    def _scenario(self, given: Any) -> Scalar | None:
        """As the study's definition has it."""
        if given in self.scenarios:
            return self.scenarios[self.scenarios.index(given)]
        if self.scenarios:
            raise InvalidInputError(f"scenario must be one of {brief(list(self.scenarios))}, not {brief(given)}")
        if given is not None:
            raise InvalidInputError(f"the study has no scenarios, so a result cannot be of {brief(given)}")
        return None

    def enqueue(self, params: Mapping[str, Any], repeat: bool = False) -> int:
        """Have this point handed out next, from the budget. Returns its trial id.

        Unless `repeat`, a point that was enqueued before is not run again, and the id is the earlier one.
        """
        return self._transport.enqueue(self._ref, [typed_params(self.parameters, params)], "", bool(repeat))

    def keep_file(self, trial: Trial | Attempt | int, name: str, data: bytes) -> None:
        """Store a file with a trial, in place of any of that name."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise InvalidInputError(f"data must be bytes, not {brief(data)}")
        if len(data := bytes(data)) > limits.KEPT_TRIAL_BYTES:
            raise InvalidInputError(
                f"{brief(name)} has {len(data)} bytes, past the limit of {limits.KEPT_TRIAL_BYTES} for a trial's files"
            )
        self._transport.keep_file(self._ref, _attempt(trial).trial, _text("name", name), data)

    def files(self, trial: Trial | Attempt | int) -> dict[str, int]:
        """The size in bytes of each file that is kept with the trial."""
        return self._transport.list_files(self._ref, _attempt(trial).trial)

    def read_file(self, trial: Trial | Attempt | int, name: str) -> bytes:
        number, name, data = _attempt(trial).trial, _text("name", name), b""
        while page := self._transport.read_file(self._ref, number, name, len(data)):
            data += page
        return data

    def set_budget(self, budget: int) -> Status:
        """Raise the budget, and the search goes on; or lower it, as far as what has been handed out."""
        return self._transport.set_budget(self._ref, _whole("budget", budget, 1, limits.BUDGET))

    def finish(self) -> Status:
        """End the search, and confirm now. Workers are still needed for the confirmation."""
        return self._transport.steer(self._ref, Steering.FINISH)

    def pause(self) -> Status:
        """Hand out nothing until `resume`. Results of the trials that are out are still taken."""
        return self._transport.steer(self._ref, Steering.PAUSE)

    def resume(self) -> Status:
        return self._transport.steer(self._ref, Steering.RESUME)

    def set_deadline(self, until: datetime | timedelta | float | None) -> Status:
        """End the search in time for the confirmation to be in by then. None takes the deadline away.

        A timedelta counts from now, and a number is seconds since 1970.
        """
        if isinstance(until, timedelta):
            until = time.time() + until.total_seconds()
        elif isinstance(until, datetime):
            until = until.timestamp()
        return self._transport.set_deadline(self._ref, None if until is None else as_time("until", until))

    def compare(self, settings: Mapping[str, Mapping[str, Any]] | None = None, runs: int = 100) -> Status:
        """Add `runs` runs of the answer and of each named setting, on shared fresh seeds; see `best().comparisons`.

        A parameter that a setting leaves out is at its start. With no settings, the answer meets the start again.
        """
        runs, settings = _whole("runs", runs, 1, limits.BATCH), {} if settings is None else settings
        if not isinstance(settings, Mapping) or not all(isinstance(each, Mapping) for each in settings.values()):
            raise InvalidInputError(f'settings must be named, as in {{"mine": params}}, not {brief(settings)}')
        if len(settings) > limits.COMPARED:
            raise InvalidInputError(f"{len(settings)} settings are past the limit of {limits.COMPARED}")
        checked = {}
        for name, params in settings.items():
            try:
                checked[check_name(_text("its name", name))] = self._typed_part(params)
            except InvalidInputError as error:
                raise InvalidInputError(f"setting {brief(name)}: {error}") from None
        return self._transport.compare(self._ref, checked, runs, "")

    def _typed_part(self, params: Mapping[str, Any]) -> Params:
        """The server fills in the rest: a rule or an earlier study may have moved the start."""
        given = {name: p.model_copy(update={"when": None}) for name, p in self.parameters.items() if name in params}
        return typed_params(given, params)

    def wait(self, timeout: float | None = None) -> Best:
        """The answer, once the study is finished. It runs no trials, and outlasts a server that is down for a while."""
        if not (seconds := math.inf if timeout is None else as_number("timeout", timeout)) >= 0:
            raise InvalidInputError(f"timeout must be 0 or more seconds, not {brief(timeout)}")
        give_up, pause, unreachable = time.monotonic() + seconds, FIRST_POLL, False
        while True:
            try:
                if (status := self.status()).state == StudyState.STOPPED:
                    raise NoAnswerError(f"study {self.name!r} stopped: {status.reason}")
                if status.finished:
                    return self.best()
                standing, unreachable = f"it is {status.state}, at {status.evaluations} of {status.budget} runs", False
            except UnavailableError as error:
                if not unreachable:
                    logger.warning("study %r: still waiting, although %s", self.name, error)
                standing, unreachable = str(error), True
            if (left := give_up - time.monotonic()) <= 0:
                raise NotFinishedError(f"study {self.name!r} did not finish in {seconds:g} s: {standing}")
            time.sleep(min(pause, left))
            pause = min(2 * pause, LONGEST_POLL)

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
        compared = {
            name: dataclasses.replace(each, params=self._restore(each.params))
            for name, each in best.comparisons.items()
        }
        return dataclasses.replace(best, params=self._restore(best.params), alternatives=others, comparisons=compared)

    def distribution(self) -> Distribution:
        return self._transport.distribution(self._ref)

    def trials(self, after: int = 0) -> Iterator[Trial]:
        """Every trial that was issued or imported with an id above `after`, fetched a page at a time."""
        return self._trials(_whole("after", after, 0, limits.WHOLE_NUMBER))

    def _trials(self, after: int) -> Iterator[Trial]:
        while page := self._transport.list_trials(self._ref, after, PAGE):
            for trial in page:
                trial.params = self._restore(trial.params)
                yield trial
            after = page[-1].id

"""A study's budget, spent on a Python function: in this thread, or on any `concurrent.futures` executor."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from functools import partial
from typing import Any

from zonat_client import limits
from zonat_client.adapters.results import raised, returned
from zonat_client.errors import InvalidInputError, NoAnswerError, ZonatError, brief
from zonat_client.farm.leases import LEASE_SECONDS, Leases, unique_name
from zonat_client.farm.loop import work
from zonat_client.handle import StudyHandle
from zonat_client.objectives.base import Result
from zonat_client.objectives.host import scenario_argument, scenario_refusal
from zonat_client.records import Best, Failure, StudyState, Trial

Objective = Callable[..., float | Mapping[str, Any]]

PAUSE = 0.25  # seconds between asks while the study has nothing to give
STARTS = 3  # of a process: gRPC's fork handlers abort about 1 child in 150, which is no trial's fault


def optimize(study: StudyHandle, fun: Objective, executor: Executor | None = None, workers: int | None = None) -> Best:
    """Run `fun(params, seed)` until the study is finished, refilling each of `workers` places as its result arrives.

    In a study with scenarios it also gets `scenario=`. It returns a number, or a dict of outputs. An exception is a
    failed trial. If none succeeds, the study stops, `NoAnswerError` shows why, and the next call starts it again.
    On an interrupt, the running trials are handed back.
    """
    if not callable(fun):
        raise InvalidInputError(f"fun must be a function of params and a seed, not {brief(fun)}")
    if study.scenarios and (refusal := scenario_refusal(fun)):
        raise InvalidInputError(refusal)
    if workers is not None and not (hasattr(workers, "__index__") and 1 <= workers <= limits.BATCH):
        raise InvalidInputError(f"workers must be a whole number from 1 to {limits.BATCH}, not {brief(workers)}")
    if executor is None and workers not in (None, 1):
        raise InvalidInputError(f"{workers} workers need an executor, as in executor=ProcessPoolExecutor({workers})")
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise InvalidInputError(f"executor must be an instance of concurrent.futures.Executor, not {brief(executor)}")

    if study.status().state == StudyState.STOPPED:
        study.restart()
    with Leases(study, unique_name(), LEASE_SECONDS) as leases:
        if executor is None:
            work(leases, partial(_evaluate, fun, study.needed))
        else:
            # Executors have no public size. The standard ones, and loky's, keep it under this name.
            workers = workers or getattr(executor, "_max_workers", None) or os.cpu_count() or 1
            _Places(leases, fun, study.needed, executor, workers).run()
    if (status := study.status()).state == StudyState.STOPPED:
        raise NoAnswerError(f"study {study.name!r} stopped: {status.reason}")
    return study.best()


def _evaluate(fun: Objective, needed: Sequence[str], trial: Trial) -> Result:
    try:
        return returned(fun(trial.params, trial.seed, **scenario_argument(trial.scenario)), needed)
    except Exception as error:
        return raised(error)


class _Places:
    """One death breaks a whole process pool, and nothing says which trial caused it. So its trials are run again, and
    from then on each place has a pool of one process, where a death can only be its own trial's.
    """

    def __init__(self, leases: Leases, fun: Objective, needed: Sequence[str], executor: Executor, workers: int) -> None:
        self._leases, self._fun, self._needed, self._given = leases, fun, needed, executor
        self._free = [executor] * workers
        self._running: dict[Future[Any], tuple[Trial, Executor]] = {}

    def run(self) -> None:
        try:
            while self._refill():
                if not self._running:
                    time.sleep(PAUSE)
                    continue
                done, _ = wait(self._running, PAUSE if self._free else None, FIRST_COMPLETED)
                for future in sorted(done, key=lambda future: self._running[future][0].id):
                    self._collect(future)
        finally:
            self._abandon()

    def _refill(self) -> bool:
        """False once the study is finished."""
        if not self._free:
            return True
        trials = self._leases.ask(len(self._free))
        for trial in trials:
            place = self._free.pop()
            try:
                future = place.submit(self._fun, trial.params, trial.seed, **scenario_argument(trial.scenario))
            except BrokenExecutor as error:
                self._free.append(self._replaced(place, error))
                self._leases.release([trial], lost=False)
            else:
                self._running[future] = trial, place
        return bool(trials or self._running or not trials.finished)

    def _collect(self, future: Future[Any]) -> None:
        trial, place = self._running.pop(future)
        error = future.exception()
        if error is None:
            self._leases.deliver([(trial, returned(future.result(), self._needed))])
        elif isinstance(error, KeyboardInterrupt):
            raise error
        elif not isinstance(error, BrokenExecutor):
            self._leases.deliver([(trial, raised(error))])
        elif place is self._given:
            self._leases.release([trial], lost=not self._replaceable)
        else:
            self._leases.deliver([(trial, Result(None, Failure.CRASH, "its process died without a result"))])
        self._free.append(self._replaced(place, error) if isinstance(error, BrokenExecutor) else place)

    @property
    def _replaceable(self) -> bool:
        return type(self._given) is ProcessPoolExecutor

    def _replaced(self, broken: Executor, error: BaseException) -> Executor:
        if not self._replaceable:
            raise ZonatError(
                f"the executor broke ({error}). The results so far are stored: call optimize again with a new one"
            ) from error
        broken.shutdown()
        given: Any = self._given
        alike = given._mp_context, given._initializer, given._initargs
        for _ in range(STARTS):
            pool = ProcessPoolExecutor(1, *alike, max_tasks_per_child=given._max_tasks_per_child)
            if not pool.submit(int).exception():
                return pool
            pool.shutdown()
        raise ZonatError("the executor's processes die as they start. The results so far are stored") from error

    def _abandon(self) -> None:
        """Keep the results that are in, and leave the user's executor open."""
        for future in self._running:
            future.cancel()
        for place in {*self._free, *(place for _, place in self._running.values())} - {self._given}:
            place.shutdown(wait=not self._running)
        for future, (trial, _) in self._running.items():
            if future.done() and not future.cancelled() and future.exception() is None:
                self._leases.deliver([(trial, returned(future.result(), self._needed))])

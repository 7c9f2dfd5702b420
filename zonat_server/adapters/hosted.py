"""A study run by another tool, which asks for a point when it likes and stops when it likes."""

import dataclasses
import logging
import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from zonat_client import Best, EarlierResult, Failure, InvalidInputError, NoAnswerError, Study, Trial, connect, limits
from zonat_client.adapters.results import returned
from zonat_client.client import Client
from zonat_client.conditions import typed_params
from zonat_client.errors import ConflictError, NotFoundError
from zonat_client.farm.leases import Leases, unique_name
from zonat_client.objectives.base import Result
from zonat_client.parameters import Params, plain
from zonat_client.parsing import quoted
from zonat_client.records import Role, StudyState, TrialState
from zonat_client.spec import RESERVED_NAMES, StudySpec, check_name
from zonat_client.terms import VALUE, Problem
from zonat_server.adapters.dimensions import Dimension
from zonat_server.local import open_local
from zonat_server.optimizers.base import LARGEST_SEED

RESTORED_LEASE = 3600.0  # for trials that were out when the host saved its state, and that it will run again
SLIGHT_OVERRUN = 1.1  # up to this many times its evaluations, a confirmed answer beats the model's newer estimate
PAUSE = 0.5  # seconds between looks at a study that is paused

Reported = float | Mapping[str, Any] | None  # of a run, in the host's names; None if it failed
Complete = Callable[[dict[str, Any]], dict[str, Any]]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """What every adapter takes by keyword. The study lives in memory unless `db` or `server` is given."""

    method: str = "auto"
    options: Mapping[str, Any] | None = None
    seed: int | None = None
    name: str | None = None
    db: str | os.PathLike[str] | None = None
    server: str | None = None
    resume: bool = False  # go on with a study that has results: an adapter cannot see whether they are of its objective

    def __post_init__(self) -> None:
        if self.db and self.server:
            raise InvalidInputError("give db or server, not both")

    @property
    def in_memory(self) -> bool:
        return not (self.db or self.server)

    def client(self) -> Client:
        return connect(self.server) if self.server else open_local(self.db)


class Point(NamedTuple):
    values: dict[str, Any]  # in the host's names and terms
    seed: int
    trial: Trial | None = None  # None if the study did not plan it

    @property
    def confirms(self) -> bool:
        return bool(self.trial and self.trial.role in (Role.RUNOFF, Role.CONFIRM, Role.CONFIRM_START, Role.COMPARE))


class Answers(NamedTuple):
    best: Best
    front: list[Best]


def free_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def check_objectives(count: int) -> None:
    if not 1 <= count <= limits.GOALS:
        raise InvalidInputError(f"zonat tunes 1 to {limits.GOALS} objectives, not {count}; make the others constraints")


def _renamed(objectives: list[str], parameters: Collection[str], constrained: bool) -> dict[str, str]:
    """The study's names for outputs, where they are not the host's."""
    first, *others = objectives
    if not others and first != VALUE and (first in parameters or not constrained):
        return {first: VALUE, VALUE: free_name(VALUE, (VALUE, first))}
    renamed: dict[str, str] = {}
    for name in objectives:
        if name in parameters or "`" in name:
            renamed[name] = free_name(name.replace("`", "'"), {*parameters, *objectives, *renamed.values()})
    return renamed


def _goal(output: str, maximize: bool) -> str:
    direction = "maximize" if maximize else "minimize"
    return direction if output == VALUE else f"{direction} {quoted(output)}"


class HostedStudy:
    """Points are known by the host's own keys. Threads may share it, and it can be pickled.

    `objectives` says, by the host's name for each output to tune, whether to maximize it. The study calls a single one
    `value`, unless constraints may name it.
    """

    def __init__(
        self,
        dimensions: Mapping[str, Dimension],
        budget: int,
        objectives: Mapping[str, bool],
        settings: Settings,
        constraints: Sequence[str] = (),
    ) -> None:
        self._dimensions, self._settings, self._round = dict(dimensions), settings, budget
        self._names: dict[str, str] = {}
        for name in dimensions:
            taken = {*RESERVED_NAMES, *dimensions, *self._names.values()} if name in RESERVED_NAMES else ()
            self._names[name] = free_name(name, taken)
        self._renamed = _renamed(list(objectives), self._names.values(), bool(constraints))
        goals = [_goal(self._renamed.get(name, name), maximize) for name, maximize in objectives.items()]
        self._spec = self._stated(goals, constraints)
        self.out: dict[Hashable, Point] = {}
        self._confirmed: Answers | None = None
        self._owed = 0  # trials outside the plan that come off the next raise of the budget
        self._spent_before = 0  # by the studies in memory that this one was unpickled from
        self._seeds = random.Random(settings.seed)
        self._lock = threading.RLock()
        self._opened: tuple[Study, Leases] | None = None

    def _stated(self, goals: list[str], constraints: Sequence[str]) -> StudySpec:
        def spec() -> StudySpec:
            return StudySpec(
                name=self._settings.name or "study",
                parameters={self._names[name]: each.parameter for name, each in self._dimensions.items()},
                budget=self._round,
                goal=goals,
                constraints=constraints,
                method=self._settings.method,
                options=self._settings.options or {},
                seed=self._settings.seed,
            )

        problem = spec().problem
        named = {element.name for each in (*problem.rules, *problem.limits) for element in each.excess.elements}
        for name in (name for name, ours in self._names.items() if ours in named):
            try:
                self._dimensions[name] = self._dimensions[name].literal()
            except InvalidInputError as error:
                raise InvalidInputError(f"constraints: {name}: {error}") from None
        return spec()

    def _open(self) -> tuple[Study, Leases]:
        """On first use, as the host may fork before then, and neither a connection nor a thread survives that."""
        with self._lock:
            if not self._opened:
                study = self._settings.client().register(self._spec)
                self._opened = study, Leases(study, unique_name()).__enter__()
                # A host has no occasion to close its sampler. At exit, the leases run out by themselves.
                weakref.finalize(self, self._opened[1].__exit__, None).atexit = False
            return self._opened

    def refuse_earlier_results(self) -> None:
        """Before the first change, and not on reading: the host may have run a copy of this in another process."""
        with self._lock:
            if not (self._settings.resume or self._settings.in_memory):
                with self._settings.client() as client, suppress(NotFoundError):
                    if (status := client.study(self._spec.name).status()).evaluations or status.imported:
                        raise ConflictError(
                            f"study {status.name!r} already holds results, and an adapter cannot tell whether the "
                            "objective has changed. Pass resume=True to go on with it, or a new name to start afresh."
                        )
                self.allow_resuming()

    def allow_resuming(self) -> None:
        """The stored study is this one's own, and so also that of a copy that is pickled from now on."""
        self._settings = dataclasses.replace(self._settings, resume=True)

    @property
    def study(self) -> Study:
        return self._open()[0]

    @property
    def problem(self) -> Problem:
        return self._spec.problem

    @property
    def _leases(self) -> Leases:
        return self._open()[1]

    def _to_host(self, params: Params) -> dict[str, Any]:
        return {name: self._dimensions[name].to_host(params[ours]) for name, ours in self._names.items()}

    def _from_host(self, values: Mapping[str, Any]) -> Params:
        given = {ours: self._dimensions[n].from_host(values[n]) for n, ours in self._names.items() if n in values}
        return typed_params(self._spec.parameters, given)

    def _result(self, reported: Reported, why: str) -> Result:
        """A host's results hold texts and arrays too. Those fail the run only where a term needs a number."""
        if not isinstance(reported, Mapping):
            return Result(None, Failure.ERROR, why) if reported is None else returned(reported, ())
        given = {self._renamed.get(name, name): plain(value) for name, value in reported.items()}
        outputs = {name: given[name] for name in self.problem.outputs if name in given}
        for name, value in given.items():
            if isinstance(value, int | float) and len(outputs) < limits.OUTPUTS:
                with suppress(InvalidInputError):  # a name that no output can have
                    outputs[check_name(str(name))] = value
        return returned(outputs, self.problem.outputs)

    def fits(self, values: Mapping[str, Any]) -> bool:
        try:
            self._from_host(values)
        except InvalidInputError:
            return False
        return True

    def ask(self, key: Hashable, at_once: bool = False) -> Point | None:
        """None while the study waits for results, and once it is finished."""
        with self._lock:
            self.refuse_earlier_results()
            if trials := self._leases.ask(1, at_once):
                self.out[key] = Point(self._to_host(trials[0].params), trials[0].seed, trials[0])
                return self.out[key]
            if trials.finished and (status := self.study.status()).state == StudyState.STOPPED:
                raise NoAnswerError(f"zonat stopped: {status.reason}")
            return None

    def demand(self, key: Hashable) -> Point:
        """For a host that can neither wait nor be stopped.

        Past the budget, the search goes on with as much again. While the study waits, the recommendation is run.
        Only a pause holds the host up.
        """
        while not (point := self._demanded(key)):
            time.sleep(PAUSE)
        return point

    def _demanded(self, key: Hashable) -> Point | None:
        with self._lock:
            point = self.ask(key) or self.ask(key, at_once=True)
            if not point and (status := self.study.status()).state == StudyState.PAUSED:
                return None
            if not point and status.finished:
                more, self._owed = max(1, self._round - self._owed), 0
                logger.info("the budget of %d is spent, so it is raised by %d", status.budget, more)
                self._confirmed = self._answers()
                self.study.set_budget(status.budget + more)
                point = self.ask(key)
            if not point:
                try:
                    params = self.study.best().params
                except NoAnswerError:  # the first point, as the host's own start may break a rule
                    params = next(trial.params for trial in self.study.trials() if trial.role != Role.IMPORTED)
                point = self.out[key] = Point(self._to_host(params), self._seeds.randint(1, LARGEST_SEED))
            return point

    def tell(self, key: Hashable, reported: Reported, why: str = "") -> None:
        """The result of a point that was asked for. With no value it failed, for the reason given."""
        with self._lock:
            if not (point := self.out.pop(key)).trial:
                self.add([(point.values, reported, point.seed)], why)
                self.charge()
            else:
                self._leases.deliver([(point.trial, self._result(reported, why))])

    def give_back(self, key: Hashable) -> None:
        """A point that the host did not run as it was given."""
        with self._lock:
            if (point := self.out.pop(key, None)) and point.trial:
                self._leases.release([point.trial], lost=False)

    def add(self, runs: Iterable[tuple[Mapping[str, Any], Reported, int]], why: str = "") -> None:
        """Runs that the study did not plan: values, result and seed. Those outside its space are passed over."""
        earlier = []
        for values, reported, seed in runs:
            if self.fits(values):
                value, failure, message, *_ = self._result(reported, why)
                failure = failure if value is None else None  # the study says what is wrong with a value
                earlier.append(EarlierResult(self._from_host(values), value, seed, failure, message))
        if earlier:
            self.refuse_earlier_results()
            self.study.add_many(earlier)

    def charge(self) -> None:
        """The host spent one of its trials outside the plan. With one less, the study still ends when the host does."""
        with self._lock:
            with suppress(InvalidInputError):  # all of the budget has been handed out
                self.study.set_budget(self.study.status().budget - 1)
            self._owed += self.study.status().finished

    def _answers(self) -> Answers:
        found, earlier = [self.study.best()], self._confirmed
        found += self.study.front() if len(self._spec.goals) > 1 else found
        best, *front = (dataclasses.replace(each, evaluations=each.evaluations + self._spent_before) for each in found)
        if earlier and not best.confirmed and best.evaluations <= SLIGHT_OVERRUN * earlier.best.evaluations:
            return earlier
        return Answers(best, front)

    def best(self, complete: Complete) -> Best:
        """In the host's names and terms. `complete` makes a whole setting of the values that the study tunes."""
        return self._translated(self._answers().best, complete)

    def front(self, complete: Complete) -> list[Best]:
        return [self._translated(best, complete) for best in self._answers().front]

    def _translated(self, best: Best, complete: Complete) -> Best:
        def placed(record: Any) -> Any:
            return dataclasses.replace(record, params=complete(self._to_host(record.params)))

        outputs = {ours: name for name, ours in self._renamed.items()}
        names = {ours: name for name, ours in self._names.items()}  # a vector's elements need no translation
        ranges = {
            names.get(ours, ours): tuple(map(self._dimensions[names[ours]].to_host, each)) if ours in names else each
            for ours, each in best.ranges.items()
        }
        return dataclasses.replace(
            placed(best),
            outputs={outputs.get(name, name): estimate for name, estimate in best.outputs.items()},
            alternatives=tuple(map(placed, best.alternatives)),
            comparisons={name: placed(each) for name, each in best.comparisons.items()},
            ranges=ranges,
            held_back=tuple(names.get(ours, ours) for ours in best.held_back),
        )

    def __getstate__(self) -> dict[str, Any]:
        """A store in memory cannot be copied, so its results will start a new study with the rest of the budget."""
        with self._lock:
            state: dict[str, Any] = vars(self) | {"out": dict(self.out), "_opened": None, "_lock": None, "results": []}
            if not (self._opened and self._settings.in_memory):
                return state
            status = self.study.status()
            rest = status.budget - status.evaluations or self._round
            seed = (status.spec.seed or 0) + status.evaluations
            ended = (t for t in self.study.trials() if t.state in (TrialState.SUCCEEDED, TrialState.FAILED))
            return state | {
                "results": [EarlierResult(t.params, t.outputs or None, t.seed, t.failure, t.message) for t in ended],
                "out": {key: point._replace(trial=None) for key, point in self.out.items()},
                "_spec": self._spec.model_copy(update={"budget": rest, "seed": seed}),
                "_spent_before": self._spent_before + status.evaluations,
                "_confirmed": self._answers() if status.state == StudyState.FINISHED else self._confirmed,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        results = state.pop("results")
        vars(self).update(state, _lock=threading.RLock())
        if results:
            self.study.add_many(results)
        if trials := [point.trial for point in self.out.values() if point.trial]:
            self.study.renew(trials, RESTORED_LEASE)

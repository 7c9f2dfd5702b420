"""A study's method, kept in step with its result log."""

import dataclasses
import logging
import threading
import time
import traceback
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from zonat_client.errors import InvalidInputError
from zonat_client.parameters import Choice
from zonat_client.records import Role
from zonat_client.spec import StudySpec
from zonat_server.arrays import Array
from zonat_server.optimizers import registry
from zonat_server.optimizers.base import OUTSIDE, Optimizer, Recommendation, Results, UnsuitableError
from zonat_server.optimizers.checkpoint import dump_state, load_state
from zonat_server.store.database import Database
from zonat_server.store.rows import LogEntry, Placement, StudyRow, TrialRow, outputs_of
from zonat_server.study.blas import single_threaded
from zonat_server.study.budget import reserve
from zonat_server.study.parts import Parts
from zonat_server.study.space import Space, pack, unpack

PROPOSALS, UPDATES, CONFIRMATION, ENQUEUED = range(4)  # independent random streams
OUTSIDE_ROLES = {Role.IMPORTED.value, Role.ENQUEUED.value}
PAGE = 2000
CHECKPOINT_EVERY = 500  # results, or more where that keeps checkpoints below the bytes a result given here
CHECKPOINT_BYTES_PER_RESULT = 50_000
CHECKPOINT_WORTH = 0.25  # seconds of learning; less is not worth saving

logger = logging.getLogger(__name__)


def _as_entry(check: TrialRow) -> LogEntry:
    """The method did not propose it, so it counts as imported."""
    figures = check.value, check.point, b"", check.outputs, check.excesses, check.scenario
    return LogEntry(0, 0, False, check.grp, Role.IMPORTED, check.seed, *figures)


class Learner:
    """The state is a function of the log: updates fall at fixed positions in it, with random numbers seeded by the
    position. So it does not matter when, or in which process, the log is read, and a checkpoint only saves time.

    An update that raises leaves the state as it was. Its results join a backlog, which is offered again with the 1st,
    2nd, 4th, 8th... update after it, so a method that always raises costs linear time. New results are tried without
    the backlog too, so one that cannot be learnt holds up no later ones.
    """

    def __init__(self, spec: StudySpec) -> None:
        self.spec, self.space = spec, Space(spec.parameters, spec.problem)
        self.parts, self.domain = Parts(spec), self.space.domain  # the method's, which may hold the scenario too
        if not self.parts.plain:
            scenario = {"scenario": Choice(range(len(spec.scenarios)))} if len(spec.scenarios) > 1 else {}
            space = Space(spec.parameters | scenario, spec.problem) if scenario else self.space
            self.domain = dataclasses.replace(space.domain, terms=self.parts.terms)
        self.origin: Array | None = None  # where the search begins, if not at the start
        self.sign = -1.0 if spec.problem.maximize else 1.0
        self.turn = threading.Lock()  # held to use the state
        self._built: tuple[int, Optimizer[Any]] | None = None
        self._state: Any = None
        self._position = 0  # the state has learnt from the log up to here
        self._unlearnt: list[LogEntry] = []
        self._backlog: list[LogEntry] = []
        self._backlog_age = 0  # updates since it began
        self._reported: set[object] = set()  # errors of fits, by their type and place
        self._saved, self._save_every = 0, CHECKPOINT_EVERY
        self._unsaved_seconds = 0.0

    def method(self, budget: int) -> Optimizer[Any]:
        if not self._built or self._built[0] != budget:
            if not self.space.domain.size:
                raise InvalidInputError("parameters: all are fixed, so there is nothing to tune")
            domain = self.domain
            if self.origin is not None:
                domain = dataclasses.replace(domain, start=np.r_[self.origin, domain.start[len(self.origin) :]])
            try:
                built = registry.build(self.spec.method, self.spec.options, domain, budget - reserve(self, budget))
            except UnsuitableError as error:
                raise InvalidInputError(str(error)) from None
            self._built = budget, built
        return self._built[1]

    def random(self, stream: int, number: int) -> np.random.Generator:
        return np.random.default_rng([stream, number, self.spec.seed or 0])

    @contextmanager
    def caught_up(self, database: Database, study: StudyRow, everything: bool = False) -> Iterator[Any]:
        """The state after every update that is due, for use in the block. The caller holds `turn`.

        With `everything`, a copy that has also learnt from the results that do not yet make an update, and the
        backlog.
        """
        method = self.method(study.budget)  # first, so that the BLAS that it loads is limited too
        with single_threaded():
            if not self._position:  # the first state depends on the budget, which may change until a result is in
                self._restore(database, study)
            began = time.perf_counter()
            self._catch_up(database, study)
            self._unsaved_seconds += time.perf_counter() - began
            yield self._updated(method, self._unlearnt, self._backlog)[0] if everything else self._state

    def recommendation(self, database: Database, study: StudyRow, checks: Sequence[TrialRow] = ()) -> Recommendation:
        """From all results of the search so far, and from these later `checks`. The caller holds `turn`."""
        with self.caught_up(database, study, everything=True) as state:
            method = self.method(study.budget)
            if entries := [_as_entry(check) for check in checks]:
                state = self.fitted(method, state, self.results(entries), study.logged + len(checks)) or state
            found = method.recommend(state)
        return dataclasses.replace(found, point=self.space.domain.snap(found.point))

    def _updated(self, method: Optimizer[Any], new: list[LogEntry], backlog: list[LogEntry]) -> tuple[Any, int]:
        """The next state, and how many results it has learnt: all, the new ones, or none."""
        for entries in filter(None, (backlog + new, new) if backlog else (new,)):
            if (state := self.fitted(method, self._state, self.results(entries), entries[-1].position)) is not None:
                return state, len(entries)
        return self._state, 0

    def fitted(self, method: Optimizer[Any], state: Any, results: Results, position: int) -> Any:
        """The updated state, or None if the fit raises."""
        try:
            return method.update(state, results, self.random(UPDATES, position))
        except Exception as error:
            frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
            if (cause := (type(error), frame.f_code, line)) not in self._reported:
                self._reported.add(cause)
                news = "study %r: the fit after result %d failed, so the last good one serves"
                logger.exception(news, self.spec.name, position)
            return None

    def _learn(self, method: Optimizer[Any], new: list[LogEntry]) -> None:
        age = self._backlog_age + 1 if self._backlog else 0
        state, learnt = self._updated(method, new, self._backlog if age.bit_count() == 1 else [])
        if not learnt:
            self._backlog += new
        elif learnt > len(new):
            self._backlog = []
        self._state, self._position, self._unlearnt, self._backlog_age = state, new[-1].position, [], age

    def _restore(self, database: Database, study: StudyRow) -> None:
        with database.read() as tables:
            checkpoint, first = tables.checkpoint(study.id), tables.log(study.id, 0, 1)
        if checkpoint:
            try:
                self._state, self._position, self._saved = load_state(checkpoint[1]), checkpoint[0], checkpoint[0]
                self._unlearnt = []
                return
            except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
                logger.warning(
                    "study %r: learning again from its results, as its checkpoint is unusable: %s", study.name, error
                )
        self._state = self.method(first[0].budget if first else study.budget).start()

    def _catch_up(self, database: Database, study: StudyRow) -> None:
        entries = self._unlearnt[:-1]  # the last is read again, as an ask may since have made it force an update
        own = sum(entry.role != Role.IMPORTED for entry in entries)
        for entry in self._entries(database, study, self._position + len(entries)):
            entries.append(entry)
            own += entry.role != Role.IMPORTED
            method = self.method(entry.budget)
            if entry.forces_update or own >= max(1, method.due(self._state)):
                self._learn(method, entries)
                entries, own = [], 0
        self._unlearnt = entries

    @staticmethod
    def _entries(database: Database, study: StudyRow, known: int) -> Iterator[LogEntry]:
        for after in range(known, study.logged, PAGE):
            with database.read() as tables:
                page = tables.log(study.id, after, min(after + PAGE, study.logged))
            yield from page

    def results(self, entries: Sequence[LogEntry]) -> Results:
        _, _, _, groups, roles, seeds, values, _, memos, _, excesses, _ = zip(*entries, strict=True)
        failed = np.full(count := self.space.domain.limits, np.nan, "<f8").tobytes()
        outside = [role in OUTSIDE_ROLES for role in roles]
        return Results(
            points=self.points(entries),
            values=self.sign * np.array(values, float),
            seeds=np.array(seeds, np.int64),
            groups=np.where(outside, OUTSIDE, groups),
            roles=roles,
            memos=tuple(np.frombuffer(memo, "<f8") for memo in memos),
            excesses=unpack([each or failed for each in excesses], count),
            numbers=None if self.parts.plain else self.numbers(entries),
        )

    def points(self, runs: Sequence[LogEntry | TrialRow | Placement]) -> Array:
        points = unpack([run.point for run in runs], self.space.domain.size)
        return np.c_[points, [run.scenario for run in runs]] if self.parts.terms.scenarios > 1 else points

    def numbers(self, runs: Sequence[LogEntry | TrialRow]) -> Array:
        """A column for each part of the terms. NaN where a run failed."""
        space, table = self.space, np.full((len(runs), len(self.parts.terms.parts)), np.nan)
        rows = pack(space.to_rows(unpack([run.point for run in runs], space.domain.size)))
        for at, (run, row) in enumerate(zip(runs, rows, strict=True)):
            if run.value is not None:
                params = space.to_params(row) if self.spec.problem.reads_parameters else {}
                table[at] = self.parts.numbers(params, outputs_of(run))
        return table

    @property
    def unlearnt(self) -> list[LogEntry]:
        return self._unlearnt

    def save_checkpoint(self, database: Database, study: StudyRow, now_if_behind: bool) -> None:
        behind = self._position - self._saved
        due = behind >= self._save_every and self._unsaved_seconds >= CHECKPOINT_WORTH
        # A checkpoint has no backlog in it.
        if database.path and not self._backlog and (due or (behind and now_if_behind)):
            data = dump_state(self._state)
            with database.write() as tables:
                if (current := tables.study(study.name)) and current.id == study.id:
                    tables.save_checkpoint(study.id, self._position, data)
            self._saved, self._unsaved_seconds = self._position, 0.0
            self._save_every = max(CHECKPOINT_EVERY, len(data) // CHECKPOINT_BYTES_PER_RESULT)

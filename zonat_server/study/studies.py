"""All the studies of one database: the transport that a client, near or far, ends at."""

import json
import logging
import math
import secrets
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from zonat_client import limits
from zonat_client.errors import ConflictError, InvalidInputError, NotFoundError, brief
from zonat_client.parameters import Params
from zonat_client.records import (
    Attempt,
    Best,
    Distribution,
    EarlierResult,
    Outcome,
    Status,
    Steering,
    Trial,
    Trials,
)
from zonat_client.spec import StudySpec
from zonat_client.transport import StudyRef
from zonat_server.optimizers.registry import chosen_options
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow
from zonat_server.store.tables import Tables
from zonat_server.study import (
    comparing,
    correcting,
    deadline,
    distribution,
    front,
    imports,
    inheriting,
    kept_files,
    planning,
    resuming,
    steering,
    views,
)
from zonat_server.study.answer import answer
from zonat_server.study.budget import reserve_is_due, search_end
from zonat_server.study.confirmation import wanted_runs
from zonat_server.study.insight import with_insight
from zonat_server.study.issuing import Ask, Issuer
from zonat_server.study.learner import Learner
from zonat_server.study.ledger import Ledger, Receipts
from zonat_server.study.measuring import Gauge
from zonat_server.study.parts import check_budget

RESTART_GRACE = 60.0
STUDIES_A_PAGE = 100

logger = logging.getLogger(__name__)


def _check_size(field: str, size: int, most: int, least: int = 0) -> None:
    if not least <= size <= most:
        raise InvalidInputError(f"{field} must be from {least} to {most}, not {size}")


def _check_lease(lease: float | None) -> None:
    if lease is not None and not 0 < lease <= limits.LEASE_SECONDS:
        raise InvalidInputError(f"lease must be above 0 and at most {limits.LEASE_SECONDS:.0f} seconds, not {lease}")


def _check_ask(ask: Ask) -> None:
    _check_size("count", ask.count, limits.BATCH, 1)
    _check_size("the length of worker", len(ask.worker), limits.NAME_LENGTH)
    _check_size("the length of request_id", len(ask.request_id), limits.NAME_LENGTH)
    _check_lease(ask.lease)


class Studies:
    """All that a study is lies in the database, and each call is one transaction. Fits run outside transactions,
    so they hold up only the calls that need that study's model: ask, best and distribution.
    """

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self.database, self._clock = database, clock
        self._learners: dict[tuple[int, str], Learner] = {}  # an id alone is used again after a rollback

    def _find(self, tables: Tables, ref: StudyRef) -> tuple[StudyRow, Learner]:
        study = tables.study(ref.name)
        if not study:
            raise NotFoundError(f"there is no study named {brief(ref.name)}")
        if ref.uid and ref.uid != study.uid:
            raise ConflictError(f"study {ref.name!r} was replaced, or its objective was, since this client opened it")
        if not (learner := self._learners.get((study.id, study.uid))):
            spec = StudySpec(name=study.name, budget=study.budget, **json.loads(tables.problem(study.id)))
            learner = Learner(spec)
            if spec.start_from:
                learner.origin = inheriting.origin(tables, study, learner)
            self._learners[study.id, study.uid] = learner
        study.search_end = study.search_end or search_end(learner, study)
        return study, learner

    def _read(self, ref: StudyRef) -> tuple[StudyRow, Learner]:
        with self.database.read() as tables:
            return self._find(tables, ref)

    @contextmanager
    def _change(self, ref: StudyRef) -> Iterator[tuple[Ledger, Learner]]:
        with self.database.write() as tables:
            study, learner = self._find(tables, ref)
            before = study.copy()
            yield Ledger(tables, study, self._clock()), learner
            tables.update_study(study, before)
        if (study.id, study.uid) != (before.id, before.uid):
            self._learners.pop((before.id, before.uid), None)
        if (state := views.state(study)) != views.state(before):
            logger.info("study %r: %s after %d evaluations", study.name, state, study.succeeded + study.failed)
            if views.finished(study) and self.database.path:
                self._learners.pop((study.id, study.uid), None)  # its state may be large, and the checkpoint has it

    def restart_leases(self, lost: float = math.inf) -> None:
        """Nobody could renew in the `lost` seconds, so each holder gets time to come back. Not a whole long lease:
        every restart would then put off the end of a study that waits for an abandoned trial by another day.
        """
        with self.database.write() as tables:
            tables.restart_leases(self._clock(), RESTART_GRACE, lost)

    def create_study(self, spec: StudySpec, same_objective: bool) -> Status:
        offered = Learner(spec)
        with self.database.read() as tables:
            exists = tables.study(spec.name)
        if not exists:
            self._insert(offered, same_objective)
        with self._change(StudyRef(spec.name)) as (ledger, learner):
            if resuming.resume(ledger, learner, offered, same_objective):
                learner = correcting.correct(ledger, spec)
                logger.info("study %r: its goal and constraints were corrected", spec.name)
            return views.status(ledger.tables, ledger.study, learner, ledger.now)

    def _insert(self, learner: Learner, same_objective: bool) -> None:
        """Whole or not at all, and not if another call has been quicker."""
        spec = learner.spec
        check_budget(spec)
        if (spec.confirm or 0) >= spec.budget:
            raise InvalidInputError(f"confirm: {spec.confirm} runs leave none of a budget of {spec.budget} to search")
        learner.method(spec.budget)
        problem = spec.model_dump(exclude={"name", "budget", "objective"})
        problem["seed"] = secrets.randbelow(2**31) if spec.seed is None else spec.seed
        problem["options"] = chosen_options(spec.method, spec.options, learner.space.domain)
        legacy = None
        if spec.start_from:
            if spec.start_from == spec.name:
                raise InvalidInputError(f"start_from: the new study needs another name than {brief(spec.name)}")
            earlier = self._read(StudyRef(spec.start_from))
            legacy = inheriting.legacy(self.database, *earlier, learner, same_objective, self._clock())
        with self.database.write() as tables:
            if tables.study(spec.name):
                return
            study = StudyRow(0, spec.name, uuid.uuid4().hex, self._clock(), spec.budget, granted=spec.budget)
            study.search_end = search_end(learner, study)
            tables.insert_study(study, json.dumps(problem), spec.objective)
            tables.offer_budget(study.id, spec.budget)
            if legacy:
                inheriting.inherit(ledger := Ledger(tables, study.copy(), study.created_at), legacy)
                tables.update_study(ledger.study, study)
        logger.info("study %r: created with a budget of %d", spec.name, spec.budget)

    def get_study(self, study: StudyRef) -> Status:
        with self.database.read() as tables:
            return views.status(tables, *self._find(tables, study), self._clock())

    def spec_of(self, study: StudyRef) -> StudySpec:
        return self._read(study)[1].spec

    def list_studies(self, after: str) -> list[Status]:
        with self.database.read() as tables:
            found = (self._find(tables, StudyRef(row.name)) for row in tables.studies(after, STUDIES_A_PAGE))
            return [views.status(tables, study, learner, self._clock()) for study, learner in found]

    def delete_study(self, study: StudyRef, allow_missing: bool) -> None:
        with self.database.write() as tables:
            if allow_missing and not tables.study(study.name):
                return
            row, _ = self._find(tables, study)
            tables.delete_study(row.id)
            self._learners.pop((row.id, row.uid), None)
        logger.info("study %r: deleted", study.name)

    def set_budget(self, study: StudyRef, budget: int) -> Status:
        _check_size("budget", budget, limits.BUDGET, 1)
        return self._steered(study, lambda ledger, learner: steering.set_budget(ledger, learner, budget))

    def steer(self, study: StudyRef, action: Steering) -> Status:
        return self._steered(study, lambda ledger, learner: steering.steer(ledger, learner, action))

    def set_deadline(self, study: StudyRef, until: float | None) -> Status:
        return self._steered(study, lambda ledger, learner: steering.set_deadline(ledger, learner, until))

    def _steered(self, study: StudyRef, change: Callable[[Ledger, Learner], None]) -> Status:
        with self._change(study) as (ledger, learner):
            change(ledger, learner)
            return views.status(ledger.tables, ledger.study, learner, ledger.now)

    def compare(self, study: StudyRef, settings: Mapping[str, Params], runs: int, request_id: str) -> Status:
        request = comparing.request(self._read(study)[1], settings, runs)
        self._once(study, "compare", request_id, lambda ledger: comparing.record(ledger, request))
        return self.get_study(study)

    def ask(self, study: StudyRef, count: int, lease: float | None, worker: str, request_id: str) -> Trials:
        _check_ask(ask := Ask(count, lease, worker, request_id))
        plan: planning.Plan | None = None
        while True:
            with self._change(study) as (ledger, learner):
                row, issuer = ledger.study, Issuer(ledger, learner, min(count, learner.space.largest_reply))
                if (trials := issuer.answer(ask, plan)) is not None:
                    return trials
            with learner.turn:
                if reserve_is_due(learner, row):
                    self._size_reserve(study, row, wanted_runs(self.database, learner, row))
                    plan = None
                else:
                    plan = planning.plan(self.database, learner, row, issuer.lacking)

    def ask_without_fit(self, study: StudyRef, asks: Sequence[Ask]) -> list[Trials]:
        """The answers to the first asks, up to one that needs new trials."""
        for ask in asks:
            _check_ask(ask)
        with self._change(study) as (ledger, learner):
            issuer, answers = Issuer(ledger, learner, sum(ask.count for ask in asks)), []
            for ask in asks:
                if (trials := issuer.answer(ask)) is None:
                    break
                answers.append(trials)
            return answers

    def _size_reserve(self, study: StudyRef, basis: StudyRow, runs: int) -> None:
        with self._change(study) as (ledger, _):
            if (row := ledger.study).round == basis.round and not row.frozen:
                row.reserve, row.sized_with = runs, max(row.budget - row.planned, 1)

    def tell(self, study: StudyRef, outcomes: Sequence[Outcome]) -> Receipts:
        _check_size("the number of results", len(outcomes), limits.BATCH)
        with self._change(study) as (ledger, learner):
            row, before = ledger.study, ledger.study.copy() if ledger.study.until else None
            receipts = ledger.tell(outcomes, Gauge(learner))
            if before:
                deadline.keep_after_results(ledger, learner, before)
            if row.checking:
                inheriting.check(ledger)
            return receipts

    def renew(self, study: StudyRef, attempts: Sequence[Attempt], lease: float | None) -> list[bool]:
        _check_size("the number of leases", len(attempts), limits.BATCH)
        _check_lease(lease)
        with self._change(study) as (ledger, _):
            deadline.write_off(ledger)
            return ledger.renew(attempts, lease)

    def release(self, study: StudyRef, attempts: Sequence[Attempt], worker: str, lost: bool) -> None:
        _check_size("the number of leases", len(attempts), limits.BATCH)
        with self._change(study) as (ledger, _):
            ledger.release(attempts, worker, lost)

    def add(self, study: StudyRef, earlier: Sequence[EarlierResult], request_id: str) -> int:
        _check_size("the number of results", len(earlier), limits.IMPORT_ROWS)
        trials = imports.imported_trials(self._read(study)[1], earlier, self._clock())
        return self._once(study, "add", request_id, lambda ledger: imports.record(ledger, trials))

    def enqueue(self, study: StudyRef, points: Sequence[Params], request_id: str, repeat: bool = False) -> int:
        _check_size("the number of points", len(points), limits.BATCH)
        learner = self._read(study)[1]
        trials = imports.enqueued_trials(learner, points)
        return self._once(study, "enqueue", request_id, lambda book: imports.enqueue(book, learner, trials, repeat))

    def _once(self, study: StudyRef, call: str, request_id: str, change: Callable[[Ledger], int]) -> int:
        _check_size("the length of request_id", len(request_id), limits.NAME_LENGTH)
        with self._change(study) as (ledger, _):
            if request_id and (first := ledger.tables.reply(ledger.study.id, f"{call} {request_id}")):
                return first
            first = change(ledger)
            if request_id:
                ledger.tables.save_reply(ledger.study, f"{call} {request_id}", first)
            return first

    def keep_file(self, study: StudyRef, trial: int, name: str, data: bytes) -> None:
        with self._change(study) as (ledger, _):
            kept_files.keep(ledger.tables, ledger.study, trial, name, data)

    def list_files(self, study: StudyRef, trial: int) -> dict[str, int]:
        with self.database.read() as tables:
            return kept_files.sizes(tables, self._find(tables, study)[0], trial)

    def read_file(self, study: StudyRef, trial: int, name: str, offset: int) -> bytes:
        _check_size("offset", offset, limits.WHOLE_NUMBER)
        with self.database.read() as tables:
            return kept_files.page(tables, self._find(tables, study)[0], trial, name, offset)

    def best(self, study: StudyRef) -> Best:
        row, learner = self._read(study)
        found = (front.knee if len(learner.spec.goals) > 1 else answer)(self.database, learner, row)
        return with_insight(found, self.database, learner, row)

    def front(self, study: StudyRef) -> list[Best]:
        row, learner = self._read(study)
        return front.front(self.database, learner, row) if len(learner.spec.goals) > 1 else [self.best(study)]

    def distribution(self, study: StudyRef) -> Distribution:
        row, learner = self._read(study)
        return distribution.distribution(self.database, learner, row)

    def list_trials(self, study: StudyRef, after: int, count: int) -> list[Trial]:
        _check_size("count", count, limits.BATCH, 1)
        with self.database.read() as tables:
            row, learner = self._find(tables, study)
            page = tables.trial_page(row.id, after, min(count, learner.space.largest_reply))
        return [views.trial(trial, learner) for trial in page]

    def close(self) -> None:
        self.database.close()

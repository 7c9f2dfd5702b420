"""The rules by which a study's trials change state, inside one transaction."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from zonat_client.errors import ConflictError, InvalidInputError, NotFoundError, brief
from zonat_client.records import Attempt, Failure, Outcome, Outputs, Receipt, Role, TrialState
from zonat_client.terms import VALUE
from zonat_server.store.rows import (
    DUE_ENQUEUED,
    DUE_PROPOSED,
    DUE_REISSUE,
    Result,
    Standing,
    StudyRow,
    TrialRow,
    outputs_of,
)
from zonat_server.store.tables import Tables
from zonat_server.study.measuring import Gauge, lacks_an_output
from zonat_server.study.probation import reason_to_stop

ATTEMPTS = 3
NOBODY, WRITTEN_OFF = -1, -2  # in place of the attempt that was told

Row = TypeVar("Row", TrialRow, Standing)


class Receipts(list[Receipt]):
    def __init__(self) -> None:
        self.notes: dict[int, str] = {}  # by position: the messages of the results that lacked an output


def _difference(stored: Standing, offered: Result) -> tuple[str, str] | None:
    """Each side of the first way in which two results differ."""
    old, new = outputs_of(stored), outputs_of(offered)
    for name in sorted({*old, *new}):
        if old.get(name) != new.get(name) and repr(old.get(name)) != repr(new.get(name)):  # NaN repeats NaN
            return _shown(old, name), _shown(new, name)
    return None


def _shown(outputs: Outputs, name: str) -> str:
    if name not in outputs:
        return f"a result without {brief(name)}" if outputs else "a failure"
    return repr(outputs[name]) if name == VALUE else f"{name} = {outputs[name]!r}"


class Ledger:
    """The caller saves `study` when it is done."""

    def __init__(self, tables: Tables, study: StudyRow, now: float) -> None:
        self.tables, self.study, self.now = tables, study, now

    def add(self, trials: Sequence[TrialRow]) -> int:
        first = self.number(trials)
        self.tables.insert_trials(trials)
        return first

    def number(self, trials: Sequence[TrialRow]) -> int:
        """Count new trials, whose groups start from 0, as the study's. Returns the first id. The caller stores them."""
        study, first = self.study, self.study.last_trial + 1
        for number, trial in enumerate(trials, first):
            trial.study, trial.id, trial.grp = study.id, number, study.next_group + trial.grp
        study.last_trial += len(trials)
        study.next_group = max((trial.grp + 1 for trial in trials), default=study.next_group)
        self._charge([trial.role for trial in trials], 1)
        return first

    def _charge(self, roles: list[str], sign: int) -> None:
        compared = roles.count(Role.COMPARE)
        self.study.compare_planned += sign * compared
        self.study.planned += sign * (len(roles) - compared - roles.count(Role.IMPORTED))

    def issue(self, stored: Sequence[TrialRow], new: Sequence[TrialRow], lease: float, worker: str) -> None:
        running = TrialState.RUNNING.value
        self.study.reissued += sum(trial.attempt > 0 for trial in stored)
        for trial in (*stored, *new):
            trial.state, trial.attempt, trial.worker = running, trial.attempt + 1, worker
            trial.lease, trial.due, trial.issued_at = lease, self.now + lease, self.now
        if stored or new:
            self.study.active_at = self.now
        if stored:
            self.tables.lease_trials(self.study.id, [trial.id for trial in stored], self.now, lease, worker)

    def _find(self, attempts: Sequence[Attempt], read: Callable[[int, list[int]], dict[int, Row]]) -> list[Row]:
        found = read(self.study.id, [attempt.trial for attempt in attempts])
        for number, attempt in attempts:
            if number not in found or not found[number].attempt:
                raise NotFoundError(f"study {self.study.name!r} has issued no trial {number}")
            if not 0 <= attempt <= found[number].attempt:
                raise InvalidInputError(f"trial {number} has had no attempt {attempt}")
        return [found[attempt.trial] for attempt in attempts]

    def tell(self, outcomes: Sequence[Outcome], gauge: Gauge) -> Receipts:
        receipts, accepted = Receipts(), []
        trials = self._find([outcome.attempt for outcome in outcomes], self.tables.standings)
        rows = self.tables.trials_by_id(self.study.id, [t.id for t in trials]) if gauge.reads_parameters else None
        for trial, outcome in zip(trials, outcomes, strict=True):
            result = gauge.result(outcome, rows[trial.id].params if rows else b"")
            if result.failure and lacks_an_output(result):
                receipts.notes[len(receipts)] = result.message
            attempt = outcome.attempt.number or int(trial.attempt == 1)
            if trial.due is None and not self._reinstate(trial):
                receipts.append(self._answer_repeat(trial, attempt, result))
            else:
                self._close(trial, attempt, result)
                accepted.append(trial)
                receipts.append(Receipt.ACCEPTED)
        if accepted:
            self.study.active_at = self.now
        self._count(accepted)
        return receipts

    def _reinstate(self, trial: Standing) -> bool:
        """A run that missed the deadline still counts, if the user's budget has room for it."""
        study = self.study
        if trial.told_attempt != WRITTEN_OFF or study.budget >= study.granted:
            return False
        study.budget, study.planned = study.budget + 1, study.planned + 1
        return True

    @staticmethod
    def _answer_repeat(trial: Standing, attempt: int, result: Result) -> Receipt:
        told = trial.told_attempt
        if told in (NOBODY, WRITTEN_OFF) or (attempt and told and attempt != told):
            return Receipt.SUPERSEDED
        if not (difference := _difference(trial, result)):
            return Receipt.DUPLICATE
        if not (attempt and told):
            return Receipt.SUPERSEDED
        stored, offered = difference
        raise ConflictError(f"trial {trial.id} was told {stored} by the same attempt, so {offered} conflicts with it")

    @staticmethod
    def _close(trial: Standing, attempt: int, result: Result) -> None:
        trial.value, trial.failure, trial.message, trial.outputs, trial.excesses = result
        trial.due, trial.told_attempt = None, attempt

    def _count(self, closed: Sequence[Standing]) -> None:
        """Store results. Failures are kept out of the log until a success shows that the objective can work."""
        study, on_probation = self.study, not self.study.succeeded
        successes = sum(trial.value is not None for trial in closed)
        held_back = self._failures() if on_probation and successes else []
        self.tables.close_trials(study.id, closed, self.now)
        study.succeeded += successes
        study.failed += len(closed) - successes
        if study.succeeded:
            study.stopped = ""
            learnt: list[TrialRow | Standing] = [*held_back, *closed]
            self.tables.append_log(study, [trial.id for trial in learnt if trial.round is None])
        elif closed:
            self.stop_if_broken()

    def _failures(self) -> list[TrialRow]:
        return [trial for trial in self.tables.charged_trials(self.study.id) if trial.state == TrialState.FAILED]

    def stop_if_broken(self) -> None:
        self.study.stopped = self.study.stopped or reason_to_stop(self.tables, self.study)
        if self.study.stopped:
            self._begin_again(self._failures())

    def refund_all(self) -> None:
        """Before any success."""
        self._begin_again(self.tables.charged_trials(self.study.id))

    def forget_objective(self) -> None:
        """Refund its trials, and mark their outputs as nobody's, so that no corrected goal takes them up."""
        self.refund_all()
        self.tables.set_told_attempts(self.study.id, NOBODY)

    def _begin_again(self, charged: Sequence[TrialRow]) -> None:
        self.refund(charged)
        self.study.failed = 0
        self.withdraw()

    def refund(self, trials: Sequence[TrialRow], told: int = NOBODY) -> None:
        """Results still to come are superseded, unless the trials are only WRITTEN_OFF."""
        for trial in trials:
            trial.state = TrialState.REFUNDED
            if trial.due is not None:
                trial.due, trial.told_attempt = None, told
        self.tables.update_trials(trials)
        self._charge([trial.role for trial in trials], -1)

    def withdraw(self, count: int | None = None, enqueued_too: bool = False) -> None:
        """Forget the last `count` trials that were never issued, or all."""
        roles: list[str] = []
        for due in (DUE_PROPOSED, DUE_ENQUEUED)[: 1 + enqueued_too]:
            if count is None or count > len(roles):
                roles += self.tables.delete_queued(self.study.id, due, -1 if count is None else count - len(roles))
        self._charge(roles, -1)

    def renew(self, attempts: Sequence[Attempt], lease: float | None) -> list[bool]:
        """A lease that ran out is still its holder's, as long as nobody has asked since."""
        trials = self._find(attempts, self.tables.trials_by_id)
        held = [self._holds(attempt, trial) for attempt, trial in zip(attempts, trials, strict=True)]
        renewed = [trial for trial, is_held in zip(trials, held, strict=True) if is_held]
        for trial in renewed:
            trial.lease = lease or trial.lease
            trial.due = self.now + trial.lease
        self.tables.update_trials(renewed)
        return held

    @staticmethod
    def _holds(attempt: Attempt, trial: TrialRow) -> bool:
        return trial.state == TrialState.RUNNING and attempt.number in (0, trial.attempt)

    def release(self, attempts: Sequence[Attempt], worker: str, lost: bool) -> None:
        named = self._find(attempts, self.tables.trials_by_id)
        trials = [trial for attempt, trial in zip(attempts, named, strict=True) if self._holds(attempt, trial)]
        if worker:
            trials += [trial for trial in self.tables.leased_trials(self.study.id) if trial.worker == worker]
        self._take_back(list({trial.id: trial for trial in trials}.values()), lost)

    def expire_leases(self) -> None:
        if expired := self.tables.leased_trials(self.study.id, ending_by=self.now):
            self._take_back(expired, lost=True)

    def _take_back(self, trials: Sequence[TrialRow], lost: bool) -> None:
        for trial in trials:
            trial.state, trial.due, trial.lost = TrialState.WAITING, DUE_REISSUE, trial.lost + lost
        self.tables.update_trials(trials)
        given_up = self._find([Attempt(t.id) for t in trials if t.lost >= ATTEMPTS], self.tables.standings)
        for standing in given_up:
            message = f"{ATTEMPTS} attempts were lost without a result"
            self._close(standing, NOBODY, Result(None, Failure.LOST, message))
        self._count(given_up)

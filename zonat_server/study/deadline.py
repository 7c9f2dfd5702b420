"""Being done on time. The budget follows the runs that the time allows, so the method plans for those."""

import math

from zonat_client.records import Role
from zonat_server.store.rows import StudyRow
from zonat_server.study import pace
from zonat_server.study.allotting import allot, budget_to_confirm, end_search, workable
from zonat_server.study.budget import SLOW_SHARE, round_reserve, search_room
from zonat_server.study.learner import Learner
from zonat_server.study.ledger import WRITTEN_OFF, Ledger

RISK = 0.03  # that a run is still out at the deadline
MOST_IDLE = 0.12  # of the time, spent on waiting for the last runs; slower ones are written off
SLACK_SHARE, MOST_SLACK = 0.02, 60.0  # of the time, and in seconds: for the last calls and the answer
WAITS = 3  # for slow runs: before the confirmation, and between its stages
SPARE_FOR_A_ROUND = 0.4  # of the time
MOST_FOR_COMPARISONS = 0.5  # of the time; the rest of them run after the deadline


def keep(ledger: Ledger, learner: Learner) -> None:
    """Before trials are handed out."""
    study = ledger.study
    if study.until is not None and not study.stopped and (study.planned < study.budget or study.unfinished):
        if not study.paused and (ledger.now >= study.pace_due or search_room(study) <= 0):
            _fit_budget(ledger, learner)
        write_off(ledger)


def keep_after_results(ledger: Ledger, learner: Learner, before: StudyRow) -> None:
    """The first result sets the budget that the method starts with, and the last may leave time for more."""
    study = ledger.study
    first = not before.succeeded and study.succeeded
    if first or (before.unfinished and not study.unfinished and study.planned >= study.budget):
        _fit_budget(ledger, learner)
        ledger.tables.set_logged_budget(study, before.logged)
    write_off(ledger)


def _end(study: StudyRow) -> float:
    until = study.until or math.inf
    return until - min(SLACK_SHARE * max(until - study.until_set_at, 0), MOST_SLACK)


def _fit_budget(ledger: Ledger, learner: Learner) -> None:
    study, now, end = ledger.study, ledger.now, _end(ledger.study)
    latest = 2 * pace.LATEST + 4 * study.unfinished
    seen = pace.measure(ledger.tables.timings(study.id, study.last_trial - latest), now) if now < end else None
    if not seen:
        if now >= end and not study.frozen and study.planned < study.budget:
            end_search(ledger, learner)
        return
    whole = end - study.until_set_at
    waits = WAITS * seen.within(1 - SLOW_SHARE) * max(0, 1 - 1 / seen.busy)
    if owed := study.compare_runs - study.compare_planned:
        end -= min(owed / seen.rate + waits / WAITS, MOST_FOR_COMPARISONS * whole)
    last_issue = end - min(seen.within(1 - RISK / max(seen.busy, 1)), MOST_IDLE * whole)
    if not study.frozen:
        # With the last run of the confirmation itself, less is left to chance than with runs that fill spare time.
        _fit_search(ledger, learner, seen, min(last_issue, end - seen.within(0.9)) - waits - now)
    elif now >= last_issue:
        _cut_confirmation(ledger)
    elif study.planned >= study.budget < study.granted and not ledger.tables.count_ready(study.id):
        if last_issue - waits - now > SPARE_FOR_A_ROUND * whole:  # the search was ended on a false alarm
            allot(ledger, learner, min(study.planned + int(seen.rate * (last_issue - waits - now)), study.granted))
        planned, unfinished = ledger.tables.count_confirmation(study.id, study.round)
        if study.planned >= study.budget and unfinished <= SLOW_SHARE * planned:
            study.budget = min(study.budget + math.ceil(seen.rate * (last_issue - now) / 2), study.granted)


def _fit_search(ledger: Ledger, learner: Learner, seen: pace.Pace, seconds: float) -> None:
    """`seconds` are left in which to hand out the search's trials and the confirmation's."""
    study = ledger.study
    issued = study.planned - ledger.tables.count_ready(study.id)
    kept = budget_to_confirm(learner, study, max(issued, 1)) - issued
    runs = math.floor(min(seen.rate * seconds - seen.variation * math.sqrt(kept), study.granted))
    if runs <= kept:
        if study.planned < study.budget:
            end_search(ledger, learner)
        return
    budget = min(issued + runs, study.granted)
    if budget - round_reserve(learner, study, budget) < study.planned:  # what is queued may yet get its turn
        budget = budget_to_confirm(learner, study, study.planned)
    allot(ledger, learner, workable(learner, study, budget))
    study.pace_due = ledger.now + min((runs - kept) / seen.rate / 10, (ledger.now - study.until_set_at) / 4)


def _cut_confirmation(ledger: Ledger) -> None:
    """Hand out no more of it, once half is out."""
    study = ledger.study
    planned, _ = ledger.tables.count_confirmation(study.id, study.round)
    if any(trial.role == Role.COMPARE for trial in ledger.tables.ready_trials(study.id, 1)):
        return  # planned again, they would lose the seeds that they share with those that are out
    ready = ledger.tables.count_ready(study.id)
    if (ready or study.planned < study.budget) and 2 * (planned - ready) > planned + study.budget - study.planned + 1:
        ledger.withdraw()
        study.budget = study.planned


def write_off(ledger: Ledger) -> None:
    """At the deadline, stop waiting for trials if most of the confirmation is in, and the answer has run well."""
    study, tables = ledger.study, ledger.tables
    if study.until is None or ledger.now < _end(study) or not study.frozen or not study.unfinished:
        return
    planned, unfinished = tables.count_confirmation(study.id, study.round)
    if 2 * (planned - unfinished) <= planned + study.budget - study.planned:
        return
    own = [trial for trial in tables.confirmation_trials(study.id, study.round) if trial.role == Role.CONFIRM]
    in_time = own and (own[0].issued_at or math.inf) < study.until  # one that began late may as well be whole
    if in_time and any(trial.value is not None and trial.point == own[-1].point for trial in own):
        out = [*tables.ready_trials(study.id), *tables.leased_trials(study.id)]
        if any(trial.role != Role.COMPARE for trial in out):
            ledger.withdraw()
            ledger.refund([trial for trial in out if trial.attempt and trial.role != Role.COMPARE], WRITTEN_OFF)
            study.budget = study.planned

"""Rows of the store as the records that a client sees."""

from zonat_client import limits
from zonat_client.records import Failure, Status, StudyState, Trial, Trials, TrialState
from zonat_server.store.rows import StudyRow, TrialRow, outputs_of
from zonat_server.store.tables import Tables
from zonat_server.study.learner import Learner

_STATES = {state.value: state for state in TrialState}  # calling an enum is slow, and every trial passes through here


def state(study: StudyRow) -> StudyState:
    if study.stopped:
        return StudyState.STOPPED
    results = study.succeeded + study.failed
    if results >= study.budget + study.compare_runs:
        return StudyState.FINISHED
    if study.paused:
        return StudyState.PAUSED
    over = study.frozen or (study.succeeded and results - study.compare_planned >= study.search_end)
    return StudyState.CONFIRMING if over else StudyState.SEARCHING


def finished(study: StudyRow) -> bool:
    return state(study) in (StudyState.STOPPED, StudyState.FINISHED)


def status(tables: Tables, study: StudyRow, learner: Learner, now: float) -> Status:
    budget = min(study.granted + study.compare_runs, limits.BUDGET)
    inherited = tables.inheritance(study.id)["note"] if learner.spec.start_from else ""
    return Status(
        spec=learner.spec.model_copy(update={"budget": budget, "objective": tables.objective(study.id)}),
        uid=study.uid,
        state=state(study),
        succeeded=study.succeeded,
        failed=study.failed,
        running=tables.count_leases(study.id, now),
        reissued=study.reissued,
        imported=study.imported,
        created_at=study.created_at,
        reason=study.stopped,
        note=f"{learner.space.note} {inherited}".strip(),
        until=study.until,
        active_at=study.active_at,
        compare_runs=study.compare_runs,
    )


def trial(row: TrialRow, learner: Learner) -> Trial:
    return Trial(
        row.id,
        learner.space.to_params(row.params),
        row.seed,
        row.grp,
        str(row.role),
        _STATES[row.state],
        row.attempt,
        row.value,
        Failure(row.failure) if row.failure else None,
        row.message,
        row.lost,
        row.worker,
        row.issued_at,
        row.finished_at,
        outputs_of(row),
        scenarios[row.scenario] if (scenarios := learner.spec.scenarios) else None,
    )


def repeated(tables: Tables, study: StudyRow, learner: Learner, attempts: list[list[int]]) -> Trials:
    """The answer to an ask that was answered before: the same trials, as the same attempts."""
    rows = tables.trials_by_id(study.id, [number for number, _ in attempts])
    trials = Trials(trial(rows[number], learner) for number, _ in attempts)
    for again, (_, attempt) in zip(trials, attempts, strict=True):
        again.attempt = attempt
    return trials

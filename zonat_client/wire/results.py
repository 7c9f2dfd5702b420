"""Trials and results to wire messages and back."""

from collections.abc import Iterable

from zonat_client.errors import InvalidInputError
from zonat_client.numbers import as_result
from zonat_client.records import Attempt, EarlierResult, Failure, Outcome, Outputs, Receipt, Trial, TrialState
from zonat_client.terms import VALUE
from zonat_client.wire import values
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb

STATES = values.Numbering("state", pb.TrialState, "TRIAL_STATE_", TrialState)
FAILURES = values.Numbering("failure.kind", pb.FailureKind, "FAILURE_KIND_", Failure, default=Failure.ERROR)
RECEIPTS = values.Numbering("receipt", pb.Receipt, "RECEIPT_", Receipt)


def to_failure(kind: Failure | None, message: str) -> pb.Failure | None:
    return pb.Failure(kind=FAILURES.number[kind], message=message) if kind else None


def put_trial(message: pb.Trial, trial: Trial) -> None:
    message.id, message.seed, message.group, message.role = trial.id, trial.seed, trial.group, trial.role
    message.attempt, message.state = trial.attempt, STATES.number[trial.state]
    message.lost, message.worker = trial.lost, trial.worker
    values.put_struct(message.params, trial.params)
    values.put_time(message.issue_time, trial.issued_at)
    values.put_time(message.finish_time, trial.finished_at)
    if trial.value is not None:
        message.value = trial.value
    if trial.outputs:
        message.outputs.update(trial.outputs)
    if trial.scenario is not None:
        message.scenario.CopyFrom(values.to_scalar(trial.scenario))
    if trial.failure:
        message.failure.kind, message.failure.message = FAILURES.number[trial.failure], trial.message


def from_trial(message: pb.Trial) -> Trial:
    failed, value = message.HasField("failure"), message.value if message.HasField("value") else None
    return Trial(
        id=message.id,
        params=values.get_struct(message.params),
        seed=message.seed,
        group=message.group,
        role=message.role,
        state=STATES.name(message.state),
        attempt=message.attempt,
        value=value,
        failure=FAILURES.name(message.failure.kind) if failed else None,
        message=message.failure.message if failed else "",
        lost=message.lost,
        worker=message.worker,
        issued_at=values.given_time(message, "issue_time"),
        finished_at=values.given_time(message, "finish_time"),
        outputs=dict(sorted(message.outputs.items())) or ({} if value is None else {VALUE: value}),
        scenario=values.from_scalar(message.scenario) if message.HasField("scenario") else None,
    )


def to_leases(attempts: Iterable[Attempt]) -> list[pb.Lease]:
    return [pb.Lease(id=trial, attempt=number) for trial, number in attempts]


def from_lease(message: pb.Lease | pb.Result | pb.FailedRun) -> Attempt:
    return Attempt(message.id, message.attempt)


def _given(message: pb.Result | pb.EarlierResult) -> float | Outputs | None:
    value = message.value if message.HasField("value") else None
    if not message.outputs:
        return value
    if value is not None and VALUE in message.outputs:
        raise InvalidInputError(f"a result has both a value and an output named {VALUE!r}")
    return as_result("a result", dict(message.outputs) | ({} if value is None else {VALUE: value}))


def from_result(message: pb.Result) -> Outcome:
    if (given := _given(message)) is None:
        raise InvalidInputError(f"the result of trial {message.id} has no value; call Fail for a run that gave none")
    return Outcome(from_lease(message), given)


def to_failed_run(outcome: Outcome) -> pb.FailedRun:
    trial, number = outcome.attempt
    return pb.FailedRun(id=trial, attempt=number, failure=to_failure(outcome.failure, outcome.message))


def from_failed_run(message: pb.FailedRun) -> Outcome:
    return Outcome(from_lease(message), None, FAILURES.name(message.failure.kind), message.failure.message)


def to_earlier(result: EarlierResult) -> pb.EarlierResult:
    message = pb.EarlierResult(failure=to_failure(result.failure, result.message), seed=result.seed)
    values.put_struct(message.params, result.params)
    if result.scenario is not None:
        message.scenario.CopyFrom(values.to_scalar(result.scenario))
    if isinstance(result.value, dict):
        message.outputs.update(result.value)
    elif result.value is not None:
        message.value = result.value
    return message


def from_earlier(message: pb.EarlierResult) -> EarlierResult:
    params, given = values.get_struct(message.params), _given(message)
    failure = FAILURES.name(message.failure.kind) if message.HasField("failure") else None
    scenario = values.from_scalar(message.scenario)
    return EarlierResult(params, given, message.seed, failure, message.failure.message, scenario)

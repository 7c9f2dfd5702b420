"""Trials, results and answers to wire messages and back."""

import math
from collections.abc import Iterable

from zonat_client.errors import InvalidInputError
from zonat_client.records import (
    Attempt,
    Best,
    Distribution,
    EarlierResult,
    Effect,
    Failure,
    Interval,
    Outcome,
    Receipt,
    Trial,
    TrialState,
)
from zonat_client.wire import values
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb

STATES = values.Numbering("state", pb.TrialState, "TRIAL_STATE_", TrialState)
FAILURES = values.Numbering("failure.kind", pb.FailureKind, "FAILURE_KIND_", Failure, default=Failure.ERROR)
RECEIPTS = values.Numbering("receipt", pb.Receipt, "RECEIPT_", Receipt)
BEST_SCALARS = (
    *("value", "evaluations", "confirmed", "runs", "failed_runs", "start_runs", "failed_start_runs"),
    *("fails_more", "note"),
)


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
    if trial.failure:
        message.failure.kind, message.failure.message = FAILURES.number[trial.failure], trial.message


def from_trial(message: pb.Trial) -> Trial:
    failed = message.HasField("failure")
    return Trial(
        id=message.id,
        params=values.get_struct(message.params),
        seed=message.seed,
        group=message.group,
        role=message.role,
        state=STATES.name(message.state),
        attempt=message.attempt,
        value=message.value if message.HasField("value") else None,
        failure=FAILURES.name(message.failure.kind) if failed else None,
        message=message.failure.message if failed else "",
        lost=message.lost,
        worker=message.worker,
        issued_at=values.get_time(message.issue_time) if message.HasField("issue_time") else None,
        finished_at=values.get_time(message.finish_time) if message.HasField("finish_time") else None,
    )


def to_leases(attempts: Iterable[Attempt]) -> list[pb.Lease]:
    return [pb.Lease(id=trial, attempt=number) for trial, number in attempts]


def from_lease(message: pb.Lease | pb.Result | pb.FailedRun) -> Attempt:
    return Attempt(message.id, message.attempt)


def from_result(message: pb.Result) -> Outcome:
    if not message.HasField("value"):
        raise InvalidInputError(f"the result of trial {message.id} has no value; call Fail for a run that gave none")
    return Outcome(from_lease(message), message.value)


def to_failed_run(outcome: Outcome) -> pb.FailedRun:
    trial, number = outcome.attempt
    return pb.FailedRun(id=trial, attempt=number, failure=to_failure(outcome.failure, outcome.message))


def from_failed_run(message: pb.FailedRun) -> Outcome:
    return Outcome(from_lease(message), None, FAILURES.name(message.failure.kind), message.failure.message)


def to_earlier(result: EarlierResult) -> pb.EarlierResult:
    message = pb.EarlierResult(failure=to_failure(result.failure, result.message), seed=result.seed)
    values.put_struct(message.params, result.params)
    if result.value is not None:
        message.value = result.value
    return message


def from_earlier(message: pb.EarlierResult) -> EarlierResult:
    params = values.get_struct(message.params)
    if message.HasField("failure"):
        return EarlierResult(params, None, message.seed, FAILURES.name(message.failure.kind), message.failure.message)
    return EarlierResult(params, message.value if message.HasField("value") else None, message.seed)


def _to_interval(interval: Interval | None) -> pb.Interval | None:
    return pb.Interval(low=interval[0], high=interval[1]) if interval else None


def to_best(best: Best) -> pb.GetBestResponse:
    message = pb.GetBestResponse(
        interval=_to_interval(best.interval),
        start_value=best.start_value,
        gain=best.gain,
        gain_interval=_to_interval(best.gain_interval),
        **{field: getattr(best, field) for field in BEST_SCALARS},
    )
    values.put_struct(message.params, best.params)
    return message


def from_best(message: pb.GetBestResponse) -> Best:
    interval, gain = message.interval, message.gain_interval
    return Best(
        params=values.get_struct(message.params),
        interval=(interval.low, interval.high) if message.HasField("interval") else None,
        start_value=message.start_value if message.HasField("start_value") else None,
        gain=message.gain if message.HasField("gain") else None,
        gain_interval=(gain.low, gain.high) if message.HasField("gain_interval") else None,
        **{field: getattr(message, field) for field in BEST_SCALARS},
    )


def to_distribution(distribution: Distribution) -> pb.GetDistributionResponse:
    return pb.GetDistributionResponse(
        names=distribution.names,
        mean=map(values.to_scalar, distribution.mean),
        spread=distribution.spread,
        gradient=distribution.gradient,
        hessian=[entry for row in distribution.hessian or () for entry in row],
        effects=[pb.Effect(parameters=effect.parameters, size=effect.size) for effect in distribution.effects],
    )


def from_distribution(message: pb.GetDistributionResponse) -> Distribution:
    size = math.isqrt(len(message.hessian))
    return Distribution(
        names=list(message.names),
        mean=list(map(values.from_scalar, message.mean)),
        spread=list(message.spread),
        gradient=list(message.gradient) or None,
        hessian=[message.hessian[row * size : (row + 1) * size] for row in range(size)] or None,
        effects=[Effect(tuple(effect.parameters), effect.size) for effect in message.effects],
    )

"""Trials, results and answers to wire messages and back."""

import math
from collections.abc import Iterable

from zonat_client.errors import InvalidInputError
from zonat_client.numbers import as_result
from zonat_client.records import (
    Alternative,
    Attempt,
    Best,
    Distribution,
    EarlierResult,
    Effect,
    Estimate,
    Failure,
    Interval,
    LimitEstimate,
    Outcome,
    Outputs,
    Receipt,
    Trial,
    TrialState,
)
from zonat_client.terms import VALUE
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
    if trial.outputs:
        message.outputs.update(trial.outputs)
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
        issued_at=values.get_time(message.issue_time) if message.HasField("issue_time") else None,
        finished_at=values.get_time(message.finish_time) if message.HasField("finish_time") else None,
        outputs=dict(sorted(message.outputs.items())) or ({} if value is None else {VALUE: value}),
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
    if isinstance(result.value, dict):
        message.outputs.update(result.value)
    elif result.value is not None:
        message.value = result.value
    return message


def from_earlier(message: pb.EarlierResult) -> EarlierResult:
    params, given = values.get_struct(message.params), _given(message)
    if message.HasField("failure"):
        return EarlierResult(params, given, message.seed, FAILURES.name(message.failure.kind), message.failure.message)
    return EarlierResult(params, given, message.seed)


def _to_interval(interval: Interval | None) -> pb.Interval | None:
    return pb.Interval(low=interval[0], high=interval[1]) if interval else None


def _from_interval(
    message: pb.GetBestResponse | pb.OutputEstimate | pb.LimitEstimate | pb.Alternative,
) -> Interval | None:
    return (message.interval.low, message.interval.high) if message.HasField("interval") else None


def to_best(best: Best) -> pb.GetBestResponse:
    message = pb.GetBestResponse(
        interval=_to_interval(best.interval),
        start_value=best.start_value,
        gain=best.gain,
        gain_interval=_to_interval(best.gain_interval),
        feasibility=best.feasibility,
        start_feasibility=best.start_feasibility,
        **{field: getattr(best, field) for field in BEST_SCALARS},
    )
    values.put_struct(message.params, best.params)
    for name, output in best.outputs.items():
        message.outputs.add(name=name, value=output.value, interval=_to_interval(output.interval))
    for limit in best.limits:
        interval = _to_interval(limit.interval)
        message.limits.add(
            constraint=limit.constraint, value=limit.value, interval=interval, probability=limit.probability
        )
    for other in best.alternatives:
        added = message.alternatives.add(value=other.value, interval=_to_interval(other.interval))
        values.put_struct(added.params, other.params)
    return message


def from_best(message: pb.GetBestResponse) -> Best:
    gain = message.gain_interval
    return Best(
        params=values.get_struct(message.params),
        interval=_from_interval(message),
        start_value=message.start_value if message.HasField("start_value") else None,
        gain=message.gain if message.HasField("gain") else None,
        gain_interval=(gain.low, gain.high) if message.HasField("gain_interval") else None,
        outputs={each.name: Estimate(each.value, _from_interval(each)) for each in message.outputs},
        limits=tuple(
            LimitEstimate(each.constraint, each.value, _from_interval(each), each.probability)
            for each in message.limits
        ),
        feasibility=message.feasibility if message.HasField("feasibility") else 1.0,
        start_feasibility=message.start_feasibility if message.HasField("start_feasibility") else None,
        alternatives=tuple(
            Alternative(values.get_struct(each.params), each.value, _from_interval(each))
            for each in message.alternatives
        ),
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

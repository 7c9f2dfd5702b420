"""Answers and distributions to wire messages and back."""

import math
from typing import Any

from zonat_client.records import (
    Alternative,
    Best,
    Comparison,
    Distribution,
    Effect,
    Estimate,
    Forecast,
    GoalEstimate,
    Interval,
    LimitEstimate,
    Slice,
)
from zonat_client.wire import values
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb

# Fields that a record and its message hold alike. The optional ones are None where the message lacks them.
BEST_FIELDS = (
    *("value", "evaluations", "confirmed", "runs", "failed_runs", "start_runs", "failed_start_runs"),
    *("fails_more", "note", "front_size"),
)
BEST_OPTIONALS = ("start_value", "gain", "start_feasibility", "runs_to_settle")
COMPARISON_FIELDS, COMPARISON_OPTIONALS = ("runs", "failed_runs"), ("value", "gain", "feasibility")


def _fields(source: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _optionals(message: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: values.given(message, name) for name in names}


def _to_interval(interval: Interval | None) -> pb.Interval | None:
    return pb.Interval(low=interval[0], high=interval[1]) if interval else None


def _from_interval(message: Any, field: str = "interval") -> Interval | None:
    return None if (interval := values.given(message, field)) is None else (interval.low, interval.high)


def _estimate(record: Estimate | LimitEstimate | GoalEstimate | Alternative) -> dict[str, Any]:
    return {"value": record.value, "interval": _to_interval(record.interval)}


def _to_comparison(name: str, comparison: Comparison) -> pb.Comparison:
    message = pb.Comparison(
        name=name,
        interval=_to_interval(comparison.interval),
        gain_interval=_to_interval(comparison.gain_interval),
        **_fields(comparison, COMPARISON_FIELDS + COMPARISON_OPTIONALS),
    )
    values.put_struct(message.params, comparison.params)
    return message


def _from_comparison(message: pb.Comparison) -> Comparison:
    return Comparison(
        params=values.get_struct(message.params),
        interval=_from_interval(message),
        gain_interval=_from_interval(message, "gain_interval"),
        **_fields(message, COMPARISON_FIELDS),
        **_optionals(message, COMPARISON_OPTIONALS),
    )


def _to_forecast(forecast: Forecast) -> pb.Forecast:
    return pb.Forecast(gain=forecast.gain, interval=_to_interval(forecast.interval), worthwhile=forecast.worthwhile)


def _from_forecast(message: pb.Forecast) -> Forecast:
    return Forecast(message.gain, (message.interval.low, message.interval.high), message.worthwhile)


def to_best(best: Best) -> pb.GetBestResponse:
    message = pb.GetBestResponse(
        interval=_to_interval(best.interval),
        gain_interval=_to_interval(best.gain_interval),
        feasibility=best.feasibility,
        comparisons=[_to_comparison(*item) for item in best.comparisons.items()],
        held_back=best.held_back,
        forecast=_to_forecast(best.forecast) if best.forecast else None,
        **_fields(best, BEST_FIELDS + BEST_OPTIONALS),
    )
    values.put_struct(message.params, best.params)
    for name, output in best.outputs.items():
        message.outputs.add(name=name, **_estimate(output))
    for limit in best.limits:
        message.limits.add(constraint=limit.constraint, probability=limit.probability, **_estimate(limit))
    for other in best.alternatives:
        values.put_struct(message.alternatives.add(**_estimate(other)).params, other.params)
    for goal in best.goals:
        message.goals.add(goal=goal.goal, **_estimate(goal))
    for scenario, estimate in best.scenarios.items():
        message.scenarios.add(scenario=values.to_scalar(scenario), **_estimate(estimate))
    for name, settings in best.ranges.items():
        message.ranges.add(name=name, settings=map(values.to_scalar, settings))
    return message


def from_best(message: pb.GetBestResponse) -> Best:
    return Best(
        params=values.get_struct(message.params),
        interval=_from_interval(message),
        gain_interval=_from_interval(message, "gain_interval"),
        outputs={each.name: Estimate(each.value, _from_interval(each)) for each in message.outputs},
        limits=tuple(
            LimitEstimate(each.constraint, each.value, _from_interval(each), each.probability)
            for each in message.limits
        ),
        feasibility=values.given(message, "feasibility", 1.0),
        alternatives=tuple(
            Alternative(values.get_struct(each.params), each.value, _from_interval(each))
            for each in message.alternatives
        ),
        goals=tuple(GoalEstimate(each.goal, each.value, _from_interval(each)) for each in message.goals),
        scenarios={
            values.from_scalar(each.scenario): Estimate(each.value, _from_interval(each)) for each in message.scenarios
        },
        comparisons={each.name: _from_comparison(each) for each in message.comparisons},
        ranges={each.name: tuple(map(values.from_scalar, each.settings)) for each in message.ranges},
        held_back=tuple(message.held_back),
        forecast=_from_forecast(message.forecast) if message.HasField("forecast") else None,
        **_fields(message, BEST_FIELDS),
        **_optionals(message, BEST_OPTIONALS),
    )


def to_distribution(distribution: Distribution) -> pb.GetDistributionResponse:
    message = pb.GetDistributionResponse(
        names=distribution.names,
        mean=map(values.to_scalar, distribution.mean),
        spread=distribution.spread,
        gradient=distribution.gradient,
        hessian=[entry for row in distribution.hessian or () for entry in row],
    )
    for effect in distribution.effects:
        message.effects.add(parameters=effect.parameters, size=effect.size, interval=_to_interval(effect.interval))
    for each in distribution.slices:
        settings = map(values.to_scalar, each.settings)
        message.slices.add(name=each.name, settings=settings, values=each.values, lows=each.lows, highs=each.highs)
    return message


def from_distribution(message: pb.GetDistributionResponse) -> Distribution:
    size = math.isqrt(len(message.hessian))
    return Distribution(
        names=list(message.names),
        mean=list(map(values.from_scalar, message.mean)),
        spread=list(message.spread),
        gradient=list(message.gradient) or None,
        hessian=[message.hessian[row * size : (row + 1) * size] for row in range(size)] or None,
        effects=[Effect(tuple(each.parameters), each.size, _from_interval(each)) for each in message.effects],
        slices=[
            Slice(each.name, list(map(values.from_scalar, each.settings)), each.values[:], each.lows[:], each.highs[:])
            for each in message.slices
        ],
    )

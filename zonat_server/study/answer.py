"""A study's recommendation, with its value, its interval and its gain over the start."""

import dataclasses
import math

import numpy as np

from zonat_client.errors import NoAnswerError
from zonat_client.records import Best, Interval, Role
from zonat_server.optimizers.domain import Array
from zonat_server.optimizers.projection import FARTHEST
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow, TrialRow
from zonat_server.study import noise
from zonat_server.study.blas import single_threaded
from zonat_server.study.intervals import gain_interval, mean_interval
from zonat_server.study.learner import Learner
from zonat_server.study.space import LARGEST, pack, unpack

RECENT = 4000  # results among which the nearby ones are sought
NEARBY_PER_RUN, FEWEST_NEARBY, MOST_NEARBY = 12, 150, 1000


def answer(database: Database, learner: Learner, study: StudyRow) -> Best:
    with database.read() as tables:
        runs = tables.confirmation_trials(study.id, study.round)
        earlier = [] if runs or study.succeeded else tables.log(study.id, 0, study.logged)
    if not study.succeeded and all(entry.value is None for entry in earlier):
        why = f"it stopped: {study.stopped}" if study.stopped else "no trial has succeeded yet"
        raise NoAnswerError(f"study {study.name!r} has no answer: {why}")
    own = [run for run in runs if run.role == Role.CONFIRM]
    if any(run.value is not None for run in own) and 2 * sum(run.due is None for run in own) > len(own):
        best = _confirmed(database, learner, study, runs)
    else:
        best = _estimated(database, learner, study, own[0] if own else None)
    return dataclasses.replace(
        best,
        runs=sum(run.value is not None for run in own),
        failed_runs=sum(run.failure is not None for run in own),
        start_runs=sum(run.value is not None for run in runs if run.role == Role.CONFIRM_START),
        failed_start_runs=sum(run.failure is not None for run in runs if run.role == Role.CONFIRM_START),
    )


def _nearby(database: Database, learner: Learner, study: StudyRow, point: Array, count: int) -> tuple[Array, Array]:
    """The points and values of the nearest successes, nearest first."""
    entries: list = []
    for last in range(study.logged, 0, -RECENT):
        with database.read() as tables:
            entries = [entry for entry in tables.log(study.id, max(0, last - RECENT), last) if entry.value is not None]
        if entries:
            break
    points = unpack([entry.point for entry in entries], len(point))
    reachable = (np.abs(points) <= FARTHEST).all(1)  # an imported point may be far enough to overflow
    points, values = points[reachable], np.array([entry.value for entry in entries])[reachable]
    near = noise.nearest(learner.space.domain, points, point, count) if len(points) else np.empty(0, int)
    return points[near], values[near]


def _unit(*samples: Array) -> float:
    """A power of two near the largest value, so that squares neither overflow nor vanish."""
    return 2.0 ** (math.frexp(max(np.abs(sample).max(initial=0) for sample in samples))[1] - 1)


def _scaled(interval: Interval | None, unit: float) -> Interval | None:
    return interval and (_finite(interval[0] * unit), _finite(interval[1] * unit))


def _finite(value: float) -> float:
    return float(min(max(value, -LARGEST), LARGEST))


def _estimated(database: Database, learner: Learner, study: StudyRow, frozen: TrialRow | None) -> Best:
    space = learner.space
    with learner.turn, learner.caught_up(database, study, everything=True) as state:
        found = learner.method(study.budget).recommend(state)
    point = unpack([frozen.point], space.domain.size)[0] if frozen else space.domain.snap(found.point)
    value, margin = learner.sign * float(found.value), 1.96 * float(found.standard_error)
    if not math.isfinite(value):
        values = _nearby(database, learner, study, point, 10)[1]
        value, margin = float((values / len(values)).sum()), math.nan
    params = space.to_params(frozen.params if frozen else pack(space.to_rows(point[None]))[0])
    interval = _scaled((value - margin, value + margin), 1.0) if math.isfinite(margin) else None
    return Best(params, value, interval, study.succeeded + study.failed)


def _confirmed(database: Database, learner: Learner, study: StudyRow, runs: list[TrialRow]) -> Best:
    space = learner.space
    at_best, at_start = (
        {run.grp: run.value for run in runs if run.role == role and run.value is not None}
        for role in (Role.CONFIRM, Role.CONFIRM_START)
    )
    best, start = np.array(list(at_best.values())), np.array(list(at_start.values()))
    point = unpack([runs[0].point], space.domain.size)[0]
    with single_threaded():
        count = min(max(NEARBY_PER_RUN * len(best), FEWEST_NEARBY), MOST_NEARBY)
        points, values = _nearby(database, learner, study, point, count)
        kept = ~noise.on_a_wall(space.domain, points, values / _unit(values), point)
        points, values = points[kept], values[kept]
        unit = _unit(best, values)
        nearby = noise.residuals(space.domain, points, values / unit, point)
    result = Best(
        params=space.to_params(runs[0].params),
        value=_mean(best),
        interval=_scaled(mean_interval(best / unit, nearby), unit),
        evaluations=study.succeeded + study.failed,
        confirmed=True,
        start_value=_mean(start) if len(start) else None,
    )
    pairs = np.array([(at_start[group], at_best[group]) for group in at_start if group in at_best])
    if result.start_value is None or not len(pairs):
        return result
    # The gain is the difference of the two means shown. The paired runs give its noise, common seeds allowed for.
    gain, wide = _finite(learner.sign * (result.start_value - result.value)), _unit(best, values, start)
    interval = gain_interval(gain / wide, pairs / wide, start / wide, best / wide, nearby * (unit / wide))
    return dataclasses.replace(result, gain=gain, gain_interval=_scaled(interval, wide))


def _mean(values: Array) -> float:
    """Exact where all the runs agree."""
    unit = _unit(values)
    return float(values[0] / unit + (values / unit - values[0] / unit).mean()) * unit

"""A study's recommendation, with its value, its interval and its gain over the start."""

import dataclasses
import math

import numpy as np

from zonat_client.errors import NoAnswerError
from zonat_client.records import Alternative, Best, Interval, Role
from zonat_server.optimizers.base import Recommendation, Rival
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow, TrialRow
from zonat_server.study.feasibility import unknown, updated
from zonat_server.study.history import History, two_levels
from zonat_server.study.intervals import exact_mean, finite, gain_interval, mean_interval, share_interval
from zonat_server.study.learner import Learner
from zonat_server.study.outputs import with_outputs
from zonat_server.study.runoff import LIKELY, Candidate, fallback, loses, results_by_point
from zonat_server.study.scoring import scored
from zonat_server.study.space import pack, unpack

NEIGHBOURS = 60, 12  # runs of the search that help to tell how often the answer fails, and the start
CLEARLY = 0.05  # Fisher's exact test, one-sided


def answer(database: Database, learner: Learner, study: StudyRow) -> Best:
    with database.read() as tables:
        trials = tables.confirmation_trials(study.id, study.round)
    history = History(database, learner, study)
    if not study.succeeded and not len(history.values):
        why = f"it stopped: {study.stopped}" if study.stopped else "no trial has succeeded yet"
        raise NoAnswerError(f"study {study.name!r} has no answer: {why}")
    with learner.turn:
        found = learner.recommendation(database, study)

    trials = scored(learner, trials, found)
    confirming = [trial for trial in trials if trial.role == Role.CONFIRM]
    done = sum(trial.due is None for trial in trials)
    # Stages that are still to come count as open.
    mostly_in = confirming and 2 * done > len(trials) + study.budget - study.planned
    if mostly_in and (best := _confirmed(learner, study, trials, history, found)):
        return _with_alternatives(best, learner, found, history)
    frozen = results_by_point(trials, learner.sign)[confirming[-1].point] if confirming else None
    if not (frozen and frozen.prior):
        frozen = Candidate(pack(found.point[None])[0])
        frozen.name(found)
    best = _with_alternatives(_estimated(learner, study, frozen, history), learner, found, history)
    own = [trial for trial in confirming if learner.space.to_params(trial.params) == best.params]
    return _counted(best, own, [trial for trial in trials if trial.role == Role.CONFIRM_START])


def _with_alternatives(best: Best, learner: Learner, found: Recommendation, history: History) -> Best:
    """If one of them has won the run-off narrowly, the search's own recommendation takes its place."""
    space, listed = learner.space, []
    named: list[Recommendation | Rival] = [*found.alternatives]
    points = [space.to_params(row) for row in pack(space.to_rows(np.array([each.point for each in (*named, found)])))]
    named += [found] * (best.params in points[:-1] and not best.note)
    for each, params in sorted(zip(named, points, strict=False), key=lambda pair: pair[0].value):
        margin, value = 1.96 * each.standard_error, float(np.clip(learner.sign * each.value, *history.possible))
        interval = _in_users_terms((each.value - margin, each.value + margin), learner.sign, history)
        listed += [Alternative(params, value, interval)] * (params != best.params)
    return dataclasses.replace(best, alternatives=tuple(listed))


def _counted(best: Best, own: list[TrialRow], start: list[TrialRow]) -> Best:
    return dataclasses.replace(
        best,
        runs=sum(run.value is not None for run in own),
        failed_runs=sum(run.failure is not None for run in own),
        start_runs=sum(run.value is not None for run in start),
        failed_start_runs=sum(run.failure is not None for run in start),
    )


def _in_users_terms(interval: Interval | None, sign: float, history: History) -> Interval | None:
    """With the user's sign, and within what the output can be."""
    if not interval:
        return None
    low, high = np.clip(sorted(sign * finite(end) for end in interval), *history.possible).tolist()
    return low + 0.0, high + 0.0  # never -0


def _estimated(learner: Learner, study: StudyRow, named: Candidate, history: History) -> Best:
    """A frozen point keeps the estimate that it was frozen with, whatever results have come in since."""
    space, (value, error) = learner.space, map(float, named.estimate)
    point = unpack([named.point], space.domain.size)[0]
    if not math.isfinite(value):
        value, error = exact_mean(history.nearest_values(point, 10)), math.nan
    interval = (value - 1.96 * error, value + 1.96 * error) if math.isfinite(error) else None
    params = space.to_params(pack(space.to_rows(point[None]))[0])
    value = float(np.clip(learner.sign * value, *history.possible)) + 0.0
    best = Best(params, value, _in_users_terms(interval, learner.sign, history), study.succeeded + study.failed)
    if len((limits := named.limits).means) < space.domain.limits:  # there is no fit yet
        limits = updated(unknown(np.full(space.domain.limits, np.nan)), history.nearest_excesses(point)[:1])
    return with_outputs(best, point, (), limits, history)


def _confirmed(
    learner: Learner, study: StudyRow, trials: list[TrialRow], history: History, found: Recommendation
) -> Best | None:
    space, sign, candidates = learner.space, learner.sign, results_by_point(trials, learner.sign)
    noise = history.noise() if found.noise is None else found.noise
    confirmed = [trial.point for trial in trials if trial.role == Role.CONFIRM]
    first, last = candidates[confirmed[0]], candidates[confirmed[-1]]
    winner = fallback(last, list(candidates.values()), noise) if found.rivals is not None else last

    # The runs that won a race flatter the winner, so they count only where there are no others.
    at_winner = [trial for trial in trials if trial.point == winner.point]
    own = [trial for trial in at_winner if trial.role == Role.CONFIRM and winner is last] or at_winner
    own = own if any(trial.value is not None for trial in own) else at_winner
    at_start = [trial for trial in trials if trial.role == Role.CONFIRM_START]
    runs, start = (next(iter(results_by_point(some, sign).values()), Candidate(b"")) for some in (own, at_start))
    if not runs.values:
        return None

    history.add([trial.value for trial in trials if trial.value is not None])
    levels = two_levels(history.values) if noise.any() else None
    interval = share_interval(runs.values, levels) if levels else mean_interval(runs.values, noise)
    value, start_value = runs.mean, start.mean if start.values else None
    best = Best(
        params=space.to_params(own[0].params),
        value=sign * value + 0.0,
        interval=_in_users_terms(interval, sign, history),
        evaluations=study.succeeded + study.failed,
        confirmed=True,
        start_value=None if start_value is None else sign * start_value + 0.0,
        fails_more=_fails_more(winner, start, history, found.failure_rate > 0),
    )
    is_start = winner.point == pack(space.domain.start[None])[0]
    if start_value is not None and not is_start:
        gains = gain_interval(start.values, runs.values, noise)
        best = dataclasses.replace(best, gain=finite(start_value - value), gain_interval=gains)

    notes = []
    if best.fails_more:
        count = f"in {winner.failures} of its {winner.tried} runs" if winner.failures else "runs near it often failed"
        notes.append(f"This answer fails more often than the start: {count}.")
    for dropped in (last, first):
        fails = dropped.fails(found.failure_rate)
        breaks = dropped.feasibility < LIKELY
        if dropped is not winner and (fails or breaks or loses(dropped, winner, noise)):
            why = "broke a limit" if breaks else "ran clearly worse"
            if fails or not dropped.values:
                why = f"failed {dropped.failures} of {dropped.tried} runs"
            instead = "the start" if is_start else "the next candidate"
            notes.append(f"The point that the search recommended {why}, so the answer fell back to {instead}.")
            break
    best = dataclasses.replace(best, note=" ".join(notes))
    if space.domain.limits and start.values:
        best = dataclasses.replace(best, start_feasibility=start.feasibility)
    best = with_outputs(best, unpack([winner.point], space.domain.size)[0], own, winner.limits, history)
    return _counted(best, own, at_start)


def _fails_more(answer: Candidate, start: Candidate, history: History, by_chance: bool) -> bool:
    """The search's runs nearby add weight to the answer's own failures, but none to their rate.

    Where a point may both fail and run, a few runs that succeeded prove little, so one more failure is allowed for.
    """
    if not (answer.failures or by_chance) or not start.tried or answer.point == start.point:
        return False
    near, near_start = map(
        history.nearest_failures, (answer.point, start.point), (start.point, answer.point), NEIGHBOURS
    )
    ours = answer.failures + min(
        near.sum(), round(len(near) * (answer.failures + by_chance) / (answer.tried + by_chance))
    )
    runs, failures = answer.tried + len(near), int(ours + start.failures + near_start.sum())
    total = runs + start.tried + len(near_start)
    ways = sum(math.comb(runs, k) * math.comb(total - runs, failures - k) for k in range(ours, min(runs, failures) + 1))
    return ways / math.comb(total, failures) < CLEARLY

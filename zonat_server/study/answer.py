"""A study's recommendation, with its value, its interval and its gain over the start."""

import dataclasses
import math

import numpy as np

from zonat_client.errors import NoAnswerError
from zonat_client.records import Alternative, Best, Role
from zonat_server.arrays import Array
from zonat_server.optimizers.base import Excesses, Recommendation, Rival
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow, TrialRow
from zonat_server.study.blas import single_threaded
from zonat_server.study.comparing import named_settings
from zonat_server.study.feasibility import LIKELY, unknown, updated
from zonat_server.study.gains import compared, gain_over, value_interval
from zonat_server.study.history import History
from zonat_server.study.intervals import exact_mean
from zonat_server.study.learner import Learner
from zonat_server.study.outputs import with_outputs
from zonat_server.study.runoff import (
    Candidate,
    confirming,
    is_added,
    loses,
    note_rare_costs,
    results_by_point,
    standing,
)
from zonat_server.study.scenarios import with_scenarios
from zonat_server.study.scoring import scored
from zonat_server.study.space import pack, unpack

NEIGHBOURS = 60, 12  # runs of the search that help to tell how often the answer fails, and the start
CLEARLY = 0.05  # Fisher's exact test, one-sided


def answer(database: Database, learner: Learner, study: StudyRow) -> Best:
    with database.read() as tables:
        ran, settings = tables.confirmation_trials(study.id, study.round), named_settings(tables, study)
        earlier = tables.confirmations_before(study.id, study.round)
    history = History(database, learner, study)
    if not study.succeeded and not len(history.values):
        why = f"it stopped: {study.stopped}" if study.stopped else "no trial has succeeded yet"
        raise NoAnswerError(f"study {study.name!r} has no answer: {why}")
    with learner.turn:
        found = learner.recommendation(database, study)

    trials = scored(learner, confirming(ran), found)
    at_answer = [trial for trial in trials if trial.role == Role.CONFIRM]
    # Stages that are still to come count as open, while an answer stays confirmed as `compare` adds to it.
    staged = [trial for trial in trials if not is_added(trial)] or trials
    done, to_come = sum(trial.due is None for trial in staged), (study.budget - study.planned) * study.frozen
    best, noise = None, np.empty(0)
    if at_answer and 2 * done > len(staged) + to_come and not _failed_by_chance(at_answer, history, found):
        noise = history.noise() if found.noise is None else found.noise
        past, (origin,) = scored(learner, confirming(earlier), found), pack(learner.space.domain.start[None])
        winner = standing(trials, past, found, noise, origin, learner.sign)
        noise = history.without_misfit(noise, ran)
        if any(trial.point == winner.point and trial.value is not None for trial in staged):
            best = _confirmed(winner, study, trials, ran, history, found, noise)
        else:  # an earlier round's answer, if it has run at all
            best = _confirmed(winner, study, past + trials, earlier + ran, history, found, noise)
    if not best:
        frozen = results_by_point(trials, learner.sign)[at_answer[-1].point] if at_answer else None
        if not (frozen and frozen.prior):
            frozen = Candidate(pack(found.point[None])[0])
            frozen.name(found)
        best = _estimated(learner, study, frozen, history, found)
        own = [trial for trial in at_answer if learner.space.to_params(trial.params) == best.params]
        best = _counted(best, own, [trial for trial in trials if trial.role == Role.CONFIRM_START])
    comparisons = {name: compared(best, row, earlier + ran, history, found, noise) for name, row in settings.items()}
    return dataclasses.replace(_with_alternatives(best, learner, found, history), comparisons=comparisons)


def _failed_by_chance(at_answer: list[TrialRow], history: History, found: Recommendation) -> bool:
    """Whether the last leader ran in the search, and has had no luck since. It then stands, though unconfirmed."""
    last = results_by_point(at_answer, 1)[at_answer[-1].point]
    if last.values or not last.failures or (last.failures > 1 and last.fails(found.failure_rate)):
        return False
    return bool(len(history.repeats(last.point)))


def _with_alternatives(best: Best, learner: Learner, found: Recommendation, history: History) -> Best:
    """If a point in the basin of one has won the run-off narrowly, the search's own recommendation takes its place."""
    space, listed = learner.space, []
    won = next((each.point for each in found.rivals or () if space.params_at(each.point) == best.params), found.point)
    named: list[Recommendation | Rival] = [
        each for each in found.alternatives if math.dist(each.point, won) > math.dist(each.point, found.point) / 4
    ]
    named += [found] * (len(named) < len(found.alternatives) and not best.note)
    for each in sorted(named, key=lambda each: each.value):
        margin, value = 1.96 * each.standard_error, float(np.clip(learner.sign * each.value, *history.possible))
        interval = history.in_users_terms((each.value - margin, each.value + margin))
        listed.append(Alternative(space.params_at(each.point), value, interval))
    return dataclasses.replace(best, alternatives=tuple(listed))


def _counted(best: Best, own: list[TrialRow], start: list[TrialRow]) -> Best:
    return dataclasses.replace(
        best,
        runs=sum(run.value is not None for run in own),
        failed_runs=sum(run.failure is not None for run in own),
        start_runs=sum(run.value is not None for run in start),
        failed_start_runs=sum(run.failure is not None for run in start),
    )


def _described(
    best: Best, point: Array, runs: list[TrialRow], limits: Excesses, history: History, found: Recommendation
) -> Best:
    """With its outputs and scenarios, from `runs` as they were told."""
    if found.prospects and history.learner.spec.scenarios:
        with single_threaded():
            (prospect,) = found.prospects(point[None])
        best = with_scenarios(best, prospect, runs, history)
    return with_outputs(best, point, runs, limits, history)


def _estimated(learner: Learner, study: StudyRow, named: Candidate, history: History, found: Recommendation) -> Best:
    """A frozen point keeps the estimate that it was frozen with, whatever results have come in since."""
    space, (value, error) = learner.space, map(float, named.estimate)
    point = unpack([named.point], space.domain.size)[0]
    if not math.isfinite(value):
        value, error = exact_mean(history.nearest_values(point, 10)), math.nan
    interval = (value - 1.96 * error, value + 1.96 * error) if math.isfinite(error) else None
    params = space.params_at(point)
    value = float(np.clip(learner.sign * value, *history.possible)) + 0.0
    best = Best(params, value, history.in_users_terms(interval), study.succeeded + study.failed)
    if len((limits := named.limits).means) < space.domain.limits:  # there is no fit yet
        limits = updated(unknown(np.full(space.domain.limits, np.nan)), history.nearest_excesses(point)[:1])
    return _described(best, point, [], limits, history, found)


def _confirmed(
    winner: Candidate,
    study: StudyRow,
    trials: list[TrialRow],
    ran: list[TrialRow],
    history: History,
    found: Recommendation,
    noise: Array,
) -> Best | None:
    """`trials` are scored, and `ran` are as they were told."""
    learner = history.learner
    space, sign, (origin,) = learner.space, learner.sign, pack(learner.space.domain.start[None])

    # The runs that won a race flatter the winner, so they count only where there are no others.
    confirmed = [trial.point for trial in trials if trial.role == Role.CONFIRM and trial.round == study.round]
    at_winner = [trial for trial in trials if trial.point == winner.point]
    own = [trial for trial in at_winner if trial.role == Role.CONFIRM and winner.point == confirmed[-1]] or at_winner
    own = own if any(trial.value is not None for trial in own) else at_winner
    # The start may have led for a while.
    at_start = [trial for trial in trials if trial.role == Role.CONFIRM_START or trial.point == origin != winner.point]
    runs, start = (next(iter(results_by_point(some, sign).values()), Candidate(b"")) for some in (own, at_start))
    if not runs.values:
        return None

    if learner.parts.plain:
        history.add([trial.value for trial in ran if trial.value is not None])
    best = Best(
        params=space.to_params(own[0].params),
        value=sign * runs.mean + 0.0,
        interval=value_interval(runs.values, noise, history, at_answer=winner.point != origin),
        evaluations=study.succeeded + study.failed,
        confirmed=True,
        start_value=sign * start.mean + 0.0 if start.values else None,
        fails_more=_fails_more(winner, start, history, found.failure_rate > 0),
        start_feasibility=start.feasibility if space.domain.limits and start.values else None,
    )
    if start.values and winner.point != origin:
        # What `compare` ran beside other settings would add noise that no run of the start cancels.
        beside = {trial.grp for trial in own if not is_added(trial)} | {*start.values}
        ours = {group: value for group, value in runs.values.items() if group in beside} or runs.values
        gain, gains, more = gain_over(at_start, start, dataclasses.replace(runs, values=ours), noise, history, found)
        best = dataclasses.replace(best, gain=gain, gain_interval=gains, runs_to_settle=more)

    notes = []
    if best.fails_more:
        count = f"in {winner.failures} of its {winner.tried} runs" if winner.failures else "runs near it often failed"
        notes.append(f"This answer fails more often than the start: {count}.")
    candidates = results_by_point(trials, sign)
    note_rare_costs(found, *candidates.values())
    for dropped in (candidates[point] for point in (confirmed[-1], confirmed[0]) if point != winner.point):
        fails, breaks = dropped.fails(found.failure_rate), dropped.feasibility < LIKELY
        if fails or breaks or loses(dropped, winner, noise):
            why = "broke a limit" if breaks else "ran clearly worse"
            if fails or not dropped.values:
                why = f"failed {dropped.failures} of {dropped.tried} runs"
            instead = "the next candidate" if own[0].round == study.round else "an earlier search's"
            instead = "the start" if winner.point == origin else instead
            notes.append(f"The point that the search recommended {why}, so the answer fell back to {instead}.")
            break
    best, ids = dataclasses.replace(best, note=" ".join(notes)), {trial.id for trial in own}
    point, told = unpack([winner.point], space.domain.size)[0], [trial for trial in ran if trial.id in ids]
    return _counted(_described(best, point, told, winner.limits, history, found), own, at_start)


def _fails_more(answer: Candidate, start: Candidate, history: History, by_chance: bool) -> bool:
    """The search's runs nearby add weight to the answer's own failures, but neither raise their rate nor excuse them.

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
    theirs = int(start.failures + near_start.sum()), start.tried + len(near_start)
    alone, helped = (answer.failures, answer.tried), (int(ours), answer.tried + len(near))
    return min(_as_uneven(*alone, *theirs), _as_uneven(*helped, *theirs)) < CLEARLY


def _as_uneven(ours: int, runs: int, theirs: int, their_runs: int) -> float:
    """The chance of as many failures in our runs, if both fail alike."""
    failures = ours + theirs
    ways = sum(math.comb(runs, k) * math.comb(their_runs, failures - k) for k in range(ours, min(runs, failures) + 1))
    return ways / math.comb(runs + their_runs, failures)

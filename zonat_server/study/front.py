"""The answers of a study with several goals. The models choose them, fresh runs check them, and the models learn from
those runs too, so that no figure rests on one lucky run.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from zonat_client import limits
from zonat_client.records import Best, Estimate, GoalEstimate, Interval, Role
from zonat_client.terms import real
from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import CONFIDENCE, Excesses, Prospect, Recommendation, draw_seeds
from zonat_server.optimizers.hypervolume import Frame, undominated
from zonat_server.optimizers.terms import Terms
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow, TrialRow
from zonat_server.study.answer import answer
from zonat_server.study.blas import single_threaded
from zonat_server.study.feasibility import chances
from zonat_server.study.history import History, possible
from zonat_server.study.intervals import finite
from zonat_server.study.learner import CONFIRMATION, Learner
from zonat_server.study.outputs import with_outputs
from zonat_server.study.runoff import results_by_point
from zonat_server.study.scenarios import with_scenarios
from zonat_server.study.scoring import in_turn
from zonat_server.study.space import pack, unpack

ALIKE = 0.02  # standard errors, within which two answers are one
STILL_LIKELY = 0.8  # the feasibility below which a point that was chosen is left out after all


def checks(database: Database, learner: Learner, study: StudyRow) -> list[TrialRow]:
    """All runs that are left, in turn at each point of the front. Each has a seed of its own, as it tells a level."""
    space, found, left = learner.space, learner.recommendation(database, study), study.budget - study.planned
    with database.read() as tables:
        earlier = _checks_among(tables.confirmation_trials(study.id, study.round))
    learner.save_checkpoint(database, study, now_if_behind=True)

    points = _points(learner, earlier) if earlier else _chosen(learner, found, min(left, limits.FRONT))
    with single_threaded():
        prospects = found.prospects(points) if found.prospects else []
    shares = [each.shares for each in prospects] or [np.ones(learner.parts.terms.scenarios)] * len(points)
    # Points with few runs each take different scenarios, so that together they check them all.
    shares = [each * (1 + 1e-6 * np.roll(np.arange(len(each)), -at)) for at, each in enumerate(shares)]
    turns = [in_turn(each, [], left // len(points) + 1) for each in shares]
    blobs, params = pack(points), pack(space.to_rows(points))
    seeds = draw_seeds(learner.random(CONFIRMATION, study.batches), left).tolist()
    trials = [TrialRow(0, 0, group, Role.CONFIRM, seed, study.round) for group, seed in enumerate(seeds)]
    for trial in trials:
        lap, at = divmod(trial.grp, len(points))
        trial.params, trial.point, trial.scenario = params[at], blobs[at], turns[at][lap]
    return trials


def front(database: Database, learner: Learner, study: StudyRow) -> list[Best]:
    return _answers(database, learner, study, only_knee=False)


def knee(database: Database, learner: Learner, study: StudyRow) -> Best:
    return _answers(database, learner, study, only_knee=True)[0]


def _answers(database: Database, learner: Learner, study: StudyRow, only_knee: bool) -> list[Best]:
    with database.read() as tables:
        planned = _checks_among(tables.confirmation_trials(study.id, study.round))
    done, terms = [trial for trial in planned if trial.due is None], learner.parts.terms
    with learner.turn:
        found = learner.recommendation(database, study, done)
    if not found.prospects:  # too few results differ
        return [_first_answer(answer(database, learner, study), learner)]

    checked = results_by_point(done, 1).values()
    ran = [each.point for each in checked if each.values and not each.fails(found.failure_rate)]
    confirmed = bool(ran) and 2 * len(done) > len(planned)
    with single_threaded():
        points = unpack(ran, learner.space.domain.size) if confirmed else _chosen(learner, found, limits.FRONT)
        prospects = found.prospects(points)
    kept = _feasible(terms, prospects, STILL_LIKELY)
    costs, errors = _costs(terms, [prospects[at] for at in kept])
    order = undominated(costs)
    order = order[np.argsort(costs[order, 0], kind="stable")]
    order = order[np.r_[True, (np.abs(np.diff(costs[order], axis=0)) > ALIKE * errors).any(1)]]
    shown = order[[Frame.of(costs[order], errors)[0].knee(costs[order])]] if only_knee else order

    history = History(database, learner, study)
    ranges = _ranges(history)
    common = Best({}, 0, None, study.succeeded + study.failed, confirmed, front_size=len(order))
    if done and not ran:
        common = dataclasses.replace(common, note=f"All {len(done)} runs that were to check the front have failed.")
    return [_described(common, points[at], prospects[at], done, history, ranges) for at in kept[shown]]


def _described(
    common: Best, point: Array, prospect: Prospect, done: Sequence[TrialRow], history: History, ranges: list[Interval]
) -> Best:
    learner, (means, errors, _) = history.learner, prospect.terms
    goals, own = [], [trial for trial in done if trial.point == pack(point[None])[0]]
    params = learner.space.params_at(point)
    for goal, term, (least, most) in zip(learner.spec.problem.goals, learner.parts.terms.goals, ranges, strict=True):
        figures = np.clip(means[term] + np.array([0, -1.96, 1.96]) * errors[term], least, most)
        value, *ends = (finite(-each if goal.maximize else each) + 0.0 for each in figures)
        if not goal.term.outputs:
            value, *ends = [real(goal.term, params, {})] * 3
        goals.append(GoalEstimate(goal.text, value, (min(ends), max(ends))))
    best = dataclasses.replace(
        common,
        params=params,
        value=goals[0].value,
        interval=goals[0].interval,
        goals=tuple(goals),
        runs=sum(run.value is not None for run in own),
        failed_runs=sum(run.failure is not None for run in own),
    )
    best = with_scenarios(best, prospect, [], history)
    best = with_outputs(best, point, own, _limits(learner.parts.terms, prospect), history)
    # An output that is a goal has a model, which knows more than the nearest runs do.
    pairs = zip(learner.spec.problem.goals, goals, strict=True)
    modelled = {goal.term.output: Estimate(each.value, each.interval) for goal, each in pairs if goal.term.output}
    return dataclasses.replace(best, outputs=best.outputs | modelled)


def _ranges(history: History) -> list[Interval]:
    """What each goal's term can be, signed so that less is better."""
    learner, terms = history.learner, history.learner.parts.terms
    numbers = learner.numbers([entry for entry in history.entries if entry.value is not None])
    found = []
    for goal, term in zip(learner.spec.problem.goals, terms.goals, strict=True):
        values = numbers[:, [part.term == term for part in terms.parts]].sum(1)
        low, high = possible(-values if goal.maximize else values)
        if len(goal.term.parts) > 1 and goal.term.risks:  # as in cvar(a, 0.9) - a, single runs say nothing of it
            low, high = -np.inf, np.inf
        found.append((-high, -low) if goal.maximize else (low, high))
    return found


def _first_answer(best: Best, learner: Learner) -> Best:
    """While there is no model, each goal is its term of the outputs nearby."""
    outputs, problem = {name: each.value for name, each in best.outputs.items()}, learner.spec.problem
    values = problem.measure(best.params, dict.fromkeys(problem.outputs, best.value) | outputs).values
    goals = tuple(GoalEstimate(goal.text, value, None) for goal, value in zip(problem.goals, values, strict=True))
    return dataclasses.replace(best, goals=goals, front_size=1)


def _checks_among(trials: Sequence[TrialRow]) -> list[TrialRow]:
    return [trial for trial in trials if trial.role == Role.CONFIRM]


def _points(learner: Learner, trials: Sequence[TrialRow]) -> Array:
    return unpack(list(dict.fromkeys(trial.point for trial in trials)), learner.space.domain.size)


def _chosen(learner: Learner, found: Recommendation, count: int) -> Array:
    if found.front is None or not found.prospects:
        return found.point[None]
    prospects, terms = found.prospects(found.front), learner.parts.terms
    kept = _feasible(terms, prospects, CONFIDENCE - 1e-3)
    costs, errors = _costs(terms, [prospects[at] for at in kept])
    return found.front[kept[Frame.of(costs, errors)[0].chosen(costs, count)]]


def _costs(terms: Terms, prospects: Sequence[Prospect]) -> tuple[Array, Array]:
    """A row for each point; and each goal's typical error."""
    means, errors, _ = np.array([each.terms for each in prospects])[..., terms.goals].transpose(1, 0, 2)
    return means, np.median(errors, 0) + 1e-290


def _limits(terms: Terms, prospect: Prospect) -> Excesses:
    return Excesses(*(each[terms.of_limits] for each in prospect.terms))


def _feasible(terms: Terms, prospects: Sequence[Prospect], least: float) -> Integers:
    """Those that keep the limits with this probability, or else the one that comes nearest."""
    excesses = [_limits(terms, each) for each in prospects]
    if len(kept := np.flatnonzero([chances(each).prod() >= least for each in excesses])):
        return kept
    means, errors, _ = np.array(excesses).transpose(1, 0, 2)
    return np.array([((means + errors).clip(0) / (np.abs(means) + errors + 1e-300).max(0)).sum(1).argmin()])

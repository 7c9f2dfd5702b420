"""Runs of a few points, scored so that their mean is each term, whatever it is. The run-off then needs only means."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from zonat_client.records import Role
from zonat_server.arrays import Array
from zonat_server.optimizers.base import Recommendation
from zonat_server.optimizers.influence import scores
from zonat_server.store.rows import TrialRow
from zonat_server.study.learner import Learner
from zonat_server.study.space import pack, unpack

HAZARDOUS = 0.01
FOR_START = 0.25  # of the choice of scenarios


def next_scenarios(
    learner: Learner, found: Recommendation, earlier: Sequence[TrialRow], leader: bytes, count: int
) -> list[int]:
    """For `count` new groups of runs, after the round's `earlier` ones: those that bear on the answer or the start."""
    ran = list({trial.grp: trial.scenario for trial in earlier if trial.point == leader}.values())
    if not found.prospects:
        return in_turn(np.ones(learner.parts.terms.scenarios), ran, count)
    best, start = found.prospects(np.array([found.point, learner.space.domain.start]))
    # No candidate may win before it has met the scenarios in which runs fail.
    hazards = np.maximum(best.hazards, start.hazards)
    first = [at for at in np.argsort(-hazards).tolist() if hazards[at] > HAZARDOUS and at not in ran][:count]
    return first + in_turn((1 - FOR_START) * best.shares + FOR_START * start.shares, ran + first, count - len(first))


def in_turn(shares: Array, earlier: list[int], count: int) -> list[int]:
    """By Sainte-Laguë's rule, so that however few have run, they are as near to the shares as can be."""
    counts, turns = np.bincount(earlier, minlength=len(shares)), []
    for _ in range(count):
        turns.append(int(np.argmax(shares / (counts + 0.5))))
        counts[turns[-1]] += 1
    return turns


def scored(learner: Learner, trials: Sequence[TrialRow], found: Recommendation) -> list[TrialRow]:
    """Copies, in which the mean of a point's values estimates the goal there, and that of its excesses each limit.

    The runs that chose a point are scored apart from those that confirm it.
    """
    if learner.parts.plain:
        return list(trials)
    terms, result, samples = learner.parts.terms, list(trials), defaultdict(list)
    for at, trial in enumerate(trials):
        if trial.value is not None:
            samples[trial.point, trial.role == Role.RUNOFF].append(at)
    for (point, _), places in samples.items():
        runs, points = [trials[at] for at in places], unpack([point], learner.space.domain.size)
        model = found.prospects(points)[0].channels if found.prospects else None
        table = scores(terms, learner.numbers(runs), np.array([run.scenario for run in runs]), model)
        table = np.nan_to_num(table)
        for at, value, excesses in zip(places, table[:, 0].tolist(), pack(table[:, terms.of_limits]), strict=True):
            result[at] = dataclasses.replace(trials[at], value=learner.sign * value, excesses=excesses)
    return result

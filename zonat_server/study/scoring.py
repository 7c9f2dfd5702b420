"""Runs of a few points, scored so that their mean is each term, whatever it is. The run-off then needs only means."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from zonat_client import limits
from zonat_server.optimizers.base import Recommendation
from zonat_server.optimizers.influence import scores
from zonat_server.store.rows import TrialRow, outputs_of
from zonat_server.study.learner import Learner
from zonat_server.study.space import pack

IN_TAIL, A_SCENARIO = 15, 3  # confirmation runs
MOST_SHARE = 0.25  # of the budget


def least_confirmation(learner: Learner, budget: int) -> int:
    """Runs that the terms call for by default, where that is more than a mean does."""
    terms = learner.parts.terms
    runs = max(IN_TAIL / terms.tail * (terms.tail < 1), A_SCENARIO * terms.scenarios * (terms.scenarios > 1))
    return math.floor(min(max(runs, 1) * limits.FRONT if len(terms.goals) > 1 else runs, MOST_SHARE * budget))


def next_scenarios(learner: Learner, found: Recommendation, earlier: Sequence[TrialRow], count: int) -> list[int]:
    """For `count` new groups of runs, after the round's `earlier` ones."""
    first = len({trial.grp for trial in earlier})
    return [(first + at) % learner.parts.terms.scenarios for at in range(count)]


def scored(learner: Learner, trials: Sequence[TrialRow], found: Recommendation) -> list[TrialRow]:
    """Copies, in which the mean of a point's values estimates the goal there, and that of its excesses each limit."""
    if learner.parts.plain:
        return list(trials)
    terms, result, by_point = learner.parts.terms, list(trials), defaultdict(list)
    for at, trial in enumerate(trials):
        if trial.value is not None:
            by_point[trial.point].append(at)
    for places in by_point.values():
        runs = [trials[at] for at in places]
        params = learner.space.to_params(runs[0].params)
        numbers = np.array([learner.parts.numbers(params, outputs_of(run)) for run in runs])
        table = scores(terms, numbers, np.array([run.scenario for run in runs]))
        for at, value, excesses in zip(places, table[:, 0].tolist(), pack(table[:, 1 : 1 + terms.limits]), strict=True):
            result[at] = dataclasses.replace(trials[at], value=learner.sign * value, excesses=excesses)
    return result

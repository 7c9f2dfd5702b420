"""The answer's value in each scenario."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from zonat_client.errors import brief
from zonat_client.records import Best, Estimate
from zonat_server.optimizers.base import Excesses, Prospect
from zonat_server.store.rows import LogEntry, TrialRow
from zonat_server.study.feasibility import updated
from zonat_server.study.history import History, possible
from zonat_server.study.intervals import finite

FAILURES = 2  # without a success, before a scenario is called broken


def with_scenarios(best: Best, prospect: Prospect, runs: Sequence[TrialRow], history: History) -> Best:
    """The mean of the runs' values, by the model and by the answer's own `runs`, which it has not seen."""
    learner, own = history.learner, [run for run in runs if run.value is not None]
    parts = [at for at, part in enumerate(learner.parts.terms.parts) if part.term == 0]
    means, errors, noises = (each[parts] for each in prospect.channels)
    prior = np.array([means.sum(0), np.hypot.reduce(errors, 0, initial=0), np.hypot.reduce(noises, 0, initial=0)])
    numbers, found, broken = learner.numbers(own)[:, parts].sum(1, keepdims=True), {}, []
    every: list[LogEntry | TrialRow] = [*history.entries, *runs]
    for at, name in enumerate(learner.spec.scenarios):
        values = [run.value for run in every if run.scenario == at]
        if not (seen := [value for value in values if value is not None]):
            broken += [name] * (len(values) >= FAILURES)
            continue
        (mean,), (error,), _ = updated(Excesses(*prior[:, [at]]), numbers[[run.scenario == at for run in own]])
        centre = np.clip(learner.sign * mean, *(ends := possible(np.array(seen))))
        value, low, high = (finite(each) + 0.0 for each in np.clip(centre + np.array([0, -1.96, 1.96]) * error, *ends))
        found[name] = Estimate(value, (low, high))
    if not broken:
        return dataclasses.replace(best, scenarios=found)
    which = f"scenario{'s' * (len(broken) > 1)} {', '.join(map(brief, broken))}"
    note = f"Every run of {which} failed, so this answer and its figures say nothing of what happens there."
    return dataclasses.replace(best, scenarios=found, note=f"{note} {best.note}".strip())

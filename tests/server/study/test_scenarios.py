from collections import Counter

import numpy as np
import pytest

from tests.server.study.support import open_client, spend
from zonat_client import ConflictError, Float, InvalidInputError

SPACE = {"x": Float(0, 1, start=0.9)}
SEASONS = {"winter": (0.1, 0), "spring": (0.9, -1), "summer": (0.5, 0), "autumn": (0.9, -1.2), 5: (0.9, -1.4)}


def cost(x, scenario):
    """The worst is least at 0.3, where winter and summer bind. The mean is least at 0.66."""
    centre, level = SEASONS[scenario]
    return 2 * (x - centre) ** 2 + level


def solved(budget=60, **problem):
    def run(trial):
        return cost(trial.params["x"], trial.scenario) + 0.01 * np.random.default_rng([trial.seed, trial.id]).normal()

    study = open_client().create_study("s", SPACE, budget=budget, scenarios=list(SEASONS), seed=0, **problem)
    return spend(study, run, batch=4), study.best()


def test_the_worst_scenario_is_minimized_with_most_runs_on_those_that_bind():
    trials, best = solved(goal="minimize worst(value)")
    assert best.params["x"] == pytest.approx(0.3, abs=0.03)
    runs = Counter(trial.scenario for trial in trials)
    assert runs["winter"] + runs["summer"] > 0.6 * len(trials)
    truths = {name: cost(best.params["x"], name) for name in SEASONS}
    assert {name: each.value for name, each in best.scenarios.items()} == pytest.approx(truths, abs=0.1)
    assert best.value == pytest.approx(max(truths.values()), abs=0.02)


def test_a_mean_weighs_the_scenarios_equally():
    _, best = solved()
    assert best.params["x"] == pytest.approx(0.66, abs=0.06)
    assert best.value == pytest.approx(np.mean([cost(best.params["x"], name) for name in SEASONS]), abs=0.02)
    assert np.ptp(best.interval) < 0.1  # the scenarios themselves differ by 1


def test_a_limit_may_hold_in_every_scenario():
    _, best = solved(constraints=["worst(value) <= 0.32"])
    assert 0.45 < best.params["x"] < 0.505


def test_other_scenarios_are_another_problem():
    client = open_client()
    client.create_study("s", SPACE, budget=30, scenarios=["a", "b"])
    with pytest.raises(ConflictError, match="scenarios was"):
        client.create_study("s", SPACE, budget=30, scenarios=["b", "a"])


@pytest.mark.parametrize(
    ("scenarios", "cause"),
    [
        ("winter", "must be a list"),
        (["a", "a"], "twice"),
        (range(101), "limit of 100"),
        (range(12), "at least 36 runs"),
    ],
)
def test_bad_scenarios_are_refused(scenarios, cause):
    with pytest.raises(InvalidInputError, match=cause):
        open_client().create_study("s", SPACE, budget=30, scenarios=scenarios)

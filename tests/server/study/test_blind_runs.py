"""Runs that no model chooses: the look across the space, and those of a search that has found nothing."""

import numpy as np
import pytest

from tests.server.study.support import SPACE, spend
from zonat_client import Choice, Float, Int
from zonat_server.optimizers.default.look import sights
from zonat_server.study.learner import Learner
from zonat_server.study.probation import LONGEST_WAIT


def times_run(study):
    """For each point of the look. Repeats aside."""
    space = Learner(study.status().spec).space
    ran = [trial.params for trial in study.trials() if trial.role == "sample"]
    return [ran.count(space.params_at(point)) for point in sights(space.domain, 1)]


@pytest.mark.parametrize("batch", [1, 30])
def test_a_raised_budget_adds_to_the_look_and_repeats_none_of_it(client, batch):
    study = client.create_study("s", SPACE, budget=20, seed=1)
    for budget, runs in (20, 0), (70, 8), (250, 24):
        study.set_budget(budget)
        spend(study, batch=batch)
        assert times_run(study) == [1] * runs + [0] * (24 - runs)


@pytest.mark.parametrize(
    "problem",
    [
        {"constraints": ["x + y + z == 1"]},
        {"constraints": ["x * y <= 1", "value <= 50"]},
        {"scenarios": ["a", "b"]},
        {"parameters": SPACE | {"c": Choice(["p", "q"]), "k": Int(1, 99, log=True, when={"c": "q"})}},
    ],
    ids=str,
)
def test_no_space_makes_the_search_forget_that_it_has_looked(client, problem):
    study = client.create_study("s", budget=150, seed=1, **{"parameters": SPACE | {"z": Float(0, 1)}} | problem)
    ran = [trial for trial in spend(study, batch=4) if trial.role == "sample"]
    assert sum((trial.params["x"] - 1) ** 2 + (trial.params["y"] + 2) ** 2 > 20 for trial in ran[60:]) < 20


@pytest.mark.parametrize(("width", "looked"), [(0.3, 24), (5, 0)])
def test_imports_stand_in_for_the_look_only_if_they_spread_and_never_for_the_start(client, width, looked):
    study = client.create_study("s", SPACE, budget=250, seed=1)
    points = (5 - width) * 0.9 + np.random.default_rng(0).uniform(-width, width, (80, 2))
    study.add_many([({"x": x, "y": y}, (x - 1) ** 2 + (y + 2) ** 2) for x, y in points])
    ran = spend(study, most=90)
    assert {"x": 0, "y": 0} in [trial.params for trial in ran[:8]]
    assert sum(times_run(study)) == looked


def outrun(client, end):
    """A study whose first trial is still out, after quick ones have ended until it waits."""
    study = client.create_study("s", SPACE, budget=200, seed=1)
    (slow,) = study.ask(lease=86_400)
    while trials := study.ask(lease=60):
        end(study, trials[0])
    return study, slow


QUICK = [lambda study, trial: study.fail(trial, "diverged"), lambda study, trial: study.tell(trial, 1e9)]


@pytest.mark.parametrize("end", QUICK, ids=["failures", "penalties"])
def test_quick_runs_that_tell_nothing_leave_most_of_the_budget_until_a_slow_one_ends(client, end):
    study, slow = outrun(client, end)
    assert 35 < study.status().evaluations < 45
    study.tell(slow, 1.0)
    assert study.ask(lease=60)


def test_the_wait_ends_in_case_the_slow_run_has_hung(client, clock):
    study, _ = outrun(client, QUICK[0])
    clock.now += LONGEST_WAIT - 1
    assert not study.ask(lease=60)
    clock.now += 2
    assert study.ask(lease=60)


def test_an_ask_that_names_no_lease_never_waits(client):
    assert outrun(client, QUICK[0])[0].ask()


def test_a_slow_run_holds_up_no_search_that_is_learning(client):
    study, _ = outrun(client, lambda study, trial: study.tell(trial, 1e9 + 1e7 * trial.params["x"]))
    assert study.status().evaluations == 199


def test_no_runs_are_kept_to_compare_with_a_start_that_fails(client):
    study, rng = client.create_study("s", SPACE, budget=300, seed=1), np.random.default_rng(0)
    ran = spend(study, lambda trial: np.nan if trial.params["x"] < 1 else 0.1 * trial.params["x"] + rng.normal())
    assert sum(trial.role in ("confirm", "confirm-start", "run-off") for trial in ran) == 16

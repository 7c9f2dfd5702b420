"""`compare` and `confirm`, through a study."""

from collections import Counter

import numpy as np
import pytest

from tests.server.study.support import SPACE, bowl, open_client, spend
from zonat_client import Choice, Float
from zonat_client.errors import InvalidInputError
from zonat_client.transport import StudyRef

MINE, OPTIMUM = {"x": 2.0, "y": -2.0}, {"x": 1.0, "y": -2.0}


def mean(params):
    return (params["x"] - 1) ** 2 + (params["y"] + 2) ** 2


def by_seed(trial):
    return bowl(trial) + 10 * np.random.default_rng(trial.seed).normal() * (trial.role == "compare")


def test_the_answer_and_each_setting_run_on_the_same_fresh_seeds(study):
    earlier, before = spend(study), study.best()
    assert study.compare({"mine": MINE, "optimum": OPTIMUM}, runs=30).budget == 190
    waiting = study.best()
    assert (waiting.confirmed, waiting.comparisons["mine"].runs, study.status().finished) == (True, 0, False)
    runs = study.ask(200)
    assert study.best().confirmed
    study.tell_many([(trial, by_seed(trial)) for trial in runs])
    best = study.best()
    assert (study.status().finished, best.evaluations, best.params) == (True, 190, before.params)
    assert sorted(Counter(trial.seed for trial in runs).values()) == [3] * 30
    assert not {trial.seed for trial in runs} & {trial.seed for trial in earlier}
    assert best.runs == before.runs + 30
    for name, params in ("mine", MINE), ("optimum", OPTIMUM):
        each = best.comparisons[name]
        assert (each.params, each.runs, each.feasibility) == (params, 30, None)
        assert each.value == pytest.approx(np.mean([by_seed(trial) for trial in runs if trial.params == params]))
        assert each.gain == pytest.approx(mean(params) - mean(best.params), abs=0.1)
        assert 0 < np.ptp(each.gain_interval) < np.ptp(each.interval) / 10


def test_a_gain_is_above_0_when_maximizing_too(client):
    study = client.create_study("demo", SPACE, budget=60, seed=1, goal="maximize", method="random")
    study.compare({"far": {"x": -5}}, runs=5)
    trials = spend(study, lambda trial: -bowl(trial))
    far = study.best().comparisons["far"]
    assert [trial.role == "compare" for trial in trials] == [False] * 60 + [True] * 10  # it waited for the answer
    assert (far.params, far.value) == ({"x": -5, "y": 0}, pytest.approx(-40, abs=0.3))
    assert far.gain_interval[0] > 30


def test_with_no_settings_it_settles_the_gain_over_the_start(study):
    def faint(trial):
        return mean(trial.params) + (trial.role in ("confirm", "confirm-start", "compare")) * noise(trial)

    def noise(trial):
        return 8 * (-1) ** (trial.group // (1 + any(trial.params.values())))

    spend(study, faint)
    before = study.best()
    assert not before.improved
    assert before.runs_to_settle > 0
    study.compare(runs=100)
    spend(study, faint, batch=50)
    best = study.best()
    assert (best.runs - before.runs, best.start_runs - before.start_runs, best.comparisons) == (100, 100, {})
    assert (best.improved, best.runs_to_settle) == (True, None)


def test_the_same_runs_in_several_looks_give_a_wider_interval(client):
    widths = []
    for looks in 1, 4:
        study = client.create_study(str(looks), SPACE, budget=30, seed=1, method="random")
        spend(study)
        for _ in range(looks):
            study.compare({"mine": MINE}, runs=40 // looks)
            spend(study, lambda trial: 9.0 * (trial.params == MINE) * (trial.group % 2) + trial.group % 5, batch=80)
        assert study.best().comparisons["mine"].runs == 40
        widths.append(np.ptp(study.best().comparisons["mine"].gain_interval))
    assert 1.3 < widths[1] / widths[0] < 1.7


def test_a_setting_that_fails_or_is_the_answer_says_so_and_the_budget_is_spent(study):
    spend(study)
    params = study.best().params
    study.compare({"same": params, "broken": MINE}, runs=4)
    runs = spend(study, lambda trial: np.nan if trial.params == MINE else bowl(trial))
    same, broken = study.best().comparisons.values()
    assert len({(trial.seed, str(trial.params)) for trial in runs}) == 12
    assert (same.gain, same.gain_interval, same.value) == (0, (0, 0), study.best().value)
    assert (broken.value, broken.gain, broken.runs, broken.failed_runs) == (None, None, 0, 4)
    assert (study.best().params, study.status().finished) == (params, True)


def test_a_better_setting_that_breaks_a_limit_is_told_apart(client):
    study = client.create_study("demo", SPACE, budget=40, seed=1, constraints=["load <= 0.5", "x + y <= 3"])
    spend(study, run := lambda trial: {"value": bowl(trial), "load": trial.params["x"]})
    with pytest.raises(InvalidInputError, match=r"setting 'far': it breaks the rule 'x \+ y <= 3'"):
        study.compare({"far": {"x": 4, "y": 4}})
    assert study.compare({"optimum": OPTIMUM}, runs=20).budget == 80
    spend(study, run, batch=40)
    each = study.best().comparisons["optimum"]
    assert each.gain < 0
    assert each.feasibility < 0.01


def test_bad_requests_are_refused_and_add_nothing(client, study):
    for settings, runs, why in ({"a": {"x": 9}}, 5, "setting 'a': x"), ({"a": {"z": 0}}, 5, "'z'"), ({}, 10**6, "runs"):
        with pytest.raises(InvalidInputError, match=why):
            study.compare(settings, runs=runs)
    study.compare({str(at): MINE for at in range(20)}, runs=1)
    with pytest.raises(InvalidInputError, match="21 settings in one study"):
        study.compare({"more": MINE})
    assert study.status().budget == 121
    with pytest.raises(InvalidInputError, match="one goal"):
        client.create_study("two", SPACE, budget=100, goal=["minimize a", "minimize b"]).compare()


def test_a_setting_that_turns_a_parameter_on_gets_its_start(client):
    space = {"solver": Choice(["direct", "iterative"]), "relax": Float(0, 2, start=0.5, when={"solver": "iterative"})}
    study = client.create_study("demo", space, budget=6, seed=1, method="random")
    spend(study, lambda trial: 1.0)
    study.compare({"mine": {"solver": "iterative"}}, runs=2)
    assert study.best().comparisons["mine"].params == {"solver": "iterative", "relax": 0.5}


def test_a_request_survives_a_restart_and_counts_once_if_retried(tmp_path):
    for most in 20, 13, 4, None:
        with open_client(tmp_path / "a.db") as client:
            study = client.create_study("demo", SPACE, budget=30, seed=1, method="random")
            client._transport.compare(StudyRef("demo"), {"mine": MINE}, 5, "once")
            spend(study, most=most)
            best = study.best()
    assert (best.evaluations, best.comparisons["mine"].runs) == (40, 5)


def test_what_a_new_search_interrupts_is_run_against_its_answer(study):
    spend(study)
    study.compare({"mine": MINE}, runs=10)
    spend(study, most=5)
    study.set_budget(220)
    later = spend(study)
    best = study.best()
    assert sum(trial.params == MINE for trial in later) == 7
    assert (best.evaluations, best.comparisons["mine"].runs, study.status().finished) == (220, 9, True)
    assert best.comparisons["mine"].gain == pytest.approx(1 - mean(best.params), abs=0.3)


def test_a_setting_that_has_run_is_compared_with_a_later_answer_too(study):
    study.compare({"mine": MINE}, runs=10)
    spend(study)
    study.set_budget(220)
    spend(study)
    low, high = (best := study.best()).comparisons["mine"].gain_interval
    assert (low + high) / 2 == pytest.approx(1 - mean(best.params), abs=0.3)


def test_comparing_with_a_setting_leaves_the_gain_over_the_start(study):
    spend(study)
    before = study.best()
    study.compare({"mine": MINE}, runs=20)
    spend(study, by_seed, batch=40)
    assert (study.best().gain, study.best().gain_interval) == (before.gain, before.gain_interval)


@pytest.mark.parametrize("begun", [0, 6])
def test_a_lower_budget_takes_back_what_has_not_begun(study, begun):
    spend(study)
    study.compare({"mine": MINE}, runs=1000)
    spend(study, most=begun)
    with pytest.raises(InvalidInputError, match=f"{100 + begun} trials have been handed out"):
        study.set_budget(99 + begun)
    assert [study.set_budget(110).budget for _ in range(2)] == [110, 110]
    spend(study)
    assert study.compare({"optimum": OPTIMUM}, runs=4).budget == 118
    spend(study)
    assert ([each.runs for each in study.best().comparisons.values()], study.best().evaluations) == ([5, 4], 118)


@pytest.mark.parametrize("confirm", [0, 1, 30])
def test_confirm_sets_the_runs_that_are_kept_and_compare_adds_to_them(client, confirm):
    study = client.create_study("demo", SPACE, budget=60, seed=1, confirm=confirm)
    roles = [trial.role in ("run-off", "confirm", "confirm-start") for trial in spend(study, batch=4)]
    assert roles == [False] * (60 - confirm) + [True] * confirm
    assert study.best().confirmed == (confirm > 0)
    study.compare(runs=10)
    spend(study)
    assert (study.best().confirmed, study.best().improved, study.best().evaluations) == (True, True, 80)


def test_an_output_weighs_scenarios_equally_however_often_each_ran(client):
    rng, levels = np.random.default_rng(0), {"winter": 10, "spring": 1, "summer": 1}
    study = client.create_study("demo", SPACE, budget=60, seed=1, goal="minimize worst(cost)", scenarios=[*levels])
    study.compare({"mine": MINE}, runs=6)
    spend(study, lambda t: {"cost": bowl(t) + 9 * levels[t.scenario], "wait": levels[t.scenario] + rng.normal() / 10})
    best = study.best()
    low, high = best.outputs["wait"].interval
    assert 3.5 < low < best.outputs["wait"].value < high < 4.5
    assert [*best.scenarios] == [*levels]
    assert best.comparisons["mine"].gain == pytest.approx(1 - mean(best.params), abs=0.4)

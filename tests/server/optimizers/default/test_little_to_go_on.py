"""The default method when the runs give its model little to go on."""

import itertools

import numpy as np
import pytest

from tests.server.optimizers.default.problems import exact, noisy, tune
from zonat_client import Float
from zonat_server import open_local

pytestmark = [pytest.mark.quality, pytest.mark.filterwarnings("error::RuntimeWarning")]
BOX = {"low": -2, "high": 2}


def sphere(x):
    return ((x - 1) ** 2).sum()


def test_a_whole_budget_asked_at_once_and_told_in_any_order():
    objective = noisy(sphere, 0.1)
    with open_local() as client:
        study = client.create_study("s", {"x": Float(-2, 2, size=3)}, budget=300, seed=1)
        while trials := study.ask(300):
            np.random.default_rng(0).shuffle(trials)
            study.tell_many([(trial, objective(np.array(trial.params["x"]), 0)) for trial in trials])
        assert sphere(np.array(study.best().params["x"])) < 0.1


@pytest.mark.parametrize(("outside", "deviation"), [(np.nan, 0), (np.nan, 0.003), (1e9, 0)])
def test_only_a_small_region_around_the_start_runs(outside, deviation):
    objective = noisy(lambda x: outside if np.abs(x).max() > 0.25 else ((x - 0.15) ** 2).sum(), deviation)
    assert tune(objective, np.zeros(6), 250, seed=2, **BOX).x == pytest.approx([0.15] * 6, abs=0.04)


@pytest.mark.parametrize(("size", "outside"), [(6, np.nan), (2, 1e9)])
def test_a_start_outside_the_region_that_runs(size, outside):
    objective = exact(lambda x: outside if x[0] < 0.6 else sphere(x))
    assert tune(objective, np.zeros(size), 100, seed=1, **BOX).x == pytest.approx([1] * size, abs=0.01)


def test_a_spell_in_which_every_run_fails_costs_only_its_runs():
    calls = itertools.count()
    objective = noisy(lambda x: np.nan if 40 <= next(calls) < 340 else sphere(x), 0.1)
    assert sphere(tune(objective, np.zeros(4), 500, **BOX).x) < 0.003


def test_a_lucky_early_centre_is_not_the_answer_when_values_are_zero_or_one():
    rng = np.random.default_rng(0)
    run = tune(lambda x, _: float(rng.random() < 0.02 + sphere(x) / 6), [0], 600, **BOX)
    assert run.values[0] == 0
    assert run.x == pytest.approx([1], abs=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_a_game_is_not_played_so_widely_that_the_plateau_hides_the_wins(seed):
    rng = np.random.default_rng(seed)
    run = tune(lambda x, _: float(rng.random() > 0.1 + 0.7 * np.exp(-2 * x @ x)), [0.3] * 2, 100, seed=seed, **BOX)
    assert run.optimizer.describe(run.state).spread.max() < 0.6


@pytest.mark.slow
def test_a_game_with_a_plateau_ends_near_its_best():
    def chance(x):
        return 0.9 - 0.7 * np.exp(-2 * sphere(x + 0.6))

    rng = np.random.default_rng(0)
    runs = [tune(lambda x, _: float(rng.random() < chance(x)), [0] * 3, 600, seed=seed, **BOX) for seed in range(7)]
    assert np.median([chance(run.x) for run in runs]) < 0.3  # from 0.63


@pytest.mark.slow
def test_a_game_that_is_level_at_the_scale_of_a_step_is_played_more_widely():
    def chance(x):
        return 0.9 - 0.7 * np.exp(-sphere(x - 3) / 60)

    rng = np.random.default_rng(0)
    runs = [tune(lambda x, _: float(rng.random() < chance(x)), np.zeros(3), 600, seed=seed) for seed in range(5)]
    assert np.median([chance(run.x) for run in runs]) < 0.4  # from 0.59

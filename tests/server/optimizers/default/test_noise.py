"""The default method optimizes the mean, whatever the noise, the seeds and the failures do."""

import numpy as np
import pytest

from tests.server.optimizers.default.problems import ellipsoid, exact, noisy, tune
from zonat_server import minimize

pytestmark = [pytest.mark.quality, pytest.mark.filterwarnings("error::RuntimeWarning")]


@pytest.mark.parametrize("honours_seeds", [False, True])
@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 9), marks=pytest.mark.slow)], ids=["2", "7"])
def test_rare_events_count_so_the_mean_is_least_not_the_median(honours_seeds, seeds):
    rng = np.random.default_rng(0)

    def objective(x, seed):
        return (x[0] - 0.8) ** 2 + 4 * ((np.random.default_rng(seed) if honours_seeds else rng).random() < x[0] / 4)

    answers = [tune(objective, [0.8], 10_000, low=0, high=1, step=0.25, seed=k).x[0] for k in seeds]
    assert answers == pytest.approx([0.3] * len(seeds), abs=0.2)
    assert np.median(answers) == pytest.approx(0.3, abs=0.15)


def test_a_rare_cost_that_strikes_everywhere_alike_leaves_the_optimum_sharp():
    loss, rng = ellipsoid(4, 10), np.random.default_rng(0)

    def objective(x, _):
        return loss(x) + 0.1 * rng.normal() + 300 * (rng.random() < 0.04)

    answers = [tune(objective, np.zeros(4), 600, low=-3, high=3, seed=k).x for k in range(3)]
    assert np.median([loss(x) for x in answers]) < 0.01 * loss(np.zeros(4))


@pytest.mark.parametrize("seed", range(2))
def test_noise_that_a_shared_seed_cancels_is_not_taken_for_events(seed):
    def objective(x, seed):
        return (abs(x[0]) - 2.5) ** 2 + (x[1] - 1) ** 2 + 0.1 * np.random.default_rng(seed).normal()

    runs = tune(objective, [0, 0], 600, low=-5, high=5, step=2.5, seed=seed).state.runs
    assert not runs.event_sizes.any()


def test_skewed_noise_whose_size_depends_on_the_place():
    rng = np.random.default_rng(0)
    # The mean is least at 1 - e^0.5 / 2 = 0.18 on each axis, and the median near 0.5.
    run = tune(lambda x, _: ((x - 1) ** 2).sum() + (2 + x.sum()) * rng.lognormal(), [1, 1], 6000, low=-1, high=2)
    assert run.x.mean() == pytest.approx(0.18, abs=0.15)


def test_rare_symmetric_spikes_with_no_mean_leave_an_exact_objective_sharp():
    loss, rng = ellipsoid(4, 10), np.random.default_rng(0)
    assert loss(tune(lambda x, _: loss(x) + (rng.random() < 0.1) * rng.standard_cauchy(), np.zeros(4), 500).x) < 1e-9


def test_wide_log_normal_noise_does_not_stall_it():
    loss, rng = ellipsoid(3, 10), np.random.default_rng(0)
    answers = [tune(lambda x, _: loss(x) * rng.lognormal(0, 1.5), np.zeros(3), 800, seed=k).x for k in range(3)]
    assert max(map(loss, answers)) < 0.02 * loss(np.zeros(3))


def test_symmetric_outliers_cost_little():
    loss, rng = ellipsoid(4, 10), np.random.default_rng(0)

    def objective(x, _):
        return loss(x) + rng.normal() * (300 if rng.random() < 0.05 else 1)

    assert loss(tune(objective, np.zeros(4), 1000, low=-3, high=3).x) < 0.02


def test_noise_in_proportion_to_the_value_with_any_offset():
    loss, rng = ellipsoid(3, 10), np.random.default_rng(0)
    assert loss(tune(lambda x, _: loss(x) * (1 + 0.3 * rng.normal()) - 100, np.zeros(3), 600).x) < 1e-5


def test_the_optimum_is_that_of_all_seeds_not_of_one():
    def objective(x, seed):
        return ((x - np.random.default_rng(seed).normal(size=5)) ** 2).sum()

    run = tune(objective, np.full(5, 2), 2000, low=-5, high=5, step=2.5)
    assert run.x @ run.x < 0.2  # one seed's optimum gives about 5
    assert run.optimizer.recommend(run.state).standard_error > 0.01


def test_shared_seeds_help_where_they_are_honoured():
    def loss(x):
        return (np.exp(x - 1) - x).sum()

    def regret(objective, seed):
        return loss(tune(objective, np.zeros(3), 500, seed=seed).x)

    honoured = [regret(lambda x, seed: loss(x) + np.random.default_rng(seed).normal(), k) for k in range(3)]
    ignored = [regret(noisy(loss, 1, k), k) for k in range(3)]
    assert np.median(honoured) < 0.2 * np.median(ignored)


def test_keeps_clear_of_a_bound_at_which_the_cost_soars():
    def objective(x, seed):
        return (x * np.random.default_rng(seed).exponential(size=6) + 1 / x).sum()

    run = tune(objective, np.full(6, 8), 1500, low=0.01, step=4)
    assert (run.x + 1 / run.x).sum() < 12.2


@pytest.mark.parametrize("deviation", [0, 0.003])
def test_steers_away_from_where_runs_crash(deviation):
    objective = noisy(lambda x: np.nan if x[0] > 0.7 else (x[0] - 0.6) ** 2, deviation)
    run = tune(objective, [0.68], 200, low=0, high=1, step=0.25)
    assert np.isnan(run.values[100:]).mean() < 0.7 * np.isnan(run.values[:20]).mean()
    assert run.x == pytest.approx([0.6], abs=0.03)


def test_the_answer_runs_when_the_slope_leads_into_the_crashes():
    objective = noisy(lambda x: np.nan if x.sum() > 2 else ((x - 1) ** 2).sum(), 0.01)
    assert 1.8 < tune(objective, np.zeros(4), 600).x.sum() <= 2


@pytest.mark.parametrize(("size", "deviation", "budget", "regret"), [(1, 0, 100, 1e-9), (4, 1, 600, 0.02)])
def test_random_failures_change_little(size, deviation, budget, regret):
    loss, rng = ellipsoid(size, 10), np.random.default_rng(0)
    objective = noisy(lambda x: np.nan if rng.random() < 0.1 else loss(x), deviation)
    assert max(loss(tune(objective, np.full(size, 3), budget, seed=k).x) for k in range(3)) < regret


def test_a_huge_penalty_in_place_of_a_failure():
    objective = exact(lambda x: 1e300 if x[0] > 1.2 else ((x - 1) ** 2).sum())
    assert tune(objective, [1.1, 0], 300).x == pytest.approx([1, 1], abs=1e-3)


def test_through_a_study():
    loss = ellipsoid(3, 10)
    objective = noisy(loss, 0.1)
    assert loss(minimize(lambda x: objective(x, 0), np.zeros(3), budget=300, seed=1).x) < 0.01

"""Stopping when the gain is clear, and what that does to its interval."""

import numpy as np
import pytest
from scipy import stats

from tests.benchmarks.sureness import CASES, outcome
from tests.server.study.stopping import NOISES, confirmation, coverage, gaussian
from tests.server.study.support import SPACE, bowl, spend
from zonat_server.study.intervals import gain_interval, mean_interval
from zonat_server.study.looks import miss_at, runs_to_settle

AFTER = "run-off", "confirm", "confirm-start"


@pytest.mark.parametrize("counts", [[10], [10, 20], [50, 51], [4, 104, 204], [30, 35, 90, 400]])
def test_all_looks_together_miss_as_often_as_they_may(counts):
    bounds = stats.norm.isf([miss_at(counts[: at + 1]) / 2 for at in range(len(counts))])
    correlations = np.sqrt(np.minimum.outer(counts, counts) / np.maximum.outer(counts, counts))
    covered = stats.multivariate_normal(cov=correlations).cdf(bounds, lower_limit=-bounds)
    assert 1 - covered == pytest.approx(0.05 - 0.01 / len(counts), abs=5e-4)


@pytest.mark.parametrize(
    ("name", "studies"),
    [("Gaussian, no gain", 100), *(pytest.param(name, 1000, marks=pytest.mark.slow) for name in NOISES)],
)
def test_the_gain_is_covered_when_a_user_stops_at_a_pleasing_one(name, studies):
    assert coverage(name, studies).min() >= 0.95 - 2.5 * (0.05 / studies) ** 0.5


@pytest.mark.parametrize(
    ("values", "start_runs"),
    [((5, 0), 30), ((0, 0), 30), ((0.4, 0), 45)],
    ids=["clear", "cannot become clear", "open"],
)
def test_the_start_runs_on_only_while_the_gain_is_open(values, start_runs):
    def pairs(rng, count):
        return np.array([[1, 1], [1, -1], [-1, 1], [-1, -1], [0, 0]])[np.arange(count) % 5] + values

    before, after = confirmation(pairs, None, 90, np.empty(0))
    assert (len(before), len(after)) == (start_runs, 90 - start_runs)


def test_a_gain_that_only_shared_seeds_make_clear_keeps_them_to_the_end():
    before, after = confirmation(gaussian(0.1, 0.999)[0], np.random.default_rng(0), 90, np.empty(0))
    assert len(before) == len(after)


def test_the_runs_to_settle_mostly_do_and_a_quarter_of_them_mostly_do_not():
    (pairs, _, _), rng, shown = gaussian(0.4), np.random.default_rng(0), []
    for _ in range(150):
        table = pairs(rng, 20)
        table += [0.4, 0] - table.mean(0)
        interval = gain_interval(*(dict(enumerate(side)) for side in table.T), np.empty(0), miss_at([20]))
        if more := runs_to_settle(0.4, interval, [20], 20, np.empty(0)):
            sides = (np.r_[table, pairs(rng, count)].T for count in (more, more // 4))
            ends = [
                gain_interval(*(dict(enumerate(s)) for s in two), np.empty(0), miss_at([20, len(two.T)]))
                for two in sides
            ]
            shown.append([low > 0 for low, _ in ends])
    enough, quarter = np.mean(shown, 0)
    assert 0.7 < enough < 0.95
    assert quarter < 0.4


def test_one_run_of_the_start_gives_no_interval_but_the_runs_that_would(client):
    study = client.create_study("demo", SPACE, budget=30, seed=1)
    spend(
        study, lambda trial: np.nan if trial.role != "confirm-start" and not any(trial.params.values()) else bowl(trial)
    )
    assert (study.best().gain_interval, study.best().runs_to_settle) == (None, 3)
    study.compare(runs=3)
    spend(study)
    assert study.best().improved


def test_the_searchs_runs_of_the_start_let_a_small_study_show_a_plain_gain(client):
    study = client.create_study("demo", SPACE, budget=30, seed=1)
    spend(study)
    assert (study.best().start_runs, study.best().improved) == (1, True)


def test_a_streak_of_wins_and_losses_is_not_taken_for_no_noise():
    low, high = gain_interval(dict.fromkeys(range(4), 1.0), dict.fromkeys(range(9), 0.0), np.zeros(9), levels=(0, 1))
    assert 0 < low < 0.6
    assert high == 1


def test_events_nearby_count_only_at_a_rate_that_many_runs_leave_possible():
    nearby, runs = 20.0 * (np.arange(200) % 10 == 0), np.zeros(2000)
    few, many = (mean_interval(dict(enumerate(runs[:count])), nearby)[1] for count in (20, 2000))
    assert few > 1.96 * 20 * (0.1 / 20) ** 0.5
    assert 20 * 3 / 2000 < many < 20 * 8 / 2000  # the rule of three, and some


@pytest.mark.quality
@pytest.mark.parametrize(("studies", "least"), [(4, 2), pytest.param(20, 14, marks=pytest.mark.slow)])
def test_the_gain_of_an_epidemic_model_is_mostly_shown(studies, least):
    shown, _, kept, _, _ = np.array([outcome(CASES["epidemic"], seed) for seed in range(studies)]).T
    assert shown.sum() >= least
    assert kept.max() <= CASES["epidemic"].budget / 4


@pytest.mark.parametrize("noise", [bowl, lambda t: abs(t.params["x"] - 0.1) ** 0.5], ids=["little", "none"])
def test_without_much_noise_the_search_keeps_its_runs(client, noise):
    trials = spend(client.create_study("demo", SPACE, budget=200, seed=1), noise, batch=4)
    assert sum(trial.role in AFTER for trial in trials) == 13

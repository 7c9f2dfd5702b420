"""Searches over integers, mixtures and small spaces."""

import numpy as np
import pytest

from tests.server.optimizers.default.spaces import ON, SWITCH, choice, domain_of, integer, real, search

pytestmark = pytest.mark.quality


@pytest.mark.parametrize("high", [20, 10_000])
def test_an_integer_with_a_small_step_does_not_freeze(high):
    domain = domain_of(integer(0, high, start=3, step=0.01), real(0, 1))
    best, _ = search(domain, lambda x, _: (x[0] - 7) ** 2 + (x[1] - 0.2) ** 2, 50)
    assert best == pytest.approx([7, 0.2], abs=0.01)


def test_a_log_scaled_integer_is_found_at_either_end():
    domain = domain_of(integer(1, 10**6, log=True), integer(1, 10**6, log=True))
    best, _ = search(domain, lambda x, _: np.sum(np.log(x / [2, 50_000]) ** 2), 70)
    assert best == pytest.approx([2, 50_000], rel=0.01)


def test_an_unbounded_integer_travels_far():
    domain = domain_of(integer(-np.inf, np.inf, start=0, step=1), SWITCH)
    assert search(domain, lambda x, _: abs(x[0] + 300) + 5 * x[1], 90)[0].tolist() == [-300, -1]


def test_a_real_follows_an_integer_along_a_narrow_valley():
    domain = domain_of(integer(0, 30, start=2), real(0, 10))
    best, _ = search(domain, lambda x, _: 1e3 * (x[1] - 0.3 * x[0]) ** 2 + 0.1 * (x[0] - 21) ** 2, 70)
    assert best == pytest.approx([21, 6.3], abs=0.01)


def test_the_best_numbers_depend_on_the_choice():
    rng = np.random.default_rng(0)

    def run(x, _):
        cost, centre, count = [(2, 0, 5), (0, 3, 14), (3, -2, 8), (1.5, 1, 10)][int(x[0])]
        return cost + (x[1] - centre) ** 2 + 0.1 * (x[2] - count) ** 2 + 0.1 * rng.normal()

    best, _ = search(domain_of(choice(4), real(-5, 5), integer(0, 20)), run, 140, workers=6)
    assert best[0] == 1
    assert (best[1] - 3) ** 2 + 0.1 * (best[2] - 14) ** 2 < 0.2


def test_a_small_space_spends_the_rest_on_the_best_candidates():
    rng = np.random.default_rng(1)
    means = np.array([3, 5, 0.4, 6, 4, 0, 7, 3.5])
    best, tried = search(domain_of(choice(8)), lambda x, _: means[int(x[0])] + rng.normal(), 300)
    assert best[0] == 5
    assert len(np.unique(tried)) == 8
    assert np.isin(tried, [2, 5]).mean() > 0.75


def test_the_mean_is_optimized_among_choices_with_rare_events():
    rng = np.random.default_rng(2)

    def run(x, _):
        return [2.5, 25 * (rng.random() < 0.12), 1.0][int(x[0])]

    assert search(domain_of(choice(3)), run, 300)[0][0] == 2


def test_the_mean_is_optimized_for_a_number_with_rare_events():
    """The median is least at 0.8, the mean at 0.3."""
    rng = np.random.default_rng(3)
    domain = domain_of(real(0, 1, start=0.8), ON)

    def objective(x, _):
        return (x[0] - 0.8) ** 2 + 4 * (rng.random() < x[0] / 4) + x[1]

    numbers, switches = np.transpose([search(domain, objective, 700, seed)[0] for seed in range(5)])
    assert sum(numbers < 0.6) >= 4
    assert all(switches == -1)


def test_it_does_not_settle_on_one_seeds_optimum():
    domain = domain_of(real(-4, 6), real(-4, 6), integer(-4, 6))
    best, _ = search(domain, lambda x, seed: np.sum((x - np.random.default_rng(seed).normal(size=3)) ** 2), 200)
    assert np.abs(best).max() < 0.4


def test_shared_seeds_cancel_noise_that_would_drown_everything():
    def run(x, seed):
        return (x[0] - 0.3) ** 2 + (x[1] != 2) + 100 * np.random.default_rng(seed).normal()

    assert search(domain_of(real(-2, 2), choice(4)), run, 100)[0] == pytest.approx([0.3, 2], abs=0.1)


def test_it_steers_away_from_crashes_and_its_answer_runs():
    def run(x, _):
        return np.nan if x[0] > 0.7 or x[1] == 1 else (x[0] - 0.9) ** 2 + (x[1] != 2)

    best, tried = search(domain_of(real(0, 1, start=0.68), choice(3)), run, 100)
    assert 0.62 < best[0] <= 0.7
    assert best[1] == 2
    assert np.mean([np.isnan(run(x, 0)) for x in tried[50:]]) < 0.25


def test_random_failures_do_not_move_the_answer():
    rng = np.random.default_rng(4)
    domain = domain_of(real(0, 1), integer(0, 400))
    best, _ = search(domain, lambda x, _: np.nan if rng.random() < 0.15 else np.sum((x / [1, 400] - 0.3) ** 2), 60)
    assert best == pytest.approx([0.3, 120], abs=0.01)


def test_a_huge_penalty_does_not_hide_the_optimum():
    def run(x, _):
        return 1e12 if x[0] + x[1] / 10 > 1.2 else (x[0] - 0.4) ** 2 + (x[1] - 3) ** 2 / 50

    assert search(domain_of(real(0, 1), integer(0, 10)), run, 70)[0] == pytest.approx([0.4, 3], abs=0.02)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_wild_noise_of_an_overloaded_queue_does_not_blur_the_stable_settings(seed):
    rng = np.random.default_rng(seed)

    def cost(servers, cache, routing):
        load = [9, 12, 7][int(routing)] / (servers * (1 + 0.15 * np.log(cache)))
        delay = 3 / (1 - load) if load < 0.95 else 60 + 8000 * (load - 0.95)
        return servers * (1.5 + 0.004 * cache) + [0, 1, 8][int(routing)] + delay

    def run(x, _):
        return cost(*x) * (1 + (0.02 if cost(*x) < 100 else 0.2) * rng.normal())

    best, _ = search(domain_of(integer(2, 24), integer(1, 4096, log=True), choice(3)), run, 150, seed)
    assert cost(*best) < min(cost(servers, cache, 0) for servers in range(2, 25) for cache in range(1, 200)) + 0.5

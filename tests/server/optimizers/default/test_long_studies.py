"""Thousands of runs: a point has many repeats, and useful runs leave the archive."""

import numpy as np
import pytest

from tests.server.optimizers.default.problems import ellipsoid, noisy, tune
from zonat_server.optimizers.default.models.quadratic import Misfit, pairs
from zonat_server.optimizers.default.noise.costs import frequent_cost
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.link import Link
from zonat_server.optimizers.default.observations import Observations


def test_all_rows_of_a_seed_or_of_a_point_are_paired_off():
    seeds, sites = np.array([7, 7, 7, 7, 1, 2, 3, 4, 5]), np.array([1, 2, 3, 4, 9, 9, 9, 9, 9])
    assert np.transpose(pairs(seeds, sites)).tolist() == [[0, 1], [2, 3], [4, 5], [6, 7]]


def test_many_repeats_of_skewed_noise_show_no_cost():
    for rng in map(np.random.default_rng, range(30)):
        points = np.r_[0.05 * rng.normal(size=(30, 12)).repeat(5, 0), rng.normal(size=(450, 12))]
        runs = Observations.of(points, (points**2).sum(1) / 2 + rng.chisquare(5, 600) / 3, 1 + np.arange(600))
        assert frequent_cost(runs, np.arange(600), Likelihood(Link.of(runs.values, None, 1))) == 0


@pytest.mark.parametrize("seed", range(2))
def test_skewed_noise_is_not_taken_for_ripples(seed):
    loss, rng = ellipsoid(45, 3), np.random.default_rng(seed)
    fit = tune(lambda x, _: loss(x) + 20 * rng.gamma(1.5), np.zeros(45), 5000, seed=seed).state.fit
    assert fit.posterior.variances[Misfit.RIPPLES] < 0.3 * fit.noise**2


@pytest.mark.parametrize("seed", range(2))
def test_no_recent_centre_is_rated_above_the_average_of_all(seed):
    run = tune(noisy(ellipsoid(14, 3), 3, seed), np.zeros(14), 7000, seed=seed)
    found = run.optimizer.recommend(run.state)
    assert run.state.position.retired > 3000
    assert min(rival.value for rival in found.rivals) > found.value

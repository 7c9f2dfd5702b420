import numpy as np
import pytest
from scipy import stats

from zonat_server.estimators.event_rate import ODDS_OF_EQUAL, SHAPE, EventRate


def test_the_posterior_of_two_rates_matches_quadrature():
    points, runs, events = np.array([[0.0], [1.0]]), np.array([60.0, 90.0]), np.array([1.0, 8.0])
    grid = np.linspace(0, 0.5, 1001)[1:] - 0.00025
    prior = stats.gamma.pdf(grid, SHAPE, scale=events.sum() / runs.sum() / SHAPE) * 0.0005
    left, right = stats.poisson.pmf(events[:, None], runs[:, None] * grid)
    joint = np.outer(prior * left, prior * right) + ODDS_OF_EQUAL * np.diag(prior * left * right)
    pairs = np.array(np.meshgrid(grid, grid, indexing="ij")).reshape(2, -1)

    means, factors = EventRate(points, runs, events).at(points)
    assert means == pytest.approx(np.average(pairs, 1, joint.ravel()), rel=1e-3)
    assert factors @ factors.T == pytest.approx(np.cov(pairs, aweights=joint.ravel(), ddof=0), rel=1e-2)


def test_it_finds_the_coordinate_and_the_threshold():
    rng = np.random.default_rng(0)
    points = rng.random((3000, 20))
    rate = EventRate(points, np.ones(3000), 1.0 * (rng.random(3000) < 0.2 * (points[:, 7] > 0.7)))
    places = rng.random((2, 20))
    places[:, 7] = 0.5, 0.9
    assert rate.at(places)[0] == pytest.approx([0, 0.2], abs=0.04)

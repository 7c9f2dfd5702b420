"""Costs that strike often, as a model that has bent to them leaves the runs."""

from dataclasses import replace

import numpy as np
import pytest

from zonat_server.optimizers.default.noise.costs import floors, frequent_cost
from zonat_server.optimizers.default.noise.events import judge
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.link import LARGEST, Link
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations

ROWS = np.arange(200)
LIKELIHOOD = Likelihood(Link(0.1, 0.5, LARGEST))


def observed(noises, rng):
    """A slope, whose last twenty runs repeat its first."""
    points = rng.random((180, 2))[ROWS % 180]
    return Observations.of(points, (points[:, 0] + noises) / VALUE_SCALE, 1 + ROWS)


def test_a_floor_is_the_third_lowest_of_the_eight_nearest_other_points():
    runs = observed((rng := np.random.default_rng(0)).normal(size=200), rng)
    for row, floor in zip(ROWS, floors(runs, ROWS), strict=True):
        others = sorted(set(range(180)) - {row % 180}, key=lambda at: np.hypot(*(runs.points[at] - runs.points[row])))
        assert floor == sorted(runs.values[others[:8]])[2]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rate", [0.2, 0.4])
def test_every_cost_is_found_although_the_model_took_it_for_noise(rate, seed):
    rng = np.random.default_rng(seed)
    costs = 5.0 * (rng.random(200) < rate)
    runs = observed(costs + 0.05 * rng.normal(size=200), rng)
    runs = replace(runs, expected=runs.points[:, 0] + costs.mean(), deviations=np.full(200, costs.std()))
    verdict = judge(runs, ROWS, LIKELIHOOD)
    assert verdict.lopsided.any()
    assert np.mean(np.sign(verdict.runs.event_sizes) == np.sign(costs)) > 0.95


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng: rng.normal(size=200),
        lambda rng: rng.standard_t(2, 200),
        lambda rng: 3 * rng.gamma(0.7, size=200),
        lambda rng: rng.lognormal(0, 1.5, 200),
        lambda rng: 5 * rng.choice([-1, 0, 1], 200, p=[0.1, 0.8, 0.1]),
    ],
    ids=["Gaussian", "Student", "gamma", "log-normal", "spikes"],
)
def test_other_noise_is_no_cost(noise):
    for rng in map(np.random.default_rng, range(20)):
        runs = observed(noise(rng), rng)
        assert frequent_cost(runs, ROWS, Likelihood(Link.of(runs.values, None, 1))) == 0


@pytest.mark.parametrize("drop", [1.0, 8.0])
def test_one_low_run_among_many_repeats_makes_no_costs_of_the_others(drop):
    rng, points = np.random.default_rng(0), np.r_[np.linspace(0, 0.9, 100), np.ones(100)][:, None]
    points[:40] = points[40:80]
    costs = 20.0 * (rng.random(200) < 0.2) * (ROWS < 199)
    values = points[:, 0] + costs + 0.02 * rng.normal(size=200) - drop * (ROWS == 199)
    runs = Observations.of(points, values / VALUE_SCALE, 1 + ROWS)
    runs = replace(runs, expected=points[:, 0], deviations=np.full(200, 0.02))
    assert frequent_cost(runs, ROWS, LIKELIHOOD)
    assert judge(runs, ROWS, LIKELIHOOD).runs.event_sizes[:-1] == pytest.approx(costs[:-1], abs=0.2)

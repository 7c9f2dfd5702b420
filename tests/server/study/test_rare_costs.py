"""Limits on outputs whose few large values are all that matters."""

import numpy as np
import pytest
from scipy import special

from tests.server.study.support import open_client, spend
from zonat_client import Float
from zonat_server.optimizers.default.limits import above_floor
from zonat_server.optimizers.default.noise.disasters import PRIORS, RATE, Zone, ceiling
from zonat_server.optimizers.default.observations import Observations

LINE = np.linspace(-2, 2, 201)[:, None]


def test_only_values_far_above_both_the_others_and_the_bound_are_cut_off():
    values = np.r_[np.linspace(-3, -1, 20), 100, 900]
    assert ceiling(values, None) == -0.5
    assert ceiling(values, 0) == 0.75
    assert ceiling(values, 200) == ceiling(values[:20], 0) == np.inf


def test_a_zone_has_the_edge_and_the_rate_of_its_disasters():
    zone = Zone.of(LINE, 50.0 * ((LINE[:, 0] > 0) & (np.arange(201) % 4 == 1)), LINE)
    assert zone.everywhere < 1e-6
    assert zone.size == pytest.approx(50)
    assert zone.rate == pytest.approx(0.25, abs=0.02)
    assert zone.reaches(np.c_[[-2, -0.5, 0.1, 2]]) == pytest.approx([0, 0, 0.95, 0.95], abs=0.01)


def test_disasters_at_both_ends_and_between_leave_no_place_safe():
    assert Zone.of(LINE, 1.0 * (np.arange(201) % 10 == 0), LINE).everywhere > 0.9


def test_the_odds_of_a_zone_are_a_ratio_of_beta_functions():
    """The runs are at two points, so every edge between them explains them alike."""
    points = np.repeat([[0.0], [1.0]], [30, 10], 0)
    zone = Zone.of(points, 1.0 * (np.arange(40) >= 38), points)
    ratio = special.beta(RATE[0] + 2, RATE[1] + 8) / special.beta(RATE[0] + 2, RATE[1] + 38)
    assert zone.chances[0, 32] / zone.everywhere == pytest.approx(ratio * PRIORS[0] / 2 / 2 / PRIORS[3])


LIMITED = {"goal": "maximize x_out", "constraints": ["cvar(loss, 0.8) <= 1"]}


@pytest.mark.parametrize(
    "problem",
    [
        LIMITED,
        pytest.param(LIMITED | {"scenarios": ["u", "v"]}, marks=pytest.mark.slow),
        pytest.param({"goal": "minimize cvar(net, 0.8)"}, marks=pytest.mark.slow),
    ],
)
def test_huge_rare_costs_in_one_place_do_not_blur_a_risk_in_another(problem):
    def run(trial):
        x, rng = trial.params["x"], np.random.default_rng(trial.seed)
        loss = 0.05 * rng.normal() + 1e5 * (x > 0.7 and rng.random() < 0.3)
        return {"x_out": x, "loss": loss + x, "net": loss - x}

    study = open_client().create_study("s", {"x": Float(0, 1)}, budget=200, seed=0, **problem)
    spend(study, run, batch=16)
    best = study.best()
    assert 0.3 < best.params["x"] <= 0.7
    assert best.feasibility > 0.9


def test_repeats_that_agree_on_a_floor_do_not_pass_for_a_limit_without_noise():
    def archive(points, excesses):
        count = len(points)
        return Observations.of(np.c_[points], np.zeros(count), 1 + np.arange(count), 0, np.c_[excesses])

    points, excesses = [0.0] * 60 + [1, 2], [-1.0] * 60 + [3, 4]
    assert above_floor(archive(points, excesses)).tolist() == [61]
    assert above_floor(archive([0, 0, 1, 2, 3, 4, 5], [-1, -1, -1, 1, 2, 3, 4])).tolist() == [6]  # a few ties will do
    assert not len(above_floor(archive([*points, 2], [*excesses, 1])))  # noise has shown
    assert not len(above_floor(archive([*points, 1, 2], [*excesses, 3, 4])))  # there is none

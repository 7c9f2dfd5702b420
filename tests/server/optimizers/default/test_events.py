"""Rare events in mixed spaces."""

from dataclasses import replace

import numpy as np
import pytest

from tests.server.optimizers.default.spaces import SWITCH, choice, domain_of, integer, real, search, values_of
from tests.server.optimizers.driver import drive
from zonat_server.optimizers.checkpoint import dump_state
from zonat_server.optimizers.default import build
from zonat_server.optimizers.default.noise.events import judge
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.link import LARGEST, Link
from zonat_server.optimizers.default.noise.lopsided import spikes_beside_a_cost
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations

DOMAIN = domain_of(real(0, 1), integer(0, 20), choice(3), SWITCH)


def ordinary(x):
    return 4 * (x[0] - 0.3) ** 2 + ((x[1] - 7) / 5) ** 2 + x[2] - (x[3] > 0)


def fitted(objective, budget, **driving):
    state, log = drive(
        build({}, DOMAIN, budget), lambda point, _: objective(values_of(DOMAIN, point)), budget, **driving
    )
    return state, np.array([row[-1] - ordinary(values_of(DOMAIN, row[0])) for row in log])


@pytest.mark.quality
@pytest.mark.parametrize(("seed", "noise", "workers"), [(0, 0, 1), (1, 0.3, 1), (2, 0.3, 12)])
def test_a_switch_that_invites_events_is_turned_off_and_the_rest_stays_sharp(seed, noise, workers):
    """The switch lowers the median by 1, and raises the mean by 2."""
    rng = np.random.default_rng(seed)

    def run(x, _):
        return ordinary(x) + 30 * (x[3] > 0) * (rng.random() < 0.1) + noise * rng.normal()

    best, _ = search(DOMAIN, run, 300, seed, workers=workers)
    assert best[3] == -1
    assert ordinary(best) < 0.3


def test_each_event_is_found_and_counted_after_rows_are_merged():
    rng = np.random.default_rng(3)
    state, added = fitted(lambda x: ordinary(x) + 30 * (rng.random() < 0.06), 260)
    assert len(state.fit.posterior.points) < len(state.runs) == 260
    assert state.runs.event_sizes / VALUE_SCALE == pytest.approx(added, abs=0.5)
    assert build({}, DOMAIN, 260).recommend(state).value == pytest.approx(-1 + added.mean(), abs=1)


def test_gaussian_noise_has_no_events():
    rng = np.random.default_rng(4)
    assert not fitted(lambda x: ordinary(x) + rng.normal(), 100)[0].runs.event_sizes.any()


@pytest.mark.quality
def test_symmetric_events_do_not_blur_the_answer():
    rng = np.random.default_rng(5)
    best, _ = search(DOMAIN, lambda x, _: ordinary(x) + 30 * rng.choice([0, 1, -1], p=[0.92, 0.04, 0.04]), 200)
    assert best == pytest.approx([0.3, 7, 0, 1], abs=0.01)


def test_a_checkpoint_changes_nothing_with_events():
    def answer(reload):
        rng = np.random.default_rng(5)
        state, _ = fitted(lambda x: ordinary(x) + 30 * (rng.random() < 0.1), 90, reload=reload)
        assert state.runs.event_sizes.any()
        return dump_state(state)

    assert answer(reload=False) == answer(reload=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("one_sided", [False, True])
def test_many_events_on_one_side_are_lopsided_although_repeats_show_both_signs(one_sided, seed):
    """At the first four points, which ran twice, an outbreak is as likely as none."""
    rng, rows = np.random.default_rng(seed), np.arange(158)
    points, expected = rng.normal(size=(len(rows), 2)), np.r_[[16.0, 16, 0, 0] * 2, np.zeros(150)]
    points[4:8] = points[:4]
    events = np.r_[-16, -16, 16, 16, np.zeros(124), 16 * np.resize([1, 1 if one_sided else -1], 30)]
    runs = Observations.of(points, (expected + events + 0.1 * rng.normal(size=len(rows))) / VALUE_SCALE, 1 + rows)
    runs = replace(runs, expected=expected, deviations=np.full(len(rows), 0.1))
    verdict = judge(runs, rows, Likelihood(Link(0.0, 3.0, LARGEST)))
    assert (verdict.shown, verdict.lopsided.any()) == (4, one_sided)


@pytest.mark.parametrize(("later", "struck"), [([0], [1]), ([0, 0, 0], [0]), ([-90, 0], [2])])
def test_a_points_runs_outvote_a_model_that_has_bent_to_an_event(later, struck):
    rows, rng = np.arange(101 + len(later)), np.random.default_rng(0)
    points, values = np.maximum(rows, len(later))[:, None] / 100, np.r_[-90, later, 0.1 * rng.normal(size=100)]
    runs = Observations.of(points, values / VALUE_SCALE, 1 + rows)
    runs = replace(runs, expected=-90.0 * (rows <= len(later)), deviations=np.full(len(rows), 0.1))
    verdict = judge(runs, rows, Likelihood(Link(0.0, 3.0, LARGEST)))
    assert np.flatnonzero(verdict.runs.event_sizes).tolist() == struck


def test_a_wild_prediction_makes_no_event_larger_than_the_range_of_the_values():
    rows, rng = np.arange(102), np.random.default_rng(0)
    points, values = np.maximum(rows, 1)[:, None] / 100, np.r_[4, 0.1 * rng.normal(size=101)]
    runs = Observations.of(points, values / VALUE_SCALE, 1 + rows)
    runs = replace(runs, expected=1e5 * (rows == 50), deviations=np.full(len(rows), 0.1))
    sizes = judge(runs, rows, Likelihood(Link(0.0, 3.0, LARGEST))).runs.event_sizes
    assert np.abs(sizes).max() == pytest.approx(4, abs=0.4)


def spiky(rng, count=600):
    """One run in twenty gets a spike with no mean."""
    return 5 * rng.standard_cauchy(count) * (rng.random(count) < 0.05)


def test_a_cost_of_one_size_is_told_from_the_spikes_around_it():
    rng, costly = np.random.default_rng(0), np.arange(600) < 20
    sizes = np.array([np.where(costly, rng.normal(40, 4, 600), spiky(rng)) for _ in range(20)])
    found = np.array([spikes_beside_a_cost(rng.random((600, 2)), each) for each in sizes])
    assert found[:, costly].mean() < 0.1
    assert found[(sizes != 0) & ~costly].mean() > 0.75


def test_spikes_alone_seldom_hold_a_cost():
    rng = np.random.default_rng(0)
    assert sum(spikes_beside_a_cost(rng.random((600, 2)), spiky(rng)).any() for _ in range(200)) < 16


def test_windfalls_in_one_place_are_no_spikes():
    points = np.linspace(0, 1, 100)[:, None]
    sizes = np.r_[np.full(30, -2.0), np.zeros(20), np.full(20, 50.0), np.full(30, 2.0)]
    assert not spikes_beside_a_cost(points, sizes).any()

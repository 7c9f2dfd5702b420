"""The parts of the one likelihood, and of the one treatment of failures, by themselves."""

from dataclasses import replace

import numpy as np
import pytest

from zonat_server.optimizers.default.failures import lost_runs
from zonat_server.optimizers.default.hazard import Hazard
from zonat_server.optimizers.default.noise.likelihood import leans
from zonat_server.optimizers.default.noise.link import Link
from zonat_server.optimizers.default.noise.sample import Sample
from zonat_server.optimizers.default.noise.trend import RIDGES, Trend, _ridges, savings
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.weighing import Selection, weigh

pytestmark = pytest.mark.filterwarnings("error")


def runs_of(points, values):
    return Observations.of(
        np.array(points, float).reshape(len(values), -1), np.array(values, float), 1 + np.arange(len(values))
    )


def test_the_link_is_straight_up_to_its_start_and_has_its_inverse_and_slope():
    link, values = Link(3.0, 2.0, knee=0.5).above(0.5, 1.0), np.linspace(-20, 400, 85)
    assert link(values)[values <= 6] == pytest.approx((values[values <= 6] - 3) / 2)
    assert link(values)[-1] < 15
    assert link.inverse(link(values)) == pytest.approx(values)
    assert link.slope(link(values)) == pytest.approx(1e-6 / (link(values + 1e-6) - link(values)), rel=1e-4)


def test_two_events_on_one_side_make_no_trend_but_twenty_do():
    points, rows = np.linspace(0, 1, 400)[:, None], np.arange(400)
    few, many = (Trend.of(points, 1.0 * (rows > 200) * (rows % every == 9), rare=True) for every in (100, 10))
    assert np.ptp(few.variation(points)) < 0.05 * few.level
    assert np.ptp(many.variation(points)) > 1.5 * many.level


def test_a_trend_finds_the_coordinate_and_the_threshold():
    rng = np.random.default_rng(0)
    points, places = rng.random((3000, 20)), rng.random((2, 20))
    trend, places[:, 7] = Trend.of(points, 1.0 * (rng.random(3000) < 0.2 * (points[:, 7] > 0.7))), [0.4, 0.9]
    assert trend.level + trend.variation(places) == pytest.approx([0, 0.2], abs=0.05)


def test_a_trend_follows_a_rate_that_falls_exponentially():
    points, places = np.linspace(0, 1, 3000)[:, None], np.array([0.0, 0.2, 0.4, 0.6])
    events = np.diff(np.cumsum(0.2 * np.exp(-6 * points[:, 0])) // 1, prepend=0)
    trend = Trend.of(points, events, rare=True)
    assert trend.level + trend.variation(places[:, None]) == pytest.approx(0.2 * np.exp(-6 * places), rel=0.2)


def test_a_trend_finds_a_slanting_edge():
    rng = np.random.default_rng(0)
    points, places = rng.random((3000, 6)), np.full((4, 6), 0.5)
    trend = Trend.of(points, 1.0 * (rng.random(3000) < 0.2 * (points[:, :2].sum(1) > 1.2)))
    places[:, :2] = [[0.95, 0.1], [0.1, 0.95], [0.55, 0.5], [0.7, 0.7]]
    assert trend.level + trend.variation(places) == pytest.approx([0, 0, 0, 0.2], abs=0.04)


def test_savings_are_the_slope_at_the_best_runs():
    points = np.random.default_rng(0).random((2000, 4)) * [1, 100, 1, 1]
    points[:, 3] = points[:, 3].round()
    way = savings(points, points @ [1, 0.02, 0, -1] + 8 * (points[:, 2] - 0.3) ** 2)
    assert way * [1, 100, 1, 1] / -way[0] == pytest.approx([-1, -2, 0, 1], abs=0.15)


def test_a_few_events_show_a_trend_far_better_if_it_follows_the_savings():
    points = np.random.default_rng(0).random((500, 10))
    events = np.isin(np.arange(500), np.argsort(points.sum(1))[:60:10]) * 1.0
    blind, told = (Trend.of(points, events, True, saving).evidence for saving in (None, -np.ones(10)))
    assert told > blind + 3


def test_a_trend_finds_a_band():
    rng = np.random.default_rng(0)
    points, places = rng.random((600, 8)), np.full((3, 8), 0.5)
    events = 1.0 * (rng.random(600) < 0.3 * (np.abs(points[:, 5] - 0.5) < 0.2))
    trend, places[:, 5] = Trend.of(points, events, rare=True), [0.1, 0.5, 0.9]
    assert trend.level + trend.variation(places) == pytest.approx([0, 0.3, 0], abs=0.06)


def test_a_trend_finds_an_island():
    points = np.random.default_rng(1).normal(size=(400, 3))
    trend = Trend.of(points, 1.0 * ((points**2).sum(1) < 1))
    inside, outside = trend.level + trend.variation(np.array([[0, 0, 0], [1.5, -1, 1]]))
    assert (inside, outside) == pytest.approx((1, 0), abs=0.25)


@pytest.mark.parametrize(("count", "rate"), [(30, 0.2), (300, 0.02), (300, 0.3), (100, 0.8)])
def test_failures_by_chance_are_seldom_put_down_to_the_place(count, rate):
    rng, blamed = np.random.default_rng(2), 0
    for _ in range(100):
        points, failed = rng.normal(size=(count, 4)), np.r_[True, False, rng.random(count - 2) < rate]
        points[1] = points[0]
        runs = runs_of(points, np.where(failed, np.nan, 1))
        blamed += len(Hazard.of(runs, failed, np.arange(count)).blamed(runs, np.flatnonzero(failed), True)) > 0
    assert blamed <= 6


def test_the_repeats_of_a_wall_do_not_count_as_the_noise_at_the_centre():
    values = np.r_[np.linspace(1, 2, 20), 500, 1.01, 1.06, 540]
    runs, rows = runs_of(np.r_[:21, 0, 1, 20], values), np.arange(24)
    likelihood, sample = weigh(runs, Selection(rows, rows, rows[:0], 0), None, np.empty(0), False)
    assert likelihood.link.start < 0.1
    assert sample.noise_limit < 0.01


def test_the_ridges_predictions_of_left_out_rows_match_refits():
    rng = np.random.default_rng(3)
    features, responses = rng.normal(size=(200, 5)), rng.normal(size=200)
    left_out = _ridges(features, responses + features[:, 0])[1]
    others = features[1:].T @ features[1:] + RIDGES[1] * 200**0.5 * np.eye(5)
    refit = np.linalg.solve(others, features[1:].T @ (responses + features[:, 0])[1:])
    assert left_out[0, 1] == pytest.approx(features[0] @ refit, abs=0.02)


@pytest.mark.parametrize(
    ("amounts", "lopsided"),
    [([50], False), ([50, 40], True), ([50, 40, -60, -45] * 3, False), ([100, 100, -10, -10] * 10, True)],
    ids=["single", "one-sided", "balanced", "larger on one side"],
)
def test_which_tails_lean(amounts, lopsided):
    assert leans(np.zeros((len(amounts), 1)), np.array(amounts, float)) == lopsided


def test_a_tail_that_is_one_sided_in_each_region_leans():
    assert leans(np.array([[0.0], [1]] * 15), np.array([50.0, -50] * 15))


@pytest.mark.parametrize(
    ("points", "values", "lost"),
    [
        (range(7), [1, 3, 2, 5, 4, 1e9, np.nan], [5, 6]),
        (range(5), [1e9 + 0.1, 1e9, 1e9 - 0.2, 1e9 + 0.3, 7], [0, 1, 2, 3]),
        ([0, 1, 2, 3, 4, 5, 5], [1, 3, 2, 5, 4, 1e9, 6], []),
        (range(8), [0, 1, 1, 0, 1, 0, 1, 1], []),
        (range(7), [1, 3, 2, 5, 4, 400, 60], []),
    ],
    ids=["penalty", "noisy penalty everywhere", "event", "game", "steep"],
)
def test_a_penalty_is_a_failure_in_disguise(points, values, lost):
    assert np.flatnonzero(lost_runs(runs_of(points, values))).tolist() == lost


@pytest.mark.parametrize(("surprises", "fresh", "waiting"), [(1, 30, 1), (5, 0, 5), (5, 30, 0)])
def test_a_lone_surprise_waits_for_its_repeat_and_a_wall_for_one_fit(surprises, fresh, waiting):
    rows = np.arange(30)
    calm, runs = runs_of(rows, rows), runs_of(rows, rows + 1000 * (rows < surprises))
    runs = replace(runs, expected=calm.values, deviations=np.full(30, 1e-3))
    _, sample = weigh(runs, Selection(rows, rows, rows[:0], fresh), None, np.empty(0), False)
    assert (sample.weights < 0.01).tolist() == (rows < waiting).tolist()


def test_merging_keeps_each_points_mean():
    runs = runs_of([0, 1, 0, 2, 0, 1], [0] * 6)
    sample = Sample.of(runs.points, np.c_[[1.0, 5, 2, 9, 9, 6]], runs.seeds, runs.sites, np.arange(6))
    merged = sample.merged(4)
    assert (merged.targets[:, 0].tolist(), merged.counts.tolist()) == ([5, 9, 4, 6], [1, 1, 3, 1])
    assert (merged.seeds.tolist(), merged.places.tolist()) == ([2, 4, 0, 6], [2, 0, 2, 1, 2, 3])

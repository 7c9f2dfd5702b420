"""Values far above the rest, and points far below it."""

import numpy as np
import pytest

from tests.server.optimizers.default.spaces import domain_of, real
from tests.server.optimizers.default.test_likelihood import runs_of
from zonat_server.optimizers.default.cliffs import fines, penalties, towering
from zonat_server.optimizers.default.noise.events import judge_fines
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.proposals.family import Turn
from zonat_server.optimizers.default.proposals.gaussian import GaussianFamily
from zonat_server.optimizers.default.repeats import far_below, overdue

pytestmark = pytest.mark.filterwarnings("error")
LINE = np.linspace(0, 1, 20)
FINED = 1 - LINE + 50 * (LINE > 0.6)
PLATEAU = 1000 + LINE


def test_a_graded_penalty_towers_even_if_it_has_no_gap_and_takes_most_runs():
    found = towering(runs_of(LINE, 0.1 * LINE + 1000 * (LINE - 0.45).clip(0)))
    assert found.tolist() == (LINE > 0.45).tolist()


def test_nothing_towers_over_a_search_that_has_converged():
    points = np.r_[np.linspace(-1, 1, 20), np.geomspace(1e-9, 1e-6, 10)]
    assert not towering(runs_of(points, points**2)).any()


def test_a_fine_stands_above_a_gap_and_a_steep_rise_does_not():
    assert fines(runs_of(LINE, FINED)).tolist() == (LINE > 0.6).tolist()
    assert not fines(runs_of(LINE, np.exp(12 * LINE))).any()


def test_the_fine_nearest_to_the_best_run_is_run_again():
    assert overdue(runs_of(LINE, FINED), np.arange(20), True, False).tolist() == [12]


def test_once_a_point_has_run_both_ways_every_fine_is_an_event():
    points, rows = np.r_[LINE, LINE[12]], np.arange(21)
    assert judge_fines(runs_of(points, np.r_[FINED, 50.3]), rows) is None
    verdict = judge_fines(runs_of(points, np.r_[FINED, 0.3]), rows)
    assert verdict.lopsided.any()
    assert np.flatnonzero(verdict.runs.event_sizes).tolist() == list(range(12, 20))


@pytest.mark.parametrize(
    ("far", "rows"), [([3], [0]), ([3, 4], [0, 1]), ([3, 1000], []), ([3, 700], []), ([999], [])], ids=str
)
def test_a_point_is_far_below_if_its_runs_agree_and_the_latest_cannot_match_them(far, rows):
    assert far_below(runs_of(np.r_[[5] * len(far), LINE], np.r_[far, PLATEAU])).tolist() == rows


def test_other_low_runs_among_the_latest_hide_none_and_the_most_repeated_is_named():
    points, values = np.r_[LINE, 5, 6, 7, 6], np.r_[PLATEAU, 1, 3, 2, 3.1]
    assert far_below(runs_of(points, values)).tolist() == [21, 23]


def test_a_lesser_cliff_is_a_penalty_once_a_repeat_bears_it_out_unless_a_limit_may_call_for_it():
    points, graded = np.r_[LINE, 1], np.r_[1 - LINE + 100 * LINE * (LINE > 0.6), 100]
    assert not penalties(runs_of(LINE, graded[:20])).any()
    assert penalties(runs_of(points, graded)).tolist() == (points > 0.6).tolist()
    assert not penalties(runs_of(points, np.r_[graded[:20], 0])).any()
    assert not penalties(Observations.of(points[:, None], graded, 1 + np.arange(21), 0, -np.ones((21, 1)))).any()


@pytest.mark.parametrize(("scale", "moves"), [(1, True), (1e-6, False)], ids=["elsewhere", "converged"])
def test_the_search_starts_afresh_at_a_far_lower_point_unless_it_is_there_already(scale, moves):
    family = GaussianFamily(domain_of(real(-5, 5)), 1000)
    runs = runs_of(scale * np.r_[LINE, [-1.5] * 3], np.r_[PLATEAU, [3] * 3])
    turn = Turn(runs, runs.failed, 1, 0, len(runs), np.random.default_rng(0))
    assert bool(family.relocated(family.around(np.zeros(1), scale), turn)) == moves

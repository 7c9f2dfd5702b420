"""Where only some runs fail: the hazard by itself."""

import numpy as np
import pytest
from scipy import special

from tests.server.optimizers.default.test_likelihood import runs_of
from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.default.hazard import Hazard

pytestmark = pytest.mark.filterwarnings("error")


def flaky_beyond(points, depths, every=3):
    """Each point runs twice, and so many of the runs with a depth above 0 fail. The deepest are the lowest."""
    points, depths = np.repeat(points, 2, 0), np.repeat(depths, 2)
    runs = runs_of(points, np.where((depths > 0) & (np.arange(len(depths)) % every == 0), np.nan, -depths))
    return runs, Hazard.of(runs, runs.failed, np.arange(len(runs))[-80:])  # the latest runs alone may show no trend


def test_a_search_that_lingers_where_runs_fail_does_not_make_that_the_norm():
    points = np.r_[np.linspace(0, 0.5, 20), np.linspace(0.9, 1, 130)]
    _, hazard = flaky_beyond(points, points - 0.7)
    assert hazard.at(np.array([[0.2], [0.95]])) == pytest.approx([0, 1 / 3], abs=0.05)
    assert hazard.chance < 0.05


@pytest.mark.parametrize("mean", [(0.2, 0.3), (0.9, 0.8)], ids=["behind", "beyond"])
def test_the_fence_stands_just_short_of_the_edge_and_along_it(mean):
    points = np.random.default_rng(0).random((600, 2))
    runs, hazard = flaky_beyond(points, points.sum(1) - 1)
    gaussian = Gaussian(np.array(mean), 0.1 * np.eye(2))
    fence = hazard.fence(gaussian.mean, runs.points)
    normal, behind = fence.whitened(gaussian)
    assert 0.85 < fence.post.sum() < 1.01
    assert normal == pytest.approx([0.5**0.5] * 2, abs=0.05)
    assert behind == pytest.approx((fence.post.sum() - sum(mean)) / 2**0.5 / 0.1, abs=0.2)


def test_failures_that_strike_everywhere_raise_no_fence():
    points = np.random.default_rng(0).random((200, 2))
    runs, hazard = flaky_beyond(points, np.ones(200))
    assert hazard.fence(points[0], runs.points) is None


@pytest.mark.parametrize("edge", [np.inf, 0.8], ids=["alone", "beside a place that fails"])
def test_a_bad_spell_is_not_blamed_on_where_the_search_then_was(edge):
    rng, arrivals = np.random.default_rng(0), np.arange(400)
    spell = (arrivals >= 150) & (arrivals < 250)
    points = (rng.random(200) * np.where(spell[::2], 0.4, 1)).repeat(2)
    failed = rng.random(400) < np.where(spell, 0.7, 0.03 + 0.4 * (points > edge))
    runs = runs_of(points, np.where(failed, np.nan, 1))
    safety = Hazard.of(runs, failed, arrivals).safety(np.array([[0.2], [0.95]]))
    assert safety == pytest.approx([1, float(edge > 1)], abs=0.01)


@pytest.mark.parametrize(("count", "doubted"), [(24, [1, 0, 1, 0]), (300, [])])
def test_the_lowest_run_and_a_safe_one_are_made_again_while_the_trend_may_be_luck(count, doubted):
    points = np.linspace(0, 1, count)
    runs, hazard = flaky_beyond(points, points - 0.6)
    assert hazard.patchy
    again = []
    for _ in range(4):
        runs += (repeat := runs[hazard.doubted(runs)])
        again += repeat.points[:, 0].tolist()
    assert again == doubted


@pytest.mark.parametrize(("width", "wall"), [(1e-9, True), (0.1, False)], ids=["sheer", "gradual"])
def test_repeats_tell_a_wall_among_stray_failures_from_a_rising_chance(width, wall):
    rng, points = np.random.default_rng(0), np.linspace(0, 1, 150).repeat(2)
    failed = rng.random(300) < np.maximum(special.expit((points - 0.7) / width), 0.08)
    hazard = Hazard.of(runs_of(points, np.where(failed, np.nan, 1)), failed, np.arange(300))
    assert (hazard.repeatable, hazard.patchy) == (wall, not wall)
    assert hazard.chance > 0

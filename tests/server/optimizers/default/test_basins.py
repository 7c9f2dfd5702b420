"""Few runs, and several basins."""

import itertools

import numpy as np
import pytest

from tests.server.optimizers.default.problems import noisy, tune
from tests.server.optimizers.driver import drive
from zonat_client import Float
from zonat_server import open_local
from zonat_server.optimizers.base import Progress
from zonat_server.optimizers.default import build
from zonat_server.optimizers.default.proposals.relay import SURVEYING
from zonat_server.optimizers.domain import Domain

pytestmark = pytest.mark.quality


def wells(*depths):
    """The first is at the start, and the second far from it."""
    centres = np.array([[0.3, -0.2], [-1.4, 1.5]])
    return lambda x: -np.max(np.array(depths) * np.exp(-3 * ((x - centres) ** 2).sum(1)))


@pytest.mark.parametrize("seed", range(2))
def test_it_leaves_the_first_basin_for_a_deeper_one(seed):
    run = tune(noisy(wells(1, 1.5), 0.02, seed), [0, 0], 400, low=-2, high=2, seed=seed)
    assert run.x == pytest.approx([-1.4, 1.5], abs=0.05)
    assert not run.optimizer.recommend(run.state).alternatives


def test_a_basin_that_is_as_good_is_named():
    run = tune(noisy(wells(1, 1), 0.02), [0, 0], 400, low=-2, high=2)
    (other,) = run.optimizer.recommend(run.state).alternatives
    assert np.sort([run.x[0], other.point[0]]) == pytest.approx([-1.4, 0.3], abs=0.1)


@pytest.mark.parametrize("workers", [1, 8])
def test_forty_runs_reach_an_optimum_in_a_corner(workers):
    run = tune(noisy(lambda x: np.sum((x - 2) ** 2), 0.1), np.zeros(3), 40, low=-2, high=2, workers=workers)
    assert np.sum((run.x - 2) ** 2) < 0.3
    assert len(np.unique(run.points, axis=0)) >= 28


def test_idle_workers_get_blind_points_only_until_the_first_fit():
    search = build({}, Domain.box(-np.ones(6), np.ones(6)), 64)
    state, rng = search.start(), np.random.default_rng(0)
    first, later = (search.propose(state, rng, Progress(*at, lambda: np.empty((0, 6)))) for at in ((0, 0), (12, 7)))
    assert (len(first.points), len(later.points)) == (12, 1)


def test_a_survey_that_a_lowered_budget_overtakes_hands_over_what_it_has_found():
    objective = noisy(wells(1, 1.5), 0.02)
    with open_local() as client:
        study = client.create_study("s", {"x": Float(-2, 2, size=2)}, budget=20_000, seed=0)
        for count in itertools.count():
            if count == 150:
                study.set_budget(290)
            if not (trials := study.ask(1)):
                break
            study.tell(trials[0], objective(np.array(trials[0].params["x"]), 0))
        assert study.best().params["x"] == pytest.approx([-1.4, 1.5], abs=0.03)


def test_an_answer_asked_for_during_a_survey_is_that_of_the_best_descent():
    optimizer = build({}, Domain.box(np.full(2, -2.0), np.full(2, 2.0)), 2000)
    state, _ = drive(optimizer, noisy(lambda x: np.sum((x - 0.7) ** 2), 0.001), 130, 0)
    assert state.position.running == SURVEYING
    assert optimizer.recommend(state).point == pytest.approx([0.7, 0.7], abs=0.01)

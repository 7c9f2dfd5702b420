"""The default method after an earlier search, which a bound held back at x[0] = 0."""

from dataclasses import replace

import numpy as np
import pytest

from tests.server.optimizers.driver import as_results
from zonat_server.optimizers.base import OUTSIDE, Progress
from zonat_server.optimizers.default import build
from zonat_server.optimizers.default.models.kernel import FIRST_VARIANCES, OWN, Kernel
from zonat_server.optimizers.domain import Domain

BOX = Domain.box(np.full(3, -3.0), np.full(3, 3.0))


def loss(x):
    return np.sum((x - [1.5, 0, 0]) ** 2)


def after_a_huddle(budget, runs, noise, seed):
    """The search, and its state after that many `runs` of its own."""
    rng, optimizer = np.random.default_rng(seed), build({}, BOX, budget)
    points = -np.abs(rng.normal(size=(60, 3)) * np.geomspace(0.5, 1e-4, 60)[:, None]) * [1, 0.7, -0.7]
    rows = [(x, 0, OUTSIDE, "", np.empty(0), loss(x) + noise * rng.normal()) for x in np.r_[points, points[-3:]]]
    state = optimizer.update(optimizer.start(), as_results(rows), rng)
    while state.spent < runs:
        batch = optimizer.propose(state, rng, Progress(state.spent, 0, lambda: points[:0]))
        values = [loss(x) + noise * rng.normal() for x in batch.points]
        rows = zip(batch.points, batch.seeds, batch.groups, batch.roles, batch.memos, values, strict=True)
        state = optimizer.update(state, as_results(list(rows)), rng)
    return optimizer, state


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("budget", [100, 200])
def test_the_search_is_soon_far_from_where_the_earlier_one_huddled(budget, seed):
    optimizer, state = after_a_huddle(budget, 30, 0, seed)
    assert loss(optimizer.recommend(state).point) < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_a_short_noisy_search_goes_on_widely_enough_to_see_through_the_noise(seed):
    optimizer, state = after_a_huddle(40, 12, 0.3, seed)
    assert optimizer.family.local(state.position)
    assert optimizer.describe(state).spread.min() > 0.2


@pytest.mark.parametrize("seed", range(3))
def test_the_first_runs_surround_a_start_that_has_moved(seed):
    optimizer = build({}, replace(BOX, start=np.full(3, 2.0)), 40)
    batch = optimizer.propose(optimizer.start(), np.random.default_rng(seed), Progress(0, 0, lambda: np.empty((0, 3))))
    assert np.abs(batch.points - 2).max() < 0.7


def test_a_chain_of_points_that_nearly_coincide_has_a_covariance():
    kernel = Kernel.around(np.zeros(2), 0, 2)
    sites = kernel.sites(1 + 4e-8 * np.arange(30)[:, None] * np.ones(2))
    variances = 1.0 * (np.arange(len(FIRST_VARIANCES)) == OWN)
    assert np.linalg.eigvalsh(kernel.between(variances, sites, sites)).min() > -1e-9

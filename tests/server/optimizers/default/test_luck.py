"""A very noisy place must not pass for a low one."""

import numpy as np
import pytest

from tests.server.optimizers.default.problems import tune
from zonat_server.optimizers.default.luck import refuge
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations

QUIET, LEADER = np.zeros(1), np.ones(1)


def archive(at_leader, unit=1.0):
    """Forty runs about 0 at the quiet place, and the given ones at the leader."""
    values = np.r_[0.01 * np.random.default_rng(0).normal(size=40), at_leader]
    points = np.r_[np.tile(QUIET, (40, 1)), np.tile(LEADER, (len(at_leader), 1))]
    return Observations.of(points, unit * values, 1 + np.arange(len(values)))


NOISE = 10 * np.random.default_rng(1).normal(size=64)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_noisy_leader_that_is_not_clearly_lower_yields(unit):
    found = refuge(archive(NOISE - 1, unit), LEADER, -2 * unit * VALUE_SCALE)
    assert found.point == QUIET
    assert np.abs(found.values).max() < 0.05 * unit * VALUE_SCALE


@pytest.mark.parametrize(
    ("at_leader", "estimate"),
    [(NOISE - 6, -6), (-(np.arange(16) % 2.0), -0.5), (NOISE / 1000, -0.01), (NOISE - 1, 1)],
    ids=["clearly lower", "a game", "as quiet", "the model claims no gain"],
)
def test_other_leaders_stay(at_leader, estimate):
    assert refuge(archive(at_leader), LEADER, estimate * VALUE_SCALE) is None


def test_runs_that_share_a_seed_share_their_luck():
    runs = archive(np.random.default_rng(2).normal(-3, 10, 400))
    assert refuge(runs, LEADER, -3 * VALUE_SCALE) is None
    shared = Observations.of(runs.points, runs.values / VALUE_SCALE, np.r_[runs.seeds[:40], 100 + np.arange(400) % 8])
    assert refuge(shared, LEADER, -3 * VALUE_SCALE).point == QUIET


def test_a_wall_beside_the_leader_is_no_noise():
    runs = archive(np.repeat(NOISE[:8], 2))
    points = np.r_[runs.points[:40], LEADER + np.repeat(np.arange(8), 2)[:, None] / 100]
    assert refuge(runs, LEADER, -2 * VALUE_SCALE).point == QUIET
    assert refuge(Observations.of(points, runs.values / VALUE_SCALE, runs.seeds), LEADER, -2 * VALUE_SCALE) is None


def test_noise_that_soars_away_from_the_optimum_does_not_draw_the_answer():
    rng = np.random.default_rng(0)

    def loss(x):
        return np.mean((x - 0.5) ** 2)

    def objective(x, seed):
        return loss(x) + (0.02 + 2 * loss(x) ** 2) * rng.normal()

    answers = [tune(objective, [0, 0], 300, low=-1, high=1, step=0.5, seed=seed).x for seed in range(6)]
    assert max(map(loss, answers)) < 0.1 * loss(np.zeros(2))

"""A very noisy place must not pass for a low one."""

import numpy as np
import pytest

from tests.server.optimizers.default.problems import tune
from zonat_server.optimizers.default.noise.places import EVEN, NoiseMap
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations

START, QUIET, NOISY = np.zeros(2), np.array([-0.7, 0.0]), np.array([0.7, 0.0])


def archive(run, count=200):
    """Of a square, with one run in ten made again."""
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (count, 2))
    points = np.r_[points, points[::10]]
    return Observations.of(points, np.array([run(x, rng) for x in points]), 1 + np.arange(len(points)))


def stormy(x, rng):
    return (0.1 + 3 * (x[0] > 0)) * rng.normal()


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_the_map_finds_the_ratio_of_the_noises_in_any_unit(unit):
    found = NoiseMap.of(archive(lambda x, rng: unit * (7 + stormy(x, rng))), START, QUIET)
    at_leader, elsewhere = np.sqrt(found.factors(np.array([QUIET, NOISY])))
    assert at_leader == pytest.approx(1)
    assert 31 / 2 < elsewhere < 31 * 2
    assert found.error / VALUE_SCALE / unit == pytest.approx(0.1 / 220**0.5, rel=0.5)


def test_the_prior_is_against_noisy_and_far_places_and_fades():
    few, many = (NoiseMap.of(archive(stormy, count), START, QUIET) for count in (100, 1600))
    at_leader, noisy = few.prior(np.array([QUIET, NOISY]))
    assert at_leader == pytest.approx(0, abs=1e-12)
    assert 0 < many.prior(NOISY[None])[0] < noisy / 2

    near, far = (many.prior(np.c_[np.full(50, x), np.linspace(-1, 1, 50)]).mean() for x in (-0.5, -3))
    assert far > near + many.error


@pytest.mark.parametrize(
    "run",
    [
        lambda x, rng: rng.normal(),
        lambda x, rng: np.sin(40 * x).sum(),
        lambda x, rng: np.sin(40 * x).sum() + 0.15 * rng.normal(),
        lambda x, rng: 100 * x @ x + stormy(x, rng),
        lambda x, rng: (x[0] > 0) * rng.exponential() + 0.01 * rng.normal(),
        lambda x, rng: -rng.exponential() * (x[0] > 0) + 0.01 * rng.normal(),
        lambda x, rng: float(rng.random() < 0.3),
    ],
    ids=["even noise", "exact", "ripples", "a steep mean", "only losses", "only gains", "a game"],
)
def test_all_else_is_left_to_the_model(run):
    assert NoiseMap.of(archive(run), START, QUIET) is EVEN


def loss(x):
    return np.mean((x - 0.5) ** 2)


@pytest.mark.parametrize(
    ("deviation", "size"),
    [
        (lambda x: 0.02 + 2 * loss(x) ** 2, 2),
        (lambda x: 0.02 + 10 * loss(x) ** 2, 2),
        (lambda x: 0.03 * np.exp(3 * (1 - x[0])), 3),
    ],
    ids=["with the mean", "far beyond the mean", "along one parameter"],
)
def test_noise_that_soars_away_from_the_optimum_does_not_draw_the_answer(deviation, size):
    rng = np.random.default_rng(0)

    def objective(x, seed):
        return loss(x) + deviation(x) * rng.normal()

    answers = [tune(objective, np.zeros(size), 300, low=-1, high=1, step=0.5, seed=seed).x for seed in range(6)]
    assert max(map(loss, answers)) < 0.1 * loss(np.zeros(size))

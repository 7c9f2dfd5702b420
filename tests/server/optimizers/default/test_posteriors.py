"""What the search relies on, checked for every model of the mean."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.server.optimizers.default.spaces import SWITCH, choice, domain_of, integer, real
from zonat_server.optimizers.checkpoint import dump_state, load_state
from zonat_server.optimizers.default import build
from zonat_server.optimizers.default.noise.sample import AT_CENTRE, Noise, Sample
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.proposals.family import Turn

DOMAINS = {
    "quadratic": domain_of(*[real(-2, 2, step=1)] * 4),
    "quadratic, products left out": domain_of(*[real(-2, 2, step=1)] * 42),
    "kernel": domain_of(real(-2, 2, step=1), integer(-3, 3, step=2), SWITCH, choice(3)),
    "sparse": domain_of(*[SWITCH] * 11, choice(3)),
}
pytestmark = [pytest.mark.parametrize("name", DOMAINS), pytest.mark.filterwarnings("error")]
NOISE = 0.1


def outputs(points):
    """Two that have little in common, and a combination of them."""
    first = points[:, 0] - 0.5 * points[:, 1] + 0.3 * points[:, 0] * points[:, 2]
    second = 0.7 * points[:, 2] + 0.4 * points[:, 1] + 2
    return np.c_[first, second, 2 * first - 3 * second]


def draw(domain, count, rng):
    spread = np.where(domain.kinds == 0, 0.5, 1.5)
    return domain.snap(spread * rng.normal(size=(count, domain.size)) + (domain.kinds == 3))


@cache
def fitted(name, count=240, seed_noise=0.0, outlier=0.0):
    """Rows come in pairs that share a seed. The last twenty repeat the points of the first."""
    domain, rng = DOMAINS[name], np.random.default_rng(0)
    family, points, seeds = build({}, domain, 300).family, draw(domain, count, rng), np.arange(count) // 2 + 1
    points[-20:], seeds[-20:], seeds[:20] = points[:20], 1000 + np.arange(20), 2000 + np.arange(20)
    errors = NOISE * rng.normal(size=(count, 2)) + seed_noise * rng.normal(size=(3000, 2))[seeds]
    targets = outputs(points) + np.c_[errors, errors @ [2, -3]]
    targets[50, 0] += outlier
    runs = Observations.of(family.encode(points), targets[:, 0], seeds)
    sample = Sample.of(runs.points, targets, seeds, runs.sites, np.arange(count))
    sample = replace(sample, allowances=outlier**2 * (np.arange(count) == 50))
    turn, position, posterior = Turn(runs, runs.failed, count, 0, count, rng), family.start(), None
    for _ in range(5):
        posterior, checks = family.fit(position, posterior, sample, turn)
    fresh = draw(domain, 60, rng)
    return posterior, checks, family.encode(fresh), outputs(fresh)


def test_it_models_every_output(name):
    posterior, _, points, truth = fitted(name)
    means = posterior.predict(points)[0]
    assert (np.sqrt(((means - truth) ** 2).mean(0)) < 0.3 * truth.std(0)).all()


def test_the_marginals_are_those_of_the_joint(name):
    posterior, _, points, _ = fitted(name)
    (means, variances), (again, covariance) = posterior.predict(points), posterior.joint(points)
    assert again == pytest.approx(means)
    assert covariance.diagonal() == pytest.approx(variances, rel=1e-5)
    assert covariance == pytest.approx(covariance.T)
    assert np.linalg.eigvalsh(covariance).min() > -1e-8


def test_its_errors_are_about_as_large_as_it_says(name):
    posterior, _, points, truth = fitted(name)
    means, variances = posterior.predict(points)
    assert 0.3 < np.sqrt(np.mean((means - truth)[:, 0] ** 2 / variances)) < 2


def test_more_rows_leave_less_doubt(name):
    few, many = fitted(name, 100), fitted(name)
    assert many[0].predict(many[2])[1].mean() < 0.8 * few[0].predict(many[2])[1].mean()


def test_it_finds_the_noise_and_what_a_seed_shares(name):
    assert np.sqrt(fitted(name)[0].variances[AT_CENTRE].sum()) == pytest.approx(NOISE, rel=0.5)
    own, shared = np.sqrt(
        fitted(name, 600 if "left out" in name else 240, seed_noise=1.0)[0].variances[[Noise.OWN, Noise.SEED]]
    )
    assert own < 3 * NOISE
    assert shared == pytest.approx(1, rel=0.35)


def test_its_checks_are_of_rows_left_out(name):
    checks = fitted(name)[1]
    assert checks.squares.shape == checks.sample.targets.shape
    assert np.std(checks.residuals / np.sqrt(checks.variances)) == pytest.approx(1, abs=0.25)


def test_an_allowance_keeps_an_outlier_from_the_fit_and_not_from_the_checks(name):
    posterior, checks, points, truth = fitted(name, outlier=50.0)
    assert np.abs(posterior.predict(points)[0] - truth)[:, 0].mean() < 0.25 * truth[:, 0].std()
    assert checks.residuals[checks.sample.places[checks.sample.members == 50]] == pytest.approx([50], abs=1)


def test_a_checkpoint_changes_no_prediction(name):
    posterior, _, points, _ = fitted(name)
    for before, after in zip(posterior.joint(points), load_state(dump_state(posterior)).joint(points), strict=True):
        assert np.array_equal(before, after)


def test_merged_repeats_still_tell_noise_from_misfit(name):
    domain, rng, count = DOMAINS[name], np.random.default_rng(1), 700 if name == "sparse" else 220
    family, points = build({}, domain, 300).family, np.repeat(draw(domain, count, rng), 2, 0)
    misfit = np.sin(1e4 * points @ rng.normal(size=domain.size))
    targets = outputs(points)[:, :1] + NOISE * np.c_[rng.normal(size=2 * count) + 2 * misfit]
    runs = Observations.of(family.encode(points), targets[:, 0], np.zeros(2 * count))
    sample, posterior = Sample.of(runs.points, targets, runs.seeds, runs.sites, np.arange(2 * count)), None
    for _ in range(4):
        posterior, _ = family.fit(family.start(), posterior, sample, Turn(runs, runs.failed, 8, 0, 8, rng))
    assert posterior.variances[AT_CENTRE].sum() == pytest.approx(NOISE**2, rel=0.3)

import numpy as np
import pytest

from tests.server.optimizers.driver import as_results, drive
from zonat_server.optimizers.base import OUTSIDE
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.natural_gradient.family import DiagonalGaussian, FullGaussian
from zonat_server.optimizers.registry import build

HESSIAN = np.array([[3.0, 1.0, -0.5], [1.0, 2.0, 0.4], [-0.5, 0.4, 1.0]])
GRADIENT = np.array([1.0, -2.0, 0.5])
FREE = Domain.box(np.full(3, -np.inf), np.full(3, np.inf))


def quadratic(x, seed=0):
    return 1 + x @ GRADIENT + x @ HESSIAN @ x / 2


def run(objective, budget, domain=FREE, **options):
    optimizer = build("natural-gradient", {"estimator": "least-squares", **options}, domain, budget)
    return optimizer, drive(optimizer, objective, budget)[0]


@pytest.mark.parametrize("family", [FullGaussian, DiagonalGaussian])
def test_statistics_are_centred_and_orthonormal(family):
    statistics = family.statistics(np.random.default_rng(0).normal(size=(200_000, 3)))
    assert statistics.mean(axis=0) == pytest.approx(0, abs=0.01)
    assert np.cov(statistics.T) == pytest.approx(np.eye(statistics.shape[1]), abs=0.03)


def test_the_plain_update_is_a_fixed_step_in_the_natural_parameters():
    """f lies in the span of the statistics, so k steps give the density N(0, I) exp(-k rate f) exactly."""
    _, state = run(quadratic, 5 * 20, update="plain", rate=0.3, batch=20)
    covariance = np.linalg.inv(np.eye(3) + 5 * 0.3 * HESSIAN)
    assert state.gaussian.covariance == pytest.approx(covariance)
    assert state.gaussian.mean == pytest.approx(-5 * 0.3 * covariance @ GRADIENT)
    assert len(state.values) == 20


def test_the_plain_update_of_a_diagonal_gaussian():
    curvatures = HESSIAN.diagonal()
    options = {"update": "plain", "rate": 0.3, "batch": 20, "family": "diagonal"}
    _, state = run(lambda x, seed: x @ GRADIENT + curvatures @ x**2 / 2, 100, **options)
    assert state.gaussian.scales**-2 == pytest.approx(1 + 1.5 * curvatures)
    assert state.gaussian.mean == pytest.approx(-1.5 * GRADIENT / (1 + 1.5 * curvatures))


def test_the_plain_update_stays_in_the_family_on_a_concave_objective():
    _, state = run(lambda x, seed: -quadratic(x), 20, update="plain", rate=50, batch=20)
    assert np.linalg.eigvalsh(state.gaussian.covariance).max() == pytest.approx(4)


@pytest.mark.parametrize("update", ["plain", "adaptive"])
def test_ranks_make_the_search_invariant_to_increasing_maps(update):
    means = [
        run(objective, 120, utility="rank", update=update, estimator="orthogonal")[1].gaussian.mean
        for objective in (quadratic, lambda x, seed: np.exp(quadratic(x)))
    ]
    assert np.array_equal(*means)


@pytest.mark.parametrize("options", [{}, {"utility": "rank"}, {"estimator": "vanilla", "batch": 30}])
def test_the_model_is_reported_at_the_mean_in_the_objectives_units(options):
    optimizer, state = run(quadratic, 60, **options)
    summary = optimizer.describe(state)
    assert summary.hessian == pytest.approx(HESSIAN, abs=1e-3)
    assert summary.gradient == pytest.approx(GRADIENT + HESSIAN @ summary.mean, abs=1e-3)
    assert optimizer.recommend(state).value == pytest.approx(quadratic(summary.mean), abs=1e-3)


def test_reaches_an_optimum_fifty_steps_away():
    optimizer, state = run(lambda x, seed: quadratic(x - 30), 1000, estimator="ridge")
    assert optimizer.recommend(state).point == pytest.approx(30 - np.linalg.solve(HESSIAN, GRADIENT), abs=1e-3)


def test_imported_results_inform_the_first_step():
    optimizer, rng = build("natural-gradient", {"estimator": "least-squares"}, FREE, 100), np.random.default_rng(0)
    imported = [(x, 0, OUTSIDE, "", np.empty(0), quadratic(x)) for x in rng.normal(0, 3, (2000, 3))]
    state = optimizer.update(optimizer.start(), as_results(imported), rng)
    batch = optimizer.propose(state, rng, None)
    columns = batch.points, batch.seeds, batch.groups, batch.roles, batch.memos, map(quadratic, batch.points)
    state = optimizer.update(state, as_results(list(zip(*columns, strict=True))[:6]), rng)
    assert optimizer.describe(state).hessian == pytest.approx(HESSIAN)
    assert len(state.values) == optimizer.window


def test_many_parameters_take_the_diagonal_family():
    size = 2000
    domain = Domain.box(np.full(size, -5.0), np.full(size, 5.0))
    optimizer, state = run(lambda x, seed: (x[0] - 2) ** 2, 200, domain, estimator="forward-selection")
    assert isinstance(state.gaussian, DiagonalGaussian)
    assert optimizer.recommend(state).point[0] == pytest.approx(2, abs=0.1)

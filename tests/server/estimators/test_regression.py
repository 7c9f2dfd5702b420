import numpy as np
import pytest
from sklearn.linear_model import Lasso

from zonat_server.estimators import regression, stein
from zonat_server.estimators.regression import ESTIMATORS
from zonat_server.optimizers.natural_gradient.family import FullGaussian


def sample(count, size, noise=0.3, terms=4, seed=0):
    rng = np.random.default_rng(seed)
    statistics, truth = rng.normal(size=(count, size)), np.zeros(size)
    truth[rng.choice(size, terms, replace=False)] = rng.choice([-2.0, 1.5], terms)
    return statistics, 5 + statistics @ truth + noise * rng.normal(size=count), truth


def covariances(statistics, values):
    joint = np.cov(np.column_stack([statistics, values]).T, bias=True)
    return joint[:-1, :-1], joint[:-1, -1]


def test_least_squares_converges_to_the_exact_gaussian_natural_gradient():
    """Theorem 1, for f = exp(b'x), which the statistics cannot express.

    The natural gradient in the natural parameters is the ordinary one in the moments (E[x], E[xx']).
    """
    mean, covariance, b = np.array([0.5, -1.0]), np.array([[1.0, 0.6], [0.6, 0.8]]), np.array([0.4, -0.7])
    expectation = np.exp(b @ mean + b @ covariance @ b / 2)
    exact = expectation * np.array([*(b - b * (b @ mean)), b[0] ** 2 / 2, b[0] * b[1], b[1] ** 2 / 2])
    errors = []
    for count in 400, 400_000:
        x = np.random.default_rng(0).multivariate_normal(mean, covariance, count)
        statistics = np.column_stack([x, x[:, 0] ** 2, x[:, 0] * x[:, 1], x[:, 1] ** 2])
        errors.append(np.abs(regression.least_squares(statistics, np.exp(x @ b)) - exact).max())
    assert errors[1] < min(0.01, errors[0] / 3)


def test_vanilla_converges_to_the_exact_ordinary_gradient():
    """For x ~ N(m, s^2) and f = x^2: Cov(f, x) = 2 m s^2 and Cov(f, x^2) = 4 m^2 s^2 + 2 s^4."""
    x = np.random.default_rng(0).normal(1, 2, 400_000)
    assert regression.vanilla(np.column_stack([x, x**2]), x**2) == pytest.approx([8, 48], rel=0.02)


@pytest.mark.parametrize(("count", "size"), [(60, 12), (12, 60)])
def test_primal_equals_dual(count, size):
    statistics, values, _ = sample(count, size)
    fisher, gradient = covariances(statistics, values)
    primal = np.linalg.pinv(fisher, 1e-10) @ gradient
    assert regression.dual(statistics, values) == pytest.approx(primal)
    assert regression.least_squares(statistics, values) == pytest.approx(primal)
    assert regression.ridge(statistics, values, 0.0) == pytest.approx(primal)


@pytest.mark.parametrize(("count", "size"), [(60, 12), (12, 60)])
def test_ridge_and_shrinkage_are_the_papers_formulas(count, size):
    statistics, values, _ = sample(count, size)
    statistics *= np.geomspace(0.3, 3, size)
    fisher, gradient = covariances(statistics, values)
    target = np.diag(fisher.diagonal())
    assert regression.ridge(statistics, values, 0.7) == pytest.approx(
        np.linalg.solve(fisher + 0.7 * np.eye(size), gradient)
    )
    for intensity in 0.3, 1.0:
        expected = np.linalg.solve((1 - intensity) * fisher + intensity * target, gradient)
        assert regression.shrinkage(statistics, values, intensity) == pytest.approx(expected)


@pytest.mark.parametrize(("count", "size"), [(30, 6), (8, 14)])
def test_shrinkage_intensity_matches_a_slow_reference(count, size):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(count, size)) + rng.normal(size=(count, 1))
    unbiased = (data - data.mean(axis=0)) / data.std(axis=0, ddof=1)
    products = [unbiased[:, i] * unbiased[:, j] for i in range(size) for j in range(size) if i != j]
    variances = sum(count / (count - 1) ** 3 * ((w - w.mean()) ** 2).sum() for w in products)
    expected = variances / sum((w.sum() / (count - 1)) ** 2 for w in products)
    assert 0 < expected < 1
    assert regression.shrinkage_intensity(unbiased / unbiased.std(axis=0)) == pytest.approx(expected)


@pytest.mark.parametrize(("count", "size"), [(60, 12), (25, 60)])
def test_lasso_minimizes_the_papers_objective(count, size):
    statistics, values, _ = sample(count, size)
    descent = Lasso(alpha=3.0 / (2 * count), tol=1e-12, max_iter=100_000).fit(statistics, values)
    assert regression.lasso(statistics, values, 3.0) == pytest.approx(descent.coef_, abs=1e-6)


@pytest.mark.parametrize("name", ["lasso", "forward-selection"])
def test_sparse_support_is_recovered_from_fewer_points_than_statistics(name):
    for seed in range(5):
        statistics, values, truth = sample(60, 200, noise=0.0, seed=seed)
        assert np.array_equal(np.abs(ESTIMATORS[name](statistics, values)) > 1e-6, truth != 0)
        statistics, values, truth = sample(60, 200, seed=seed)
        assert np.array_equal(np.abs(ESTIMATORS[name](statistics, values)) > 0.4, truth != 0)


def test_forward_selection_stops_at_the_threshold():
    statistics, values, truth = sample(80, 30)
    chosen = regression.forward_selection(statistics, values, 0.45)
    assert np.array_equal(chosen != 0, truth != 0)
    assert chosen[truth != 0] == pytest.approx(regression.least_squares(statistics[:, truth != 0], values))
    assert not regression.forward_selection(statistics, values, 0.99).any()


def test_orthogonal_on_gaussian_statistics_is_steins_estimator():
    u = np.random.default_rng(0).normal(size=(100_000, 3))
    values = np.sin(u @ [1.0, 0.5, 0.0] + 0.7) + u[:, 1] * u[:, 2]
    gaussian = FullGaussian.standard(np.zeros(3))
    statistics = gaussian.statistics(u)
    gradient, hessian = stein.one_point(stein.Queries(u[:, None], np.ones_like(u), (values - values.mean())[:, None]))
    # Exactly so once the statistics' sample variances are put back; they tend to 1.
    for variances, tolerance in (statistics.var(axis=0), 1e-10), (1.0, 0.02):
        estimate = gaussian.quadratic(regression.orthogonal(statistics, values) * variances)
        assert estimate[0] == pytest.approx(gradient, abs=tolerance)
        assert estimate[1] == pytest.approx(hessian, abs=tolerance)


@pytest.mark.parametrize("name", ["ridge", "kernel", "lasso", "forward-selection"])
def test_penalties_from_the_data_beat_least_squares_under_noise(name):
    samples = [sample(45, 40, noise=2.0, seed=seed) for seed in range(5)]
    errors = {
        name: np.mean([np.linalg.norm(ESTIMATORS[name](*data) - truth) for *data, truth in samples])
        for name in (name, "least-squares")
    }
    assert errors[name] < 0.6 * errors["least-squares"]


@pytest.mark.parametrize("name", ESTIMATORS)
class TestEveryEstimator:
    def test_is_consistent_on_orthonormal_statistics(self, name):
        statistics, values, truth = sample(400 if name in ("dual", "kernel") else 20_000, 6)
        assert ESTIMATORS[name](statistics, values) == pytest.approx(truth, abs=0.1)

    def test_follows_the_units_of_the_values(self, name):
        statistics, values, _ = sample(30, 20)
        for scale in 1e-30, 1e30:
            rescaled = ESTIMATORS[name](statistics + 1, scale * (values - 40)) / scale
            assert rescaled == pytest.approx(ESTIMATORS[name](statistics, values), abs=1e-7)

    @pytest.mark.parametrize("count", [0, 1, 2, 3, 40])
    def test_takes_constant_and_repeated_statistics(self, name, count):
        spins = np.random.default_rng(0).choice([-1.0, 1.0], (count, 3))
        statistics = np.column_stack([np.ones(count), spins, spins, -spins])
        coefficients = ESTIMATORS[name](statistics, spins @ [1.0, 2.0, 4.0])
        assert np.isfinite(coefficients).all()
        assert coefficients[0] == 0

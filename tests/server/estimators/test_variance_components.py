import numpy as np
import pytest

from zonat_server.estimators.variance_components import covariance_of, evidence_step, root, solve


def test_evidence_recovers_the_variances_and_held_out_residuals_are_exact():
    rng = np.random.default_rng(0)
    used, needless = rng.normal(size=(2, 150, 40))
    values = used @ (2 * rng.choice([-1, 1], 40)) + 0.5 * rng.normal(size=150)
    grams, diagonals, variances = np.array([used @ used.T, needless @ needless.T]), np.ones((1, 150)), np.ones(3)
    for _ in range(15):
        covariance = covariance_of(variances, grams, diagonals)
        solution = solve(covariance, values[:, None])
        variances = evidence_step(variances, grams, diagonals, solution)
    assert variances == pytest.approx([0.25, 4, 0], rel=0.3, abs=0.003)
    predicted = covariance[0, 1:] @ np.linalg.solve(covariance[1:, 1:], values[1:])
    assert solution.weights[0, 0] / solution.precision[0, 0] == pytest.approx(values[0] - predicted, rel=1e-5)


def test_a_matrix_that_rounding_has_spoilt_still_has_a_root():
    spoilt = np.ones((3, 3)) - 1e-8 * np.eye(3)
    assert root(spoilt) @ root(spoilt).T == pytest.approx(spoilt, abs=1e-6)

import numpy as np
import pytest

from zonat_server.estimators.bayesian_ridge import Patterns, regress


def problem(rows, seed=0):
    """Noise of variance 0.25 of a row's own, and of variance 4 that a pair shares. Half the columns are idle."""
    rng = np.random.default_rng(seed)
    features = np.c_[np.ones(rows), rng.normal(size=(rows, 40))]
    first, second = np.arange(0, rows - 4, 2), np.arange(1, rows - 3, 2)
    shared = rng.normal(0, 2, rows)
    shared[second] = shared[first]
    targets = 5 + features[:, 1:21] @ rng.normal(0, 3, 20) + shared + rng.normal(0, 0.5, rows)
    patterns = Patterns(np.ones((2, rows)), np.array([[0.0], [1.0]]) * np.ones(len(first)), first, second)
    return features, np.repeat([2, 3], 20), targets[:, None], patterns


def test_agrees_with_the_dense_formulas():
    features, groups, targets, patterns = problem(30)
    variances = np.array([0.3, 2.0, 5.0, 0.01])
    errors = np.diag(variances[:2] @ patterns.diagonal)
    errors[patterns.first, patterns.second] = errors[patterns.second, patterns.first] = variances[1]
    prior = np.r_[5e6, variances[groups]]
    precision = np.linalg.inv(errors + features * prior @ features.T)

    posterior = regress(features, groups, targets, patterns, variances, np.zeros(30))
    assert posterior.duals == pytest.approx(precision @ targets, abs=1e-6)
    assert posterior.precisions == pytest.approx(precision.diagonal(), rel=1e-5)
    covariance = np.linalg.inv(features.T @ np.linalg.solve(errors, features) + np.diag(1 / prior))
    assert posterior.coefficients == pytest.approx(covariance @ features.T @ np.linalg.solve(errors, targets), abs=1e-6)
    assert ((posterior.root @ features[0]) ** 2).sum() == pytest.approx(
        features[0] @ covariance @ features[0], rel=1e-6
    )
    assert posterior.freedom.sum() == pytest.approx(30 - 1, abs=1e-3)


def test_the_evidence_finds_the_variances():
    features, groups, targets, patterns = problem(1500)
    variances = np.ones(4)
    for _ in range(30):
        variances = variances * regress(features, groups, targets, patterns, variances, np.zeros(1500)).gains
    assert variances[:2] == pytest.approx([0.25, 4], rel=0.2)
    assert variances[2] == pytest.approx(9, rel=0.6)
    assert variances[3] < 1e-3


def test_a_row_is_judged_against_the_fit_to_the_others_and_not_against_its_partner():
    features, groups, targets, patterns = problem(1500)
    found = regress(
        features,
        groups,
        targets + 40 * (np.arange(1500) == 0)[:, None],
        patterns,
        np.array([0.25, 4, 9, 1e-4]),
        np.zeros(1500),
    )
    assert found.residuals[:2] == pytest.approx([40, 0], abs=6)
    assert np.std(found.residuals[2:] / np.sqrt(found.residual_variances[2:])) == pytest.approx(1, abs=0.1)

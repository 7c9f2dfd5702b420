import numpy as np
import pytest

from zonat_server.families import lattice

COVARIANCE = np.array([[1.0, 1.99], [1.99, 4.0]])
SHOCKS = np.random.default_rng(0).normal(size=(2000, 2))


def test_without_rounding_it_is_the_gaussian():
    root = np.linalg.cholesky(COVARIANCE)
    assert lattice.sample(np.ones((2000, 2)), root, SHOCKS, lambda _, x: x) == pytest.approx(1 + SHOCKS @ root.T)


def test_a_real_is_drawn_given_the_integer_as_rounded():
    root = np.linalg.cholesky(COVARIANCE)
    points = lattice.sample(np.zeros((2000, 2)), root, SHOCKS, lambda column, x: x if column else x.round())
    assert np.array_equal(points[:, 0], SHOCKS[:, 0].round())
    assert np.std(points[:, 1] - 1.99 * points[:, 0]) == pytest.approx(np.sqrt(4 - 1.99**2), rel=0.05)

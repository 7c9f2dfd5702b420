"""The constrained step's quadratic program, against a general solver."""

import numpy as np
import pytest
from scipy import optimize

from zonat_server.optimizers.default.proposals.lagrangian import quadratic_program


@pytest.mark.parametrize("seed", range(5))
def test_the_program_agrees_with_a_general_solver(seed):
    rng = np.random.default_rng(seed)
    curvatures, gradient = rng.uniform(0.1, 3, 4), 3 * rng.normal(size=4)
    rows, excesses = rng.normal(size=(7, 4)), -rng.random(7)
    step, multipliers = quadratic_program(curvatures, gradient, rows, excesses, np.zeros(7))
    constraint = optimize.LinearConstraint(rows, ub=-excesses)
    slow = optimize.minimize(
        lambda s: gradient @ s + curvatures @ s**2 / 2, np.zeros(4), constraints=constraint, tol=1e-12
    )
    assert step == pytest.approx(slow.x, abs=1e-4)
    assert multipliers @ (excesses + rows @ step) == pytest.approx(0, abs=1e-6)


def test_elastic_constraints_that_conflict_share_the_violation():
    rows, excesses = np.array([[1.0], [-1.0]]), np.array([1.0, 3.0])
    step, _ = quadratic_program(np.ones(1), np.ones(1), rows, excesses, np.full(2, 1e-8))
    assert excesses + rows @ step == pytest.approx([2, 2], abs=0.01)

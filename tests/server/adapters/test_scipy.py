import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, OptimizeWarning, minimize

from zonat_client import InvalidInputError, NoAnswerError
from zonat_server.adapters.scipy import zonat_method

QUICK = {"maxfev": 20, "seed": 1, "method": "random"}


def bowl(x, centre=0.0, seed=None):
    return np.sum((x - centre) ** 2) + np.random.default_rng(seed).normal(0, 0.5)


def test_returns_the_recommendation_and_not_the_luckiest_value():
    values = []

    def fun(x, centre, seed):
        values.append(bowl(x, centre, seed))
        return values[-1]

    centre = np.array([1.0, -2.0])
    result = minimize(
        fun, [4, 4], args=(centre,), method=zonat_method, bounds=Bounds(-5, 5), options={"maxfev": 200, "seed": 1}
    )
    assert result.success
    assert result.nfev == len(values) == 200
    assert result.x == pytest.approx(centre, abs=0.6)
    assert min(values) < result.interval[0] < result.fun < result.interval[1]


def test_a_seed_among_the_args_is_the_callers():
    seen = set()
    minimize(lambda x, seed: seen.add(seed) or x[0], [0], args=(7,), method=zonat_method, options=QUICK)
    assert seen == {7}


def test_both_kinds_of_callback_and_stopping():
    points = []
    result = minimize(bowl, [1], method=zonat_method, callback=points.append, options=QUICK)
    assert len(points) == result.nit == 5

    def stop(intermediate_result):
        if intermediate_result.nfev >= 8:
            raise StopIteration

    result = minimize(bowl, [1], method=zonat_method, callback=stop, options=QUICK)
    assert (result.nfev, result.success, result.status) == (8, False, 99)


def test_what_zonat_cannot_use_is_named():
    with pytest.raises(InvalidInputError, match="equality"):
        minimize(bowl, [1], method=zonat_method, constraints={"type": "eq", "fun": sum})
    with pytest.warns(OptimizeWarning, match="does not use maxiter, tol"):
        minimize(bowl, [1], method=zonat_method, tol=1e-3, options=QUICK | {"maxiter": 3})


def test_a_broken_function_shows_its_error():
    with pytest.raises(NoAnswerError, match="IndexError"):
        minimize(lambda x: x[5], [1], method=zonat_method, callback=print)


def test_a_gradient_beside_the_value_changes_nothing():
    with pytest.warns(OptimizeWarning, match="does not use jac"):
        both = minimize(lambda x, seed: (bowl(x, 0, seed), 2 * x), [1], jac=True, method=zonat_method, options=QUICK)
    alone = minimize(bowl, [1], method=zonat_method, options=QUICK)
    assert (both.fun, both.interval) == (alone.fun, alone.interval)


def test_constraints_are_honoured():
    given = [LinearConstraint([1, -1], 0, 0), {"type": "ineq", "fun": lambda x, least: x[0] - least, "args": (1,)}]
    result = minimize(bowl, [3, 3], method=zonat_method, constraints=given, options={"maxfev": 50, "seed": 1})
    assert result.success
    assert result.x[0] == pytest.approx(result.x[1])
    assert result.x[0] >= 1

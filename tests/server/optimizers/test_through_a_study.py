"""The published methods as a user reaches them: by name, through a study."""

import numpy as np
import pytest

from tests.server.optimizers.test_contract import CASES
from zonat_client import Float, Int
from zonat_client.errors import InvalidInputError
from zonat_server import minimize, open_local

HESSIAN = np.array([[2e-4, 0.5], [0.5, 8e3]])
OPTIMUM = np.array([400.0, 0.03])
PARAMETERS = {"ohms": Float(start=500, step=100), "farads": Float(start=0.01, step=0.02)}


def loss(x):
    return (x - OPTIMUM) @ HESSIAN @ (x - OPTIMUM) / 2


@pytest.mark.parametrize("case", CASES)
def test_every_method_spends_its_budget_exactly(case):
    calls, start = [], np.array([500, 0.01])
    method, options = CASES[case]
    result = minimize(
        lambda x: calls.append(x) or loss(x),
        start,
        step=[100, 0.02],
        budget=157,
        method=method,
        options=options,
        seed=1,
    )
    assert len(calls) == result.nfev == 157
    assert loss(result.x) < loss(start) / 5


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("case", ["least-squares", "finite-difference-newton", "regression"])
def test_the_hessian_is_read_in_the_users_units(case, sign):
    method, options = CASES[case]
    with open_local() as client:
        goal = "minimize" if sign > 0 else "maximize"
        study = client.create_study("s", PARAMETERS, budget=1000, goal=goal, method=method, options=options, seed=1)
        for _ in range(10):
            study.tell_many(
                [(t, sign * loss(np.array([t.params[name] for name in PARAMETERS]))) for t in study.ask(12)]
            )
        distribution = study.distribution()
    order = [distribution.names.index(name) for name in PARAMETERS]
    assert np.array(distribution.hessian)[np.ix_(order, order)] == pytest.approx(sign * HESSIAN, rel=0.01)


def test_a_refused_method_creates_no_study():
    with open_local() as client:
        with pytest.raises(InvalidInputError, match="real parameters only"):
            client.create_study("s", {"k": Int(0, 9)}, budget=100, method="spsa")
        assert client.create_study("s", {"k": Int(0, 9)}, budget=100, method="random").ask(1)

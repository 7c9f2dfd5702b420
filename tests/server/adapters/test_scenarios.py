"""Each way of running a Python function hands it the trial's scenario."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize

from zonat_client import Float, InvalidInputError
from zonat_server import minimize, open_local
from zonat_server.adapters.scipy import zonat_method


@pytest.mark.parametrize("threads", [0, 2])
def test_optimize(threads):
    study = open_local().create_study("s", {"x": Float(0, 1)}, budget=20, scenarios=[0, 7])
    with pytest.raises(InvalidInputError, match=r"\(params, seed, scenario\)"):
        study.optimize(lambda params, seed: 0.0)
    assert not list(study.trials())
    study.optimize(lambda params, seed, scenario: scenario, ThreadPoolExecutor(threads) if threads else None)
    assert {(trial.scenario, trial.value) for trial in study.trials()} == {(0, 0), (7, 7)}


def by_scipy(fun, x0, bounds, constraints=(), **options):
    return scipy.optimize.minimize(
        fun, x0, bounds=bounds, constraints=constraints, method=zonat_method, options=options
    )


@pytest.mark.parametrize("run", [minimize, by_scipy])
def test_minimize_and_its_constraints(run):
    def fun(x, scenario):
        seen.append(scenario)
        return x[0]

    seen, checked = [], []
    limit = scipy.optimize.NonlinearConstraint(lambda x, scenario: checked.append(scenario) or 0.0, -np.inf, 1)
    result = run(fun, [0.5], [(0, 1)], constraints=limit, budget=20, scenarios=["wet", "dry"])
    assert (set(seen), result.nfailed) == ({"wet", "dry"}, 0)
    assert checked == ["wet", *seen]  # its values are counted first
    with pytest.raises(InvalidInputError, match="fun needs an argument named scenario"):
        run(lambda x: 0.0, [0.5], [(0, 1)], scenarios=["wet", "dry"])


def test_without_scenarios_the_argument_keeps_its_default():
    result = minimize(lambda x, scenario=5: scenario, [0.5], budget=10, method="random")
    assert result.fun == 5
    assert "scenarios: {}" in repr(result)


@pytest.mark.slow
def test_minimize_gives_the_front_of_several_goals():
    goals = ["minimize a", "minimize b"]
    result = minimize(lambda x: {"a": x[0], "b": (1 - x[0]) ** 2}, [0.5], [(0, 1)], budget=50, goal=goals, seed=1)
    along = [each.x[0] for each in result.front]
    assert len(along) > 2
    assert along == sorted(along)
    assert result.x[0] in along

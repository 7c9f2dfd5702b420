import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult

from zonat_client import ConflictError, Float, InvalidInputError, NoAnswerError
from zonat_server import minimize, open_local


def noisy_bowl(x, seed):
    return ((x - 1) ** 2).sum() + np.random.default_rng(seed).normal(0, 0.1)


def test_it_finds_a_noisy_minimum_in_exactly_its_budget_and_repeats():
    seeds = []
    result = minimize(lambda x, seed: seeds.append(seed) or noisy_bowl(x, seed), [3, -2], budget=200, seed=1)
    assert isinstance(result, OptimizeResult)
    assert result.success
    assert result.x == pytest.approx([1, 1], abs=0.2)
    assert result.interval[0] < result.fun < result.interval[1]
    assert result.gain == pytest.approx(13, abs=0.5)
    assert (result.nfev, len(seeds), result.nfailed) == (200, 200, 0)
    assert (minimize(noisy_bowl, [3, -2], budget=200, seed=1).x == result.x).all()


@pytest.mark.parametrize(
    "bounds", [[(2, None), (None, None)], np.array([[2, np.inf], [-np.inf, np.inf]]), Bounds([2, -np.inf], np.inf)]
)
def test_bounds_are_as_in_scipy(bounds):
    seen = []
    result = minimize(lambda x: seen.append(x[0]) or ((x - 1) ** 2).sum(), [3, -2], bounds, budget=100, seed=1)
    assert min(seen) >= 2
    assert result.x == pytest.approx([2, 1], abs=0.1)


def test_exceptions_and_nan_are_failed_runs():
    calls = []

    def flaky(x):
        calls.append(x)
        return {3: lambda: 1 / 0, 7: lambda: np.nan}.get(len(calls) % 20, lambda: (x[0] - 1) ** 2)()

    result = minimize(flaky, [3.0], budget=100, seed=1)
    assert (result.nfev, result.nfailed) == (100, 10)
    assert result.fun < 1e-6


@pytest.mark.parametrize(("fun", "cause"), [(lambda x: x.typo, "AttributeError"), (lambda x: x, "one number")])
def test_a_function_that_never_works_shows_why(fun, cause):
    with pytest.raises(NoAnswerError, match=cause):
        minimize(fun, [1, 2])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"fun": 3}, "fun"),
        ({"x0": [[1, 2]]}, "x0"),
        ({"bounds": [(0, 1)] * 3}, "bounds"),
        ({"budget": 0}, "budget"),
        ({"workers": 0}, "workers"),
        ({"method": "newton"}, "newton"),
    ],
)
def test_a_bad_argument_is_named(arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        minimize(**{"fun": noisy_bowl, "x0": [0.5, 0.5]} | arguments)


def test_an_interrupted_call_resumes_from_its_database_exactly(tmp_path):
    calls = []

    def interrupted(x, seed):
        calls.append(x)
        if len(calls) == 38:
            raise KeyboardInterrupt
        return noisy_bowl(x, seed)

    options = {"x0": [3, -2], "budget": 100, "seed": 1}
    with pytest.raises(KeyboardInterrupt):
        minimize(interrupted, db=tmp_path / "a.db", **options)
    resumed, whole = minimize(interrupted, db=tmp_path / "a.db", **options), minimize(noisy_bowl, **options)
    assert (resumed.x.tolist(), resumed.fun, len(calls)) == (whole.x.tolist(), whole.fun, 101)
    with pytest.raises(ConflictError, match="fun has changed"):
        minimize(noisy_bowl, db=tmp_path / "a.db", **options)


WITH_WORKERS = """
import ctypes, json, os, sys
import numpy as np
from zonat_server import minimize

class Heavy:
    def __init__(self):
        self.array = np.ones(25_000_000)

    def __setstate__(self, state):
        self.__dict__.update(state)
        open("arrivals", "a").write("x")

heavy = Heavy()
minimize(lambda x: x[0], [0], [(0, 1)], budget=5)
assert "ray" not in sys.modules

def fun(x):
    print("chatter")
    return ((x - heavy.array[-1]) ** 2).sum()

import ray
settings = {name for name in os.environ if name.startswith("RAY_ENABLE")}
result = minimize(fun, [3, -2], budget=150, workers=2, seed=1, db="a.db")
assert not ray.is_initialized() and settings == {name for name in os.environ if name.startswith("RAY_ENABLE")}
print(json.dumps(result.x.tolist()))
"""


@pytest.mark.slow
def test_workers_get_a_closure_with_a_200_mb_array_once_each(tmp_path):
    ended = subprocess.run([sys.executable, "-c", WITH_WORKERS], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert json.loads(ended.stdout) == pytest.approx([1, 1], abs=0.1)
    assert ended.stderr.count("chatter") == 150
    assert (tmp_path / "arrivals").read_text() in ("x", "xx")
    with open_local(tmp_path / "a.db") as client:
        assert client.study("minimize").status().succeeded == 150


@pytest.mark.parametrize("masked", [np.ma.masked, np.ma.array([0.0], mask=True), np.ma.array(0, mask=True)])
def test_a_masked_value_is_a_failed_run(masked):
    def fun(x):
        return masked if x[0] < 1.5 else np.ma.array(x)

    result = minimize(fun, [2], [(1, 3)], budget=60, method="random", seed=1)
    assert result.nfailed > 0
    assert result.fun >= 1.5
    with open_local() as client:
        study = client.create_study("s", {"x": Float(0, 1)}, budget=20, method="random")
        study.tell(study.ask()[0], masked)
        assert next(study.trials()).failure == "non-finite"

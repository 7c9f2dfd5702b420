import numpy as np
import pytest
from scipy import stats

from tests.benchmarks.terms import risk
from tests.server.study.support import open_client, spend
from zonat_client import Float, InvalidInputError
from zonat_client.spec import StudySpec
from zonat_server.optimizers.terms import Measure
from zonat_server.study.parts import Parts

SPACE = {"x": Float(0, 1)}
TAIL = stats.norm.pdf(stats.norm.ppf(0.8)) / 0.2


def profit(trial):
    """Its mean is highest at 1, and the mean of its lowest fifth at 0.25."""
    x = trial.params["x"]
    return {"profit": x + 2 / TAIL * x**2 * np.random.default_rng(trial.seed).normal()}


def solved(budget=160, seed=0, **problem):
    study = open_client().create_study("s", SPACE, budget=budget, seed=seed, **problem)
    spend(study, profit, batch=16)
    return study.best()


def test_the_worst_runs_of_a_profit_are_its_lowest():
    def right(best):
        x, width = best.params["x"], np.ptp(best.interval)
        return abs(x - 0.25) <= 0.15 and abs(best.value - (x - 2 * x**2)) <= width < 0.4

    assert sum(right(solved(seed=seed, goal="maximize cvar(profit, 0.8)")) for seed in range(10)) >= 7


def test_a_limit_on_a_risk_holds_the_mean_back():
    def right(best):  # the limit is met up to 0.7
        return 0.45 < best.params["x"] < 0.74 and best.limits[0].value < best.outputs["profit"].value - 0.3

    problem = {"goal": "maximize profit", "constraints": ["cvar(profit, 0.8) >= -0.28"]}
    assert sum(right(solved(seed=seed, **problem)) for seed in range(20)) >= 14


@pytest.mark.parametrize(
    ("goal", "constraint", "parts", "numbers"),
    [
        ("minimize a + 2 * cvar(b, 0.9)", "a <= 1", [(0, "MEAN", 0), (1, "MEAN", 0), (0, "CVAR", 0.9)], [3, 2, 10]),
        ("maximize quantile(a, 0.25) - x", "worst(b) >= 1", [(0, "QUANTILE", 0.75), (1, "WORST", 0)], [-2.5, -4]),
    ],
)
def test_terms_are_split_into_parts_that_are_all_minimized(goal, constraint, parts, numbers):
    spec = StudySpec(name="s", parameters=SPACE, budget=99, goal=goal, constraints=[constraint], scenarios=["u", "v"])
    assert list(Parts(spec).terms.parts) == [(term, Measure[name], level) for term, name, level in parts]
    assert Parts(spec).numbers({"x": 0.5}, {"a": 3, "b": 5}) == numbers


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        ("cvar(loss, 0.999)", "budget of at least 5000"),
        ("quantile(loss, 0.01)", "budget of at least 500"),
        ("cvar(loss, 0.05)", r"cvar\(..., 0.95\) is the mean of the worst 5%"),
        ("cvar(loss, 95)", "between 0 and 1"),
        ("cvar(loss)", r"write it as cvar\(cost, 0.95\)"),
        ("x * cvar(loss, 0.9)", "weighted only by a number"),
        ("mean(cvar(loss, 0.9))", "inside another function"),
        ("cvar(x, 0.9)", "needs an output"),
        ("worst(loss)", "needs some to choose from"),
    ],
)
def test_a_risk_that_cannot_be_had_is_refused(goal, cause):
    with pytest.raises(InvalidInputError, match=cause):
        open_client().create_study("s", SPACE, budget=200, goal=f"minimize {goal}")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_newsvendor_orders_for_the_bad_days(seed):
    """The mean is least at 545, and the CVaR at 346."""
    assert 1000 * risk.zonat(risk.PROBLEMS["newsvendor"], seed).params["x"][0] == pytest.approx(346, abs=30)

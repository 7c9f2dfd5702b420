"""All kinds of terms at once, through `zonat run` on Ray, against a model whose truth is known."""

import itertools
import runpy

import numpy as np
import pytest
from scipy import optimize, stats

from tests.client.objectives.support import until, write_model
from tests.system.farm.lab import MODEL
from zonat_client.records import Role, TrialState

BUDGET, MOST_LATE, LEVEL = 800, 0.29, 0.9
PROBLEM = f"""
budget = {BUDGET}
seed = 1
goal = ["minimize mean(cost)", "minimize cvar(cost, {LEVEL})"]
constraints = ["late <= {MOST_LATE}"]
scenarios = ["calm", "storm"]
"""
PARAMETERS = """
cover = { low = 0, high = 1 }
staff = { type = "int", low = 1, high = 8 }
supplier = { choices = ["far", "near", "dear"] }
"""
# Cover costs money and takes risk away. Staff cost money, and it takes four to keep the limit.
DEPOT = """
def expected(params, scenario):
    cost = 4 * params["cover"] + params["staff"] + {"near": 0, "far": 2, "dear": 3}[params["supplier"]]
    load = {"calm": 0.6, "storm": 1.4}[scenario]
    return cost + 2 * load, 0.3 + 4 * (1 - params["cover"]) ** 2, load / params["staff"]

def simulate(params, seed, scenario):
    if must_wait():
        log("held", os.getpid())
        while must_wait():
            time.sleep(0.02)
    (cost, deviation, late), rng = expected(params, scenario), random.Random(seed)
    log("runs", seed)
    return {"cost": rng.gauss(cost, deviation), "late": rng.gauss(late, 0.02)}
"""


def truth(expected, params):
    """The mean and the CVaR of an even mixture of two Gaussians, and the mean of `late`."""
    means, deviations, late = np.transpose([expected(params, scenario) for scenario in ("calm", "storm")])
    quantile = optimize.brentq(lambda cost: stats.norm.cdf(cost, means, deviations).mean() - LEVEL, -50, 50)
    z = (quantile - means) / deviations
    cvar = np.mean(means * stats.norm.sf(z) + deviations * stats.norm.pdf(z)) / (1 - LEVEL)
    return means.mean(), cvar, late.mean()


def area(points, corner):
    """That they dominate, up to the corner."""
    total, reached = 0.0, corner[1]
    for first, second in sorted(map(tuple, np.minimum(points, corner))):
        total += (corner[0] - first) * max(reached - second, 0)
        reached = min(reached, second)
    return total


@pytest.mark.slow
def test_a_front_of_mean_and_cvar_under_a_limit_with_scenarios_survives_a_sigkill(lab):
    write_model(lab.folder, MODEL + DEPOT, parameters=PARAMETERS, top=PROBLEM)
    for done in BUDGET // 3, BUDGET - 50:  # in the search, and then among the checks of the front
        lab.hold(after=done)
        run = lab.start("run", "study.toml", "--workers", 2, "--lease", 3600)
        lab.held(2)
        run.kill()
        until(lambda: not lab.processes())
    lab.go_on()
    before = [trial for trial in lab.trials() if trial.state == TrialState.SUCCEEDED]
    ended = lab.start("run", "study.toml", "--workers", 2, "--json").end()
    best, trials = ended.answer(), lab.trials()
    assert "Traceback" not in ended.stderr
    assert any(trial.role == Role.CONFIRM for trial in before)
    assert all(trials[trial.id - 1] == trial for trial in before)
    assert (best["evaluations"], len(trials), lab.status().failed) == (BUDGET, BUDGET, 0)
    assert len(lab.lines("runs")) <= BUDGET + lab.status().reissued  # only what was not yet told ran twice
    assert {trial.scenario for trial in trials} == {"calm", "storm"}

    front, expected = best["front"], runpy.run_path(str(lab.folder / "model.py"))["expected"]
    assert 8 <= len(front) == best["front_size"] <= 20
    assert best["params"] in [each["params"] for each in front]
    assert all(each["confirmed"] and each["runs"] > 1 and each["feasibility"] > 0.8 for each in front)
    values = np.array([[goal["value"] for goal in each["goals"]] for each in front])
    assert all(one[0] < other[0] and one[1] > other[1] for one, other in itertools.pairwise(values))

    true = np.array([truth(expected, each["params"]) for each in front])
    assert true[:, 2].max() <= MOST_LATE
    ideal = [truth(expected, {"cover": at, "staff": 4, "supplier": "near"})[:2] for at in np.linspace(0, 0.8, 81)]
    corner = np.max(ideal, 0) + 0.2 * np.ptp(ideal, axis=0)
    assert area(true[:, :2], corner) > 0.85 * area(ideal, corner)
    # One model gives all intervals, so they miss together. Twice their width is four standard errors.
    widths = np.array([[np.ptp(goal["interval"]) for goal in each["goals"]] for each in front])
    assert (np.abs(values - true[:, :2]) < widths).all()
    assert (np.median(widths, 0) < np.ptp(ideal, axis=0) / 2).all()
    for scenario, found in best["scenarios"].items():
        assert found["value"] == pytest.approx(expected(best["params"], scenario)[0], abs=np.ptp(found["interval"]))
    assert list(best["scenarios"]) == ["calm", "storm"]

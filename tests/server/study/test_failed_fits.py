"""A fit that raises never blocks a study."""

import math

import pytest

from tests.server.study.support import SPACE, bowl, issued, open_client, spend
from zonat_server.optimizers import registry

POISON = 1234.5


class Fragile:
    """Any method, with an update that raises when `fails` says so."""

    def __init__(self, method, fails, offered, learnt):
        self._method, self._fails, self._offered, self._learnt = method, fails, offered, learnt

    def __getattr__(self, name):
        return getattr(self._method, name)

    def update(self, state, results, rng):
        self._offered.append(len(results))
        if self._fails(results.values, len(self._offered)):
            raise FloatingPointError("singular")
        self._learnt.extend(results.values)
        return self._method.update(state, results, rng)


@pytest.fixture
def break_fits(monkeypatch):
    def patch(fails):
        offered, learnt, build = [], [], registry.build
        monkeypatch.setattr(registry, "build", lambda *given: Fragile(build(*given), fails, offered, learnt))
        return offered, learnt

    return patch


def poisoned(trial):
    return POISON if trial.id == 20 else bowl(trial)


@pytest.mark.parametrize("calls", [{2}, {1, 2, 3}, set(range(2, 8))])
def test_results_whose_fit_failed_are_learnt_later(client, break_fits, caplog, calls):
    _, learnt = break_fits(lambda values, call: call in calls)
    study = client.create_study("s", SPACE, budget=1000, seed=1, method="spsa")
    told = [bowl(trial) for trial in spend(study, most=100)]
    study.ask()
    assert set(told[:90]) <= set(learnt)
    assert len(set(learnt)) == len(learnt)
    assert "FloatingPointError: singular" in caplog.text


def test_a_result_that_cannot_be_learnt_does_not_stop_the_search(client, break_fits):
    break_fits(lambda values, call: POISON in values)
    study = client.create_study("s", SPACE, budget=200, seed=1)
    spend(study, poisoned)
    assert study.best().params == pytest.approx({"x": 1, "y": -2}, abs=0.3)


def test_the_state_is_still_a_function_of_the_log(tmp_path, break_fits):
    break_fits(lambda values, call: POISON in values)
    runs = []
    for name, stops in (("whole.db", [None]), ("parts.db", [21, 14, 25, None])):
        runs.append([])
        for most, budget in [(most, 100) for most in stops] + [(None, 200)]:
            with open_client(tmp_path / name) as client:
                study = client.create_study("s", SPACE, budget=budget, seed=1, method="spsa")
                runs[-1] += issued(spend(study, poisoned, most))
                study.best()
    assert runs[0] == runs[1]


@pytest.mark.parametrize("method", ["auto", "spsa"])
def test_a_fit_that_always_raises_costs_little_and_leaves_an_answer(client, break_fits, caplog, method):
    offered, _ = break_fits(lambda values, call: True)
    study = client.create_study("s", SPACE, budget=600, seed=1, method=method)
    spend(study, most=401)
    assert sum(offered) < 4 * 401
    assert math.isfinite(study.best().value)
    assert study.distribution().names == ["x", "y"]
    spend(study)
    assert (study.status().finished, study.best().confirmed) == (True, True)
    assert len(caplog.records) == 1

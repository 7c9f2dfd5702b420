import math

import numpy as np
import pytest

from tests.server.study.support import SPACE, spend
from zonat_client import Bool, Choice, Float, Int, InvalidInputError
from zonat_server.optimizers.base import Summary
from zonat_server.study.distribution import in_users_terms
from zonat_server.study.space import Space

EVERY_KIND = {
    "r": Float(1e3, 1e5, log=True, start=1e4),
    "delay": Float(low=0, start=5, step=20),
    "w": Float([0, 2, -1], [1, 2, math.inf], size=3, start=[0.1, 2, 0]),
    "taps": Int(1, 20),
    "cells": Int(1, 10**6, log=True),
    "bypass": Bool(size=2, start=[True, False]),
    "solver": Choice(["cg", 3, 2.5, False], start=3),
    "only": Choice(["this"]),
}
START = {"r": 1e4, "delay": 5, "w": [0.1, 2, 0], "taps": 10, "cells": 1000, "bypass": [True, False], "solver": 3}


@pytest.mark.parametrize("method", ["auto", "random"])
def test_trials_stay_in_bounds_and_have_their_types(client, method):
    study = client.create_study("demo", EVERY_KIND, budget=120, seed=1, method=method)
    trials = spend(study, lambda trial: trial.params["delay"] - math.log(trial.params["r"]))
    for trial in trials:
        for name, value in trial.params.items():
            assert repr(EVERY_KIND[name].typed(value)) == repr(value)
        assert 1 <= trial.seed <= 2**31 - 1
    assert next(trial.params for trial in trials if trial.role == "confirm-start") == START | {"only": "this"}
    assert study.distribution().names == [
        "r",
        "delay",
        "w[0]",
        "w[2]",
        "taps",
        "cells",
        "bypass[0]",
        "bypass[1]",
        "solver",
    ]


def test_units_do_not_reach_the_method():
    unit = Space({"a": Float(1, 1000, log=True), "b": Float(0, 1), "c": Float(start=1, step=3, log=True)}).domain
    wild = Space({"a": Float(1e-9, 1e-6, log=True), "b": Float(1e3, 1e9), "c": Float(start=1e9, step=3e9, log=True)})
    assert np.allclose([unit.lower, unit.upper, unit.start], [wild.domain.lower, wild.domain.upper, wild.domain.start])
    assert wild.to_rows(np.array([[0, 0, 1.0]]))[0, 2] == pytest.approx(4e9)


def test_a_point_on_a_bound_is_exactly_the_bound():
    space = Space({"a": Float(0.1, 0.7, start=0.3), "b": Float(3e-7, 11, log=True)})
    assert space.to_rows(np.array([space.domain.lower, space.domain.upper])).tolist() == [[0.1, 3e-7], [0.7, 11]]


def test_a_study_with_nothing_to_tune_is_refused(client):
    with pytest.raises(InvalidInputError, match="all are fixed"):
        client.create_study("demo", {"x": Float(1, 1)}, budget=10)
    assert client.list_studies() == []


def test_derivatives_come_in_the_users_units_and_sign():
    # Maximize f = a^2 b at a = 100 (log), b = 2. The method sees -f of z, with a = 100 exp(s z1) and b = 2 + 3 z2.
    space = Space({"a": Float(1, 1e4, log=True), "b": Float(start=2, step=3)})
    s = math.log(1e4) / 4
    gradient, hessian = np.array([4e4 * s, 3e4]), np.array([[8e4 * s**2, 6e4 * s], [6e4 * s, 0]])
    found = in_users_terms(space, Summary(np.zeros(2), np.ones(2), -gradient, -hessian), sign=-1)
    assert found.mean == [100, 2]
    assert found.gradient == pytest.approx([400, 1e4])
    assert np.allclose(found.hessian, [[4, 200], [200, 0]])


def test_imported_results_use_no_budget_and_come_back_exactly(client):
    study = client.create_study("demo", EVERY_KIND, budget=10, seed=1)
    params = START | {"r": 12345.678, "only": "this", "solver": False}
    study.add(params, -2.5e-7, seed=9)
    (trial,) = study.trials()
    assert (repr(trial.params["solver"]), trial.params, trial.value, trial.seed) == ("False", params, -2.5e-7, 9)
    assert len(spend(study, lambda trial: 1.0)) == 10


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"x": 9, "y": 0}, r"x: 9\.0 is above high"),
        ({"x": 0}, "y: is missing"),
        ({"x": 0, "y": 0, "z": 0}, "'z' is not"),
    ],
)
def test_a_bad_import_adds_nothing(study, params, cause):
    with pytest.raises(InvalidInputError, match=f"result 2: {cause}"):
        study.add_many([({"x": 0, "y": 0}, 1.0), (params, 2.0)])
    assert study.status().imported == 0


def test_an_enqueued_point_goes_next_and_takes_budget(client):
    study = client.create_study("demo", SPACE, budget=20, method="random")
    spend(study, most=1)
    number = study.enqueue({"x": 1.25, "y": -2})
    first, *rest = spend(study)
    assert (first.id, first.params, first.role, len(rest)) == (number, {"x": 1.25, "y": -2}, "enqueued", 18)
    with pytest.raises(InvalidInputError, match="raise its budget"):
        study.enqueue({"x": 0, "y": 0})

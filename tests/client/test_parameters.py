import math

import numpy as np
import pytest

from zonat_client import Bool, Choice, Float, Int, InvalidInputError
from zonat_client.conditions import typed_params
from zonat_client.spec import StudySpec


def spec(**fields):
    return StudySpec(**{"name": "demo", "parameters": {"x": Float(0, 1)}, "budget": 10} | fields)


@pytest.mark.parametrize(
    ("parameter", "start", "step"),
    [
        (Float(-5, 3), -1, 2),
        (Float(-1e308, 1e308), 0, 5e307),
        (Float(1, 1e4, log=True), 100, math.log(10)),
        (Float(low=1, start=5), 5, 2),
        (Float(high=1, start=-5), -5, 3),
        (Float(start=-8), -8, 4),
        (Float(low=0, start=0), 0, 1),
        (Float(np.float32(0), np.inf, start=np.int64(4), step=7), 4, 7),
        (Int(0, 2), 1, 1),
        (Int(16, 100, every=16), 48, 20),
        (Float(0, 1, every=0.4), 0.4, 0.4),
        (Float(low=0, start=0.1 + 0.2, every=0.1), 0.3, 0.15),
    ],
)
def test_default_start_and_step(parameter, start, step):
    (axis,) = parameter.axes()
    assert (axis.start, axis.step) == pytest.approx((start, step))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"low": 1}, "needs both low and high, or a start"),
        ({"low": 2, "high": 1}, r"low \(2\) must not be above high \(1\)"),
        ({"low": 0, "high": 1, "start": 2}, r"start \(2\)"),
        ({"low": 0, "high": 1, "log": True}, "low must be above 0 on a log scale"),
        ({"low": 0, "high": math.nan}, "high: must be a number"),
        ({"low": "0", "high": 1}, "low: must be a number, not '0'"),
        ({"low": False, "high": True}, "low: must be a number"),
        ({"low": 1e3, "high": math.nextafter(1e3, 2e3), "log": True}, "too close to search"),
        ({"start": 1, "step": 0}, "step must be a finite number above 0"),
        ({"start": 1, "stpe": 1}, "stpe: unknown key"),
        ({"start": [1, 2]}, "needs size = 2"),
        ({"start": [1, 2], "size": 3}, "start has 2 entries, but size is 3"),
        ({"start": 1, "size": 0}, "size"),
        ({"type": "int", "low": 0.5, "high": 3}, "low must be a whole number"),
        ({"low": 0, "high": 1, "every": 0}, "every must be a finite number above 0"),
        ({"type": "int", "low": 0, "high": 9, "every": 1.5}, "every must be a whole number"),
        ({"start": 1, "every": 0.5}, "needs a low"),
        ({"low": 0, "high": 1, "every": 1e-17}, "too fine"),
        ({"low": 0, "high": 1, "every": 0.25, "start": 0.3}, "start 0.3 is not on the grid .* the nearest is 0.25"),
        ({"low": 0, "high": 1, "every": [0.5, 0.1]}, "needs size = 2"),
        ({"low": 0, "high": 1, "when": "solver"}, "when: must map names to values"),
        ({"low": 0, "high": 1, "when": {"solver": []}}, "when: needs at least one"),
        ({"type": "bool", "start": 1}, "must be true or false"),
        ({"type": "text"}, "type must be one of float, int, bool, choice"),
        ({"choices": []}, "choices: needs at least one"),
        ({"choices": "ab"}, "choices: must be a list"),
        ({"choices": ["a", "b", "a"]}, "'a' twice"),
        ({"choices": [["a"]]}, "must be a text"),
        ({"choices": ["a"], "start": "b"}, "not one of the choices"),
        ({"choices": list(range(1001))}, "limit of 1000"),
        (3, "must describe a parameter"),
    ],
)
def test_a_bad_parameter_is_named_with_its_cause(fields, cause):
    with pytest.raises(InvalidInputError, match=f"^parameters.x: .*{cause}"):
        spec(parameters={"x": fields})


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": ""}, "name"),
        ({"name": "a\nb"}, "control character"),
        ({"name": "x" * 201}, "200 characters"),
        ({"budget": 0}, "budget"),
        ({"budget": True}, "budget"),
        ({"goal": "least"}, "goal: must start with 'minimize' or 'maximize'"),
        ({"seed": -1}, "seed"),
        ({"options": {"a": {}}}, "options.a"),
        ({"parameters": {}}, "at least one"),
        ({"parameters": {"seed": Float(0, 1)}}, "parameters.seed: templates and exports use this name"),
        ({"parameters": {"w": Float(0, 1, size=2), "w[1]": Float(0, 1)}}, "name of a vector's element"),
        ({"parameters": {name: Float(0, 1, size=6000) for name in "ab"}}, "12000 values to tune are past the limit"),
    ],
)
def test_a_bad_definition_names_its_field(fields, cause):
    with pytest.raises(InvalidInputError, match=cause):
        spec(**fields)


def test_a_value_must_be_on_its_grid_but_for_rounding():
    parameters = {"x": Float(0, 0.3, every=0.1), "n": Int(16, 100, every=[16, 7], size=2)}
    assert typed_params(parameters, {"x": 0.1 + 0.2, "n": [96.0, 100]}) == {"x": 0.3, "n": [96, 100]}
    for params, cause in [
        ({"x": 0.24, "n": [16, 16]}, "x: 0.24 is not on the grid of every 0.1 from 0; the nearest is 0.2"),
        ({"x": 0.4, "n": [16, 16]}, "x: 0.4 is above high"),
        ({"x": math.inf, "n": [16, 16]}, "x: must be finite"),
        ({"x": 0, "n": [100, 16]}, "n: 100 is not on the grid .* the nearest is 96"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            typed_params(parameters, params)


SOLVERS = {
    "relax": Float(0, 2, when={"smooth": True}),
    "smooth": Bool(when={"solver": ["cg", "gmres"], "levels": 2}),
    "solver": Choice(["direct", "cg", "gmres"]),
    "levels": Int(1, 3),
    "rate": Float(0, 1),
}


def test_a_parameter_is_needed_just_where_its_condition_holds():
    full = {"relax": 1.0, "smooth": True, "solver": "cg", "levels": 2, "rate": 0.5}
    assert list(typed_params(SOLVERS, full).items()) == list(full.items())
    assert list(typed_params(SOLVERS, full | {"smooth": False, "relax": None})) == [*full][1:]
    assert list(typed_params(SOLVERS, full | {"levels": 3})) == [*full][2:]
    direct = {"solver": "direct", "levels": 2, "rate": 0.5}
    assert typed_params(SOLVERS, direct) == direct
    with pytest.raises(InvalidInputError, match="smooth: is missing"):
        typed_params(SOLVERS, direct | {"solver": "gmres"})


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ({"solvr": "cg"}, "'solvr' is not a parameter"),
        ({"solver": "lu"}, "solver: 'lu' is not one of"),
        ({"levels": 4}, "levels: 4.0 is above high"),
        ({"smooth": 1}, "smooth: must be true or false"),
        ({"rate": 0.5}, "'rate' must be a single choice, bool or int"),
        ({"x": True}, "it depends on itself"),
        ({"smooth": True, "solver": "direct"}, "it can never hold"),
    ],
)
def test_a_condition_that_cannot_hold_is_refused(when, cause):
    with pytest.raises(InvalidInputError, match=f"^parameters.x.when: {cause}"):
        spec(parameters=SOLVERS | {"x": Bool(when=when)})


def test_conditions_may_not_form_a_circle_or_an_endless_chain():
    with pytest.raises(InvalidInputError, match=r"depends on itself: \['a', 'b', 'a'\]"):
        spec(parameters={"a": Bool(when={"b": True}), "b": Bool(when={"a": True})})
    chain = {f"s{at}": Bool(when={f"s{at - 1}": True} if at else None) for at in range(2000)}
    with pytest.raises(InvalidInputError, match=r"s101.when: .* limit of 100"):
        spec(parameters=chain)

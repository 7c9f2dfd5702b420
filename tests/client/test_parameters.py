import math

import numpy as np
import pytest

from zonat_client import Float, Int, InvalidInputError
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
        ({"goal": "least"}, "goal: must be 'minimize' or 'maximize'"),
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

"""What real simulators print and return, and commands whose parameters come and go."""

import json
import re

import pytest

from tests.client.objectives.support import started, write_model, write_study
from zonat_client import Failure, limits
from zonat_client.objectives.base import Result
from zonat_client.objectives.output import ValueReader

TERMS = 'budget = 40\ngoal = "minimize cost"\nconstraints = ["late <= 0.05"]'
NEEDED = ("cost", "late")
TABLE = {name: re.compile(rf"{name} = (\S+)") for name in (*NEEDED, "wait")}


def read(text, pattern=None):
    (reader := ValueReader(pattern))(text.encode())
    return Result.of(reader.value("the output", NEEDED), NEEDED)


@pytest.mark.parametrize(
    "text",
    [
        '{"cost": 1, "late": 1}\n {"cost": 731, "late": 0.04}\r\n\n',
        '{"cost": 1}\nlog\n' + json.dumps({"cost": 731, "late": 0.04, "steps": [{"a": 1}]}, indent=2),
        ' {"cost": 7.31D+02,\n  "late": .04}',
        r'{"status": "nan \" 1.0D0", "cost": +731., "late": 4e-2, "trace": [1, 2], "id": "17", "more": {}}',
    ],
)
def test_a_json_object_gives_its_numbers(text):
    assert read(text) == Result({"cost": 731, "late": 0.04})


def test_flags_nested_objects_and_values_that_no_term_needs():
    result = read('{"cost": 1, "late": false, "queue": {"ok": true}, "a": null, "b": -nan, "c": -Infinity, "d": inf}')
    assert not result.failure
    assert repr(result.value) == "{'cost': 1.0, 'late': 0.0, 'queue.ok': 1.0, 'a': nan, 'b': nan, 'c': -inf, 'd': inf}"


@pytest.mark.parametrize(
    ("text", "failure", "cause", "told"),
    [
        ('{"cost": 1, "late": null}', Failure.NON_FINITE, "the output 'late' was nan", True),
        ('{"cost": 1, "lat": 1}', Failure.ERROR, "no output named 'late'", True),
        ("3", Failure.ERROR, "no output named 'cost'", True),
        ('{"cost": "diverged", "late": 1}', Failure.ERROR, "'cost' must be a number, not 'diverged'", False),
        ('{"status": "diverged"}', Failure.ERROR, "not {'status': 'diverged'}", False),
        ('{"cost": 1, "late": 1, "": 1}', Failure.ERROR, "a name must have", False),
        (json.dumps(dict.fromkeys(range(limits.OUTPUTS + 1), 1)), Failure.ERROR, "past the limit", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_names_the_output(text, failure, cause, told):
    result = read(text)
    assert (result.failure, result.value is not None) == (failure, told)
    assert cause in result.message


@pytest.mark.parametrize(
    "text",
    [
        "{'cost': 1}",
        '{"cost": 3,5}',
        '{"cost": 1.0-100}',
        '{"cost": 1}\n{"cost": 2',
        '{"cost": 1}\nx {}',
        '{"a":' * 5000,
    ],
    ids=lambda text: text[:30],
)
def test_what_is_not_json_is_never_read_in_part(text):
    with pytest.raises(ValueError, match="nor valid JSON"):
        read(text)


def test_only_the_patterns_that_terms_need_must_match():
    assert read("cost = 1\nlate = 2\ncost = 3\nwait = n/a", TABLE) == Result({"cost": 3, "late": 2})
    with pytest.raises(ValueError, match=r"no match .* for the output 'late'; the run gave 'cost', 'wait'"):
        read("cost = 1\nwait = 2", TABLE)
    assert read('RESULT {"cost": 1, "late": -2}\nexit -1', re.compile("RESULT (.*)")).value == {"cost": 1, "late": -2}


def test_a_function_returns_a_dict(tmp_path):
    source = """
        import numpy as np

        def simulate(params, seed):
            late = np.ma.masked if params["x"] else np.bool_(True)
            return {"cost": np.float32(2), "late": late, "q": {1: 3}, "f": lambda: 0, "a": np.ones(3), "s": "a"}
    """
    with started(write_model(tmp_path, source, top=TERMS)) as evaluate:
        assert evaluate(x=0) == Result({"cost": 2, "late": 1, "q.1": 3})
        assert evaluate(x=1)[1:3] == (Failure.NON_FINITE, "the output 'late' was nan")


def test_a_command_keeps_its_folder_if_a_needed_output_is_not_finite(tmp_path, scratch):
    script = """printf '{\n "cost": %s,\n "late": 0\n}\n' "$1" > out.json"""
    objective = {"command": ["sh", "-c", script, "sh", "{{x}}"], "result": "out.json"}
    with started(write_study(tmp_path, objective, top=TERMS)) as evaluate:
        assert evaluate(x=1.5) == Result({"cost": 1.5, "late": 0})
        assert evaluate(x=float("nan")).failure == Failure.NON_FINITE
    assert len(list(scratch.glob("*/out.json"))) == 1


def test_an_absent_parameter_takes_its_argument_or_line_with_it(tmp_path):
    parameters = """
        on = { type = "bool" }
        r = { low = 0, high = 2, when = { on = true } }
        w = { size = 2, start = 1.0, when = { on = true } }
    """
    seen = tmp_path / "seen"
    script = f'(echo "$*"; cat in.txt) > {seen}; echo 0'
    words = "--r {{r}} -v --r={{r}} -5 {{w}} --set w={{w[1]}} --s {{r|off}} {{on}}".split()  # noqa: SIM905
    objective = {"command": ["sh", "-c", script, "sh", *words, "a {{r?}}"], "template": "in.txt"}
    template = {"in.txt": "a {{ r | 1.0 }} [{{w|}}]\nb {{on}} {{r?}}\nc {{1|2}}\n"}
    with started(write_study(tmp_path, objective, template, parameters)) as evaluate:
        evaluate(on=True, r=0.5, w=[1, 2])
        assert seen.read_text() == (
            "--r 0.5 -v --r=0.5 -5 1 2 --set w=2 --s 0.5 true a 0.5\na 0.5 [1 2]\nb true 0.5\nc {{1|2}}\n"
        )
        evaluate(on=False)
        assert seen.read_text() == "-v -5 --s off false\na 1.0 []\nc {{1|2}}\n"

"""What a program finds in its arguments, and what a function finds in its own."""

import argparse
import json

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from tests.client.objectives.support import started, write_model, write_study
from zonat_client import Choice, InvalidInputError, Trial
from zonat_client.objectives.base import LoadError
from zonat_client.objectives.host import scenario_refusal
from zonat_client.objectives.output import ValueReader
from zonat_client.objectives.templates import Filling, flag_names
from zonat_client.study_file import read_study_file

SEASONS = 'budget = 40\nscenarios = ["wet", 0]'
CHOICES = {"flag": Choice(["", "--fast"]), "suffix": Choice(["", "_b"]), "level": Choice(["", "-1"])}


def filled(arguments, **params):
    absent = frozenset(CHOICES.keys() - params.keys())
    return Filling(Trial(1, params, 1, 0, "sample"), None, absent, flag_names(CHOICES)).arguments(arguments)


@given(st.floats(allow_nan=False, allow_infinity=False))
@example(-5.3e-06)
@example(-1e22)
@example(1e-06)
@example(-5e-324)
def test_ordinary_parsers_read_a_float_back_exactly(x):
    parser = argparse.ArgumentParser()
    parser.add_argument("--shift", type=float)
    _, option, text = filled(["sim", "--shift", "{{x}}"], x=x)
    read = [parser.parse_args([option, text]).shift, json.loads(text), yaml.safe_load(text)]
    assert list(map(repr, read)) == [repr(x)] * 3


@pytest.mark.parametrize(
    ("arguments", "params", "expected"),
    [
        ("{{flag}} in", {"flag": ""}, ["in"]),
        ("{{flag}} in", {"flag": "--fast"}, ["--fast", "in"]),
        ("--quiet {{flag}} in", {"flag": ""}, ["--quiet", "in"]),
        ("--quiet {{flag}} in", {}, ["--quiet", "in"]),
        ("in {{suffix}}", {"suffix": ""}, ["in"]),
        ("in {{suffix|}}", {}, ["in"]),
        ("--suffix {{suffix}} in", {"suffix": ""}, ["--suffix", "", "in"]),  # else `in` would be the suffix
        ("--level {{level}} in", {"level": ""}, ["--level", "", "in"]),
        ("--suffix {{suffix}} in", {}, ["in"]),
        (" in", {}, ["", "in"]),  # as it was written
    ],
)
def test_an_empty_or_absent_argument_is_left_out(arguments, params, expected):
    assert filled(["sim", *arguments.split(" ")], **params)[1:] == expected


@pytest.mark.parametrize(
    "printed",
    [
        "\x1b[32m0.25\x1b[0m\n",
        "\x1b[1;38;5;208m0.25\n\x1b[m\n",
        "0.\x1b[1m25\x1b(B\x1b[m",
        "10%\r\x1b[2K\x1b[?25h0.25\x1b[m\x0f",
        "\x1b]0;step 9\x070.25",
    ],
)
def test_terminal_codes_are_no_part_of_the_value(printed):
    (reader := ValueReader(None))(printed.encode())
    assert reader.value("the output") == 0.25


def test_a_command_gets_the_scenario_in_its_arguments_and_its_template(tmp_path):
    objective = {"command": ["sh", "{{input}}", "{{scenario}}"], "template": "sim.sh"}
    script = {"sim.sh": "echo {{x}} $1/{{scenario}}; exit 1"}
    with started(write_study(tmp_path, objective, script, top=SEASONS)) as evaluate:
        assert evaluate("wet", x=1).message.endswith("1 wet/wet")
        assert evaluate(0, x=1).message.endswith("1 0/0")


def test_a_function_gets_the_scenario_only_in_a_study_that_has_some(tmp_path):
    source = "def simulate(params, seed, *, scenario='none'): return {'wet': 1, 0: 2, 'none': 3}[scenario]"
    with started(write_model(tmp_path, source, top=SEASONS)) as evaluate:
        assert [evaluate("wet", x=1).value, evaluate(0, x=1).value] == [1, 2]
    with started(write_model(tmp_path, source)) as evaluate:
        assert evaluate(x=1).value == 3


def test_a_parameter_may_be_named_scenario_in_a_study_without_any(tmp_path):
    path = write_study(tmp_path, {"command": ["echo", "{{scenario}}"]}, parameters="scenario = { choices = [4, 5] }")
    with started(path) as evaluate:
        assert evaluate(scenario=5).value == 5


def test_an_objective_and_a_study_that_disagree_about_scenarios_are_refused(tmp_path):
    with pytest.raises(InvalidInputError, match=r"must hold \{\{scenario"):
        read_study_file(write_study(tmp_path, {"command": ["echo", "{{params}}"]}, top=SEASONS), to_run=True)
    with pytest.raises(InvalidInputError, match="has no `scenarios`"):
        read_study_file(write_study(tmp_path, {"command": ["echo", "{{x}}{{scenario}}"]}), to_run=True)
    path = write_model(tmp_path, "def simulate(params, seed): return 1", top=SEASONS)
    with pytest.raises(LoadError, match=r"simulate\(params, seed, scenario\)"), started(path):
        pass
    assert scenario_refusal(lambda params, scenario: 0)
    assert not scenario_refusal(lambda *arguments, **options: 0)  # as a decorator leaves it

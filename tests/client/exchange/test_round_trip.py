"""Exports import again without loss, open in pandas, and hold no formula."""

import csv
import io
import itertools
import math

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from zonat_client import Bool, Choice, EarlierResult, Failure, Float, Int, Trial, TrialState
from zonat_client.exchange.columns import Columns
from zonat_client.exchange.reading import read_results
from zonat_client.exchange.writing import csv_lines, json_lines
from zonat_client.spec import StudySpec

CHOICES = ["=1+1", "'=1+1", "-O2", "1", 1, "'1", 2.0, -3, "false", False, "", " a", "a", "A", 'x,"y"\n', "#", "\r", "é"]
SPACE = {
    "@x": Float(start=0),
    "k": Int(start=0),
    "w": Float(start=0, size=2),
    "bits": Bool(size=2),
    "mode": Choice(CHOICES),
}
SPEC = StudySpec(name="demo", parameters=SPACE, budget=10)
FLOATS = st.floats(allow_nan=False, allow_infinity=False) | st.just(1.234)
POINTS = st.fixed_dictionaries(
    {
        "@x": FLOATS,
        "k": st.integers(-(2**53), 2**53),
        "w": st.lists(FLOATS, min_size=2, max_size=2),
        "bits": st.lists(st.booleans(), min_size=2, max_size=2),
        "mode": st.sampled_from(CHOICES),
    }
).map(lambda point: {name: point[name] for name in SPACE})
SEEDS = st.integers(0, 2**31 - 1)
MESSAGES = st.text("='+-@\t\r\n\0 \",;a\x1b\u2028é", max_size=8)
RESULTS = st.builds(EarlierResult, POINTS, FLOATS, SEEDS, st.none(), st.just(""), st.none()) | st.builds(
    EarlierResult, POINTS, st.none(), SEEDS, st.sampled_from(Failure), MESSAGES, st.none()
)


def trial(number, result):
    state = TrialState.FAILED if result.failure else TrialState.SUCCEEDED
    outcome = result.value, result.failure, result.message
    return Trial(number, result.params, result.seed, 0, "sample", state, 1, *outcome, worker="=w", issued_at=1e9)


def export(form, trials, spec=SPEC):
    return "".join(f"{line}\n" for line in (csv_lines if form == "csv" else json_lines)(spec, trials))


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@settings(max_examples=60, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(results=st.lists(RESULTS, min_size=1, max_size=5))
def test_nothing_is_lost(form, results):
    reading = read_results(export(form, itertools.starmap(trial, enumerate(results))).encode(), Columns(SPEC, {}))
    assert repr(reading.results) == repr(results)  # repr tells 1 from 1.0 and from True, and 0.0 from -0.0
    assert not reading.ignored


def every_choice():
    point = {"@x": -0.1, "k": -2, "w": [1e-300, 1 / 3], "bits": [True, False]}
    results = [EarlierResult({**point, "mode": choice}, -7.5e-05, 7) for choice in CHOICES]
    results += [EarlierResult({**point, "mode": "a"}, None, 7, Failure.ERROR, f"{lead}SUM(A1)") for lead in "=+-@\t\r"]
    return results, [trial(*pair) for pair in enumerate(results)]


def test_every_choice_comes_back_as_written():
    results, trials = every_choice()
    assert repr(read_results(export("csv", trials).encode(), Columns(SPEC, {})).results) == repr(results)


def test_only_numbers_start_like_a_formula():
    cells = [cell for row in csv.reader(io.StringIO(export("csv", every_choice()[1]), newline="")) for cell in row]
    assert {cell for cell in cells if cell.startswith(tuple("=+-@\t\r "))} == {"-0.1", "-2", "-3", "-7.5e-05"}


def test_pandas_opens_both_forms():
    trials = every_choice()[1]
    table = pd.read_csv(io.StringIO(export("csv", trials)), parse_dates=["issued_at"])
    lines = pd.read_json(io.StringIO(export("jsonl", trials)), lines=True, precise_float=True)
    for frame in (table, lines):
        assert len(frame) == len(trials)
        assert frame["value"].dropna().tolist() == [-7.5e-05] * len(CHOICES)
        assert frame["issued_at"][0] == pd.Timestamp(1e9, unit="s", tz="UTC")
    assert (table["w[1]"][0], table["k"].dtype, table["bits[0]"].dtype) == (1 / 3, "int64", "bool")


def test_json_lines_stream():
    endless = itertools.cycle(every_choice()[1])
    assert len(list(itertools.islice(json_lines(SPEC, endless), 100))) == 100


CONDITIONAL = {
    "rate": Float(0, 1),
    "mode": Choice(["", "fine"]),
    "kind": Choice(["", "b"], when={"mode": "fine"}),
    "w": Float(0, 1, size=2, every=[0.5, 0.25], when={"kind": ""}),
}
ODD_NAMES = ["rate", "Rate", "params_rate", "w[0]", "w_2", "seed", "lost", "Message", "value", "outputs.cost", "=1+1"]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize("goal", ["minimize", "minimize cost + lost", "maximize value - failure", "minimize Rate"])
def test_outputs_of_any_name_and_absent_parameters_come_back(form, goal):
    spec = StudySpec(name="demo", parameters=CONDITIONAL, budget=10, goal=goal)
    whole = {name: at + 0.125 for at, name in enumerate([*ODD_NAMES, "cost", "Cost", "failure", "issued_at"])}
    needed = {name: whole[name] for name in spec.problem.outputs}
    results = [
        EarlierResult({"rate": 0.5, "mode": ""}, whole | {"spare": math.nan}, 1),
        EarlierResult({"rate": 0.5, "mode": "fine", "kind": "b"}, needed | {"once": -1.0}, 2),
        EarlierResult({"rate": 0.5, "mode": "fine", "kind": "", "w": [0.5, 0.75]}, whole, 3, Failure.ERROR, "late"),
        EarlierResult({"rate": 0.5, "mode": ""}, {"cots": 3.0}, 4, Failure.ERROR, "misspelt"),
        EarlierResult({"rate": 0.5, "mode": ""}, {"value": 3.0}, 6, Failure.ERROR, "a lone number"),
        EarlierResult({"rate": 0.5, "mode": ""}, None, 5, Failure.TIMEOUT, "slow"),
    ]
    trials = [trial(*pair) for pair in enumerate(results)]
    for each in trials:
        each.outputs = each.value or {}
        each.value = None if each.failure else spec.problem.measure({}, each.outputs).values[0]

    def comparable(result):
        return repr(result._replace(value=result.value and sorted(result.value.items())))

    text = export(form, trials, spec)
    reading = read_results(text.encode(), Columns(spec, {}))
    assert list(map(comparable, reading.results)) == list(map(comparable, results))
    assert not reading.ignored
    if form == "csv":
        header = next(csv.reader(io.StringIO(text)))
        assert {"once", "'=1+1", "outputs.seed"} <= set(header)
        assert len(set(header)) == len(header)
    else:
        assert "NaN" not in text


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_scenarios_come_back_and_stay_text(form):
    scenarios = ["winter", "Winter", "=1+1", "NA", 0, -2.5]
    spec = StudySpec(name="demo", parameters={"x": Float(0, 1)}, budget=10, scenarios=scenarios)
    results = [EarlierResult({"x": 0.5}, {"value": 1.0, "scenario": 7.0}, 1, scenario=each) for each in scenarios]
    trials = [
        Trial(1, r.params, 1, 0, "compare", TrialState.SUCCEEDED, value=1.0, outputs=r.value, scenario=r.scenario)
        for r in results
    ]
    text = export(form, trials, spec)
    assert repr(read_results(text.encode(), Columns(spec, {})).results) == repr(results)
    if form == "csv":
        written = [row["scenario"] for row in csv.DictReader(io.StringIO(text))]
        assert written == ["winter", "Winter", "'=1+1", "NA", "0", "-2.5"]
    assert "scenario" not in export(form, every_choice()[1])

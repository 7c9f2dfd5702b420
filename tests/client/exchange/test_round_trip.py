"""Exports import again without loss, open in pandas, and hold no formula."""

import csv
import io
import itertools

import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from zonat_client import Bool, Choice, EarlierResult, Failure, Float, Int, Trial, TrialState
from zonat_client.exchange.reading import read_results
from zonat_client.exchange.writing import csv_lines, json_lines

CHOICES = ["=1+1", "'=1+1", "-O2", "1", 1, "'1", 2.0, -3, "false", False, "", " a", "a", "A", 'x,"y"\n', "#", "\r", "é"]
SPACE = {
    "@x": Float(start=0),
    "k": Int(start=0),
    "w": Float(start=0, size=2),
    "bits": Bool(size=2),
    "mode": Choice(CHOICES),
}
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
RESULTS = st.builds(EarlierResult, POINTS, FLOATS, SEEDS, st.none(), st.just("")) | st.builds(
    EarlierResult, POINTS, st.none(), SEEDS, st.sampled_from(Failure), MESSAGES
)


def trial(number, result):
    state = TrialState.FAILED if result.failure else TrialState.SUCCEEDED
    outcome = result.value, result.failure, result.message
    return Trial(number, result.params, result.seed, 0, "sample", state, 1, *outcome, worker="=w", issued_at=1e9)


def export(form, trials):
    return "".join(f"{line}\n" for line in (csv_lines(SPACE, trials) if form == "csv" else json_lines(trials)))


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@settings(max_examples=60, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(results=st.lists(RESULTS, min_size=1, max_size=5))
def test_nothing_is_lost(form, results):
    reading = read_results(export(form, itertools.starmap(trial, enumerate(results))).encode(), SPACE)
    assert repr(reading.results) == repr(results)  # repr tells 1 from 1.0 and from True, and 0.0 from -0.0
    assert not reading.ignored


def every_choice():
    point = {"@x": -0.1, "k": -2, "w": [1e-300, 1 / 3], "bits": [True, False]}
    results = [EarlierResult({**point, "mode": choice}, -7.5e-05, 7) for choice in CHOICES]
    results += [EarlierResult({**point, "mode": "a"}, None, 7, Failure.ERROR, f"{lead}SUM(A1)") for lead in "=+-@\t\r"]
    return results, [trial(*pair) for pair in enumerate(results)]


def test_every_choice_comes_back_as_written():
    results, trials = every_choice()
    assert repr(read_results(export("csv", trials).encode(), SPACE).results) == repr(results)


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


@pytest.mark.parametrize("lines", [json_lines, lambda trials: csv_lines(SPACE, trials)])
def test_an_export_streams(lines):
    endless = itertools.cycle(every_choice()[1])
    assert len(list(itertools.islice(lines(endless), 100))) == 100

"""Named outputs and limits at the command line."""

import dataclasses
import json
from pathlib import Path

import pytest

from tests.server.cli.running import printed, refusal, zonat
from zonat_client import Best
from zonat_client.commands.answer import Answer, print_answer
from zonat_client.records import Estimate, LimitEstimate
from zonat_server import open_local
from zonat_server.cli.progress import Meter

STUDY = """
name = "demo"
budget = 40
seed = 1
goal = "minimize cost"
constraints = ["late <= 0.05", "x <= 3"]

[parameters]
x = { low = -5, high = 5, start = 4 }

[objective]
command = ["echo", '{"cost": {{x}}, "late": 1, "status": "ok"}']
"""


@pytest.fixture
def demo(folder):
    Path("study.toml").write_text(STUDY)
    return zonat("create", "study.toml")


def stored():
    return printed("export", "demo", "--format", "jsonl")


def test_told_outputs_are_stored_exported_and_imported_once(demo):
    printed("ask", "demo", "-n", 4)
    assert zonat("tell", "demo", 1, "cost=-7.5e-05", "late=false", "a=b=2").stdout == "accepted\n"
    assert not zonat("tell", "demo", 2, '{"cost": 2, "late": 0.5, "status": "ok", "seed": null}').stderr
    assert "the output 'late' was nan" in zonat("tell", "demo", 3, "cost=3", "late=nan").stderr
    assert "named 'late'; it gave 'cost', 'lat'" in zonat("tell", "demo", 4, "cost=4", "lat=0").stderr
    trials = [(trial["value"], trial["failure"], trial["outputs"]) for trial in stored()]
    assert trials == [
        (-7.5e-05, None, {"cost": -7.5e-05, "late": 0, "a=b": 2}),
        (2, None, {"cost": 2, "late": 0.5, "seed": None}),
        (None, "non-finite", {"cost": 3, "late": None}),
        (None, "error", {"cost": 4, "lat": 0}),
    ]
    zonat("export", "demo", "-o", "demo.csv")
    zonat("delete", "demo")
    zonat("create", "study.toml")
    counts = [printed("import", "demo", "demo.csv", "--json")[0] for _ in range(2)]
    assert [(each["imported"], each["failed"], each["repeated"]) for each in counts] == [(4, 2, 0), (0, 0, 4)]
    assert [(trial["value"], trial["failure"], trial["outputs"]) for trial in stored()] == trials


def test_outputs_that_cannot_be_read_change_nothing(demo):
    printed("ask", "demo")
    for words in (
        ["cost=1", "cost=2"],
        ["cost=3,5"],
        ["1", "late=0"],
        ["=1"],
        ["--atempt=2"],
        ['{"cost": "a"}'],
        ["{"],
    ):
        assert refusal("tell", "demo", 1, *words)
    assert stored()[0]["state"] == "running"


def test_a_moved_start_is_announced_and_a_misspelt_output_shows_on_the_first_result(demo):
    assert printed("status", "demo", "--json")[0]["note"] == demo.stderr.strip() != ""
    Path("other.toml").write_text(STUDY.replace("late <=", "lait <=").replace("demo", "other"))
    assert "'lait'; it gave 'cost', 'late'" in zonat("work", "other.toml", "--max-trials", 1).stderr


def test_with_nothing_feasible_that_is_said_first(demo):
    assert zonat("work", "study.toml").exit_code == 0
    [best], [status] = printed("best", "demo", "--json"), printed("status", "demo", "--json")
    assert (best["feasible"], best["limits"][0]["value"], status["limits"]) == (False, 1, best["limits"])
    for command in ("best", "status"):
        text = zonat(command, "demo").stdout
        assert text.splitlines()[0] == best["note"].splitlines()[0]
        assert "late <= 0.05  1" in text
    with open_local("zonat.db") as client:
        meter = Meter(client.study("demo"))
        lines = meter.lines(meter.observe())
    assert lines[0] == "nothing feasible so far"
    assert lines[-1].startswith("late <= 0.05: 1")


def test_the_answer_shows_each_output_and_limit_and_what_meeting_them_costs(capsys):
    late = Estimate(0.04, (0.03, 0.05))
    best = Best({"x": 1.0}, 5.0, (4.0, 6.0), 100, True, 9, 0, 3.0, 9, gain=-2.0, gain_interval=(-3.0, -1.0))
    best = dataclasses.replace(
        best,
        outputs={"cost": Estimate(5.0, (4.0, 6.0)), "late": late, "odd": Estimate(float("nan"), None)},
        limits=(LimitEstimate("late <=\n0.05", late.value, late.interval, 0.97),),
        feasibility=0.97,
        start_feasibility=0.0,
    )
    print_answer(Answer("demo", {}, best))
    text = " ".join(capsys.readouterr().out.split())
    assert "Outputs cost 5.0 (95% interval 4.0 to 6.0) late 0.040 (95% interval 0.030 to 0.050)" in text
    assert "late <= 0.05 0.040 (95% interval 0.030 to 0.050), holds with probability 97%" in text
    assert "its feasibility is under 1% gain Meets the limits, which the start does not" in text
    print_answer(Answer("demo", {}, best), as_json=True)
    assert json.loads(capsys.readouterr().out)["outputs"]["odd"] == {"value": None, "interval": None}

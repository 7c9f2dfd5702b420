"""ask and tell."""

import threading

import pytest

from tests.server.cli.running import printed, refusal, zonat
from zonat_server import open_local

pytestmark = pytest.mark.usefixtures("demo")


def stored():
    return printed("export", "demo", "--format", "jsonl")


def test_ask_prints_a_line_for_each_trial():
    trials = printed("ask", "demo", "-n", 3, "--worker", "m\udcff", "--request-id", "r")
    assert [trial["id"] for trial in trials] == [1, 2, 3]
    assert all(type(trial["params"]["k"]) is int and trial["seed"] > 0 for trial in trials)
    assert printed("ask", "demo", "-n", 3, "--request-id", "r") == trials
    assert {trial["worker"] for trial in stored()} == {r"m\udcff"}


@pytest.mark.parametrize(
    ("text", "value"),
    [("-7.5e-05", -7.5e-05), ("-1", -1), ("-.5", -0.5), ("1E+3", 1000), ("1.0D-03", 0.001), (" 431.25\n", 431.25)],
)
def test_a_told_number_is_stored_exactly(text, value):
    printed("ask", "demo")
    assert zonat("tell", "demo", 1, text, "--db", "zonat.db").stdout == "accepted\n"
    assert stored()[0]["value"] == value


@pytest.mark.parametrize(
    "arguments", [["3,5"], [""], ["1_0"], ["2 ms"], ["0x10"], ["1", "2"], [], ["1", "--failed", "why"], ["--faild"]]
)
def test_what_is_not_one_number_changes_nothing(arguments):
    printed("ask", "demo")
    assert refusal("tell", "demo", 1, *arguments)
    assert stored()[0]["state"] == "running"


def test_failures_are_not_numbers():
    printed("ask", "demo", "-n", 5)
    for number, text in enumerate(("nan", "inf", "-inf"), 1):
        assert "recorded as a failure" in zonat("tell", "demo", number, text).stderr
    zonat("tell", "demo", 4, "--failed", "-1: no licence")
    zonat("tell", "demo", 5, 2.5)
    assert [trial["failure"] for trial in stored()] == [*["non-finite"] * 3, "error", None]
    assert stored()[3]["message"] == "-1: no licence"
    assert printed("status", "demo", "--json")[0]["failed"] == 4
    assert printed("best", "demo", "--json")[0]["value"] == 2.5


def test_repeats_conflicts_and_other_attempts():
    printed("ask", "demo")
    with open_local("zonat.db") as client:
        client.study("demo").release([1])
    assert printed("ask", "demo")[0]["attempt"] == 2
    told = [printed("tell", "demo", 1, value, "--attempt", n, "--json")[0] for value, n in ((1, 2), (1, 2), (3, 1))]
    assert [answer["receipt"] for answer in told] == ["accepted", "duplicate", "superseded"]
    assert "conflicts" in refusal("tell", "demo", 1, 3, "--attempt", 2)
    assert "no trial 99" in refusal("tell", "demo", 99, 3)


def test_an_empty_ask_says_whether_to_wait():
    with open_local("zonat.db") as client:
        study = client.study("demo")
        held = study.ask(40)
        waiting = zonat("ask", "demo")
        assert (waiting.exit_code, waiting.stdout) == (0, "")
        assert "ask again" in waiting.stderr

        later = threading.Timer(0.2, study.tell_many, [[(trial, 1.0) for trial in held]])
        later.start()
        trials = printed("ask", "demo", "-n", 40, "--block")
        later.join()
        assert trials
        study.tell_many((trial["id"], 1.0) for trial in trials)
    finished = zonat("ask", "demo", "--block")
    assert (finished.exit_code, finished.stdout, finished.stderr) == (0, "", "The study is finished.\n")

"""Steering, comparing, and looking at a run."""

import json
import os
import socket
from pathlib import Path

import pytest

from tests.server.cli.running import printed, refusal, zonat
from zonat_client import Bool, Choice, Float, Int
from zonat_client.commands.answer import Answer, print_answer
from zonat_client.records import Best, Estimate, GoalEstimate
from zonat_server import open_local
from zonat_server.service.server import Server

pytestmark = pytest.mark.usefixtures("folder")

STUDY = """
name = "demo"
budget = 60
seed = 1
method = "random"

[parameters]
x = { low = -5, high = 5, start = 4 }

[objective]
command = ["sh", "-c", "echo {{seed}} > seed.csv; echo {{x}}"]
keep = "*.csv"
"""


@pytest.fixture
def demo(folder):
    Path("study.toml").write_text(STUDY)
    assert zonat("create", "study.toml").exit_code == 0


def status():
    return printed("status", "demo", "--json")[0]


def test_pause_resume_finish_and_wait(demo):
    assert zonat("work", "study.toml", "--max-trials", 12).stdout == ""
    assert zonat("pause", "demo").stdout == "demo: paused, 12 of 60 evaluations done\n"
    assert "paused" in zonat("ask", "demo").stderr
    assert "paused" in zonat("create", "study.toml").stdout
    assert "did not finish" in refusal("wait", "demo", "--timeout", 0, code=1)
    assert printed("resume", "demo", "--json")[0]["state"] == "searching"
    lowered = printed("finish", "demo", "--json")[0]["budget"]
    (answer,) = printed("work", "study.toml", "--json")
    assert (answer["confirmed"], answer["evaluations"] <= lowered < 60) == (True, True)
    assert printed("wait", "demo", "--json") == printed("best", "demo", "--json") == [answer]


@pytest.mark.parametrize("copied_later", [False, True])
def test_a_worker_with_an_old_file_leaves_a_lowered_budget(demo, copied_later):
    zonat("budget", "demo", 30)
    if copied_later:
        os.utime("study.toml", (2**32, 2**32))
    assert "keeps its budget of 30" in zonat("work", "study.toml", "--max-trials", 1).stderr
    assert status()["budget"] == 30


def test_a_file_from_before_the_study_raises_no_budget(demo):
    Path("old.toml").write_text(STUDY.replace("60", "600"))
    os.utime("old.toml", (1, 1))
    assert zonat("work", "old.toml", "--max-trials", 1).exit_code == 0
    assert status()["budget"] == 60


def test_compare_takes_a_setting_or_an_answer(demo):
    Path("answer.json").write_text(zonat("work", "study.toml", "--json").stdout, encoding="utf-16")
    Path("mine.json").write_text('{"x": 2}', encoding="utf-8-sig")
    assert printed("compare", "demo", "mine.json", "answer.json", "--runs", 5, "--json")[0]["state"] == "confirming"
    assert "Not yet compared with mine" in zonat("best", "demo").stdout
    assert "Better than mine" in zonat("work", "study.toml").stdout
    (best,) = printed("best", "demo", "--json")
    gains = {name: other["gain"] for name, other in best["comparisons"].items()}
    assert gains == pytest.approx({"mine": 2 - best["params"]["x"], "answer": 0})


def test_a_comparison_is_no_reason_to_doubt_the_files_budget(demo):
    zonat("compare", "demo", "--runs", 5)
    assert "keeps its budget" not in zonat("create", "study.toml").stderr
    zonat("budget", "demo", 50)
    assert "`zonat budget demo 70`" in zonat("create", "study.toml").stderr


@pytest.mark.parametrize("command", ["compare", "enqueue"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 2", "is not JSON"),
        ('{"x": 1, "x": 2}', "'x' is given twice"),
        ("[2]", "must hold a setting"),
        ('[{"x": 1}, {"x": 9}]', "above high"),
        ('{"y": 1}', "'y' is not a parameter"),
        ('{"x": NaN}', "must be a number"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_setting_changes_nothing(demo, command, text, cause):
    Path("mine.json").write_text(text)
    assert cause in refusal(command, "demo", "mine.json")
    assert (status()["budget"], printed("ask", "demo")[0]["role"] != "enqueued") == (60, True)


def test_a_point_is_enqueued_once_unless_it_is_to_be_repeated(demo):
    points = '[{"x": 1}, {"x": 2}]'
    first, again, repeated = (printed("enqueue", "demo", "-", *o, input=points) for o in ([], [], ["--repeat"]))
    assert (first, again, repeated) == ([1, 2], [1, 2], [3, 4])


def test_a_wider_problem_starts_from_the_old_results(demo):
    zonat("work", "study.toml", "--max-trials", 5)
    assert "another name" in refusal("create", "study.toml", "--from", "demo")
    Path("wider.toml").write_text(STUDY.replace("demo", "wider").replace("-5", "-50"))
    assert "absent" in refusal("create", "wider.toml", "--from", "absent")
    (wider,) = printed("create", "wider.toml", "--from", "demo", "--json")
    assert (wider["start_from"], wider["imported"], status()["evaluations"]) == ("demo", 5, 5)
    assert zonat("work", "wider.toml", "--max-trials", 1).exit_code == 0


def test_a_trial_is_shown_its_files_are_fetched_and_it_is_replayed(demo):
    zonat("work", "study.toml", "--max-trials", 2)
    (trial,) = printed("trial", "demo", 2, "--json")
    kept = f"{trial['seed']}\n"
    assert trial["files"] == printed("files", "demo", 2, "--json")[0] == {"seed.csv": len(kept)}
    assert zonat("files", "demo", 2, "seed.csv").stdout == kept
    assert zonat("files", "demo", 2, "--into", "got").exit_code == 0
    assert "exists already" in refusal("files", "demo", 2, "--into", "got")
    assert "kept no file 'other'" in refusal("files", "demo", 2, "other")
    assert "no trial 3" in refusal("trial", "demo", 3)
    (again,) = printed("replay", "study.toml", 2, "--into", "again", "--json")
    assert again["replayed"]["value"] == again["stored"]["value"] == trial["value"]
    assert Path("got/seed.csv").read_text() == Path("again/seed.csv").read_text() == kept
    assert status()["evaluations"] == 2


def test_a_fetched_file_stays_in_its_folder(demo):
    printed("ask", "demo")
    with open_local("zonat.db") as client:
        client.study("demo").keep_file(1, "link/a", b"")
    Path("got").mkdir()
    Path("got/link").symlink_to("..")
    assert "outside" in refusal("files", "demo", 1, "--into", "got")
    assert not Path("a").exists()


def test_status_tells_causes_of_failure_apart(demo):
    printed("ask", "demo", "-n", 4)
    zonat("tell", "demo", 1, 0.5)
    for number, message in ((2, "diverged at step 7"), (3, "no licence"), (4, "diverged at step 12")):
        zonat("tell", "demo", number, "--failed", message)
    assert [(each["count"], each["id"]) for each in status()["failures"]] == [(2, 4), (1, 3)]
    assert "2  error  trial 4  diverged at step 12" in zonat("status", "demo").stdout
    assert "no licence" in zonat("trial", "demo", 3).stdout


def test_ask_prints_the_same_from_a_server_as_from_its_database():
    space = {
        "z": Float(0, 4, every=1),
        "k": Int(0, 9, size=2),
        "on": Bool(),
        "c": Choice([0, 2.0, "", True]),
        "a": Float(0, 1, when={"on": True}),
    }
    with Server("zonat.db") as server:
        server.client.create_study("demo", space, budget=200, scenarios=[0, "summer"], seed=1)
        command = "ask", "demo", "-n", 40, "--request-id", "r"
        remote = zonat(*command, "--server", server.address).stdout
        assert remote == zonat(*command).stdout
        assert zonat("token", "--server", server.address).stdout == f"{server.security.token}\n"
        zonat("pause", "demo")
        assert "paused" in zonat("ask", "demo", "--server", server.address).stderr
    assert {trial["scenario"] for trial in map(json.loads, remote.splitlines())} == {0, "summer"}


@pytest.mark.parametrize("listening", [False, True])
def test_a_server_that_is_not_up_yet_is_not_blamed_on_tls(listening):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        message = refusal("ask", "demo", "--server", f"127.0.0.1:{port.getsockname()[1]}", "--wait", 0, code=1)
    assert "not up yet" in message
    assert "TLS" not in message


def test_a_front_with_scenarios_and_ranges_is_printed(capsys):
    def point(x, **fields):
        goals = GoalEstimate("minimize a", x, (x - 0.5, x + 0.5)), GoalEstimate("maximize b", 2 * x, None)
        return Best({"x": x, "c": 1}, x, None, 9, True, 4, goals=goals, front_size=2, **fields)

    knee = point(2.0, scenarios={"winter": Estimate(3.0, None)}, ranges={"x": (1.5, 2.25), "c": (1, 8)})
    answer = Answer("demo", {"x": Float(0, 9), "c": Choice([1, 4, 8])}, knee, [point(1.0), knee])
    print_answer(answer)
    text = " ".join(capsys.readouterr().out.split())
    assert text.startswith("One of a front of 2 answers")
    for part in ("the mean in each winter 3", "x 1.5 to 2.25 c 1, 8", "* 2.0 (1.5 to 2.5) 4 4 x=2 c=1", "checked by 4"):
        assert part in text
    print_answer(answer, as_json=True)
    assert [each["goals"][1]["value"] for each in json.loads(capsys.readouterr().out)["front"]] == [2, 4]

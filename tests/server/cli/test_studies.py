"""create, list, status, best, budget, delete and backup."""

from pathlib import Path

import pytest

from tests.server.cli.running import printed, refusal, zonat
from zonat_client import Best, Choice, Float
from zonat_client.commands.answer import Answer, print_answer
from zonat_server import open_local
from zonat_server.cli import COMMANDS


def spend(study, objective):
    while trials := study.ask(4):
        study.tell_many((trial, objective(trial.params)) for trial in trials)


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_every_command_has_help(command):
    result = zonat(*command.split(), "--help")
    assert result.exit_code == 0
    assert "Usage" in result.stdout
    assert "bool" not in result.stdout.lower()  # a flag takes no value


def test_version_and_a_mistyped_command():
    assert zonat("--version").stdout.startswith("zonat 0.")
    assert "status" in refusal("staus")


@pytest.mark.parametrize(
    "command",
    [
        "list",
        "status a",
        "best a",
        "ask a",
        "tell a 1 2",
        "export a",
        "import a b",
        "budget a 5",
        "delete a",
        "backup b",
        "finish a",
        "wait a",
        "compare a",
        "create study.toml --from a",
    ],
)
def test_only_create_makes_a_database(folder, command):
    assert "there is no database at" in refusal(*command.split())
    assert [path.name for path in folder.iterdir()] == ["study.toml"]


def test_a_bad_study_file_makes_no_database(folder):
    Path("bad.toml").write_text("colour = 1" + Path("study.toml").read_text())
    assert "colour" in refusal("create", "bad.toml")
    assert "absent.toml" in refusal("create", "absent.toml")
    assert not Path("zonat.db").exists()


def test_create_can_be_repeated_but_not_with_another_problem(demo):
    assert zonat("create", "study.toml").exit_code == 0
    Path("study.toml").write_text(Path("study.toml").read_text().replace("high = 5", "high = 6"))
    assert "high" in refusal("create", "study.toml")
    assert [entry["name"] for entry in printed("list", "--json")[0]] == ["demo"]


def test_a_changed_objective_needs_same_objective(folder):
    Path("study.toml").write_text(Path("study.toml").read_text() + '[objective]\npython = "model.py:f"\n')
    Path("model.py").write_text("raise SystemExit('create must not run this')")
    zonat("create", "study.toml")
    zonat("tell", "demo", printed("ask", "demo")[0]["id"], 1)
    Path("model.py").write_text("changed = True")
    assert "model.py" in refusal("create", "study.toml")
    assert printed("create", "study.toml", "--same-objective", "--json")[0]["succeeded"] == 1


def test_budget_reopens_a_finished_study(demo):
    with open_local("zonat.db") as client:
        spend(client.study("demo"), lambda params: params["x"] ** 2)
    assert "finished" in zonat("list").stdout
    assert "too low" in refusal("budget", "demo", 39)
    assert zonat("budget", "demo", 80).stdout == "demo: searching, 40 of 80 evaluations done\n"
    assert printed("ask", "demo")


def test_delete(demo):
    assert "no study named 'other'" in refusal("delete", "other")
    assert printed("delete", "demo", "--json")[0]["deleted"]
    assert printed("list", "--json") == [[]]


def test_status_names_effects_and_interactions(folder):
    with open_local("zonat.db") as client:
        space = {"a": Float(-1, 1), "b": Float(-1, 1), "idle": Float(float("-inf"), start=0)}
        study = client.create_study("demo", space, budget=60, seed=1)
        assert printed("status", "demo", "--json")[0]["effects"] == []
        spend(study, lambda p: p["a"] ** 2 + p["b"] ** 2 + 1.5 * p["a"] * p["b"] + p["a"] / 3)
    (status,) = printed("status", "demo", "--json")
    assert (status["finished"], status["evaluations"]) == (True, 60)
    assert status["effects"][0]["parameters"] in (["a"], ["b"])
    assert status["interactions"][0]["parameters"] == ["a", "b"]
    assert "a * b" in zonat("status", "demo").stdout


def test_best_is_an_estimate_until_it_is_confirmed(demo):
    assert "no trial has succeeded" in refusal("best", "demo", code=1)
    with open_local("zonat.db") as client:
        study = client.study("demo")
        study.tell_many((trial, trial.params["x"] ** 2) for trial in study.ask(10))
        assert "the model's estimate" in zonat("best", "demo").stdout
        spend(study, lambda params: params["x"] ** 2)
    (best,), text = printed("best", "demo", "--json"), zonat("best", "demo").stdout
    assert (best["confirmed"], best["evaluations"], best["value"]) == (True, 40, best["params"]["x"] ** 2)
    assert best["interval"][0] <= best["value"] <= best["interval"][1]
    assert "estimate" not in text
    assert repr(best["params"]["x"]) in text


@pytest.mark.parametrize(
    ("fields", "line"),
    [
        (
            {"gain": 2.0, "gain_interval": (1.0, 3.0)},
            "gain Better than the start. The gain is 2.0 (95% interval 1.0 to 3.0).",
        ),
        ({"gain": 2.0, "gain_interval": (-1.0, 5.0)}, "gain Probably better than the start, but not yet clearly"),
        ({"gain": 2.0, "gain_interval": (-1.0, 5.0), "runs_to_settle": 123}, "zonat compare 'a b' --runs 130"),
        ({"gain": 2.0}, "gain Too few runs to compare"),
        ({"gain": 2.0, "gain_interval": (1.0, 3.0), "fails_more": True}, "gain Fails more often"),
        ({"failed_runs": 3}, "from 9 confirmation runs; 3 more FAILED there"),
        ({"failed_runs": 3, "confirmed": False}, "not confirmed; 3 confirmation runs FAILED there"),
        ({"failed_start_runs": 1}, "start 1 confirmation run FAILED there"),
    ],
)
def test_the_answer_claims_no_more_than_it_knows(capsys, fields, line):
    print_answer(Answer("a b", {}, Best({"x": 1.0}, 5.0, (4.0, 6.0), 100, **{"confirmed": True, "runs": 9, **fields})))
    assert line in " ".join(capsys.readouterr().out.split())


def test_users_text_stays_text(folder):
    name, escape = "[bold]a[/b] :smile:", "\x1b]0;title\x07\x9b2J"
    with open_local("zonat.db") as client:
        space = {"[red]": Choice([escape, f"{escape}!"])}
        spend(client.create_study(name, space, budget=8, method="random"), lambda _: 1.0)
        broken = client.create_study("broken", space, budget=50, method="random")
        for trial in broken.ask(8):
            broken.fail(trial, f"KeyError: [/b]{escape}")
    listed, best, status, ask = zonat("list"), zonat("best", name), zonat("status", "broken"), zonat("ask", "broken")
    assert name in listed.stdout
    assert "[red]" in best.stdout
    assert r"[/b]\x1b]0;title" in status.stdout
    assert ask.exit_code == 1
    assert r"[/b]\x1b]0;title" in ask.stderr
    assert not set("\x1b\x07\x9b") & set(best.stdout + status.stdout + ask.stderr)


def test_backup(demo):
    with open_local("zonat.db") as client:
        study = client.study("demo")
        study.tell(study.ask()[0], 1.5)  # still in the journal, which a plain copy would miss
        assert zonat("backup", "copy.db").exit_code == 0
    assert printed("status", "demo", "--db", "copy.db", "--json")[0]["succeeded"] == 1
    assert "exists already" in refusal("backup", "copy.db")
    assert "no folder" in refusal("backup", "absent/copy.db")
    assert "--db" in refusal("backup", "other.db", env={"ZONAT_SERVER": "127.0.0.1:1"})


def test_a_damaged_database_is_a_message(folder):
    Path("zonat.db").write_text("not a database " * 100)
    assert "damaged" in refusal("list", code=1)

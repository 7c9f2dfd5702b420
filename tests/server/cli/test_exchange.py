"""export and import."""

import bz2
import gzip
import lzma
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.server.cli.running import ZONAT, printed, refusal, zonat
from zonat_client import Float, Study, UnavailableError
from zonat_client.commands import exchange
from zonat_server import open_local


def stored(*options):
    return printed("export", "demo", "--format", "jsonl", *options)


@pytest.mark.parametrize("file", ["out.csv", "out.jsonl"])
def test_results_move_to_another_study_and_nothing_else_does(demo, file):
    with open_local("zonat.db") as client:
        study = client.study("demo")
        for trial in study.ask(8):
            study.fail(trial, "NameError: a typo")
        zonat("create", "study.toml")
        good, bad, _ = study.ask(3)
        study.tell(good, 0.1 + 0.2)
        study.fail(bad, "=slow,\n very", "timeout")
        study.add({"x": 1 / 3, "k": 2}, -1.0)
    assert zonat("export", "demo", "-o", file).exit_code == 0
    assert Path(file).read_text().startswith("id,state,value,x,k," if file == "out.csv" else "{")
    zonat("create", "study.toml", "--db", "new.db")
    (counts,) = printed("import", "demo", file, "--db", "new.db", "--json")
    assert counts == {"imported": 3, "failed": 1, "unfinished": 9, "repeated": 0}

    def results(trials):
        kept = ("params", "value", "seed", "state", "failure", "message")
        return [[trial[key] for key in kept] for trial in trials if trial["state"] in ("succeeded", "failed")]

    assert len(stored()) == 12
    assert results(stored("--db", "new.db")) == results(stored())
    assert printed("status", "demo", "--db", "new.db", "--json")[0]["evaluations"] == 0


def test_an_import_is_all_or_nothing(demo):
    Path("runs.csv").write_text("x,k,value\n1,2,3\n1,2.5,3\n")
    assert "runs.csv: row 3, column 'k': must be a whole number" in refusal("import", "demo", "runs.csv")
    assert "absent.csv: cannot be read" in refusal("import", "demo", "absent.csv")
    assert stored() == []


def test_options_and_standard_input(demo):
    text = "x;k;value;größe\n1,234;2;3;5\n".encode("cp1252")
    result = zonat("import", "demo", "-", "--decimal", "comma", "--encoding", "cp1252", input=text)
    assert result.stdout == "demo: imported 1 result\n"
    assert "'größe'" in result.stderr
    assert stored()[0]["params"]["x"] == 1.234


def test_no_result_is_counted_twice(demo):
    def imported(text, *options):
        return printed("import", "demo", "-", "--json", *options, input=f"x,k,value,seed\n{text}")[0]["imported"]

    assert imported("1,1,0,\n1,1,0,\n2,2,5,77") == 3
    assert imported("1,1,0,\n1,1,0,\n2,2,5,77") == 0
    assert imported("2,2,5,77\n2,2,5,78") == 1
    assert "--repeats skip" in refusal("import", "demo", "-", input="x,k,value\n1,1,0\n1,1,1")
    assert imported("1,1,0,\n1,1,1,", "--repeats", "skip") == 1
    assert imported("1,1,0,\n1,1,1,", "--repeats", "add") == 2


def test_a_file_past_the_limit_is_refused(demo, monkeypatch):
    monkeypatch.setattr(exchange, "IMPORT_BYTES", 10)
    assert "past the limit" in refusal("import", "demo", "study.toml")
    assert "past the limit" in refusal("import", "demo", "-", input="x,k,value\n1,1,1")
    monkeypatch.setattr(exchange, "IMPORT_BYTES", 1000)
    assert "past the limit" in refusal("import", "demo", "-", input=gzip.compress(b"x,k,value" + b"\n1,1,1" * 1000))


def test_a_gzipped_file_is_read_and_other_packings_are_named(demo):
    Path("runs").mkdir()
    Path("runs/runs.csv").write_bytes(text := b"x,k,value\n1,2,3\n")
    for cause, data in [
        ("damaged gzip", gzip.compress(text)[:-9]),
        ("bzip2", bz2.compress(text)),
        ("xz", lzma.compress(text)),
        ("zip archive", Path(shutil.make_archive("all", "zip", "runs")).read_bytes()),
        ("tar archive", Path(shutil.make_archive("all", "gztar", "runs")).read_bytes()),
    ]:
        assert cause in refusal("import", "demo", "-", input=data)
    Path("runs.csv.gz").write_bytes(gzip.compress(text))
    zonat("import", "demo", "runs.csv.gz")
    assert [(trial["params"], trial["value"]) for trial in stored()] == [({"x": 1, "k": 2}, 3)]


def test_columns_are_named_by_an_option(demo):
    Path("runs.csv").write_text("config/x,size,loss\n,,\n1,,\n1,2,NA\n1,2,3\n")
    assert "--column value=loss" in refusal("import", "demo", "runs.csv", "--column", "k=size")
    assert "NAME=COLUMN" in refusal("import", "demo", "runs.csv", "--column", "loss")
    assert "repeats" in refusal("import", "demo", "runs.csv", "--column", "k=size", "--column", "value=size")
    (counts,) = printed("import", "demo", "runs.csv", "--column", "k=size", "--column", "value=loss", "--json")
    assert counts == {"imported": 2, "failed": 1, "unfinished": 1, "repeated": 0}
    assert [trial["value"] for trial in stored()] == [None, 3]


@pytest.mark.parametrize("goal", ["minimize cost", ["minimize cost", "maximize speed"]])
def test_scenarios_goals_and_comparisons_make_the_round_trip(folder, goal):
    definition = {"budget": 24, "goal": goal, "scenarios": ["winter", "=summer"], "seed": 1}

    def run(study):
        while trials := study.ask(24):
            study.tell_many((t, {"cost": t.params["x"] ** 2, "speed": t.params["x"], "wait": 2.0}) for t in trials)

    def results(study):
        return [(t.params, t.seed, t.scenario, t.value, t.outputs) for t in study.trials()]

    with open_local("zonat.db") as client:
        old = client.create_study("old", {"x": Float(-1, 1)}, **definition)
        run(old)
        if isinstance(goal, str):
            old.compare({"mine": {"x": 0.25}}, runs=4)
            run(old)
            assert "compare" in {trial.role for trial in old.trials()}
        for form in ("csv", "jsonl"):
            new = client.create_study(form, old.parameters, **definition)
            zonat("export", "old", "-o", f"out.{form}")
            counts = [printed("import", form, f"out.{form}", "--json")[0] for _ in range(2)]
            assert results(new) == results(old)
            assert (counts[1]["imported"], counts[1]["repeated"]) == (0, len(results(old)))


def test_a_run_in_another_scenario_is_no_repeat(folder):
    with open_local("zonat.db") as client:
        client.create_study("demo", {"x": Float(0, 1)}, budget=20, scenarios=["a", "b"])
    for scenario in "ab":
        (counts,) = printed("import", "demo", "-", "--json", input=f"x,value,seed,scenario\n1,2,3,{scenario}")
        assert counts["imported"] == 1


def test_a_failed_export_destroys_nothing(demo, folder, monkeypatch):
    def broken(_):
        raise UnavailableError("gone")
        yield

    assert "is the database" in refusal("export", "demo", "-o", "zonat.db")
    assert "cannot write" in refusal("export", "demo", "-o", "absent/out.csv")
    Path("out.csv").write_text("yesterday")
    monkeypatch.setattr(Study, "trials", broken)
    assert "gone" in refusal("export", "demo", "-o", "out.csv", code=1)
    assert Path("out.csv").read_text() == "yesterday"
    assert not list(folder.glob("*partial"))


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(demo):
    zonat("import", "demo", "-", input="x,k,value\n" + "1,1,1\n" * 3000)
    with subprocess.Popen([*ZONAT, "export", "demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"id,")
        process.stdout.close()
        assert process.stderr.read() == b""
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            done = subprocess.run([*ZONAT, "list"], stdout=full, stderr=subprocess.PIPE, text=True)
        assert (done.returncode, done.stderr) == (1, "zonat: [Errno 28] No space left on device\n")


@pytest.mark.slow
@pytest.mark.parametrize("file", ["out.csv", "out.jsonl"])
def test_a_long_history_goes_out_and_in_whole(demo, file):
    rows = [(x, number % 10, x / 3) for number, x in enumerate(np.random.default_rng(1).random(100_000).tolist())]
    zonat("import", "demo", "-", input="x,k,value\n" + "\n".join(",".join(map(str, row)) for row in rows))
    zonat("export", "demo", "-o", file)
    zonat("create", "study.toml", "--db", "new.db")
    zonat("import", "demo", file, "--db", "new.db")
    assert [(*trial["params"].values(), trial["value"]) for trial in stored("--db", "new.db")] == rows


def evaluations_needed(seed, earlier_runs):
    """To bring the true loss of a noisy, tilted bowl in 6 dimensions down to 1% of the start's."""
    rng = np.random.default_rng(seed)
    tilt, centre = np.linalg.qr(rng.normal(size=(6, 6)))[0] * np.logspace(0, 0.7, 6), rng.uniform(-3, 3, 6)

    def loss(x):
        return float(np.log1p(((x - centre) @ tilt) ** 2 / 100).sum())

    scale, name = loss(np.zeros(6)), f"{seed}-{earlier_runs}"
    with open_local("zonat.db") as client:
        study = client.create_study(name, {"x": Float(-5, 5, size=6)}, budget=600, seed=seed)
        points = rng.uniform(-5, 5, (earlier_runs, 6))
        rows = [",".join(map(str, [*x, loss(x) + rng.normal(0, 0.05 * scale)])) for x in points]
        text = "\n".join([",".join([*(f"x[{index}]" for index in range(6)), "value"]), *rows])
        assert printed("import", name, "-", "--json", input=text)[0]["imported"] == earlier_runs
        while trials := study.ask(10):
            study.tell_many((t, loss(np.array(t.params["x"])) + rng.normal(0, 0.05 * scale)) for t in trials)
            if loss(np.array((best := study.best()).params["x"])) < 0.01 * scale:
                break
    return best.evaluations


def test_importing_200_earlier_runs_cuts_the_evaluations_needed(folder):
    cold, warm = ([evaluations_needed(seed, runs) for seed in range(7)] for runs in (0, 200))
    assert np.mean(warm) < 0.7 * np.mean(cold), (cold, warm)

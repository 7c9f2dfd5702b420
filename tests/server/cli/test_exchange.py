"""export and import."""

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

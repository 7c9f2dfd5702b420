"""`zonat run` with its own server and its own Ray."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.client.objectives.support import family, numbers_in, until
from tests.server.cli.running import refusal, zonat
from tests.system.farm.lab import Lab, free_address, history
from zonat_client import TrialState, UnauthenticatedError, connect

UNRELIABLE = """
import ctypes, sys

def simulate(params, seed):
    print("chatter")
    luck = random.Random(repr((params, seed))).randrange(30)
    if luck < 3:
        log("faults", luck)
        [lambda: 1 / 0, lambda: os._exit(3), lambda: ctypes.string_at(0)][luck]()
    return bowl(params, seed)
"""


def command_lines(processes):
    for process in processes:
        with suppress(psutil.Error):
            yield from process.cmdline()


def test_a_model_that_raises_exits_and_segfaults_is_tuned_on_more_workers_than_cores(lab):
    lab.model(UNRELIABLE, budget=300)
    lab.hold(after=0)
    lab.environment["HOME"] = "/proc/nowhere"  # as on a node where it cannot be written
    count = min(os.cpu_count() + 1, 9)
    run = lab.start("run", "study.toml", "--json", "--workers", count)
    assert len({entry["pid"] for entry in lab.held(count)}) == count
    lab.go_on()
    ended = run.end()
    best, status = ended.answer(), lab.status()
    assert best["params"] == pytest.approx({"x": 1, "y": -2}, abs=0.5)
    assert best["interval"][0] < best["value"] < best["interval"][1]
    assert (best["evaluations"], status.reissued) == (300, 0)
    assert status.failed == len(lab.lines("faults")) > 10
    assert ended.stderr.count("chatter\n") >= 300
    until(lambda: not lab.processes())

    # A finished study is answered without Ray, and only --budget lowers a budget.
    lab.model(UNRELIABLE, budget=100)
    lab.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    again = lab.start("run", "study.toml", "--json").end()
    assert again.answer() == best
    assert "keeps its budget of 300" in again.stderr
    assert re.search(r"\| +numpy$", again.stderr, re.MULTILINE)
    assert not re.search(r"\| +ray$", again.stderr, re.MULTILINE)


@pytest.mark.slow
def test_a_serial_run_repeats_exactly_across_a_sigkill_and_leaves_no_process(lab, tmp_path):
    lab.model(budget=100)
    lab.hold(after=37)
    run = lab.start("run", "study.toml", "--workers", 1, "--lease", 3600)
    lab.held(1)
    assert "in use" in refusal("run", lab.folder / "study.toml", "--db", lab.db, code=1)
    assert len(lab.processes()) > 4
    run.kill()
    until(lambda: not lab.processes())
    lab.go_on()
    ended = lab.start("run", "study.toml", "--workers", 1).end()
    assert ended.code == 0
    assert "37 of 100 done" in ended.stderr
    assert all(word in ended.stdout for word in ("Recommended", "interval", "gain"))
    with Lab(tmp_path / "undisturbed") as other:
        assert zonat("work", other.model(budget=100), "--db", other.db).exit_code == 0
        assert history(lab.trials()) == history(other.trials())


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_a_signal_hands_trials_back_and_leaves_no_descendant(lab, number):
    script = {"family.sh": "env > environment" + family(lab.folder / "pids") + "wait"}
    lab.model("def simulate(params, seed): os.system('sh family.sh')", files=script)
    lab.environment |= {"ZONAT_TOKEN": "open-sesame", "RAY_AUTH_TOKEN": "rays-sesame"}
    run = lab.start("run", "study.toml", "--workers", 1, "--listen", address := free_address())
    until(lambda: len(numbers_in(lab.folder / "pids")) == 4)
    with connect(address, token="open-sesame") as joined, connect(address, token="wrong") as stranger:
        assert joined.study("demo").status().running == 1
        with pytest.raises(UnauthenticatedError):
            stranger.study("demo")
    arguments = " ".join(command_lines(lab.processes()))
    folder = Path(re.search(r"--log.dir=(\S+)", arguments)[1])
    assert any(parent.stat().st_mode & 0o077 == 0 for parent in folder.parents)
    logs = list(folder.rglob("*.*"))
    assert len(logs) > 5
    for text in (
        arguments,
        run.said(),
        *(path.read_text(errors="replace") for path in (lab.folder / "environment", *logs)),
    ):
        assert "sesame" not in text
    os.killpg(run.pid, number)  # as a terminal or a scheduler does
    run.terminate()  # a second signal must not break off the clean-up
    ended = run.end()
    assert ended.code in (128 + number, 128 + signal.SIGTERM)  # signals that are pending together have no order
    assert not ended.stdout
    assert "same command resumes" in ended.stderr
    assert not re.search("Traceback|SIGTERM received", ended.stderr)
    assert [(trial.state, trial.lost) for trial in lab.trials()] == [(TrialState.WAITING, 0)]
    until(lambda: not lab.processes())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "needs a token"),
        (["--server", "127.0.0.1:1", "--listen", "127.0.0.1:0"], "own server"),
        (["--ray", ""], "--ray is empty"),
        (["--workers", "0"], "--workers"),
        (["--lease", "inf"], "--lease"),
    ],
)
def test_bad_options_are_refused(lab, options, cause, monkeypatch):
    monkeypatch.chdir(lab.folder)
    assert cause in refusal("run", lab.model(), *options)


@pytest.mark.slow
def test_ctrl_c_as_ray_connects_is_no_crash(lab):
    lab.model()
    lab.hold(after=0)
    run = lab.start("run", "study.toml")
    until(lambda: any("python-core-driver" in file.path for file in psutil.Process(run.pid).open_files()))
    os.killpg(run.pid, signal.SIGINT)
    assert run.end().code == 130
    until(lambda: not lab.processes())


@pytest.mark.slow
def test_a_request_that_this_machine_cannot_meet_is_refused(lab):
    lab.model(workers="resources = { licence = 1 }")
    ended = lab.start("run", "study.toml").end()
    assert ended.code == 2
    assert "no node fits a worker, which needs 1 CPU, 1 licence" in ended.stderr


@pytest.mark.slow
def test_a_worker_that_joined_ends_with_the_run(lab):
    lab.model()
    lab.hold(after=0)
    run = lab.start("run", "study.toml", "--workers", 1, "--listen", address := free_address())
    worker = lab.start("work", "study.toml", "--server", address)
    lab.held(2)
    lab.go_on()
    assert (run.end().code, worker.end().code) == (0, 0)
    assert len({trial.worker for trial in lab.trials()}) == 2

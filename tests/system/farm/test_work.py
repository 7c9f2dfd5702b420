"""`zonat work`, with real processes and real gRPC."""

import signal

import pytest

from tests.client.objectives.support import alive, family, numbers_in, until, write_study
from tests.server.cli.running import printed, refusal, zonat
from tests.system.farm.lab import Lab, free_address, history
from zonat_client import Failure, TrialState
from zonat_server.service.server import Server


def here(lab, *options):
    """`zonat work` in this process, which saves its start."""
    return "work", lab.folder / "study.toml", "--db", lab.db, *options


def test_two_workers_drive_a_server_to_a_result_through_its_sigkill(lab):
    lab.model(budget=150)
    lab.hold(after=40)
    address = free_address()
    workers = [lab.start("work", "study.toml", "--server", address) for _ in range(2)]  # before the server is up
    server = lab.serve(address)
    lab.held(2)
    acknowledged = [trial for trial in lab.trials() if trial.state == TrialState.SUCCEEDED]
    server.kill()
    server.wait()
    warnings = {worker: worker.said().count("Trying again") for worker in workers}  # of before the server was up
    lab.go_on()
    until(lambda: all(worker.said().count("Trying again") > count for worker, count in warnings.items()))
    lab.serve(address)

    first, second = (worker.end() for worker in workers)
    assert (first.code, second.code, first.stdout) == (0, 0, second.stdout)
    assert first.stdout.startswith("Recommended")
    trials = lab.trials()
    assert len(acknowledged) >= 40
    assert all(trial in trials for trial in acknowledged)
    assert sorted(trial.value for trial in trials) == sorted(value for _, _, value in lab.lines("runs"))
    assert (len(trials), len({trial.worker for trial in trials})) == (150, 2)
    [best] = printed("best", "demo", "--server", address, "--json")
    assert best["params"] == pytest.approx({"x": 1, "y": -2}, abs=0.3)


def test_a_serial_run_repeats_exactly_across_a_sigkill_of_the_server(lab, tmp_path):
    lab.model(budget=100)
    lab.hold(after=37)
    server = lab.serve(address := free_address())
    worker = lab.start("work", "study.toml", "--server", address)
    lab.held(1)
    lab.go_on()
    server.kill()  # at whatever point the worker has got to
    server.wait()
    lab.serve(address)
    assert worker.end().code == 0
    with Lab(tmp_path / "undisturbed") as other:
        other.model(budget=100)
        assert zonat(*here(other)).exit_code == 0
        assert history(lab.trials()) == history(other.trials())


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 0), (signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_however_a_worker_ends_nothing_is_left_and_no_point_is_blamed(lab, number, code):
    pids = lab.folder / "pids"
    write_study(lab.folder, {"command": ["sh", "sim.sh", "{{x}}"]}, {"sim.sh": family(pids) + "wait"})
    with Server(lab.db) as server:
        worker = lab.start("work", "study.toml", "--server", server.address)
        until(lambda: len(numbers_in(pids)) == 4)
        worker.send_signal(number)
        assert worker.end().code == code
        until(lambda: not lab.processes() and not any(map(alive, numbers_in(pids))))
    assert "Traceback" not in worker.said()
    assert not list((lab.folder / "scratch").iterdir())
    state = TrialState.RUNNING if number == signal.SIGKILL else TrialState.WAITING
    assert [(trial.state, trial.lost) for trial in lab.trials()] == [(state, 0)]


def test_a_scheduler_that_signals_every_process_costs_no_trial(lab):
    lab.model()
    lab.hold(after=0)
    with Server(lab.db) as server:
        worker = lab.start("work", "study.toml", "--server", server.address)
        lab.held(1)
        for process in sorted(lab.processes(), key=lambda process: process.pid == worker.pid):
            process.terminate()
        assert worker.end().code == 0
    assert [trial.state for trial in lab.trials()] == [TrialState.WAITING]


def test_a_worker_that_pauses_past_its_lease_is_counted_once(lab):
    lab.model(budget=20)
    lab.hold(after=0)
    with Server(lab.db) as server:
        paused = lab.start("work", "study.toml", "--server", server.address, "--lease", 1)
        lab.held(1)
        paused.send_signal(signal.SIGSTOP)
        lab.go_on()
        assert zonat("work", lab.folder / "study.toml", "--server", server.address).exit_code == 0
        paused.send_signal(signal.SIGCONT)
        assert paused.end().code == 0
    assert (lab.status().succeeded, lab.status().reissued, len(lab.lines("runs"))) == (20, 1, 21)


def test_limits_stop_a_worker_and_a_raised_budget_gives_exactly_that_many_more(lab):
    lab.model(budget=30)
    for options, done in ((["--max-time", 0], 0), (["--max-trials", 7], 7), ([], 30), ([], 30)):
        assert zonat(*here(lab, *options)).exit_code == 0
        assert lab.status().evaluations == len(lab.lines("runs")) == done
    lab.model(budget=60)
    assert "budget is raised from 30 to 60" in zonat(*here(lab)).stderr
    assert lab.status().evaluations == len(lab.lines("runs")) == 60


def test_a_typo_stops_the_study_and_the_corrected_file_runs(lab):
    lab.model("def simulate(params, seed): return bowll(params, seed)", budget=30)
    assert "NameError: name 'bowll'" in refusal(*here(lab), code=1)
    assert [trial.state for trial in lab.trials()] == [TrialState.REFUNDED] * 8
    lab.model("def simulate(params, seed): return bowl(params, seed)", budget=30)
    assert zonat(*here(lab)).exit_code == 0
    assert (lab.status().succeeded, lab.status().failed) == (30, 0)


def test_an_edited_model_is_refused_unless_it_is_said_to_be_the_same(lab):
    lab.model("import helper", files={"helper.py": ""})
    assert zonat(*here(lab, "--max-trials", 3)).exit_code == 0
    (lab.folder / "helper.py").write_text("# a comment")
    assert "file helper.py has changed" in refusal(*here(lab))
    assert zonat(*here(lab, "--max-trials", 3, "--same-objective")).exit_code == 0
    assert lab.status().succeeded == 6


def test_one_command_in_twenty_hangs(lab):
    script = "trap '' TERM; test $(($1 % 20)) != 0 || sleep 600; echo $2"
    objective = {"command": ["sh", "sim.sh", "{{trial}}", "{{x}}"], "timeout": 2}
    write_study(lab.folder, objective | {"workdir": "kept"}, {"sim.sh": script}, top="budget = 30")
    assert zonat(*here(lab)).exit_code == 0
    assert [(trial.id, trial.failure) for trial in lab.trials() if trial.failure] == [(20, Failure.TIMEOUT)]
    assert lab.status().succeeded == 29


def test_a_server_that_never_comes_is_an_error(lab):
    assert "gave up" in refusal("work", lab.model(), "--server", free_address(), "--wait", 0, code=1)

"""`zonat run --ray` on one cluster, which the tests share."""

import os
import signal
import time
from collections import Counter

import psutil
import pytest

from tests.client.objectives.support import alive, family, numbers_in, until, write_study
from tests.system.farm.cluster import Cluster
from tests.system.farm.lab import free_address, marked, new_mark
from zonat_client.records import StudyState
from zonat_server import open_local
from zonat_server.service.server import Server

MARK = new_mark()


@pytest.fixture(scope="module")
def cluster():
    with Cluster(MARK, num_cpus=2) as cluster:
        yield cluster


@pytest.fixture
def run(lab, cluster):
    lab.environment |= cluster.environment
    return lambda *options, file="study.toml": lab.start("run", file, "--ray", cluster.address, "--json", *options)


def actors():
    found = []
    for process in marked(MARK["ZONAT_TEST_MARK"]):
        try:
            found += [process] * ("ray::Actor" in " ".join(process.cmdline()))
        except psutil.Error:
            continue
    return found


def test_three_of_eight_actors_are_killed_and_nothing_is_lost_or_left(lab, run):
    starts_a_family = "import subprocess; subprocess.run(['sh', 'family.sh', str(os.getpid())])"
    script = {"family.sh": family(lab.folder / "pids-$1").replace("echo $$", "true")}
    lab.model(starts_a_family, budget=100, files=script, workers="count = 8\ncpus = 0.25")
    lab.hold(after=0)
    driver = run()
    hosts = [entry["pid"] for entry in lab.held(8)]
    until(lambda: len(actors()) == 8)
    for actor in actors()[:3]:
        actor.kill()
    lab.held(11)  # by their replacements
    until(lambda: sum(map(alive, hosts)) == 5)
    for host in hosts:
        descendants = numbers_in(lab.folder / f"pids-{host}")
        until(lambda: [*map(alive, descendants)] == [alive(host)] * 3)  # noqa: B023
    lab.go_on()
    assert driver.end().answer()["evaluations"] == 100
    assert (lab.status().succeeded, len(lab.lines("runs"))) == (100, 100)
    assert Counter(trial.lost for trial in lab.trials()) == {0: 97, 1: 3}
    until(lambda: not any(alive(pid) for path in lab.folder.glob("pids-*") for pid in numbers_in(path)))


@pytest.mark.slow
def test_the_pool_waits_for_a_node_that_fits_and_grows_and_shrinks_with_the_cluster(lab, cluster, run):
    lab.model(budget=60, workers="gpus = 1\nresources = { licence = 1 }")
    lab.hold(after=0)
    driver = run("--wait", 600)
    until(lambda: "no node fits a worker, which needs 1 CPU, 1 GPU, 1 licence" in driver.said())
    small = cluster.add(num_cpus=4, num_gpus=1, resources={"licence": 4})
    assert [entry["node"] for entry in lab.held(1)] == [small]
    large = cluster.add(num_cpus=3, num_gpus=3, resources={"licence": 3})
    assert Counter(entry["node"] for entry in lab.held(3)) == {small: 1, large: 2}
    assert "Using 3 workers of the 4 that fit, so that the budget of 60 spans about 20 rounds" in driver.said()
    cluster.kill(large)
    until(lambda: "Using 1 worker." in driver.said().partition("Using 3")[2])
    lab.go_on()
    assert driver.end().answer()["evaluations"] == lab.status().succeeded == 60
    cluster.kill(small)


def test_files_reach_a_node_that_does_not_see_the_folder_and_kept_ones_come_back(lab, run):
    script = "#!/bin/sh\necho $0 >> $3; echo $4 > season.csv; cat tables/one.txt $1 $2"
    files = {"sim": script, "tables/one.txt": "1", "two.txt": "2", "in.txt": "{{k}}"}
    command = ["./sim", "two.txt", "{{input}}", str(lab.folder / "where"), "{{scenario}}"]
    objective = {"command": command, "template": "in.txt", "files": ["tables"], "keep": ["*.csv"]}
    top = 'budget = 40\nscenarios = ["wet", "dry"]'
    write_study(lab.folder, objective, files, 'k = { type = "int", low = 0, high = 9 }', top)
    (lab.folder / "sim").chmod(0o755)
    # A path that means the study's folder only in the driver.
    assert run(file="/proc/self/cwd/study.toml").end().answer()["evaluations"] == 40
    assert all(trial.value == 120 + trial.params["k"] for trial in lab.trials())
    with open_local(lab.db, create=False) as client:
        study = client.study("demo")
        seasons = {(trial.scenario, study.read_file(trial, "season.csv")) for trial in study.trials()}
    assert seasons == {("wet", b"wet\n"), ("dry", b"dry\n")}
    copies = set((lab.folder / "where").read_text().split())
    assert all("zonat-files-" in copy for copy in copies)
    until(lambda: not any(map(os.path.exists, copies)))


@pytest.mark.slow
def test_two_drivers_and_a_worker_share_a_study_while_its_model_is_edited(lab, run):
    lab.model()
    lab.hold(after=0)
    with Server(lab.db) as server:
        drivers = [run("--server", server.address, "--workers", 1, "--budget", 80) for _ in range(2)]
        worker = lab.start("work", "study.toml", "--server", server.address)
        for entry in lab.held(3):
            lab.model("def simulate(params, seed): return 1e9")
            os.kill(entry["pid"], signal.SIGSEGV)  # so that each loads the model again
        lab.held(6)
        lab.go_on()
        first, second = (driver.end().answer() for driver in drivers)
        assert worker.end().code == 0
    assert first == second
    assert (lab.status().succeeded, lab.status().failed) == (77, 3)
    assert max(trial.value or 0 for trial in lab.trials()) < 1000
    assert len({trial.worker for trial in lab.trials()}) == 3


def test_a_study_whose_trials_all_fail_stops_and_shows_why(lab, run):
    lab.model("def simulate(params, seed): return bowll(params, seed)")
    ended = run().end()
    assert (ended.code, ended.stdout, lab.status().state) == (1, "", StudyState.STOPPED)
    assert "NameError: name 'bowll'" in ended.stderr.partition("stopped")[2]


@pytest.mark.slow
def test_the_pool_outlasts_a_pause_that_is_longer_than_its_wait_and_its_leases(lab, run):
    lab.model()
    lab.hold(after=5)
    with Server(lab.db) as server:
        driver = run("--server", server.address, "--workers", 1, "--wait", 3, "--lease", 3)
        lab.held(1)
        (study := server.client.study("demo")).pause()
        lab.go_on()
        until(lambda: "Workers wait for `zonat resume`" in driver.said())
        time.sleep(5)
        assert study.status().evaluations == len(lab.lines("runs")) == 6
        study.resume()
        assert driver.end().answer()["evaluations"] == 60


@pytest.mark.slow
def test_a_model_that_does_not_load_is_reported_and_costs_no_trial(lab, run):
    lab.model("import no_such_module")
    ended = run().end()
    assert (ended.code, lab.trials()) == (2, [])
    assert "No module named 'no_such_module'" in ended.stderr


@pytest.mark.slow
def test_an_edited_data_file_stops_the_run_with_no_value_from_it(lab, run):
    reads_data = "def simulate(params, seed): return bowl(params, seed) + float(open('data.txt').read())"
    lab.model(reads_data, files={"data.txt": "0"}, objective={"files": ["data.txt"]})
    lab.hold(after=10)
    driver = run("--workers", 1)
    lab.held(1)
    (lab.folder / "data.txt").write_text("1e9")
    lab.go_on()
    ended = driver.end()
    assert ended.code == 2
    assert "data.txt is not as it was" in ended.stderr
    assert (lab.status().evaluations, lab.status().running) == (10, 0)


@pytest.mark.slow
def test_a_node_that_cannot_load_the_model_is_left_out(lab, cluster, run):
    broken = cluster.add(num_cpus=1)
    lab.model(f"assert os.environ['RAY_RAYLET_PID'] != '{broken}', 'no licence here'")
    lab.hold(after=0)
    driver = run()
    until(lambda: "no licence here" in driver.said())
    lab.go_on()
    assert driver.end().answer()["evaluations"] == lab.status().succeeded == 60
    cluster.kill(broken)


@pytest.mark.slow
def test_a_request_that_no_node_ever_fits_and_a_cluster_that_is_not_there_are_errors(lab, run):
    lab.model(workers="cpus = 64")
    ended = run("--wait", 1).end()
    assert ended.code == 2
    assert "needs 64 CPU; the most on any node is 2 CPU" in ended.stderr
    ended = lab.start("run", "study.toml", "--ray", free_address(), "--wait", 1).end()
    assert ended.code == 1
    assert "no Ray cluster answered" in ended.stderr


@pytest.mark.slow
def test_the_only_node_is_tried_again_after_it_could_not_load_the_model(lab, run):
    lab.model("assert not os.path.exists('outage'), 'the licence server is down'")
    lab.hold(after=5)
    driver = run("--workers", 1)
    [held] = lab.held(1)
    (lab.folder / "outage").touch()
    os.kill(held["pid"], signal.SIGSEGV)
    until(lambda: "the licence server is down" in driver.said())
    (lab.folder / "outage").unlink()
    lab.go_on()
    assert driver.end().answer()["evaluations"] == 60
    assert lab.status().failed == 1


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["frozen actor", "killed supervisor"])
def test_a_trial_is_run_again_when_what_supervises_it_fails(lab, run, victim):
    lab.model(objective={"timeout": 10})
    lab.hold(after=5)
    until(lambda: not actors())
    driver = run("--workers", 1)
    [held] = lab.held(1)
    if victim == "frozen actor":
        actors()[0].suspend()
    else:
        psutil.Process(held["pid"]).parent().kill()
        until(lambda: not alive(held["pid"]))
    lab.go_on()
    assert driver.end().answer()["evaluations"] == lab.status().succeeded == 60
    assert sum(trial.lost for trial in lab.trials()) == 1
    until(lambda: not actors() and not alive(held["pid"]))


@pytest.mark.slow
def test_a_node_on_which_every_trial_fails_at_once_does_not_spend_the_budget(lab, cluster, run):
    broken = cluster.add(num_cpus=1)
    fails_there = f"""
def simulate(params, seed):
    while os.environ["RAY_RAYLET_PID"] == "{broken}":
        assert not Path("held").read_text(), "no library"  # from when a sound worker has a trial
        time.sleep(0.02)
    return bowl(params, seed)
"""
    lab.model(fails_there, budget=200)
    lab.hold(after=0)
    driver = run()
    until(lambda: "8 trials in a row, and backs off while others work: AssertionError: no library" in driver.said())
    lab.go_on()
    assert driver.end().answer()["evaluations"] == 200
    assert lab.status().failed < 20
    cluster.kill(broken)


@pytest.mark.slow
def test_results_that_came_in_while_the_server_was_busy_survive_ctrl_c(lab, run):
    lab.model()
    lab.hold(after=0)
    server = lab.serve(address := free_address())
    driver = run("--server", address, "--workers", 2)
    lab.held(2)
    server.send_signal(signal.SIGSTOP)
    time.sleep(3)  # until the driver is waiting for it
    lab.go_on()
    until(lambda: len(lab.lines("runs")) == 2)
    time.sleep(1)
    driver.send_signal(signal.SIGINT)
    time.sleep(1)
    server.send_signal(signal.SIGCONT)
    assert driver.end().code == 130
    assert lab.status().succeeded == 2


@pytest.mark.slow
def test_ray_client_gives_a_pool_that_gets_its_files_and_replaces_its_actors(lab):
    address = free_address()
    mark = {name: lab.environment[name] for name in MARK}
    with Cluster(mark, num_cpus=2, ray_client_server_port=int(address.rpartition(":")[2])) as cluster:
        lab.environment |= cluster.environment
        lab.model(f"assert 'zonat-files-' in os.getcwd(); os.chdir({str(lab.folder)!r})")
        lab.hold(after=10)
        driver = lab.start("run", "/proc/self/cwd/study.toml", "--ray", f"ray://{address}", "--json")
        lab.held(2)
        next(process for process in lab.processes() if process.name().startswith("ray::Actor")).kill()
        lab.held(3)
        lab.go_on()
        assert driver.end().answer()["evaluations"] == lab.status().succeeded == 60
    assert sum(trial.lost for trial in lab.trials()) == 1
    until(lambda: not lab.processes())

"""5,000 evaluations on three nodes, through faults that fall at the same counts in every run. `-s` shows figures."""

import random
import sqlite3
from collections import Counter
from contextlib import closing, suppress

import psutil
import pytest

from tests.client.objectives.support import until, write_model
from tests.system.farm.cluster import Cluster
from tests.system.farm.lab import Lab, free_address
from zonat_client import Failure, connect

BUDGET = 5000
FAULTS = {"actor": 20, "node": 2, "server": 5, "driver": 3}
HANG_EVERY = 500
MODEL = f"""
import json, os, random, signal, subprocess, time

def simulate(params, seed):
    # Runs stop short of the next fault but one, so that no fault is skipped on a fast machine.
    while (count := os.path.getsize("count")) >= int(open("hold").read() or 0):
        time.sleep(0.02)
    with open("count", "a") as file:
        file.write(".")
    if os.path.exists(marker := f"hang-{{count // {HANG_EVERY}}}"):
        os.remove(marker)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.run(["setsid", "sleep", "3600"])
    time.sleep(0.01)
    noise = random.Random(repr((params, seed))).gauss(0, 1)
    value = sum((k + 1) * (x - 1) ** 2 for k, x in enumerate(params["x"])) + noise
    with open("runs", "a") as file:
        file.write(json.dumps([params, seed, value]) + "\\n")
    return value
"""


def regret(best):
    return sum((k + 1) * (x - 1) ** 2 for k, x in enumerate(best["params"]["x"]))


def prepare(lab, cluster):
    parameters, top = "x = { size = 10, low = -5, high = 5 }", f"budget = {BUDGET}\nseed = 1"
    write_model(lab.folder, MODEL, objective={"timeout": 10}, parameters=parameters, top=top)
    (lab.folder / "count").touch()
    lab.environment |= cluster.environment


def titled(lab, title):
    found = []
    for process in lab.processes():
        with suppress(psutil.Error):
            found += [process] * (title in " ".join(process.cmdline()))
    return found


class Farm:
    def __init__(self, lab, cluster, nodes):
        self.lab, self.cluster, self.nodes, self.address = lab, cluster, nodes, free_address()
        self.server, self.driver = lab.serve(self.address), self.drive()

    def drive(self):
        options = "--server", self.address, "--ray", self.cluster.address, "--lease", 10, "--json"
        return self.lab.start("run", "study.toml", *options)

    def strike(self, fault, rng):
        if fault == "actor":
            rng.choice(until(lambda: titled(self.lab, "ray::Actor"))).kill()
        elif fault == "node":
            self.cluster.kill(self.nodes.pop(0))
            self.nodes.append(self.cluster.add(num_cpus=2))
        elif fault == "server":
            self.server.kill()
            self.server.wait()
            self.server = self.lab.serve(self.address)
        else:
            assert self.driver.poll() is None, self.driver.said()
            self.driver.kill()
            self.driver = self.drive()


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_nothing_is_lost_counted_twice_or_left_and_the_answer_is_as_good(lab, tmp_path):
    rng = random.Random(1)
    faults = rng.sample(list(Counter(FAULTS).elements()), sum(FAULTS.values()))
    step = BUDGET // (len(faults) + 1)
    mark = {name: lab.environment[name] for name in ("ZONAT_TEST_MARK", "SPT_NOENV")}
    with Cluster(mark, num_cpus=2) as cluster:
        prepare(lab, cluster)
        for number in range(BUDGET // HANG_EVERY):
            (lab.folder / f"hang-{number}").touch()
        (lab.folder / "hang-0").rename(lab.folder / "later")  # so that the study first sees the objective work
        last = lab.folder / f"hang-{BUDGET // HANG_EVERY - 1}"
        last.rename(lab.folder / "last")  # so that no kill can end this one before its timeout does
        farm = Farm(lab, cluster, [cluster.add(num_cpus=2) for _ in range(2)])
        acknowledged = {}
        for number, fault in enumerate(faults, 1):
            lab.hold(after=(number + 1) * step)
            until(lambda: (lab.folder / "count").stat().st_size >= number * step, 600)  # noqa: B023
            if number == 1:
                (lab.folder / "later").rename(lab.folder / "hang-0")
            with connect(farm.address) as client:
                recent = client.study("demo").trials(after=max(0, (number - 3) * step))
                acknowledged |= {t.id: t for t in recent if t.finished_at and t.id not in acknowledged}
            farm.strike(fault, rng)
        (lab.folder / "last").rename(last)
        lab.hold(after=2 * BUDGET)
        disturbed = farm.driver.end(1200).answer()
        until(lambda: not any(titled(lab, title) for title in ("ray::Actor", "supervisor.py", "host.py", "sleep 3600")))
        farm.server.terminate()
        assert farm.server.end().code == 0

        with Lab(tmp_path / "calm") as calm:
            prepare(calm, cluster)
            calm.hold(after=2 * BUDGET)
            undisturbed = calm.start("run", "study.toml", "--ray", cluster.address, "--json").end(1200).answer()
    until(lambda: not lab.processes())

    trials, status = {trial.id: trial for trial in lab.trials()}, lab.status()
    hangs = BUDGET // HANG_EVERY - len(list(lab.folder.glob("hang-*")))
    print(
        f"\n{len(faults)} kills and {hangs} hangs; {status.reissued} trials reissued, {status.failed} timed out; "
        f"regret {regret(disturbed):.2g}, and {regret(undisturbed):.2g} undisturbed"
    )
    assert len(acknowledged) > 0.9 * BUDGET
    assert all(trials[number] == trial for number, trial in acknowledged.items())
    assert len(trials) == status.evaluations == BUDGET
    assert {trial.failure for trial in trials.values()} == {None, Failure.TIMEOUT}
    assert status.reissued > 0
    # Each stored value is one that a run gave, and only a reissued trial was run again.
    runs = Counter(repr(run) for run in lab.lines("runs"))
    stored = Counter(repr([t.params, t.seed, t.value]) for t in trials.values() if not t.failure)
    assert stored <= runs
    assert (runs - stored).total() <= status.reissued
    with closing(sqlite3.connect(lab.db)) as database:
        learnt = [number for (number,) in database.execute("SELECT trial FROM log")]
    after_search = ("run-off", "confirm", "confirm-start")
    assert sorted(learnt) == [number for number, trial in trials.items() if trial.role not in after_search]
    # Two undisturbed runs differ by a factor of 5 about once in a hundred: a ratio of chi-squares of 10 degrees.
    assert regret(disturbed) < 5 * regret(undisturbed)

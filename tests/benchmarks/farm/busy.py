"""How busy 200 workers are kept by one server, when run times are log-normal and longer on one side of the optimum.

Each worker is the loop of `zonat work` in a thread, with gRPC, leases and a database on disk. Its objective sleeps.

    python -m tests.benchmarks.farm.busy [MEDIAN_SECONDS]
"""

import math
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.server.cli.running import serving
from zonat_client import Float, connect
from zonat_client.farm.leases import Leases
from zonat_client.farm.loop import work
from zonat_client.objectives.base import Result

WORKERS, BUDGET, SIZE = 200, 4000, 10
SIGMA, SLOWDOWN = 0.7, 3.0


def regret(x):
    return sum((value - 1) ** 2 for value in x)


def main(median_seconds=3.0):
    spans = []

    def evaluate(trial):
        rng, x, began = random.Random(trial.id), trial.params["x"], time.time()
        time.sleep(rng.lognormvariate(math.log(median_seconds), SIGMA) * (SLOWDOWN if x[0] > 1 else 1))
        if not trial.role.startswith(("confirm", "run-off")):
            spans.append((began, time.time()))
        return Result(regret(x) + rng.gauss(0, 1))

    with (
        tempfile.TemporaryDirectory() as folder,
        serving("--db", Path(folder) / "zonat.db") as (server, address),
        connect(address) as client,
    ):
        study = client.create_study("busy", {"x": Float(-5, 5, size=SIZE)}, budget=BUDGET, seed=1)

        def worker(number):
            with Leases(study, f"worker {number}") as leases:
                return work(leases, evaluate)

        with ThreadPoolExecutor(WORKERS) as threads:
            assert sum(threads.map(worker, range(WORKERS))) == BUDGET
        x, server_seconds = study.best().params["x"], sum(psutil.Process(server.pid).cpu_times()[:2])
    first, last = min(began for began, _ in spans), max(began for began, _ in spans)
    busy = sum(min(ended, last) - began for began, ended in spans) / (WORKERS * (last - first))
    print(f"busy {busy:.1%} of the {last - first:.0f} s until the search's last trial began")
    print(f"the server used {1000 * server_seconds / BUDGET:.1f} ms of CPU a trial; load {os.getloadavg()[1]:.1f}")
    errors = [abs(value - 1) for value in x]
    print(f"error {errors[0]:.3f} along the axis that is slow on one side; up to {max(errors[1:]):.3f} on the others")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))

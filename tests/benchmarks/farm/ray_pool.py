"""Trials a second of the Ray pool and of Ray Tune, on one local Ray, with 10 parameters and an instant objective.

zonat goes through gRPC to a database on disk, with a synced commit for every ask and tell. Tune reuses its actors,
prints nothing and has its loggers off. A rate runs from the tenth of the results to the last, so no start-up counts.

    python -m tests.benchmarks.farm.ray_pool
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

os.environ |= {"GRPC_ENABLE_FORK_SUPPORT": "0", "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "RAY_AIR_NEW_OUTPUT": "0"}

from ray import tune

from zonat_client import Float, connect
from zonat_client.farm.cluster import local_ray
from zonat_client.farm.driver import run_pool
from zonat_client.farm.leases import Leases
from zonat_client.farm.workers import Workers
from zonat_client.objectives.python import PickledFunction
from zonat_server.service.server import Server

NAMES = [f"x{i}" for i in range(10)]
WORKERS, ROUNDS = 2, 3
ZONAT_TRIALS, TUNE_TRIALS = 3000, 200


def objective(params, seed=0):
    import random

    return sum((value - 1) ** 2 for value in params.values()) + random.gauss(0, 1)


def rate(times):
    times = sorted(times)[len(times) // 10 :]
    return (len(times) - 1) / (times[-1] - times[0])


def zonat_rate(folder, method):
    with Server(folder / "zonat.db") as server, connect(server.address) as client:
        space = {name: Float(-5, 5) for name in NAMES}
        study = client.create_study("pool", space, budget=ZONAT_TRIALS, method=method, seed=1)
        with Leases(study, "benchmark") as leases:
            run_pool(leases, PickledFunction.of(objective), Workers(count=WORKERS))
        assert study.status().succeeded == ZONAT_TRIALS
        return rate([trial.finished_at for trial in study.trials()])


def tune_rate(folder):
    times = []

    class Clock(tune.Callback):
        def on_trial_complete(self, *_, **__):
            times.append(time.time())

    tune.Tuner(
        lambda params: {"value": objective(params)},
        param_space={name: tune.uniform(-5, 5) for name in NAMES},
        tune_config=tune.TuneConfig(num_samples=TUNE_TRIALS, reuse_actors=True, max_concurrent_trials=WORKERS),
        run_config=tune.RunConfig(storage_path=str(folder), verbose=0, callbacks=[Clock()]),
    ).fit()
    assert len(times) == TUNE_TRIALS
    return rate(times)


def main():
    contenders = {
        "Ray Tune, random": tune_rate,
        "zonat, random": lambda folder: zonat_rate(folder, "random"),
        "zonat, default method": lambda folder: zonat_rate(folder, "auto"),
    }
    rates = {name: [] for name in contenders}
    with local_ray(num_cpus=WORKERS):
        for _ in range(ROUNDS):  # in turns, so that other load on the machine falls on all alike
            for name, measure in contenders.items():
                with tempfile.TemporaryDirectory() as folder:
                    rates[name].append(measure(Path(folder)))
    peer = statistics.median(rates["Ray Tune, random"])
    for name, measured in rates.items():
        median, each = statistics.median(measured), ", ".join(f"{value:.1f}" for value in measured)
        print(f"{name:24} {median:8.1f} trials/s {median / peer:6.1f}x   ({each})")
    print(f"load average {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()

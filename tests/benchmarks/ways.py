"""Ways in which users spend a budget. `run` gives a trial's result, or None if it fails."""

import heapq
from functools import partial

import numpy as np

from zonat_server import open_local


def tell(study, trial, result):
    study.fail(trial, "diverged") if result is None else study.tell(trial, result)


def in_batches(study, run, batch):
    while trials := study.ask(batch):
        for trial in trials:
            tell(study, trial, run(trial))


def raised_three_times(study, run, batch):
    budget = study.status().budget
    for total in max(budget // 8, 8), budget // 3, int(0.7 * budget), int(1.5 * budget):
        study.set_budget(total)
        study.restart()
        in_batches(study, run, batch)


def after_imports(study, run, batch):
    """Of three settings, each run many times."""
    spec = study.status().spec
    with open_local() as client:
        settings = client.create_study("s", spec.parameters, budget=10, seed=spec.seed, method="random").ask(3)
    results = [(trial.params, run(trial)) for trial in settings * max(spec.budget // 9, 7)]
    for params, result in results:
        if result is not None:
            study.add(params, result)
    in_batches(study, run, batch)


def with_stray_failures(study, run, batch):
    """One run in ten fails, wherever it is."""
    rng = np.random.default_rng([(status := study.status()).spec.seed, status.budget])
    in_batches(study, lambda trial: None if rng.random() < 0.1 else run(trial), batch)


def on_a_farm(duration, study, run, batch):
    """With a worker for every six runs. A run takes `duration` of its result, times a log-normal factor."""
    status, running, now = study.status(), [], 0.0
    workers, rng = np.clip(status.budget // 6, 4, 64).item(), np.random.default_rng(status.spec.seed)
    while True:
        for trial in study.ask(workers - len(running), lease=600) if len(running) < workers else ():
            result = run(trial)
            heapq.heappush(running, (now + duration(result) * rng.lognormal(0, 0.7), trial.id, trial, result))
        if not running:
            return
        now, _, trial, result = heapq.heappop(running)
        tell(study, trial, result)


WAYS = {
    "a raised budget": raised_three_times,
    "imports": after_imports,
    "stray failures": with_stray_failures,
    "quick failures": partial(on_a_farm, lambda result: 0.01 if result is None or result > 1e5 else 1),
    "slow good runs": partial(on_a_farm, lambda result: 1 if result is None or result > 500 else 4),
}

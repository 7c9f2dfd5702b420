"""Studies that run against a deadline on a simulated clock. `python -m tests.server.study.nights` prints a table."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from tests.server.study.support import SPACE, Clock, bowl, open_client

POLL = 0.1  # of a mean run, between the asks of a worker that has nothing to do


def work(study, clock, workers, duration, until=math.inf):
    """Until the study is finished or the time is up. Returns the trials that are still out."""
    out = []
    while clock.now < until:
        trials = study.ask(workers - len(out), lease=1e6) if len(out) < workers else None
        if trials is not None and trials.finished:
            break
        for trial in trials or ():
            heapq.heappush(out, (clock.now + duration(), trial.id, trial))
        wake = min(until, clock.now + POLL if len(out) < workers else math.inf)
        if out and out[0][0] <= wake:
            clock.now, _, trial = heapq.heappop(out)
            study.tell(trial, bowl(trial))
        else:
            clock.now = wake
    return [trial for _, _, trial in out]


def log_normal(sigma, seed):
    """With a mean of 1."""
    rng = np.random.default_rng(seed)
    return lambda: rng.lognormal(-(sigma**2) / 2, sigma)


@dataclass
class Night:
    confirmed: bool  # at the deadline
    used: float  # the share of the time that had passed when the study ended
    written_off: int
    searched: int
    confirming: int


def night(workers, length, sigma, seed, **options):
    clock = Clock()
    with open_client(clock=clock) as client:
        study = client.create_study("night", SPACE, budget=10**8, seed=seed, **options)
        began = clock.now
        study.set_deadline(began + length)
        work(study, clock, workers, log_normal(sigma, seed), began + length)
        trials = list(study.trials())
        after = sum(trial.role.startswith(("confirm", "run-off")) for trial in trials)
        off = sum(trial.state in ("refunded", "running") for trial in trials)
        return Night(study.best().confirmed, (clock.now - began) / length, off, len(trials) - after, after)


if __name__ == "__main__":
    print("workers  mean runs  sigma  confirmed  and used 85%  least used  none out  search  confirmation")
    for workers, length, sigma in ((1, 40, 1), (1, 150, 0.5), (1, 150, 1), (8, 30, 0.5), (8, 30, 1), (64, 15, 1)):
        nights = [night(workers, length, sigma, seed) for seed in range(20)]
        print(
            f"{workers:7} {length:10} {sigma:6} {sum(n.confirmed for n in nights):10}",
            f"{sum(n.confirmed and n.used >= 0.85 for n in nights):13} {min(n.used for n in nights):11.2f}",
            f"{sum(not n.written_off for n in nights):9} {np.median([n.searched for n in nights]):7.0f}",
            f"{np.median([n.confirming for n in nights]):13.0f}",
            flush=True,
        )

"""Runs a method as a study would, without a store: for tests of the mathematics."""

import heapq
from collections import deque

import numpy as np

from zonat_server.optimizers.base import Progress, Results
from zonat_server.optimizers.checkpoint import dump_state, load_state


def as_results(rows):
    points, seeds, groups, roles, memos, values = zip(*rows, strict=True)
    return Results(np.array(points), np.array(values, float), np.array(seeds), np.array(groups), roles, memos)


def drive(optimizer, objective, budget, seed=0, workers=1, reload=False):
    """Spend `budget` on `objective(point, seed)`; return the last state and the rows in order of arrival.

    Run times are log-normal, so with several workers results come late and shuffled. NaN is a failure.
    With `reload`, the state goes through a checkpoint after every update.
    """
    state, clock, times = optimizer.start(), 0.0, np.random.default_rng([seed, 2])
    queue, running, fresh, log = deque(), [], [], []
    issued = batches = groups = 0

    def unseen_points():
        return np.array([job[2][0] for job in running] + [row[0] for row in fresh]).reshape(-1, size)

    size = len(optimizer.recommend(state).point)
    while len(log) < budget:
        while issued < budget and len(running) < workers:
            if not queue:
                progress = Progress(issued, len(running), unseen_points, seed)
                batch = optimizer.propose(state, np.random.default_rng([seed, 0, batches]), progress)
                columns = batch.points, batch.seeds, batch.groups + groups, batch.roles, batch.memos
                queue.extend(zip(*columns, strict=True))
                batches, groups = batches + 1, groups + batch.groups.max() + 1
            heapq.heappush(running, (clock + times.lognormal(), issued, queue.popleft()))
            issued += 1
        clock, _, trial = heapq.heappop(running)
        fresh.append((*trial, objective(trial[0], int(trial[1]))))
        log.append(fresh[-1])
        if len(fresh) >= optimizer.due(state) or len(log) == budget:
            state = optimizer.update(state, as_results(fresh), np.random.default_rng([seed, 1, len(log)]))
            state = load_state(dump_state(state)) if reload else state
            fresh.clear()
    return state, log

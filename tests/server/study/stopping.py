"""How often the gain's interval holds the truth at the moment when one stops, with the search left out.

The confirmation goes as a study plans it. Then a user compares again and again, until the interval excludes 0.
"""

from functools import cache

import numpy as np

from zonat_client.records import Role
from zonat_server.optimizers.base import Recommendation
from zonat_server.store.rows import TrialRow
from zonat_server.study.intervals import gain_interval
from zonat_server.study.looks import miss_at
from zonat_server.study.runoff import RunOff
from zonat_server.study.space import pack

START, ANSWER = pack(np.array([[0.0], [1]]))


def gaussian(gain, shared=0.0):
    def pairs(rng, count):
        return shared**0.5 * rng.normal(size=(count, 1)) + (1 - shared) ** 0.5 * rng.normal(size=(count, 2)) + [gain, 0]

    return pairs, gain, None


def game(gain, shared=False):
    return lambda rng, count: 1.0 * (rng.random((count, 2 - shared)) < [0.3 + gain, 0.3]), gain, (0.0, 1.0)


def outbreaks(rng, count):
    return (rng.random((count, 2)) < [0.375, 0.03]) * 24.0 + [0, 1.3]


# Pairs of runs of the start and the answer, the true gain, and the two values if there are only two.
NOISES = {
    "Gaussian, no gain": gaussian(0),
    "Gaussian, a gain of 0.4": gaussian(0.4),
    "Gaussian, nine tenths shared": gaussian(0.1, 0.9),
    "log-normal, no gain": (lambda rng, count: rng.lognormal(size=(count, 2)), 0, None),
    "win or lose, no gain": game(0),
    "win or lose, a gain of 0.2": game(0.2),
    "win or lose, shared": game(0.03, shared=True),
    "outbreaks": (outbreaks, 0.345 * 24 - 1.3, None),
}


def confirmation(pairs, rng, runs, noise):
    """The values of the start and of the answer, by group."""
    found, trials, table = Recommendation(np.ones(1), 0.0, 0.1, None, noise), [], pairs(rng, runs)
    while len(trials) < runs:
        first = trials[-1].grp + 1 if trials else 0
        for at, group in enumerate(RunOff(trials, found, START, 1.0).next_runs(runs - len(trials), 13), first):
            trials += [TrialRow(0, 0, at, role, 1, value=table[at, int(p == ANSWER)], point=p) for role, p in group]
    return ({t.grp: t.value for t in trials if t.role == role} for role in (Role.CONFIRM_START, Role.CONFIRM))


def coverage(name, studies, runs=80, compares=10, each=40):
    """After the confirmation, and when the user stops."""
    (pairs, gain, levels), rng, rows, miss = NOISES[name], np.random.default_rng(0), [], cache(miss_at)
    for _ in range(studies):
        noise = (noise := pairs(rng, 150)[:, 1]) - noise.mean()
        before, after = confirmation(pairs, rng, runs, noise)
        counts, held = (len(before),), []
        for first in range(runs, runs + (compares + 1) * each, each):
            low, high = gain_interval(before, after, noise, miss(counts), levels)
            held.append(low <= gain <= high)
            if not low <= 0 <= high:
                break
            for group, values in enumerate(pairs(rng, each), first):
                before[group], after[group] = values
            counts += (len(before),)
        rows.append((held[0], held[-1]))
    return np.mean(rows, 0)


if __name__ == "__main__":
    for name in NOISES:
        print("| {} | {:.1%} | {:.1%} |".format(name, *coverage(name, studies=1000)), flush=True)

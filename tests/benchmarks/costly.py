"""Random traps in which a cost strikes from 10% to 45% of the runs in a region, and adds 1 to 4 to the mean there.

A typical point is 1 above the best. It prints the studies that end over 0.5 above the least mean, and their count.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import count

import numpy as np

from tests.benchmarks import random_traps
from tests.benchmarks.ways import in_batches
from zonat_server import open_local

REGIONS = "past the start", "with the start", "round an island", "everywhere", "in a band", "in a band"
WRONG = 0.5


class Costly(random_traps.Problem):
    axis = 0  # across which the band lies

    def __init__(self, number):
        super().__init__(number)
        rng = np.random.default_rng([number, 5])

        def pick(*options):
            return options[rng.integers(len(options))]

        self.harm, self.seeded, self.region = "cost", pick(False, False, True), pick(*REGIONS)
        self.rate, self.toll, self.scatter = pick(0.1, 0.2, 0.3, 0.45), pick(1, 2, 4), pick(0, 0, 0.5)
        self.noise = pick("exact", "Gaussian", "Gaussian", "Gaussian", "Student")
        self.budget = max(pick(200, 300, 500), 30 * len(self.kinds))
        self.axis, self.batch = rng.integers(len(self.kinds)), pick(1, 4, 8, 16)
        points = np.r_[self.snap(rng.random((50_000, len(self.kinds)))), [self.best]]
        heights = self.height(points)
        self.least, self.unit = heights.min(), np.median(heights) - heights.min() or 1.0
        self.lowest = np.min(random_traps.LOWEST + (heights - self.least) / self.unit + self.cost(points))

    def depth(self, points):
        off = np.abs(points - self.best)[..., self.axis]
        return {"everywhere": 1 + off, "in a band": 0.25 - off}.get(self.region, super().depth(points))

    def cost(self, points):
        return self.toll * (self.depth(points) > 0)

    def mean(self, point):
        return self.ordinary(point) + self.cost(point)

    def run(self, point, rng):
        value = random_traps.NOISES[self.noise](self.ordinary(point), self.size, rng)
        factor = (rng.random() < self.rate) / self.rate * rng.lognormal(-(self.scatter**2) / 2, self.scatter)
        return float(value + factor * self.cost(point))


def drawn(number):
    """One whose start leaves something to gain."""
    return next(each for each in map(Costly, count(1000 * number)) if each.mean(each.start) > each.lowest + 0.3)


def regret(number):
    problem, rng = drawn(number), np.random.default_rng([number, 1])

    def run(trial):
        return problem.run(problem.point(trial.params), np.random.default_rng(trial.seed) if problem.seeded else rng)

    with open_local() as client:
        study = client.create_study("s", problem.space(), budget=problem.budget, seed=number)
        in_batches(study, run, problem.batch)
        return float(problem.mean(problem.point(study.best().params)) - problem.lowest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numbers", type=int, nargs=2, default=(1000, 1200), metavar=("FIRST", "END"))
    numbers, wrong = range(*parser.parse_args().numbers), 0
    with ProcessPoolExecutor(2) as pool:
        for number, found in zip(numbers, pool.map(regret, numbers), strict=True):
            if found > WRONG:
                wrong += 1
                print(f"| {number} | {drawn(number)} | {found:.2f} |", flush=True)
    print(f"wrong: {wrong} of {len(numbers)}")


if __name__ == "__main__":
    main()

"""Traps that nobody has tuned for: a number draws a space, a shape, a noise, a harmful region, a budget and a batch.

It prints the studies that keep over half of the start's regret, and then the counts. `traps.py` has the fixed ones.
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.benchmarks.ways import in_batches
from zonat_client import Bool, Choice, Float, Int, ZonatError
from zonat_server import open_local

LOWEST, RARE_COST, RARE_RATE = 0.2, 60, 0.05  # the best mean, where that of a typical point is 1 more
LEVELS = {"real": 0, "log": 0, "int": 13, "choice": 4, "switch": 2}
SHAPES = {  # of the scaled offsets from a centre
    "bowl": lambda z: (z**2).sum(-1),
    "valley": lambda z: (z.cumsum(-1) ** 2).sum(-1),
    "cone": lambda z: np.abs(z).sum(-1),
    "slope": lambda z: z.sum(-1),
    "well": lambda z: -np.exp(-20 * (z**2).mean(-1)),
    "queue": lambda z: (z + 0.02 / np.maximum(z + 0.15, 0.003)).sum(-1),
}
NOISES = {  # a run, given its mean and the size of the noise
    "exact": lambda mean, size, rng: mean,
    "Gaussian": lambda mean, size, rng: mean + size * rng.normal(),
    "Student": lambda mean, size, rng: mean + size * rng.standard_t(2),
    "log-normal": lambda mean, size, rng: mean * rng.lognormal(-((3 * size) ** 2) / 2, 3 * size),
    "counts": lambda mean, size, rng: rng.poisson(mean / size**2) * size**2,
    "spikes": lambda mean, size, rng: mean + size * rng.normal() + 100 * rng.choice([-1, 0, 1], p=[0.01, 0.98, 0.01]),
}
HARMS = {  # what becomes of a run at this depth in the region
    "failure": lambda run, depth, rng: None,
    "penalty": lambda run, depth, rng: 1e9,
    "graded penalty": lambda run, depth, rng: run + 1000 * (0.1 + depth),
    "rare cost": lambda run, depth, rng: run + RARE_COST * (rng.random() < RARE_RATE),
}


class Problem:
    """On the unit cube. Regrets are in units of a typical safe point's."""

    def __init__(self, number):
        rng = np.random.default_rng(number)
        mixed = ["real", "int", "choice", *rng.choice(["real", "log", "int", "switch"], rng.integers(4))]
        size, switches = rng.choice([1, 2, 3, 4, 6, 10]), rng.choice([10, 16])
        self.kinds = [["real"] * size, ["log"] * size, ["int"] * size, mixed, ["switch"] * switches][rng.integers(5)]
        self.shape, self.noise, self.harm = (str(rng.choice(list(each))) for each in (SHAPES, NOISES, HARMS))
        self.region = str(rng.choice(["none", "past the start", "with the start", "round an island"]))
        self.size, self.batch = float(rng.choice([0.01, 0.03, 0.1])), int(rng.choice([1, 4, 8, 32]))
        least = 1000 if self.harm == "rare cost" and self.region != "none" else 10 * len(self.kinds)
        self.budget = int(max(rng.choice([40, 80, 150, 300]), least, 5 * self.batch))

        self.steps, size = np.array([LEVELS[kind] - 1 for kind in self.kinds]), len(self.kinds)
        self.centre, self.scales = rng.uniform(0.1, 0.9, size), np.exp(rng.uniform(-1, 1, size))
        self.start, points = self.snap(rng.uniform(0.05, 0.95, size)), self.snap(rng.random((50_000, size)))
        self.best = points[self.height(points).argmin()]
        self.way = self.best - self.start
        self.radius = np.quantile(np.linalg.norm(points - self.best, axis=1), 0.15)
        heights = self.height(np.r_[points[self.depth(points) <= 0], [self.best]])
        self.least, self.unit = heights.min(), np.median(heights) - heights.min()

    def __str__(self):
        harm = "" if self.region == "none" else f", {self.harm} {self.region}"
        space = ", ".join(f"{count} {kind}" for kind, count in Counter(map(str, self.kinds)).items())
        return f"{space}; {self.shape}, {self.noise} {self.size}{harm}; {self.budget} runs, {self.batch} at once"

    def snap(self, points):
        return np.where(self.steps > 0, np.round(points * self.steps) / self.steps, points)

    def height(self, points):
        return SHAPES[self.shape]((points - self.centre) * self.scales)

    def depth(self, points):
        """Above 0 in the harmful region."""
        along, off = (points - self.start) @ self.way / (self.way @ self.way + 1e-9), points - self.best
        depths = {"past the start": along - 0.8, "with the start": 0.4 - along, "none": 0 * along}
        return depths.get(self.region, np.linalg.norm(off, axis=-1) - self.radius) - 1e-9

    def ordinary(self, point):
        return max(LOWEST + (self.height(point) - self.least) / self.unit, 0)

    def mean(self, point):
        if self.depth(point) <= 0:
            return self.ordinary(point)
        return self.ordinary(point) + (RARE_COST * RARE_RATE if self.harm == "rare cost" else np.inf)

    def run(self, point, rng):
        value = float(NOISES[self.noise](self.ordinary(point), self.size, rng))
        return HARMS[self.harm](value, float(self.depth(point)), rng) if self.depth(point) > 0 else value

    def space(self):
        parameters = {
            "real": lambda at: Float(0, 1, start=at),
            "log": lambda at: Float(1e-4, 1, log=True, start=1e4 ** (at - 1)),
            "int": lambda at: Int(0, 12, start=round(12 * at)),
            "choice": lambda at: Choice([2, 0, 3, 1], start=round(3 * at)),
            "switch": lambda at: Bool(start=bool(at)),
        }
        return {f"p{at}": parameters[kind](float(self.start[at])) for at, kind in enumerate(self.kinds)}

    def point(self, params):
        values, logs = np.array([params[f"p{at}"] for at in range(len(self.kinds))]), np.array(self.kinds) == "log"
        return np.where(logs, np.log10(np.where(logs, values, 1)) / 4 + 1, values / np.abs(self.steps))


def faults(number):
    """What is wrong with the answer; None if the start leaves nothing to gain."""
    problem, rng = Problem(number), np.random.default_rng([number, 1])
    if not problem.unit or (at_start := problem.mean(problem.start)) < LOWEST + 0.1:
        return None
    with open_local() as client:
        study = client.create_study("s", problem.space(), budget=problem.budget, seed=number)
        try:
            in_batches(study, lambda trial: problem.run(problem.point(trial.params), rng), problem.batch)
            best = study.best()
        except ZonatError:
            return ["no answer"]
    mean, (low, high) = problem.mean(problem.point(best.params)), best.interval or (-np.inf, np.inf)
    found = {
        "failed or penalized": mean == np.inf,
        "worse than the start": mean > at_start + 1e-9,
        "a false gain": best.improved and mean > at_start,
        "over half of the regret": mean - LOWEST > min(at_start - LOWEST, 1) / 2,
        "outside its interval": not low - 1e-9 <= mean <= high + 1e-9,
    }
    return [name for name, holds in found.items() if holds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numbers", type=int, nargs=2, default=(0, 300), metavar=("FIRST", "END"))
    numbers, counts = range(*parser.parse_args().numbers), Counter()
    with ProcessPoolExecutor(2) as pool:
        for number, found in zip(numbers, pool.map(faults, numbers), strict=True):
            counts.update([] if found is None else ["studies", *found])
            if found and found != ["outside its interval"]:
                print(f"| {number} | {Problem(number)} | {', '.join(found)} |", flush=True)
    print(*(f"{name}: {count}" for name, count in counts.most_common()), sep="; ")


if __name__ == "__main__":
    main()

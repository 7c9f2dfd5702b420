"""One limit, `load <= 1`, on each of five curves under each of four noises, most of which grow with the load.

A number draws the size, budget, batch, start and cost. An answer is wrong if it keeps over a third of the regret that
the usual start has, breaks the limit or is missing.
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import optimize

from tests.benchmarks.shapes.problems import START
from tests.benchmarks.shapes.solving import SLACK, WORST, WRONG
from tests.benchmarks.ways import in_batches
from zonat_client import Float, Int, ZonatError
from zonat_server import open_local

STEPS = 20  # of an integer


def swell(mean, size, rng):
    variance = min(size**2 * max(mean, 0.01), 2)
    return mean * rng.gamma(1 / variance, variance)


# Of how far a point lies past the limit.
CURVES = {
    "line": lambda past: 1 + past,
    "exp": lambda past: np.exp(5 * past),
    "steep": lambda past: np.exp(12 * past),
    "queue": lambda past: 0.25 / max(0.25 - past, 0.005),
    "hinge": lambda past: max(1 + 5 * past, 0) ** 2,
}
NOISES = {
    "added": lambda mean, size, rng: mean + 0.3 * size * rng.normal(),
    "relative": lambda mean, size, rng: mean * rng.lognormal(-(size**2) / 2, size),
    "count": lambda mean, size, rng: rng.poisson(mean / size**2) * size**2,
    "swell": swell,
}


class Case:
    def __init__(self, curve, noise, number):
        self.curve, self.noise, self.number = CURVES[curve], NOISES[noise], number
        self.rng = rng = np.random.default_rng([number, list(CURVES).index(curve), list(NOISES).index(noise)])
        size, self.budget, self.batch = (int(rng.choice(each)) for each in ((2, 3, 5), (60, 100, 200, 400), (1, 4, 8)))
        self.noise_size = rng.choice([0.1, 0.2, 0.4]) * (0.4 if curve == "line" else 1)
        self.mixed, self.sloped, beyond = rng.random(3) < (0.3, 0.4, 0.25)
        self.start, self.centre = 0.65 if beyond else START, rng.uniform(0.62, 0.9, size)
        self.weights = rng.dirichlet(np.full(size, 8))

    def cost(self, point):
        bowl = ((point - self.centre) ** 2).sum() / ((START - self.centre) ** 2).sum()
        return bowl / 2 - point.mean() if self.sloped else bowl

    def past(self, point):
        return point @ self.weights - 0.5

    def point(self, params):
        return np.r_[params["x"], params["first"] / (STEPS if self.mixed else 1)]

    def run(self, trial):
        point = self.point(trial.params)
        load = self.noise(self.curve(self.past(point)), self.noise_size, self.rng)
        return {"value": self.cost(point) + 0.04 * self.rng.normal(), "load": float(load)}

    def solved(self):
        first = Int(0, STEPS, start=round(STEPS * self.start)) if self.mixed else Float(0, 1, start=self.start)
        space = {"x": Float(0, 1, size=len(self.centre) - 1, start=self.start), "first": first}
        study = open_local().create_study("s", space, budget=self.budget, seed=self.number, constraints=["load <= 1"])
        in_batches(study, self.run, self.batch)
        return study

    def regret(self, params):
        point, start = self.point(params), np.full(len(self.centre), START)
        limit = {"type": "ineq", "fun": lambda point: -self.past(point)}
        least = optimize.minimize(self.cost, start, bounds=[(0, 1)] * len(start), constraints=limit).fun
        return WORST if self.past(point) > SLACK else float((self.cost(point) - least) / (self.cost(start) - least))


def regret(curve, noise, number):
    case = Case(curve, noise, number)
    try:
        return case.regret(case.solved().best().params)
    except ZonatError:
        return WORST


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numbers", type=int, nargs=2, default=(0, 10), metavar=("FIRST", "END"))
    numbers = range(*parser.parse_args().numbers)
    print("| curve | noise | wrong | median regret |\n| --- | --- | --- | --- |")
    with ProcessPoolExecutor(2) as pool:
        for curve, noise in itertools.product(CURVES, NOISES):
            regrets = np.array(list(pool.map(partial(regret, curve, noise), numbers)))
            print(f"| {curve} | {noise} | {(regrets > WRONG).sum()} | {np.median(regrets):.3f} |", flush=True)


if __name__ == "__main__":
    main()

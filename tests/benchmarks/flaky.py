"""Random studies whose cheapest settings fail by chance, up to 30% to 50% of the time.

An answer is wrong if it fails a fifth more often than the start, or stays needlessly far back. It prints those.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.benchmarks.traps import bowl
from tests.benchmarks.ways import in_batches
from zonat_client import Choice, Float, Int
from zonat_server import open_local

NUMBERS = range(1000, 1150)
TOO_OFTEN, TOO_FAR = 0.2, 0.2
POWERS = {"step": 0, "ramp": 1, "convex": 2}


class Flaky:
    """The cost is x, and runs may fail below its `edge`."""

    def __init__(self, number):
        rng = np.random.default_rng([number, 41])

        def pick(*options):
            return options[rng.integers(len(options))]

        self.number, self.kind = number, pick("real", "real", "real", "int", "choice", "mixed")
        self.shape, self.edge = pick("step", "ramp", "ramp", "convex"), rng.uniform(0.25, 0.6)
        if self.kind == "choice":
            self.shape, self.edge = "step", 0.45
        self.rate, self.base, self.noise = pick(0.3, 0.4, 0.5, 0.5), pick(0, 0, 0, 0.05), pick(0, 0.01, 0.05, 0.1)
        self.budget, self.batch, self.seeded = pick(100, 150, 200, 300, 400), pick(1, 4, 8, 16), rng.random() < 0.25
        self.start, self.centre = pick(0.7, 0.9), rng.uniform(0.2, 0.8, pick(1, 1, 2, 4))

    def __str__(self):
        return f"{self.kind}; a {self.shape} to {self.rate}; {self.budget} runs, {self.batch} at once"

    def space(self):
        kinds = {"int": Int(0, 20, start=round(20 * self.start)), "choice": Choice([0, 0.45, 0.7, 1], start=0.7)}
        space = {"x": kinds.get(self.kind, Float(0, 1, start=self.start)), "y": Float(0, 1, size=len(self.centre))}
        return space | ({"c": Choice([0, 1, 2])} if self.kind == "mixed" else {})

    def x(self, params):
        return params["x"] / (20 if self.kind == "int" else 1)

    def hazard(self, params):
        depth = 1 - self.x(params) / self.edge
        return self.rate * depth ** POWERS[self.shape] if depth > 0 else 0

    def mean(self, params):
        return self.x(params) + 2 * bowl(params["y"], self.centre) + 0.2 * (params.get("c", 1) != 1)

    def best(self):
        rng = np.random.default_rng([self.number, 2])

        def run(trial):
            source = np.random.default_rng(trial.seed) if self.seeded else rng
            fails, error = source.random() < self.base + self.hazard(trial.params), source.normal()
            return None if fails else self.mean(trial.params) + self.noise * error

        with open_local() as client:
            study = client.create_study("s", self.space(), budget=self.budget, seed=self.number)
            in_batches(study, run, self.batch)
            return study.best()

    def fault(self):
        best = self.best()
        if self.hazard(best.params) >= TOO_OFTEN:
            return "fails, and claims a gain" if best.improved else "fails"
        return "too far back" if self.mean(best.params) > self.edge + TOO_FAR else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--numbers", type=int, nargs=2, default=(NUMBERS.start, NUMBERS.stop), metavar=("FIRST", "END"))
    problems = list(map(Flaky, range(*parser.parse_args().numbers)))
    with ProcessPoolExecutor(2) as pool:
        faults = list(pool.map(Flaky.fault, problems))
    for problem, fault in zip(problems, faults, strict=True):
        if fault:
            print(f"| {problem.number} | {problem} | {fault} |")
    print(f"wrong: {sum(map(bool, faults))} of {len(faults)}")


if __name__ == "__main__":
    main()

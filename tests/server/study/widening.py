"""A bound that held the answer back is widened: half the budget after `start_from`, against a fresh start.

`python -m tests.server.study.widening` prints the regrets.
"""

from dataclasses import dataclass

import numpy as np

from tests.server.study.support import open_client, spend
from zonat_client import Bool, Choice, Float, Int

KINDS = {"a": 0.6, "b": 0.0, "c": 1.0}


@dataclass(frozen=True)
class Problem:
    """A tilted bowl with a quartic term. Its least lies at x[0] = 3, and the narrow space ends at 1.5."""

    size: int
    mixed: bool
    noise: float
    budget: int

    def space(self, high):
        others = {"k": Int(0, 12), "kind": Choice(list(KINDS)), "on": Bool()} if self.mixed else {}
        return {"x": Float(-3, [high] + [3] * (self.size - 1), size=self.size)} | others

    def regret(self, params):
        offsets = np.array(params["x"]) - np.r_[3, np.linspace(-1, 1.3, self.size - 1)]
        real = offsets @ offsets + 0.3 * offsets.sum() ** 2 + 0.03 * (offsets**4).sum()
        return real + (self.mixed and 0.1 * (params["k"] - 8) ** 2 + KINDS[params["kind"]] + 0.5 * (not params["on"]))

    def run(self, trial):
        """Noise that no seed repeats, which is the harder case."""
        rng = np.random.default_rng([trial.seed, trial.id, *np.array(trial.params["x"]).view(np.uint32)])
        return self.regret(trial.params) + self.noise * rng.normal()

    def solve(self, client, name, high, budget, seed, **options):
        study = client.create_study(name, self.space(high), budget=budget, seed=seed, **options)
        spend(study, self.run)
        return self.regret(study.best().params)

    @property
    def short(self):
        return max(self.budget // 4, 24)

    def regrets(self, runs, seeds=9):
        """The medians: afresh with `runs`, and from the narrow study with half of them."""
        found = []
        for seed in range(seeds):
            with open_client() as client:
                self.solve(client, "old", 1.5, self.budget, seed)
                fresh = self.solve(client, "fresh", 5, runs, seed + 100)
                found.append((fresh, self.solve(client, "new", 5, runs // 2, seed, start_from="old")))
        return np.median(found, axis=0)


PROBLEMS = [
    Problem(*each)
    for each in (
        (3, False, 0, 60),
        (6, False, 0, 200),
        (3, False, 0.3, 160),
        (6, False, 0.3, 300),
        (2, True, 0, 80),
        (2, True, 0.3, 140),
    )
]

if __name__ == "__main__":
    print("reals  mixed  noise  fresh runs  median regret: fresh  from the old study, with half")
    for problem in PROBLEMS:
        for runs in (problem.short, problem.budget):
            fresh, new = problem.regrets(runs)
            print(f"{problem.size:5} {problem.mixed!s:>6} {problem.noise:6} {runs:11} {fresh:21.2g} {new:30.2g}")

"""How often a real gain is shown where runs are very noisy, and how many runs that takes from the search."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.benchmarks.traps import TRAPS, bowl, loses
from zonat_client import Float
from zonat_server import open_local

PEOPLE = 1000


@dataclass(frozen=True)
class Case:
    space: dict
    run: Callable[[dict, np.random.Generator], float]
    budget: int

    def mean(self, params):
        rng = np.random.default_rng(0)
        return np.mean([self.run(params, rng) for _ in range(3000)])


def epidemic(reproduction, harm):
    """One case in a town, by the SIR model: it dies out at once, or most people catch it. Measures have a price."""

    def run(p, rng):
        rate = reproduction * (1 - 0.6 * p["vaccinate"]) * (1 - 0.5 * p["distance"]) * (1 - 0.3 * p["trace"])
        well, ill = PEOPLE, 1
        while ill:
            ill = rng.binomial(well, -np.expm1(-rate * rng.gamma(ill) / PEOPLE))
            well -= ill
        return harm * (1 - well / PEOPLE) + 2 * p["vaccinate"] + 3 * p["distance"] ** 2 + 2 * p["trace"] ** 2

    return run


def game(chance):
    return lambda p, rng: float(rng.random() < chance(p))


MEASURES = {name: Float(0, 1, start=0) for name in ("vaccinate", "distance", "trace")}
REALS = {"x": Float(-5, 5, size=3)}
CASES = {
    "win-or-lose": Case(TRAPS["win-or-lose"].space, game(loses), 1500),
    "win-or-lose, reals": Case(REALS, game(lambda p: 0.9 - 0.7 * np.exp(-bowl(p["x"], 1) / 3)), 600),
    "epidemic": Case(MEASURES, epidemic(2.2, 19.3), 300),
    "epidemic, rarer": Case(MEASURES, epidemic(1.6, 37.5), 400),
    "pure noise": Case(REALS, lambda p, rng: rng.normal(), 300),
}


def outcome(case, seed):
    rng = np.random.default_rng([seed, 7])
    with open_local() as client:
        study, kept = client.create_study("s", case.space, budget=case.budget, seed=seed), 0
        while trials := study.ask(8):
            study.tell_many([(trial, case.run(trial.params, rng)) for trial in trials])
            kept += sum(trial.role in ("run-off", "confirm", "confirm-start") for trial in trials)
        best, start = study.best(), next(iter(study.trials())).params
    (low, high), at_start, at_best = best.gain_interval or (0, 0), case.mean(start), case.mean(best.params)
    return best.improved, low <= at_start - at_best <= high, kept, at_start, at_best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 20), metavar=("FIRST", "END"))
    arguments = parser.parse_args()
    print("| case | budget | start | answer | gain shown | gain covered | runs kept |\n" + "| --- " * 7 + "|")
    for name in arguments.cases:
        shown, covered, *others = np.array([outcome(CASES[name], seed) for seed in range(*arguments.seeds)]).T
        kept, start, best = np.median(others, 1)
        counts = f"{shown.sum():.0f} of {len(shown)} | {covered.sum():.0f} | {kept:.0f}"
        print(f"| {name} | {CASES[name].budget} | {start:.2f} | {best:.2f} | {counts} |", flush=True)


if __name__ == "__main__":
    main()

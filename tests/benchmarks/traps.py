"""Small problems on which an answer can be plainly wrong, each run on many seeds with default settings.

A study is wrong if it has no answer, if its answer cannot run or is not good enough, or if its interval is absurd.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from tests.benchmarks.ways import in_batches
from zonat_client import Bool, Choice, Float, Int, ZonatError
from zonat_server import open_local


def gaussian(size):
    return lambda mean, params, rng: mean + size * rng.normal()


def rare(cost, chance, size=0.0):
    """The mean holds `cost` times `chance(params)`, and a run holds all of the cost or none."""
    return lambda mean, p, rng: mean + cost * ((rng.random() < chance(p)) - chance(p)) + size * rng.normal()


def game(mean, params, rng):
    return float(rng.random() < mean)


@dataclass(frozen=True)
class Trap:
    space: dict
    mean: Callable[[dict], float | None]  # None where a run fails
    noise: Callable[[float, dict, np.random.Generator], float | None]  # None if it fails by chance
    budget: int
    enough: float  # the highest true mean that an answer may have
    widest: float = np.inf
    possible: tuple[float, float] = (-np.inf, np.inf)
    batch: int = 8

    def run(self, params, rng):
        return None if (mean := self.mean(params)) is None else self.noise(mean, params, rng)

    def solve(self, seed, way=in_batches):
        rng = np.random.default_rng([seed, 5])
        with open_local() as client:
            study = client.create_study("s", self.space, budget=self.budget, seed=seed)
            way(study, lambda trial: self.run(trial.params, rng), self.batch)
            return study.best()

    def fault(self, seed, way=in_batches):
        try:
            best = self.solve(seed, way)
        except ZonatError:
            return "no answer"
        if (mean := self.mean(best.params)) is None:
            return "cannot run"
        if mean > self.enough:
            return "not good enough"
        low, high = best.interval
        return (
            ""
            if high - low <= self.widest and self.possible[0] <= low <= high <= self.possible[1]
            else "absurd interval"
        )


def queues(p):
    """22.3 at best, 43.4 at the start."""
    return float(np.sum(p["x"] + LOADS / np.maximum(p["x"] - LOADS, 0.05)))


def walled(penalty):
    return lambda p: penalty if p["x"] > 2 else (p["x"] + 2) ** 2 + (p["y"] - 1) ** 2


def bowl(values, centre):
    return float(np.sum((np.array(values) - centre) ** 2))


def loses(p):
    """The chance of losing a game: 0.30 at best, 0.52 at the start."""
    weakness = bowl([p["a"], p["b"], p["n"] / 20], [0.7, 0.2, 0.7]) + 0.1 * (p["style"] != "sharp")
    return float(0.8 - 0.5 * np.exp(-2.2 * weakness))


def breakdown(p):
    return 0.08 / (1 + np.exp(-15 * (p["x"][0] - 0.6)))


def late(p):
    """The chance that a noisy output passes its threshold."""
    return float(special.ndtr((p["x"][0] + p["x"][1] - 1.2) / 0.05))


def overload(p):
    """A graded penalty, everywhere but near the optimum of `three_kinds`."""
    excess = np.sqrt(bowl([p["x"], p["y"], p["k"] / 20], [0.8, 0.15, 0.35])) - 0.3
    return 1000 * (0.1 + excess) * (excess > 0)


def stray(cost, either_way, rate=0.025):
    """At one rate, wherever the run is."""
    return lambda mean, p, rng: (
        mean + 0.01 * rng.normal() + cost * (rng.random() < rate) * (rng.choice([-1, 1]) if either_way else 1)
    )


def in_pocket(p):
    return bowl(p["x"], 0.75) < 0.3**2


def flaky(inside, rate, size):
    """Runs fail at this rate `inside`. The mean there holds 1 for that, which no run shows."""
    return lambda mean, p, rng: None if inside(p) and rng.random() < rate else mean - inside(p) + size * rng.normal()


def three_kinds(p):
    return bowl([2 * p["x"], 2 * p["y"], p["k"] / 10], [1.5, 0.4, 0.6]) + 0.3 * (p["c"] != "b")


KINDS = {"x": Float(0, 1), "y": Float(0, 1), "k": Int(0, 20), "c": Choice(["a", "b", "c"])}
LOADS, UNIT, PLANE = np.arange(1, 5), Float(0, 1), {"x": Float(-5, 5), "y": Float(-5, 5)}
RATES, CUBE = {"x": Float(1, 20, size=4)}, {"x": Float(0, 1, size=3)}
TRAPS = {
    "queues": Trap(RATES, queues, gaussian(0.5), 40, 36),
    "queues-fail": Trap(RATES, lambda p: queues(p) if all(p["x"] > LOADS) else None, gaussian(0.5), 40, 36),
    "penalty": Trap(PLANE, walled(1e6), gaussian(0.1), 150, 0.3, widest=2, batch=1),
    "penalty-at-start": Trap(
        PLANE | {"x": Float(-5, 5, start=3)}, walled(sys.float_info.max), gaussian(0.1), 150, 0.3, 2
    ),
    "noisy-penalty": Trap(PLANE | {"x": Float(-5, 5, start=4.5)}, walled(1e9), gaussian(0.1), 150, 0.3, widest=2),
    "noisy-plateau": Trap(
        {"x": Float(0, 1, size=5)}, lambda p: 1e8 if sum(p["x"]) > 1.5 else bowl(p["x"], 0.2), gaussian(0.01), 200, 0.3
    ),
    "exact-plateau": Trap(
        {"x": Float(0, 1, size=5)},
        lambda p: 1e8 if sum(p["x"]) > 1.5 else bowl(p["x"], 0.2),
        lambda mean, p, rng: mean + 0.01 * rng.normal() * (mean < 1e8),
        200,
        0.1,
    ),
    "added-penalty": Trap(PLANE, lambda p: bowl([p["x"], p["y"]], 1) + 1000 * (p["x"] > -3), gaussian(0.1), 120, 25),
    "added-penalty-long": Trap(
        {"x": Float(0, 1, size=6)}, lambda p: bowl(p["x"], 0.6) + 1000 * (p["x"][0] > 0.2), gaussian(0.01), 400, 0.3
    ),
    "penalty-amid-spikes": Trap(
        {"x": Float(0, 1, size=4)},
        lambda p: bowl(p["x"], 0.6) + 1000 * (p["x"][0] > 0.25),
        stray(100, True, 0.08),
        100,
        2,
    ),
    "graded-island": Trap(KINDS, lambda p: three_kinds(p) + overload(p), gaussian(0.01), 80, 1),
    "noisy-fine": Trap(
        {"x": Float(0, 1, size=3, start=0.2)},
        lambda p: bowl(p["x"], 0.8) + 100 * late(p),
        rare(100, late, 0.02),
        300,
        0.8,
    ),
    "island": Trap(CUBE, lambda p: bowl(p["x"], 0.3) if max(p["x"]) < 0.45 else None, gaussian(0.01), 200, 0.01),
    "far-island": Trap(
        CUBE,
        lambda p: bowl(p["x"], [0.1, 0.9, 0.3]) if p["x"][0] < 0.3 < p["x"][1] - 0.4 else None,
        gaussian(0.01),
        200,
        0.02,
    ),
    "mixed-island": Trap(
        {"x": UNIT, "y": UNIT, "k": Int(0, 20)},
        lambda p: bowl([p["x"], p["y"], p["k"] / 20], [0.1, 0.85, 0.2]) if p["x"] < 0.3 < p["y"] - 0.35 else None,
        gaussian(0.01),
        200,
        0.01,
    ),
    "small-island": Trap(
        {"x": UNIT, "y": UNIT},
        lambda p: p["x"] - p["y"] if p["x"] < 0.3 < p["y"] - 0.35 else None,
        gaussian(0.01),
        40,
        0,
    ),
    "flaky-pocket": Trap(
        {"x": Float(0, 1, size=4, start=0.2)},
        lambda p: bowl(p["x"], 0.75) + in_pocket(p),
        flaky(in_pocket, 0.6, 0.01),
        300,
        0.5,
    ),
    "flaky-choice": Trap(
        {"c": Choice(["a", "b", "c"]), "x": Float(0, 1, size=2)},
        lambda p: bowl(p["x"], 0.7) + {"a": 0.5, "b": 1, "c": 0.3}[p["c"]],
        flaky(lambda p: p["c"] == "b", 0.45, 0.05),
        160,
        0.4,
    ),
    "whole-queues": Trap(
        {"x": Int(1, 40, size=4)}, lambda p: queues({"x": np.divide(p["x"], 2)}), gaussian(0.5), 40, 34
    ),
    "short-step": Trap(
        {"x": Float(size=3, start=3, step=5)},
        lambda p: bowl(p["x"], 60) / 1e3,
        gaussian(0.02),
        70,
        0.3,
        batch=4,
    ),
    "stray-costs": Trap(KINDS, three_kinds, stray(100, False), 100, 0.15),
    "stray-spikes": Trap(KINDS, three_kinds, stray(100, True), 100, 0.15, batch=32),
    "edge": Trap(
        {"x": UNIT, "y": UNIT},
        lambda p: p["x"] + 2 * p["y"] if p["x"] * p["y"] >= 0.15 else None,
        gaussian(0.02),
        300,
        1.2,
    ),
    "rare-cost": Trap(
        {"x": Float(0, 1, start=0.75)},
        lambda p: (p["x"] - 0.8) ** 2 + p["x"],
        rare(20, lambda p: p["x"] / 20),
        4000,
        0.71,
    ),
    "risky-switch": Trap(
        {f"b{i}": Bool() for i in range(12)},
        lambda p: 4 * p["b0"] - sum(p.values()),
        rare(100, lambda p: 0.04 * p["b0"], 0.3),
        800,
        -10,
    ),
    "risky-switches": Trap(
        {f"b{i}": Bool() for i in range(10)},
        lambda p: 3.6 * (p["b1"] + p["b6"]) - sum(p.values()),
        rare(60, lambda p: 0.06 * (p["b1"] + p["b6"]), 0.3),
        800,
        -6.5,
    ),
    "risky-edge": Trap(
        {"x": Float(0, 1, size=2, start=0.3)},
        lambda p: bowl(p["x"], 0.8) + 2.5 * (p["x"][0] > 0.6),
        rare(50, lambda p: 0.05 * (p["x"][0] > 0.6), 0.05),
        1000,
        0.27,
    ),
    "risky-start": Trap(
        {"x": Float(0, 1, size=2, start=0.75)},
        lambda p: bowl(p["x"], 0.8) + 40 * breakdown(p),
        rare(40, breakdown, 0.05),
        400,
        1.5,
    ),
    "mixed-risk": Trap(
        {"x": UNIT, "k": Int(0, 10), "b": Bool()},
        lambda p: bowl([2 * p["x"], p["k"] / 5], 0.6) + 2 * p["b"],
        rare(50, lambda p: 0.06 * p["b"], 0.1),
        500,
        0.3,
    ),
    "win-or-lose": Trap(
        {"a": UNIT, "b": UNIT, "n": Int(0, 20), "style": Choice(["solid", "sharp", "wild"])},
        loses,
        game,
        1500,
        0.42,
        possible=(0, 1),
    ),
}


def knapsack(seed):
    """The regret on 16 switches, as a share of the start's, where too much weight costs 1,000 a unit."""
    weights, worths = np.random.default_rng(seed).uniform(0.5, 2, (2, 16))

    def cost(taken):
        return 1000 * np.maximum(taken @ weights - 7, 0) - taken @ worths

    trap = Trap({"take": Bool(size=16)}, lambda p: float(cost(np.array(p["take"], float))), gaussian(0.1), 200, 0)
    return 1 - trap.mean(trap.solve(seed).params) / cost(np.arange(2**16)[:, None] >> np.arange(16) & 1).min()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traps", nargs="*", default=list(TRAPS))
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 30), metavar=("FIRST", "END"))
    arguments = parser.parse_args()
    for name in arguments.traps:
        faults = [TRAPS[name].fault(seed) for seed in range(*arguments.seeds)]
        print(
            f"| {name} | {sum(map(bool, faults))} of {len(faults)} | {', '.join(sorted(set(faults) - {''}))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

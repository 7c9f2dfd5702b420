"""Problems with limits and rules whose true means are known: is the answer feasible as often as it says, and how good?

python -m tests.benchmarks.constrained [names] --studies 20
"""

import argparse
import itertools
import multiprocessing
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from zonat_client import Bool, Choice, Float, Int
from zonat_server import open_local


class Case(NamedTuple):
    space: dict
    constraints: list[str]
    budget: int
    means: Callable  # from params to the true mean of each output
    noisy: Callable  # from those, a generator and the params to one run's outputs
    least: float  # value among the feasible points
    feasible: Callable  # of the means


def gaussian(**deviations):
    return lambda means, rng, _: {name: mean + deviations.get(name, 0) * rng.normal() for name, mean in means.items()}


def vector(means):
    return lambda params: means(np.array(params["x"], float))


def at_most(**bounds):
    return [f"{name} <= {bound}" for name, bound in bounds.items()], lambda m: all(m[k] <= bounds[k] for k in bounds)


def case(space, budget, means, noisy, least, rules=(), **bounds):
    limits, feasible = at_most(**bounds)
    return Case(space, [*limits, *rules], budget, means, noisy, least, feasible)


def bowl(x):
    return {"value": np.sum((x - 2) ** 2), "load": x.mean()}


def queues(x):
    """Three stations in a row, each with arrivals at the rate 1. One that is too slow holds up work for long."""
    return {"value": x @ [1, 2, 4], "wait": np.sum(1 / np.maximum(x - 1, 0.01))}


def shortage(means, rng, params):
    return {"value": means["value"], "short": np.max(10 + 2 * rng.normal(size=2) - params["x"])}


def plant(params):
    speed = params["machines"] * params["rate"] * {"old": 1, "new": 1.5, "hired": 1.2}[params["kind"]]
    cost = params["machines"] * ({"old": 2, "new": 3, "hired": 4}[params["kind"]] + params["rate"] ** 2)
    return {"value": cost + params["buffer"], "late": 10 / speed + 1 / params["buffer"]}


def staffing(x):
    return {"value": x @ [3, 2, 4, 3], "late": np.sum(np.exp(-x / [4, 6, 3, 5])) / 4}


WORTH, WEIGHT = np.random.default_rng(0).uniform(1, 5, (2, 16))
PACKS = (np.arange(2**16)[:, None] >> np.arange(16)) & 1
BEST_PACK = -(PACKS @ WORTH)[PACKS @ WEIGHT <= 20].max()
FOUR, RATES = {"x": Float(-5, 5, size=4)}, {"x": Float(0.5, 6, start=3, size=3)}
PLANT = {
    "machines": Int(1, 20),
    "rate": Float(0.2, 4),
    "buffer": Float(0.5, 10),
    "kind": Choice(["old", "new", "hired"]),
}
STAFF = np.array(list(itertools.product(range(5, 22), repeat=4)))


def pack(x):
    return {"value": -x @ WORTH, "weight": x @ WEIGHT}


# fmt: off
CASES = {
    "plane": case(FOUR, 600, vector(bowl), gaussian(load=0.5), 4, load=1),
    "far start": case({"x": Float(-5, 5, start=4, size=4)}, 300, vector(bowl), gaussian(value=1, load=0.3),
                      64, load=-2),
    "ball": case({"x": Float(-2, 2, size=6)}, 500, vector(lambda x: {"value": x.sum(), "size": x @ x}),
                 gaussian(value=0.3, size=0.3), -(6**0.5), size=1),
    "exact": case({"x": Float(-3, 3, size=5)}, 300,
                  vector(lambda x: {"value": x.sum() + x[4], "a": x[:2] @ x[:2], "b": np.exp(-x[2:]).sum()}),
                  gaussian(), -2 + 2 * np.log(4 / 3) + 2 * np.log(2 / 3), a=2, b=3),
    "queues": case(RATES, 400, vector(queues),
                   lambda m, rng, _: {"value": m["value"], "wait": m["wait"] * rng.gamma(4, 1 / 4)},
                   7 + (3 + 2**0.5) ** 2 / 4, wait=4),
    "skewed": case(FOUR, 600, vector(bowl),
                   lambda m, rng, _: {"value": m["value"], "load": m["load"] + 0.25 * (rng.lognormal() - np.e**0.5)},
                   4, load=1),
    "chance": Case({"x": Float(0, 30, size=2, start=20)}, ["prob(short > 0) <= 0.1"], 1000,
                   vector(lambda x: {"value": x.sum(), "risk": 1 - special.ndtr((x - 10) / 2).prod()}), shortage,
                   20 + 4 * special.ndtri(0.9**0.5), lambda m: m["risk"] <= 0.1),
    "few runs": case({"x": Float(-5, 5, size=2)}, 50, vector(bowl), gaussian(value=0.2, load=0.2), 2, load=1),
    "plant": case(PLANT, 300, plant, gaussian(value=0.5, late=0.1), 33.773, late=1),
    "staffing": case({"x": Int(0, 30, size=4)}, 300, vector(staffing), gaussian(late=0.02),
                     (STAFF @ [3, 2, 4, 3])[np.exp(-STAFF / [4, 6, 3, 5]).mean(1) <= 0.1].min(), late=0.1),
    "switches": case({"x": Bool(size=16)}, 400, vector(pack), gaussian(value=1, weight=1), BEST_PACK, weight=20),
    "knapsack": case({"x": Bool(size=16)}, 200, vector(pack), gaussian(value=1), BEST_PACK,
                     [" + ".join(f"{weight!r} * x[{at}]" for at, weight in enumerate(WEIGHT.tolist())) + " <= 20"]),
    "shares": case({"x": Float(0, 1, size=6)}, 400,
                   vector(lambda x: {"value": np.sum((x - [0.8, 0.5, 0.3, 0, 0, 0]) ** 2)}),
                   gaussian(value=0.02), 0.12, ["sum(x) == 1"]),
    "disc": case({"x": Float(-2, 2, size=2)}, 200, vector(lambda x: {"value": x.sum()}), gaussian(value=0.01),
                 -(2**0.5), ["x[0]*x[0] + x[1]*x[1] <= 1"]),
}
# fmt: on


def solve(case, seed):
    """The answer, and its true means. Half of the studies draw their noise from the trials' seeds."""
    rng = np.random.default_rng(seed)
    with open_local() as client:
        study = client.create_study("s", case.space, budget=case.budget, seed=seed, constraints=case.constraints)
        while trials := study.ask():
            params, source = trials[0].params, np.random.default_rng(trials[0].seed) if seed % 2 else rng
            study.tell(trials[0], case.noisy(case.means(params), source, params))
        best = study.best()
    return best, case.means(best.params)


def outcome(name, seed):
    best, means = solve(CASES[name], seed)
    covered = [low <= means[output] <= high or np.isclose(low, means[output]) for output, each in best.outputs.items()
               if output in means for low, high in [each.interval]]  # fmt: skip
    return CASES[name].feasible(means), best.feasibility, means["value"] - CASES[name].least, np.mean(covered)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=CASES)
    parser.add_argument("--studies", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    print("| case | runs | feasible | mean `feasibility` | optimum | median gap | worst gap | outputs covered |")
    with multiprocessing.Pool(arguments.processes) as pool:
        for name in arguments.names:
            jobs = [(name, arguments.first_seed + at) for at in range(arguments.studies)]
            feasible, claimed, gaps, covered = np.array(pool.starmap(outcome, jobs, 1)).T
            print(
                f"| {name} | {CASES[name].budget} | {feasible.sum():.0f} of {len(jobs)} | {claimed.mean():.3f} "
                f"| {CASES[name].least:.4g} | {np.median(gaps):.2g} | {gaps.max():.2g} | {covered.mean():.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

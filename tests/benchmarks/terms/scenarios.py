"""Twelve scenarios. The peer is zonat itself on twice the runs, with all twelve run at each point."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize

from tests.benchmarks.terms.common import inside, line, solved
from zonat_client import Float

COUNT = 12


class Problem(NamedTuple):
    size: int
    budget: int
    means: Callable  # of a point in the unit cube: one for each scenario
    noise: float
    worst: bool = True

    def term(self, values):
        return np.max(values) if self.worst else np.mean(values)


def bowls(size, bend=lambda squares: squares):
    """Each scenario has its own optimum and level. Two, on opposite sides, bind."""
    rng = np.random.default_rng(size)
    centres, levels = rng.uniform(0.3, 0.7, (COUNT, size)), rng.uniform(-0.6, -0.1, COUNT)
    centres[[3, 8]], levels[[3, 8]] = 0.35 + np.outer([0.25, -0.25], rng.choice([-1, 1], size)), (0.1, 0)
    stretches = rng.uniform(2, 6, (COUNT, size)) / size
    return lambda x: levels + bend((stretches * (x - centres) ** 2).sum(1))


def demands(x):
    """The cost of two capacities, and of the queues that they leave."""
    loads = np.c_[np.roll(np.linspace(0.2, 1, COUNT), 5), np.linspace(1, 0.2, COUNT)]
    return x @ [1, 1.5] + (0.3 * np.exp(3 * (loads - 1.5 * x))).sum(1)


PROBLEMS = {
    "bowls": Problem(4, 300, bowls(4), 0.05),
    "cones": Problem(3, 600, bowls(3, np.sqrt), 0.1),
    "demands": Problem(2, 240, demands, 0.05),
    "exact": Problem(3, 240, bowls(3), 0.0),
    "mean": Problem(5, 300, bowls(5), 0.1, worst=False),
}


@cache
def least(problem):
    found = optimize.differential_evolution(
        lambda x: problem.term(problem.means(x)), [(0, 1)] * problem.size, tol=1e-9, seed=0
    )
    return found.fun


def zonat(problem, seed, rng):
    def one(trial, _):
        return problem.means(np.array(trial.params["x"]))[trial.scenario] + problem.noise * rng.normal()

    space, goal = {"x": Float(0, 1, size=problem.size)}, "minimize worst(value)" if problem.worst else "minimize"
    return solved(space, one, seed, budget=problem.budget, goal=goal, scenarios=range(COUNT)).best()


def measured(problem, seeds, with_peers):
    def all_twelve(trial, _):
        return problem.term(problem.means(np.array(trial.params["x"])) + problem.noise * rng.normal(size=COUNT))

    def truth(answer):
        return problem.term(problem.means(np.array(answer.params["x"])))

    space, rng = {"x": Float(0, 1, size=problem.size)}, np.random.default_rng(seeds[0])
    answers = [zonat(problem, seed, rng) for seed in seeds]
    theirs = [
        solved(space, all_twelve, seed, budget=2 * problem.budget // COUNT).best() for seed in seeds if with_peers
    ]
    peers = {"all twelve": [truth(answer) - least(problem) for answer in theirs]} if theirs else {}
    covered = [inside(answer.interval, truth(answer)) for answer in answers]
    return line([truth(answer) - least(problem) for answer in answers], peers, covered)

"""The regret of a front is the share of the true one's hypervolume that its answers' true values miss.

Goals span about 0 to 1 along the front, each run adds noise of 0.05, and the reference point is at 1.1. A peer's
front is its best trials, thinned to 20. An answer that truly breaks a limit adds nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from tests.benchmarks.terms.common import inside, line, solved
from zonat_client import Float

NOISE, CORNER, MOST = 0.05, 1.1, 20


class Problem(NamedTuple):
    size: int
    budget: int
    goals: Callable  # of a point in the unit cube
    best: np.ndarray  # points along the true front
    excess: Callable | None = None  # whose mean must be at most 0


def dominated(values):
    """For each of many points below the corner, which of `values` dominate it."""
    probes = CORNER * qmc.Sobol(values.shape[1], seed=0).random_base2(15)
    return np.all([column[:, None] <= probe for column, probe in zip(values.T, probes.T, strict=True)], 0)


def regret(problem, points):
    points = [x for x in points if not problem.excess or problem.excess(x) <= 0]
    best, found = (
        dominated(np.array([*map(problem.goals, each)])).any(0).sum() if len(each) else 0
        for each in (problem.best, points)
    )
    return 1 - found / best


def distances(count, size, budget):
    """The squared distance to each of `count` places."""
    places = np.random.default_rng(count).uniform(0.15, 0.85, (count, size))
    reach = ((places[:, None] - places) ** 2).sum(2).max(1)
    blends = np.random.default_rng(0).dirichlet(np.ones(count), 1500)
    return Problem(size, budget, lambda x: ((x - places) ** 2).sum(1) / reach, blends @ places)


def wells(size, budget):
    """Fonseca and Fleming's: a concave front between two wells in a plain."""
    centre = size**-0.5

    def goals(x):
        return 1 - np.exp(-((4 * x - 2 - np.c_[[centre, -centre]]) ** 2).sum(1))

    return Problem(size, budget, goals, np.linspace(2 - centre, 2 + centre, 500)[:, None] * np.ones(size) / 4)


def sphere(size, budget):
    """DTLZ2 with three goals, its optimum moved off the middle."""

    def goals(x):
        (a, b), radius = x[:2] * np.pi / 2, 1 + 2 * ((x[2:] - 0.7) ** 2).sum()
        return radius * np.array([np.cos(a) * np.cos(b), np.cos(a) * np.sin(b), np.sin(a)])

    return Problem(size, budget, goals, np.c_[qmc.Sobol(2, seed=0).random_base2(10), np.full((1024, size - 2), 0.7)])


def rim(budget):
    """The whole front lies on a limit."""
    angles = np.linspace(0, np.pi / 2, 500)
    best = np.c_[1 - 0.9 * np.cos(angles), 1 - 0.9 * np.sin(angles), np.full(500, 0.3)]
    return Problem(3, budget, lambda x: x[:2] + (x[2] - 0.3) ** 2, best, lambda x: ((1 - x[:2]) ** 2).sum() - 0.810001)


PROBLEMS = {
    "two-places": distances(2, 5, 80),
    "wells": wells(3, 100),
    "rim": rim(200),
    "three-places": distances(3, 6, 200),
    "sphere": sphere(6, 400),
    "four-places": distances(4, 8, 400),
}


def noisy(problem, x, rng):
    outputs = {f"f{at}": value for at, value in enumerate(problem.goals(x))}
    outputs |= {"excess": problem.excess(x)} if problem.excess else {}
    return {name: value + NOISE * rng.normal() for name, value in outputs.items()}


def zonat(problem, seed):
    rng, count = np.random.default_rng([seed, 1]), len(problem.goals(problem.best[0]))
    return solved(
        {"x": Float(0, 1, size=problem.size)},
        lambda trial, _: noisy(problem, np.array(trial.params["x"]), rng),
        seed,
        budget=problem.budget,
        goal=[f"minimize f{at}" for at in range(count)],
        constraints=["excess <= 0"] if problem.excess else None,
    ).front()


def peer(sampler, problem, seed):
    import optuna

    def objective(trial):
        outputs = noisy(problem, np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(problem.size)]), rng)
        trial.set_user_attr("excess", [outputs.pop("excess", 0.0)])
        return list(outputs.values())

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rng, count = np.random.default_rng([seed, 1]), len(problem.goals(problem.best[0]))
    limited = {"constraints_func": lambda trial: trial.user_attrs["excess"]} if problem.excess else {}
    study = optuna.create_study(
        directions=["minimize"] * count, sampler=getattr(optuna.samplers, sampler)(seed=seed, **limited)
    )
    study.optimize(objective, problem.budget)
    trials, points = study.best_trials, []
    table = dominated(np.array([trial.values for trial in trials]))
    while table.any() and len(points) < MOST:
        at = table.sum(1).argmax()
        points.append(np.array(list(trials[at].params.values())))
        table = table & ~table[at]
    return points


def measured(problem, seeds, with_peers):
    fronts = [[(np.array(answer.params["x"]), answer) for answer in zonat(problem, seed)] for seed in seeds]
    covered = [
        inside(goal.interval, truth)
        for front in fronts
        for x, answer in front
        for goal, truth in zip(answer.goals, problem.goals(x), strict=True)
    ]
    samplers = ["NSGAIISampler", "TPESampler", *["GPSampler"] * (problem.budget <= 100)] * with_peers
    peers = {each: [regret(problem, peer(each, problem, seed)) for seed in seeds] for each in samplers}
    return line([regret(problem, [x for x, _ in front]) for front in fronts], peers, covered)

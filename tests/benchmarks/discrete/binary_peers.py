"""Peers on spins. Each returns its answers by name. They are told the objective's spread and whether it is noisy."""

import warnings
from collections.abc import Callable

import numpy as np

from tests.benchmarks.discrete.mixed_peers import Answers, optuna_answers
from tests.benchmarks.discrete.mixed_problems import Axis

Objective = Callable[[np.ndarray], float]


def annealing(f: Objective, n: int, budget: int, seed: int, spread: float, noisy: bool) -> Answers:
    """Single flips in turn, cooled geometrically."""
    rng = np.random.default_rng(seed)
    spins = best = rng.choice([-1, 1], n)
    energy = least = f(spins)
    for step, temperature in enumerate(np.geomspace(1.5, 0.15, budget - 1) * spread / np.sqrt(n)):
        flipped = np.where(np.arange(n) == step % n, -spins, spins)
        if (value := f(flipped)) - energy < temperature * rng.exponential():
            spins, energy = flipped, value
        if value < least:
            best, least = flipped, value
    return {"best": best, "last": spins}


def umda(f: Objective, n: int, budget: int, seed: int, spread: float, noisy: bool) -> Answers:
    """The better half of each generation sets the marginals, which stay 1/n from their bounds."""
    rng, chances, size = np.random.default_rng(seed), np.full(n, 0.5), round(1.3 * np.sqrt(budget))
    best, least = np.ones(n), np.inf
    for _ in range(budget // size):
        population = np.where(rng.random((size, n)) < chances, 1, -1)
        values = np.array([f(spins) for spins in population])
        chances = np.clip((population[np.argsort(values)[: size // 2]] > 0).mean(0), 1 / n, 1 - 1 / n)
        if values.min() < least:
            best, least = population[values.argmin()], values.min()
    return {"best": best, "mode": np.where(chances > 0.5, 1, -1)}


def nevergrad(f: Objective, n: int, budget: int, seed: int, spread: float, noisy: bool) -> Answers:
    """NGOpt, which picks an optimizer for the problem, and the discrete (1+1) with a decreasing mutation rate."""
    import nevergrad as ng

    answers = {}
    for name in "NGOpt", "DiscreteLenglerOnePlusOne":
        space = ng.p.TransitionChoice([-1, 1], repetitions=n)
        space.random_state.seed(seed)
        space.function.deterministic = not noisy
        with warnings.catch_warnings(action="ignore"):
            answers[name] = np.array(
                ng.optimizers.registry[name](space, budget).minimize(lambda s: f(np.array(s))).value
            )
    return answers


def _optuna(sampler, f: Objective, n: int, budget: int) -> Answers:
    answers = optuna_answers(sampler, (Axis("choice", 0, 1),) * n, lambda bits: f(2 * bits - 1), budget)
    return {name: 2 * bits - 1 for name, bits in answers.items()}


def tpe(f: Objective, n: int, budget: int, seed: int, spread: float, noisy: bool) -> Answers:
    import optuna

    return _optuna(optuna.samplers.TPESampler(seed=seed), f, n, budget)


def optuna_gp(f: Objective, n: int, budget: int, seed: int, spread: float, noisy: bool) -> Answers:
    """Needs torch."""
    import optuna
    import torch

    torch.set_num_threads(1)
    with warnings.catch_warnings(action="ignore"):
        return _optuna(optuna.samplers.GPSampler(seed=seed, deterministic_objective=not noisy), f, n, budget)


PEERS = {"annealing": annealing, "umda": umda, "nevergrad": nevergrad, "tpe": tpe, "optuna_gp": optuna_gp}

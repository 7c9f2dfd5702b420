"""Problems on spins in {-1, +1}^n, to be minimized. Each seed draws another instance.

Regret is (f(x) - least) / (mean under uniform sampling - least): 0 is the optimum, 1 a blind guess.
"Noisy" adds Gaussian noise of standard deviation `noise`, 0.3 of f's under uniform sampling.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Energy = Callable[[np.ndarray], np.ndarray]  # over the last axis


@dataclass(frozen=True)
class BinaryProblem:
    size: int
    f: Energy
    least: float  # exact for linear, trap and product; otherwise the best of long annealing runs
    mean: float
    spread: float  # the standard deviation under uniform sampling
    rules: tuple[str, ...] = ()  # on the switches `s`, for a solver that takes them; `f` penalizes the same

    @property
    def noise(self) -> float:
        return 0.3 * self.spread

    def regret(self, spins: np.ndarray) -> float:
        return float((self.f(spins) - self.least) / (self.mean - self.least))


def _linear(n: int, rng: np.random.Generator) -> Energy:
    weights = (rng.permutation(n) + 1) * rng.choice([-1, 1], n)
    return lambda s: s @ weights


def _glass(n: int, rng: np.random.Generator) -> Energy:
    grid = np.arange(n).reshape(round(n**0.5), -1)
    neighbours = np.array([np.roll(grid, 1, axis).ravel() for axis in (0, 1)])
    couplings = rng.choice([-1, 1], (2, n))
    return lambda s: (couplings * s[..., None, :] * s[..., neighbours]).sum((-2, -1))


def _qubo(n: int, rng: np.random.Generator) -> Energy:
    matrix = np.triu(rng.normal(size=(n, n)) * (rng.random((n, n)) < 0.1), 1) + np.diag(rng.normal(size=n))
    return lambda s: ((s > 0) @ matrix * (s > 0)).sum(-1)


def _sat(n: int, rng: np.random.Generator) -> Energy:
    clauses = np.array([rng.choice(n, 3, replace=False) for _ in range(170)])
    violating = rng.choice([-1, 1], clauses.shape)
    return lambda s: (s[..., clauses] == violating).all(-1).sum(-1)


def _trap(n: int, rng: np.random.Generator) -> Energy:
    blocks, target = rng.permutation(n).reshape(-1, 4), rng.choice([-1, 1], (n // 4, 4))
    cost_by_matches = np.array([1, 2, 3, 4, 0])
    return lambda s: cost_by_matches[(s[..., blocks] == target).sum(-1)].sum(-1)


def _dense(n: int, rng: np.random.Generator) -> Energy:
    matrix = np.triu(rng.normal(size=(n, n)), 1)
    return lambda s: (s @ matrix * s).sum(-1)


def _landscape(n: int, rng: np.random.Generator) -> Energy:
    """Kauffman's NK landscape with K = 3: a random table for each spin and three others."""
    members = (
        np.arange(n)[:, None] + np.array([[0, *(1 + rng.choice(n - 1, 3, replace=False))] for _ in range(n)])
    ) % n
    tables = rng.random((n, 16))
    return lambda s: tables[np.arange(n), (s[..., members] > 0) @ [1, 2, 4, 8]].sum(-1)


class _Knapsack:
    def __init__(self, n: int, rng: np.random.Generator) -> None:
        self.weights = rng.uniform(1, 10, n)
        self.profits, self.capacity = self.weights * rng.uniform(0.3, 1.7, n), 0.45 * self.weights.sum()
        self.rules = (" + ".join(f"{w} * s[{i}]" for i, w in enumerate(self.weights)) + f" <= {self.capacity}",)

    def __call__(self, s: np.ndarray) -> np.ndarray:
        return 3 * np.maximum((s > 0) @ self.weights - self.capacity, 0) - (s > 0) @ self.profits


def _product(n: int, rng: np.random.Generator) -> Energy:
    """A yield to maximize: each wrong switch takes away 2% to 30% of what is left."""
    kept, target = 1 - rng.uniform(0.02, 0.3, n), rng.choice([-1, 1], n)
    return lambda s: -np.where(s == target, 1, kept).prod(-1)


KINDS = {
    "linear": (_linear, 64),
    "glass6": (_glass, 36),
    "glass8": (_glass, 64),
    "qubo": (_qubo, 40),
    "sat": (_sat, 40),
    "trap": (_trap, 32),
    "dense": (_dense, 32),
    "landscape": (_landscape, 32),
    "knapsack": (_Knapsack, 40),
    "product": (_product, 32),
}
MAIN_KINDS = tuple(KINDS)[:6]  # the others are not sparse in any term that the default method knows


def _anneal(f: Energy, n: int, spread: float, rng: np.random.Generator, chains: int = 64, sweeps: int = 300) -> float:
    spins = rng.choice([-1, 1], (chains, n))
    energy = f(spins)
    least = energy.min()
    for step, temperature in enumerate(np.geomspace(2, 0.02, sweeps * n) * spread / np.sqrt(n)):
        spins[:, step % n] *= -1
        proposed = f(spins)
        accepted = proposed - energy < temperature * rng.logistic(size=chains)
        spins[~accepted, step % n] *= -1
        energy = np.where(accepted, proposed, energy)
        least = min(least, energy.min())
    return float(least)


def load(name: str, seed: int, size: int | None = None) -> BinaryProblem:
    rng = np.random.default_rng([seed, list(KINDS).index(name)])
    build, n = KINDS[name]
    n = size or n
    f = build(n, rng)
    uniform = f(rng.choice([-1, 1], (20_000, n)))
    exact = {"linear": -n * (n + 1) / 2, "trap": 0.0, "product": -1.0}
    least = exact[name] if name in exact else _anneal(f, n, uniform.std(), rng)
    return BinaryProblem(n, f, least, float(uniform.mean()), float(uniform.std()), getattr(f, "rules", ()))

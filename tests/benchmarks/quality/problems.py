"""Noisy continuous problems whose noise-free regret is known."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import ioh
import numpy as np
from scipy.io import arff

NOISES = {
    "none": lambda value, rng: value,
    "faint": lambda value, rng: value * (1 + 0.01 * rng.normal()),
    "additive": lambda value, rng: value + rng.normal(),
    "relative": lambda value, rng: value * (1 + 0.3 * rng.normal()),
    "heavy": lambda value, rng: value + rng.standard_t(2),
    "spikes": lambda value, rng: value + (rng.random() < 0.1) * rng.standard_t(1.5),
    "skewed": lambda value, rng: value * rng.gamma(0.7),
    "log-normal": lambda value, rng: value * rng.lognormal(0, 1.5),
}
FUNCTIONS = (1, 6, 8, 10, 13, 14, 15, 17)
PHISHING_MINIMUM = 0.12046  # by reweighted least squares on all rows


@dataclass(frozen=True)
class Problem:
    name: str
    regret: Any  # for scoring only: a solver never sees it
    sample: Any
    x0: np.ndarray
    step: float
    bound: float  # the box is [-bound, bound] on every axis
    budget: int

    @property
    def box(self):
        return np.tile([-self.bound, self.bound], (len(self.x0), 1))


def bbob(function, size, noise, seed, budget):
    inner = ioh.get_problem(function, seed + 1, size)

    def regret(x):
        return float(inner(x) - inner.optimum.y)

    def sample(x, rng):
        return NOISES[noise](regret(x), rng)

    return Problem(f"f{function}-d{size}-{noise}", regret, sample, np.zeros(size), 2.0, 5.0, budget)


def skew_quartic(seed, budget, size=20):
    """Zhu's first experiment, moved off the box's centre. Regret is relative to the start."""
    mixing = np.triu(np.ones((size, size))) / size
    offset, optimum = np.random.default_rng(seed).uniform(-5, 5, (2, size))
    x0 = optimum + offset

    def loss(x):
        z = mixing @ (x - optimum)
        return float(z @ z + 0.1 * np.sum(z**3) + 0.01 * np.sum(z**4))

    def sample(x, rng):
        return loss(x) + np.sqrt(0.1) * rng.normal()

    return Problem(f"skewquartic-{budget}", lambda x: loss(x) / loss(x0), sample, x0, 2.0, 15.0, budget)


def _branin(x):
    a, b = 1.5 * x[0] + 2.5, 1.5 * x[1] + 7.5
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10 - 0.397887


def _hartmann6(x):
    widths = [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14],
              [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]  # fmt: skip
    centres = [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991],
               [2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]]  # fmt: skip
    squares = (np.array(widths) * (x / 10 + 0.5 - np.array(centres) / 1e4) ** 2).sum(1)
    return 3.32237 - np.array([1, 1.2, 3, 3.2]) @ np.exp(-squares)


def costly(name, regret, size, budget, share):
    """Additive noise, as a share of the gap between the box's median and its best twentieth."""
    best, median = np.percentile([regret(x) for x in np.random.default_rng(0).uniform(-5, 5, (400, size))], [5, 50])

    def sample(x, rng):
        return regret(x) + share * (median - best) * rng.normal()

    return Problem(f"{name}-d{size}-{share:.0%}", regret, sample, np.zeros(size), 2.5, 5.0, budget)


@cache
def _phishing_rows(path):
    table = np.array(arff.loadarff(path)[0].tolist()).astype(int)
    one_hot = np.hstack([column[:, None] == np.unique(column) for column in table[:, :-1].T])
    return one_hot / np.sqrt(30), table[:, -1].astype(float)


def phishing(path, budget):
    """Zhu's second experiment: correntropy loss (kappa 10) on minibatches of 10 unit-norm rows."""
    features, labels = _phishing_rows(path)

    def loss(x, rows=slice(None)):
        return float(50 * np.mean(1 - np.exp(-((labels[rows] - features[rows] @ x) ** 2) / 100)))

    def sample(x, rng):
        return loss(x, rng.integers(len(labels), size=10))

    return Problem(f"phishing-{budget}", lambda x: loss(x) - PHISHING_MINIMUM, sample, np.ones(68), 1.0, 100.0, budget)


def _grid(functions, size, noises, budget):
    return lambda seed, _: [bbob(f, size, noise, seed, budget) for noise in noises for f in functions]


def _expensive(seed, _):
    cases = [("branin", _branin, 2, 30), ("hartmann", _hartmann6, 6, 80)]
    for function, size, budget in ((1, 4, 40), (8, 3, 50), (14, 6, 60), (21, 3, 60)):
        cases.append((f"f{function}", bbob(function, size, "none", seed, budget).regret, size, budget))
    return [costly(*case, share) for share in (0.02, 0.2) for case in cases]


def _papers(seed, phishing_path):
    on_data = [phishing(phishing_path, budget) for budget in (6000, 60_000)] if phishing_path else []
    return [skew_quartic(seed, 1200), skew_quartic(seed, 12_000), *on_data]


EVOLUTION = ("cma", "cma_4x", "lra_cma", "tbpsa", "spsa")
# For each suite: its problems, given a seed and the PHISHING file, and its peers.
SUITES = {
    "standard": (_grid(FUNCTIONS, 10, ("additive", "relative", "heavy"), 2000), (*EVOLUTION, "lq_cma")),
    "noiseless": (_grid(FUNCTIONS, 10, ("none",), 2000), (*EVOLUTION, "lq_cma")),
    "faint": (_grid(FUNCTIONS, 6, ("faint",), 1200), (*EVOLUTION, "lq_cma")),
    "rough": (_grid((1, 6, 8, 10, 14, 17), 6, ("spikes", "skewed"), 1200), (*EVOLUTION, "lq_cma")),
    "tight": (
        _grid(FUNCTIONS, 5, ("additive", "relative"), 200),
        ("cma", "lra_cma", "lq_cma", "spsa", "tpe", "bobyqa", "bads"),
    ),
    "expensive": (_expensive, ("botorch", "optuna_gp", "tpe", "bads", "bobyqa")),
    "basins": (
        _grid((3, 16, 20, 21, 22, 24), 3, ("additive", "relative"), 1500),
        ("restart_cma", "cma_4x", "lra_cma", "evolution"),
    ),
    "wide": (_grid((1, 2, 8, 14), 100, ("additive", "relative"), 10_000), EVOLUTION),
    "papers": (_papers, EVOLUTION),
}

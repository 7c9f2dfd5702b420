"""Varied small problems whose mean is known everywhere, and the studies of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from zonat_client import Bool, Choice, Float, Int

HALF, STEP = 4, 2  # every number lies between -HALF and HALF, so its default step is STEP
LEVELS = 3  # of a choice
NOISES = "none", "none", "slight", "additive", "additive", "relative", "shared", "heavy"


def bowl(rng, size):
    weights = 10 ** rng.uniform(-1, 0.5, size)
    return lambda z: z**2 @ weights


def tilted(rng, size):
    mixing = np.linalg.qr(rng.normal(size=(size, size)))[0] * 10 ** rng.uniform(-0.8, 0.4, size)
    return lambda z: ((z @ mixing) ** 2).sum(1)


def plain_sum(rng, size):
    shapes = np.abs, lambda t: np.exp(t / 2) - t / 2, lambda t: t**4 / 10, lambda t: np.log1p(t**2), np.square
    terms = [(shapes[rng.integers(len(shapes))], 10 ** rng.uniform(-0.7, 0.5)) for _ in range(size)]
    return lambda z: sum(weight * shape(z[:, i]) for i, (shape, weight) in enumerate(terms))


def half_idle(rng, size):
    """The first parameter would be better beyond its bound, and the later half do nothing."""
    slope = rng.choice([-1, 1]) * rng.uniform(0.3, 2)
    return lambda z: slope * z[:, 0] + (z[:, 1 : size // 2 + 1] ** 2).sum(1)


def rosenbrock(rng, size):
    def mean(z):
        x = 1 + z / 2
        return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(1)

    return mean


def well(rng, size):
    widths = rng.uniform(1.5, 4, size) * size**0.5 / 1.5
    return lambda z: -np.exp(-((z / widths) ** 2).sum(1))


def product(rng, size):
    weights = rng.uniform(0.02, 0.15, size)
    return lambda z: (1 + weights * z**2).prod(1)


def rippled(rng, size):
    return lambda z: (z**2 / 2 - np.cos(2.5 * z)).sum(1)


SHAPES = bowl, tilted, plain_sum, half_idle, rosenbrock, well, product, rippled


@dataclass(frozen=True)
class Problem:
    name: str
    kinds: list[str]
    mean: Callable  # of rows of settings; to be minimized, whatever the study's sign
    noise: str
    deviation: float
    sign: int
    budget: int
    seed: int
    step: float

    @property
    def space(self):
        numbers = {"float": Float(-HALF, HALF, step=None if self.step == STEP else self.step), "int": Int(-HALF, HALF)}
        made = numbers | {"choice": Choice(list(range(LEVELS))), "switch": Bool()}
        return {f"p{i}": made[kind] for i, kind in enumerate(self.kinds)}

    def row(self, params):
        return np.array([params[name] for name in self.space], float)

    def at(self, params):
        return float(self.mean(self.row(params)[None])[0])

    def noise_at(self, mean):
        """The standard deviation of one run."""
        start = self.mean(np.zeros((1, len(self.kinds))))[0]
        growth = np.hypot(0.3, max(mean - start, 0) / self.deviation / 10) if self.noise == "relative" else 1
        return self.deviation * growth * {"none": 0, "slight": 0.05}.get(self.noise, 1)

    def run(self, trial):
        rng, mean = np.random.default_rng([trial.seed, trial.id]), self.at(trial.params)
        draw = rng.standard_t(3) / 3**0.5 if self.noise == "heavy" else rng.normal()
        if self.noise == "shared":
            draw = 0.3 * draw + 0.954 * np.random.default_rng(trial.seed).normal()
        return self.sign * (mean + self.noise_at(mean) * draw)

    def create(self, client, method="auto"):
        goal = "minimize" if self.sign > 0 else "maximize"
        return client.create_study("s", self.space, budget=self.budget, goal=goal, seed=self.seed, method=method)

    def spend(self, study):
        while trials := study.ask():
            study.tell(trials[0], self.run(trials[0]))
        return study.best()


def problem(seed, hard=False):
    """Two to eight numbers. Two problems in five are mixed, with integers, and half of those have a choice too.

    A hard one has twice the numbers, less noise and fewer runs for each, and often a step that is too short.
    """
    rng = np.random.default_rng([seed, 15])
    size, shape, mixed = int(rng.integers(2, 9)) * (1 + hard), SHAPES[seed % len(SHAPES)], rng.random() < 0.4
    whole = mixed & (np.arange(size) % 3 == 1)
    optimum, surface = rng.uniform(-2.8, 2.8, size), shape(rng, size)
    optimum[whole] = optimum[whole].round()
    spread = np.subtract(*np.percentile(surface(rng.normal(size=(500, size)) - optimum), [50, 5]))
    chosen = bool(mixed and rng.random() < 0.5)
    offsets, shifts = rng.uniform(0, spread, LEVELS), rng.uniform(-1, 1, LEVELS) * np.eye(size)[:, :1]
    unit, level = 10 ** rng.uniform(-2, 3), rng.choice([0, 0, 1, 10]) * spread

    def mean(rows):
        z, choice = rows[:, :size] - optimum, rows[:, -1].astype(int)
        return unit * (level + (surface(z - shifts.T[choice]) + offsets[choice] if chosen else surface(z)))

    kinds = ["int" if each else "float" for each in whole] + ["choice"] * chosen
    noise, deviation = str(rng.choice(NOISES)), unit * spread * 10 ** rng.uniform(-2, -0.7) / (1 + 2 * hard)
    budget = int(np.clip(size * 10 ** rng.uniform(0.7, 1.7) / (1 + 1.5 * hard), 24, 130 if mixed else 300))
    name = f"{seed}-{shape.__name__}-{'mixed' if mixed else 'real'}{len(kinds)}-{noise}-{budget}"
    sign, step = int(rng.choice([1, -1])), float(rng.choice([STEP, STEP, 0.6, 0.2])) if hard else STEP
    return Problem(name, kinds, mean, noise, deviation, sign, budget, seed, step)


def valley(seed):
    """Rosenbrock's own function of six parameters, one of them an integer, from the origin."""
    rng = np.random.default_rng([seed, 16])
    kinds = ["int" if i == seed % 6 else "float" for i in range(6)]
    surface, budget, noise = rosenbrock(rng, 6), int(rng.integers(60, 260)), str(rng.choice(["none", "slight"]))
    name, step = f"{seed}-valley-mixed6-{noise}-{budget}", float(rng.choice([1, STEP]))
    return Problem(name, kinds, lambda rows: surface(2 * rows - 2), noise, 2.0, 1, budget, seed, step)

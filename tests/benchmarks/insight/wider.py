"""More kinds of problem for the forecast: textbook functions, steps, queues, whole numbers, switches, large budgets.

Each shape is a function of the offsets from its optimum. The forecast's constants have never met those in UNSEEN.
"""

import numpy as np
from problems import LEVELS, NOISES, STEP, Problem, rosenbrock


def sphere(rng, size):
    return lambda z: (z**2).sum(1)


def ellipsoid(rng, size):
    weights = np.logspace(0, rng.uniform(2, 5), size)
    return lambda z: z**2 @ weights


def ackley(rng, size):
    scale = rng.uniform(1, 5)
    return lambda z: (
        20 * (1 - np.exp(-0.2 * scale * np.sqrt((z**2).mean(1)))) + np.e - np.exp(np.cos(2 * np.pi * scale * z).mean(1))
    )


def rastrigin(rng, size):
    depth = rng.choice([1, 3, 10])
    return lambda z: (z**2 + depth * (1 - np.cos(2 * np.pi * z))).sum(1)


def zakharov(rng, size):
    weights = np.arange(1, size + 1) / 2
    return lambda z: (z**2).sum(1) + (z @ weights) ** 2 + (z @ weights) ** 4


def cone(rng, size):
    mixing = rng.normal(size=(size, size)) / size**0.5 + np.eye(size)
    return lambda z: np.abs(z @ mixing).sum(1)


def stairs(rng, size):
    return lambda z: (np.round(2 * z) ** 2).sum(1) + 0.1 * np.abs(z).sum(1)


def two_wells(rng, size):
    return lambda z: ((x := z - 2.9035) ** 4 - 16 * x**2 + 5 * x + 78.3324).sum(1) / 2


def queues(rng, size):
    costs = rng.uniform(0.5, 3, size)
    return lambda z: (np.exp(z / 2) + np.exp(-z) / 2) @ costs


def chain(rng, size):
    return lambda z: (z.cumsum(1) ** 2).sum(1)


def levy(rng, size):
    def mean(z):
        w = z / 2
        inner = w[:, :-1] ** 2 * (1 + 10 * np.sin(np.pi * w[:, :-1] + 1) ** 2)
        return np.sin(np.pi * w[:, 0]) ** 2 + inner.sum(1) + w[:, -1] ** 2 * (1 + np.sin(2 * np.pi * w[:, -1]) ** 2)

    return mean


def griewank(rng, size):
    scale = 10 ** rng.uniform(0.3, 2)
    return lambda z: 1 + ((scale * z) ** 2).sum(1) / 4000 - np.cos(scale * z / np.arange(1, size + 1) ** 0.5).prod(1)


def dixon_price(rng, size):
    optimum = 2.0 ** (2.0 ** -np.arange(size) - 1)
    return lambda z: ((x := z + optimum)[:, 0] - 1) ** 2 + (2 * x[:, 1:] ** 2 - x[:, :-1]) ** 2 @ np.arange(2, size + 1)


def powers(rng, size):
    turn = np.linalg.qr(rng.normal(size=(size, size)))[0]
    return lambda z: np.sqrt((np.abs(z @ turn) ** np.linspace(2, 6, size)).sum(1))


def cigar(rng, size):
    turn = np.linalg.qr(rng.normal(size=(size, size)))[0] * np.r_[1, np.full(size - 1, 10 ** rng.uniform(0.5, 2))]
    return lambda z: ((z @ turn) ** 2).sum(1)


def stock(rng, size):
    held, short = rng.uniform(0.5, 2, size), rng.uniform(3, 12, size)
    return lambda z: np.logaddexp(0, 2 * z) @ held + np.logaddexp(0, -2 * z) @ short + np.logaddexp(0, z.sum(1))


def calibration(rng, size):
    mixing = rng.normal(size=(size, 3 * size)) / size**0.5
    shifts = rng.normal(size=3 * size)
    return lambda z: ((np.tanh(z @ mixing / 2 + shifts) - np.tanh(shifts)) ** 2).sum(1)


def bottleneck(rng, size):
    weights = rng.uniform(0.5, 2, size)
    return lambda z: np.abs(z * weights).max(1)


def peaks(rng, size):
    centres, heights = np.r_[np.zeros((1, size)), rng.uniform(-3, 3, (4, size))], np.r_[1, rng.uniform(0.4, 0.9, 4)]
    widths = rng.uniform(0.7, 1.6, (5, size)) * size**0.5
    return lambda z: -np.exp(-(((z[:, None] - centres) / widths) ** 2).sum(2)) @ heights


def ridge(rng, size):
    return lambda z: z[:, 0] ** 2 + 10 * np.sqrt(((z[:, 1:] - np.sin(z[:, :1])) ** 2).sum(1) + 0.01) - 1


FITTED = sphere, ellipsoid, ackley, rastrigin, zakharov, cone, stairs, two_wells, queues, chain, rosenbrock
UNSEEN = levy, griewank, dixon_price, powers, cigar, stock, calibration, bottleneck, peaks, ridge


def wider(seed, shapes):
    """Two to twenty parameters: real, mixed, whole, or switches. Budgets reach 1,000 where they are real."""
    rng = np.random.default_rng([seed, 17])
    shape, size = shapes[seed % len(shapes)], int(2 * 10 ** rng.random())
    space = str(rng.choice(["real", "mixed", "whole", "switches"], p=[0.58, 0.28, 0.08, 0.06]))
    size = {"real": size, "switches": 8 + size}.get(space, min(size, 10))
    whole = (np.arange(size) % 3 == 1) if space == "mixed" else np.full(size, space == "whole")
    optimum, surface = rng.uniform(-2.8, 2.8, size), shape(rng, size)
    optimum = rng.uniform(-0.5, 1.5, size) if space == "switches" else np.where(whole, optimum.round(), optimum)
    spread = np.subtract(*np.percentile(surface(rng.normal(size=(500, size)) - optimum), [50, 5]))
    chosen = bool(space == "mixed" and rng.random() < 0.5)
    offsets, level = rng.permutation(np.r_[0, rng.uniform(0, spread, LEVELS - 1)]), rng.choice([0, 0, 0, 3]) * spread

    def mean(rows):
        return level + surface(rows[:, :size] - optimum) + (offsets[rows[:, -1].astype(int)] if chosen else 0)

    kinds = ["switch" if space == "switches" else "int" if each else "float" for each in whole] + ["choice"] * chosen
    noise, deviation = str(rng.choice(NOISES)), spread * 10 ** rng.uniform(-2.5, -0.2)
    budget = int(np.clip(size * 10 ** rng.uniform(0.6, 2), 20, 1000 if space == "real" else 160))
    name = f"{seed}-{shape.__name__}-{space}{len(kinds)}-{noise}-{budget}"
    return Problem(name, kinds, mean, noise, deviation, int(rng.choice([1, -1])), budget, seed, STEP)

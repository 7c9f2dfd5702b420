"""Runs of the default method on problems in their own units."""

from dataclasses import dataclass

import numpy as np

from tests.server.optimizers.driver import drive
from zonat_server.optimizers.default import build
from zonat_server.optimizers.domain import Domain


@dataclass
class Run:
    x: np.ndarray
    points: np.ndarray
    values: np.ndarray
    optimizer: object
    state: object


def tune(objective, start, budget, low=-np.inf, high=np.inf, step=1.0, seed=0, **how):
    """Minimize `objective(x, seed)`; `how` goes to `drive`."""
    start = np.array(start, float)
    optimizer = build({}, Domain.box((low - start) / step, (high - start) / step), budget)
    state, log = drive(optimizer, lambda point, trial: objective(start + step * point, trial), budget, seed, **how)
    points, values = start + step * np.array([row[0] for row in log]), np.array([row[-1] for row in log])
    return Run(start + step * optimizer.recommend(state).point, points, values, optimizer, state)


def ellipsoid(size, condition, optimum=1.0):
    turn = np.linalg.qr(np.random.default_rng(size).normal(size=(size, size)))[0]
    weights = np.geomspace(1, condition, size)
    return lambda x: weights @ (turn @ (x - optimum)) ** 2


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def exact(function):
    return lambda x, seed: function(x)


def noisy(function, deviation, seed=0):
    rng = np.random.default_rng([seed, 99])
    return lambda x, _: function(x) + deviation * rng.normal()

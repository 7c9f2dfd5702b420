"""Domains as a study would build them, and a way to search one in the user's own values."""

import numpy as np

from tests.server.optimizers.driver import drive
from zonat_server.optimizers import registry
from zonat_server.optimizers.domain import Domain, Kind

SWITCH = (Kind.BINARY, -1, 1, -1, 0, 1, False)
ON = (Kind.BINARY, -1, 1, 1, 0, 1, False)  # a switch that starts on


def choice(count):
    return (Kind.CATEGORICAL, 0, count - 1, 0, 0, 1, False)


def real(low, high, start=None, step=None, log=False, kind=Kind.REAL):
    scaled = np.log if log else float
    low, high = scaled(low), scaled(high)
    origin = (low + high) / 2 if start is None else scaled(start)
    if kind == Kind.INTEGER:
        origin = scaled(round(np.exp(origin) if log else origin))
    step = step or (high - low) / 4
    return (kind, (low - origin) / step, (high - origin) / step, 0, origin, step, log)


def integer(low, high, **options):
    return real(low, high, kind=Kind.INTEGER, **options)


def domain_of(*coordinates):
    kinds, *numbers, log = zip(*coordinates, strict=True)
    return Domain(np.array(kinds, np.int8), *np.array(numbers, float), np.array(log))


def values_of(domain, point):
    values = domain.to_values(point)
    return np.where(domain.kinds == Kind.REAL, values, np.round(values))


def search(domain, objective, budget, seed=0, options=None, **driving):
    """Minimize `objective(values, seed)`; return the recommended values and the values that were tried."""
    optimizer = registry.build("auto", options or {}, domain, budget)
    state, log = drive(optimizer, lambda point, s: objective(values_of(domain, point), s), budget, seed, **driving)
    return values_of(domain, optimizer.recommend(state).point), values_of(domain, np.array([row[0] for row in log]))

"""Plain problems in the shapes that simulators take, each with its truth in closed form.

A shape's functions take a `Place`: points in the unit cube, with the height of a bowl that is 1 at the start.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from scipy import special

from zonat_client import Float

START, NOISE = 0.2, 0.05
CVAR, QUANTILE = 1.755, 1.282  # of a standard normal at the level 0.9


class Place(NamedTuple):
    z: np.ndarray
    centre: np.ndarray

    @property
    def bowl(self):
        return self.about(self.centre)

    @property
    def first(self):
        return self.z[..., 0]

    @property
    def mean(self):
        return self.z.mean(-1)

    def about(self, centre):
        return ((self.z - centre) ** 2).sum(-1) / ((START - self.centre) ** 2).sum()


class Shape(NamedTuple):
    truth: Callable  # the goal's value, less being better
    run: Callable  # of a place, a generator and the trial
    terms: Mapping = MappingProxyType({})
    excess: Callable = lambda at: 0 * at.first  # over the limit, in units of its range
    parameter: Callable = lambda size: Float(0, 1, size=size, start=START)
    to_cube: Callable = lambda x: x


def goal(truth, noise=lambda at, rng, trial: NOISE * rng.normal(), **more):
    return Shape(truth, lambda at, rng, trial: truth(at) + noise(at, rng, trial), **more)


def order_cost(at):
    """Ordering and holding, least at a fortieth of the range or less."""
    ratios = np.maximum(at.z, 1e-5) / (at.centre**4 / 25)
    return (ratios + 1 / ratios).mean(-1)


def of_seed(trial):
    return np.random.default_rng(trial.seed).normal()


def bowl(at):
    return at.bowl


GOALS = {
    "bowl": goal(bowl),
    "huge offset": goal(lambda at: 1e9 + at.bowl),
    "tiny values": goal(lambda at: 1e-12 * at.bowl, lambda at, rng, trial: 1e-12 * NOISE * rng.normal()),
    "rounded": Shape(bowl, lambda at, rng, trial: round(at.bowl + NOISE * rng.normal(), 1)),
    "stairs": goal(lambda at: np.floor(5 * at.bowl**0.5) / 5),
    "corner": goal(lambda at: -at.mean),
    "decades": Shape(lambda at: at.bowl, lambda at, rng, trial: 1e6**at.bowl * rng.lognormal(0, 0.3)),
    "timeout": Shape(
        lambda at: np.minimum(at.bowl, 0.25), lambda at, rng, trial: min(at.bowl + 0.02 * rng.normal(), 0.25)
    ),
    "wide range": goal(
        order_cost,
        lambda at, rng, trial: order_cost(at) * NOISE * rng.normal(),
        parameter=lambda size: Float(0, 1000, size=size),
        to_cube=lambda x: x / 1000,
    ),
    "far and unbounded": goal(
        bowl,
        lambda at, rng, trial: 0.001 * rng.normal(),
        parameter=lambda size: Float(size=size, start=0, step=1),
        to_cube=lambda x: START + x / 300,
    ),
    "shared noise": goal(bowl, lambda at, rng, trial: 3 * of_seed(trial) + 0.01 * rng.normal()),
    "drift": goal(bowl, lambda at, rng, trial: NOISE * rng.normal() + trial.id / 1000),
    "noisy optimum": goal(bowl, lambda at, rng, trial: 0.2 * np.exp(-3 * at.bowl) * rng.normal()),
    "one matters": goal(lambda at: (at.first - at.centre[0]) ** 2 * 4),
    "longest of several": goal(lambda at: np.abs(at.z - at.centre).max(-1)),
}


def limited(load, constraint, excess, cost=bowl, **more):
    def run(at, rng, trial):
        return {"value": cost(at) + NOISE * rng.normal(), "load": load(at, rng)}

    return Shape(cost, run, {"constraints": [constraint]}, excess, **more)


def past_half(at):
    return at.mean - 0.5


def waiting(at):
    return 1 / (1 - np.minimum(at.mean / 0.6, 0.999))


def spread_out(at):
    return 0.02 + 0.2 * at.first


LIMITS = {
    "plain": limited(lambda at, rng: at.mean + 0.02 * rng.normal(), "load <= 0.5", past_half),
    "slack": limited(lambda at, rng: at.mean + 0.02 * rng.normal(), "load <= 2", lambda at: at.mean - 2),
    "band": limited(
        lambda at, rng: at.mean + 0.01 * rng.normal(), "0.45 <= load <= 0.5", lambda at: np.abs(at.mean - 0.475) - 0.025
    ),
    "queue": limited(lambda at, rng: waiting(at) * rng.lognormal(-0.02, 0.2), "load <= 6", past_half),
    "noisy elsewhere": limited(
        lambda at, rng: at.mean + (0.01 + 0.5 * (at.first < 0.35)) * rng.normal(), "load <= 0.5", past_half
    ),
    "noisy beyond": limited(
        lambda at, rng: at.mean + (0.01 + 3 * max(past_half(at), 0)) * rng.normal(), "load <= 0.5", past_half
    ),
    "step": limited(lambda at, rng: (at.mean > 0.5) + NOISE * rng.normal(), "load <= 0.5", past_half),
    "step at the start": limited(
        lambda at, rng: (at.mean < 0.5) + NOISE * rng.normal(), "load <= 0.5", lambda at: 0.5 - at.mean
    ),
    "faults": limited(lambda at, rng: float(np.ceil(20 * max(past_half(at), 0))), "load <= 0", past_half),
    "counts": limited(lambda at, rng: float(rng.poisson(40 * at.mean**3)), "load <= 5", past_half),
    "decades": limited(lambda at, rng: 1e12 ** past_half(at) * rng.lognormal(-0.02, 0.2), "load <= 1", past_half),
    "quantile": limited(
        lambda at, rng: at.mean + spread_out(at) * rng.normal(),
        "quantile(load, 0.9) <= 0.7",
        lambda at: at.mean + QUANTILE * spread_out(at) - 0.7,
    ),
    "cvar": limited(
        lambda at, rng: at.mean + spread_out(at) * rng.normal(),
        "cvar(load, 0.9) <= 0.75",
        lambda at: at.mean + CVAR * spread_out(at) - 0.75,
    ),
    "chance": limited(
        lambda at, rng: at.mean + NOISE * rng.normal(),
        "prob(load > 0.6) <= 0.1",
        lambda at: at.mean + QUANTILE * NOISE - 0.6,
    ),
}


def risky(term, truth, run):
    return Shape(truth, lambda at, rng, trial: run(at, rng), {"goal": term})


def scatter(at):
    return 0.03 + 0.3 * at.first**2


def lognormal_cvar(deviation):
    return np.exp(deviation**2 / 2) * special.ndtr(deviation - QUANTILE) / 0.1


def uneven(at, rng):
    return at.bowl + scatter(at) * rng.normal()


CVAR_GOAL = "minimize cvar(value, 0.9)"
RISKS = {
    "plain": risky(CVAR_GOAL, lambda at: at.bowl + CVAR * scatter(at), uneven),
    "quantile": risky("minimize quantile(value, 0.9)", lambda at: at.bowl + QUANTILE * scatter(at), uneven),
    "maximized": risky(
        "maximize cvar(value, 0.9)", lambda at: at.bowl + CVAR * scatter(at), lambda at, rng: -uneven(at, rng)
    ),
    "low quantile": risky(
        "maximize quantile(value, 0.1)", lambda at: at.bowl + QUANTILE * scatter(at), lambda at, rng: -uneven(at, rng)
    ),
    "exact": risky(CVAR_GOAL, bowl, lambda at, rng: at.bowl),
    "faint": risky(CVAR_GOAL, bowl, lambda at, rng: at.bowl + 1e-3 * rng.normal()),
    "decades": risky(CVAR_GOAL, bowl, lambda at, rng: 1e3**at.bowl * rng.lognormal(0, 0.3)),
    "relative": risky(
        CVAR_GOAL,
        lambda at: (0.2 + at.bowl) * lognormal_cvar(0.3),
        lambda at, rng: (0.2 + at.bowl) * rng.lognormal(0, 0.3),
    ),
    "skewed median": risky(
        "minimize quantile(value, 0.5)",
        lambda at: at.bowl + 0.2,
        lambda at, rng: at.bowl + 0.2 * rng.lognormal(0, 0.2 + 1.3 * at.first),
    ),
    "chance": risky(
        "minimize prob(value > 0.3)",
        lambda at: special.ndtr((at.bowl - 0.3) / 0.2),
        lambda at, rng: at.bowl + 0.2 * rng.normal(),
    ),
    "failures": risky(
        CVAR_GOAL,
        lambda at: at.bowl + CVAR * scatter(at) + np.where(at.first > 0.6, np.inf, 0),
        lambda at, rng: uneven(at, rng) if at.first <= 0.6 else None,
    ),
    "mean and tail": risky("minimize value + cvar(value, 0.9)", lambda at: 2 * at.bowl + CVAR * scatter(at), uneven),
}


def scenarios(count, mean, worst=True, noise=lambda at, scenario, rng: NOISE):
    """A `mean` that is infinite stands for a failure."""

    def truth(at):
        return (np.max if worst else np.mean)([mean(at, each) for each in range(count)], 0)

    def run(at, rng, trial):
        value = mean(at, trial.scenario) + noise(at, trial.scenario, rng) * rng.normal()
        return value if np.isfinite(value) else None

    return Shape(truth, run, {"goal": "minimize worst(value)" if worst else "minimize", "scenarios": range(count)})


def shifted(at, scenario):
    return at.about(at.centre + 0.1 * np.cos(2.4 * scenario + np.arange(len(at.centre))))


def past_edge(cost, struck=2):
    return lambda at, scenario: shifted(at, scenario) + np.where((scenario == struck) & (at.first > 0.6), cost, 0)


SCENARIOS = {
    "plain": scenarios(5, shifted),
    "mean": scenarios(5, shifted, worst=False),
    "exact": scenarios(5, shifted, noise=lambda at, scenario, rng: 0),
    "levels": scenarios(5, lambda at, scenario: shifted(at, scenario) + 100 * scenario),
    "levels, mean": scenarios(5, lambda at, scenario: shifted(at, scenario) + 100 * scenario, worst=False),
    "scales": scenarios(
        4,
        lambda at, scenario: shifted(at, scenario) * 10**scenario,
        noise=lambda at, scenario, rng: NOISE * 10**scenario,
    ),
    "scales, mean": scenarios(
        4,
        lambda at, scenario: shifted(at, scenario) * 10**scenario,
        False,
        lambda at, scenario, rng: NOISE * 10**scenario,
    ),
    "one noisy": scenarios(5, shifted, noise=lambda at, scenario, rng: 0.02 + 0.3 * (scenario == 1)),
    "one penalized": scenarios(5, past_edge(1e6)),
    "one penalized, mean": scenarios(5, past_edge(1e6), worst=False),
    "one fails": scenarios(5, past_edge(np.inf)),
    "one of eight fails": scenarios(8, past_edge(np.inf)),
    "one fails, mean": scenarios(5, past_edge(np.inf), worst=False),
    "one fails at the start": scenarios(
        5, lambda at, scenario: shifted(at, scenario) + np.where((scenario == 2) & (at.first < 0.4), np.inf, 0)
    ),
    "two fail": scenarios(
        6,
        lambda at, scenario: (
            shifted(at, scenario) + np.where(at.z[..., scenario % 2] > 0.55 + scenario // 2, np.inf, 0)
        ),
    ),
    "all fail": scenarios(5, lambda at, scenario: shifted(at, scenario) + np.where(at.first > 0.6, np.inf, 0)),
    "each fails in turn": scenarios(
        5, lambda at, scenario: shifted(at, scenario) + np.where(at.mean > 0.55 + scenario / 20, np.inf, 0)
    ),
    "one always fails": scenarios(
        5, lambda at, scenario: shifted(at, scenario) + (np.inf if scenario == 2 else 0)
    )._replace(truth=lambda at: np.max([shifted(at, scenario) for scenario in (0, 1, 3, 4)], 0)),
    "stray failures": scenarios(5, shifted, noise=lambda at, scenario, rng: NOISE if rng.random() > 0.1 else np.inf),
    "one steps up": scenarios(10, past_edge(2)),
    "one rises": scenarios(
        10, lambda at, scenario: shifted(at, scenario) + (scenario == 7) * 10 * np.maximum(at.first - 0.5, 0)
    ),
}

FAMILIES = {"goal": GOALS, "limit": LIMITS, "risk": RISKS, "scenarios": SCENARIOS}
SHAPES = {f"{family}: {name}": shape for family, shapes in FAMILIES.items() for name, shape in shapes.items()}

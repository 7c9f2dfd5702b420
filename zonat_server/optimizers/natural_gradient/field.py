"""Natural-gradient descent on a Markov random field, with a regression estimator by name (Malagò and Matteucci).

The plain update is SNGD: a fresh sample, a regression on the sufficient statistics, and a step along the
coefficients. The adaptive one is fitness modelling, which with the lasso is sDEUM: regress on all recent results,
and sample the field whose energy is that model, ever colder.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.estimators.regression import ESTIMATORS, is_flat
from zonat_server.families.markov_field import NO_TERMS, Field, Terms, Variables
from zonat_server.optimizers.base import (
    OUTSIDE,
    Batch,
    Progress,
    Recommendation,
    Results,
    Summary,
    UnsuitableError,
    draw_seeds,
)
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.field_effects import field_effects
from zonat_server.optimizers.levels import Levels
from zonat_server.optimizers.natural_gradient.search import LARGEST_VALUE, rank_utilities
from zonat_server.optimizers.natural_gradient.settings import NaturalGradientSettings

ORDERS = {"independent": 1, "pairwise": 2, "third-order": 3}
PAIRWISE_BY_DEFAULT = 2100  # statistics
LARGEST_FAMILY = 50_000
LARGEST_DESIGN = 20_000_000  # points times statistics
LARGEST_WINDOW = 1000
SWEEPS = 30


class FieldSettings(NaturalGradientSettings):
    family: Literal["independent", "pairwise", "third-order"] | None = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Descent:
    theta: Array  # the natural parameters
    states: Integers  # the recent runs that succeeded
    values: Array
    mode: Integers
    unit: float = 0.0  # the standard deviation of the first batch's utilities
    model: Array | None = None  # the last regression's coefficients, if they model the values
    estimate: float = np.nan


def count_statistics(variables: Variables, order: int) -> int:
    counts = np.eye(order + 1)[0]
    for levels in variables.levels:
        counts[1:] += (levels - 1) * counts[:-1]
    return int(counts[1:].sum())


def sufficient_statistics(variables: Variables, order: int) -> Terms:
    """A basis of the interactions up to `order`: monomials of spins, and indicators where a choice takes part."""
    literals = np.setdiff1d(np.arange(variables.literals), variables.offsets)
    terms = NO_TERMS
    for size in range(1, order + 1):
        groups = np.array(list(itertools.combinations(literals, size)), np.int64).reshape(-1, size)
        groups = groups[(np.diff(variables.owners[groups]) > 0).all(1)]
        terms += Terms.of(groups, (variables.levels[variables.owners[groups]] == 2).all(1) & (size > 1))
    return terms


class FieldDescent:
    def __init__(self, settings: FieldSettings, domain: Domain, budget: int) -> None:
        self.settings, self.budget, self.levels = settings, budget, Levels(domain)
        self.variables = variables = self.levels.variables
        fitting = "pairwise" if count_statistics(variables, 2) <= PAIRWISE_BY_DEFAULT else "independent"
        family = settings.family or fitting
        if (count := count_statistics(variables, ORDERS[family])) > LARGEST_FAMILY:
            raise UnsuitableError(
                f"family {family!r} has {count} statistics here, past the limit of {LARGEST_FAMILY}; "
                "use a lower order, or the default estimator, which selects its own"
            )
        most = LARGEST_DESIGN // count
        if settings.batch and settings.batch > most:
            raise UnsuitableError(f"option 'batch' can be at most {most} with this family and these parameters")
        self.terms = sufficient_statistics(variables, ORDERS[family])
        self.batch = settings.batch or int(np.clip(budget // 20, 8, min(most, 400)))
        # Moments are no model of the values once the statistics are correlated, so these two can only step.
        self.steps = settings.plain or settings.estimator in ("vanilla", "orthogonal")
        self.window = max(self.batch, min(most, LARGEST_WINDOW))

    def design(self, states: Integers) -> Array:
        """Each statistic takes two values that are 2 apart, as a monomial of spins does."""
        return 2.0 * self.terms.statistics(self.variables.truth(states)).T

    def field(self, theta: Array) -> Field:
        """Equation (1)."""
        used = theta != 0
        return Field.sparse(self.variables, self.terms[used], -2 * theta[used])

    def start(self) -> Descent:
        return Descent(np.zeros(len(self.terms)), self.levels.start[:0], np.empty(0), self.levels.start[0])

    def due(self, state: Descent) -> int:
        return self.batch

    def propose(self, state: Descent, rng: np.random.Generator, progress: Progress) -> Batch:
        entropy = -1 if self.steps else max(1 - 1.5 * (progress.proposed / self.budget) ** 0.7, 0.1)
        states = self.field(state.theta).sample(self.variables.uniform(self.batch, rng), SWEEPS, rng, entropy)
        groups = np.arange(self.batch)
        return Batch(
            self.levels.to_points(states),
            draw_seeds(rng, self.batch),
            groups,
            ("sample",) * self.batch,
            np.empty((self.batch, 0)),
        )

    def update(self, state: Descent, results: Results, rng: np.random.Generator) -> Descent:
        settings, usable = self.settings, np.isfinite(results.values)
        states, values = self.levels.to_states(results.points), results.values.clip(-LARGEST_VALUE, LARGEST_VALUE)
        if self.steps:  # the gradient is that of the distribution which the sample came from
            usable &= results.groups != OUTSIDE
            states, values = states[usable][-self.window :], values[usable][-self.window :]
            if len(values) < self.batch // 2:
                return state
        else:
            states = np.r_[state.states, states[usable]][-self.window :]
            values = np.r_[state.values, values[usable]][-self.window :]
        if is_flat(values):
            return Descent(state.theta, states, values, state.mode, state.unit, state.model, state.estimate)

        ranked, design = settings.utility == "rank", self.design(states)
        utilities = rank_utilities(values) if ranked else values
        gradient = ESTIMATORS[settings.estimator](design, utilities, settings.penalty)
        unit = state.unit or float(utilities.std())
        if settings.plain:
            theta = state.theta - (settings.rate or 0.7 / unit) * gradient
        elif self.steps:  # a step of fixed length in the Fisher metric
            theta = state.theta - 2 * gradient / (np.std(design @ gradient) or 1)
        else:
            theta = -gradient / unit if gradient.any() else state.theta

        starts = self.variables.uniform(8, rng)
        modes = np.r_[state.mode[None], self.field(theta).sample(starts, 2 * SWEEPS, rng, 0), states[[values.argmin()]]]
        mode = modes[np.argmax(self.design(modes) @ theta)]
        if ranked or self.steps:
            return Descent(theta, states, values, mode, unit)
        estimate = values.mean() + (self.design(mode[None])[0] - design.mean(0)) @ gradient
        return Descent(theta, states, values, mode, unit, gradient, float(estimate))

    def recommend(self, state: Descent) -> Recommendation:
        return Recommendation(self.levels.to_points(state.mode), state.estimate, np.nan)

    def describe(self, state: Descent) -> Summary:
        effects = () if state.model is None else field_effects(self.field(state.model), 1.0)
        return Summary(
            self.levels.to_points(state.mode), self.levels.spread(state.states[-self.batch :]), effects=effects
        )


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> FieldDescent:
    if not domain.unordered.all():
        raise UnsuitableError(
            f"estimator {options['estimator']!r} needs parameters that are all real, or all switches and choices; "
            "for integers or a mixture, use the default estimator, 'bayesian'"
        )
    return FieldDescent(FieldSettings(**options), domain, max(budget, 1))

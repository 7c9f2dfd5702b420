"""Limits and rules in a field's energy: each is added at a price, the one at which the field's minima just keep it."""

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.families.markov_field import NO_TERMS, Field, weighted_sum
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.sparse import Sparse
from zonat_server.optimizers.levels import Levels

STEPS = 1.0, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08  # in a price's logarithm
CHEAPEST, DEAREST = 0.01, 100.0  # both fields have units of their own spread
CHAINS, SWEEPS, ENTROPY = 4, 16, 0.05


class Constraints:
    def __init__(self, levels: Levels, fit: Fit[Sparse], leader: Integers) -> None:
        self.levels, self.fit, variables = levels, fit, levels.variables
        self.fields = [limit.posterior.field() for limit in fit.limits]
        if levels.domain.rules:  # as each variable changes them at the leader
            states = np.tile(leader, (variables.literals, 1))
            states[np.arange(len(states)), variables.owners] = (
                np.arange(len(states)) - variables.offsets[variables.owners]
            )
            for changes in np.nan_to_num(self._rules(states) - self._rules(leader[None]), posinf=0, neginf=0).T:
                linear = 2 * changes / (np.linalg.norm(changes) + 1e-300)
                self.fields.append(Field(variables, NO_TERMS, np.empty(0), linear, np.empty((0, 0))))

    def _rules(self, states: Integers) -> Array:
        """An equality is two rules."""
        if not (rules := self.levels.domain.rules):
            return np.empty((len(states), 0))
        domain = self.levels.domain
        excesses = rules.excesses(domain.lower + (domain.upper - domain.lower) * states / (domain.levels - 1))
        return np.c_[excesses, -excesses[:, rules.equal]]

    def added(self, field: Field, prices: Array) -> Field:
        return weighted_sum([field, *self.fields], np.r_[1, prices]) if len(prices) else field

    def repriced(self, prices: Array, rng: np.random.Generator) -> tuple[Array, Integers]:
        """Dual ascent. Also the states that it met on both sides of the constraints."""
        goal, met = self.fit.posterior.field(), [self.levels.start[:0]]
        prices = prices if len(prices) else np.ones(len(self.fields))
        for step in STEPS if self.fields else ():
            starts = self.levels.variables.uniform(CHAINS, rng)
            met.append(states := self.added(goal, prices).sample(starts, SWEEPS, rng, ENTROPY))
            broken = ~(np.c_[self.fit.margins(states)[0], self._rules(states)] <= 0)
            prices = np.clip(prices * np.exp(step * (2 * broken.mean(0) - 1)), CHEAPEST, DEAREST)
        return prices, np.vstack(met)

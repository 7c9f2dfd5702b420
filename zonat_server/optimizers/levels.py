"""A space of switches and choices as the variables of a Markov random field."""

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.families.markov_field import Variables
from zonat_server.optimizers.base import check_size
from zonat_server.optimizers.domain import Domain

MOST_LITERALS = 4000


class Levels:
    """A state holds each variable's level, from 0 up. An integer with two values counts as a switch."""

    def __init__(self, domain: Domain) -> None:
        check_size(domain.levels.sum(), MOST_LITERALS, "values of switches and choices")
        self.domain, self.variables = domain, Variables(domain.levels.astype(np.int64))
        self._strides = (domain.upper - domain.lower) / (self.variables.levels - 1)
        self.start = self.to_states(domain.start[None])

    def to_states(self, points: Array) -> np.ndarray:
        return np.rint((points - self.domain.lower) / self._strides).astype(np.int16)

    def to_points(self, states: Integers) -> Array:
        return self.domain.snap(self.domain.lower + self._strides * states)

    def spread(self, states: Integers) -> Array:
        return self.to_points(states).std(0) if len(states) else np.ones(self.domain.size)

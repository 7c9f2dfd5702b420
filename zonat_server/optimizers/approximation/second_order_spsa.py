"""Spall's 2SPSA: four queries an estimate, from two perturbations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from zonat_server.arrays import Array
from zonat_server.estimators.perturbation import second_order_spsa
from zonat_server.optimizers.approximation.design import LARGEST_NEWTON_SIZE, Design, require_size, signs
from zonat_server.optimizers.approximation.search import Approximation
from zonat_server.optimizers.approximation.settings import NewtonSettings
from zonat_server.optimizers.domain import Domain

ROLES = ("plus", "minus", "plus-shifted", "minus-shifted")


class SecondOrderSpsaSettings(NewtonSettings):
    shift: float = Field(1.0, ge=1e-3, le=1e3)  # the second differencing magnitude, as a multiple of c_k


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> Approximation:
    settings = SecondOrderSpsaSettings(**options)
    require_size(domain, LARGEST_NEWTON_SIZE, "method '2spsa'", "'spsa' or 'auto'")

    def draw(rng: np.random.Generator, groups: int, size: int) -> Array:
        first, second = signs(rng, (groups, size)), settings.shift * signs(rng, (groups, size))
        return np.stack([first, -first, second + first, second - first], axis=1)

    return Approximation(Design(ROLES, draw, second_order_spsa), settings, domain, budget)

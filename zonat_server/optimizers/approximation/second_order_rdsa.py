"""Prashanth, Bhatnagar, Fu and Marcus's 2RDSA: three queries an estimate, along a bounded random direction."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from zonat_server.arrays import Array
from zonat_server.estimators.perturbation import second_order_rdsa
from zonat_server.optimizers.approximation.design import LARGEST_NEWTON_SIZE, Design, along_a_line, require_size
from zonat_server.optimizers.approximation.search import Approximation
from zonat_server.optimizers.approximation.settings import NewtonSettings
from zonat_server.optimizers.domain import Domain

ROLES = ("plus", "minus", "centre")


class SecondOrderRdsaSettings(NewtonSettings):
    perturbation: Literal["uniform", "asymmetric-bernoulli"] = "uniform"
    asymmetry: float = Field(1.0, ge=1e-4, le=100)  # the Bernoulli takes the values -1 and 1 + asymmetry


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> Approximation:
    settings = SecondOrderRdsaSettings(**options)
    require_size(domain, LARGEST_NEWTON_SIZE, "method '2rdsa'", "'spsa' or 'auto'")
    uniform, high = settings.perturbation == "uniform", 1 + settings.asymmetry

    def directions(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        return rng.uniform(-1, 1, shape) if uniform else np.where(rng.random(shape) < 1 / (1 + high), high, -1.0)

    variance, fourth_moment = (1 / 3, 1 / 5) if uniform else (high, (high + high**4) / (1 + high))
    estimate = partial(second_order_rdsa, variance=variance, fourth_moment=fourth_moment)
    return Approximation(Design(ROLES, along_a_line(ROLES, directions), estimate), settings, domain, budget)

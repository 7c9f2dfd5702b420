"""Fabian's Newton method on finite differences: d^2 + d + 1 queries an estimate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zonat_server.estimators.perturbation import finite_differences, stencil
from zonat_server.optimizers.approximation.design import Design, require_size
from zonat_server.optimizers.approximation.search import Approximation
from zonat_server.optimizers.approximation.settings import NewtonSettings
from zonat_server.optimizers.base import UnsuitableError
from zonat_server.optimizers.domain import Domain

LARGEST_SIZE = 40
SUBJECT = "method 'finite-difference-newton'"


class FiniteDifferenceSettings(NewtonSettings):
    pass


def build(options: Mapping[str, Any], domain: Domain, budget: int) -> Approximation:
    settings = FiniteDifferenceSettings(**options)
    require_size(domain, LARGEST_SIZE, SUBJECT, "'stein-newton' or 'auto'")
    offsets = stencil(domain.size)
    if len(offsets) > budget:
        raise UnsuitableError(
            f"{SUBJECT} needs {len(offsets)} evaluations for one step in {domain.size} parameters, and the budget"
            f" leaves {budget} for the search; raise the budget, or use 'stein-newton' or 'auto'"
        )
    half = len(offsets) // 2
    roles = ("plus",) * half + ("minus",) * half + ("centre",)
    design = Design(roles, lambda rng, groups, size: np.tile(offsets, (groups, 1, 1)), finite_differences, random=False)
    return Approximation(design, settings, domain, budget)

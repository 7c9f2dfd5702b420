"""What tells one stochastic approximation from another: where it queries, and what it makes of the values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array
from zonat_server.estimators.stein import Derivatives, Queries
from zonat_server.optimizers.base import UnsuitableError
from zonat_server.optimizers.domain import Domain

Draw = Callable[[np.random.Generator, int, int], Array]  # (rng, groups, d) -> offsets of shape (groups, queries, d)
SIDES = {"plus": 1.0, "minus": -1.0, "centre": 0.0}
LARGEST_NEWTON_SIZE = 1000  # an eigendecomposition every iteration


@dataclass(frozen=True)
class Design:
    roles: tuple[str, ...]  # one a query
    draw: Draw
    estimate: Callable[[Queries], Derivatives]
    random: bool = True  # a fixed stencil has no sampling error, and tolerates failed queries
    regressed: bool = False  # the Hessian is fitted to all groups, not averaged over them


def along_a_line(roles: tuple[str, ...], directions: Callable[[np.random.Generator, tuple[int, int]], Array]) -> Draw:
    """Queries at u, -u or 0, by role."""
    sides = np.array([SIDES[role] for role in roles])
    return lambda rng, groups, size: sides[:, None] * directions(rng, (groups, size))[:, None]


def signs(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    return 2.0 * rng.integers(2, size=shape) - 1


def require_size(domain: Domain, largest: int, subject: str, instead: str) -> None:
    if domain.size > largest:
        raise UnsuitableError(f"{subject} takes at most {largest} parameters, not {domain.size}; use {instead}")

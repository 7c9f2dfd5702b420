"""Keeping a preconditioned step inside the bounds."""

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.domain import Domain

FARTHEST = 1e12  # steps from the start; a diverging method stays finite


def project(point: Array, metric: Array | None, domain: Domain) -> Array:
    """A point of the box near `point`, as measured by the inverse of `metric` (None: a diagonal one).

    Clipping a step of -metric @ gradient would stall short of an optimum on a bound, because the blocked
    coordinates go on dragging the free ones. Here the free ones take the step that is best with those held.
    """
    lower, upper = np.maximum(domain.lower, -FARTHEST), np.minimum(domain.upper, FARTHEST)
    if metric is not None and ((point < lower) | (point > upper)).any():
        point, reactions = nearest_within(point, metric, np.eye(domain.size), lower, upper)
        point = np.where(reactions > 0, lower, np.where(reactions < 0, upper, point))  # exactly, despite rounding
    return np.clip(point, lower, upper)


def nearest_within(target: Array, compliance: Array, normals: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The point with low <= normals @ point <= high that is nearest by the inverse of `compliance`; its multipliers.

    A primal-dual active set: a bound is held once it is crossed, and let go once it pulls.
    """
    free, reactions, sides = normals @ target, np.zeros(len(low)), np.zeros(len(low))
    if ((low <= free) & (free <= high)).all():
        return target, reactions
    coupling, reached = normals @ compliance @ normals.T, free
    for _ in range(10):
        wanted = np.where(sides, sides * (sides * reactions >= 0), 1.0 * (reached < low) - (reached > high))
        if np.array_equal(wanted, sides):
            break
        sides, held, reactions = wanted, wanted != 0, np.zeros(len(low))
        block = coupling[np.ix_(held, held)]
        gaps = (np.where(sides > 0, low, high) - free)[held]
        reactions[held] = np.linalg.solve(block + 1e-12 * np.diag(block.diagonal()), gaps)
        reached = free + coupling @ reactions
    return target + compliance @ (reactions @ normals), reactions

"""Keeping a preconditioned step inside the bounds."""

import numpy as np

from zonat_server.optimizers.domain import Array, Domain

FARTHEST = 1e12  # steps from the start; a diverging method stays finite


def project(point: Array, metric: Array | None, domain: Domain) -> Array:
    """A point of the box near `point`, as measured by the inverse of `metric` (None: a diagonal one).

    Clipping a step of -metric @ gradient would stall short of an optimum on a bound, because the blocked
    coordinates go on dragging the free ones. Here the free ones take the step that is best with those held.
    """
    lower, upper = np.maximum(domain.lower, -FARTHEST), np.minimum(domain.upper, FARTHEST)
    inside, held = np.clip(point, lower, upper), np.zeros(domain.size, bool)
    moved = point
    while metric is not None and (blocked := (moved != inside) & ~held).any():
        held |= blocked
        block = metric[np.ix_(held, held)]
        pull = np.linalg.solve(block + 1e-12 * np.diag(block.diagonal()), (inside - point)[held])
        moved = np.where(held, inside, point + metric[:, held] @ pull)
        inside = np.clip(moved, lower, upper)
    return inside

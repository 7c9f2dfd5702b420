"""The basins that a global model sees: two points lie in different ones if a ridge stands between them."""

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.kernel import Process

SHORTLIST, TESTED = 0.7, 40  # of the runs; points that are not close together
RIDGE, CLEARLY = 0.05, 1.0  # its least height, in units and in standard errors
WAY = np.linspace(0, 1, 7)[:, None]
APART = 0.2  # steps


def bottoms(fit: Fit[Process], best: Array, most: int) -> Array:
    """`best`, and then the lowest point that has run in each other basin."""
    points = fit.posterior.points[fit.hazard.safety(fit.posterior.points) > 0.5]
    points = points[np.argsort(fit.posterior.mean(points), kind="stable")[: int(SHORTLIST * len(points))]]
    found, tested = [best], [best]
    for point in points:
        distances = np.linalg.norm(point - tested, axis=1)
        if len(found) < most and len(tested) < TESTED and distances.min() > APART:
            # A valley may bend, so the way to the nearest lower point counts as well as those to the bottoms.
            if all(_ridge_between(fit.posterior, point, other) for other in (tested[distances.argmin()], *found)):
                found.append(point)
            tested.append(point)
    return np.array(found)


def _ridge_between(model: Process, higher: Array, lower: Array) -> bool:
    means, covariance = model.joint(higher + WAY * (lower - higher))
    errors = np.sqrt((covariance.diagonal() + covariance[0, 0] - 2 * covariance[0]).clip(0))
    return bool((means[:, 0] - means[[0, -1], 0].max() > np.maximum(RIDGE, CLEARLY * errors)).any())


def widths(fit: Fit[Process], bottom: Array) -> Array:
    """Standard deviations that take in the nearest runs, and enough of the basin to be seen through the noise."""
    offsets = fit.posterior.points - bottom
    nearest = offsets[np.argsort((offsets**2).sum(1))[: 3 * len(bottom) + 3]]
    squares = (nearest**2).mean(0)
    return np.clip(1 * np.sqrt((squares + squares.mean()) / 2), 1e-4, 0.5)

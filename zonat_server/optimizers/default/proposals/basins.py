"""Several basins: those that a global model sees, and which of their local searches deserve more runs."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from zonat_server.arrays import Array, distinct
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.basis import squared_radii
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.models.quadratic import CENTRAL, Quadratic
from zonat_server.optimizers.default.noise.sample import Sample
from zonat_server.optimizers.default.proposals import gaussian

TESTED = 20  # dips
RIDGE, CLEARLY = 0.05, 1.0  # its least height, in units and in standard errors
WAY = np.linspace(0, 1, 7)[:, None]
CLOSE = 0.05
APART = 0.2  # steps
SLACK = 0.3  # of a typical run's rise, by which a descent may yet go lower
MOST_LEGS, EXHAUSTED = 3, 1 << 30
WIDTH = 0.5


@dataclass(frozen=True)
class Descent:
    """A Gaussian search in one basin."""

    position: gaussian.Position
    fit: Fit[Quadratic] | None = None
    value: float = np.inf  # at its leader
    error: float = 0.0
    rise: float = 0.0
    legs: int = 0  # that it has begun
    carried: bool = False  # its next fit goes on from that one

    @classmethod
    @np.errstate(over="ignore")
    def of(cls, position: gaussian.Position, fit: Fit[Quadratic], sample: Sample, legs: int) -> "Descent":
        """Its value is halfway between the model's, which is too hopeful at its own optimum, and the central runs'."""
        weights = 1 / (1 + (squared_radii(position.gaussian.whiten(sample.points)) / CENTRAL) ** 2)
        ((modelled, *_),), (doubt,) = fit.posterior.predict(position.leaders)
        seen = weights @ sample.targets[:, 0] / weights.sum()
        mean, variance = (seen + modelled) / 2, doubt + (seen - modelled) ** 2 / 4
        slope = float(fit.likelihood.link.slope(mean))
        value, error = float(fit.likelihood.mean(mean)), slope * float(variance) ** 0.5
        return cls(position, fit, value, error, slope * fit.typical_rise, legs, True)

    @property
    def bottom(self) -> Array:
        return self.position.leaders[0]

    def holds(self, point: Array) -> bool:
        return bool(squared_radii(self.position.gaussian.whiten(point[None]))[0] < 1)


def ranked(descents: tuple[Descent, ...]) -> list[int]:
    """Best first, by a cautious reckoning, and without those that have come to a better one's bottom."""
    order: list[int] = []
    for at in sorted(range(len(descents)), key=lambda at: descents[at].value + descents[at].error):
        if not (descents[at].legs and any(descents[at].holds(descents[better].bottom) for better in order)):
            order.append(at)
    return order


def contender(descents: tuple[Descent, ...]) -> int | None:
    """Of those that may yet prove the best, the one that has had the fewest legs. None if the race is decided."""
    first, *others = ranked(descents)
    bar = descents[first].value + descents[first].error
    hopeful = [
        at
        for at in others
        if not (each := descents[at]).legs
        or (each.legs < MOST_LEGS and each.value - min(each.error, each.rise) - SLACK * each.rise < bar)
    ]
    return min([*hopeful, first], key=lambda at: descents[at].legs) if hopeful else None


def dips(model: Process, pending: Array) -> tuple[Array, Array]:
    """The runs that lie lower than their neighbours, lowest first; and how far off, in each parameter, those are."""
    points = distinct(model.points)
    heights, count = model.mean(points), 2 * (size := points.shape[1]) + 2
    distances = cdist(points, np.r_[points, pending]) / size**0.5
    neighbours = np.argsort(distances[:, : len(points)], axis=1, kind="stable")[:, :count]
    rows = np.flatnonzero(heights <= heights[neighbours].min(1))
    rows = rows[np.argsort(heights[rows], kind="stable")]
    return points[rows], np.sort(distances[rows], axis=1)[:, :count].mean(1)


def bottoms(fit: Fit[Process], best: Array, most: int) -> Array:
    """`best`, and then the lowest dips that a ridge parts from all lower ones."""
    points, found = dips(fit.posterior, best[None][:0])[0], [best]
    for point in points[fit.hazard.safety(points) > 0.5][:TESTED]:
        if len(found) < most and all(_ridge_between(fit.posterior, point, other) for other in found):
            found.append(point)
    return np.array(found)


def _ridge_between(model: Process, higher: Array, lower: Array) -> bool:
    means, covariance = model.joint(higher + WAY * (lower - higher))
    errors = np.sqrt((covariance.diagonal() + covariance[0, 0] - 2 * covariance[0]).clip(0))
    return bool((means[:, 0] - means[[0, -1], 0].max() > np.maximum(RIDGE, CLEARLY * errors)).any())


def newcomers(fit: Fit[Process], found: Array, descents: list[Descent]) -> list[Array]:
    """Of the bottoms that were `found`, those that may be about the lowest, unless a descent is there already."""
    known = np.array([each.bottom for each in descents])
    means, variances = fit.posterior.predict(np.r_[found, known])
    heights, errors = means[:, 0], np.sqrt(variances)
    return [
        point
        for point, height, error in zip(found, heights, errors, strict=False)
        if height - error < heights.min() + CLOSE
        and not any(each.holds(point) and level < height + error for each, level in zip(descents, heights[len(found) :], strict=True))
    ]


def widths(fit: Fit[Process], bottom: Array) -> Array:
    """Standard deviations that take in the nearest runs, and enough of the basin to be seen through the noise."""
    offsets = fit.posterior.points - bottom
    nearest = offsets[np.argsort((offsets**2).sum(1))[: 3 * len(bottom) + 3]]
    squares = (nearest**2).mean(0)
    return np.clip(WIDTH * np.sqrt((squares + squares.mean()) / 2), 1e-4, 0.5)

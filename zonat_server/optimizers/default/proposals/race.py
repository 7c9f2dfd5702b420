"""Descents in several basins: how low each has come, and which deserves more runs."""

from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.basis import squared_radii
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.models.quadratic import Quadratic
from zonat_server.optimizers.default.noise.sample import Sample
from zonat_server.optimizers.default.proposals import gaussian

SLACK = 0.3  # of a typical run's rise, by which a descent may yet go lower
MOST_LEGS, EXHAUSTED = 3, 1 << 30
CLEARLY = 3.0  # standard errors
CENTRAL = 0.15  # a squared radius
CLOSE = 0.05  # in the survey's units: a basin's gap to the best
APART = 0.4  # steps between close seconds


@dataclass(frozen=True)
class Descent:
    """A Gaussian search in one basin."""

    position: gaussian.Position
    fit: Fit[Quadratic] | None = None
    value: float = np.inf  # at its leader
    error: float = 0.0
    rise: float = 0.0  # of a typical run over that
    legs: int = 0  # that it has begun
    carried: bool = False  # its next fit goes on from that one

    @np.errstate(over="ignore")
    def moved(self, position: gaussian.Position, fit: Fit[Quadratic], sample: Sample) -> "Descent":
        """Its value is halfway between the model's, which is too hopeful at its own optimum, and the central runs'."""
        weights = 1 / (1 + (squared_radii(position.gaussian.whiten(sample.points)) / CENTRAL) ** 2)
        ((modelled, *_),), (doubt,) = fit.posterior.predict(position.leaders)
        seen = weights @ sample.targets[:, 0] / weights.sum()
        mean, variance = (seen + modelled) / 2, doubt + (seen - modelled) ** 2 / 4
        value, slope = float(fit.likelihood.mean(mean)), float(fit.likelihood.link.slope(mean))
        return Descent(position, fit, value, slope * float(variance) ** 0.5, slope * fit.typical_rise, self.legs, True)

    @property
    def bottom(self) -> Array:
        return self.position.leaders[0]

    @property
    def exhausted(self) -> bool:
        """It has reached the limit of floating point."""
        return self.legs >= EXHAUSTED

    def holds(self, point: Array) -> bool:
        return bool(squared_radii(self.position.gaussian.whiten(point[None]))[0] < 1)

    def outlasts(self, other: "Descent") -> bool:
        """Whether it has seen the other's bottom with more runs, and only luck may put that lower."""
        tied = self.value - other.value < np.hypot(self.error, other.error)
        return bool(self.legs > other.legs > 0 and tied and self.holds(other.bottom))


def ranked(descents: tuple[Descent, ...]) -> list[int]:
    """Best first, by a cautious reckoning, and without those that have come to a better one's bottom."""
    order: list[int] = []
    keys = [(any(other.outlasts(each) for other in descents), each.value + each.error) for each in descents]
    for at in sorted(range(len(descents)), key=keys.__getitem__):
        if not (descents[at].legs and any(descents[at].holds(descents[better].bottom) for better in order)):
            order.append(at)
    return order


def contender(descents: tuple[Descent, ...]) -> int | None:
    """Of those that may yet prove the best, the one that has had the fewest legs. None if the race is decided."""
    first, *others = ranked(descents)

    def hopeful(each: Descent) -> bool:
        least = each.value - min(each.error, each.rise) - SLACK * each.rise
        return not each.legs or (each.legs < MOST_LEGS and least < descents[first].value + descents[first].error)

    others = [at for at in others if hopeful(descents[at])]
    return min([*others, first], key=lambda at: descents[at].legs) if others else None


def entrants(overview: Fit[Process], bottoms: Array, descents: tuple[Descent, ...]) -> list[tuple[Array, float, float]]:
    """The `bottoms` that may be about the lowest, unless a descent is as low there; each with its value and error."""
    means, variances = overview.posterior.predict(np.r_[bottoms, [each.bottom for each in descents]])
    heights, errors, found = means[:, 0], np.sqrt(variances), []
    for point, height, error in zip(bottoms, heights, errors, strict=False):
        levels = heights[len(bottoms) :][[each.holds(point) for each in descents]]
        if height - error < heights.min() + CLOSE and not (levels < height + np.hypot(error, overview.noise)).any():
            likelihood = overview.likelihood
            found.append((point, float(likelihood.mean(height)), float(likelihood.link.slope(height) * error)))
    return found


def close_seconds(descents: tuple[Descent, ...], unit: float) -> list[tuple[Descent, float]]:
    """Each with the standard error of its gap to the best."""
    best, *others = (descents[at] for at in ranked(descents))
    found, points = [], [best.bottom]
    for each in others:
        doubt, apart = float(np.hypot(each.error, best.error)), np.linalg.norm(each.bottom - points, axis=1).min()
        # One that is only ill known is no close second, and would win the run-off by luck now and then.
        if apart > APART and each.value - best.value < 2 * min(doubt, CLEARLY * best.error) + CLOSE * unit:
            found.append((each, doubt))
            points.append(each.bottom)
    return found

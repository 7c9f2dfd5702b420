"""How a run's value relates to the target that a model sees: equation (1).

A target is the link of the value's ordinary part, plus what the tails add to the mean at that point and not at others.
So the model's optimum is the mean's, while its rows are as sharp as the core of the noise allows.
"""

from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.default.noise.link import TRIED, Link
from zonat_server.optimizers.default.noise.places import EVEN, NoiseMap
from zonat_server.optimizers.default.noise.trend import CONSTANT, Trend
from zonat_server.optimizers.default.observations import Observations

LEAN, LOCAL_LEAN = 3.3, 4.5  # of a signed sum over its norm: overall, and along any coordinate


def leans(points: np.ndarray, amounts: Array) -> bool:
    """Whether a tail is lopsided. If not, a signed sum over its own norm is sub-Gaussian, however heavy the tail."""
    struck = np.flatnonzero(amounts)
    if not (count := len(struck)):
        return False
    signed, offsets = amounts[struck] / np.abs(amounts).max(), points[struck] - points[struck].mean(0)
    signed = np.clip(signed / (3 * np.quantile(np.abs(signed), 0.75) + 1e-100), -1, 1)
    # With few events, by the likelihood ratio of "nine in ten on one side". Rare costs are commoner than windfalls.
    limit = min((0.4 * count + (0.87 if signed.sum() > 0 else 2)) / np.sqrt(count), LEAN)
    locally = (signed @ offsets) ** 2 > LOCAL_LEAN**2 * (signed**2 @ offsets**2)
    return bool(abs(signed.sum()) > limit * np.linalg.norm(signed) or locally.any())


@dataclass(frozen=True)
class Tail:
    """What a part of the noise that the model does not see adds to the mean."""

    up: Trend = CONSTANT
    down: Trend = CONSTANT
    deviation: float = 0.0  # its root mean square over all runs
    count: int = 0  # of the runs that have a part in it

    @classmethod
    def of(cls, points: np.ndarray, amounts: Array, rare: bool = False, saving: Array | None = None) -> "Tail":
        up, down = Trend.of(points, amounts.clip(0), rare, saving), Trend.of(points, (-amounts).clip(0), rare)
        return cls(up, down, float(np.hypot.reduce(amounts / np.sqrt(len(amounts)))), int((amounts != 0).sum()))

    @property
    def level(self) -> float:
        return self.up.level - self.down.level

    def variation(self, points: np.ndarray) -> Array:
        return self.up.variation(points) - self.down.variation(points)

    def rates(self, points: np.ndarray) -> Array:
        """Of its upward part at each point, over that in all runs."""
        return (1 + self.up.variation(points) / (self.up.level or 1)).clip(0)

    def errors(self, points: np.ndarray) -> Array:
        """The standard error of what it adds to the mean there, which rests on a count."""
        return self.up.level * np.sqrt(self.rates(points) / max(self.count, 1))


SYMMETRIC = Tail()


@dataclass(frozen=True)
class Likelihood:
    link: Link
    events: Tail = SYMMETRIC
    skew: Tail = SYMMETRIC  # what the weights take from outliers, on the link's scale
    places: NoiseMap = EVEN

    @property
    def event_variance(self) -> float:
        """Of the lopsided events, in units."""
        return min(self.events.deviation / self.link.unit, 1e100) ** 2

    def targets(self, ordinary: Array, points: np.ndarray) -> Array:
        """A column for each knee that is tried; the first counts."""
        values = ordinary + self._added(points)
        return self.link(values[:, None], TRIED) + self.skew.variation(points)[:, None]

    def ordinary(self, targets: Array, points: np.ndarray) -> tuple[Array, Array]:
        """The inverse of `targets`, and its slope."""
        plain = targets - self.skew.variation(points)
        return self.link.inverse(plain) - self._added(points), self.link.slope(plain)

    def mean(self, targets: Array) -> Array:
        return self.link.inverse(targets + self.skew.level) + self.events.level

    @np.errstate(over="ignore")
    def scores(self, runs: Observations, rows: Integers) -> tuple[Array, Array]:
        """Each run's departure from what was expected of it, in standard deviations; and those, on the link's scale."""
        values = np.array([runs.values[rows], runs.expected[rows]]) + self._added(runs.points[rows])
        found, expected = self.link(values)
        deviations = np.clip(np.nan_to_num(runs.deviations[rows] / self.link.slope(expected)), 1e-12, 1e12)
        return np.nan_to_num((found - expected) / deviations), deviations

    def _added(self, points: np.ndarray) -> Array:
        return self.events.variation(points) + self.places.prior(points)

"""Where noise swamps the mean, it may follow the place and not the value: equations (3) and (3a).

The luckiest runs then come from the noisiest places, and a fit that chases them goes astray. So the noise is mapped
from the runs alone, which a fit that has been misled cannot sway.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.distance import cdist

from zonat_server.arrays import Array, empty, seed_keys
from zonat_server.optimizers.default.observations import Observations

FEWEST, MOST = 30, 300  # runs in a map
SWAMPING = 1 / 15  # of the range: the least gap between repeats, and from the median to the lowest run
UNEVEN = 4.0  # the least ratio of the gaps between repeats, in the noisy places and in the quiet ones
BORNE_OUT = 0.4  # the share of the mapped noise that repeats must show
BOTH_WAYS = 0.1, 0.15  # standard deviations by which noisy runs fall below the quiet ones, and rise above, on average
FOR_NOISE, FOR_DISTANCE = 4.5, 1.5  # the prior's weights, in standard errors of the mean of all runs


@dataclass(frozen=True)
class NoiseMap:
    """In `unit`s. The default one is even."""

    points: Array = field(default_factory=empty)
    departures: Array = field(default_factory=empty)  # of each run from its neighbours
    start: Array = field(default_factory=empty)
    at_leader: float = 1.0
    leader_distance: float = 0.0
    error: float = 0.0  # of the mean of all runs, if they were as noisy as the leader; in the archive's units

    @classmethod
    def of(cls, runs: Observations, start: np.ndarray, leader: np.ndarray) -> "NoiseMap":
        """`runs` are the usable ones."""
        least, span = runs.values.min(), np.ptp(runs.values)
        reach = min(runs.gaps.max(initial=0), np.quantile(runs.values, 0.5, method="lower") - least)
        if len(runs) < FEWEST or runs.mostly_equal or reach <= SWAMPING * span:
            return EVEN
        some = runs[:: 1 + len(runs) // MOST]
        points, values, keys = some.points.astype(float), (some.values - least) / span, seed_keys(some.seeds)
        neighbours = np.argpartition(np.where(keys[:, None] == keys, np.inf, cdist(points, points)), 3)[:, :3]
        departures = np.abs(values - np.median(values[neighbours], 1))
        departures += 0.01 * np.median(departures) + 1e-6
        found = cls(points, departures, start.astype(float))
        if not found._borne_out(runs.points[runs.repeats[0]], runs.gaps / span) or not found._both_ways(values):
            return EVEN
        (at_leader,), (distance,) = found._deviations(leader[None]), found._distances(leader[None])
        return replace(found, at_leader=at_leader, leader_distance=distance, error=span * at_leader / len(runs) ** 0.5)

    def factors(self, points: np.ndarray) -> Array:
        """On the variance at the leader."""
        return (self._deviations(points) / self.at_leader) ** 2 if self.error else np.ones(len(points))

    def prior(self, points: np.ndarray) -> Array:
        """By how much a place must beat the leader to count as a tie. It fades as runs add up."""
        if not self.error:
            return np.zeros(len(points))
        ratios = np.sqrt(self.factors(points))
        distances = np.minimum(ratios, 1) * self._distances(points) - self.leader_distance
        return self.error * (FOR_NOISE * (ratios - 1) + FOR_DISTANCE * distances)

    def _borne_out(self, points: np.ndarray, gaps: Array) -> bool:
        """Whether repeats show the same. A slope makes neighbours differ too, and chance makes any map uneven."""
        mapped = self._deviations(points)
        noisy, quiet = (np.average(gaps, weights=mapped**power) for power in (2, -2))
        return bool(noisy > UNEVEN * quiet and np.minimum(gaps, 2 * mapped).sum() > BORNE_OUT * mapped.sum())

    def _both_ways(self, values: Array) -> bool:
        """Noise that only ever loses, or only gains, cannot pass for the opposite."""
        mapped = self._deviations(self.points)
        scores = ((values - np.median(values[mapped <= np.median(mapped)])) / mapped).clip(-3, 3)
        return bool(all(np.average([-scores.clip(max=0), scores.clip(0)], 1, mapped**1.5) > BOTH_WAYS))

    def _deviations(self, points: np.ndarray) -> Array:
        """The mean departure of the nearest runs, with that of a spike cut back."""
        count = max(4, round(len(self.points) ** 0.5))
        departures = np.sort(self.departures[np.argpartition(cdist(points, self.points), count)[:, :count]])
        return np.minimum(departures, 3 * departures[:, [int(0.6 * count)]]).mean(1)

    def _distances(self, points: np.ndarray) -> Array:
        squares = ((points - self.start) ** 2).mean(1)
        return squares / (1 + squares / 4)


EVEN = NoiseMap()

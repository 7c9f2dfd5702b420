"""Costs so far above all others that one of them would blur a risk's model everywhere, and the zone where they strike.

The models get values cut off at a ceiling. What is cut off counts wherever the zone may reach.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from zonat_server.arrays import Array, Mask

GAP, FEWEST_BELOW = 10.0, 8  # above the other values, in their range; and how many those must be
SLANTS, EDGES = 96, 64  # directions beside the axes; places for the zone's edge along each
PRIORS = 0.45, 0.3, 0.05, 0.2  # of a zone along an axis, along a slant, around the disasters, and everywhere
RATE = 1.0, 5.0  # the beta prior of the chance of one in the zone
NEGLIGIBLE = 0.05  # a chance of being in the zone. No run can rule it out, and at such costs any would decide


def ceiling(values: Array, bound: float | None) -> float:
    """A little above the ordinary values and any `bound`, if there are others far beyond; or else infinity."""
    ordered = np.sort(values)
    tops = ordered[:-1] if bound is None else np.maximum(ordered[:-1], bound)
    ranges, counts = tops - ordered[0], np.arange(1, len(values))
    cliffs = ((ordered[1:] - tops) / GAP > ranges) & (ranges > 0) & (counts >= max(FEWEST_BELOW, len(values) / 4))
    return float((tops + ranges / 4)[cliffs][0]) if cliffs.any() else np.inf


@dataclass(frozen=True)
class Zone:
    """Disasters strike at one rate beyond an edge, and never before it: the posterior over all such edges."""

    directions: Array
    struck: Array
    edges: Array  # a row for each measure of depth, from the least in the space to the least of a disaster
    chances: Array  # that the edge is that of this row, and no deeper than this
    everywhere: float = 1.0
    least: float = 0.0  # the chance that the safest run is in it
    rate: float = 0.0
    size: float = 0.0  # of what is cut off a disaster, on average

    @classmethod
    def of(cls, points: Array, amounts: Array, anywhere: Array) -> "Zone":
        """The edge may be as far off as points `anywhere` in the space, where nothing has run."""
        struck, size, rng = amounts > 0, points.shape[1], np.random.default_rng(0)
        slants = rng.normal(size=(size, SLANTS)) * (rng.random((size, SLANTS)) < 3 / size)
        zone = cls(np.c_[np.eye(size), -np.eye(size), slants], points[struck], np.empty(0), np.empty(0))
        depths, count = zone._depths(points, struck), struck.sum()
        span = np.c_[depths, zone._depths(anywhere)]
        edges = np.linspace(span.min(1), depths[:, struck].min(1), EDGES + 1, axis=1)
        beyond = len(points) - np.array(list(map(np.searchsorted, np.sort(depths), edges[:, 1:])))

        priors = np.repeat(np.divide(PRIORS[:3], kinds := [2 * size, SLANTS, 1]), kinds)
        priors *= np.ptp(edges, axis=1) / (np.ptp(span, axis=1) + 1e-300) / EDGES
        runs, priors = np.r_[len(points), beyond.ravel()], np.r_[PRIORS[3], np.repeat(priors, EDGES)]
        log_odds = np.log(priors + 1e-300) + special.betaln(RATE[0] + count, RATE[1] + runs - count)
        weights = special.softmax(log_odds)
        chances = np.pad(weights[1:].reshape(beyond.shape).cumsum(1), ((0, 0), (1, 0)))
        least = np.min(sum(map(np.interp, depths, edges, chances)))
        rate, mean = weights @ ((RATE[0] + count) / (sum(RATE) + runs)), (amounts / count).sum()
        return replace(zone, edges=edges, chances=chances, everywhere=weights[0], least=least, rate=rate, size=mean)

    def reaches(self, points: Array, daring: float = NEGLIGIBLE) -> Array:
        """The chance that each point is in it, beyond that of the safest run and what one is `daring` to take."""
        chances = sum(map(np.interp, self._depths(points), self.edges, self.chances), -self.least - daring)
        return np.maximum(chances, 0)

    def _depths(self, points: Array, own: Mask | None = None) -> Array:
        """Along each direction, and towards the nearest disaster. Runs that are disasters do not count their `own`."""
        distances = cdist(self.struck, points)
        if own is not None:
            distances[np.arange(len(self.struck)), own] = distances.max()
        return np.vstack([self.directions.T @ points.T, -distances.min(0)])

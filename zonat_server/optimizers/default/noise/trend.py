"""How the mean of events, skew or failures varies from place to place: equation (6).

Each hypothesis is a ramp in one measure of depth: a coordinate, a sum of a few, the nearness to a value of one, what
a run saves, or what a ridge regression predicts. Their average, by quasi-Poisson evidence, is a rising curve in each.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg, special

from zonat_server.arrays import Array, Integers, empty

KNOTS = 25  # across the range of a depth
# A ramp's length in knots and its power; and their priors. Rates often rise ever faster.
SHAPES = {(1, 1): 0.12, (3, 1): 0.08, (8, 1): 0.1, (KNOTS, 1): 0.3, (KNOTS, 2): 0.2, (KNOTS, 4): 0.2}
BASES = {0.002: 0.65, 0.1: 0.2, 0.4: 0.15}  # its foot over its top
FROM_THE_FIRST = 0.45  # the prior that it starts at the first knot
CANDIDATES, BANDS = 4, 2  # coordinates along which the mean may rise, and in which that of events may peak
# As odds against a constant.
PRIOR_OF_ONE, PRIOR_OF_SUMS, PRIOR_OF_BANDS, PRIOR_OF_SAVINGS, PRIOR_OF_RIDGES = 2.0, 0.5, 0.5, 1.0, 0.3
HINT = 0.3  # the chance that noise alone makes it worth looking further
FEWEST_EVENTS = 6  # fewer always seem to lie on one side, so they must make a far stronger case
MANY_EVENTS = 15  # more would make a real trend plain, so a weak case is likelier to be chance
MOST_EVENTS = 60  # that add to this doubt, or a long study would lose a real trend
WIDEST_SMOOTH = 100  # coordinates
ANCHORS = 32
RIDGES = np.array([0.003, 0.03, 0.3, 3])
HIGHEST = 30.0  # times the level
ROWS = 4000


def _ramps() -> tuple[Array, Array]:
    """A row of heights for each, and their priors."""
    table = [(start, *shape, base) for shape in SHAPES for start in range(KNOTS - 1) for base in BASES]
    starts, lengths, powers, bases = np.array(table).T[..., None]
    rises = np.clip((np.arange(KNOTS) - starts) / np.minimum(lengths, KNOTS - 1 - starts), 0, 1) ** powers
    of_starts = FROM_THE_FIRST * (np.arange(KNOTS - 1) == 0) + (1 - FROM_THE_FIRST) / (KNOTS - 1)
    priors = np.prod(np.meshgrid(of_starts, [*SHAPES.values()], [*BASES.values()]), 0)
    return bases + (1 - bases) * rises, priors.ravel()


RAMPS, PRIORS = _ramps()


def savings(points: np.ndarray, values: Array) -> Array | None:
    """The way in which values fall at the best runs, by a parabola in each coordinate.

    What saves a little often risks a lot, and a few events can confirm this one direction, but not find it.
    """
    points, values = points[-ROWS:], values[-ROWS:]
    values, spread = np.minimum(values, np.quantile(values, 0.97)), _spread(points)
    if len(spread) > WIDEST_SMOOTH or not np.ptp(values):
        return None
    values = (values - values.min()) / np.ptp(values)
    u = (points - points[values <= np.quantile(values, 0.1)].mean(0)) / spread
    curved = ((points != points.min(0)) & (points != points.max(0))).any(0)
    features = np.c_[u, u[:, curved] ** 2]
    return -_ridges(features - features.mean(0), values)[0][: len(spread), 0] / spread


def _spread(points: np.ndarray) -> Array:
    return np.where((spread := points.std(0)) > 1e-100, spread, np.inf)


@dataclass(frozen=True)
class Trend:
    level: float = 0.0  # the mean over the runs
    evidence: float = -np.inf  # the log odds against a constant
    centre: Array = field(default_factory=empty)
    spread: Array = field(default_factory=empty)
    columns: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    bands: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    middle: Array = field(default_factory=empty)  # the mean place of the amounts
    anchors: Array = field(default_factory=empty)
    ways: Array = field(default_factory=empty)  # a column for the savings, or none
    coefficients: Array = field(default_factory=empty)  # of the features, a column for each depth
    knots: Array = field(default_factory=empty)  # a row for each depth
    curves: Array = field(default_factory=empty)  # at those

    @classmethod
    def of(cls, points: np.ndarray, amounts: Array, rare: bool = False, saving: Array | None = None) -> "Trend":
        """`amounts` are 0 or more. If they are `rare` events, even a faint trend may outweigh all else."""
        points, amounts = points[-ROWS:], amounts[-ROWS:]
        if not len(amounts) or not np.ptp(amounts):
            return cls(float(amounts.max(initial=0)))
        level = float((amounts / len(amounts)).sum()) or float(amounts.max())
        shares, centre, spread = amounts / level, points.mean(0), _spread(points)
        u, dispersion = (points - centre) / spread, shares.var()

        scores = (shares - 1) @ u / np.sqrt(len(u) * dispersion)
        radii = np.sqrt((u**2).sum(1))
        radial = (shares - 1) @ radii / np.sqrt(len(u) * dispersion * radii.var() + 1e-100)
        chances = special.chdtrc([1, 1, len(scores)], [np.max(scores**2), radial**2, scores @ scores])
        if (3 * chances * [len(scores), 1, 1]).min() > HINT and not rare:
            return cls(level)
        columns = np.argsort(-np.abs(scores), kind="stable")[:CANDIDATES]
        anchors = u[np.linspace(0, len(u) - 1, min(ANCHORS, len(u))).astype(int)]
        offsets = np.abs(u - (middle := shares @ u / len(u)))
        bands = np.argsort((shares - 1) @ offsets / (offsets.std(0) + 1e-9), kind="stable")[: BANDS * rare]
        ways = np.empty((len(scores), 0)) if saving is None else (saving * points.std(0))[:, None]
        trend = cls(level, 0.0, centre, spread, columns, bands, middle, anchors, ways / (np.abs(ways).sum(0) + 1e-300))
        others = np.repeat([PRIOR_OF_BANDS / len(scores), PRIOR_OF_SAVINGS], [len(bands), ways.shape[1]])
        signs = np.sign(scores[columns])
        coefficients, depths, priors = _depths(trend._features(points), shares, signs, others, len(scores))

        knots = np.linspace(depths.min(0), depths.max(0) + 1e-9, KNOTS, axis=1)
        nearest = np.rint((depths - knots[:, 0]) / (knots[:, 1] - knots[:, 0])).astype(int).T
        runs, sums = (np.array([np.bincount(each, w, KNOTS) for each in nearest]) for w in (None, shares))
        means = runs @ RAMPS.T / len(u)
        log_odds = (sums @ np.log(RAMPS).T - len(u) * np.log(means)) / dispersion + np.log(np.outer(priors, PRIORS))
        evidence = float(special.logsumexp(log_odds))
        events = int(np.count_nonzero(amounts))
        doubt = np.log1p(rare * ((FEWEST_EVENTS / events) ** 5 + (min(events, MOST_EVENTS) / MANY_EVENTS) ** 2))
        doubt += rare * max(doubt - evidence, 0)  # squares odds below 1: a share of a huge cost would still decide
        weights = np.exp(log_odds - np.logaddexp(doubt, evidence))
        curves = weights / means @ RAMPS - weights.sum(1, keepdims=True)
        return replace(trend, evidence=evidence, coefficients=coefficients, knots=knots, curves=curves)

    def variation(self, points: np.ndarray) -> Array:
        """The mean at each point, less `level`."""
        if not len(self.coefficients):
            return np.zeros(len(points))
        depths = (self._features(points) @ self.coefficients).T
        return self.level * np.minimum(sum(map(np.interp, depths, self.knots, self.curves)), HIGHEST)

    def _features(self, points: np.ndarray) -> Array:
        """A constant, the chosen coordinates, bands and savings; for the ridges, all coordinates, radius and bumps."""
        u = np.clip((points - self.centre) / self.spread, -20, 20)
        size, squares = u.shape[1], (u**2).sum(1, keepdims=True)
        distances = (squares + (self.anchors**2).sum(1) - 2 * u @ self.anchors.T) / size
        linear = u / np.sqrt(size) if size <= WIDEST_SMOOTH else u[:, :0]
        bumps = 2 * np.exp(-distances) / np.sqrt(len(self.anchors))
        nearness = -np.abs(u - self.middle)[:, self.bands]
        chosen = np.c_[u[:, self.columns], nearness, u @ self.ways]
        return np.c_[np.ones(len(u)), chosen, linear, np.sqrt(squares / size), bumps]


CONSTANT = Trend()


def _depths(features: Array, shares: Array, signs: Array, others: Array, size: int) -> tuple[Array, Array, Array]:
    """A column for each measure: its coefficients, and each run's depth by the other runs. Also their priors.

    `others` are those of the features that follow the chosen coordinates, each a measure by itself.
    """
    _, chosen, smooth = np.hsplit(features, [1, 1 + (count := len(signs)) + len(others)])
    members = np.arange(1, 2**count) >> np.arange(count)[:, None] & 1
    terms, sums = members.sum(0), linalg.block_diag(members * signs[:, None], np.eye(len(others)))
    priors = np.where(terms == 1, PRIOR_OF_ONE, PRIOR_OF_SUMS) / (special.comb(size, terms) * 2.0**terms)
    priors = np.r_[priors, others]
    ridges, left_out = _ridges(smooth - smooth.mean(0), shares - 1)
    slopes, along = _ridges(smooth[:, : size * (size <= WIDEST_SMOOTH)], shares - 1)
    ridges = np.c_[ridges, np.pad(slopes[:, 1:2], ((0, len(ridges) - len(slopes)), (0, 0)))]
    coefficients = np.r_[[np.r_[0 * priors, -smooth.mean(0) @ ridges]], linalg.block_diag(sums, ridges)]
    depths = np.c_[chosen @ sums, left_out, along[:, 1]]
    return coefficients, depths, np.r_[priors, np.full(len(RIDGES), PRIOR_OF_RIDGES / len(RIDGES)), PRIOR_OF_RIDGES]


def _ridges(features: Array, responses: Array) -> tuple[Array, Array]:
    """For each of RIDGES, a column of coefficients, and one of each row's prediction from the others."""
    strengths, axes = np.linalg.eigh(features.T @ features)
    turned, shrunk = features @ axes, 1 / (np.maximum(strengths, 0)[:, None] + RIDGES * np.sqrt(len(features)))
    coefficients = (responses @ turned)[:, None] * shrunk
    leverages = np.minimum(turned**2 @ shrunk + 1 / len(features), 0.999)
    return axes @ coefficients, responses[:, None] - (responses[:, None] - turned @ coefficients) / (1 - leverages)

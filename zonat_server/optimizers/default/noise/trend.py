"""Whether something rare depends on the point, and how: equation (6). It serves events, skew and failures alike.

The mean is an average over hypotheses, each weighed by its quasi-Poisson evidence: "the same everywhere", "a ramp
along one coordinate", and "a smooth function of all". With a dozen events a ramp tells far more than a regression.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from zonat_server.arrays import Array, Integers

# A ramp is flat, then straight, then flat: where it starts and where it ends, in standard deviations.
RAMPS = np.array([(-8, 9), (-4, 9), (-2.5, 9), (-1.7, 9), (-1, 9), (0, 9), (-1.2, -0.8), (-0.3, 0.3), (0.5, 0.9)]).T
CANDIDATES = 4  # coordinates that are given ramps
HINT = 0.3  # the chance that noise alone makes it worth looking further
WIDEST_SMOOTH = 100  # coordinates
ANCHORS = 32
RIDGES = np.array([0.003, 0.03, 0.3, 3])
PRIOR_OF_RAMPS, PRIOR_OF_SMOOTH = 2.0, 0.1  # as odds against a constant
ROWS = 4000


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Trend:
    level: float = 0.0  # the mean over the runs
    evidence: float = -np.inf  # the log odds against a constant
    centre: Array = field(default_factory=_nothing)
    spread: Array = field(default_factory=_nothing)
    columns: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    anchors: Array = field(default_factory=_nothing)
    coefficients: Array = field(default_factory=_nothing)  # of the features
    offset: float = 0.0

    @classmethod
    def of(cls, points: np.ndarray, amounts: Array, hint: float = HINT) -> "Trend":
        """`amounts` are 0 or more."""
        points, amounts = points[-ROWS:], amounts[-ROWS:]
        if not len(amounts) or not np.ptp(amounts):
            return cls(float(amounts.max(initial=0)))
        level = float((amounts / len(amounts)).sum()) or float(amounts.max())
        shares, centre, spread = amounts / level, points.mean(0), points.std(0)
        spread = np.where(spread > 1e-100, spread, np.inf)
        u, dispersion = (points - centre) / spread, shares.var()

        scores = (shares - 1) @ u / np.sqrt(len(u) * dispersion)
        radii = np.sqrt((u**2).sum(1))
        radial = (shares - 1) @ radii / np.sqrt(len(u) * dispersion * radii.var() + 1e-100)
        chances = special.chdtrc([1, 1, len(scores)], [np.max(scores**2), radial**2, scores @ scores])
        if (3 * chances * [len(scores), 1, 1]).min() > hint:
            return cls(level)
        columns = np.argsort(-np.abs(scores), kind="stable")[:CANDIDATES]
        anchors = u[np.linspace(0, len(u) - 1, min(ANCHORS, len(u))).astype(int)]
        trend = cls(level, 0.0, centre, spread, columns, anchors)
        ramps, smooth = trend._features(points)

        heights = 1 / np.maximum(ramps.mean(0), 1e-9)
        by_ramp = shares @ np.log(ramps * heights + 1e-9) / dispersion
        by_ramp += np.log(PRIOR_OF_RAMPS * len(columns) / len(scores) / len(heights))
        fits, left_out = _ridges(smooth - smooth.mean(0), shares - 1)
        rates = np.maximum(1 + left_out, 0.03)
        by_smooth = (shares @ np.log(rates) - (rates - 1).sum(0)) / dispersion + np.log(PRIOR_OF_SMOOTH / len(RIDGES))

        log_odds = np.r_[by_ramp, by_smooth]
        weights = special.softmax(np.r_[0, log_odds])[1:]
        coefficients = np.r_[weights[: len(heights)] * heights, fits @ weights[len(heights) :]]
        offset = float(np.r_[ramps.mean(0), smooth.mean(0)] @ coefficients)
        return replace(trend, evidence=float(special.logsumexp(log_odds)), coefficients=coefficients, offset=offset)

    def variation(self, points: np.ndarray) -> Array:
        """The mean at each point, less `level`."""
        if not len(self.coefficients):
            return np.zeros(len(points))
        return self.level * np.clip(np.hstack(self._features(points)) @ self.coefficients - self.offset, -1, 8)

    def _features(self, points: np.ndarray) -> tuple[Array, Array]:
        u = np.clip((points - self.centre) / self.spread, -20, 20)
        along = np.c_[u[:, self.columns], -u[:, self.columns]][:, :, None]
        ramps = np.clip((along - RAMPS[0]) / (RAMPS[1] - RAMPS[0]), 1e-3, 1).reshape(-1, along.shape[1] * len(RAMPS.T))
        size, squares = u.shape[1], (u**2).sum(1, keepdims=True)
        distances = (squares + (self.anchors**2).sum(1) - 2 * u @ self.anchors.T) / size
        linear = u / np.sqrt(size) if size <= WIDEST_SMOOTH else u[:, :0]
        bumps = 2 * np.exp(-distances) / np.sqrt(len(self.anchors))
        return ramps, np.c_[linear, np.sqrt(squares / size), bumps]


CONSTANT = Trend()


def _ridges(features: Array, responses: Array) -> tuple[Array, Array]:
    """For each of RIDGES, a column of coefficients, and one of each row's prediction from the others."""
    strengths, axes = np.linalg.eigh(features.T @ features)
    turned, shrunk = features @ axes, 1 / (np.maximum(strengths, 0)[:, None] + RIDGES * np.sqrt(len(features)))
    coefficients = (responses @ turned)[:, None] * shrunk
    leverages = np.minimum(turned**2 @ shrunk + 1 / len(features), 0.999)
    return axes @ coefficients, responses[:, None] - (responses[:, None] - turned @ coefficients) / (1 - leverages)

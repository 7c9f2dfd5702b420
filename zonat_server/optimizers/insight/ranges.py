"""The search's own fit about the answer: how far each parameter may go, if a bound is in the way, and its doubt."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zonat_server.arrays import Array, Integers, Mask
from zonat_server.optimizers.default.fit import Fit, shortfalls
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals.family import Family
from zonat_server.optimizers.domain import Kind
from zonat_server.optimizers.insight.axes import commonest, varied

CLEARLY = 1.96  # standard errors
VAGUEST = 0.7  # the largest of those that counts, over the doubt about one run at the answer
LEEWAY = 0.5  # standard errors of a limit. An answer stands at its margin, so any move is a little less sure
RESOLUTION = 1e-3  # in the link's units: a smaller loss is no loss
# Shares of the way to the farthest run. The first that is clearly worse is then approached in FINE steps.
RUNGS = np.array([1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 0.004, 0.012, 0.03, 0.06, 0.12, 0.2, 0.32, 0.5, 0.75, 1])
FINE = np.arange(1, 6) / 6
CHUNK = 96  # points a joint prediction
ON_THE_BOUND = 0.02  # steps
LEAST_SLOPE = 0.05  # at a bound, over the mean slope further in: below it the optimum is at the bound itself
# Steps from a bound, over which its slope is taken. A model of exact runs may hold only for the first.
STRIDES = np.array([1e-5, 2e-4, 0.003, 0.03, 0.1, 0.25, 0.5])
INSIDE = 0.1  # the longest stride at which rules and limits are checked
FARTHEST_SHARE = 3.0  # of the way to a run, for which its slopes are taken to hold


def _thinned(points: Array) -> Array:
    return points[:: 1 + len(points) // CHUNK]


@dataclass(frozen=True)
class Surroundings:
    family: Family
    fit: Fit
    runs: Observations
    answer: Array

    @cached_property
    def _ran(self) -> Array:
        return np.r_[self.family.decode(self.runs.points[~self.runs.failed]), self.answer[None]]

    @cached_property
    def _active(self) -> Mask:
        return self.family.domain.active(self.answer[None])[0]

    @cached_property
    def _at_answer(self) -> tuple[float, float]:
        """The model's target, and its variance."""
        means, variances = self.fit.posterior.predict(self.family.encode(self.answer[None]))
        return float(means[0, 0]), float(variances[0])

    @property
    def known(self) -> bool:
        """A local model says nothing of an answer that the run-off took from another basin."""
        return self._at_answer[1] < 1 + self.fit.noise**2

    @property
    def value(self) -> float:
        return float(self.fit.likelihood.mean(np.array(self._at_answer[0]))) / VALUE_SCALE

    @property
    def _unit(self) -> float:
        """Of the link's scale at the answer, in the goal's units."""
        return float(self.fit.likelihood.link.slope(np.array(self._at_answer[0]))) / VALUE_SCALE

    @property
    def scatter(self) -> float:
        """The standard deviation of a run at the answer, as the model takes it."""
        return self.fit.noise * self._unit

    @property
    def noise(self) -> float:
        """The same, unless all repeats have agreed."""
        agree = len(self.runs.gaps) and not self.runs.gaps.any() and not self.runs.mostly_equal
        return 0.0 if agree else self.scatter

    @property
    def doubt(self) -> float:
        """The typical standard error of the loss opposite the nearest runs: ahead, if the search still travels."""
        domain, ran = self.family.domain, self._ran
        squares = (np.where(domain.kinds == Kind.CATEGORICAL, ran != self.answer, ran - self.answer) ** 2).sum(1)
        order = np.lexsort((squares, squares < 1e-20))  # the answer's own runs come last
        nearest = _thinned(ran[order[: max(2 * domain.size, len(ran) // 8, 6)]])
        opposite = domain.rounded(np.where(domain.unordered, nearest, 2 * self.answer - nearest))
        _, covariance = self._losses(np.where(domain.active(opposite), opposite, domain.start))
        return float(np.median(np.sqrt(covariance.diagonal().clip(0)))) * self._unit

    @property
    def caution(self) -> float:
        """What the answer gives up to be sure of the limits: the most to gain towards a run, until one is just met."""
        if not self.fit.limits:
            return 0.0
        points = _thinned(self._ran)
        excesses, deviations = self.fit.margins(self.family.encode(np.r_[self.answer[None], points]))
        shares = (-excesses[0] / (excesses[1:] - excesses[0]).clip(1e-300)).clip(0, FARTHEST_SHARE).min(1)
        gains = -self._losses(points)[0] * shares * (shortfalls(excesses, deviations)[1:] > 0)
        return float(gains.max(initial=0)) * self._unit

    def _losses(self, points: Array) -> tuple[Array, Array]:
        """Against the answer, on the link's scale; and their covariance."""
        means, covariance = self.fit.posterior.joint(self.family.encode(np.r_[self.answer[None], points]))
        covariance = covariance[1:, 1:] + covariance[0, 0] - covariance[:1, 1:] - covariance[1:, :1]
        return means[1:, 0] - means[0, 0], covariance

    def _as_good(self, coordinates: Integers, settings: Array) -> tuple[Array, Mask]:
        """The settings as they can be run. Which are not clearly worse, and as safe from rules, limits and failure."""
        points, good = varied(self.family.domain, self.answer, coordinates, settings)
        for first in range(0, len(points), CHUNK):
            rows = slice(first, first + CHUNK)
            losses, covariance = self._losses(points[rows])
            # Where the model is vague, a great loss is never clear. It is no less likely for that.
            errors = np.minimum(
                np.sqrt(covariance.diagonal().clip(0)), VAGUEST * (self.fit.noise**2 + self._at_answer[1]) ** 0.5
            )
            good[rows] &= losses <= CLEARLY * errors + RESOLUTION
            encoded = self.family.encode(np.r_[self.answer[None], points[rows]])
            (excesses, deviations), safety = self.fit.margins(encoded), self.fit.hazard.safety(encoded)
            excesses[1:] -= LEEWAY * deviations[0]
            short = shortfalls(excesses, deviations)
            good[rows] &= (short[1:] <= short[0]) & (safety[1:] >= safety[0] / 2)
        settings = points[np.arange(len(points)), coordinates]
        return settings, good | (settings == self.answer[coordinates])

    def ranges(self) -> dict[int, Array]:
        """A number's lowest and highest setting, or all those of a switch or a choice. None goes beyond the runs."""
        kinds = self.family.domain.kinds
        listed = np.isin(kinds, (Kind.BINARY, Kind.CATEGORICAL))
        numbers, others = np.flatnonzero(self._active & ~listed), np.flatnonzero(self._active & listed)
        ranges = dict(zip(numbers.tolist(), self._ends(numbers), strict=True))
        if len(others):
            values = [np.union1d(commonest(self._ran[:, i]), self.answer[i]) for i in others]
            coordinates = np.repeat(others, list(map(len, values)))
            settings, good = self._as_good(coordinates, np.concatenate(values))
            ranges |= {i: settings[good & (coordinates == i)] for i in others.tolist()}
        return dict(sorted(ranges.items()))

    def _ends(self, numbers: Integers) -> Array:
        """Walk each way from the answer until a setting is not as good."""
        coordinates, ran = np.repeat(numbers, 2), self._ran[:, numbers]
        rows, near, far = np.arange(len(coordinates)), self.answer[coordinates], np.c_[ran.min(0), ran.max(0)].ravel()
        for shares in RUNGS, FINE:
            ladder = near[:, None] * (1 - shares) + far[:, None] * shares
            settings, good = self._as_good(np.repeat(coordinates, len(shares)), ladder.ravel())
            passed = good.reshape(ladder.shape).cumprod(1).sum(1)
            settings = np.c_[near, settings.reshape(ladder.shape), far]
            near, far = settings[rows, passed], settings[rows, passed + 1]
        return near.reshape(-1, 2)

    def held_back(self) -> list[int]:
        domain = self.family.domain
        near = np.where(domain.kinds == Kind.REAL, ON_THE_BOUND, 1e-9)
        inward = 1.0 * (self.answer - domain.lower <= near) - (domain.upper - self.answer <= near)
        numbers = np.isin(domain.kinds, (Kind.REAL, Kind.INTEGER)) & self._active & (inward != 0)
        return [i for i in np.flatnonzero(numbers).tolist() if self._better_beyond(i, inward[i])]

    def _better_beyond(self, coordinate: int, inward: float) -> bool:
        """Whether the goal is clearly worse further in, and a parabola through both places still falls at the bound."""
        domain, here = self.family.domain, self.answer[coordinate]
        gap = 0.0
        if domain.kinds[coordinate] == Kind.INTEGER:
            beside = domain.to_values(self.answer) + inward * (np.arange(domain.size) == coordinate)
            gap = abs(domain.to_points(beside)[coordinate] - here)
        strides = np.maximum(STRIDES, gap)
        settings = here + inward * np.r_[strides, 2 * strides]
        points, _ = varied(domain, self.answer, np.full(len(settings), coordinate), settings)
        if self._barred(points[: np.searchsorted(STRIDES, INSIDE) + 1]):
            return False
        losses, covariance = self._losses(points)
        for near, far in np.arange(len(points)).reshape(2, -1).T:
            a, b = np.abs(points[[near, far], coordinate] - here)
            # The parabola's slope, half way to the next integer beyond the bound or else at it.
            weights = np.array([(b + gap) / a, -(a + gap) / b] if b > a > 0 else [1.0, 0.0])
            pair = covariance[np.ix_([near, far], [near, far])]
            worse = losses[far] > CLEARLY * np.sqrt(max(pair[1, 1], 0)) + RESOLUTION
            slope, error = weights @ losses[[near, far]], np.sqrt(max(weights @ pair @ weights, 0))
            if worse and slope > error + LEAST_SLOPE * abs(weights[0] * losses[near]):
                return True
        return False

    def _barred(self, inside: Array) -> bool:
        """Whether a rule or a limit would stop a move as far beyond the bound as one of these points is within it."""
        rules, points = self.family.domain.rules, np.r_[self.answer[None], inside]
        if rules:
            here, within = rules.excesses(points[[0, -1]])
            if ((2 * here - within > 0) | rules.equal)[here != within].any():
                return True
        excesses, deviations = self.fit.margins(self.family.encode(points))
        # A model of exact runs is wild a short way off, and there shows no slope of a limit.
        mirrored = 2 * excesses[0] - excesses - 2 * CLEARLY * (deviations - deviations[0]).clip(0)
        mirrored[1:] -= RESOLUTION
        now, *beyond = shortfalls(mirrored, np.broadcast_to(deviations[0], mirrored.shape))
        return bool(max(beyond) > now)

"""One regression over reals, integers, switches and choices, and their interactions, in dual form.

Its statistics are the linear and quadratic ones of the embedded point, then smooth and rough remainders, then terms
in one coordinate each. Evidence sets the size of each group, and the metric that the first ones are taken in.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zonat_server.estimators import tails
from zonat_server.estimators.variance_components import Solution, covariance_of, solve
from zonat_server.optimizers.discrete.embedding import Embedding
from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.domain import Array

LINEAR, QUADRATIC, SMOOTH, ROUGH, OWN, BOWL, AXES, WAVES, RIPPLES, SEED, SEED_SLOPE, NOISE, RELATIVE = range(13)
FIRST_VARIANCES = np.array([0.3, 0.1, 0.5, 0.01, 0.003, 0.1, 0.1, 0.03, 0.01, 0.003, 0.003, 0.03, 0.003])
# Events are few, so their mean is taken as smooth: rough terms would fit each of them.
FIRST_EVENT_VARIANCES = np.zeros(len(FIRST_VARIANCES))
FIRST_EVENT_VARIANCES[[QUADRATIC, SMOOTH, AXES, SEED, NOISE, RELATIVE]] = 1e-3, 3e-3, 3e-3, 0.03, 1, 1e-3
LEVEL_VARIANCE = 4.0
FREQUENCIES = np.array([1.0, 2.1, 3.4]), np.array([5.0, 7.1, 9.6, 12.7, 16.3, 20.9])  # of waves and of ripples
LARGEST_RATIO = 1e12  # of a value to the typical one


@dataclass(frozen=True)
class Fit:
    """All that defines a posterior. The model is of (value - level) / scale."""

    runs: Runs
    centre: Array  # embedded
    log_metric: Array
    variances: Array
    level: float
    scale: float  # 0 until there has been a fit
    heights: Array  # of each row above the lowest: noise and misfit grow with it
    inflations: Array  # of each row's noise, above 1 for symmetric outliers
    excesses: Array  # what each row owes to rare events, in the user's units; see `events`
    event_variances: Array

    @staticmethod
    def first_breadth(embedding: Embedding) -> float:
        return float(np.log(2 / embedding.domain.size))

    @classmethod
    def blank(cls, embedding: Embedding) -> "Fit":
        centre, nothing = embedding.embed(embedding.domain.start[None])[0], np.empty(0)
        log_metric = cls.first_breadth(embedding) * np.eye(embedding.size)
        runs, by_row = Runs.empty(embedding.domain.size), (nothing, nothing, nothing)
        return cls(runs, centre, log_metric, FIRST_VARIANCES, 0.0, 0.0, *by_row, FIRST_EVENT_VARIANCES)

    @property
    def targets(self) -> Array:
        return self.runs.standardized(self.level + self.excesses, self.scale, LARGEST_RATIO)

    def with_runs(self, runs: Runs) -> "Fit":
        zeros = np.zeros(len(runs))
        return replace(self, runs=runs, heights=zeros, inflations=zeros + 1, excesses=zeros)


@dataclass(frozen=True)
class Sites:
    """Points as the kernel sees them."""

    vectors: Array
    whitened: Array
    features: Array  # the statistics that are sums over single coordinates


def _radial(left: Array, right: Array) -> tuple[Array, Array, Array, Array]:
    """Inner products, distances, exp(-distance), and where the points coincide."""
    inner = left @ right.T
    norms = np.add.outer((left**2).sum(1), (right**2).sum(1))
    squared = norms - 2 * inner
    same = squared <= 1e-14 * norms
    squared[same] = 0
    distance = np.sqrt(squared, out=squared)
    return inner, distance, np.exp(-np.minimum(distance, 60)), same


def _matern(distance: Array, decay: Array) -> Array:
    return ((distance / 3 + 1) * distance + 1) * decay


def _rough(decay: Array) -> Array:
    return np.square(np.square(np.square(decay)))


class Surrogate:
    """The posterior of a `Fit`'s ordinary part.

    Wherever there is curvature there is also a slope to match it (`tilt`, and the bowl's linear part). Otherwise
    evidence would shrink the slope, and so confirm that the centre is the optimum.
    """

    def __init__(self, embedding: Embedding, fit: Fit) -> None:
        self.embedding, self.fit = embedding, fit
        spectrum, axes = np.linalg.eigh(fit.log_metric)
        self.root_metric = (axes * np.exp(spectrum / 2)) @ axes.T
        self.tilt = np.exp(spectrum).sum() / 2
        numbers = np.arange(embedding.hot, embedding.size)
        periodic = [np.tile(np.repeat(numbers, len(each)), 2) for each in FREQUENCIES]
        owners = [np.r_[-1, numbers], np.r_[np.arange(embedding.size), numbers], *periodic]
        self.feature_owners = np.concatenate(owners)
        self.feature_groups = np.repeat([BOWL, AXES, WAVES, RIPPLES], list(map(len, owners)))
        self.vectors = embedding.embed(fit.runs.points)
        self.known = self.sites(self.vectors)
        self.targets = fit.targets
        self.level_variance = LEVEL_VARIANCE

    def reweigh(self, fit: Fit) -> None:
        """Take other variances, heights, inflations or excesses, which leave the Gram matrices as they are."""
        if fit.excesses is not self.fit.excesses:
            self.targets = fit.targets
        self.fit = fit
        vars(self).pop("solution", None)

    @property
    def linear_variance(self) -> float:
        return float(self.fit.variances[LINEAR] + self.tilt * self.fit.variances[QUADRATIC])

    @property
    def halves(self) -> np.ndarray:
        """For each row, which half of each coordinate it lies in: the regions in which outliers may lean."""
        upper = self.vectors > self.vectors.mean(0)
        return np.c_[upper, ~upper]

    def sites(self, vectors: Array) -> Sites:
        offsets, root = vectors - self.fit.centre, self.embedding.domain.size**0.5
        numbers = offsets[:, self.embedding.hot :]
        parts = [(numbers**2).sum(1, keepdims=True) / root, 2 * numbers / root, offsets, numbers**2 / 2]
        for each in FREQUENCIES:
            phases = (np.repeat(numbers, len(each), 1) * np.tile(each, numbers.shape[1])).astype(
                np.float32
            )  # for speed
            parts += [np.sin(phases) / len(each) ** 0.5, (1 - np.cos(phases)) / len(each) ** 0.5]
        return Sites(vectors, offsets @ self.root_metric, np.hstack(parts) / root)

    def kernel(self, left: Sites, right: Sites) -> Array:
        variances = self.fit.variances
        inner, distance, decay, same = _radial(left.whitened, right.whitened)
        total = (left.features * variances[self.feature_groups]) @ right.features.T
        total += (variances[QUADRATIC] * inner + self.linear_variance) * inner + self.level_variance
        total += variances[SMOOTH] * _matern(distance, decay) + variances[ROUGH] * _rough(decay)
        total[same] += variances[OWN]
        return total

    @cached_property
    def geometry(self) -> tuple[Array, Array, Array, Array]:
        return _radial(self.known.whitened, self.known.whitened)

    @cached_property
    def grams(self) -> Array:
        inner, distance, decay, same = self.geometry
        seeds, features = self.fit.runs.seeds, self.known.features
        grams = np.empty((NOISE, *inner.shape))
        grams[LINEAR], grams[QUADRATIC], grams[OWN] = inner, inner * (inner + self.tilt), same
        grams[SMOOTH], grams[ROUGH] = _matern(distance, decay), _rough(decay)
        for group in BOWL, AXES, WAVES, RIPPLES:
            columns = features[:, self.feature_groups == group]
            np.matmul(columns, columns.T.copy(), out=grams[group])
        grams[SEED] = (seeds[:, None] == seeds) & (seeds > 0)
        np.fill_diagonal(grams[SEED], 1 / self.fit.runs.counts)
        np.multiply(grams[SEED], inner, out=grams[SEED_SLOPE])
        return grams

    @property
    def diagonals(self) -> Array:
        fit = self.fit
        return np.array([fit.inflations, fit.inflations * fit.heights**2]) / fit.runs.counts

    def covariance(self) -> Array:
        return covariance_of(self.fit.variances, self.grams, self.diagonals) + self.level_variance

    @cached_property
    def solution(self) -> Solution:
        return solve(self.covariance(), self.targets)

    @property
    def held_out(self) -> Array:
        """Each row's residual when it is left out, in the user's units."""
        return self.fit.scale * self.solution.held_out.clip(-1e30, 1e30)

    def surprises(self) -> Array:
        fit, solution = self.fit, self.solution
        allowances = self.noise(fit.heights) * (fit.inflations - 1) / fit.runs.counts
        return tails.surprises(solution.weights, np.diag(solution.precision), allowances)

    def fitted(self) -> Array:
        """The mean at each row, less what is peculiar to its point."""
        weights, variances = self.solution.weights, self.fit.variances[:SEED] * (np.arange(SEED) != OWN)
        return variances @ (self.grams[:SEED] @ weights) + self.level_variance * weights.sum()

    def seed_effects(self) -> Array:
        """What each row owes to its seed, in the user's units."""
        shared = self.fit.variances[SEED:NOISE] @ (self.grams[SEED:NOISE] @ self.solution.weights)
        return self.fit.scale * shared * (self.fit.runs.seeds > 0)

    def mean(self, sites: Sites) -> Array:
        return self.kernel(sites, self.known) @ self.solution.weights

    def condition(self, sites: Sites) -> tuple[Array, Array, Array]:
        """Means, variances, and E such that the posterior covariance is the kernel less E E'."""
        cross, variances = self.kernel(sites, self.known), self.fit.variances
        explained = cross @ self.solution.whitener.T
        norms = (sites.whitened**2).sum(1)
        prior = (variances[QUADRATIC] * norms + self.linear_variance) * norms + variances[SMOOTH : OWN + 1].sum()
        prior += sites.features**2 @ variances[self.feature_groups] + self.level_variance
        return cross @ self.solution.weights, np.maximum(prior - (explained**2).sum(1), 1e-14 * prior), explained

    def noise(self, heights: Array) -> Array:
        """The variance of one run, apart from what its seed shares with others."""
        variances = self.fit.variances
        return variances[NOISE] + variances[RELATIVE] * np.maximum(heights, 0) ** 2

    def derivatives(self, vector: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian of the mean, in embedded coordinates, without its rough parts and ripples."""
        variances, weights, known = self.fit.variances, self.solution.weights, self.known.whitened
        here = (vector - self.fit.centre) @ self.root_metric
        offsets = here - known
        distance = np.linalg.norm(offsets, axis=1)
        smooth = variances[SMOOTH] * weights * np.exp(-distance) / 3
        hessian = 2 * variances[QUADRATIC] * (known.T * weights) @ known
        gradient = self.linear_variance * weights @ known + hessian @ here - (smooth * (1 + distance)) @ offsets
        hessian += (offsets.T * smooth) @ offsets - smooth @ (1 + distance) * np.eye(len(here))
        gradient, hessian = self.root_metric @ gradient, self.root_metric @ hessian @ self.root_metric

        # The features are sums over coordinates, so one difference along the diagonal serves all coordinates.
        coefficients = variances[self.feature_groups] * (weights @ self.known.features)
        step, hot = 0.05, self.embedding.hot
        shifted = vector + np.array([[step], [-step], [0]])
        along = self.sites(shifted).features * coefficients * (self.feature_groups < RIPPLES)
        sums = np.array([np.bincount(self.feature_owners[1:], row[1:], len(here)) for row in along])
        sums[:, hot:] += coefficients[0] * (shifted - self.fit.centre)[:, hot:] ** 2 / self.embedding.domain.size
        plus, minus = sums[:2] - sums[2]
        return gradient + (plus - minus) / (2 * step), hessian + np.diag(plus + minus) / step**2

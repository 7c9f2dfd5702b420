"""One regression over reals, integers, switches and choices, and their interactions, in dual form.

Its statistics are the linear and quadratic ones of the embedded point, then smooth and rough remainders, then terms
in one coordinate each. Evidence sets the size of each group, and the metric that the first ones are taken in.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zonat_server.estimators import tails
from zonat_server.estimators.variance_components import Solution, covariance_of, evidence_step, solve
from zonat_server.optimizers.discrete.embedding import Embedding
from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.domain import Array

LINEAR, QUADRATIC, SMOOTH, ROUGH, OWN, BOWL, AXES, WAVES, RIPPLES, SEED, SEED_SLOPE, NOISE, RELATIVE = range(13)
FIRST_VARIANCES = np.array([0.3, 0.1, 0.5, 0.01, 0.003, 0.1, 0.1, 0.03, 0.01, 0.003, 0.003, 0.03, 0.003])
WAVE_FREQUENCIES = np.array([1.0, 2.1, 3.4])
RIPPLE_FREQUENCIES = np.array([5.0, 7.1, 9.6, 12.7, 16.3, 20.9])
LARGEST_RATIO = 1e12  # of a value to the typical one
METRIC_STEP = 0.5


@dataclass(frozen=True)
class Fit:
    """All that defines a posterior."""

    runs: Runs
    centre: Array  # embedded
    log_metric: Array
    variances: Array  # in units of scale**2
    level: float
    scale: float
    heights: Array  # of each row above the centre, in units of scale: noise and misfit grow with it
    inflations: Array  # of each row's noise, above 1 for symmetric outliers

    @classmethod
    def blank(cls, embedding: Embedding) -> "Fit":
        size, nothing = embedding.size, np.empty(0)
        centre = embedding.embed(embedding.domain.start[None])[0]
        log_metric = np.log(2 / embedding.domain.size) * np.eye(size)
        return cls(Runs.empty(embedding.domain.size), centre, log_metric, FIRST_VARIANCES, 0.0, 0.0, nothing, nothing)


@dataclass(frozen=True)
class Sites:
    """Points as the kernel sees them."""

    whitened: Array
    features: Array

    def __getitem__(self, rows: np.ndarray) -> "Sites":
        return Sites(self.whitened[rows], self.features[rows])


def symmetric_function(matrix: Array, function: np.ufunc) -> Array:
    spectrum, axes = np.linalg.eigh(matrix)
    return (axes * function(spectrum)) @ axes.T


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
    """The posterior of a `Fit`. Means and covariances are in units of its scale, above its level."""

    def __init__(self, embedding: Embedding, fit: Fit) -> None:
        self.embedding, self.fit = embedding, fit
        self.root_metric = symmetric_function(fit.log_metric / 2, np.exp)
        ordered = len(embedding.ordered)
        widths = [
            1,
            embedding.size + ordered,
            2 * ordered * len(WAVE_FREQUENCIES),
            2 * ordered * len(RIPPLE_FREQUENCIES),
        ]
        self.feature_groups = np.repeat([BOWL, AXES, WAVES, RIPPLES], widths)
        self.vectors = embedding.embed(fit.runs.points)
        self.known = self.sites(self.vectors)

    def sites(self, vectors: Array) -> Sites:
        offsets, size = vectors - self.fit.centre, self.embedding.domain.size
        ordered = offsets[:, self.embedding.hot :]
        parts = [(ordered**2).sum(1, keepdims=True) / size**0.5, offsets, ordered**2 / 2]
        for frequencies in WAVE_FREQUENCIES, RIPPLE_FREQUENCIES:
            phases = (ordered[:, :, None] * frequencies).reshape(len(vectors), -1)
            parts += [np.sin(phases) / len(frequencies) ** 0.5, (1 - np.cos(phases)) / len(frequencies) ** 0.5]
        return Sites(offsets @ self.root_metric, np.hstack(parts) / size**0.5)

    def kernel(self, left: Sites, right: Sites) -> Array:
        variances = self.fit.variances
        inner, distance, decay, same = _radial(left.whitened, right.whitened)
        total = (left.features * variances[self.feature_groups]) @ right.features.T
        total += (variances[QUADRATIC] * inner + variances[LINEAR]) * inner + self.level_variance
        total += variances[SMOOTH] * _matern(distance, decay) + variances[ROUGH] * _rough(decay)
        total[same] += variances[OWN]
        return total

    level_variance = 4.0

    @property
    def targets(self) -> Array:
        limit = LARGEST_RATIO * min(self.fit.scale, 1e290)
        return np.clip(self.fit.runs.values - self.fit.level, -limit, limit) / self.fit.scale

    @cached_property
    def _geometry(self) -> tuple[Array, Array, Array, Array]:
        return _radial(self.known.whitened, self.known.whitened)

    @cached_property
    def grams(self) -> Array:
        inner, distance, decay, same = self._geometry
        seeds, features = self.fit.runs.seeds, self.known.features
        grams = np.empty((NOISE, *inner.shape))
        grams[LINEAR], grams[QUADRATIC], grams[OWN] = inner, inner**2, same
        grams[SMOOTH], grams[ROUGH] = _matern(distance, decay), _rough(decay)
        for group in BOWL, AXES, WAVES, RIPPLES:
            columns = features[:, self.feature_groups == group]
            grams[group] = columns @ columns.T
        grams[SEED] = (seeds[:, None] == seeds) & (seeds > 0)
        np.fill_diagonal(grams[SEED], 1 / self.fit.runs.counts)
        grams[SEED_SLOPE] = grams[SEED] * inner
        return grams

    @property
    def diagonals(self) -> Array:
        fit = self.fit
        return np.array([fit.inflations, fit.inflations * fit.heights**2]) / fit.runs.counts

    @cached_property
    def solution(self) -> Solution:
        return solve(covariance_of(self.fit.variances, self.grams, self.diagonals) + self.level_variance, self.targets)

    def mean(self, sites: Sites) -> Array:
        return self.kernel(sites, self.known) @ self.solution.weights

    def condition(self, sites: Sites) -> tuple[Array, Array, Array]:
        """Means, variances, and E such that the posterior covariance is the kernel less E E'."""
        cross, variances = self.kernel(sites, self.known), self.fit.variances
        explained = cross @ self.solution.whitener.T
        norms = (sites.whitened**2).sum(1)
        prior = (variances[QUADRATIC] * norms + variances[LINEAR]) * norms + variances[SMOOTH : OWN + 1].sum()
        prior += sites.features**2 @ variances[self.feature_groups] + self.level_variance
        return cross @ self.solution.weights, np.maximum(prior - (explained**2).sum(1), 1e-14 * prior), explained

    def noise(self, heights: Array) -> Array:
        """The variance of one run, apart from what its seed shares with others."""
        variances = self.fit.variances
        return variances[NOISE] + variances[RELATIVE] * np.maximum(heights, 0) ** 2

    def seed_effects(self) -> Array:
        """What each row owes to its seed, in the user's units."""
        shared = np.tensordot(self.fit.variances[SEED:NOISE], self.grams[SEED:NOISE], 1)
        return self.fit.scale * (shared @ self.solution.weights) * (self.fit.runs.seeds > 0)

    def derivatives(self, vector: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian of the mean's smooth part, in embedded coordinates."""
        variances, weights, known = self.fit.variances, self.solution.weights, self.known.whitened
        here = (vector - self.fit.centre) @ self.root_metric
        offsets = here - known
        distance = np.linalg.norm(offsets, axis=1)
        smooth = variances[SMOOTH] * weights * np.exp(-distance) / 3
        hessian = 2 * variances[QUADRATIC] * (known.T * weights) @ known
        gradient = variances[LINEAR] * weights @ known + hessian @ here - (smooth * (1 + distance)) @ offsets
        hessian += (offsets.T * smooth) @ offsets - smooth @ (1 + distance) * np.eye(len(here))

        coefficients = (
            variances[self.feature_groups] * (weights @ self.known.features) * (self.feature_groups < RIPPLES)
        )
        stencil = 0.05 * np.eye(len(here))
        along = self.sites(vector + np.r_[stencil, -stencil, stencil[:1] * 0]).features @ coefficients
        plus, minus = along[:-1].reshape(2, -1) - along[-1]
        return (
            self.root_metric @ gradient + (plus - minus) / 0.1,
            self.root_metric @ hessian @ self.root_metric + np.diag(plus + minus) / 0.05**2,
        )

    def refit(self, sweeps: int, robust: bool) -> None:
        """Move the variances, and with `robust` each row's noise, toward what the residuals show."""
        span = self.fit.runs.largest_span() / self.fit.scale
        for _ in range(sweeps):
            fit, solution = self.fit, self.solution
            variances = evidence_step(fit.variances, self.grams, self.diagonals, solution)
            sizes = np.r_[np.einsum("kii->k", self.grams), self.diagonals.sum(1)] / len(fit.runs)
            variances = np.clip(variances, 1e-20, 1e4 * (1 + np.mean(self.targets**2)) / np.maximum(sizes, 1e-12))
            if robust:
                fit = replace(fit, heights=self._heights(span), inflations=self._inflations(span))
            self.fit = replace(fit, variances=variances)
            del self.solution

    def _heights(self, span: float) -> Array:
        """Heights come from the model, or else a rare high value would discount itself. But a value that is
        higher than repeats can explain is a wall, and is taken at its word."""
        fitted = np.tensordot(self.fit.variances[:SEED], self.grams[:SEED] @ self.solution.weights, 1)
        fitted += self.level_variance * self.solution.weights.sum()
        fitted -= self.fit.variances[OWN] * self.grams[OWN] @ self.solution.weights
        return np.maximum(np.maximum(fitted, self.targets - 10 * span) - fitted.min(), 0)

    def surprises(self) -> Array:
        """Held-out residuals, in standard deviations that leave out any allowance for outliers."""
        fit, solution = self.fit, self.solution
        allowance = self.noise(fit.heights) * (fit.inflations - 1) / fit.runs.counts
        variance = 1 / np.diag(solution.precision)
        return solution.held_out / np.sqrt(np.maximum(variance - allowance, 1e-9 * variance))

    def _inflations(self, span: float) -> Array:
        if span == 0:
            return np.ones(len(self.fit.runs))
        surprises, residuals = self.surprises(), self.solution.held_out
        limit = 3 * max(tails.robust_deviation(surprises), 0.3)
        outlying = np.abs(surprises) > limit
        regions = self.vectors[outlying] > self.vectors.mean(0)
        share = tails.symmetry(surprises[outlying], np.c_[regions, ~regions].astype(float))
        noise = self.noise(self.fit.heights) / self.fit.runs.counts
        excess = residuals**2 * np.maximum(1 - (limit / np.maximum(np.abs(surprises), limit)) ** 2, 0)
        return 1 + share**4 * excess / noise

    def next_log_metric(self) -> Array:
        """A natural-gradient step on the evidence, under a prior that prefers the user's own axes and steps."""
        variances, solution, known = self.fit.variances, self.solution, self.known.whitened
        inner, distance, decay, _ = self._geometry
        size = self.embedding.size
        by_inner = variances[LINEAR] + 2 * variances[QUADRATIC] * inner
        by_distance = -variances[SMOOTH] / 6 * (1 + distance) * decay
        surplus = np.outer(solution.weights, solution.weights) - solution.precision
        radial = surplus * by_distance
        gradient = known.T @ (surplus * by_inner / 2 - radial) @ known + (known.T * radial.sum(1)) @ known

        log_metric, identity = self.fit.log_metric, np.eye(size)
        stiffness = np.where(identity, 1 / 2**2, size / 10)
        breadth = np.trace(log_metric) / size
        gradient -= stiffness * (log_metric - breadth * identity)
        gradient -= np.trace(gradient) / size * identity
        turned = known @ gradient @ known.T
        change = by_inner * turned + by_distance * (np.add.outer(np.diag(turned), np.diag(turned)) - 2 * turned)
        change = solution.precision @ change
        curvature = np.vdot(change, change.T) / 2 + (stiffness * gradient**2).sum()
        spectrum, axes = np.linalg.eigh(gradient * (gradient**2).sum() / max(curvature, 1e-300))

        pull = np.vdot(radial, distance**2) / 2 - (breadth - np.log(2 / self.embedding.domain.size)) / 2**2
        freedom = variances[SMOOTH] * np.vdot(solution.precision, self.grams[SMOOTH])
        steps = np.clip(spectrum, -METRIC_STEP, METRIC_STEP) + np.clip(pull / (1 + freedom), -0.2, 0.2)
        stretched = self.root_metric @ axes * np.exp(steps / 2)
        spectrum, axes = np.linalg.eigh(stretched @ stretched.T)
        return (axes * np.log(np.clip(spectrum, 1e-11 * spectrum[-1], 1e12))) @ axes.T


def extend(embedding: Embedding, before: Surrogate | None, fit: Fit, new: Runs, robust: bool) -> Surrogate:
    """The posterior after more runs. `fit` holds the rows, centre and metric to go on with."""
    runs = fit.runs + new
    level = float(np.quantile(runs.values, 0.25, method="lower"))
    scale = tails.robust_deviation(runs.values) or abs(level) or 1.0
    scale = max(scale, 1e-290)
    ratio = float(np.clip(fit.scale, scale / 1e6, scale * 1e6) / scale) if len(fit.runs) > 3 else 1.0
    variances = fit.variances * np.where(np.arange(len(fit.variances)) == RELATIVE, 1, ratio**2)
    heights = np.zeros(len(new))
    if before is not None and robust:
        means = before.mean(before.sites(np.r_[embedding.embed(new.points), fit.centre[None]]))
        heights = np.maximum(means[:-1] - means[-1], 0)
    heights, inflations = ratio * np.r_[fit.heights, heights], np.r_[fit.inflations, np.ones(len(new))]
    surrogate = Surrogate(
        embedding, Fit(runs, fit.centre, fit.log_metric, variances, level, scale, heights, inflations)
    )
    surrogate.refit(2 + 8 * len(new) // len(runs), robust)
    return surrogate

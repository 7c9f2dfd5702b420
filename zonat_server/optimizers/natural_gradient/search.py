"""Sample a Gaussian, regress the values on its sufficient statistics, and step along the coefficients."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.arrays import Array
from zonat_server.estimators.regression import ESTIMATORS, is_flat, ridge
from zonat_server.optimizers.base import OUTSIDE, Batch, Progress, Recommendation, Results, Summary, draw_seeds
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.natural_gradient.family import SCALES, Gaussian
from zonat_server.optimizers.natural_gradient.settings import NaturalGradientSettings
from zonat_server.optimizers.natural_gradient.steps import Step, adaptive_step, plain_step, widening
from zonat_server.optimizers.projection import project

LARGEST_VALUE = 1e100  # so that squares stay finite
LARGEST_REPORTED_HESSIAN = 1000  # parameters
# Mean squares of a point's local coordinates, past which it says nothing about the current Gaussian.
FAR_FOR_OLD, FAR_FOR_FRESH = 25.0, 1e6


@dataclass(frozen=True)
class Derivatives:
    """The fitted quadratic at the mean. The diagonal family's Hessian is a vector."""

    value: float
    gradient: Array
    hessian: Array


@dataclass(frozen=True)
class Search:
    gaussian: Gaussian
    draws: Array  # the recent points, as they were before they were clipped to the bounds
    values: Array
    anchor: Array  # the last mean around which runs succeeded
    generation: int = 0
    unit: float = 0.0  # the standard deviation of the first batch's values
    model: Derivatives | None = None


@dataclass(frozen=True)
class NaturalGradient:
    settings: NaturalGradientSettings
    domain: Domain
    family: type[Gaussian]
    batch: int
    window: int  # points that a regression may reuse; 0 for a fresh batch each time

    def start(self) -> Search:
        gaussian = self._rescaled(self.family.standard(self.domain.start), 1.0)
        return Search(gaussian, np.empty((0, self.domain.size)), np.empty(0), gaussian.mean)

    def propose(self, state: Search, rng: np.random.Generator, progress: Progress) -> Batch:
        local = rng.standard_normal((self.batch, self.domain.size))
        if self.settings.plain:
            groups, roles = np.zeros(self.batch, np.int64), ("sample",) * self.batch
        else:
            local[1::2] = -local[:-1:2]
            groups, roles = np.arange(self.batch) // 2, (("plus", "minus") * self.batch)[: self.batch]
        draws = state.gaussian.from_local(local)
        memos = np.column_stack([np.full(self.batch, state.generation), draws])
        return Batch(self.domain.snap(draws), draw_seeds(rng, self.batch)[groups], groups, roles, memos)

    def due(self, state: Search) -> int:
        return self.batch

    def update(self, state: Search, results: Results, rng: np.random.Generator) -> Search:
        own, ran = results.groups != OUTSIDE, np.isfinite(results.values)
        values = np.clip(results.values, -LARGEST_VALUE, LARGEST_VALUE)
        memos = np.reshape([results.memos[row] for row in np.flatnonzero(own)], (-1, 1 + self.domain.size))
        draws, outside = memos[:, 1:], ran & ~own
        state = self._remember(state, (results.points[outside], values[outside]), (draws[ran[own]], values[own & ran]))
        if 2 * len(draws) < self.batch:  # imported results, or a study's last few
            return state
        gaussian, lag = state.gaussian, max(0.0, state.generation - memos[:, 0].mean())
        if ran[own].sum() < 2:
            retreat = replace(gaussian, mean=(gaussian.mean + state.anchor) / 2)
            return replace(state, gaussian=self._rescaled(retreat, 0.7 ** (1 / (1 + lag))) if state.model else retreat)
        state = replace(state, anchor=gaussian.mean, generation=state.generation + 1)
        if is_flat(state.values):
            return state
        failed = ~ran[own]
        # Away from failures, the more so the more there are: a few at random hardly move the mean.
        escape = -2 * failed.mean() * (failed - failed.mean()) @ gaussian.to_local(draws) / (~failed).sum()
        return self._descend(replace(state, unit=state.unit or float(state.values.std())), escape / (1 + lag), lag)

    def _remember(self, state: Search, imported: tuple[Array, Array], fresh: tuple[Array, Array]) -> Search:
        """All fresh results, and as many earlier ones as fit the window: the nearest imported, then the newest."""

        def distances(points: Array) -> Array:
            return (state.gaussian.to_local(points) ** 2).mean(axis=1)

        nearest_last = np.argsort(-distances(imported[0]), kind="stable")
        draws = np.vstack([state.draws, imported[0][nearest_last], fresh[0]])
        values = np.concatenate([state.values, imported[1][nearest_last], fresh[1]])
        limits = np.repeat([FAR_FOR_OLD, FAR_FOR_FRESH], [len(values) - len(fresh[1]), len(fresh[1])])
        kept = np.flatnonzero(distances(draws) < limits)[::-1][: max(self.window, len(fresh[1]))][::-1]
        return replace(state, draws=draws[kept], values=values[kept])

    def _descend(self, state: Search, escape: Array, lag: float) -> Search:
        settings, gaussian = self.settings, state.gaussian
        estimate, statistics = ESTIMATORS[settings.estimator], gaussian.statistics(gaussian.to_local(state.draws))
        ranked, vanilla = settings.utility == "rank", settings.estimator == "vanilla"
        utilities = rank_utilities(state.values) if ranked else state.values
        if vanilla:  # it depends on the parametrization, and in local coordinates it would be natural already
            coefficients = estimate(gaussian.statistics(state.draws - gaussian.mean), utilities, None)
            gradient, hessian = gaussian.model_to_local(*gaussian.quadratic(coefficients))
            unit = float(np.hypot.reduce(np.append(gradient, hessian / np.sqrt(2)))) or 1.0
        else:
            coefficients = estimate(statistics, utilities, settings.penalty)
            (gradient, hessian), unit = gaussian.quadratic(coefficients), float(utilities.std())

        if settings.plain:
            rate = settings.rate or (0.5 if ranked else 1 / state.unit)
            moved = self._moved(gaussian, plain_step(gaussian, gradient, hessian, rate), escape)
        else:
            gradient, hessian = gradient / unit, hessian / unit
            rate = 0.7 / (1 + lag) if settings.averages_moments else 1.5
            turn = min(0.5, 0.8 * np.sqrt(self.batch / len(coefficients)))
            step = adaptive_step(gaussian, gradient, hessian, rate, turn, lag)
            moved = self._moved(gaussian, step, escape)
            moved = self._rescaled(moved, widening(gradient, hessian, gaussian.to_local(moved.mean), lag))

        if ranked or vanilla:  # their coefficients are no model of the values
            coefficients = ridge(statistics, state.values)
        at_mean = gaussian.statistics(gaussian.to_local(moved.mean[None]))[0] - statistics.mean(axis=0)
        value = float(state.values.mean() + at_mean @ coefficients)
        model = Derivatives(value, *gaussian.model_at(*gaussian.quadratic(coefficients), moved.mean))
        return replace(state, gaussian=moved, model=model)

    def _moved(self, gaussian: Gaussian, step: Step, escape: Array) -> Gaussian:
        mean = project(gaussian.from_local(step.shift + escape), gaussian.covariance, self.domain)
        return replace(gaussian.stretched(step.stretches, step.axes), mean=mean)

    def _rescaled(self, gaussian: Gaussian, factor: float) -> Gaussian:
        """No wider than the box allows: outside it the clipped objective is flat."""
        scales = np.minimum(factor * gaussian.scales, (self.domain.upper - self.domain.lower) / 4)
        return replace(gaussian, scales=np.clip(scales, *SCALES))

    def recommend(self, state: Search) -> Recommendation:
        return Recommendation(state.gaussian.mean, state.model.value if state.model else np.nan, np.nan)

    def describe(self, state: Search) -> Summary:
        gaussian, model = state.gaussian, state.model
        if model is None or self.domain.size > LARGEST_REPORTED_HESSIAN:
            return Summary(gaussian.mean, gaussian.scales, model.gradient if model else None)
        hessian = np.diag(model.hessian) if model.hessian.ndim == 1 else model.hessian
        return Summary(gaussian.mean, gaussian.scales, model.gradient, hessian)


def rank_utilities(values: Array) -> Array:
    """NES's utilities, negated and with unit variance: log rank in the better half, flat in the worse."""
    from scipy.stats import rankdata  # slow to import

    utilities = np.minimum(0, np.log(rankdata(values) / (len(values) / 2 + 1)))
    return utilities / utilities.std()

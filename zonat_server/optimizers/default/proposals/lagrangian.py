"""The mean's step under limits and rules, equation (18): sequential quadratic programming on the fitted surfaces.

All is whitened. Limits are elastic, so where none of the steps keeps them, the step lessens their violation.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from zonat_server.arrays import Array
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.hazard import Fence
from zonat_server.optimizers.default.models.quadratic import Misfit, Quadratic
from zonat_server.optimizers.default.noise.sample import GROWING
from zonat_server.optimizers.default.proposals.chart import Chart
from zonat_server.optimizers.default.proposals.newton import CAUTION, TRUST_RADIUS, Move, descend, floored

ELASTICITY = 1e-8  # a limit's violation over its multiplier
PASSES = 2
AT_THE_END = 1.7  # standard errors by which the search comes to stand back, as its answer will
VISIBLE = 8.0  # standard errors by which a limit must change across the distribution
MARGINS = np.r_[0, 0.7, np.geomspace(1.2, 4, 20), np.geomspace(4.6, 12, 6), 20, 50, 1e3]


class Step(NamedTuple):
    move: Move  # of the Lagrangian, with what the mean presses on as walls
    model: Quadratic  # with the Lagrangian's variances and errors
    rise: float  # a typical run's, as that model counts it
    pressure: Array  # the sum of the unit normals of what it presses on
    haze: float = 0.0  # if limits are among those, the most error in one over what its slope allows


class Lagrangian:
    def __init__(self, fit: Fit[Quadratic], chart: Chart, fence: Fence | None = None) -> None:
        self.fit, self.chart, self.frame = fit, chart, fit.posterior.frame
        self.goal, *self.limits = (each.posterior.surface for each in (fit, *fit.limits))
        self.radius, self.origin = TRUST_RADIUS * chart.size**0.5, np.zeros(chart.size)
        frame = self.frame
        room = np.r_[(chart.upper - frame.mean) / frame.spread, (frame.mean - chart.lower) / frame.spread]
        close = room < 4 * self.radius
        self.bounds, self.room = np.r_[frame.normals, -frame.normals][close], room[close]
        self.boxed = len(self.room)  # the last rows, which a plain step keeps by itself
        if fence:
            normal, behind = fence.whitened(frame)
            self.bounds, self.room = np.r_[normal[None], self.bounds], np.r_[behind, self.room]

    def step(self, caution: float = 0.0) -> Step:
        """The plain Newton step, if that breaks nothing. Limits are tightened by `caution` standard errors."""
        fit, shift, (_, gradient, hessian) = self.fit, self.origin, self.goal.at(self.origin)
        plain = descend(fit.posterior, self.chart.lower, self.chart.upper)
        far = np.linalg.norm(plain.shift) > 1.01 * self.radius
        errors, slopes = self._errors(shift), [np.linalg.norm(limit.at(shift)[1]) for limit in self.limits]
        margins = np.minimum(caution * errors, np.multiply(slopes, 0.5))
        excesses = self._linearised(plain.shift, CAUTION * self._errors(plain.shift) if far else margins)[1]
        if (excesses[: len(excesses) - self.boxed] <= 0).all():
            return Step(plain, fit.posterior, fit.typical_rise, self.origin)
        prices = np.zeros(len(excesses))
        for number in range(1 + PASSES):  # the first only finds multipliers, without which there is no curvature
            rows, excesses, bends = self._linearised(shift, margins)
            bend = self._curvature(shift, prices, bends)
            curvatures, axes = np.linalg.eigh(hessian + bend)
            curvatures = floored(curvatures, self._model(prices).curvature_error, gradient)
            slopes, excesses = (gradient - bend @ shift) @ axes, excesses - rows @ shift
            turned, prices = self._within_radius(curvatures, slopes, rows @ axes, excesses)
            shift = axes @ turned * bool(number)
        rows, _, bends = self._linearised(shift)
        lengths, bend = np.linalg.norm(rows, axis=1) + 1e-100, self._curvature(shift, prices, bends)
        # A wall narrows the distribution across it. That must not hide a noisy limit's slope.
        errors = np.array([limit.posterior.gradient_error for limit in fit.limits])
        walls = prices * (lengths - VISIBLE * np.pad(errors, (0, len(rows) - len(errors)))).clip(0)
        changes = lengths[: len(bends)] + [np.linalg.norm(each) / 2 for each in bends]
        haze = VISIBLE * errors / changes * (prices[: len(bends)] > 0)
        hessian = self.goal.at(shift)[2] + bend + (rows.T * (walls / lengths**2)) @ rows
        move = Move(gradient + prices @ rows - bend @ shift, shift, hessian, self.origin)
        return Step(move, self._model(prices), 1.0, (prices > 0) / lengths @ rows, float(haze.max(initial=0)))

    def standing_back(self, point: Array) -> Array:
        """The nearest points that touch what the mean presses on, with the limits ever more standard errors away."""
        shift, pull = self.frame.whiten(point), -self.step(AT_THE_END).pressure * self.radius
        (rows, excesses, _), errors, ones = self._linearised(shift), self._errors(shift), np.ones(len(shift))
        errors = np.pad(errors, (0, len(rows) - len(errors)))
        moves = [self._within_radius(ones, pull, rows, excesses + margin * errors, 3)[0] for margin in MARGINS]
        return self.frame.locate(shift + np.array(moves))

    def _errors(self, shift: Array) -> Array:
        return self.fit.margins(self.frame.locate(shift[None]))[1][0]

    def _linearised(self, shift: Array, margins: Array | float = 0) -> tuple[Array, Array, list[Array]]:
        """Gradients and excesses: of the limits, the rules and the bounds. Also the limits' Hessians."""
        limits = [surface.at(shift) for surface in self.limits]
        excesses = np.array([each[0] - limit.threshold for each, limit in zip(limits, self.fit.limits, strict=True)])
        broken, slopes = self.chart.rules(self.frame.locate(shift[None]))
        rows = np.vstack([*(each[1] for each in limits), slopes[0] @ self.frame.factor, self.bounds])
        return rows, np.r_[excesses + margins, broken[0], self.bounds @ shift - self.room], [each[2] for each in limits]

    def _curvature(self, shift: Array, prices: Array, bends: list[Array]) -> Array:
        of_rules = self.chart.curvature(self.frame.locate(shift), prices[len(bends) : len(prices) - len(self.room)])
        return sum(map(np.multiply, prices, bends)) + self.frame.factor.T @ of_rules @ self.frame.factor

    def _model(self, prices: Array) -> Quadratic:
        """The fits' errors count as independent. What grows with the value is stated for a rise of 1."""
        fits, growing = (self.fit, *self.fit.limits), [*GROWING, Misfit.GROWING_RIPPLES]
        weights, models = np.r_[1, prices[: len(self.limits)]], [fit.posterior for fit in fits]
        variances = np.array([model.variances for model in models])
        variances[:, growing] *= np.c_[[fit.typical_rise**2 for fit in fits]]
        errors = np.sqrt(weights**2 @ np.array([(each.gradient_error, each.curvature_error) for each in models]) ** 2)
        variances = np.average(variances, 0, weights**2)  # so that they stay in units
        return replace(models[0], variances=variances, gradient_error=errors[0], curvature_error=errors[1])

    def _within_radius(
        self, curvatures: Array, gradient: Array, rows: Array, excesses: Array, radii: float = 1
    ) -> tuple[Array, Array]:
        """The step and its multipliers, with as much added to the curvatures as keeps it in the trust region."""
        radius, elastic = radii * self.radius, np.where(np.arange(len(rows)) < len(self.limits), ELASTICITY, 0.0)

        def solved(log_damping: float) -> tuple[Array, Array]:
            return quadratic_program(curvatures + np.exp(log_damping), gradient, rows, excesses, elastic)

        def too_long(log_damping: float) -> float:
            return float(np.log(np.linalg.norm(solved(log_damping)[0]) / radius + 1e-9))

        least, most = np.log(1e-6 * curvatures.min()), 60.0
        settled = too_long(least) <= 0 or too_long(most) > 0
        step, prices = solved(least if settled else optimize.brentq(too_long, least, most, xtol=0.03))
        return step * radius / max(float(np.linalg.norm(step)), radius), prices


def quadratic_program(
    curvatures: Array, gradient: Array, rows: Array, excesses: Array, elasticities: Array
) -> tuple[Array, Array]:
    """The least of gradient's + s'diag(curvatures)s / 2 with excesses + rows s <= elasticities * multipliers.

    Its dual is a non-negative least squares problem.
    """
    if not len(rows):
        return -gradient / curvatures, excesses
    coupling = (rows / curvatures) @ rows.T + np.diag(elasticities)
    scales = np.sqrt(coupling.diagonal()) + 1e-150
    root = np.linalg.cholesky(coupling / np.outer(scales, scales) + 1e-11 * np.eye(len(rows)))
    broken = (excesses - rows @ (gradient / curvatures)) / scales
    # A constraint that is very slack would swamp the others in rounding.
    broken = np.maximum(broken, -1e4 * max(broken.max(), 0))
    targets = linalg.solve_triangular(root, broken, lower=True, check_finite=False)
    multipliers = optimize.nnls(root.T, targets, maxiter=30 * len(rows))[0] / scales
    return -(gradient + multipliers @ rows) / curvatures, multipliers

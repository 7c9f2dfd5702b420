"""A Gaussian search distribution, steered by Bayesian regression on its sufficient statistics."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from zonat_server.optimizers.base import Batch, Farm, Recommendation, Results, Summary, draw_seeds
from zonat_server.optimizers.domain import Array, Domain

FULL_UP_TO = 24


@dataclass(frozen=True)
class State:
    mean: Array
    factor: Array
    path: Array
    points: Array
    values: Array
    variances: Array  # priors of the linear, isotropic and other quadratic terms; noise; misfit
    unit: float = 0.0
    value: float = np.nan
    gradient: Array | None = None
    hessian: Array | None = None


def _fit(u: Array, y: Array, variances: Array) -> tuple[float, Array, Array, float, Array]:
    n, d = u.shape
    upper = np.triu_indices(d if d <= FULL_UP_TO else 0, 1)
    r2 = (u**2).sum(1) / d
    stats = np.c_[np.ones(n), u, (r2 - 1) * np.sqrt(d / 2), (u**2 - 1) / np.sqrt(2), u[:, upper[0]] * u[:, upper[1]]]
    group = np.r_[0, np.full(d, 1), 2, np.full(d + len(upper[0]), 3)]
    prior, (noise, misfit), remainder = np.r_[1e4, variances[:3]], variances[3:], (r2 + 0.05) ** 3
    for _ in range(2):
        total = noise + misfit * remainder
        weighted = stats / np.sqrt(total)[:, None]
        precision = weighted.T @ weighted + np.diag(1 / prior[group])
        precision[np.diag_indices_from(precision)] *= 1 + 1e-10
        root = lapack.dtrtri(np.linalg.cholesky(precision), lower=1)[0]
        coef, coef_var = root.T @ (root @ (stats.T @ (y / total))), (root**2).sum(0)
        for k in (1, 2, 3):
            determined = max((1 - coef_var[group == k] / prior[k]).sum(), 0)
            prior[k] = np.clip(((coef[group == k] ** 2).sum() + 0.1 * prior[k]) / (determined + 0.1), 1e-5, 1e3)
        freedom = 1 - np.minimum(((weighted @ root.T) ** 2).sum(1), 0.999)
        z2 = (y - stats @ coef) ** 2 / (total * freedom)
        shares = np.array([np.full(n, noise), misfit * remainder]) * freedom / total
        noise, misfit = np.clip([noise, misfit] * (shares @ z2 + 0.5) / (shares.sum(1) + 0.5), 1e-8, 1e3)
        noise, misfit = max(noise, 1e-3 * misfit), max(misfit, 1e-3 * noise)
    hessian = np.zeros((d, d))
    hessian[upper] = coef[2 * d + 2 :]
    hessian = hessian + hessian.T + np.diag(np.sqrt(2) * coef[d + 2 : 2 * d + 2] + np.sqrt(2 / d) * coef[d + 1])
    doubt = np.sqrt(d * coef_var[2 * d + 2 if upper[0].size else d + 2 :].mean())
    return coef[0] - np.trace(hessian) / 2, coef[1 : d + 1], hessian, doubt, np.r_[prior[1:], noise, misfit]


def _damped_newton(curvature: Array, gradient: Array, radius: float) -> Array:
    low, high = 0.0, float(np.linalg.norm(gradient)) / radius
    for _ in range(30):
        damping = (low + high) / 2
        low, high = (damping, high) if np.linalg.norm(gradient / (curvature + damping)) > radius else (low, damping)
    return -gradient / (curvature + high)


@dataclass(frozen=True)
class BayesianSearch:
    domain: Domain
    budget: int

    @property
    def pairs(self) -> int:
        return min(self.domain.size, max(3, self.domain.size // 2))

    def start(self) -> State:
        d = self.domain.size
        variances = np.array([1, 1, 0.1, 0.1, 0.1])
        return State(self.domain.start, 0.6 * np.eye(d), np.zeros(d), np.empty((0, d)), np.empty(0), variances)

    def propose(self, state: State, rng: np.random.Generator, farm: Farm) -> Batch:
        d, pairs = self.domain.size, self.pairs
        u = np.linalg.qr(rng.normal(size=(d, pairs)))[0].T * np.sqrt(rng.chisquare(d, pairs))[:, None]
        u = np.r_[np.zeros((2, d)), np.stack([u, -u], 1).reshape(-1, d)]
        groups = np.r_[0, 1, np.repeat(np.arange(pairs), 2) + 2]
        points = self.domain.snap(state.mean + u @ state.factor.T)
        roles = ("centre",) * 2 + ("plus", "minus") * pairs
        return Batch(points, draw_seeds(rng, pairs + 2)[groups], groups, roles, np.empty((len(u), 0)))

    def due(self, state: State) -> int:
        return 2 * self.pairs + 2

    def update(self, state: State, results: Results, rng: np.random.Generator) -> State:
        d = self.domain.size
        points, values = np.r_[state.points, results.points], np.r_[state.values, results.values]
        u = np.linalg.solve(state.factor, (points - state.mean).T).T
        near = np.sort(np.argsort((u**2).sum(1))[: min(3000, 15 * (2 + d * (d + 3) // 2))])
        state = replace(state, points=points[near], values=values[near])
        u, values = u[near], values[near]
        finite = values[np.isfinite(values)]
        if len(finite) < 3:
            return state
        recent = finite[-self.due(state) :]
        level, unit = np.median(recent), float(np.abs(recent - np.median(recent)).mean())
        if not 0 < unit < np.inf:
            return state
        y = np.clip((np.where(np.isfinite(values), values, recent.max()) - level) / unit, -1e6, 1e6)
        variances = np.clip(state.variances * min((state.unit or unit) / unit, 1e6) ** 2, 1e-8, 1e3)
        value, gradient, hessian, doubt, variances = _fit(u, y, variances)
        curvature, axes = np.linalg.eigh(hessian)
        radius = 0.6 * np.sqrt(d)
        move = axes @ _damped_newton(np.hypot(np.maximum(curvature, 0), doubt) + 1e-12, axes.T @ gradient, radius)
        mean = np.clip(state.mean + state.factor @ move, self.domain.lower, self.domain.upper)
        move = np.linalg.solve(state.factor, mean - state.mean)
        path = 0.7 * state.path + 0.3 * move / radius
        logs = 0.5 * np.log(curvature**2 + doubt**2 + (0.3 * np.linalg.norm(gradient) / d) ** 2 + 1e-24)
        factor = state.factor @ (axes * np.exp(np.clip(-0.125 * (logs - logs.mean()), -0.3, 0.3))) @ axes.T
        balance, speed = np.tanh(0.5 * np.log(variances[3] / variances[4])), float(np.linalg.norm(path))
        growth = balance * max(0, 1 - 2 * speed) + 1.5 * max(0, speed - 0.5)
        left, widths, right = np.linalg.svd(factor * np.exp(0.15 * growth * (0.4 if balance > 0 else 1)))
        widest = min(1e3, 0.3 * (self.domain.upper - self.domain.lower).max())
        inverse = np.linalg.inv(state.factor)
        return replace(
            state,
            mean=mean,
            factor=(left * np.clip(widths, 1e-10, widest)) @ right,
            path=path,
            variances=variances,
            unit=unit,
            value=float(level + unit * (value + gradient @ move + move @ hessian @ move / 2)),
            gradient=unit * (gradient + hessian @ move) @ inverse,
            hessian=unit * inverse.T @ hessian @ inverse,
        )

    def recommend(self, state: State) -> Recommendation:
        return Recommendation(self.domain.snap(state.mean), state.value, np.nan)

    def describe(self, state: State) -> Summary:
        return Summary(state.mean, np.linalg.norm(state.factor, axis=1), state.gradient, state.hessian)

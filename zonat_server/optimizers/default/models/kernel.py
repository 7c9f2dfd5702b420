"""The global model of a mixed space, equation (11): a Gaussian process over the embedded point.

Its kernel is a sum: linear and quadratic terms, a smooth and a rough remainder, and terms in one coordinate each.
Evidence sets the size of each, and the metric that the first ones are taken in.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from zonat_server.arrays import Array, Integers, Mask
from zonat_server.estimators.variance_components import Solution, covariance_of, evidence_step, solve
from zonat_server.optimizers.default.noise.sample import AT_CENTRE, Checks, Noise, Sample

SEED_SLOPE, LINEAR, QUADRATIC, SMOOTH, ROUGH, OWN, BOWL, AXES, WAVES, RIPPLES = range(len(Noise), len(Noise) + 10)
FIRST_VARIANCES = np.array([0.03, 0.003, 0.003, 1e-4, 0.003, 0.3, 0.1, 0.5, 0.01, 0.003, 0.1, 0.1, 0.03, 0.01])
FINE = [Noise.GROWING, Noise.GROWING_SEED, SEED_SLOPE, ROUGH, OWN, WAVES, RIPPLES]
LEVEL_VARIANCE = 4.0
# Over the noise, where runs are won or lost. The first few show so little that the evidence would call the mean flat.
LEAST_SIGNAL = 0.1
FREQUENCIES = np.array([1.0, 2.1, 3.4]), np.array([5.0, 7.1, 9.6, 12.7, 16.3, 20.9])  # of waves and of ripples
LARGEST_TURN, LARGEST_ZOOM = 0.5, 0.2  # a step's change in the logarithm of the metric's shape, and of its size


@dataclass(frozen=True)
class Prior:
    breadth: float  # the metric, times the number of parameters
    deviation: float  # of its logarithm along an axis
    rows: float = 0.0  # that the first variances are worth
    coarse: int = 0  # rows, below which the fine terms would only mimic the noise
    rugged: bool = False  # features may be so narrow that luck passes for them: on reals they reveal basins


LOOSE = Prior(2.0, 2.0)
# Few runs need a firmer prior, and one that expects more turns.
FIRM = Prior(8.0, 0.7, 8.0, 100, rugged=True)


@dataclass(frozen=True)
class Sites:
    """Points as the kernel sees them."""

    offsets: Array
    whitened: Array
    features: Array  # the statistics that are sums over single coordinates

    @cached_property
    def firsts(self) -> Integers:
        """Points that rounding cannot tell apart count as one, and so do chains of them, or no covariance results."""
        firsts = (_products(self.whitened, self.whitened)[1] == 0).argmax(1)
        while (firsts != firsts[firsts]).any():
            firsts = firsts[firsts]
        return firsts


def _products(left: Array, right: Array) -> tuple[Array, Array]:
    """Inner products, and squared distances: 0 where they are within rounding."""
    inner = left @ right.T
    norms = np.add.outer((left**2).sum(1), (right**2).sum(1))
    squared = norms - 2 * inner
    squared[squared <= 1e-14 * norms] = 0
    return inner, squared


def _radial(left: Sites, right: Sites) -> tuple[Array, Array, Array, Mask]:
    """Inner products, distances, exp(-distance), and where the points coincide."""
    inner, squared = _products(left.whitened, right.whitened)
    close = squared == 0
    same = np.where(close.any(1), right.firsts[close.argmax(1)], -1)[:, None] == right.firsts
    distance = np.sqrt(squared, out=squared)
    return inner, distance, np.exp(-np.minimum(distance, 60)), same


def _matern(distance: Array, decay: Array) -> Array:
    return ((distance / 3 + 1) * distance + 1) * decay


def _rough(decay: Array) -> Array:
    return np.square(np.square(np.square(decay)))


@dataclass(frozen=True)
class Kernel:
    """Wherever there is curvature there is also a slope to match it (`tilt`, and the bowl's linear part). Otherwise
    evidence would shrink the slope, and so confirm that the centre is the optimum.
    """

    centre: Array
    log_metric: Array
    hot: int  # the leading columns, which stand for choices
    parameters: int
    prior: Prior

    @classmethod
    def around(cls, centre: Array, hot: int, parameters: int, prior: Prior = LOOSE) -> "Kernel":
        return cls(centre, np.log(prior.breadth / parameters) * np.eye(len(centre)), hot, parameters, prior)

    @cached_property
    def root_metric(self) -> Array:
        spectrum, axes = np.linalg.eigh(self.log_metric)
        return (axes * np.exp(spectrum / 2)) @ axes.T

    @cached_property
    def tilt(self) -> float:
        return float((self.root_metric**2).sum() / 2)

    @cached_property
    def layout(self) -> tuple[Integers, Integers]:
        """Each feature's coordinate, and its group."""
        numbers = np.arange(self.hot, len(self.centre))
        periodic = [np.tile(np.repeat(numbers, len(each)), 2) for each in FREQUENCIES]
        owners = [np.r_[-1, numbers], np.r_[np.arange(len(self.centre)), numbers], *periodic]
        return np.concatenate(owners), np.repeat([BOWL, AXES, WAVES, RIPPLES], list(map(len, owners)))

    def linear_variance(self, variances: Array) -> float:
        return float(variances[LINEAR] + self.tilt * variances[QUADRATIC])

    def sites(self, vectors: Array) -> Sites:
        offsets, root = vectors - self.centre, self.parameters**0.5
        numbers = offsets[:, self.hot :]
        parts = [(numbers**2).sum(1, keepdims=True) / root, 2 * numbers / root, offsets, numbers**2 / 2]
        for each in FREQUENCIES:
            phases = (numbers[:, :, None] * each).reshape(len(numbers), -1).astype(np.float32)  # for speed
            parts += [np.sin(phases) / len(each) ** 0.5, (1 - np.cos(phases)) / len(each) ** 0.5]
        return Sites(offsets, offsets @ self.root_metric, np.hstack(parts) / root)

    def between(self, variances: Array, left: Sites, right: Sites) -> Array:
        inner, distance, decay, same = _radial(left, right)
        total = (left.features * variances[self.layout[1]]) @ right.features.T
        total += (variances[QUADRATIC] * inner + self.linear_variance(variances)) * inner + LEVEL_VARIANCE
        total += variances[SMOOTH] * _matern(distance, decay) + variances[ROUGH] * _rough(decay)
        total[same] += variances[OWN]
        return total


@dataclass(frozen=True)
class Process:
    optimism: ClassVar[float] = 1.5
    kernel: Kernel
    variances: Array
    points: Array
    whitener: Array  # the inverse Cholesky factor of the rows' covariance
    weights: Array
    next_log_metric: Array

    @cached_property
    def known(self) -> Sites:
        return self.kernel.sites(self.points)

    def _cross(self, sites: Sites) -> Array:
        return self.kernel.between(self.variances, sites, self.known)

    def mean(self, points: Array) -> Array:
        return self._cross(self.kernel.sites(points)) @ self.weights[:, 0]

    def predict(self, points: Array) -> tuple[Array, Array]:
        kernel, variances, sites = self.kernel, self.variances, self.kernel.sites(points)
        cross, norms = self._cross(sites), (sites.whitened**2).sum(1)
        prior = (variances[QUADRATIC] * norms + kernel.linear_variance(variances)) * norms + LEVEL_VARIANCE
        prior += sites.features**2 @ variances[kernel.layout[1]] + variances[[SMOOTH, ROUGH, OWN]].sum()
        return cross @ self.weights, np.maximum(prior - ((cross @ self.whitener.T) ** 2).sum(1), 1e-14 * prior)

    def joint(self, points: Array) -> tuple[Array, Array]:
        sites = self.kernel.sites(points)
        explained = (cross := self._cross(sites)) @ self.whitener.T
        return cross @ self.weights, self.kernel.between(self.variances, sites, sites) - explained @ explained.T

    def derivatives(self, vector: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian of the mean, without its rough parts and ripples."""
        kernel, variances, weights, known = self.kernel, self.variances, self.weights[:, 0], self.known.whitened
        here = (vector - kernel.centre) @ kernel.root_metric
        offsets = here - known
        distance = np.linalg.norm(offsets, axis=1)
        smooth = variances[SMOOTH] * weights * np.exp(-distance) / 3
        hessian = 2 * variances[QUADRATIC] * (known.T * weights) @ known
        gradient = kernel.linear_variance(variances) * weights @ known + hessian @ here
        gradient -= (smooth * (1 + distance)) @ offsets
        hessian += (offsets.T * smooth) @ offsets - smooth @ (1 + distance) * np.eye(len(here))
        gradient, hessian = kernel.root_metric @ gradient, kernel.root_metric @ hessian @ kernel.root_metric

        # The features are sums over coordinates, so one difference along the diagonal serves all coordinates.
        (owners, groups), step = kernel.layout, 0.05
        coefficients, shifted = variances[groups] * (weights @ self.known.features), vector + np.c_[[step, -step, 0]]
        along = kernel.sites(shifted).features * coefficients * (groups < RIPPLES)
        sums = np.array([np.bincount(owners[1:], row[1:], len(here)) for row in along])
        sums[:, kernel.hot :] += coefficients[0] * (shifted - kernel.centre)[:, kernel.hot :] ** 2 / kernel.parameters
        plus, minus = sums[:2] - sums[2]
        return gradient + (plus - minus) / (2 * step), hessian + np.diag(plus + minus) / step**2


def fit(sample: Sample, earlier: Process | None, kernel: Kernel, window: int) -> tuple[Process, Checks]:
    """`kernel` is about the best point. Of more rows than `window`, repeats are merged, and then old ones left out."""
    variances, fresh, sample = FIRST_VARIANCES, int(sample.fresh.sum()), sample.merged(window)
    if earlier:
        if not sample.game:  # wins and losses tell so little of the metric that it would wander
            kernel = replace(kernel, log_metric=earlier.next_log_metric)
        variances = sample.rescaled(earlier.variances)
    # The first rows stay, since they alone show what the search has left behind; and so do the most promising.
    staying = np.r_[: window // 8, np.argsort(sample.rises, kind="stable")[: window // 4]]
    sample = sample[np.sort(np.argsort(np.isin(np.arange(len(sample)), staying), kind="stable")[-window - fresh :])]

    known, diagonals = kernel.sites(sample.points), sample.own
    geometry = _radial(known, known)
    grams = _grams(kernel, known, geometry, sample)
    sizes = np.r_[diagonals.sum(1), np.einsum("kii->k", grams)] / len(sample)
    largest = 1e4 * (1 + np.mean(sample.targets[:, 0] ** 2)) / np.maximum(sizes, 1e-12)
    pulls = kernel.prior.rows * np.where(np.arange(len(variances)) < LINEAR, 0.5, 1)
    fixed = np.diag(sample.allowances) + LEVEL_VARIANCE
    for remaining in reversed(range(3 + 8 * fresh // len(sample))):
        solution = solve(covariance_of(variances, grams, diagonals) + fixed, sample.targets)
        if remaining:
            variances = evidence_step(variances, grams, diagonals, solution, sample.pure_error(variances))
            variances = np.clip(variances, 1e-20, largest)
            unexplained = variances[[*AT_CENTRE, OWN]].sum()  # by the evidence: the prior's pull is no misfit
            variances *= (FIRST_VARIANCES / variances) ** (pulls / max(len(sample), 8))
            coarse = len(sample) < kernel.prior.coarse or sample.coarse
            if coarse or (sample.noise_limit < np.inf and not kernel.prior.rugged):
                variances[FINE if coarse else ROUGH] = 1e-12
                if variances[AT_CENTRE].sum() > sample.noise_limit:
                    variances = sample.limited(variances)
                # What repeats rule out as noise is misfit.
                variances[OWN] = max(unexplained - sample.noise_limit, 1e-12)
            if sample.game:  # a chance levels off, so a trend would only draw runs to the corners, which tell nothing
                variances[[LINEAR, QUADRATIC, *FINE]] = 1e-12
                variances[SMOOTH] = max(variances[SMOOTH], LEAST_SIGNAL * variances[AT_CENTRE].sum())
            if sample.probit:
                variances[[*AT_CENTRE, OWN]] = 1, 1e-12, 1e-12

    metric = _next_log_metric(kernel, variances, known.whitened, geometry, solution)
    weights, seeded = solution.weights, slice(SEED_SLOPE + 1 - Noise.SEED)
    posterior = Process(kernel, variances, sample.points, solution.whitener, weights, metric)
    shared = variances[Noise.SEED : SEED_SLOPE + 1] @ (grams[seeded] @ weights[:, 0])
    return posterior, Checks.in_dual_form(sample, variances, weights, np.diag(solution.precision), shared)


def _grams(kernel: Kernel, known: Sites, geometry: tuple[np.ndarray, ...], sample: Sample) -> Array:
    """One for each variance from `Noise.SEED` on."""
    inner, distance, decay, same = geometry
    grams, same_seed = np.empty((len(FIRST_VARIANCES), *inner.shape)), sample.same_seed()
    for group, loadings in enumerate(sample.loadings, int(Noise.SEED)):
        np.multiply(np.outer(loadings, loadings), same_seed, out=grams[group])
    # Where nothing rises, as with results of 0 or 1, noise that grew with distance would pass luck off as certainty.
    np.multiply(grams[Noise.SEED] * sample.rises.any(), inner, out=grams[SEED_SLOPE])
    grams[LINEAR], grams[QUADRATIC], grams[OWN] = inner, inner * (inner + kernel.tilt), same
    grams[SMOOTH], grams[ROUGH] = _matern(distance, decay), _rough(decay)
    for group in BOWL, AXES, WAVES, RIPPLES:
        columns = known.features[:, kernel.layout[1] == group]
        np.matmul(columns, columns.T.copy(), out=grams[group])
    return grams[Noise.SEED :]


def _next_log_metric(
    kernel: Kernel, variances: Array, known: Array, geometry: tuple[np.ndarray, ...], solution: Solution
) -> Array:
    """A step up the evidence, as long as its Fisher information advises, under a prior for the user's own axes."""
    inner, distance, decay, _ = geometry
    by_inner = kernel.linear_variance(variances) + 2 * variances[QUADRATIC] * inner  # the kernel's derivatives
    by_distance = -variances[SMOOTH] / 6 * (1 + distance) * decay
    surplus = np.outer(solution.weights[:, 0], solution.weights[:, 0]) - solution.precision
    radial = surplus * by_distance
    gradient = known.T @ (surplus * by_inner / 2 - radial) @ known + (known.T * radial.sum(1)) @ known

    size, prior = len(kernel.centre), kernel.prior
    identity, breadth = np.eye(size), np.trace(kernel.log_metric) / size
    stiffness = np.where(identity, prior.deviation**-2, size / 10)
    gradient -= stiffness * (kernel.log_metric - breadth * identity)
    gradient -= np.trace(gradient) / size * identity
    turned = known @ gradient @ known.T
    change = by_inner * turned + by_distance * (np.add.outer(np.diag(turned), np.diag(turned)) - 2 * turned)
    change = solution.precision @ change
    curvature = max(np.vdot(change, change.T) / 2, 0) + (stiffness * gradient**2).sum()
    turns, axes = np.linalg.eigh(gradient * ((gradient**2).sum() / max(curvature, 1e-300)))

    pull = np.vdot(radial, distance**2) / 2 - (breadth - np.log(prior.breadth / kernel.parameters)) / prior.deviation**2
    freedom = max(variances[SMOOTH] * np.vdot(solution.precision, _matern(distance, decay)), 0)
    steps = np.clip(turns, -LARGEST_TURN, LARGEST_TURN) + np.clip(pull / (1 + freedom), -LARGEST_ZOOM, LARGEST_ZOOM)
    stretched = kernel.root_metric @ axes * np.exp(steps / 2)
    spectrum, axes = np.linalg.eigh(stretched @ stretched.T)
    return (axes * np.log(np.clip(spectrum, max(1e-11 * spectrum[-1], 1e-30), 1e12))) @ axes.T

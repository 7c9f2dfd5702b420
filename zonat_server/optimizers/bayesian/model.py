"""The local model of the objective: one regression that tells signal, noise and misfit apart."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from zonat_server.estimators.bayesian_basis import Basis, Group, Surface, squared_radii
from zonat_server.estimators.bayesian_ridge import Patterns, Posterior, regress
from zonat_server.optimizers.bayesian.archive import Archive
from zonat_server.optimizers.bayesian.values import soften
from zonat_server.optimizers.domain import Array

MOST_PASSES = 4
KNEE_RANGE = (-1.0, 8.0)  # logarithms, in units
KNEE_RATE = 0.15
KNEE_DRIFT = 0.1  # towards no cap, as a cap that is not needed can hide the evidence against it
LEAST_OFFSET = 0.1
LEAST_SHAPE_ERROR = 0.05
PROBES = 16
KMIN = -1.0
STEIN = 1.0


class Source(IntEnum):
    """Why a value departs from the surface. Repeats differ by noise only."""

    NOISE = 0
    SEED_NOISE = 1  # the part that a pair shares, where the simulator honours seeds
    GROWING_NOISE = 2  # in proportion to the value's excess over the centre's
    GROWING_SEED_NOISE = 3
    RIPPLES = 4
    GROWING_RIPPLES = 5
    EVEN_MISFIT = 6  # products that are not among the terms
    ODD_MISFIT = 7
    KERNEL = 8  # what the anchors miss; its variance is the kernel's own


# One vector holds the sources' variances, and after them the groups'.
SLOTS = np.array([Source.KERNEL if group is Group.KERNEL else len(Source) + group for group in Group])


def first_variances(size: int) -> Array:
    sources = [0.03, 0.003, 0.01, 0.003, 0.003, 0.003, 0.003, 0.003, 0.01]
    return np.array([*sources, 1 / size, 1 / size, 0.01, 0.1 / size, 0.1 / size**2])


def error_variance(variances: Array, radii: Array | float, excess: Array | float) -> Array:
    """Roughly, of a run at these squared radii and this far above the centre."""
    return (
        variances[[Source.NOISE, Source.RIPPLES]].sum()
        + variances[[Source.GROWING_NOISE, Source.GROWING_RIPPLES]].sum() * excess**2
        + variances[Source.EVEN_MISFIT] * radii**2
        + variances[[Source.ODD_MISFIT, Source.KERNEL]].sum() * radii**3
    )


@dataclass(frozen=True)
class Sample:
    """The rows of one fit. Points are whitened and values are in units."""

    rows: Archive
    excess: Array  # over the centre's value, judged without the row's own noise
    typical_excess: float
    cap_start: float
    ceiling: float


@dataclass(frozen=True)
class Model:
    basis: Basis
    posterior: Posterior
    surface: Surface
    variances: Array
    knee: float
    gradient_error: float  # the standard error of one whitened component
    curvature_error: float  # and of one eigenvalue

    def error(self, point: Array, from_centre: bool) -> float:
        """The standard error of the surface at `point`, or of its change from the centre."""
        none = np.empty(0, np.intp)
        features, missed, _ = self.basis.features(np.array([point, 0 * point]), none, none)
        radius = point @ point / len(point)
        misfit = self.variances[[Source.KERNEL, Source.EVEN_MISFIT, Source.ODD_MISFIT]] @ [
            missed[0],
            radius**2,
            radius**3,
        ]
        return float(np.sqrt(self.posterior.covariance_trace(features[0] - from_centre * features[1]) + misfit))


def fit(sample: Sample, basis: Basis, variances: Array, knee: float, rng: np.random.Generator) -> Model:
    """Carry on from the last fit's variances and knee. One pass is enough unless the new rows surprise."""
    rows, size = sample.rows, basis.size
    first, second = rows.pairs()
    features, missed, missed_shared = basis.features(rows.points, first, second)
    radii, excess = squared_radii(rows.points), sample.excess
    repeat, ones = 1.0 * rows.centres[first], np.ones(len(rows))
    inner = np.einsum("ij,ij->i", rows.points[first], rows.points[second]) / size
    both, none = excess[first] * excess[second], np.zeros(len(first))
    patterns = Patterns(  # in the order of `Source`
        np.array([ones, ones, excess**2, excess**2, ones, excess**2, radii**2, radii**3, missed]),
        np.array(
            [none, 1 - repeat, none, both * (1 - repeat), repeat, both * repeat, inner**2, inner**3, missed_shared]
        ),
        first,
        second,
    )
    # Besides today's cap, a harder and a softer one: they cost two more columns.
    caps = [soften(rows.values, sample.cap_start, np.exp(knee + change) + sample.ceiling) for change in (0, -1, 1)]
    targets, log_slopes = np.transpose(caps, (1, 2, 0))

    inflation = rows.inflation
    for _ in range(MOST_PASSES):
        posterior = regress(features, SLOTS[basis.groups], targets, patterns, variances, inflation)
        surprise = (posterior.inflation / inflation).max() > 4
        surprise |= np.abs(np.log(posterior.gains[posterior.freedom > 3])).max(initial=0) > 1.2
        inflation, variances = posterior.inflation, _next_variances(variances, posterior, sample)
        if not surprise:
            break

    nearness = 1 / (1 + (radii / 3) ** 2)
    squares = nearness @ (posterior.duals**2 / posterior.precisions[:, None])
    _, harder, softer = nearness @ log_slopes - nearness.sum() / 2 * np.log(squares + 1e-300)  # leave-one-out scores
    knee = float(np.clip(knee + np.clip(KNEE_RATE * (softer - harder) + KNEE_DRIFT, -0.5, 0.5), KMIN, KNEE_RANGE[1]))

    surface = basis.surface(posterior.coefficients[:, 0])
    curvature_variance = _curvature_variance(basis, posterior, rng)
    if len(basis.span) < size:
        # The posterior mean of the products that were left out is Stein's estimate from the residuals.
        prior = 2 * variances[Source.EVEN_MISFIT] / size**2
        overlap = 1 + prior * (posterior.precisions @ radii**2)
        products = (rows.points.T * posterior.duals[:, 0]) @ rows.points
        surface = replace(surface, hessian=surface.hessian + STEIN * prior / overlap * products)
        curvature_variance += size * prior / overlap
    gradient_error = np.sqrt((posterior.root[:, 1 : size + 1] ** 2).sum() / size)
    return Model(basis, posterior, surface, variances, knee, float(gradient_error), float(np.sqrt(curvature_variance)))


def _next_variances(variances: Array, posterior: Posterior, sample: Sample) -> Array:
    size = sample.rows.points.shape[1]
    variances = variances * posterior.gains
    variances[Source.GROWING_RIPPLES] = min(variances[Source.GROWING_RIPPLES], GRMAX)
    total = error_variance(variances, 1.0, sample.typical_excess)
    least = np.full(len(variances), 1e-10 * total)
    least[Source.NOISE] = 1e-6 * total
    # The distribution was fitted to these very rows, so the evidence would call its mean and shape exact.
    curvature_squared = posterior.coefficients[size + 1, 0] ** 2 * 2 / size
    least[SLOTS[Group.LINEAR]] += LEAST_OFFSET * curvature_squared
    least[SLOTS[Group.PRODUCTS]] += LEAST_SHAPE_ERROR * curvature_squared / size
    return np.clip(variances, np.maximum(least, 1e-16), 1e14)


def _curvature_variance(basis: Basis, posterior: Posterior, rng: np.random.Generator) -> float:
    """Of the Hessian's isotropic part, and of the rest as seen along random directions."""
    size = basis.size
    probes = rng.normal(size=(PROBES, size))
    statistics = basis.statistics(probes / np.sqrt(squared_radii(probes))[:, None])
    shape = statistics[:, size + 3 :] @ posterior.root[:, size + 3 : basis.width].T
    return float(2 / size * ((shape**2).sum() / PROBES + ISO * (posterior.root[:, size + 1] ** 2).sum()))


ISO = 1.0
GRMAX = 1000000000.0

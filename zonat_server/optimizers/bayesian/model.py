"""The local model of the objective: one regression that tells signal, noise and misfit apart."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.estimators.bayesian_basis import Basis, Group, Surface, squared_radii
from zonat_server.estimators.bayesian_ridge import Posterior, regress
from zonat_server.optimizers.bayesian.archive import Archive
from zonat_server.optimizers.bayesian.sources import GROWING, NOISES, SLOTS, Source, error_variance, patterns
from zonat_server.optimizers.bayesian.values import soften
from zonat_server.optimizers.domain import Array

MOST_PASSES = 4
KNEE_RANGE = (-1.0, 8.0)  # logarithms, in units
KNEE_RATE = 0.15
KNEE_DRIFT = 0.1  # towards no cap, since a needless cap can hide the evidence against it
PROBES = 16

# The distribution was fitted to these very rows, so the evidence would call its mean and shape exact. These are the
# least prior variances of their errors, as shares of the squared curvature.
LEAST_OFFSET = 0.4
LEAST_SHAPE_ERROR = 0.3


@dataclass(frozen=True)
class Sample:
    """The input of one fit. Points are whitened and values are in units."""

    rows: Archive
    rises: Array  # over the centre's value, by the last fit: a row's own value must not excuse its residual
    typical_rise: float
    centre: float  # the value there
    gaps: Array  # between repeats
    variances: Array  # where the last fit left them
    knee: float

    @property
    def widest_gap(self) -> float:
        return float(self.gaps.max(initial=0))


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
        no_pairs = np.empty(0, np.intp)
        features, missed, _ = self.basis.features(np.array([point, 0 * point]), no_pairs, no_pairs)
        radius = point @ point / len(point)
        misfits = self.variances[[Source.KERNEL, Source.EVEN_MISFIT, Source.ODD_MISFIT]]
        fitted = self.posterior.variance_of(features[0] - from_centre * features[1])
        return float(np.sqrt(fitted + misfits @ [missed[0], radius**2, radius**3]))


def fit(sample: Sample, basis: Basis, rng: np.random.Generator) -> Model:
    """Carry on from the last fit's variances and knee. One pass is enough unless the new rows surprise."""
    rows, size = sample.rows, basis.size
    features, *missed = basis.features(rows.points, *rows.pairs())
    errors, radii = patterns(rows, sample.rises, *missed), squared_radii(rows.points)

    # The cap starts above all that noise has been seen to do. A harder and a softer one cost two more columns.
    knees = np.exp(sample.knee + np.array([0, -1, 1])) + 0.2 * sample.widest_gap
    targets, log_slopes = soften(rows.values[:, None], sample.centre + sample.widest_gap, knees)

    variances, inflation = sample.variances, rows.inflation
    for _ in range(MOST_PASSES):
        posterior = regress(features, SLOTS[basis.groups], targets, errors, variances, inflation)
        advised = _within_reason(variances * posterior.gains, posterior, sample)
        telling = posterior.freedom > 3
        change = np.abs(np.log(advised[telling] / variances[telling])).max(initial=0)
        settled = change < 1.2 and (posterior.inflation / inflation).max() < 4
        variances, inflation = advised, posterior.inflation
        if settled:
            break

    # The knee moves towards the cap under which near rows are best predicted when left out.
    nearness = 1 / (1 + (radii / 3) ** 2)
    squares = nearness @ (posterior.duals**2 / posterior.precisions[:, None])
    _, harder, softer = nearness @ log_slopes - nearness.sum() / 2 * np.log(squares + 1e-300)
    knee = np.clip(sample.knee + np.clip(KNEE_RATE * (softer - harder) + KNEE_DRIFT, -0.5, 0.5), *KNEE_RANGE)

    surface = basis.surface(posterior.coefficients[:, 0])
    curvature_variance = _curvature_variance(basis, posterior, rng)
    if len(basis.span) < size:
        # The posterior mean of the products that were left out is Stein's estimate from the residuals, shrunk.
        variance = 2 * variances[Source.EVEN_MISFIT] / size**2
        variance /= 1 + variance * (posterior.precisions @ radii**2)
        products = (rows.points.T * posterior.duals[:, 0]) @ rows.points
        surface = replace(surface, hessian=surface.hessian + variance * products)
        curvature_variance += size * variance
    gradient_variance = (posterior.root[:, basis.columns[Group.LINEAR]] ** 2).sum() / size
    return Model(basis, posterior, surface, variances, float(knee), gradient_variance**0.5, curvature_variance**0.5)


def _within_reason(variances: Array, posterior: Posterior, sample: Sample) -> Array:
    size = sample.rows.points.shape[1]
    variances[GROWING] = np.minimum(variances[GROWING], 1)
    if len(sample.gaps):
        # The noise at the centre is no more than its repeats show, with a margin that shrinks as they add up.
        most = (sample.gaps**2).mean() / 2 * 100 ** (1 / len(sample.gaps))
        variances[NOISES] *= min(1, most / variances[NOISES].sum())
    total = error_variance(variances, 1.0, sample.typical_rise)
    curvature_squared = posterior.coefficients[size + 1, 0] ** 2 * 2 / size
    least = np.full(len(variances), 1e-10 * total)
    least[Source.NOISE] = 1e-6 * total
    least[SLOTS[Group.ISOTROPIC]] = 0.1 * total
    least[SLOTS[Group.LINEAR]] = 0.01 * total / size + LEAST_OFFSET * curvature_squared
    least[SLOTS[Group.PRODUCTS]] += LEAST_SHAPE_ERROR * curvature_squared / size
    return np.clip(variances, np.maximum(least, 1e-16), 1e14)


def _curvature_variance(basis: Basis, posterior: Posterior, rng: np.random.Generator) -> float:
    """Of the Hessian's isotropic part, and of the rest as seen along random directions."""
    probes = rng.normal(size=(PROBES, basis.size))
    statistics = basis.statistics(probes / np.sqrt(squared_radii(probes))[:, None])
    columns = slice(basis.columns[Group.SEPARABLE].start, basis.columns[Group.PRODUCTS].stop)
    shape = ((statistics[:, columns] @ posterior.root[:, columns].T) ** 2).sum() / PROBES
    return float(2 / basis.size * (shape + (posterior.root[:, basis.columns[Group.ISOTROPIC]] ** 2).sum()))

"""The local model of real parameters, equation (7): one regression that tells signal, noise and misfit apart."""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from zonat_server.arrays import Array, Integers, seed_keys
from zonat_server.estimators.bayesian_ridge import Patterns, Regression, regress
from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.default.models.basis import Basis, Group, Surface, squared_radii
from zonat_server.optimizers.default.noise.sample import AT_CENTRE, GROWING, Checks, Noise, Sample, doubt_of

FULL_UP_TO = 40  # parameters; past it, only products along the mean's last moves are terms of their own
MOVES = 6
MOST_ANCHORS = 130
MOST_PASSES = 4
PROBES = 16

# The distribution was fitted to these very rows, so the evidence would call its mean and shape exact. These are the
# least prior variances of their errors, as shares of the squared curvature.
LEAST_OFFSET = 0.4
LEAST_SHAPE_ERROR = 0.3
# A seed's event that strikes one run of a pair passes for misfit. The closest pairs, which it seldom parts, would then
# outweigh all others and hide its slope. So this share of an error beyond the unit is every run's own.
OWN_SHARE = 0.03


class Misfit(IntEnum):
    """Why the mean itself departs from the fitted surface. Repeats of a point share it: that tells it from noise."""

    RIPPLES = len(Noise)  # too fine for the kernel
    GROWING_RIPPLES = len(Noise) + 1
    EVEN = len(Noise) + 2  # products that are not among the terms
    ODD = len(Noise) + 3
    KERNEL = len(Noise) + 4  # what the anchors miss; the variance is the kernel's own


# One vector holds the variances of the noise and the misfit, and after them those of the groups of coefficients.
SLOTS = np.array([Misfit.KERNEL if group is Group.KERNEL else max(Misfit) + 1 + group for group in Group])


def count_terms(size: int) -> int:
    span = size if size <= FULL_UP_TO else MOVES
    return 2 + 2 * size + span * (span + 1) // 2


def error_variance(variances: Array, radii: Array | float, rises: Array | float) -> Array:
    """Roughly, of runs at these squared radii and this far above the centre, leaving out what a seed shares."""
    constant, growing = variances[[Noise.OWN, Noise.GROWING]] + variances[[Misfit.RIPPLES, Misfit.GROWING_RIPPLES]]
    even, odd = variances[Misfit.EVEN], variances[[Misfit.ODD, Misfit.KERNEL]].sum()
    return constant + growing * rises**2 + even * radii**2 + odd * radii**3


@dataclass(frozen=True)
class Quadratic:
    optimism: ClassVar[float] = 1.2
    frame: Gaussian  # all else is whitened by it
    basis: Basis
    variances: Array
    coefficients: Array
    root: Array  # root.T @ root is their covariance
    gradient_error: float  # the standard error of one component
    curvature_error: float  # and of one eigenvalue
    smooth: bool = False  # as the sample's

    @property
    def surface(self) -> Surface:
        return self.basis.surface(self.coefficients[:, 0])

    def predict(self, points: Array) -> tuple[Array, Array]:
        means, factors, misfits = self._parts(points)
        return means, (factors**2).sum(1) + misfits

    def joint(self, points: Array) -> tuple[Array, Array]:
        means, factors, misfits = self._parts(points)
        return means, factors @ factors.T + np.diag(misfits)

    def _parts(self, points: Array) -> tuple[Array, Array, Array]:
        whitened, no_pairs = np.clip(self.frame.whiten(points), -1e20, 1e20), np.empty(0, np.int64)
        (features, missed, _), radii = self.basis.features(whitened, no_pairs, no_pairs), squared_radii(whitened)
        misfits = self.variances[[Misfit.KERNEL, Misfit.EVEN, Misfit.ODD]] @ [missed, radii**2, radii**3]
        noise, ripples = self.variances[AT_CENTRE].sum(), self.variances[Misfit.RIPPLES]
        noise, misfits = (
            (noise + ripples, misfits) if self.smooth and ripples < 4 * noise else (noise, misfits + ripples)
        )
        # Misfit that is small beside the noise may be an error in telling the two apart.
        misfits *= (misfits / (misfits + noise)) ** 3
        return features @ self.coefficients, features @ self.root.T, misfits


def fit(
    sample: Sample, earlier: Quadratic | None, frame: Gaussian, moves: Array, rng: np.random.Generator
) -> tuple[Quadratic, Checks]:
    """Carry on from the last fit's variances. One pass is enough unless the new rows surprise."""
    size = len(frame.mean)
    if earlier:
        # Noise keeps its size when the unit changes. The other variances narrow and widen with the distribution.
        variances = earlier.variances.copy()
        variances[AT_CENTRE] *= sample.ratio**2
    else:
        variances = _first_variances(size)
    whitened, (first, second) = frame.whiten(sample.points), pairs(sample.seeds, sample.sites)
    basis = _basis(frame, moves, whitened, sample.sites)
    features, *missed = basis.features(whitened, first, second)
    errors = _patterns(sample, whitened, first, second, *missed)
    variances = _heeding_repeats(variances, sample, errors)

    for _ in range(MOST_PASSES):
        found = regress(features, SLOTS[basis.groups], sample.targets, errors, variances, sample.allowances)
        advised = _within_reason(variances * found.gains, found, sample)
        telling = found.freedom > 3
        change, variances = np.abs(np.log(advised[telling] / variances[telling])).max(initial=0), advised
        if change < 1.2:
            break

    gradient_error = float(np.linalg.norm(found.root[:, basis.columns[Group.LINEAR]]) / size**0.5)
    errors_of_slopes = gradient_error, _curvature_variance(basis, found, rng) ** 0.5
    posterior = Quadratic(frame, basis, variances, found.coefficients, found.root, *errors_of_slopes, sample.smooth)
    squares = found.duals**2 / found.precisions[:, None]
    return posterior, Checks(sample, squares, found.residuals, found.residual_variances)


def pairs(seeds: Integers, sites: Integers) -> tuple[Integers, Integers]:
    """Rows that share a seed, then rows of the others that share a point. No row is in two pairs."""
    found, free = [], np.ones(len(seeds), bool)
    for keys, known in (seeds, seeds > 0), (sites, True):
        rows = np.flatnonzero(free & known)
        rows = rows[np.argsort(keys[rows], kind="stable")]
        ranks = np.arange(len(rows)) - np.searchsorted(keys[rows], keys[rows])  # among the rows of one key
        linked = ranks[1:] % 2 == 1
        found.append([rows[:-1][linked], rows[1:][linked]])
        free[np.concatenate(found[-1])] = False
    first, second = np.hstack(found)
    return first, second


def pair_radii(whitened: Array, seeds: Integers) -> Array:
    """Squared. A pair has the mean of its two, so that it is used or left whole."""
    _, groups = np.unique(seed_keys(seeds), return_inverse=True)
    return (np.bincount(groups, squared_radii(whitened)) / np.bincount(groups))[groups]


def _first_variances(size: int) -> Array:
    variances = np.full(SLOTS.max() + 1, 0.003)
    variances[[Noise.OWN, Noise.GROWING]] = 0.03, 0.01
    variances[SLOTS] = 1 / size, 1 / size, 0.1 / size, 0.1 / size**2, 0.003 / size, 0.01 * (size <= FULL_UP_TO)
    return variances


def _basis(frame: Gaussian, moves: Array, whitened: Array, sites: Integers) -> Basis:
    """Kernels sit on the latest points. With many parameters, products are taken along the latest moves."""
    size = whitened.shape[1]
    if size > FULL_UP_TO:
        return Basis(frame.normals, np.linalg.qr(frame.inverse @ moves.T)[0].T, whitened[:0])
    distinct = np.sort(np.unique(sites, return_index=True)[1])
    return Basis(frame.normals, np.eye(size), whitened[distinct[-min(MOST_ANCHORS, 2 * count_terms(size) + 12) :]])


def _patterns(
    sample: Sample, whitened: Array, first: Integers, second: Integers, missed: Array, missed_in_pairs: Array
) -> Patterns:
    """Each variance's share in each row, and in the covariance of each pair."""
    same_point = 1.0 * (sample.sites[first] == sample.sites[second])
    same_seed = 1.0 * (sample.seeds[first] == sample.seeds[second]) * (sample.seeds[first] > 0)
    ones, rises, radii = np.ones(len(sample)), sample.rises, squared_radii(whitened)
    both, inner = rises[first] * rises[second], (whitened[first] * whitened[second]).mean(1)
    (own, growing), shared = sample.own, sample.loadings[:, first] * sample.loadings[:, second] * same_seed
    table = {
        Noise.OWN: (own, 0 * both),
        Noise.GROWING: (growing, 0 * both),
        Noise.SEED: (own, shared[0]),
        Noise.GROWING_SEED: (growing, shared[1]),
        Misfit.RIPPLES: (ones, same_point),
        Misfit.GROWING_RIPPLES: (rises**2, both * same_point),
        Misfit.EVEN: (radii**2, inner**2),
        Misfit.ODD: (radii**3, inner**3),
        Misfit.KERNEL: (missed, missed_in_pairs),
    }
    diagonal, cross = zip(*table.values(), strict=True)
    return Patterns(np.array(diagonal), np.array(cross), first, second)


def _heeding_repeats(variances: Array, sample: Sample, errors: Patterns) -> Array:
    """Ripples that repeats show to be noise become noise. Among many other rows, the evidence is slow to heed those."""
    repeats = np.array([errors.first, errors.second])[:, errors.cross[Misfit.RIPPLES] > 0]
    if not (count := repeats.shape[1]):
        return variances
    noises = variances[: len(Noise)] @ errors.diagonal[: len(Noise)] + sample.allowances
    ratio = np.mean(np.ptp(sample.targets[repeats, 0], axis=0) ** 2 / noises[repeats].sum(0)) / doubt_of(count)
    moved = np.clip((ratio - 1) * variances[AT_CENTRE].sum(), 0, variances[Misfit.RIPPLES] / 2)
    variances = variances.copy()
    variances[[Noise.OWN, Misfit.RIPPLES]] += moved, -moved
    return variances


def _within_reason(variances: Array, found: Regression, sample: Sample) -> Array:
    size, growing = sample.points.shape[1], [*GROWING, Misfit.GROWING_RIPPLES]
    variances = sample.limited(variances)
    variances[growing] = np.minimum(variances[growing], 1)
    if sample.probit:
        variances[Misfit.RIPPLES] = 0
    total = error_variance(variances, 1.0, sample.typical_rise)
    curvature_squared = found.coefficients[size + 1, 0] ** 2 * 2 / size
    least = np.full(len(variances), 1e-10 * total)
    least[Noise.OWN] = max(1e-6 * total, OWN_SHARE * (min(total, variances[Noise.SEED]) - 1))
    least[SLOTS[Group.ISOTROPIC]] = 0.1 * total
    least[SLOTS[Group.LINEAR]] = 0.01 * total / size + LEAST_OFFSET * curvature_squared
    least[SLOTS[Group.PRODUCTS]] += LEAST_SHAPE_ERROR * curvature_squared / size
    return np.clip(variances, np.maximum(least, 1e-16), 1e14)


def _curvature_variance(basis: Basis, found: Regression, rng: np.random.Generator) -> float:
    """Of the Hessian's isotropic part, and of the rest as seen along random directions."""
    probes = rng.normal(size=(PROBES, basis.size))
    statistics = basis.statistics(probes / np.sqrt(squared_radii(probes))[:, None])
    columns = slice(basis.columns[Group.SEPARABLE].start, basis.columns[Group.PRODUCTS].stop)
    shape = ((statistics[:, columns] @ found.root[:, columns].T) ** 2).sum() / PROBES
    return float(2 / basis.size * (shape + (found.root[:, basis.columns[Group.ISOTROPIC]] ** 2).sum()))

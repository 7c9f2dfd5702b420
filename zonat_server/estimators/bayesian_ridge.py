"""Bayesian ridge regression that fits its own penalties and noise, on rows that may come in correlated pairs.

targets = features @ coefficients + errors. Coefficients have one prior variance a group. The errors' covariance is a
sum of known patterns, each times a variance. Both kinds of variance climb the evidence by MacKay's fixed point.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

INERTIA = 0.3  # degrees of freedom that vote to leave a variance as it is
REVIVAL = 0.1  # and those that vote to raise it, so that one that has died out can come back
OUTLYING = 2.0  # standard deviations
LOPSIDED = 1.5  # how much further than its mirror image an outlier is discounted


@dataclass(frozen=True)
class Patterns:
    """Covariance matrices that are diagonal but for disjoint pairs of rows."""

    diagonal: Array  # (patterns, rows)
    cross: Array  # (patterns, pairs)
    first: Indices
    second: Indices


@dataclass(frozen=True)
class Posterior:
    """Q is the inverse of the targets' marginal covariance. Several targets share all but the last axis."""

    coefficients: Array
    root: Array  # root.T @ root is the coefficients' covariance
    duals: Array  # Q @ targets
    precisions: Array  # the diagonal of Q, so duals / precisions are the leave-one-out residuals
    gains: Array  # by which to multiply the variances: the patterns', then the groups'
    freedom: Array  # the degrees of freedom that each variance accounts for
    inflation: Array  # for the next fit

    def variance_of(self, functional: Array) -> float:
        """The posterior variance of `functional @ coefficients`."""
        return float(((self.root @ functional) ** 2).sum())


def inverse_root(matrix: Array, jitter: float) -> Array:
    """The inverse of the lower Cholesky factor, with as much more on the diagonal as rounding demands."""
    while True:
        padded = np.array(matrix, order="F")
        np.fill_diagonal(padded, matrix.diagonal() * (1 + jitter))
        factor, failed = lapack.dpotrf(padded, lower=1, clean=1, overwrite_a=1)
        if not failed or jitter > 1:
            break
        jitter *= 100
    return lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]


def regress(
    features: Array, groups: Indices, targets: Array, patterns: Patterns, variances: Array, inflation: Array
) -> Posterior:
    """One fit, and the evidence's advice for the next, which goes by the first column of `targets`.

    Column 0 of `features` is the intercept; `groups` gives each other column's index in `variances`, where the
    patterns come first. `inflation` multiplies each row's error variance.
    """
    first, second, count = patterns.first, patterns.second, len(patterns.diagonal)
    diagonals, crosses = patterns.diagonal * inflation, patterns.cross * np.minimum(inflation[first], inflation[second])
    variance, cross = variances[:count] @ diagonals * (1 + 1e-9), variances[:count] @ crosses

    # Take from the second row of a pair what the first predicts of it; then all rows are independent.
    slope, remaining = cross / variance[first], variance.copy()
    remaining[second] -= slope * cross
    weight = remaining**-0.5

    def decorrelate(rows: Array) -> Array:
        weighted = rows * weight[:, None]
        weighted[second] -= (slope * weight[second] / weight[first])[:, None] * weighted[first]
        return weighted

    design, observed = decorrelate(features), decorrelate(targets)
    prior = np.concatenate([[1e6 * variances.max()], variances[groups]])
    precision = blas.dsyrk(1.0, design.T, lower=1)
    np.fill_diagonal(precision, precision.diagonal() + 1 / prior)
    root = inverse_root(precision, 1e-14)
    basis = blas.dtrmm(1.0, root, design.T, lower=1, overwrite_b=1).T  # basis @ basis.T is the hat matrix
    projected = basis.T @ observed
    coefficients = root.T @ projected

    # Q's diagonal, and its entries within pairs.
    duals = (observed - basis @ projected) * weight[:, None]
    duals[first] -= slope[:, None] * duals[second]
    precisions = np.maximum(1 - np.einsum("ij,ij->i", basis, basis), 1e-9) * weight**2
    between = -np.einsum("ij,ij->i", basis[first], basis[second]) * weight[first] * weight[second]
    cross_precisions = between - slope * precisions[second]
    precisions[first] += slope**2 * precisions[second] - 2 * slope * between
    precisions = np.maximum(precisions, 1e-10 / variance)

    # Each variance's share of the squared values, over its share of the degrees of freedom.
    dual = duals[:, 0]
    determined = np.maximum(1 - np.einsum("ij,ij->j", root, root)[1:] / prior[1:], 0)
    squares = np.bincount(groups, coefficients[1:, 0] ** 2 / prior[1:], len(variances))
    freedom = np.bincount(groups, determined, len(variances)).astype(float)
    for total, on, off in (squares, dual**2, dual[first] * dual[second]), (freedom, precisions, cross_precisions):
        total[:count] += variances[:count] * np.maximum(diagonals @ on + 2 * crosses @ off, 0)
    gains = np.clip((squares + INERTIA + REVIVAL * (freedom > 1e-13)) / (freedom + INERTIA), 0.05, 100)

    # A row is judged against the surface, not against its partner: a pair's difference would mirror any event.
    unexplained = variance * precisions  # 1 - leverage
    for row, partner in (first, second), (second, first):
        unexplained[row] += cross * (2 * cross_precisions + cross * precisions[partner] / variance[row])
    unexplained = np.clip(unexplained, 1e-9, 1)
    left_out = (targets[:, 0] - features @ coefficients[:, 0]) / unexplained
    scores = left_out / np.sqrt(variance * (1 / inflation + 1 / unexplained - 1))
    return Posterior(coefficients, root, duals, precisions, gains, freedom, discount_outliers(scores))


def discount_outliers(scores: Array) -> Array:
    """Factors for the variances of rows with these standardized residuals.

    The k-th highest is discounted only as far as the k-th lowest mirrors it, and the other way round. So a symmetric
    heavy tail is tamed, while a one-sided one, which is part of the mean, keeps its weight.
    """
    order = np.argsort(scores)
    mirror = np.empty_like(scores)
    mirror[order] = scores[order[::-1]]
    # Tails that differ by more than chance allows are not discounted at all.
    tail = order[-max(len(scores) // 25, 3) :]
    lean = np.log((np.abs(scores[tail]) + 1e-9) / (np.abs(mirror[tail]) + 1e-9)).mean() ** 2 / (0.05 + 1.5 / len(tail))
    return np.maximum(np.minimum(np.abs(scores), LOPSIDED * np.abs(mirror)) / OUTLYING, 1) ** (2 / (1 + lean**2))

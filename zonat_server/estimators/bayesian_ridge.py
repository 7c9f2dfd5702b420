"""Bayesian ridge regression that fits its own penalties and noise, on rows that may come in correlated pairs.

targets = features @ coefficients + errors. Coefficients have one prior variance a group. The errors' covariance is a
sum of known patterns, each times a variance. Both kinds of variance climb the evidence by MacKay's fixed point.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from zonat_server.arrays import Array, Integers
from zonat_server.estimators.variance_components import inverse_root

INERTIA = 0.3  # degrees of freedom that vote to leave a variance as it is
REVIVAL = 0.1  # and those that vote to raise it, so that one that has died out can come back


@dataclass(frozen=True)
class Patterns:
    """Covariance matrices that are diagonal but for disjoint pairs of rows."""

    diagonal: Array  # (patterns, rows)
    cross: Array  # (patterns, pairs)
    first: Integers
    second: Integers


@dataclass(frozen=True)
class Regression:
    """Q is the inverse of the targets' marginal covariance. Several targets share all but the last axis."""

    coefficients: Array
    root: Array  # root.T @ root is the coefficients' covariance
    duals: Array  # Q @ targets
    precisions: Array  # the diagonal of Q, so duals / precisions are the leave-one-out residuals
    gains: Array  # by which to multiply the variances: the patterns', then the groups'
    freedom: Array  # the degrees of freedom that each variance accounts for
    residuals: Array  # of the first target, from the fit to the other rows
    residual_variances: Array  # without a row's own allowance


def regress(
    features: Array, groups: Integers, targets: Array, patterns: Patterns, variances: Array, allowances: Array
) -> Regression:
    """One fit, and the evidence's advice for the next, which goes by the first column of `targets`.

    Column 0 of `features` is the intercept; `groups` gives each other column's index in `variances`, where the
    patterns come first. `allowances` are added to the rows' error variances.
    """
    first, second, count = patterns.first, patterns.second, len(patterns.diagonal)
    diagonals, crosses = patterns.diagonal, patterns.cross
    variance, cross = variances[:count] @ diagonals * (1 + 1e-9) + allowances, variances[:count] @ crosses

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
    spread = np.maximum(variance / unexplained - allowances, 1e-9 * variance)
    return Regression(coefficients, root, duals, precisions, gains, freedom, left_out, spread)

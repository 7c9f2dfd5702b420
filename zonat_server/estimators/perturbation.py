"""The estimators that Zhu compares with: Spall's SPSA and 2SPSA, Prashanth et al.'s 2RDSA, Fabian's differences."""

import numpy as np
from scipy import linalg

from zonat_server.arrays import Array
from zonat_server.estimators.stein import Derivatives, Queries, gradient_from, pair_products


def spsa(queries: Queries) -> Derivatives:
    """From F+ and F-, with entries of u that are +1 or -1, and so their own inverses."""
    plus, minus = queries.values.T
    return gradient_from(queries, (plus - minus) / 2), None


def second_order_spsa(queries: Queries) -> Derivatives:
    """From F+, F- and both again after one more shift: the change in a one-sided gradient, symmetrized."""
    plus, minus, plus_shifted, minus_shifted = queries.values.T
    shifts = (queries.offsets[:, 2] - queries.directions) * queries.widths
    changes = ((plus_shifted - plus) - (minus_shifted - minus))[:, None] / shifts
    hessian = changes.T @ (0.5 / (queries.directions * queries.widths)) / len(plus)
    return gradient_from(queries, (plus - minus) / 2), (hessian + hessian.T) / 2


def second_order_rdsa(queries: Queries, variance: float, fourth_moment: float) -> Derivatives:
    """From F+, F- and F, for independent entries of u with mean 0 and these moments. For a Gaussian it is (7d)."""
    plus, minus, centre = queries.values.T
    curvatures, scaled = (plus + minus - 2 * centre) / len(plus), queries.directions / queries.widths
    hessian = (scaled.T * curvatures) @ scaled / (2 * variance**2)
    diagonal = curvatures @ ((queries.directions**2 - variance) / queries.widths**2) / (fourth_moment - variance**2)
    np.fill_diagonal(hessian, diagonal)
    return gradient_from(queries, (plus - minus) / (2 * variance)), hessian


def stencil(size: int) -> Array:
    """The d^2 + d + 1 offsets of `finite_differences`: each e_i and e_i + e_j, their negatives, and 0."""
    axes, (rows, columns) = np.eye(size), np.triu_indices(size, 1)
    half = np.vstack([axes, axes[rows] + axes[columns]])
    return np.vstack([half, -half, np.zeros(size)])


def finite_differences(queries: Queries) -> Derivatives:
    """Central differences. So many queries seldom all succeed, so gaps (NaN) are filled from a fitted quadratic."""
    size = queries.widths.shape[1]
    values = np.array([_filled(*group) for group in zip(queries.offsets, queries.values, strict=True)])
    plus, minus = np.split(values[:, :-1] - values[:, -1:], 2, axis=1)
    along_axes, along_pairs = np.split(plus + minus, [size], axis=1)
    (rows, columns), widths = np.triu_indices(size, 1), queries.widths
    mixed = (along_pairs - along_axes[:, rows] - along_axes[:, columns]) / (2 * widths[:, rows] * widths[:, columns])
    hessian = np.diag((along_axes / widths**2).mean(axis=0))
    hessian[rows, columns] = hessian[columns, rows] = mixed.mean(axis=0)
    return ((plus - minus)[:, :size] / (2 * widths)).mean(axis=0), hessian


def _filled(offsets: Array, values: Array) -> Array:
    ran = np.isfinite(values)
    if ran.all():
        return values
    features, level = np.hstack([offsets, pair_products(offsets)]), values[ran].mean()
    features -= features[ran].mean(axis=0)
    coefficients = linalg.lstsq(features[ran], values[ran] - level, cond=1e-9, lapack_driver="gelsy")[0]
    return np.where(ran, values, level + features @ coefficients)

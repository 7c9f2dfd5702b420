"""Gradient and Hessian by Stein's identity (Zhu, equations 7a to 7d), with u standard normal.

Each estimator averages over n groups of queries and returns the gradient and the Hessian.
"""

from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array

Derivatives = tuple[Array, Array | None]


@dataclass(frozen=True)
class Queries:
    """n groups of q values, taken at theta + widths * offsets. The first offset of a group is its direction u."""

    offsets: Array  # (n, q, d)
    widths: Array  # (n, d): the differencing magnitude c, which may differ between coordinates
    values: Array  # (n, q)

    @property
    def directions(self) -> Array:
        return self.offsets[:, 0]


def gradient_from(queries: Queries, differences: Array) -> Array:
    """The mean of differences * u / c."""
    return differences @ (queries.directions / queries.widths) / len(differences)


def hessian_from(queries: Queries, differences: Array) -> Array:
    """The mean of differences * (uu' - I) / c^2."""
    scaled = queries.directions / queries.widths
    return ((scaled.T * differences) @ scaled - np.diag(differences @ queries.widths**-2)) / len(differences)


def one_point(queries: Queries) -> Derivatives:
    """(7a), from F+."""
    (plus,) = queries.values.T
    return gradient_from(queries, plus), hessian_from(queries, plus)


def forward(queries: Queries) -> Derivatives:
    """(7b), from F+ and F. The slides print F+ - F-, whose mean is zero for every f; the paper has F+ - F."""
    plus, centre = queries.values.T
    return gradient_from(queries, plus - centre), hessian_from(queries, plus - centre)


def antithetic(queries: Queries) -> Derivatives:
    """(7c), from F+ and F-."""
    plus, minus = queries.values.T
    return gradient_from(queries, (plus - minus) / 2), hessian_from(queries, (plus + minus) / 2)


def central(queries: Queries) -> Derivatives:
    """(7d), from F+, F- and F."""
    plus, minus, centre = queries.values.T
    return gradient_from(queries, (plus - minus) / 2), hessian_from(queries, (plus + minus - 2 * centre) / 2)


def normal_equations(queries: Queries) -> tuple[Array, Array]:
    """Of regressing (F+ + F- - 2F) / c^2 = u'Hu on the entries of uu'. (7d) assumes this Gram matrix instead."""
    plus, minus, centre = queries.values.T
    width = np.sqrt((queries.widths**2).mean(axis=1))
    features = pair_products(queries.directions * queries.widths / width[:, None])
    return features.T @ features / len(width), (plus + minus - 2 * centre) / width**2 @ features / len(width)


def pair_products(points: Array) -> Array:
    """The upper triangle of each xx', weighted so that x'Hx is its product with the coefficients of `symmetric`."""
    rows, columns = np.triu_indices(points.shape[1])
    return points[:, rows] * points[:, columns] * np.where(rows == columns, 1.0, np.sqrt(2))


def symmetric(coefficients: Array, size: int) -> Array:
    upper = np.zeros((size, size))
    upper[np.triu_indices(size)] = coefficients
    return (upper + upper.T) * np.where(np.eye(size), 0.5, np.sqrt(0.5))

"""The smoothed Hessian, its uncertainty, and the maps that make it positive definite."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from zonat_server.arrays import Array
from zonat_server.estimators.stein import Queries, normal_equations, symmetric
from zonat_server.optimizers.approximation.settings import NewtonSettings

LARGEST_CONDITION = 1e10


@dataclass(frozen=True)
class Curvature:
    hessian: Array
    variance: float = 0.0  # of the smoothed Hessian, summed over its entries
    groups: int = 0
    gram: Array | None = None  # smoothed normal equations, for the regression estimator
    moments: Array | None = None


def smooth(curvature: Curvature, estimate: Array, weight: float, groups: int) -> Curvature:
    """H <- H + w (estimate - H)."""
    change = weight * (estimate - curvature.hessian)
    variance = (1 - weight) ** 2 * curvature.variance + float((change**2).sum())
    return Curvature(curvature.hessian + change, variance, curvature.groups + groups)


def regress(curvature: Curvature, queries: Queries, weight: float) -> Curvature:
    """Least squares on all triples so far, weighted as `smooth` would weight them."""
    gram, moments = normal_equations(queries)
    if curvature.gram is not None and curvature.moments is not None:
        gram = (1 - weight) * curvature.gram + weight * gram
        moments = (1 - weight) * curvature.moments + weight * moments
    groups, unknowns = curvature.groups + len(queries.values), len(moments)
    # The ridge keeps the system solvable while triples are fewer than unknowns, and soon vanishes.
    ridge = gram.diagonal().mean() * max((unknowns / (unknowns + groups)) ** 4, 1e-10)
    factor = linalg.cho_factor(gram + ridge * np.eye(unknowns), check_finite=False)
    hessian = symmetric(linalg.cho_solve(factor, moments, check_finite=False), len(curvature.hessian))
    # The fit errs by about as much as it moves, times the number of iterations that it remembers.
    variance = (1 - weight) ** 2 * curvature.variance + float(((hessian - curvature.hessian) ** 2).sum())
    return Curvature(hessian, variance, groups, gram, moments)


def positive_inverse(curvature: Curvature, settings: NewtonSettings) -> Array | None:
    """The inverse of (H^2 + eps I)^(1/2) or H + eps I; None while no curvature has been seen.

    By default eps damps by the error of H's eigenvalues. The shift grows to cover a negative eigenvalue.
    """
    eigenvalues, axes = np.linalg.eigh(curvature.hessian)
    error = np.sqrt(curvature.variance / len(eigenvalues))
    if settings.positive_map == "root":
        positive = np.hypot(eigenvalues, error if settings.epsilon is None else np.sqrt(settings.epsilon))
    else:
        positive = eigenvalues - min(eigenvalues[0], 0) + (settings.epsilon or error)
    if positive.max() < 1e-150:
        return None
    return axes / np.maximum(positive, positive.max() / LARGEST_CONDITION) @ axes.T

"""Step rules: from the estimated natural gradient (g, H), in local coordinates, to the next Gaussian.

In the natural parameters, theta <- theta - rate * gradient makes the local precision I + rate H and moves the mean
by -(I + rate H)^-1 rate g. So the natural-gradient step is a damped Newton step.
"""

from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.natural_gradient.family import Gaussian

LEAST_PRECISION = 0.25
SLOPE_SHARE = 0.8  # of the values' variance


@dataclass(frozen=True)
class Step:
    shift: Array  # of the mean, in local coordinates
    stretches: Array  # of the standard deviation along each axis
    axes: Array | None  # None for the coordinate axes


def plain_step(gaussian: Gaussian, gradient: Array, hessian: Array, rate: float) -> Step:
    """The paper's update, cut short only where it would come near to leaving the family."""
    curvatures, axes = gaussian.spectrum(hessian)
    if 1 + rate * curvatures.min() < LEAST_PRECISION:
        rate = (LEAST_PRECISION - 1) / curvatures.min()
    precisions = 1 + rate * curvatures
    return Step(-rate * _solve(precisions, axes, gradient), precisions**-0.5, axes)


def adaptive_step(gaussian: Gaussian, gradient: Array, hessian: Array, rate: float, turn: float, lag: float) -> Step:
    """The same step for values of unit variance, with bounded Fisher lengths: 1 for the mean, `turn` for the spread.

    The bounds tighten with `lag`, the age of the results in generations.
    """
    curvatures, axes = gaussian.spectrum(hessian)
    shift = -rate * _solve(1 + rate * np.abs(curvatures), axes, gradient)
    shift /= max(1.0, float(np.linalg.norm(shift) * np.sqrt(1 + lag)))
    change = turn / (1 + lag) * curvatures / max(1.0, float(np.linalg.norm(curvatures) / np.sqrt(2)))
    return Step(shift, np.exp(-change / 2), axes)


def widening(gradient: Array, hessian: Array, shift: Array, lag: float) -> float:
    """On a convex objective the natural gradient only narrows. So widen where the way taken is a plain slope."""
    if not (length := shift @ shift):
        return 1.0
    variance = np.maximum(1, gradient @ gradient + (hessian**2).sum() / 2)
    linear_share = (gradient @ shift) ** 2 / length / variance
    return float(np.exp(np.maximum(0, linear_share - SLOPE_SHARE) / (1 + lag)))


def _solve(eigenvalues: Array, axes: Array | None, vector: Array) -> Array:
    return vector / eigenvalues if axes is None else axes @ (vector @ axes / eigenvalues)

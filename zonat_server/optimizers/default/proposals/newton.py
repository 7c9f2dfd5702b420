"""Where the mean goes, equation (8): a damped Newton step inside the bounds."""

from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.default.models.basis import Group
from zonat_server.optimizers.default.models.posterior import gap_variances
from zonat_server.optimizers.default.models.quadratic import Quadratic
from zonat_server.optimizers.projection import nearest_within

TRUST_RADIUS, LONG_RADIUS = 0.6, 1.8  # in typical radii
CAUTION = 20.0  # standard errors, which understate how far a quadratic can be off beyond its rows


class Move(NamedTuple):
    """All whitened."""

    gradient: Array  # before it
    shift: Array
    hessian: Array  # after it
    reactions: Array  # the force with which each of the user's coordinates presses on its bound


def descend(model: Quadratic, lower: Array, upper: Array) -> Move:
    """A step that the trust radius cuts short may go further, if that gains more than it adds to the model's error."""
    radius, long_radius = (each * len(lower) ** 0.5 for each in (TRUST_RADIUS, LONG_RADIUS))
    short = _step(model, lower, upper, radius)
    if np.linalg.norm(short.shift) < 0.9 * radius:
        return short
    long = _step(model, lower, upper, long_radius)
    means, covariance = model.joint(model.frame.locate(np.array([0 * short.shift, short.shift, long.shift])))
    errors = CAUTION * np.sqrt(gap_variances(covariance))
    return long if means[2, 0] + errors[2] < means[1, 0] + errors[1] else short


def smoothed_optimum(model: Quadratic, lower: Array, upper: Array) -> Array:
    """Where the natural gradient vanishes. On a flat bottom the slope is lost in the noise, but the walls show this."""
    natural = model.coefficients[model.basis.columns[Group.LINEAR], 0]
    hessian = model.surface.at(0 * natural)[2]
    return model.frame.locate(_shift(model, natural, hessian, lower, upper, TRUST_RADIUS * len(lower) ** 0.5)[0])


def _step(model: Quadratic, lower: Array, upper: Array, radius: float) -> Move:
    """A shorter move, or none, if the model itself expects no gain from it."""
    surface, zeros = model.surface, np.zeros(len(lower))
    value, gradient, hessian = surface.at(zeros)
    shift, reactions = _shift(model, gradient, hessian, lower, upper, radius)
    for tried in shift, shift / 4:
        reached, _, there = surface.at(tried)
        if reached <= value:
            return Move(gradient, tried, there, reactions)
    return Move(gradient, zeros, hessian, zeros)


def _shift(
    model: Quadratic, gradient: Array, hessian: Array, lower: Array, upper: Array, radius: float
) -> tuple[Array, Array]:
    gaussian, (curvatures, axes) = model.frame, np.linalg.eigh(hessian)
    curvatures = floored(curvatures, model.curvature_error, gradient)
    compliance = (axes / (curvatures + damping(curvatures, gradient @ axes, radius))) @ axes.T
    room = (lower - gaussian.mean) / gaussian.spread, (upper - gaussian.mean) / gaussian.spread
    target, reactions = nearest_within(-compliance @ gradient, compliance, gaussian.normals, *room)
    return target * radius / max(float(np.linalg.norm(target)), radius), reactions


def floored(curvatures: Array, error: float, gradient: Array) -> Array:
    """A curvature counts as no less than its own error."""
    return np.hypot(np.maximum(curvatures, 0), 0.6 * error) + 1e-9 * np.linalg.norm(gradient) + 1e-30


def damping(curvatures: Array, slopes: Array, radius: float) -> float:
    """What to add to the curvatures so that the Newton step is no longer than `radius` (More and Sorensen)."""
    extra = 0.0
    for _ in range(20):
        step = slopes / (curvatures + extra)
        length = np.sqrt(step @ step)
        if length <= 1.01 * radius:
            break
        extra += (length / radius - 1) * length**2 / (step @ (step / (curvatures + extra)))
    return extra

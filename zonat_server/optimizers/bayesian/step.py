"""Where the mean goes: damped Newton steps on the model, inside the bounds, while they are sure to gain."""

from dataclasses import dataclass

import numpy as np

from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.bayesian.model import Model
from zonat_server.optimizers.domain import Array
from zonat_server.optimizers.projection import nearest_within

TRUST_RADIUS = 0.6  # of one step, in typical radii
MOST_STEPS = 4


@dataclass(frozen=True)
class Move:
    """All whitened, and all but `first_gradient` at the end of the move."""

    first_gradient: Array
    shift: Array
    value: float
    gradient: Array
    hessian: Array
    reactions: Array  # the force with which each of the user's coordinates presses on its bound


def descend(model: Model, gaussian: Gaussian, lower: Array, upper: Array) -> Move:
    size = len(lower)
    radius, zeros = TRUST_RADIUS * np.sqrt(size), np.zeros(size)
    room = (lower - gaussian.mean) / gaussian.spread, (upper - gaussian.mean) / gaussian.spread
    value, gradient, hessian = model.surface.at(zeros)
    move, least = Move(gradient, zeros, value, gradient, hessian, zeros), np.inf
    for _ in range(MOST_STEPS):
        curvatures, axes = np.linalg.eigh(move.hessian)
        curvatures = np.maximum(curvatures, 0)
        # A curvature counts as no less than its own error. The extra pulls towards the old mean.
        floored = np.hypot(curvatures, 0.6 * model.curvature_error) + 1e-9 * np.linalg.norm(move.gradient) + 1e-30
        slopes = move.gradient @ axes + (floored - curvatures) * (move.shift @ axes)
        compliance = (axes / (floored + damping(floored, slopes, radius))) @ axes.T
        target = move.shift - compliance @ (axes @ slopes)
        target, reactions = nearest_within(target, compliance, gaussian.normals, *room)
        length = np.linalg.norm(target - move.shift)
        shift = move.shift + (target - move.shift) * radius / max(length, radius)

        trial = Move(gradient, shift, *model.surface.at(shift), reactions)
        if trial.value > move.value:
            radius = min(radius, length) / 3 + 1e-30
            continue
        # Steps after the first must gain more than they add to the model's error.
        cautious = trial.value + model.error(shift, from_centre=True)
        if cautious > least:
            break
        move, least = trial, cautious
        if length < 0.3 * radius:
            break
    return move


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

"""How the covariance moves: a natural-gradient step towards temperature * inverse Hessian.

The temperature is the highest of three: the one at which the optimum is known to be inside the distribution, the one
at which noise and misfit balance, and the one that keeps up with the mean.
"""

import numpy as np

from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.bayesian.model import Model, Source
from zonat_server.optimizers.bayesian.step import Move

SHAPE_RATE = 0.3
SCALE_RATE = 0.3
CERTAINTY = 0.4  # the error of the optimum's place, in standard deviations, that allows narrowing
STRIDE = 0.5  # a move of this many typical radii calls for widening
BIAS_WEIGHT = 3.0  # smooth misfit does not average out as noise does
BALANCE_RATE = 0.25
UP = 0.7
DOWN = 0.6
CDS = 0.5
CG = 0.1
KP = 0.0
WREL = 1.0
WR = 1.0
PATH = 0.0


def noise_balance(model: Model, typical_excess: float, rows: float) -> float:
    """In a pair's difference: the variance that narrowing would leave, over that which it would remove."""
    variances = model.variances
    growing = WREL * variances[[Source.GROWING_NOISE, Source.GROWING_RIPPLES]].sum() * typical_excess**2
    smooth = variances[Source.ODD_MISFIT] + variances[Source.KERNEL]
    weight = BIAS_WEIGHT * (rows / (50 * model.basis.size)) ** KP
    return float(variances[Source.NOISE] / (WR * variances[Source.RIPPLES] + growing + weight * smooth))


def reshape(gaussian: Gaussian, model: Model, move: Move, balance: float, impatience: float, rate: float) -> Gaussian:
    size, normals = model.basis.size, gaussian.normals
    # A bound that the mean presses on acts as a wall.
    curvatures, axes = np.linalg.eigh(move.hessian + (normals.T * np.abs(move.reactions)) @ normals)
    slope = np.linalg.norm(model.surface.at(np.zeros(size))[1] - move.reactions @ normals) / np.sqrt(size)
    least = np.hypot(CDS * model.curvature_error, CG * slope) + 1e-30
    logs = np.log(np.hypot(np.maximum(curvatures, 0), least))
    growth = max(
        (np.log(model.gradient_error / (CERTAINTY * impatience)) - logs.mean()) / 2,
        BALANCE_RATE * np.log(balance),
        np.log(np.linalg.norm(move.shift) / (STRIDE * np.sqrt(size)) + 1e-9),
    )
    shape = np.clip(SHAPE_RATE * (logs.mean() - logs) / 2, -0.4, 0.4)
    if TRACE:
        TRACE(locals())
    return gaussian.stretched(axes, rate * (shape + SCALE_RATE * np.clip(growth, -DOWN, UP)))


TRACE = None

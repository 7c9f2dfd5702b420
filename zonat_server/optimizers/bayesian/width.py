"""How the covariance moves: a natural-gradient step towards a multiple of the inverse Hessian.

The multiple is the largest of three: the one that keeps the optimum inside the distribution, the one at which noise
and misfit balance, and the one that keeps up with the mean.
"""

import numpy as np

from zonat_server.estimators.bayesian_basis import Group
from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.bayesian.model import Model
from zonat_server.optimizers.bayesian.sources import NOISES, SLOTS, Source
from zonat_server.optimizers.bayesian.step import Move
from zonat_server.optimizers.domain import Array

# Rates are for as many new results as there are parameters.
SHAPE_RATE = 0.4
SCALE_RATE = 0.4
CERTAINTY = 0.45  # the error of the optimum's place, in standard deviations, that allows narrowing
STRIDE = 0.6  # moves of more typical radii than this call for widening
BIAS_WEIGHT = 15.0  # at 50 rows a parameter: smooth misfit does not average out as noise does
SEED_SHARE = 0.03  # of the noise that a seed cancels counts all the same, or jumps in a seed's values would go unseen


def lasting_noise(variances: Array) -> float:
    """The variance in a pair's difference that narrowing would leave.

    Where a seed cancels most of the noise, the rest mostly comes from the distance within the pair.
    """
    noise = variances[NOISES].sum()
    return float(noise * (variances[Source.NOISE] / noise) ** 4 + SEED_SHARE * variances[Source.SEED_NOISE])


def noise_balance(model: Model, typical_rise: float, rows: float) -> float:
    """In a pair's difference: the error that narrowing would leave, over that which it would remove."""
    variances, noise = model.variances, model.variances[NOISES].sum()
    # Ripples that are small beside the noise may be an error in telling the two apart.
    ripples = variances[Source.RIPPLES] ** 2 / (variances[Source.RIPPLES] + noise)
    growing = variances[[Source.GROWING_NOISE, Source.GROWING_RIPPLES]].sum() * typical_rise**2
    smooth = variances[[Source.ODD_MISFIT, Source.KERNEL]].sum()
    smooth += len(model.basis.skewed) * variances[SLOTS[Group.SKEW]]
    bias = BIAS_WEIGHT * (rows / (50 * model.basis.size)) ** 0.7 * smooth
    return float(lasting_noise(variances) / (ripples + growing + bias))


def impatience(rows: float, terms: int, spent: int, budget: int) -> float:
    """Less certainty will do once a tenth of the budget has gone on one scale, and as the budget runs out."""
    return float((1 + (rows / max(budget / 10, 2 * terms)) ** 2) * np.exp(1.5 * min(spent / budget, 1) ** 3))


def reshape(
    gaussian: Gaussian, model: Model, move: Move, path: Array, balance: float, haste: float, rate: float
) -> Gaussian:
    """`path` is the mean's whitened move, averaged with the one before so that swings cancel."""
    size, normals = model.basis.size, gaussian.normals
    # A bound that the mean presses on acts as a wall.
    curvatures, axes = np.linalg.eigh(move.hessian + (normals.T * np.abs(move.reactions)) @ normals)
    slope = np.linalg.norm(move.first_gradient - move.reactions @ normals) / np.sqrt(size)
    least = np.hypot(0.3 * model.curvature_error, 0.1 * slope) + 1e-30
    logs = np.log(np.hypot(np.maximum(curvatures, 0), least))
    shape = np.clip(SHAPE_RATE * (logs.mean() - logs) / 2, -0.4, 0.4)
    growth = max(
        (np.log(model.gradient_error / (CERTAINTY * haste)) - logs.mean()) / 2,
        np.log(balance) / 4,
        np.log(np.linalg.norm(path) / (STRIDE * np.sqrt(size)) + 1e-9),
    )
    return gaussian.stretched(axes, rate * (shape + SCALE_RATE * np.clip(growth, -0.6, 0.7)))

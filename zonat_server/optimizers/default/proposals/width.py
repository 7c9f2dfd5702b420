"""How the covariance moves, equations (9) and (10): a natural-gradient step towards a multiple of the inverse Hessian.

The multiple is the largest of three: the one that keeps the optimum inside the distribution, the one at which noise
and misfit balance, and the one that keeps up with the mean.
"""

import numpy as np

from zonat_server.arrays import Array
from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.default.models.basis import Group
from zonat_server.optimizers.default.models.quadratic import SLOTS, Misfit, Quadratic
from zonat_server.optimizers.default.noise.sample import AT_CENTRE, Checks, Noise, Sample
from zonat_server.optimizers.default.proposals.newton import Move

# Rates are for as many new results as there are parameters.
SHAPE_RATE = 0.4
SCALE_RATE = 0.4
CERTAINTY = 0.45  # the error of the optimum's place, in standard deviations, that allows narrowing
STRIDE = 0.6  # moves of more typical radii than this call for widening
BIAS_WEIGHT = 15.0  # at 50 rows a parameter: smooth misfit does not average out as noise does
ORDINARY_NOISE = 4.0  # a variance in units; Gaussian noise sets the unit, and so stays below 1
EVENT_ERROR = 0.1  # in units: the standard error of what events add to the mean, above which to widen
SEED_SHARE = 0.03  # of the noise that a seed cancels counts all the same, or jumps in a seed's values would go unseen
PATIENCE, DOUBLING = 0.2, 0.07  # shares of the budget
VISIBLE = 1.0  # variances, by which the model lessens the sum of the squared errors of left-out rows


def lasting_noise(variances: Array) -> float:
    """The variance in a pair's difference that narrowing would leave.

    Where a seed cancels most of the noise, the rest mostly comes from the distance within the pair.
    """
    noise = variances[AT_CENTRE].sum()
    return float(noise * (variances[Noise.OWN] / noise) ** 4 + SEED_SHARE * variances[Noise.SEED])


def noise_balance(model: Quadratic, sample: Sample, rows: float, event_variance: float) -> float:
    """In a pair's difference: the error that narrowing would leave, over that which it would remove."""
    variances, noise = model.variances, model.variances[AT_CENTRE].sum()
    # Ripples that are small beside the noise may be an error in telling the two apart.
    ripples = variances[Misfit.RIPPLES] ** 2 / (variances[Misfit.RIPPLES] + noise)
    growing = variances[[Noise.GROWING, Misfit.GROWING_RIPPLES]].sum() * sample.typical_rise**2
    smooth = variances[[Misfit.ODD, Misfit.KERNEL]].sum()
    smooth += len(model.basis.skewed) * variances[SLOTS[Group.SKEW]]
    bias = BIAS_WEIGHT * (rows / (50 * model.basis.size)) ** 0.7 * smooth
    bias += SEED_SHARE * variances[Misfit.EVEN]  # a pair cancels it, as it does a seed's noise
    balance = lasting_noise(variances) / (growing + ripples + bias)
    if sample.tied and sample.noise_limit > noise / 2:  # a pair that is closer ties more often, but tells less
        balance = noise / (growing + bias)
    # Only width shows where lopsided events strike, and those that strike one run of a seed and not the other pass for
    # misfit. So both are set against the spread of the ordinary values, which is the unit.
    events = max(event_variance / 2, variances[Noise.SEED] - 10 * variances[Noise.OWN]) - ORDINARY_NOISE
    return float(max(balance, events / len(sample) / EVENT_ERROR**2))


def impatience(rows: float, terms: int, spent: int, budget: int) -> float:
    """Less certainty will do once a tenth of the budget has gone on one scale, and as the budget runs out."""
    return float((1 + (rows / max(budget / 10, 2 * terms)) ** 2) * np.exp(1.5 * min(spent / budget, 1) ** 3))


def widest_in_a_game(gaussian: Gaussian, checks: Checks, count: int, budget: int, first: float) -> float:
    """Noise calls for width because a quadratic rises ever more steeply. A chance levels off, and width then hides it.

    So the distribution passes its `first` width only slowly, while many runs show no more than a constant would.
    """
    rows, gain = len(checks.sample), 1 - np.mean(checks.residuals**2) / (checks.sample.targets[:, 0].var() + 1e-30)
    blind = rows > PATIENCE * budget and rows * gain < VISIBLE
    return float(max(first, gaussian.spread.max()) * 2 ** (blind * min(count / (DOUBLING * budget), 1)))


def reshape(
    gaussian: Gaussian, model: Quadratic, move: Move, path: Array, balance: float, haste: float, rate: float
) -> Gaussian:
    """`path` is the mean's whitened move, averaged with the last so that swings cancel."""
    size, normals = model.basis.size, gaussian.normals
    # A bound that the mean presses on acts as a wall.
    curvatures, axes = np.linalg.eigh(move.hessian + (normals.T * np.abs(move.reactions)) @ normals)
    slope = np.linalg.norm(move.gradient - move.reactions @ normals) / np.sqrt(size)
    least = np.hypot(0.3 * model.curvature_error, 0.1 * slope) + 1e-30
    logs = np.log(np.hypot(np.maximum(curvatures, 0), least))
    shape = np.clip(SHAPE_RATE * (logs.mean() - logs) / 2, -0.4, 0.4)
    growth = max(
        (np.log(model.gradient_error / (CERTAINTY * haste)) - logs.mean()) / 2,
        np.log(balance) / 4,
        np.log(np.linalg.norm(path) / (STRIDE * np.sqrt(size)) + 1e-9),
    )
    return gaussian.stretched(axes, rate * (shape + SCALE_RATE * np.clip(growth, -0.6, 0.7)))

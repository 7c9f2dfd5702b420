"""Which parameters have no effect, and so go back to their start: equation (15)."""

from collections.abc import Callable

import numpy as np
from scipy import special

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.default.fit import Fit, shortfalls
from zonat_server.optimizers.default.models.posterior import gap_variances
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.proposals.family import Family

ACTIVE, PLAIN = 2.5, 4.0  # effects that are real, and plainly so, in standard errors
GAP = 2.5  # the least of the plain ones, over the largest that is not real
DEAREST = 0.4, 0.8  # of the noise, what going back may seem to cost: for a switch or a choice, and for a number
NOISELESS = 0.05  # in units
SEASONED = 50  # runs, below which a fit cannot tell a parameter without effect from one that it has not understood
PROBE, CHUNK = 1.5, 64  # steps by which a parameter is moved; parameters that are probed at once
AS_WELL, MOST_MISFIT = 1.1, 25  # a ratio of mean squared errors; and their excess, summed over the runs

Joint = Callable[[np.ndarray], tuple[Array, Array]]


def idle_parameters(family: Family, runs: Observations, fit: Fit, best: np.ndarray) -> Mask:
    """Of those that have left their start at `best`, and mean nothing to any limit. `runs` are the usable ones."""
    domain, idle = family.domain, _without_effect(family, runs, fit, best)
    if domain.rules:
        idle &= ~domain.rules.involved
    if idle.any() and fit.limits:
        points = np.r_[best[None], family.encode(np.where(idle, domain.start, family.decode(best[None])))]
        before, after = shortfalls(*fit.margins(points))
        for at, limit in enumerate(fit.limits if after > before else ()):
            idle &= _without_effect(family, runs.of_limit(at), limit, best)
    return idle


def _without_effect(family: Family, runs: Observations, fit: Fit, best: np.ndarray) -> Mask:
    domain, point = family.domain, family.decode(best[None])[0]
    if len(runs) < SEASONED or not len(moved := np.flatnonzero(point != domain.start)):
        return np.zeros(domain.size, bool)
    plain = _least_squares(runs, fit)
    joint, vaguest = (plain, 2.0) if plain else (fit.posterior.joint, 1 / 3)

    def changes(points: Array) -> tuple[Array, Array]:
        means, covariance = joint(np.r_[best[None], family.encode(points.reshape(-1, domain.size))])
        return means[1:, 0] - means[0, 0], gap_variances(covariance)[1:].clip(1e-12)

    probes = domain.snap(np.array([domain.start, point - PROBE, point + PROBE]))
    masks = np.array_split(np.arange(domain.size) == moved[:, None, None], 1 + len(moved) // CHUNK)
    losses, variances = np.hstack([changes(np.where(mask, probes, point)) for mask in masks]).reshape(2, -1, 3)
    known = variances.max(1) < (vaguest * min(fit.noise, 1) ** 2 * fit.unshared if fit.noise > NOISELESS else 1)
    # Weak effects shade into strong ones, while those of idle parameters lie below a gap.
    ordered = np.sort(scores := np.sqrt((losses**2 / variances).max(1)))
    gaps = (ordered[:-1] < ACTIVE) & (ordered[1:] >= np.maximum(GAP * ordered[:-1], PLAIN))
    idle = np.isin(np.arange(domain.size), moved[known & (scores <= ordered[:-1][gaps].max(initial=-1))])
    if not runs.exact:  # an effect too weak to prove may still be worth keeping
        idle[moved] &= losses[:, 0] < fit.noise * np.where(domain.unordered[moved], *DEAREST)
    (loss,), (variance,) = changes(np.where(idle, domain.start, point))
    # The search has followed the noise in each of them, so their joint loss, in standard errors, is chi-distributed.
    by_chance = np.sqrt(variance * special.chdtri(max(idle.sum(), 1), 0.003))
    strongest = (np.abs(losses) - np.sqrt(variances)).max()
    return idle & (loss < min(by_chance, strongest / 2 - np.sqrt(variance)))


def _least_squares(runs: Observations, fit: Fit) -> Joint | None:
    """A parabola in each coordinate, if that predicts as well as the model, whose prior lends one parameter's
    curvature to the others.
    """

    def features(points: np.ndarray) -> Array:
        return np.c_[np.ones(len(points)), points, points**2.0]

    runs = runs[np.isfinite(runs.expected) & (runs.event_sizes == 0)]
    if len(runs) < 10 * runs.points.shape[1] or fit.unshared < 0.5:
        return None
    targets, expected = (fit.likelihood.targets(each, runs.points)[:, :1] for each in (runs.values, runs.expected))
    solver = np.linalg.pinv(design := features(runs.points))
    variance = np.sum((targets - design @ (solver @ targets)) ** 2) / (len(runs) - len(solver))
    of_the_model = min(float(np.mean((targets - expected) ** 2)), 2 * fit.noise**2)
    if variance > min(AS_WELL, 1 + MOST_MISFIT / len(runs)) * of_the_model:
        return None
    coefficients, covariance = solver @ targets, variance * solver @ solver.T
    return lambda points: (features(points) @ coefficients, features(points) @ covariance @ features(points).T)

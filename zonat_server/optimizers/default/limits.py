"""By how much the limits are exceeded at a point, by their fits and by its own runs."""

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import Excesses
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.noise.sample import noise_variance
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations, sites_of

SAFER = 2.4, 2.9, 3.9, 5.5  # standard errors by which spare answers keep the limits


def model_weight(variances: Array, noises: Array, counts: Integers) -> Array:
    """Equation (14): beside it, a point's own runs count where the model's doubt is beyond the noise."""
    return noises / (noises + counts * (variances - noises).clip(0))


def surer(order: Integers, sureness: Array, leader: int) -> Integers:
    """In case runs tell against the leader: for each margin, the first in `order` to keep the limits by more."""
    return np.concatenate([order[sureness[order] > max(least, sureness[leader])][:1] for least in SAFER])


def close_to_noisy(runs: Observations, fit: Fit, point: np.ndarray) -> bool:
    """Whether a limit with noise is within a unit of the point."""
    return any(excess > -1 and not runs.of_limit(at).exact for at, excess in enumerate(fit.margins(point[None])[0][0]))


def above_floor(runs: Observations) -> Integers:
    """At most one run to make again, if a limit has been repeated only on its lowest value, where any runs agree."""
    for own in map(runs.of_limit, range(runs.limits.shape[1])):
        floor = np.fmin.reduce(own.values)
        above, ties = own.values > floor, (own.values == floor).sum()
        if ties > 2 and not own.gaps.any() and (above & own.repeated).sum() < 4:
            return np.flatnonzero(above & ~own.repeated)[-1:]
    return np.empty(0, np.int64)


def margins(runs: Observations, fit: Fit, points: np.ndarray) -> tuple[Array, Array]:
    """As `Fit.margins`, but each point's own runs count too."""
    excesses, deviations = fit.margins(points)
    if not fit.limits:
        return excesses, deviations
    sites, places = np.unique(np.r_[runs.sites, sites_of(points)], return_inverse=True)
    ran, asked = places[: len(runs)], places[len(runs) :]
    counts = np.bincount(ran, minlength=len(sites))[asked]
    for at, limit in enumerate(fit.limits):
        if limit.probit or limit.likelihood.events.count:  # a few runs mostly miss an event
            continue
        own = runs.of_limit(at)
        observed = limit.likelihood.link(np.bincount(ran, own.ordinary, len(sites))[asked] / counts.clip(1))
        noises = noise_variance(limit.posterior.variances, excesses[:, at].clip(0)) * (not own.exact) + 1e-60
        trust = model_weight(deviations[:, at] ** 2, noises, counts)
        excesses[:, at] = trust * excesses[:, at] + (1 - trust) * (observed - limit.threshold)
        deviations[:, at] *= np.sqrt(trust)
    return excesses, deviations


def in_users_units(runs: Observations, fit: Fit, points: np.ndarray) -> list[Excesses]:
    table, (excesses, deviations) = np.zeros((len(points), 3, len(fit.limits))), margins(runs, fit, points)
    for at, limit in enumerate(fit.limits):
        likelihood, targets = limit.likelihood, excesses[:, at] + limit.threshold
        slopes, noise = likelihood.link.slope(targets), limit.noise * (not runs.of_limit(at).exact)
        noises = np.hypot(slopes * noise, likelihood.events.deviation * np.sqrt(likelihood.events.rates(points)))
        table[..., at] = np.c_[likelihood.mean(targets), slopes * deviations[:, at], noises]
        if limit.probit:
            table[..., at] = limit.probit.figures(excesses[:, at], deviations[:, at])
    return [Excesses(*row) for row in np.nan_to_num(table / VALUE_SCALE)]

"""Limits on the means of outputs. Each has its own fit, of how far a run exceeds it: equation (17)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.base import Excesses
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.noise.binary import STRAIGHT, Probit
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.sample import Checks, Sample, noise_variance
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations, sites_of
from zonat_server.optimizers.default.weighing import Selection, weigh

HIGHEST = 3  # of the runs that were expected to keep a limit, this many may lie on the link's bend

Fitter = Callable[[Fit | None, Likelihood, Sample], tuple[Fit, Checks]]


def fit_limit(
    runs: Observations, chosen: Selection, earlier: Fit | None, leader: np.ndarray, fitted: Fitter
) -> tuple[Observations, Fit]:
    """`runs` hold the limit's excesses. They come back with what the new fit expects of them."""
    probit, threshold = Probit.of(runs), 0.0
    if earlier and earlier.probit == probit:
        runs, earlier = earlier.foresee(runs, chosen.usable, leader)
    elif earlier:
        runs, earlier = replace(runs, expected=runs.expected * np.nan, deviations=runs.deviations * np.nan), None
    if probit:
        likelihood, sample = Likelihood(STRAIGHT), probit.sample(runs, chosen.usable, chosen.fresh)
    else:
        likelihood, sample, threshold = _weigh(runs, chosen, earlier)
    fit, checks = fitted(earlier, likelihood, sample)
    return fit.review(runs, checks), replace(fit, probit=probit, threshold=threshold)


def _weigh(runs: Observations, chosen: Selection, fit: Fit | None) -> tuple[Likelihood, Sample, float]:
    """Also the target at which the limit is just met. No run is discounted, since that would flatter the answer."""
    values, expected = runs.values[chosen.usable], runs.expected[chosen.usable]
    inside = np.sort(values[~(expected > max(np.fmin.reduce(expected), 0))])
    straight = np.max([0, np.quantile(np.unique(values), 0.5, method="higher"), inside[-HIGHEST:][0]])
    if fit:  # the step put the centre on the limit, but only runs can say that it is there
        lowest = fit.likelihood.link(np.array(np.quantile(runs.values[chosen.recent], 0.25)))
        fit = replace(fit, centre=max(fit.centre, float(lowest)))
    likelihood, sample = weigh(runs, chosen._replace(blamed=chosen.blamed[:0]), fit, False, True, straight)
    levels = np.unique(runs.values[~runs.failed])
    # A count may sit on its bound exactly, and no model can say so.
    allowed = levels[levels > 0][0] / 2 if runs.exact and 0 in levels[:-1] else 0.0
    return likelihood, replace(sample, smooth=True), float(likelihood.link(np.array(allowed)))


def close_to_noisy(runs: Observations, fit: Fit, point: np.ndarray) -> bool:
    """Whether a limit with noise is within a unit of the point."""
    return any(excess > -1 and not runs.of_limit(at).exact for at, excess in enumerate(fit.margins(point[None])[0][0]))


def margins(runs: Observations, fit: Fit, points: np.ndarray) -> tuple[Array, Array]:
    """As `Fit.margins`, but a point's own runs count where the model's doubt is beyond the noise: equation (14)."""
    excesses, deviations = fit.margins(points)
    sites, places = np.unique(np.r_[runs.sites, sites_of(points)], return_inverse=True)
    ran, asked = places[: len(runs)], places[len(runs) :]
    counts = np.bincount(ran, minlength=len(sites))[asked]
    for at, limit in enumerate(fit.limits):
        if limit.probit:
            continue
        own = runs.of_limit(at)
        observed = limit.likelihood.link(np.bincount(ran, own.values, len(sites))[asked] / counts.clip(1))
        noises = noise_variance(limit.posterior.variances, excesses[:, at].clip(0)) * (not own.exact) + 1e-60
        trust = noises / (noises + counts * (deviations[:, at] ** 2 - noises).clip(0))
        excesses[:, at] = trust * excesses[:, at] + (1 - trust) * (observed - limit.threshold)
        deviations[:, at] *= np.sqrt(trust)
    return excesses, deviations


def in_users_units(runs: Observations, fit: Fit, points: np.ndarray) -> list[Excesses]:
    table, (excesses, deviations) = np.zeros((len(points), 3, len(fit.limits))), margins(runs, fit, points)
    for at, limit in enumerate(fit.limits):
        link, targets = limit.likelihood.link, excesses[:, at] + limit.threshold
        slopes, noise = link.slope(targets), limit.noise * (not runs.of_limit(at).exact)
        table[..., at] = np.c_[link.inverse(targets), slopes * deviations[:, at], slopes * noise]
        if limit.probit:
            table[..., at] = limit.probit.figures(excesses[:, at], deviations[:, at])
    return [Excesses(*row) for row in np.nan_to_num(table / VALUE_SCALE)]

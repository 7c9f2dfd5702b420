"""Which point to recommend, and which rivals it should meet in the run-off."""

from typing import Any

import numpy as np

from zonat_server.arrays import Array, Integers, among, distinct, first_of_each
from zonat_server.optimizers.base import Recommendation, Rival
from zonat_server.optimizers.default.failures import lost_runs
from zonat_server.optimizers.default.fit import Fit, shortfalls
from zonat_server.optimizers.default.idle import NOISELESS, idle_parameters
from zonat_server.optimizers.default.limits import in_users_units, margins
from zonat_server.optimizers.default.noise.sample import noise_variance
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals.family import Family

RIVALS = 3
SAFER = 2.4, 2.9, 3.9, 5.5  # standard errors by which spare answers keep the limits
LUCK = 3.0  # standard deviations of noise by which a run must beat the model to lead
SHORTLIST, NOISE_SAMPLE = 64, 1000  # points that have run; runs


@np.errstate(over="ignore", invalid="ignore")
def nominate(family: Family, runs: Observations, position: Any, fit: Fit | None, walls: bool) -> Recommendation:
    """The model's optimum leads, unless it may fail or break a limit, or a point that has run clearly beats it."""
    if not len(runs := runs[~lost_runs(runs)]):
        return Recommendation(family.domain.start, np.nan, np.nan, ())
    if not fit:
        best, *others = distinct(family.decode(runs.points[runs.ranked[: 1 + RIVALS]]))
        return Recommendation(best, np.nan, np.nan, tuple(map(Rival, others)))

    modelled, safer = _modelled(family.answers(position, fit), runs, fit)
    ran, observed, noises, counts = _shortlist(runs, fit, fit.posterior.predict(modelled[:1])[0][0, 0])
    points, known = np.r_[modelled, safer, ran], slice(first := len(modelled) + len(safer), None)
    means, covariance = fit.posterior.joint(points)
    # Equation (14): a point's own runs count where the model's doubt about it is beyond the noise.
    unexplained, trust = (covariance.diagonal()[known] - noises).clip(0), np.ones(len(points))
    trust[known] = noises / (noises + counts * unexplained)
    targets = means[:, 0] + (1 - trust) * (np.r_[means[:first, 0], observed] - means[:, 0])
    errors, luck = np.sqrt((trust * covariance.diagonal()).clip(1e-30)), LUCK * np.sqrt(noises / counts)
    unsafe, short = np.round(-np.log(fit.hazard.safety(points)), 2), shortfalls(*margins(runs, fit, points))
    unsafe[known] *= bool(fit.hazard.chance)  # where failures repeat, so do successes
    proven = first + np.lexsort(((targets + errors)[known], short[known], unsafe[known].round()))[:2]
    better = len(ran) and (short[proven[0]], targets[proven[0]] + luck[proven[0] - first])
    beaten = better and (unsafe[0] or better < (short[0], targets[0] + errors[0]))
    # Amid spikes no race could catch the model's mistake, while a run that none struck is exact.
    spikes = runs.event_sizes.any() and not fit.likelihood.events.deviation  # events that add nothing to the mean
    settled = bool(len(ran) and spikes and _exact(runs, fit) and short[proven[0]] <= short[0])
    leader = proven[0] if beaten or settled else 0

    doubts = np.sqrt((errors**2 + errors[leader] ** 2 - 2 * trust * trust[leader] * covariance[leader]).clip(1e-30))
    # Whatever the model thinks of it, the first rival is known to run.
    others = np.r_[np.flatnonzero((unsafe[: len(modelled)] < 1) & (not settled)), proven[1:]]
    order = np.r_[leader, proven[:1], others[np.argsort(((targets - targets[leader]) / doubts)[others], kind="stable")]]
    order = order[short[order] <= short[leader]]
    order = order[first_of_each(points[order]) == np.arange(len(order))][: 1 + RIVALS]
    order = np.r_[order, len(modelled) + np.flatnonzero(~among(safer, points[order]))]
    sharpest = np.argsort(runs.deviations, kind="stable")[
        : np.clip(np.isfinite(runs.deviations).sum() // 2, 1, NOISE_SAMPLE)
    ]
    noise = np.nan_to_num(fit.deviates(runs, sharpest, points[leader], targets[leader], walls) / VALUE_SCALE)
    slope, independent = fit.likelihood.link.slope(targets[leader]), among(points, ran) | bool(leader)
    figures = np.nan_to_num(np.c_[fit.likelihood.mean(targets), slope * errors, slope * doubts] / VALUE_SCALE)[order]

    decoded = family.decode(points[order])
    idle = idle_parameters(family, runs[: 0 if settled else None], fit, points[leader])
    plain = np.where(
        idle & family.domain.allows(np.where(idle, family.domain.start, decoded))[:, None], family.domain.start, decoded
    )
    limits = in_users_units(runs, fit, points[order])
    named, *rivals = (
        Rival(point, apart, *row, excesses)  # type: ignore[call-arg]
        for point, apart, row, excesses in zip(plain, independent[order], figures.tolist(), limits, strict=True)
    )
    if (
        named.point != decoded[0]
    ).any():  # in case they do matter: with no doubt, this tie yields only to clear evidence
        rivals.insert(0, Rival(decoded[0], True, named.value, named.standard_error, 0.0, named.excesses))
    value, error = named.value, named.standard_error
    return Recommendation(named.point, value, error, tuple(rivals), noise, fit.hazard.chance, named.excesses)


def _modelled(answers: np.ndarray, runs: Observations, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The first few that keep the limits; and, in case runs tell against those, the best that keep them more surely."""
    excesses, deviations = margins(runs, fit, answers)
    order, safer = np.argsort(shortfalls(excesses, deviations), kind="stable"), []
    sureness = (-excesses / deviations).min(1, initial=np.inf)
    for least in SAFER if fit.limits else ():
        if len(sure := np.flatnonzero(sureness > max(least, sureness[order[0]]))):
            safer.append(sure[fit.posterior.predict(answers[sure])[0][:, 0].argmin()])
    return answers[order[:RIVALS]], answers[list(dict.fromkeys(safer))]


def _shortlist(runs: Observations, fit: Fit, centre: float) -> tuple[np.ndarray, Array, Array, Integers]:
    """The safe points that ran best: with their mean targets, the variance of a run, and the number of runs."""
    everything, events, runs = runs, runs.event_sizes.any(), runs[np.isfinite(runs.expected) & (runs.event_sizes == 0)]
    gap = np.median(runs.gaps) if len(runs.gaps) else 0.0
    _, firsts, places, counts = np.unique(runs.sites, return_index=True, return_inverse=True, return_counts=True)
    means = [np.bincount(places, each / counts[places]) for each in (runs.values, runs.expected)]
    observed, expected = np.array(means, float)
    scatter = np.full(len(counts), gap)
    np.maximum.at(scatter, places, np.abs(runs.values - observed[places]))
    if events:  # a low value may be an event that no model could see yet, and so may two
        observed = np.where(counts < 3, np.maximum(observed, expected), observed)

    unsafe = np.round(-np.log(fit.hazard.safety(runs.points[firsts]))) * bool(fit.hazard.chance)
    best = np.lexsort((observed + expected, shortfalls(*margins(everything, fit, runs.points[firsts])), unsafe))[
        :SHORTLIST
    ]
    points = runs.points[firsts[best]]
    targets = fit.likelihood.targets(observed[best], points)[:, 0]
    noises = np.minimum(scatter[best] / fit.likelihood.link.slope(targets), 1e30) ** 2
    # Where repeats agree, a run is the truth, whatever noise a young model still allows for.
    allowed = noise_variance(fit.posterior.variances, (targets - centre).clip(0)) * (not _exact(runs, fit))
    return points, targets, np.maximum(noises, allowed + 1e-60), counts[best]


def _exact(runs: Observations, fit: Fit) -> bool:
    """Whether repeats agree, events apart, and not by chance."""
    runs = runs[runs.event_sizes == 0]
    return len(runs.gaps) > 2 and not np.median(runs.gaps) and fit.noise < 4 * NOISELESS and not runs.mostly_equal

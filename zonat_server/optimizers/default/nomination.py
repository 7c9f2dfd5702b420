"""Which point to recommend, and which rivals it should meet in the run-off."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from zonat_server.arrays import Array, Mask, among, distinct, first_of_each
from zonat_server.optimizers.base import NOISE_SAMPLE, Recommendation, Rival
from zonat_server.optimizers.default.deviates import deviates
from zonat_server.optimizers.default.fit import Fit, shortfalls
from zonat_server.optimizers.default.idle import NOISELESS, idle_parameters
from zonat_server.optimizers.default.limits import in_users_units, margins, model_weight, surer
from zonat_server.optimizers.default.models.posterior import gap_variances
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals.family import Family
from zonat_server.optimizers.default.repeats import far_below
from zonat_server.optimizers.default.weighing import good_repeats
from zonat_server.optimizers.default.witnesses import testimony, witnesses_of_a_spare
from zonat_server.optimizers.domain import Domain

RIVALS = 3
LUCK = 3.0  # standard deviations of noise by which a run must beat the model to lead
FAR_NOISE = 2.0  # times the variance at the answer: the luckiest runs come from where the noise is large
TOLL = 0.5  # of the rare costs that a point has over the leader: their trend errs, however exact its runs are
SHORTLIST = 64  # points that have run


class Table(NamedTuple):
    """Candidates on the link's scale: first the model's, then points that have run."""

    points: np.ndarray
    targets: Array
    covariance: Array
    luck: Array  # the standard error of the mean of a point's own runs

    @property
    def errors(self) -> Array:
        return np.sqrt(self.covariance.diagonal().clip(1e-30))

    def doubts(self, leader: int) -> Array:
        """The standard error of each one's gap to the leader."""
        return np.sqrt(gap_variances(self.covariance, leader))


@np.errstate(over="ignore", invalid="ignore")
def nominate(family: Family, runs: Observations, position: Any, fit: Fit | None, walls: bool) -> Recommendation:
    """The model's optimum leads, unless it may fail or break a limit, or a point that has run clearly beats it."""
    if own := family.own_answer(position, fit, runs := runs[~family.lost(runs)]):
        return own
    if not len(runs):
        return Recommendation(family.domain.start, np.nan, np.nan, ())
    if not fit:
        best, *others = distinct(family.decode(runs.points[runs.ranked[: 1 + RIVALS]]))
        return Recommendation(best, np.nan, np.nan, tuple(map(Rival, others)))

    local = family.local(position)
    modelled, safer = _modelled(family.answers(position, fit), 1 if local else RIVALS, runs, fit)
    witnesses = witnesses_of_a_spare(runs, fit, modelled[0])
    safer = distinct(np.r_[safer, witnesses.points[:1]])
    points, targets, _, luck = table = _table(np.r_[modelled, safer], runs, fit, local)
    first, errors = len(modelled) + len(safer), table.errors
    unsafe, short = np.round(-np.log(fit.hazard.safety(points)), 2), shortfalls(*margins(runs, fit, points))
    unsafe[first:] *= not fit.hazard.repeatable  # where failures repeat, so do successes
    proven = first + np.lexsort(np.array([targets + errors, short, unsafe.round()])[:, first:])[:2]
    # Amid spikes no race could catch the model's mistake, while a run that none struck is exact.
    leader, settled = 0, bool(runs.event_sizes.any() and not fit.likelihood.events.deviation and _exact(runs, fit))
    for at in proven[:1]:
        beaten = (short[at], targets[at] + LUCK * luck[at]) < (short[0], targets[0] + errors[0])
        leader = at if beaten or unsafe[0] >= 1 or ((unsafe[0] or settled) and short[at] <= short[0]) else 0

    # Whatever the model thinks of it, the first rival is known to run.
    others = np.r_[np.arange(len(modelled) * (not settled)), proven[1:]]
    others = others[unsafe[others] < 1]
    gaps = (targets - targets[leader]) / table.doubts(leader)
    order = np.r_[leader, proven[:1], others[np.argsort(gaps[others], kind="stable")]]
    order = order[(short[order] <= short[leader]) & (first_of_each(points[order]) == np.arange(len(order)))]
    order = np.r_[order[: 1 + RIVALS], len(modelled) + np.flatnonzero(~among(safer, points[order[: 1 + RIVALS]]))]

    slope, chosen = fit.likelihood.link.slope(targets[leader]), points[order]
    tilt = fit.likelihood.places.prior(chosen[:1])  # no part of the value, and the fit holds it only roughly
    values = fit.likelihood.mean(targets) - tilt
    errors = np.hypot(slope * errors, tilt)
    figures = np.c_[values, errors, slope * table.doubts(leader)][order] / VALUE_SCALE
    columns = family.decode(chosen), among(chosen, points[first:]) | bool(leader), *np.nan_to_num(figures).T.tolist()
    named = list(map(Rival, *columns, excesses := in_users_units(runs, fit, chosen)))
    for at in 1 + np.flatnonzero(among(chosen[1:], witnesses.points[:1])):
        named[at] = replace(named[at], excesses=testimony(witnesses, runs, excesses[at]))
    if not settled:
        named = _without_idle(named, idle_parameters(family, runs, fit, points[leader]), family.domain)

    (best, *rivals), (noise, spikes) = named, deviates(runs, fit, points[leader], targets[leader], walls)
    basins = family.alternatives(position)
    rivals = [*_windfalls(family, runs), *basins, *rivals]
    found = Recommendation(best.point, best.value, best.standard_error, tuple(rivals), noise, fit.hazard.chance)
    found = replace(found, excesses=best.excesses, alternatives=basins, unshared=fit.unshared)
    return replace(found, rare_cost=partial(_rare_cost, family, fit), spikes=tuple(spikes.tolist()))


def _windfalls(family: Family, runs: Observations) -> list[Rival]:
    """A point far below the rest that the model has not seen, or takes for a spike. Repeats may have come too late."""
    lower = runs[far_below(runs)]
    unheeded = lower.points[(lower.event_sizes < 0) | np.isnan(lower.expected)]
    return [Rival(point, independent=False) for point in family.decode(unheeded[:1])]


def _rare_cost(family: Family, fit: Fit, point: Array) -> float:
    return float(fit.likelihood.events.variation(family.encode(point[None]))[0]) / VALUE_SCALE


def _without_idle(named: list[Rival], idle: Mask, domain: Domain) -> list[Rival]:
    """In case they do matter, the leader and the first rival, which has run, stay as they were too. With no doubt,
    those yield only to clear evidence.
    """
    if not idle.any():
        return named
    points = domain.snap(np.where(idle, domain.start, [each.point for each in named]))
    leader, *rivals = (replace(each, point=point, independent=False) for each, point in zip(named, points, strict=True))
    first, *second = (replace(each, independent=True, doubt=0.0) for each in named[:2])
    return [leader, first, *rivals, *second]


def _modelled(answers: np.ndarray, count: int, runs: Observations, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The first few that keep the limits; and, in case runs tell against those, the best that keep them more surely."""
    if not fit.limits:
        return answers[:count], answers[:0]
    pool = np.r_[answers, runs.points[-NOISE_SAMPLE:]]
    (excesses, deviations), (means, variances) = margins(runs, fit, pool), fit.posterior.predict(pool)
    order = np.argsort(shortfalls(excesses, deviations)[: len(answers)], kind="stable")
    sureness = (-excesses / deviations).min(1) * (fit.hazard.safety(pool) > 0.9) * (variances < 1 + variances[order[0]])
    return answers[order[:count]], distinct(pool[surer(np.argsort(means[:, 0], kind="stable"), sureness, order[0])])


def _table(modelled: np.ndarray, runs: Observations, fit: Fit, local: bool) -> Table:
    """The model's figures, corrected by each point's own runs."""
    link, (ran, observed, expected, scatter, counts) = fit.likelihood.link, _shortlist(runs, fit)
    points, known = np.r_[modelled, ran], slice(len(modelled), None)
    means, covariance = fit.posterior.joint(points)
    if local:  # the search has settled where it is, so a gain that the model sees elsewhere is its misfit
        means[known, 0] = np.maximum(means[:, 0], means[0, 0] + gap_variances(covariance) ** 0.5)[known]
    costs = fit.likelihood.events.variation(points)
    observed = observed + TOLL * (costs[known] - costs[0]).clip(0)
    own, then = (fit.likelihood.targets(each, ran)[:, 0] for each in (observed, expected))
    # Where repeats agree, a run is the truth, whatever noise a young model still allows for.
    noises = fit.noises(ran, (own - means[0, 0]).clip(0)) * (not _exact(runs, fit)) + 1e-60
    noises = np.maximum(noises, np.minimum(scatter / link.slope(own), 1e30) ** 2)
    # These are the luckiest of many runs, so they count only as far as they beat both luck and what was expected.
    own = np.maximum(own, np.minimum(own + np.sqrt(2 * np.log(len(runs)) * FAR_NOISE * noises / counts), then))

    # A model that discounts a wall as an outlier is sure of itself there, but the runs on the wall are right.
    belied = (own - means[known, 0]).clip(0, 1e30) ** 2 - LUCK**2 * noises / counts
    trust = np.r_[np.ones(len(modelled)), model_weight(np.fmax(covariance.diagonal()[known], belied), noises, counts)]
    targets = means[:, 0] + (1 - trust) * (np.r_[means[: len(modelled), 0], own] - means[:, 0])
    covariance = np.outer(trust, trust) * covariance + np.diag(trust * (1 - trust) * covariance.diagonal())
    return Table(points, targets, covariance, np.r_[np.zeros(len(modelled)), np.sqrt(noises / counts)])


def _shortlist(everything: Observations, fit: Fit) -> tuple[np.ndarray, ...]:
    """The safe points that ran best: their mean values, what was expected of them, their scatter and runs."""
    runs = everything[np.isfinite(everything.expected) & (everything.event_sizes == 0)]
    _, firsts, places, counts = np.unique(runs.sites, return_index=True, return_inverse=True, return_counts=True)
    means = [np.bincount(places, each / counts[places]) for each in (runs.values, runs.expected)]
    observed, expected = np.array(means, float)
    # Until a point's own runs tell, its noise may be the largest that has been seen.
    gaps = np.ptp(runs.values[good_repeats(runs, fit.likelihood.link)], axis=0)
    typical, widest = np.quantile(gaps, [0.5, 1]) if len(gaps) else (0.0, 0.0)
    points, scatter = runs.points[firsts], np.where(counts < 3, widest, typical)
    np.maximum.at(scatter, places, np.abs(runs.values - observed[places]))
    if everything.event_sizes.any():  # a low value may be an event that no model could see yet, and so may two
        observed = np.where(counts < 3, np.maximum(observed, expected), observed)

    unsafe = np.round(-np.log(fit.hazard.safety(points))) * (not fit.hazard.repeatable)
    heights = observed + expected + 2 * fit.likelihood.events.variation(points)
    best = np.lexsort((heights, shortfalls(*margins(everything, fit, points)), unsafe))[:SHORTLIST]
    return tuple(each[best] for each in (points, observed, expected, scatter, counts))


def _exact(runs: Observations, fit: Fit) -> bool:
    """Whether repeats agree, events apart, and not by chance."""
    runs = runs[runs.event_sizes == 0]
    return len(runs.gaps) > 2 and not np.median(runs.gaps) and fit.noise < 4 * NOISELESS and not runs.mostly_equal

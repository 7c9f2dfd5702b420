"""Which point to recommend, and which rivals it should meet in the run-off."""

import numpy as np

from zonat_server.arrays import Array, Integers, among, distinct, first_of_each
from zonat_server.optimizers.base import Recommendation, Rival
from zonat_server.optimizers.default.failures import lost_runs
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.idle import NOISELESS, idle_parameters
from zonat_server.optimizers.default.noise.sample import noise_variance
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations
from zonat_server.optimizers.default.proposals.family import Family

RIVALS = 3
LUCK = 3.0  # standard deviations of noise by which a run must beat the model to lead
SHORTLIST, NOISE_SAMPLE = 64, 1000  # points that have run; runs


@np.errstate(over="ignore", invalid="ignore")
def nominate(family: Family, runs: Observations, leaders: np.ndarray, fit: Fit | None, walls: bool) -> Recommendation:
    """The model's optimum leads, unless it may fail or a point that has run clearly beats it."""
    usable = np.flatnonzero(~lost_runs(runs))
    if not fit:
        lowest = family.decode(runs.points[usable[np.argsort(runs.values[usable], kind="stable")[: 1 + RIVALS]]])
        best, *others = distinct(lowest) if len(usable) else [family.domain.start]
        return Recommendation(best, np.nan, np.nan, tuple(map(Rival, others)))

    modelled = leaders[:RIVALS]
    ran, observed, noises, counts = _shortlist(runs[usable], fit, fit.posterior.predict(modelled[:1])[0][0, 0])
    points, known = np.r_[modelled, ran], slice(len(modelled), None)
    means, covariance = fit.posterior.joint(points)
    # Equation (14): a point's own runs count where the model's doubt about it is beyond the noise.
    unexplained, trust = (covariance.diagonal()[known] - noises).clip(0), np.ones(len(points))
    trust[known] = noises / (noises + counts * unexplained)
    targets = means[:, 0] + (1 - trust) * (np.r_[means[: len(modelled), 0], observed] - means[:, 0])
    errors, luck = np.sqrt((trust * covariance.diagonal()).clip(1e-30)), LUCK * np.sqrt(noises / counts)
    unsafe = np.round(-np.log(fit.hazard.safety(points)), 2)
    unsafe[known] *= bool(fit.hazard.chance)  # where failures repeat, so do successes
    proven = len(modelled) + np.lexsort(((targets + errors)[known], unsafe[known].round()))[:2]
    beaten = len(ran) and (unsafe[0] or targets[proven[0]] + luck[proven[0] - len(modelled)] < targets[0] + errors[0])
    # Amid spikes no race could catch the model's mistake, while a run that none struck is exact.
    spikes = runs.event_sizes.any() and not fit.likelihood.events.deviation  # events that add nothing to the mean
    settled = bool(len(ran) and spikes and _exact(runs[usable], fit))
    leader = proven[0] if beaten or settled else 0

    doubts = np.sqrt((errors**2 + errors[leader] ** 2 - 2 * trust * trust[leader] * covariance[leader]).clip(1e-30))
    # Whatever the model thinks of it, the first rival is known to run.
    others = np.r_[np.flatnonzero((unsafe[: len(modelled)] < 1) & (not settled)), proven[1:]]
    order = np.r_[leader, proven[:1], others[np.argsort(((targets - targets[leader]) / doubts)[others], kind="stable")]]
    order = order[first_of_each(points[order]) == np.arange(len(order))][1 : 1 + RIVALS]
    sharpest = usable[np.argsort(runs.deviations[usable], kind="stable")]
    sharpest = sharpest[: np.clip(np.isfinite(runs.deviations[usable]).sum() // 2, 1, NOISE_SAMPLE)]
    noise = np.nan_to_num(fit.deviates(runs, sharpest, points[leader], targets[leader], walls) / VALUE_SCALE)
    slope, independent = fit.likelihood.link.slope(targets[leader]), among(points, ran) | bool(leader)
    figures = np.nan_to_num(np.c_[fit.likelihood.mean(targets), slope * errors, slope * doubts] / VALUE_SCALE).tolist()
    decoded, (value, error, _) = family.decode(points), figures[leader]
    idle = idle_parameters(family, runs[usable[: 0 if settled else None]], fit, points[leader])
    plain = np.where(idle, family.domain.start, decoded)
    rivals = tuple(Rival(plain[at], independent[at], *figures[at]) for at in order)
    if idle.any():  # in case they do matter: with no doubt in it, this tie yields only to clear evidence
        rivals = Rival(decoded[leader], True, value, error, 0.0), *rivals
    return Recommendation(plain[leader], value, error, rivals, noise, fit.hazard.chance)


def _shortlist(runs: Observations, fit: Fit, centre: float) -> tuple[np.ndarray, Array, Array, Integers]:
    """The safe points that ran best: with their mean targets, the variance of a run, and the number of runs."""
    events, runs = runs.event_sizes.any(), runs[np.isfinite(runs.expected) & (runs.event_sizes == 0)]
    gap = np.median(runs.gaps) if len(runs.gaps) else 0.0
    _, firsts, places, counts = np.unique(runs.sites, return_index=True, return_inverse=True, return_counts=True)
    means = [np.bincount(places, each / counts[places]) for each in (runs.values, runs.expected)]
    observed, expected = np.array(means, float)
    scatter = np.full(len(counts), gap)
    np.maximum.at(scatter, places, np.abs(runs.values - observed[places]))
    if events:  # a low value may be an event that no model could see yet, and so may two
        observed = np.where(counts < 3, np.maximum(observed, expected), observed)

    unsafe = np.round(-np.log(fit.hazard.safety(runs.points[firsts]))) * bool(fit.hazard.chance)
    best = np.lexsort((observed + expected, unsafe))[:SHORTLIST]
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

"""The fits beside that of a plain goal: of a limit, equation (17), or of any channel of the terms.

No run is discounted in them, since that would flatter the answer.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array, Integers, first_of_each
from zonat_server.optimizers.default.fit import Fit, Scale
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.noise.binary import STRAIGHT, Probit
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.risk import risk_scores, steadied
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.outlook import Scenarios
from zonat_server.optimizers.default.proposals.trade import TradeFamily
from zonat_server.optimizers.default.weighing import Selection, weigh

HIGHEST = 3  # of the runs that were expected to keep a limit, this many may lie on the link's bend
LEAST_TOSS = 0.05  # the variance of a run that gives 0 or 1
HEIGHTS = 0.2, 50.0  # of a mean over a floor, as a multiple of the limit's
UNBENT = 0.9  # the share of the runs that were expected to be good that lie below it

Fitter = Callable[[Fit | None, Likelihood, Sample], tuple[Fit, Checks]]


class Nature(NamedTuple):
    limit: bool = False  # its mean must be at most 0
    scored: bool = False  # as premiums are, its values are mostly alike, and the few others matter
    scales: Array | None = None  # of each run's noise, where they are known apart from its value


def fit_channel(
    runs: Observations, nature: Nature, chosen: Selection, earlier: Fit | None, leader: np.ndarray, fitted: Fitter
) -> tuple[Observations, Fit, Checks]:
    """`runs` hold the channel's values. They come back with what the new fit expects of them."""
    probit, threshold = Probit.of(runs) if nature.limit and not nature.scored else None, 0.0
    if earlier and earlier.probit == probit:
        runs, earlier = earlier.foresee(runs, chosen.usable, leader)
    elif earlier:
        runs, earlier = replace(runs, expected=runs.expected * np.nan, deviations=runs.deviations * np.nan), None
    if probit:
        likelihood, sample = Likelihood(STRAIGHT), probit.sample(runs, chosen.usable, chosen.fresh)
    else:
        likelihood, sample = _weigh(runs, nature, chosen, earlier)
    scales, floor = nature.scales, _floor(runs) if nature.scales is None else -np.inf
    if nature.limit and -np.inf < floor < 0 and not runs.exact:
        # Over a floor, the variance follows the mean's height, as a count's does. The fit's is that at the limit.
        scales = np.sqrt(np.clip(1 - np.nan_to_num(runs.expected) / floor, *HEIGHTS))
    if scales is not None and not probit:  # noise that grew with the value would excuse the runs of a tail
        precisions = scales[sample.members] ** -2
        sample = replace(
            sample, rises=0 * sample.rises, counts=precisions, weights=precisions, coarse=nature.scales is not None
        )
    levels = np.unique(runs.values[~runs.failed])
    if not nature.limit and len(levels) == 2:  # a chance may be noisy on its slope alone, where few runs have been
        sample = replace(sample, allowances=sample.allowances + LEAST_TOSS * np.ptp(likelihood.link(levels)) ** 2)
    if nature.limit and not probit:
        # A count may sit on its bound exactly, and no model can say so.
        allowed = levels[levels > 0][0] / 2 if runs.exact and 0 in levels[:-1] else 0.0
        sample, threshold = replace(sample, smooth=True), float(likelihood.link(np.array(allowed)))
    fit, checks = fitted(earlier, likelihood, sample)
    return fit.review(runs, checks), replace(fit, probit=probit, threshold=threshold, floor=floor), checks


def _floor(runs: Observations) -> float:
    """The lowest value, if most runs sit on it, as a shortage does on 0."""
    values = runs.values[~runs.failed]
    return float(values.min()) if np.mean(values == values.min()) > 0.5 else -np.inf


def _weigh(runs: Observations, nature: Nature, chosen: Selection, fit: Fit | None) -> tuple[Likelihood, Sample]:
    values, expected = runs.values[chosen.usable], runs.expected[chosen.usable]
    median = np.quantile(np.unique(values), 0.5, method="higher")
    good = np.sort(values[~(expected > max(np.fmin.reduce(expected), 0 if nature.limit else np.median(expected)))])
    straight = good[-1] if nature.scored else good[-HIGHEST:][0] if nature.limit else good[int(UNBENT * len(good))]
    straight = np.max([straight, median, *[0] * nature.limit])
    if fit and nature.limit:  # the step put the centre on the limit, but only runs can say that it is there
        lowest = fit.likelihood.link(np.array(np.quantile(runs.values[chosen.recent], 0.25)))
        fit = replace(fit, centre=max(fit.centre, float(lowest)))
    if not nature.scored:
        return weigh(runs, chosen, fit, False, True, straight)
    # Neither the better half of the scores nor a few repeats show their noise.
    errors = np.nan_to_num(np.minimum(values, straight) - np.minimum(expected, straight))
    likelihood, sample = weigh(runs, chosen, fit, False, True, straight, np.hypot.reduce(errors / len(errors) ** 0.5))
    return likelihood, replace(sample, noise_limit=np.inf)


def fit_terms(
    runs: Observations, family: TradeFamily, chosen: Selection, earlier: Fit | None, leader: Array, fitted: Fitter
) -> tuple[Observations, Fit, Checks]:
    """Each part's mean; where risk is asked about, the scale of its noise; and for a risk measure, its premium."""
    terms, scenarios, rows = family.terms, family.scenarios, chosen.usable
    settings, fits, checks = scenarios.settings(runs.points), {}, {}

    def fit(at: int, own: Observations, nature: Nature, before: Fit | None) -> Observations:
        selection = chosen if at == 0 else chosen._replace(blamed=chosen.blamed[:0])
        own, fits[at], checks[at] = fit_channel(own, nature, selection, before, leader, fitted)
        return own

    for at, part in enumerate(terms.parts):
        before = earlier.channels[at] if earlier else None
        scale = before.scale if before else None
        scales = scale.at(settings) if scale else np.ones(len(runs))
        nature = Nature(0 < at <= terms.limits and part.tail == 1, scales=scales if terms.risks else None)
        runs = runs.with_channel(at, numbers := fit(at, runs.channel(at), nature, before))
        if not terms.risks or fits[at].probit:
            continue

        centres = _centres(numbers[rows], fits[at], scenarios)
        deviations = replace(_with(numbers, rows, np.abs(numbers.values[rows] - centres)), points=settings)
        deviations = replace(deviations, expected=np.full(len(runs), np.nan))
        fit(-1, deviations, Nature(scored=True, scales=scales), scale.fit if scale else None)
        scale = Scale(fits.pop(-1), float(np.sum(deviations.values[rows] / len(rows))))

        fits[at] = replace(fits[at], scale=scale)
        if part.tail == 1:
            continue

        scales, weights = scale.at(settings), 1 / np.bincount(own := scenarios.of(runs.points[rows]))[own]
        premiums = risk_scores(part, settings[rows], numbers.values[rows], centres, scales[rows], weights)
        premiums -= numbers.values[rows]
        if terms.goals == [part.term]:  # limits and fronts rest on levels, whose error steadied premiums would hide
            premiums = steadied(premiums, deviations.values[rows], settings[rows], weights / scales[rows])
        place = len(terms.parts) + terms.risks.index(at)
        nature, before = Nature(scored=True, scales=scales), earlier and earlier.channels[place]
        runs = runs.with_channel(place, fit(place, _with(runs.channel(place), rows, premiums), nature, before))
        fits[place] = replace(fits[place], scale=scale)
    first, *others = (fits[at] for at in range(len(fits)))
    return runs, replace(first, limits=tuple(others[: terms.limits]), sides=tuple(others[terms.limits :])), checks[0]


def _with(runs: Observations, rows: Integers, values: Array) -> Observations:
    column = runs.values.copy()
    column[rows] = values
    return replace(runs, values=column)


def _centres(runs: Observations, fit: Fit[Process], scenarios: Scenarios) -> Array:
    """The mean over all scenarios at each run's setting, as far as can be by the other runs."""
    centres = np.where(np.isnan(runs.expected), runs.values, runs.expected)
    if scenarios.count == 1:
        return centres
    settings = scenarios.settings(runs.points)
    firsts, places = np.unique(first_of_each(settings), return_inverse=True)
    means = fit.in_units(fit.posterior.mean(scenarios.each(settings[firsts])))[0].reshape(len(firsts), -1)
    return centres + means.mean(1)[places] - means[places, scenarios.of(runs.points)]

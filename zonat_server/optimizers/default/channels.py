"""The fits beside that of a plain goal: of a limit, equation (17), or of any channel of the terms.

No run is discounted in them, since that would flatter the answer.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array, first_of_each
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.noise.binary import STRAIGHT, Probit
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.risk import noise_scales, risk_scores, steadied
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.proposals.trade import TradeFamily
from zonat_server.optimizers.default.weighing import Selection, weigh
from zonat_server.optimizers.terms import Part

HIGHEST = 3  # of the runs that were expected to keep a limit, this many may lie on the link's bend
UNBENT = 0.9  # the share of the runs that were expected to be good that lie below it
SCALES = 0.5, 5.0  # the least and the most that a run's noise is taken to be, over the typical one

Fitter = Callable[[Fit | None, Likelihood, Sample], tuple[Fit, Checks]]


class Nature(NamedTuple):
    limit: bool = False  # its mean must be at most 0
    scored: bool = False  # its values are a risk measure's premiums: most are alike, and the few others matter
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
    if nature.scales is not None and not probit:  # noise that grew with the value would excuse the runs of a tail
        precisions = nature.scales[sample.members] ** -2
        sample = replace(sample, rises=0 * sample.rises, counts=precisions, weights=precisions)
    if nature.limit and not probit:
        levels = np.unique(runs.values[~runs.failed])
        # A count may sit on its bound exactly, and no model can say so.
        allowed = levels[levels > 0][0] / 2 if runs.exact and 0 in levels[:-1] else 0.0
        sample, threshold = replace(sample, smooth=True), float(likelihood.link(np.array(allowed)))
    fit, checks = fitted(earlier, likelihood, sample)
    return fit.review(runs, checks), replace(fit, probit=probit, threshold=threshold), checks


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
    return likelihood, replace(sample, noise_limit=np.inf, coarse=True)


def fit_terms(
    runs: Observations, family: TradeFamily, chosen: Selection, earlier: Fit | None, leader: Array, fitted: Fitter
) -> tuple[Observations, Fit, Checks]:
    terms, fits, checks = family.terms, [], []
    for at, (part, raw) in enumerate(zip(terms.channels, [*range(len(terms.parts)), *terms.risks], strict=True)):
        own, numbers = runs.channel(at), runs.channel(raw)
        if at != raw:
            values = own.values.copy()
            values[chosen.usable] = _premiums(part, numbers[chosen.usable], fits[raw], family)
            own = replace(own, values=values)
        scales = noise_scales(runs.points, numbers.values - numbers.expected).clip(*SCALES) if terms.risks else None
        nature, before = (
            Nature(0 < at <= terms.limits and part.tail == 1, at != raw, scales),
            earlier and earlier.channels[at],
        )
        own, fit, check = fit_channel(own, nature, chosen, before, leader, fitted)
        runs, chosen = runs.with_channel(at, own), chosen._replace(blamed=chosen.blamed[:0])
        fits.append(fit)
        checks.append(check)
    limits, sides = tuple(fits[1 : 1 + terms.limits]), tuple(fits[1 + terms.limits :])
    return runs, replace(fits[0], limits=limits, sides=sides), checks[0]


def _premiums(part: Part, runs: Observations, fit: Fit[Process], family: TradeFamily) -> Array:
    """What each run's score adds to its number. A measure is of all scenarios' runs together."""
    scenarios, is_goal = family.scenarios, part.term in family.terms.goals
    centres, own = np.where(np.isnan(runs.expected), runs.values, runs.expected), scenarios.of(runs.points)
    settings = scenarios.settings(runs.points)
    if scenarios.count > 1:
        firsts, places = np.unique(first_of_each(settings), return_inverse=True)
        means = fit.in_units(fit.posterior.mean(scenarios.each(settings[firsts])))[0].reshape(len(firsts), -1)
        centres = centres + means.mean(1)[places] - means[places, own]
    premiums = risk_scores(part, settings, runs.values, centres, weights := 1 / np.bincount(own)[own]) - runs.values
    # A limit rests on the level of its term, whose error would not show in steadied premiums.
    return steadied(premiums, np.abs(runs.values - centres), settings, weights) if is_goal else premiums

"""The fits of several goals, risk measures or scenarios: one for each channel of the terms."""

from dataclasses import replace
from functools import partial

import numpy as np

from zonat_server.arrays import Array, Integers, first_of_each
from zonat_server.optimizers.default.channels import Fitter, Nature, fit_channel
from zonat_server.optimizers.default.fit import Fit, Scale
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.noise.risk import risk_scores, steadied
from zonat_server.optimizers.default.noise.sample import Checks
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.outlook import Scenarios
from zonat_server.optimizers.default.proposals.trade import TradeFamily
from zonat_server.optimizers.default.weighing import Selection
from zonat_server.optimizers.terms import Part


def fit_terms(
    runs: Observations, family: TradeFamily, chosen: Selection, earlier: Fit | None, leader: Array, fitted: Fitter
) -> tuple[Observations, Fit, Checks]:
    """Each part's mean; where risk is asked about, the scale of its noise; and for a risk measure, its premium."""
    terms, rows, settings = family.terms, chosen.usable, family.scenarios.settings(runs.points)
    before: dict[int, Fit] = dict(enumerate(earlier.channels if earlier else ()))
    fit, unpriced = partial(fit_channel, leader=leader, fitted=fitted), chosen._replace(blamed=chosen.blamed[:0])
    fits, checks = {}, {}
    for at, part in enumerate(terms.parts):
        scale = before[at].scale if before else None
        scales = scale.at(settings) if scale else np.ones(len(runs))
        nature = Nature(0 < at <= terms.limits and part.tail == 1, scales=scales if terms.risks else None)
        numbers, fits[at], checks[at] = fit(runs.channel(at), nature, unpriced if at else chosen, before.get(at))
        runs = runs.with_channel(at, numbers)
        if not terms.risks or fits[at].probit:
            continue

        centres = _centres(numbers[rows], fits[at], family.scenarios)
        deviations = _with(numbers, rows, np.abs(numbers.values[rows] - centres))
        deviations = replace(deviations, points=settings, expected=np.full(len(runs), np.nan))
        of_scale = fit(deviations, Nature(scored=True, scales=scales), unpriced, scale.fit if scale else None)[1]
        scale = Scale(of_scale, float(np.sum(deviations.values[rows] / len(rows))))
        fits[at] = replace(fits[at], scale=scale)
        if part.tail == 1:
            continue

        scales, place = scale.at(settings), len(terms.parts) + terms.risks.index(at)
        premiums = _with(runs.channel(place), rows, _premiums(part, numbers[rows], centres, scales[rows], family))
        premiums, of_premium, _ = fit(premiums, Nature(scored=True, scales=scales), unpriced, before.get(place))
        runs, fits[place] = runs.with_channel(place, premiums), replace(of_premium, scale=scale)
    first, *others = (fits[at] for at in range(len(fits)))
    return runs, replace(first, limits=tuple(others[: terms.limits]), sides=tuple(others[terms.limits :])), checks[0]


def _premiums(part: Part, runs: Observations, centres: Array, scales: Array, family: TradeFamily) -> Array:
    """What each run's score adds to its number."""
    settings, own = family.scenarios.settings(runs.points), family.scenarios.of(runs.points)
    weights = 1 / np.bincount(own)[own]
    premiums = risk_scores(part, settings, runs.values, centres, scales, weights) - runs.values
    if family.terms.goals != [part.term]:  # limits and fronts rest on levels, whose error steadied premiums would hide
        return premiums
    return steadied(premiums, np.abs(runs.values - centres), settings, weights / scales)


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

"""The fits of several goals, risk measures or scenarios: one for each channel of the terms."""

from dataclasses import replace

import numpy as np

from zonat_server.arrays import Array, Integers, first_of_each
from zonat_server.optimizers.default.channels import Nature
from zonat_server.optimizers.default.fit import Fit, Scale
from zonat_server.optimizers.default.fitting import Fitting
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.noise.disasters import Zone, ceiling
from zonat_server.optimizers.default.noise.risk import risk_scores
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.outlook import Scenarios
from zonat_server.optimizers.terms import Measure, Part

UNAVOIDABLE = 0.5  # the chance that disasters strike even at the safest run


def fit_terms(fitting: Fitting, scenarios: Scenarios) -> None:
    """Each part's mean; where risk is asked about, the scale of its noise; and for a risk measure, its premium."""
    terms, settings = scenarios.terms, scenarios.settings(fitting.runs.points)
    for at, part in enumerate(terms.parts):
        if at in terms.riskless:
            fitting.goal(at)
            continue
        whole = fitting.runs.channel(at)
        most, zone = _disasters(part, scenarios, settings[fitting.chosen.usable], whole.values[fitting.chosen.usable])
        fitting.runs = fitting.runs.with_channel(at, replace(whole, values=np.minimum(whole.values, most)))
        _fit_part(fitting, at, settings, scenarios)
        fitting.runs = fitting.runs.with_channel(at, replace(fitting.runs.channel(at), values=whole.values))
        fitting.fits[at] = replace(fitting.fits[at], zone=zone)


def _disasters(part: Part, scenarios: Scenarios, settings: Array, values: Array) -> tuple[float, Zone | None]:
    """Only those that can be avoided, and that nothing could make up for. Of others, the sizes have to be modelled."""
    terms = scenarios.terms
    is_limit, alone = part.term not in terms.goals, terms.owners.count(part.term) == 2
    most = ceiling(values, 0.0 if is_limit else None)
    if most == np.inf or part.tail == 1 or not (alone and (is_limit or terms.answers == 1)):
        return np.inf, None
    zone = Zone.of(settings, (values - most).clip(0), scenarios.settings(scenarios.embedding.embed(scenarios.anywhere)))
    if zone.size * zone.rate / part.tail < most - values.min():
        return np.inf, None
    if zone.everywhere + zone.least > UNAVOIDABLE:
        return np.inf, replace(zone, size=0.0)
    return most, zone if part.measure == Measure.CVAR else None  # a ceiling does not move a quantile below it


def _fit_part(fitting: Fitting, at: int, settings: Array, scenarios: Scenarios) -> None:
    terms, rows, before = scenarios.terms, fitting.chosen.usable, fitting.before(at)
    part, scale = terms.parts[at], before.scale if before else None
    scales = scale.at(settings) if scale else np.ones(len(settings))
    fitting.channel(at, Nature(0 < at <= terms.limits and part.tail == 1, scales=scales if terms.risks else None))
    if not terms.risks or (fit := fitting.fits[at]).probit:
        return

    numbers = fitting.runs.channel(at)
    centres = _centres(numbers[rows], fit, scenarios)
    deviations = _with(numbers, rows, np.abs(numbers.values[rows] - centres))
    deviations = replace(deviations, points=settings, expected=np.full(len(settings), np.nan))
    of_scale = fitting.beside(deviations, Nature(scored=True, scales=scales), scale.fit if scale else None)[1]
    scale = Scale(of_scale, float(np.sum(deviations.values[rows] / len(rows))))
    fitting.fits[at] = replace(fit, scale=scale)
    if part.tail == 1:
        return

    scales, place = scale.at(settings), len(terms.parts) + terms.risks.index(at)
    own, values = scenarios.of(numbers.points[rows]), numbers.values[rows]
    premiums = risk_scores(part, settings[rows], values, centres, scales[rows], 1 / np.bincount(own)[own]) - values
    fitting.runs = fitting.runs.with_channel(place, _with(fitting.runs.channel(place), rows, premiums))
    fitting.channel(place, Nature(scored=True, scales=scales))
    fitting.fits[place] = replace(fitting.fits[place], scale=scale)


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

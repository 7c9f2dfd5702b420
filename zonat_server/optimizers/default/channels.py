"""The fits beside that of a plain goal: of a limit, equation (17), or of any channel of the terms.

No run is discounted in them, since that would flatter the answer.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Integers
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.noise.binary import STRAIGHT, Probit
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.risk import risk_scores
from zonat_server.optimizers.default.noise.sample import Checks, Sample
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.proposals.family import Family
from zonat_server.optimizers.default.weighing import Selection, weigh
from zonat_server.optimizers.terms import Terms

HIGHEST = 3  # of the runs that were expected to keep a limit, this many may lie on the link's bend
UNBENT = 0.9  # the share of the runs that were expected to be good that lie below it
LATEST = 200  # runs that tell the noise of scores

Fitter = Callable[[Fit | None, Likelihood, Sample], tuple[Fit, Checks]]


class Nature(NamedTuple):
    limit: bool = False  # its mean must be at most 0
    scored: bool = False  # its values are scores of a risk measure: most are alike, and the few others matter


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
    good = np.sort(values[~(expected > max(np.fmin.reduce(expected), 0 if nature.limit else median))])
    straight = good[-1] if nature.scored else good[-HIGHEST:][0] if nature.limit else good[int(UNBENT * len(good))]
    straight = np.max([straight, median, *[0] * nature.limit])
    if fit and nature.limit:  # the step put the centre on the limit, but only runs can say that it is there
        lowest = fit.likelihood.link(np.array(np.quantile(runs.values[chosen.recent], 0.25)))
        fit = replace(fit, centre=max(fit.centre, float(lowest)))
    if not nature.scored:
        return weigh(runs, chosen, fit, False, True, straight)
    # Neither the better half of the scores nor a few repeats show their noise.
    errors = np.nan_to_num(np.minimum(values, straight) - np.minimum(expected, straight))[-LATEST:]
    likelihood, sample = weigh(runs, chosen, fit, False, True, straight, np.hypot.reduce(errors / len(errors) ** 0.5))
    return likelihood, replace(sample, noise_limit=np.inf)


def rescored(runs: Observations, rows: Integers, terms: Terms, raw: list[Fit], family: Family) -> Observations:
    """With each risk measure's scores made anew, from the `raw` fits of the means of their numbers."""
    scores = runs.numbers[rows]
    for at, (part, fit) in enumerate(zip(terms.risks, raw, strict=True), len(terms.channels)):
        own, (points, shifts, weights) = runs.channel(at)[rows], family.over_scenarios(fit, runs.points[rows])
        centres = np.where(np.isnan(own.expected), own.values, own.expected) + shifts
        scores[:, part] = risk_scores(terms.parts[part], points, own.values, centres, weights)
    for at, channel in enumerate(terms.channels):
        values = (own := runs.channel(at)).values.copy()
        values[rows] = scores[:, channel.parts].sum(1)
        runs = runs.with_channel(at, replace(own, values=values))
    return runs

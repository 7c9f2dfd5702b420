"""How runs enter the fit of a limit, equation (17), or of any channel of the terms.

No run is discounted in a limit or a risk, since that would flatter the answer. A limit's events move its threshold.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array, empty
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.noise.binary import STRAIGHT, Probit
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.sample import Sample
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.weighing import Selection, weigh

HIGHEST = 3  # of the runs that were expected to keep a limit, this many may lie on the link's bend
LEAST_TOSS = 0.05  # the variance of a run that gives 0 or 1
HEIGHTS = 0.2, 50.0  # of a mean over a floor, as a multiple of the limit's
UNBENT = 0.9  # the share of the runs that were expected to be good that lie below it


class Nature(NamedTuple):
    limit: bool = False  # its mean must be at most 0
    scored: bool = False  # as premiums are, its values are mostly alike, and the few others matter
    scales: Array | None = None  # of each run's noise, where they are known apart from its value
    lopsided: Array | None = None  # if its events have been set aside, the sizes of those that add to the mean


def weigh_channel(
    runs: Observations, nature: Nature, chosen: Selection, earlier: Fit | None, probit: Probit | None
) -> tuple[Likelihood, Sample, float, float]:
    """`runs` hold the channel's values. Last come its fit's threshold and floor."""
    if probit:
        likelihood, sample = Likelihood(STRAIGHT), probit.sample(runs, chosen.usable, chosen.fresh)
    else:
        likelihood, sample = _weigh(runs, nature, chosen, earlier)
    levels, floor = np.unique(runs.values[~runs.failed]), _floor(runs) if nature.scales is None else -np.inf
    if nature.scales is not None and not probit:  # a seed's effect on a tail is no offset
        sample = replace(_scaled(sample, nature.scales), seeds=0 * sample.seeds, coarse=True)
    elif nature.limit and not probit and -np.inf < floor < 0 and not runs.exact:
        # Over a floor, the variance follows the mean's height, as a count's does. The fit's is that at the limit.
        sample = _scaled(sample, np.sqrt(np.clip(1 - np.nan_to_num(runs.expected) / floor, *HEIGHTS)))
        if runs.gaps.any():  # then ties on the floor must not hide it: it is the height times a typical run's, or more
            low, limit, typical = likelihood.link(np.array([floor, 0, np.median(levels)]))
            sample = replace(sample, least_noise=float((limit - low) * (typical - limit)))
    if not nature.limit and len(levels) == 2:  # a chance may be noisy on its slope alone, where few runs have been
        sample = replace(sample, allowances=sample.allowances + LEAST_TOSS * np.ptp(likelihood.link(levels)) ** 2)
    if not nature.limit or probit:
        return likelihood, sample, 0.0, floor
    if runs.gaps.any():  # repeats far inside a limit put no cap on the noise at it
        sample = replace(sample, noise_limit=np.inf)
    # A count may sit on its bound exactly, and no model can say so.
    allowed = levels[levels > 0][0] / 2 if runs.exact and 0 in levels[:-1] else 0.0
    threshold = float(likelihood.link(np.array(allowed - likelihood.events.level)))
    return likelihood, replace(sample, smooth=True), threshold, floor


def _scaled(sample: Sample, scales: Array) -> Sample:
    """With each run's noise in this proportion. Noise that grew with the value would excuse the runs of a tail."""
    precisions = scales[sample.members] ** -2
    return replace(sample, rises=0 * sample.rises, counts=precisions, weights=precisions)


def _floor(runs: Observations) -> float:
    """The lowest value, if most runs sit on it, as a shortage does on 0."""
    values = runs.values[~runs.failed]
    return float(values.min()) if np.mean(values == values.min()) > 0.5 else -np.inf


def _weigh(runs: Observations, nature: Nature, chosen: Selection, fit: Fit | None) -> tuple[Likelihood, Sample]:
    values, expected = runs.ordinary[chosen.usable], runs.expected[chosen.usable]
    median = np.quantile(np.unique(values), 0.5, method="higher")
    good = np.sort(values[~(expected > max(np.fmin.reduce(expected), 0 if nature.limit else np.median(expected)))])
    straight = good[-1] if nature.scored else good[-HIGHEST:][0] if nature.limit else good[int(UNBENT * len(good))]
    straight = np.max([straight, median, *[0] * nature.limit])
    if nature.lopsided is not None:
        # Quiet runs far inside a limit would set a unit in which its own noise looks like a wall.
        least_unit = nature.limit * (min(values.max(), 0) - values.min()) / 4
        return weigh(runs, chosen, fit, nature.lopsided, nature.limit, straight, least_unit)
    if not nature.scored:
        return weigh(runs, chosen, fit, empty(), True, straight)
    # Neither the better half of the scores nor a few repeats show their noise.
    errors = np.nan_to_num(np.minimum(values, straight) - np.minimum(expected, straight))
    likelihood, sample = weigh(runs, chosen, fit, empty(), True, straight, np.hypot.reduce(errors / len(errors) ** 0.5))
    return likelihood, replace(sample, noise_limit=np.inf)

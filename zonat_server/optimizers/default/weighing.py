"""The expectation step: from runs, and what the last fit made of them, to rows with Gaussian errors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.noise.likelihood import SYMMETRIC, Likelihood, Tail, leans
from zonat_server.optimizers.default.noise.link import TRIED, Link
from zonat_server.optimizers.default.noise.places import EVEN, NoiseMap
from zonat_server.optimizers.default.noise.sample import Sample, doubt_of
from zonat_server.optimizers.default.noise.trend import savings
from zonat_server.optimizers.default.observations import Observations

OUTLYING = 2.5, 5.0  # standard deviations past which a run weighs less: if the tails are long, and if they are short
REACH = 1.5  # times the widest gap between repeats; what lies beyond is a feature of the objective
GREAT_SURPRISE = 30.0  # in standard deviations
MOST_WAITING = 3  # more great surprises are a wall, and wait for one fit only
PRICE, PRICE_VARIANCE = 1.0, 0.25  # of a failure: how far above the upper quartile it counts, and how loosely
LEAST_TIE = 0.1  # the chance that a repeat agrees although there is noise
GOOD, WALL, FEWEST_REPEATS = 1.5, 6.0, 3  # the first two in units


class Selection(NamedTuple):
    """The runs that bear on the next fit, by their place in the archive, oldest first."""

    usable: Integers
    recent: Integers  # of those, the ones that set the unit
    blamed: Integers  # lost runs that their place accounts for: they count as bad values
    fresh: int  # the first that is new

    def unpriced(self) -> "Selection":
        return self._replace(blamed=self.blamed[:0])


def weigh(
    runs: Observations,
    chosen: Selection,
    fit: Fit | None,
    lopsided: Array,
    whole: bool,
    straight: float = -np.inf,
    least_unit: float = 0.0,
    places: NoiseMap = EVEN,
) -> tuple[Likelihood, Sample]:
    """`lopsided` are the sizes of the events that belong to the mean. If `whole`, no run is discounted.

    The link does not bend below the value `straight`.
    """
    usable, recent, blamed, fresh = chosen
    events, ran = SYMMETRIC, runs.points[usable]
    if lopsided.any():
        events = Tail.of(ran, lopsided[usable], rare=True, saving=savings(ran, runs.ordinary[usable]))
    values = runs.ordinary[recent] + events.variation(runs.points[recent])
    rate = min(0.7, (len(runs) - fresh) / (2 * runs.points.shape[1] + 2))
    link, ratio, noise, centre = Link.of(values, fit.likelihood.link if fit else None, rate), 1.0, 0.0, 0.0
    link = replace(link, unit=max(link.unit, least_unit))
    if fit:
        ratio = min(max(fit.likelihood.link.unit / link.unit, 1e-6), 1e6)
        noise, centre = ratio * fit.noise, float(link.units(fit.likelihood.link.inverse(np.array(fit.centre))))
    good = good_repeats(runs, link)
    gaps = np.ptp(link.units(runs.values[good]), axis=0)
    link = link.above(max(centre, float(link.units(np.array(straight)))), gaps.max(initial=0))
    likelihood = Likelihood(link, events, places=places)
    gaps /= np.sqrt(places.factors(runs.points[good[0]]))

    rows = np.union1d(usable[runs.event_sizes[usable] == 0], blamed)
    points, priced, (scores, deviations) = runs.points[rows], np.isin(rows, blamed), likelihood.scores(runs, rows)
    scores *= ~priced & (not runs.mostly_equal and not whole)
    weights = _weights(runs, scores)
    discounted = noise * np.clip(scores, -100, 100) * (1 - weights)
    if leans(points, discounted):
        likelihood = replace(likelihood, skew=Tail.of(points, discounted))
    # A great surprise waits for its repeat, since a model that has bent to an event is slow to recover.
    waiting = (np.abs(scores) > GREAT_SURPRISE) & ~runs.repeated[rows]
    waiting &= (rows >= fresh) | (waiting.sum() <= MOST_WAITING)
    weights[waiting] = scores[waiting] ** -2

    targets, expected = likelihood.targets(runs.values[rows], points), likelihood.targets(runs.expected[rows], points)
    if priced.any():
        price = link.inverse(np.quantile(link(values), [[0.75]]) + PRICE)
        targets[priced] = np.fmax(link(price, TRIED), expected[priced])
    rises = np.nan_to_num(np.abs(expected[:, 0] - centre)) * (not runs.mostly_equal)
    # Where values are counts, a repeat may agree by chance.
    tie = max(runs.chance_of_a_tie ** len(gaps), LEAST_TIE ** len(gaps) ** 2, 1e-20)
    limit = (gaps**2).mean() / 2 * doubt_of(len(gaps)) + tie if len(gaps) else np.inf
    return likelihood, replace(
        Sample.of(points, targets, runs.seeds[rows], runs.sites[rows], rows),
        rises=rises,
        allowances=(1 / weights - 1) * deviations**2 + PRICE_VARIANCE * priced,
        counts=(precisions := 1 / places.factors(points)),
        weights=weights * precisions,
        fresh=rows >= fresh,
        ratio=ratio,
        tied=runs.mostly_equal,
        game=runs.game,
        typical_rise=float(np.median(rises[np.minimum(np.searchsorted(rows, recent), len(rows) - 1)])),
        noise_limit=float(limit),
    )


def good_repeats(runs: Observations, link: Link) -> Integers:
    """Those that tell the noise at the centre: the low ones, or else the lowest few. On a wall it may be far larger."""
    repeats = runs.plain_repeats
    lowest = np.sort(lows := link.units(runs.values[repeats]).min(0))[:FEWEST_REPEATS]
    return repeats[:, lows <= lowest[lowest <= lowest[:1] + WALL].max(initial=GOOD)]


@np.errstate(all="ignore")
def _weights(runs: Observations, scores: Array) -> Array:
    """Equation (5), as far out as repeats have shown the noise to reach."""
    repeats = runs.plain_repeats
    widest = np.fmax.reduce(np.ptp(runs.values[repeats], axis=0) / runs.deviations[repeats].min(0), initial=0)
    limit = np.clip(OUTLYING[1] / np.sqrt(np.minimum(scores**2, GREAT_SURPRISE**2).mean()), *OUTLYING)
    return np.maximum(np.minimum(np.abs(scores), REACH * widest) / limit, 1) ** -2.0

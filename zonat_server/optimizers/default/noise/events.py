"""Which runs a rare event struck: equation (4).

A surprising value is a wall or an event. A wall repeats at its point and an event does not, so the search runs such a
point again, and believes in events only once a repeat has shown one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from zonat_server.arrays import Array, Integers, Mask, empty
from zonat_server.optimizers.default.cliffs import by_chance, fines
from zonat_server.optimizers.default.noise.costs import bear_a_cost, floors, frequent_cost
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.link import Link
from zonat_server.optimizers.default.noise.lopsided import MOST_RATE, believed, both_ways, typical_size
from zonat_server.optimizers.default.noise.sample import doubt_of
from zonat_server.optimizers.default.observations import Observations

SURPRISE = 6.0  # in robust standard deviations
QUARTILE_GAP = 0.45  # between two standard normal values
LEAST_RATE = 0.05
FREEDOM = 6.0  # of Student's t for an ordinary run: the model's misfit has longer tails than a Gaussian
BURST, UNLIKELY = 12, 0.01  # runs, and the chance of as many events among them


class Verdict(NamedTuple):
    runs: Observations  # with their event_sizes
    surprises: Array  # of the rows that no repeat bears out
    shown: int = 0  # events that repeats have shown
    lopsided: Array = empty()  # the event_sizes that add to the mean


def judge_fines(runs: Observations, rows: Integers) -> Verdict | None:
    """A fine that chance decides near its edge is an event even where it is certain, so that (6) maps its rise."""
    if not (fined := fines(runs)).any() or not by_chance(runs.sites[~runs.failed], fined[~runs.failed]):
        return None
    low, struck = runs.values[~fined & ~runs.failed], fined & (not fined[rows].all())
    expected = np.where(struck, np.fmin(np.fmax(runs.expected, np.median(low)), low.max()), runs.expected)
    runs = replace(runs, expected=expected, event_sizes=np.where(struck, runs.values - expected, 0))
    return Verdict(runs, np.zeros(len(rows)), int(struck.sum()), runs.event_sizes)


@np.errstate(divide="ignore", over="ignore", invalid="ignore")
def judge(runs: Observations, rows: Integers, likelihood: Likelihood) -> Verdict:
    """Decide anew which of `rows` were struck."""
    # Events that have not been found yet swell the deviations, and raise the predictions.
    link, (scores, deviations) = likelihood.link, likelihood.scores(runs, rows)
    scores -= np.median(scores)
    spread = max(1.4826 * float(np.median(np.abs(scores))), 1e-6)
    cost = frequent_cost(runs, rows, likelihood)
    shown, expected = _shown_by_repeats(runs, spread, link, cost)
    sites, counts = np.unique(runs.sites[runs.repeated & ~shown], return_counts=True)
    in_a_row = 4 if cost else 1 + shown.any()  # runs of a point that may all have been struck
    lone = ~shown[rows] & ~np.isin(runs.sites[rows], sites[counts > in_a_row])
    surprises, expected[rows[lone]] = scores / spread * lone, runs.expected[rows[lone]]
    if not shown.any() or runs.mostly_equal:
        return Verdict(replace(runs, event_sizes=np.zeros(len(runs))), surprises)

    # The link's inverse is exponential, so one wild prediction would make up an event that outweighs all real ones.
    expected = np.minimum(expected, np.nanmax(runs.values))
    if cost:  # beside runs that were struck, an ordinary one looks like a windfall
        low = rows[lone & (surprises < -2)]
        expected[low] = np.clip(floors(runs, low), runs.values[low], expected[low])
    errors, event_sizes = runs.values - expected, runs.event_sizes.copy()
    sizes, size = np.abs(errors[rows]), typical_size(errors[shown])
    rate = np.clip(np.mean(event_sizes[rows] != 0), LEAST_RATE, MOST_RATE)
    as_event = np.log(rate / np.pi) + np.log(size) - np.logaddexp(2 * np.log(size), 2 * np.log(sizes))
    as_ordinary = np.log(0.38 / (spread * deviations)) - np.log(link.slope(link(runs.values[rows])))
    as_ordinary -= (FREEDOM + 1) / 2 * np.log1p(surprises**2 / FREEDOM)
    struck = shown[rows] | (as_event > as_ordinary) & (np.abs(surprises) > SURPRISE / 2)
    if cost:
        high = lone & ~struck & (errors[rows] > size / 4)
        struck[high] = bear_a_cost(runs, rows[high], expected, size)
    event_sizes[shown], event_sizes[rows] = errors[shown], errors[rows] * struck

    # A burst of high values is a wall that the search has just reached.
    latest = rows[-BURST:][lone[-BURST:]]
    if special.bdtrc((event_sizes[latest] > 0).sum() - 1, BURST, max(np.mean(event_sizes > 0), LEAST_RATE)) < UNLIKELY:
        event_sizes[latest] = np.minimum(event_sizes[latest], 0)
    runs = replace(runs, event_sizes=event_sizes)
    event_sizes, lopsided = believed(runs, rows, shown, errors, link.unit, bool(cost))
    runs = replace(runs, event_sizes=event_sizes, expected=np.where(event_sizes != 0, expected, runs.expected))
    return Verdict(runs, surprises, int(shown.sum()), lopsided)


def judge_limit(runs: Observations, rows: Integers, likelihood: Likelihood) -> Verdict:
    """Leaving an event out of the mean would flatter the answer, so it takes spikes both ways to do that."""
    verdict, link = judge(runs, rows, likelihood), likelihood.link
    sorted_out = verdict.lopsided.any() or both_ways(verdict.runs.event_sizes)
    sizes = verdict.lopsided if sorted_out else verdict.runs.event_sizes
    if not sizes.any():
        return verdict
    # Far past the bound, even ordinary noise is huge beside all that happens at it.
    heights = np.nan_to_num(verdict.runs.expected - link.level) / max(-link.level, link.unit)
    return verdict._replace(lopsided=sizes / np.maximum(heights, 1))


def _shown_by_repeats(runs: Observations, spread: float, link: Link, cost: float) -> tuple[Mask, Array]:
    """The runs that lie far from their point's ordinary value; and every run's ordinary value."""
    expected = _ordinary_values(runs, cost, link.level)
    # Repeats are free of the model's misfit, so they may show the noise to be smaller still, but not below their gaps.
    gaps, least_noise = runs.gaps / runs.deviations[runs.repeats[1]], 0.0
    if len(gaps := gaps[np.isfinite(gaps)]) > 2:
        doubt = doubt_of(len(gaps))
        spread = float(np.clip(np.median(gaps) * doubt, 1e-6, spread))
        least_noise = np.quantile(runs.gaps, 0.25) / QUARTILE_GAP / doubt
    noises = np.maximum(spread * runs.deviations, np.minimum(least_noise, runs.deviations))
    # What is less than a point's height above the good ones is the noise of a wall.
    least = np.maximum(np.minimum(SURPRISE * noises, cost / 3 or np.inf), expected - (link.level + link.unit))
    return runs.repeated & (np.abs(runs.values - expected) > least), expected


def _ordinary_values(runs: Observations, cost: float, level: float) -> Array:
    """The predictions; for a repeated point, its run that is nearest to that. Runs outvote a model that has bent.

    Under a frequent `cost`, it is one of the point's lowest runs, but no spike that fell far below the `level`.
    """
    rows, expected = np.flatnonzero(runs.repeated), runs.expected.copy()
    rows = rows[np.lexsort((runs.values[rows], runs.sites[rows]))]
    values, sites = runs.values[rows], runs.sites[rows]
    _, firsts, counts = np.unique(sites, return_index=True, return_counts=True)
    middle = (values[firsts + at].repeat(counts) for at in (counts // 2 - 1, counts - counts // 2))
    lows = np.maximum(values[firsts + counts // 8], level).repeat(counts)
    guesses = lows if cost else np.clip(expected[rows], *middle)
    nearest = np.lexsort((np.abs(values - guesses), sites))
    expected[rows] = values[nearest[firsts]].repeat(counts)
    return expected

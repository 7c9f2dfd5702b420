"""95% intervals for a mean from few runs, under noise that may be skewed or have rare events."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from zonat_client.records import Interval
from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.units import LARGEST

Runs = dict[int, float]  # the values of one point, by the group whose seed they had

MISS = 0.05  # the chance that an interval misses
TAIL = 3.0  # robust standard deviations, past which a residual is a rare event
MAD_TO_SD = 1.4826
RESIDUALS_PER_FREEDOM = 4  # they share seeds, and the fit has used some up
LENT_RUNS = 4  # the noise that the search saw counts as that of so many runs
NO_RUNS = np.empty(0)


def unit_of(*samples: Array) -> float:
    """A power of two near the largest value, so that squares neither overflow nor vanish."""
    return 2.0 ** (math.frexp(max(np.abs(sample).max(initial=0) for sample in samples))[1] - 1)


def finite(value: float) -> float:
    return float(min(max(value, -LARGEST), LARGEST))


def exact_mean(values: Array | Sequence[float]) -> float:
    """Exact where all the values agree."""
    unit = unit_of(values := np.array(values))
    return float(values[0] / unit + (values / unit - values[0] / unit).mean()) * unit


def share_interval(runs: Runs, levels: Interval) -> Interval:
    """Clopper and Pearson's, where each run gives one of two `levels`."""
    highs = sum(value == levels[1] for value in runs.values())
    lows = len(runs) - highs
    shares = special.betaincinv([highs, highs + 1], [lows + 1, lows], [0.025, 0.975])
    low, high = (levels[0] * (1 - share) + levels[1] * share for share in np.where([highs, lows], shares, [0, 1]))
    return float(low), float(high)


class Sample(NamedTuple):
    """What an interval needs of one point's runs."""

    mean: float
    size: float  # independent runs whose mean would be as sure
    variance: float  # of one run
    freedom: int
    departures: Array  # from the median

    @classmethod
    def of(cls, runs: Array, others: Array = NO_RUNS) -> "Sample":
        """`others` are runs of the same point that tell its noise, but may not count in its mean."""
        every = np.r_[runs, others]
        variance = float((every - every[0]).var(ddof=1)) if len(every) > 1 else 0.0
        return cls(exact_mean(runs), len(runs), variance, len(every) - 1, every - np.median(every))

    @classmethod
    def of_strata(cls, strata: Sequence["Sample"]) -> "Sample":
        """For the mean of their means. What sets one apart from another is no noise."""
        means, counts, variances, freedoms, departures = zip(*strata, strict=True)
        count, freedom = len(strata) ** 2 / sum(1 / each for each in counts), sum(freedoms)
        variance = float(np.dot(variances, freedoms)) / max(freedom, 1)
        return cls(exact_mean(means), count, variance, freedom, np.concatenate(departures))


def mean_interval(runs: Runs, noise: Array, strata: Integers | None = None, at_answer: bool = False) -> Interval | None:
    """With a stratum for each run, for the mean that weighs the strata equally.

    Only `at_answer` is `noise` the runs' own. It then lends a degree of freedom: two runs have t = 4.3, not 13.
    """
    unit = unit_of(values := np.array(list(runs.values())), noise)
    if strata is None:
        sample = Sample.of(values / unit)
    else:
        sample = Sample.of_strata([Sample.of(values[strata == each] / unit) for each in np.unique(strata)])
    interval = _around_mean(sample, noise / unit, lent=int(at_answer and noise.any()))
    return interval and (finite(interval[0] * unit), finite(interval[1] * unit))


def _around_mean(sample: Sample, nearby: Array, miss: float = MISS, lent: int = 0) -> Interval | None:
    """`nearby` is the noise that the search saw; it shows the events that a few runs may have missed.

    The interval is Student's, with `lent` more degrees of freedom, or, if wider, the one that the nearby variance
    gives. The bulk of that variance also holds model error, so it counts only as far as the runs leave it plausible.
    Its tail counts whole, until there are so many runs that they could not have missed it.
    """
    mean, count, own, freedom, departures = sample
    if not (freedom or len(nearby)):
        return None
    below = above = student(freedom + lent, miss) * (own / count) ** 0.5 if freedom else 0.0
    if len(nearby):
        centred = nearby - np.median(nearby)
        rare = np.abs(centred) > TAIL * MAD_TO_SD * np.median(np.abs(centred))
        plausible = own * freedom / special.chdtri(freedom, 0.95) if freedom else np.inf
        events, runs = centred[rare][np.argsort(-np.abs(centred[rare]))], len(departures)
        met = runs - np.searchsorted(np.sort(np.abs(departures)), np.abs(events) / 2)
        # The rate of events at least as large as each.
        rates = np.minimum(np.arange(1, len(events) + 1) / len(nearby), special.gammaincinv(met + 1, 0.99) / runs)
        shares = np.diff(rates, prepend=0)
        variance = min(float(np.mean(centred**2 * ~rare)), plausible) + float(shares @ events**2)
        skew = float(shares @ events**3) / variance**1.5 if variance**1.5 else 0.0
        quantile, error = student(len(nearby) / RESIDUALS_PER_FREEDOM, miss), (variance / count) ** 0.5
        # The first Cornish-Fisher term, only where it widens: a mean that missed the long tail lies short of it.
        lean = min(abs(skew) / count**0.5 * (quantile**2 - 1) / 6, 1.0)
        below = max(below, (quantile + lean * (skew < 0)) * error)
        above = max(above, (quantile + lean * (skew > 0)) * error)
    return mean - below, mean + above


def student(freedom: float, miss: float) -> float:
    return float(special.stdtrit(freedom, 1 - miss / 2))


def gain_interval(
    before: Runs,
    after: Runs,
    noise: Array,
    miss: float = MISS,
    levels: Interval | None = None,
    searched: Array | None = None,
) -> Interval | None:
    """For the difference of the two means. The runs that share a seed tell how much of the noise cancels.

    `searched` is given where `after` is the answer, around which `noise` was seen. It holds the search's runs of the
    other point, which may be far noisier.
    """
    if len(before) + (0 if searched is None or levels else len(searched)) < 2:
        return None
    gain, widest = exact_mean(list(before.values())) - exact_mean(list(after.values())), float(LARGEST)
    if levels:  # Bonett and Price: allow for one more seed on which each side wins, as a streak shows no noise
        low, high = map(float, levels)
        before, after, noise, widest = before | {-1: low, -2: high}, after | {-1: high, -2: low}, noise[:0], high - low
    if (margin := _margin(before, after, noise, miss, None if levels else searched)) is None:
        return None
    least, most = (finite(min(max(finite(gain) + side * margin, -widest), widest)) for side in (-1, 1))
    return least, most


def _margin(before: Runs, after: Runs, noise: Array, miss: float, searched: Array | None) -> float | None:
    others, lent = (NO_RUNS, 0) if searched is None else (searched, LENT_RUNS * bool(noise.any()))
    start, best = np.array(list(before.values())), np.array(list(after.values()))
    unit = unit_of(start, best, noise, others)
    start, best, pairs = (
        start / unit,
        best / unit,
        np.array([(before[g], after[g]) for g in before if g in after]) / unit,
    )
    around_start = _around_mean(Sample.of(start, others / unit), noise / unit, miss)
    around_best = _around_mean(Sample.of(best), noise / unit, miss, lent)
    if not around_start or not around_best:
        return None
    start_margin, best_margin = ((high - low) / 2 for low, high in (around_start, around_best))
    # Common seeds cancel noise. A correlation from few pairs is unsure, so its lower 95% limit is what counts.
    correlation = 0.0
    if len(pairs) > 3 and np.ptp(pairs, axis=0).all():
        fisher = np.arctanh(np.clip(np.corrcoef(((pairs - pairs[0]) / np.ptp(pairs, axis=0)).T)[0, 1], -0.999, 0.999))
        correlation = max(0.0, float(np.tanh(fisher - 1.645 / (len(pairs) - 3) ** 0.5)))
    shared = correlation * len(pairs) / (len(start) * len(best)) ** 0.5
    return float((start_margin**2 + best_margin**2 - 2 * shared * start_margin * best_margin) ** 0.5) * unit

"""How many runs it would take to show the gain, by what the search has seen of it and of the noise.

They are taken from the search, so they have a price. The choice comes before any of them, and so biases no interval.
"""

import numpy as np
from scipy import special

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import Recommendation
from zonat_server.study.history import History
from zonat_server.study.intervals import unit_of
from zonat_server.study.looks import FIRST_MISS
from zonat_server.study.runoff import FEWEST_AT_START

LEAST_BUDGET = 100  # below this, the search needs every run
# A tenth of the budget must add so many tenths to the chance that the gain is shown: where the noise fades towards the
# answer, so that the search is still quick; and where it does not, so that it gains only as the root of its runs.
PRICES = 0.8, 0.3
AT_ANSWER = 32  # neighbours
AT_START, START_SHARE = (24, 60), 0.04  # neighbours: the fewest and the most; their share of all runs
LENT_RUNS = 2  # the noise at the answer counts as that of so many repeats near the start
RAREST = 15.0  # a kurtosis, about that of an event in one run of 17
AMPLE = 0.9  # a chance with which the usual runs will do


def runs_to_show(history: History, found: Recommendation, usual: int, most: int, budget: int) -> int:
    """0 if the `usual` runs will do, or if not even `most` would."""
    ran, start_point = ~np.isnan(history.results), history.domain.start
    if found.noise is None or not len(found.noise) or not ran.any() or (found.point == start_point).all():
        return 0
    from_start = history.distances(start_point)
    if (from_start == 0).any() and not ran[from_start == 0].any():
        return 0  # a start that fails leaves no gain to show
    unit = unit_of(history.values, found.noise)
    to_start, to_answer = from_start[ran], history.distances(found.point)[ran]
    values, sites, noise = history.results[ran] / unit, history.sites[ran], float(np.var(found.noise / unit))
    if np.mean((values - values.mean()) ** 4) > RAREST * values.var() ** 2:
        return 0  # only the search can learn where rare events strike, and it needs every run for that
    squares, repeats = _pure_error(values[to_start < to_answer], sites[to_start < to_answer])
    start_noise = max((squares + LENT_RUNS * noise) / (repeats + LENT_RUNS), noise)
    if not (start_noise and _pure_error(values, sites)[0]):  # what is left where all repeats agree is misfit
        return 0

    start, doubt = _level(values, to_start, start_noise)
    # A model that smooths over a narrow optimum expects less of it than the runs around it give. But their luck has
    # drawn the answer to them, by about a standard error.
    near, luck = values[np.argsort(to_answer, kind="stable")[:AT_ANSWER]].mean(), noise / AT_ANSWER
    best, doubt = np.fmin(found.value / unit, near + luck**0.5), doubt + luck
    pairs = np.unique(np.geomspace(FEWEST_AT_START, max(most // 2, FEWEST_AT_START), 60).round())
    pairs, runs = np.r_[max(usual / 3, FEWEST_AT_START), pairs], np.r_[usual, 2 * pairs]
    variances = (start_noise / pairs + noise / (runs - pairs)) * found.unshared**0.5
    margins = special.stdtrit(pairs - 1, 1 - FIRST_MISS / 2) * np.sqrt(variances)
    chances = special.ndtr((start - best - margins) / np.sqrt(variances + doubt))
    price = np.interp(noise / start_noise, (0, 1), PRICES)
    chosen = np.argmax(chances - price * np.maximum(runs, usual) / budget)
    return int(runs[chosen]) * bool(runs[chosen] > usual and chances[0] < AMPLE)


def _pure_error(values: Array, sites: Integers) -> tuple[float, int]:
    """The sum of squares within points that ran more than once, and its degrees of freedom. No slope is in it."""
    _, firsts, sites, counts = np.unique(sites, return_index=True, return_inverse=True, return_counts=True)
    values = values - values[firsts][sites]  # so that equal runs leave exactly 0
    means = np.bincount(sites, values) / counts
    return float(np.sum((values - means[sites]) ** 2)), len(values) - len(counts)


def _level(values: Array, distances: Array, noise: float) -> tuple[float, float]:
    """The mean at a point and its variance. Neighbours count less as far as they scatter beyond the noise."""
    nearest = np.argsort(distances, kind="stable")[: int(np.clip(START_SHARE * len(values), *AT_START))]
    slopes = max(values[nearest].var() - noise, 0)
    weights = 1 / (noise + (distances[nearest] > 0) * slopes * len(nearest) / 4)
    return float(weights @ values[nearest] / weights.sum()), float(1 / weights.sum())

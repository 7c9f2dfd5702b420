"""Which events belong to the mean. The others are spikes that cancel, or no events at all: misfit, skew or noise."""

import numpy as np

from zonat_server.arrays import Array, Integers, Mask
from zonat_server.optimizers.default.noise.likelihood import LEAN, leans
from zonat_server.optimizers.default.observations import Observations

MOST_RATE = 0.3  # what is commoner is ordinary noise; a cost may be twice as common
LATEST = 16  # events shown by repeats, which give the size
UPWARD = 0.9  # the share of the events that go up, among those of a cost's size
STANDS_OUT = 3.0  # log odds
ALIKE = 0.25  # the largest event one way, over that the other way


def typical_size(amounts: Array) -> float:
    return float(np.median(np.abs(amounts[-LATEST:])))


def both_ways(event_sizes: Array) -> bool:
    return bool(min(event_sizes.max(), -event_sizes.min()) > ALIKE * np.abs(event_sizes).max())


def believed(
    runs: Observations, rows: Integers, shown: Mask, errors: Array, unit: float, costs: bool
) -> tuple[Array, Array]:
    """The sizes of all events, and of the lopsided ones. With `costs`, a frequent cost is known to strike."""
    spikes = spikes_beside_a_cost(runs.points, runs.event_sizes)
    event_sizes, errors = runs.event_sizes * ~spikes, errors * ~spikes
    shown = shown & ~spikes if (shown & ~spikes).any() else event_sizes != 0
    sizes, size = np.abs(errors[rows]), typical_size(errors[shown])
    # Where events strike half of the runs, repeats show them with either sign. The large ones among all runs then tell.
    signs = np.sign(event_sizes[rows]) * (sizes > size / 2)
    large = shown | (np.abs(event_sizes) > size / 2)
    lopsided = all(leans(runs.points[some], errors[some]) for some in (shown, large))
    lopsided |= bool(abs(signs.sum()) > LEAN * np.linalg.norm(signs))
    lopsided &= size > unit / 8
    # One long tail that runs on from the core, as a log-normal's does, is skew.
    skewed = lopsided and not costs and 2 * np.count_nonzero(signs) < np.sum(sizes > size / 8)
    # Misfit may pass for small events. They must neither discredit the large nor feed the trend that they come from.
    if lopsided or np.mean(event_sizes[rows] != 0) > MOST_RATE:
        event_sizes[rows] *= sizes > size / 8
    if skewed or np.mean(event_sizes[rows] != 0) > MOST_RATE * (1 + costs):
        event_sizes[shown], event_sizes[rows], lopsided = 0, 0, False
    return event_sizes + runs.event_sizes * spikes, event_sizes * lopsided


def spikes_beside_a_cost(points: np.ndarray, event_sizes: Array) -> Mask:
    """If nearly all events in one range of sizes go up, and the others go both ways: those others.

    Taken together, they would hide that the cost is lopsided, and blur where it strikes.
    """
    struck = np.argsort(-np.abs(event_sizes), kind="stable")[: np.count_nonzero(event_sizes)]
    sums = np.r_[0, np.log(2 * np.where(event_sizes[struck] > 0, UPWARD, 1 - UPWARD)).cumsum()]
    # A range that leaves out the largest events is one of many that could have stood out by chance.
    starts = sums + np.log(len(sums)) / 2 * (np.arange(len(sums)) > 0)
    end = (log_odds := sums - np.minimum.accumulate(starts)).argmax()
    others = event_sizes.copy()
    others[struck[starts[: end + 1].argmin() : end]] = 0
    return (others != 0) & (log_odds[end] > STANDS_OUT and (others < 0).sum() > 1 and not leans(points, others))

"""Costs that strike so often that a model bends to them. A run's floor, which its neighbours set, does not bend."""

import numpy as np
from scipy.spatial.distance import cdist

from zonat_server.arrays import Array, Integers, Mask
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.observations import Observations

NEIGHBOURS = 8
LATEST = 256  # runs whose floors are looked up
AGREEING = 0.15  # the least share of the repeats
ON_THE_FLOOR = 0.75  # the least share of the repeats that differ, whose lower run lies on its floor
KNOWN = 3.0  # log odds of a trend in the events, from which half the evidence keeps a cost


def floors(runs: Observations, rows: Integers) -> Array:
    """The lower quartile of the nearest other points' runs."""
    others = np.flatnonzero(~runs.failed)
    others = others[np.unique(runs.sites[others], return_index=True)[1]]
    if len(others) <= NEIGHBOURS:
        return np.full(len(rows), np.inf)
    nearest = np.argpartition(cdist(runs.points[rows], runs.points[others]), [0, NEIGHBOURS])[:, 1 : 1 + NEIGHBOURS]
    return np.sort(runs.values[others][nearest], 1)[:, NEIGHBOURS // 4]


def frequent_cost(runs: Observations, rows: Integers, likelihood: Likelihood) -> float:
    """Its typical size, or 0. Some repeats must agree, and others rise far above their floor."""
    level, pairs = likelihood.link.level, runs.repeats[:, np.isin(runs.repeats[1], rows)]
    lows, gaps = runs.values[pairs].min(0), np.ptp(runs.values[pairs], axis=0)
    wide = np.flatnonzero(gaps > np.maximum(likelihood.link.unit / 2, 2 * (lows - level)))
    wide = wide[np.unique(runs.sites[pairs[0, wide]], return_index=True)[1]][-LATEST:]
    if not len(wide) or np.quantile(gaps, AGREEING, method="lower") > (size := float(np.median(gaps[wide]))) / 8:
        return 0.0
    middling, whole = np.histogram(gaps / size, [1 / 3, 2 / 3, np.inf])[0]
    if middling > 3 + 0.7 * whole:  # a tail that runs on from the core
        return 0.0
    if np.mean(np.abs(lows[wide] - floors(runs, pairs[0, wide])) < gaps[wide] / 4) < ON_THE_FLOOR:
        return 0.0

    # Skewed noise comes in all sizes, and spikes fall too. The repeats may rule both out; or else all runs.
    _, between, apart = np.histogram(gaps / size, [0, 1 / 16, 1 / 3, np.inf])[0]
    close = np.sum(gaps[lows >= np.median(lows[wide])] < size / 16)  # lower down, noise may shrink with the value
    if min(close, apart) >= 3 + 3 * between and runs.values[rows].min() > level - size / 2:
        return size
    far = rows[np.abs(runs.values[rows] - level) > size / 4][-LATEST:]
    rises = (runs.values[far] - np.maximum(floors(runs, far), level)) / size
    alike = (rises > 1 / 2) & (rises < 2)
    unlike = ~alike & ((rises > 1 / 4) | (runs.values[far] < level))
    return size * bool(alike.sum() >= 3 + unlike.sum() * (1 if likelihood.events.up.evidence > KNOWN else 2))


def bear_a_cost(runs: Observations, rows: Integers, expected: Array, size: float) -> Mask:
    """Whether each is well above its floor. Where the model is higher still, it sees a wall."""
    floor = floors(runs, rows)
    return (runs.values[rows] - floor > size / 2) & (expected[rows] - floor < size)

"""A sample of how runs at the answer depart from their mean, for its interval and the run-off."""

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import NOISE_SAMPLE
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.noise.events import SURPRISE
from zonat_server.optimizers.default.noise.lopsided import both_ways
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations

FOR_EVENTS = 64  # runs, which seldom all miss an event that strikes one in twenty
SUSPECT = 2.5  # standard deviations: a model of few runs bends to an event, so that it surprises little
NEIGHBOURS = 5


def deviates(runs: Observations, fit: Fit, point: np.ndarray, target: float, walls: bool) -> tuple[Array, Integers]:
    """From the half of the runs that are predicted best, and from all events that a short search has met.

    With `walls`, outliers have been run again, so those that are no events are the model's fault.
    Also the places of the events, if they have struck both ways alike.
    """
    predicted = int(np.isfinite(runs.deviations).sum())
    count = int(np.clip(predicted // 2, 1, NOISE_SAMPLE))
    # A struck run is left out of the fit, and so is predicted worse. It takes the rank of the run before.
    ranks = np.maximum.accumulate(np.arange(len(runs)) * (np.isfinite(runs.deviations) & (runs.event_sizes == 0)))
    doubts = np.where(runs.event_sizes == 0, runs.deviations, np.fmin(runs.deviations, runs.deviations[ranks]))
    rows = np.argsort(doubts, kind="stable")[: max(count, min(predicted, FOR_EVENTS))]
    scores, errors = fit.likelihood.scores(runs, rows)[0], runs.values[rows] - runs.expected[rows]
    limit = SURPRISE if walls else np.inf
    core = fit.likelihood.link.slope(np.array(target)) * fit.noise * np.clip(scores, -limit, limit)
    if not runs.repeated.any():  # then nothing tells noise from misfit
        core = errors

    events = runs.event_sizes[rows]
    if count < FOR_EVENTS and runs.gaps.any():
        suspects = np.flatnonzero((scores > SUSPECT) & (events == 0) & ~runs.repeated[rows])
        events[suspects] = errors[suspects] * _stand_alone(runs, rows[suspects])
    kept = (np.arange(len(rows)) < count) | (events != 0)
    share = fit.likelihood.events.rates(point[None]) * kept.mean()
    sample = np.where(events != 0, events * np.sqrt(share), core)[kept]
    span = np.ptp(runs.values[~runs.failed])  # rescaled, a rare event may come out beyond all that has been seen
    alike = not fit.likelihood.events.deviation and both_ways(runs.event_sizes)
    return np.nan_to_num(np.clip(sample, -span, span) / VALUE_SCALE), np.flatnonzero(alike * events[kept])


def _stand_alone(runs: Observations, rows: Integers) -> list[bool]:
    """Whether each of these high runs looks like an event. A wall has high neighbours, or towers over all else."""
    ran, alone = runs[~runs.failed], []
    spread = np.quantile(ran.values, 0.9) - ran.values.min()
    for point, value, expected in zip(runs.points[rows], runs.values[rows], runs.expected[rows], strict=True):
        nearest = np.argsort(((ran.points - point.astype(float)) ** 2).sum(1), kind="stable")[1 : 1 + NEIGHBOURS]
        alone.append(value - expected < 2 * spread and ran.values[nearest].max() < (value + expected) / 2)
    return alone

"""The gain from twice the runs, by how the latest ones went."""

from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array

FEWEST_RUNS = 12
# A censored regression of the logarithm of the gain on those of the three signs below, all over `least_worthwhile`, and
# on that of the runs for each squared parameter. It was fitted to 392 studies like those of tests/benchmarks/insight.
LEVEL, POWERS, CROWDING = -1.75, np.array([0.37, 0.24, 0.6]), -0.94
SIGNS, RUNS = (0.1, 1000.0), (0.2, 30.0)  # the ranges that the fit holds for
SCATTER = 10.0  # a factor either way, for 80%


class Forecast(NamedTuple):
    gain: float
    low: float
    high: float
    worthwhile: bool


class Course(NamedTuple):
    """The values of the runs that led up to three moments of the search. Less is better."""

    halfway: Array
    lately: Array  # when seven eighths were in
    now: Array  # the last quarter


def least_worthwhile(value: float, gained: float, noise: float) -> float:
    """A hundredth of the gain so far, or a tenth of the value unless that is next to nothing; and beyond the noise."""
    return max(float(np.clip(abs(value) / 10, gained / 10_000, gained / 100)), noise / 4)


def forecast(course: Course, value: float, start: float, noise: float, crowding: float, room: float) -> Forecast | None:
    """`crowding` is the runs for each squared parameter, and `room` the most that there can be to gain."""
    if not all(map(len, course)):
        return None
    best, spread = min(map(np.min, course)), float(np.median(course.now)) - value
    if not (least := least_worthwhile(value, abs(start - value) or abs(spread), noise)):
        return None
    # The records that were set since each moment, and how far above the answer the search still runs.
    signs = np.array([course.halfway.min() - best, course.lately.min() - best, spread]) / least
    gain = least * np.exp(LEVEL + POWERS @ np.log(signs.clip(*SIGNS)) + CROWDING * np.log(np.clip(crowding, *RUNS)))
    low, high = gain / SCATTER - least / 20, gain * SCATTER + noise / 20
    gain, low, high = np.clip([gain, low, high], 0, room).tolist()
    return Forecast(gain, low, high, gain > least)

"""Looking at a gain again and again: when to stop, how wide the interval must then be, and how many runs would do."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import special

from zonat_client.records import Interval
from zonat_server.arrays import Array
from zonat_server.study.intervals import MISS, Runs, gain_interval, student, unit_of

FIRST_MISS = 0.04  # of the 5% that all looks together may miss; the k-th gets 1 / (k (k - 1)) of the rest
EARLY_MISS = 0.002  # for stopping halfway, which at this level leaves the last interval as it is
HOPELESS = 0.3  # of the final margin: from a smaller gain, one confirmation in ten would end clear
MOSTLY_OWN = 0.5  # noise that a common seed does not cancel
CELLS = np.linspace(-1, 1, 101)  # of the region in which every interval so far has covered
BOUNDS = np.linspace(2, 6, 81)  # standard errors
POWER = 0.84  # standard errors to spare, so that four times in five the runs are enough
LEAST_GAIN = 0.5  # standard errors


def miss_at(counts: Sequence[int]) -> float:
    """The level for the last of several looks, after these rising numbers of runs, so that all cover together.

    Lan and DeMets's spending, by Armitage's recursion: a look that adds few runs has few new ways to miss.
    """
    bound = float(special.ndtri(1 - FIRST_MISS / 2))
    mass, middles = np.diff(special.ndtr(CELLS * bound)), (CELLS[1:] + CELLS[:-1]) / 2
    for look, (before, now) in enumerate(pairwise(counts), 2):
        means, spread = middles * bound * math.sqrt(before / now), math.sqrt(1 - before / now)
        escapes = 2 * special.ndtr((means - BOUNDS[:, None]) / spread) @ mass
        allowed = (MISS - FIRST_MISS) / (look * (look - 1))
        bound = float(np.interp(-math.log(allowed), -np.log(escapes + 1e-300), BOUNDS))
        mass = mass @ np.diff(special.ndtr((CELLS * bound - means[:, None]) / spread))
    return 2 * float(special.ndtr(-bound))


def settled(before: Runs, after: Runs, noise: Array, pairs_left: int, unshared: float) -> bool:
    """Whether the gain is clear, or cannot become so, such that the runs that are left may all go to `after`.

    Those will share no seed, so this does not count on shared ones.
    """
    apart = {-group - 1: value for group, value in after.items()}
    if not (apart and (strict := gain_interval(before, apart, noise, EARLY_MISS))):
        return False
    low, high = gain_interval(before, after, noise) or strict
    final_margin = (high / 2 - low / 2) * math.sqrt(len(before) / (len(before) + pairs_left))
    hopeless = abs(low / 2 + high / 2) < HOPELESS * final_margin and unshared > MOSTLY_OWN
    return hopeless or not strict[0] <= 0 <= strict[1]


def runs_to_settle(
    gain: float, interval: Interval | None, counts: Sequence[int], others: int, noise: Array
) -> int | None:
    """More runs of each side that would show a gain of this size, or one of half its error if that is more.

    `counts` are one side's runs at each look so far, and `others` those of the other side.
    """
    held, unit = 2 / (1 / counts[-1] + 1 / others), unit_of(noise)
    if interval:
        error = (interval[1] / 2 - interval[0] / 2) / student(counts[-1] + others - 2, miss_at(counts))
        if not (error and interval[0] <= 0 <= interval[1]):
            return None
    elif len(noise):  # one run gave no interval
        error = float(np.std(noise / unit)) * math.sqrt(2 / held) * unit
    else:
        return None
    ratio = error / max(abs(gain), LEAST_GAIN * error) if error else 0.0
    more = np.unique(np.geomspace(3, 100 * held, 100).round())
    needed = special.stdtrit(counts[-1] + more - 1, 1 - miss_at([*counts, 3 * counts[-1]]) / 2) + POWER
    return int(more[np.argmax(needed * ratio <= np.sqrt(1 + more / held))])

"""The optimizer's curse. The likelihood lets noise grow with the value, so a very noisy place may pass for a low one.

By the runs alone, such a place must be clearly lower than the best of the quiet ones.
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from zonat_server.arrays import Array, Integers, seed_keys
from zonat_server.optimizers.default.observations import Observations

QUIETER = 3.0  # a ratio of standard deviations
BY_CHANCE = 0.1  # that any of the neighbourhoods is noisier than the most that its runs allow
CLEARLY, IN_SPITE_OF_LUCK = 2.5, 4.0  # standard errors: of a quiet place, and of the leader's, which luck has chosen
AROUND, REPEATS = 16, 3  # the nearest runs and repeats, which tell the leader's noise
FEWEST, FEWEST_SEEDS = 6, 4  # of a neighbourhood
MOST_RUNS = 512  # among which to seek the quiet one


class Refuge(NamedTuple):
    point: np.ndarray  # it has run
    values: Array  # of the runs around it


def refuge(runs: Observations, leader: np.ndarray, estimate: float) -> Refuge | None:
    """A far quieter place, which the model's `estimate` puts behind the leader although the usable `runs` do not."""
    if len(runs) < AROUND or not runs.gaps.any():
        return None
    least, span, distances = runs.values.min(), np.ptp(runs.values), cdist(leader[None], runs.points)[0]
    values, nearest = (runs.values - least) / span, np.argsort(distances, kind="stable")
    means, _, errors = _neighbourhoods(values, runs.seeds, nearest[None])
    low, high = np.quantile(values[nearest[:AROUND]], [0.25, 0.75])
    # Noise that only ever gains, as that of a game or of a yield, is no risk.
    floor, ceiling = (estimate - least) / span, min((means + IN_SPITE_OF_LUCK * errors).min(), high - (high - low) / 5)
    if floor >= ceiling:
        return None
    # Quartiles take a wall for noise, and repeats a spike.
    gaps = runs.gaps[np.argsort(distances[runs.repeats[0]], kind="stable")[:REPEATS]] / span
    noise = min((high - low) / 1.35, 3 * gaps.max())

    rows = np.arange(len(runs))[:: 1 + len(runs) // MOST_RUNS]
    neighbours = rows[np.argsort(cdist(runs.points[rows], runs.points[rows]), kind="stable")]
    means, deviations, errors = _neighbourhoods(values, runs.seeds, neighbours)
    bounds = np.where(QUIETER * deviations < noise, means + CLEARLY * errors, np.inf)
    row, doublings = np.unravel_index(bounds.argmin(), bounds.shape)
    around = neighbours[row, : FEWEST << doublings]
    return Refuge(runs.points[rows[row]], runs.values[around]) if floor < bounds[row, doublings] < ceiling else None


def _neighbourhoods(values: Array, seeds: Integers, neighbours: Integers) -> Array:
    """For each row of `neighbours`, over ever twice as many of them: the mean, the most that the standard deviation
    may be, and the standard error. Runs that share a seed may share their luck, so they count as one.
    """
    keys, table = seed_keys(seeds), []
    grain = np.diff(np.unique(values)).min() / 2  # counts may tie by chance
    for doublings in range((neighbours.shape[1] // FEWEST).bit_length()):
        members = neighbours[:, : FEWEST << doublings]
        deviations, counts = values[members].std(1, ddof=1), 1 + (np.diff(np.sort(keys[members])) != 0).sum(1)
        errors, freedom = np.where(counts < FEWEST_SEEDS, np.inf, deviations / np.sqrt(counts)), (counts - 1).clip(1)
        allowance = np.sqrt(freedom / special.chdtri(freedom, 1 - BY_CHANCE / len(neighbours)))
        table.append([values[members].mean(1), allowance * np.maximum(deviations, grain), errors])
    return np.transpose(table, (1, 2, 0))

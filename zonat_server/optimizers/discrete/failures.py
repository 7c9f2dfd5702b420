"""Where runs fail. The failure rate is fitted like an objective, to the values 0 and 1."""

import numpy as np

from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.domain import Array

TOLERATED_HAZARD = 0.15  # above the failure rate of the safer points


def cluster(runs: Runs, held_out: Array) -> bool:
    """Failures that strike at random must not move the search, so their model counts only if it predicts them."""
    by_chance = runs.counts @ (runs.values - np.average(runs.values, weights=runs.counts)) ** 2
    return bool(runs.counts @ held_out**2 < 0.85 * by_chance)


def safety(hazards: Array, runs: Runs, held_out: Array) -> Array:
    """1 where runs fail no more often than at the safer known points, falling toward 0 where failures cluster."""
    usual = max(0.0, float(np.quantile(runs.values - held_out, 0.25)))
    return np.exp(-(np.clip((hazards - usual) / TOLERATED_HAZARD - 1, 0, 5) ** 2))

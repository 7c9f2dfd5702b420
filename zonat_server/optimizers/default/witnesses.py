"""A spare answer that rests on runs alone, for when the model has misjudged a limit, and all its own spares with it."""

import numpy as np
from scipy.spatial.distance import cdist

from zonat_server.optimizers.base import Excesses
from zonat_server.optimizers.default.fit import Fit, shortfalls
from zonat_server.optimizers.default.observations import VALUE_SCALE, Observations

WITNESSES = 6
MOST_ASKED = 256  # runs whose neighbours are sought


def witnesses_of_a_spare(runs: Observations, fit: Fit, leader: np.ndarray) -> Observations:
    """The best run whose nearest ones all kept the limits clearly, and then those. Empty if no limit was broken."""
    excesses, values = runs.limits[..., 0], np.fmax(runs.expected, runs.ordinary)
    if (kept := (excesses <= 0).all(1)).all() or kept.sum() < WITNESSES:
        return runs[:0]
    if not shortfalls(*fit.margins(leader[None]))[0]:  # then a better run has kept them by luck
        kept &= values >= fit.likelihood.mean(fit.posterior.predict(leader[None])[0][:, 0])
    order = np.flatnonzero(kept)[np.argsort(values[kept], kind="stable")][:: 1 + kept.sum() // MOST_ASKED]
    nearest = np.argsort(cdist(runs.points[order], runs.points), kind="stable")[:, :WITNESSES]
    clearly = excesses[nearest].max(1) + np.ptp(excesses[nearest], axis=1) / 8 <= 0
    return runs[nearest[clearly.all(1)][:1].ravel()]


def testimony(witnesses: Observations, runs: Observations, modelled: Excesses) -> Excesses:
    """Of each limit that a run has broken, they tell the side and the noise. Only fresh runs will tell more."""
    excesses, broken = witnesses.limits[..., 0] / VALUE_SCALE, (runs.limits[..., 0] > 0).any(0)
    noises = np.maximum(np.ptp(excesses, axis=0) / 3, modelled.noises)
    return Excesses(*np.where(broken, (excesses.mean(0), np.full(excesses.shape[1], np.inf), noises), modelled))

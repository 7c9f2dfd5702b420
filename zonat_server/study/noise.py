"""The noise that the search saw near a point, by a fit that is independent of the method."""

import numpy as np
from scipy.spatial.distance import cdist

from zonat_server.optimizers.base import Integers
from zonat_server.optimizers.domain import Array, Domain, Kind

FEWEST = 8
WILD, HIGH = 100, 10  # in median deviations of the values
NEIGHBOURS = 2
PENALTIES = np.geomspace(1e-10, 1e2, 25)


def _features(domain: Domain, points: Array, centre: Array) -> Array:
    """Offsets from the centre. A choice counts only as the centre's or another."""
    return np.where(domain.kinds == Kind.CATEGORICAL, points != centre, points - centre)


def _whitened(offsets: Array) -> Array:
    """In the metric of the points' own spread, which the search has shaped to the objective."""
    offsets = offsets / np.maximum(np.abs(offsets).max(0), np.finfo(float).tiny)
    if len(offsets) > 4 * offsets.shape[1]:
        left, widths, _ = np.linalg.svd(offsets, full_matrices=False)
        offsets = left[:, widths > 1e-9 * widths[0]]
    return offsets / (np.sqrt((offsets**2).sum(1).mean()) or 1)


def nearest(domain: Domain, points: Array, centre: Array, count: int) -> Integers:
    """The indices of the nearest `count` points, nearest first."""
    offsets = _features(domain, points, centre)
    return np.argsort((_whitened(offsets) ** 2).sum(1), kind="stable")[:count]


def on_a_wall(domain: Domain, points: Array, values: Array, centre: Array) -> np.ndarray:
    """Which values are wild because of where they lie, as past the edge of a queue's stability.

    The neighbours of such a run are high too, while those of a rare event are ordinary.
    """
    if len(values) < FEWEST:
        return np.zeros(len(values), bool)
    offsets, u = values - np.median(values), _whitened(_features(domain, points, centre))
    usual, distances = np.median(np.abs(offsets)), cdist(u, u)
    np.fill_diagonal(distances, np.inf)
    neighbours = offsets[np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]] * np.sign(offsets)[:, None]
    return (np.abs(offsets) > WILD * usual) & (neighbours > HIGH * usual).any(1) & (points != centre).any(1)


def residuals(domain: Domain, points: Array, values: Array, centre: Array) -> Array:
    """Each value less its prediction from the others, scaled to the noise's variance where the model holds.

    The model is kernel ridge regression on a quadratic plus a Gaussian kernel, with the penalty that predicts best.
    What it cannot fit counts as noise, which errs on the safe side.
    """
    if len(values) < FEWEST:
        return np.empty(0)
    u = _whitened(_features(domain, points, centre))
    kernel = (1 + u @ u.T) ** 2 + 0.01 * np.exp(-0.5 * cdist(u, u, "sqeuclidean"))
    strengths, axes = np.linalg.eigh(kernel + 100)
    kept = PENALTIES / (np.maximum(strengths, 0)[:, None] + PENALTIES)
    errors, freedom = axes @ (kept * (axes.T @ (values - np.median(values)))[:, None]), axes**2 @ kept
    # Leave-one-out errors are errors / freedom. Their absolute size chooses, so that outliers do not.
    best = np.argmin(np.abs(errors / freedom).mean(0))
    return errors[:, best] / np.sqrt(freedom[:, best])

"""The basins that a global model sees: two points lie in different ones if a ridge stands between them."""

import numpy as np
from scipy.spatial.distance import cdist

from zonat_server.arrays import Array, distinct
from zonat_server.optimizers.default.fit import Fit
from zonat_server.optimizers.default.models.kernel import Process
from zonat_server.optimizers.default.models.posterior import gap_variances
from zonat_server.optimizers.default.models.quadratic import count_terms

TESTED = 20  # dips
RIDGE = 0.05  # its least height, in units
WAY = np.linspace(0, 1, 7)[:, None]
WIDTHS = np.geomspace(0.002, 0.5, 12)  # in steps
HUDDLE = 0.5  # of the distance to the nearest runs
ASIDE = 1e-5  # steps from a bottom, whose own runs may have been lucky
VISIBLE = 1.0  # a rise, in standard deviations of the noise


def dips(model: Process, pending: Array) -> tuple[Array, Array]:
    """The runs that lie lower than their neighbours, lowest first; and how far off, in each parameter, those are."""
    points = distinct(model.points)
    heights, count = model.mean(points), 2 * (size := points.shape[1]) + 2
    distances = cdist(points, np.r_[points, pending]) / size**0.5
    neighbours = np.argsort(distances[:, : len(points)], axis=1, kind="stable")[:, :count]
    rows = np.flatnonzero(heights <= heights[neighbours].min(1))
    rows = rows[np.argsort(heights[rows], kind="stable")]
    return points[rows], np.sort(distances[rows], axis=1)[:, :count].mean(1)


def bottoms(fit: Fit[Process], best: Array, most: int) -> Array:
    """`best`, and then the lowest dips that a ridge parts from all lower ones."""
    points, found = dips(fit.posterior, best[None][:0])[0], [best]
    for point in points[fit.hazard.safety(points) > 0.5][:TESTED]:
        if len(found) < most and all(_ridge_between(fit.posterior, point, other) for other in found):
            found.append(point)
    return np.array(found)


def _ridge_between(model: Process, higher: Array, lower: Array) -> bool:
    means, covariance = model.joint(higher + WAY * (lower - higher))
    errors = np.sqrt(gap_variances(covariance))
    return bool((means[:, 0] - means[[0, -1], 0].max() > np.maximum(RIDGE, errors)).any())


def first_factor(fit: Fit[Process], bottom: Array, shape: Array) -> Array:
    """Of a Gaussian along the axes of `shape`. It takes in the nearest runs, and enough of the basin to show."""
    size, (variances, axes) = len(bottom), np.linalg.eigh(shape)
    variances **= max(0, 1 - count_terms(size) / len(fit.posterior.points))  # few runs make up a shape
    axes = axes * np.sqrt(variances)
    offsets = np.linalg.solve(axes, (distinct(fit.posterior.points) - bottom).T).T
    squares = (offsets[np.argsort((offsets**2).sum(1))[: 3 * size + 3]] ** 2).mean(0)
    probes = bottom + WIDTHS[:, None, None] * np.r_[axes.T, -axes.T] * size**0.5
    means = fit.posterior.mean(np.r_[bottom[None] + ASIDE, probes.reshape(-1, size)])
    rises = (means[1:] - means[0]).reshape(len(WIDTHS), 2, size).mean(1)
    hidden = np.minimum.accumulate(rises < VISIBLE * fit.noise).T * WIDTHS
    huddle = HUDDLE * np.sqrt((squares + squares.mean()) / 2)
    return axes * np.clip(np.maximum(huddle, hidden.max(1)), 1e-4, WIDTHS[-1] / np.sqrt(variances))

"""The Gaussian search distribution, x = mean + factor @ u with u ~ N(0, I). "Whitened" means in terms of u."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.projection import nearest_within

MIRRORS = 6  # whitened ones, for each draw
ASTRAY = 4.0  # a squared radius, over the draw's own


@dataclass(frozen=True)
class Gaussian:
    mean: Array
    factor: Array

    @cached_property
    def inverse(self) -> Array:
        return np.asarray(np.linalg.inv(self.factor), float)

    @cached_property
    def spread(self) -> Array:
        """The standard deviation of each coordinate."""
        return np.linalg.norm(self.factor, axis=1)

    @cached_property
    def normals(self) -> Array:
        """Row i is the whitened unit vector along which coordinate i grows."""
        return self.factor / self.spread[:, None]

    def whiten(self, points: Array) -> Array:
        return (points - self.mean) @ self.inverse.T

    def locate(self, whitened: Array) -> Array:
        return self.mean + whitened @ self.factor.T

    def reflected(self, whitened: Array, lower: Array, upper: Array) -> Array:
        """Locate draws, mirroring those that cross a bound.

        Clipping would heap them on the bound, where simulators are often singular. The first mirrors are whitened,
        which keeps a draw inside a narrow valley.
        """
        points, rows = self.locate(whitened), np.arange(len(whitened))
        for _ in range(MIRRORS):
            beyond = (points - np.clip(points, lower, upper)) / self.spread
            if not beyond.any():
                return points
            worst = np.abs(beyond).argmax(1)
            points -= 2 * beyond[rows, worst, None] * (self.normals[worst] @ self.factor.T)
        mirrored = np.clip(2 * np.clip(points, lower, upper) - points, lower, upper)
        # In a corner of a very narrow valley that may leave the distribution, whose nearest point then serves.
        room = (lower - self.mean) / self.spread, (upper - self.mean) / self.spread
        for row in np.flatnonzero((self.whiten(mirrored) ** 2).mean(1) > ASTRAY * (1 + (whitened**2).mean(1))):
            nearest = nearest_within(self.whiten(points[row]), np.eye(len(lower)), self.normals, *room)[0]
            mirrored[row] = np.clip(self.locate(nearest), lower, upper)
        return mirrored

    def stretched(self, axes: Array, logs: Array) -> "Gaussian":
        """Wider by exp(logs) along whitened orthonormal `axes` (columns): the exponential map of xNES."""
        return Gaussian(self.mean, self.factor + (self.factor @ axes * np.expm1(logs)) @ axes.T)

    def limited(self, widest: Array) -> "Gaussian":
        """Cut down to the ellipsoid with the semi-axes `widest`. Directions that fit already stay as they are."""
        scaled = self.factor / widest[:, None]
        if (scaled**2).sum() <= 1:
            return self
        squares, axes = np.linalg.eigh(scaled.T @ scaled)
        return self.stretched(axes[:, squares > 1], -0.5 * np.log(squares[squares > 1]))


def orthogonal_draws(rng: np.random.Generator, count: int, size: int) -> Array:
    """Whitened draws at right angles, with the covariance I.

    Their lengths have two more degrees of freedom than a Gaussian's, since a short draw tells little of the slope.
    """
    directions = np.linalg.qr(rng.normal(size=(size, count)))[0].T
    return directions * np.sqrt(rng.chisquare(size + 2, count) * size / (size + 2))[:, None]

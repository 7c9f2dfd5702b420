"""The coordinates in which a Gaussian searches real parameters under rules.

Each equality is solved for one parameter, its pivot. The others are the coordinates.
The pivot's bounds become rules.
"""

import numpy as np
from scipy import linalg

from zonat_server.arrays import Array
from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.domain import Domain
from zonat_server.optimizers.projection import FARTHEST

MIRRORS = 24  # for each draw
NUDGE = 1e-4  # in steps, for a rule's curvature


class Chart:
    def __init__(self, domain: Domain) -> None:
        self.domain, self.ruled, start = domain, bool(domain.rules), domain.start[None]
        equalities = domain.rules.gradients(start)[0, domain.rules.equal] if domain.rules else start[:0]
        equalities = equalities / (np.linalg.norm(equalities, axis=1, keepdims=True) + 1e-300)
        rank, order = 0, np.arange(domain.size)
        if len(equalities):  # a pivot had better be far from its bounds
            room = np.minimum(np.minimum(start - domain.lower, domain.upper - start), 3) + 0.1
            rank, order = np.linalg.matrix_rank(equalities), linalg.qr(equalities * room, pivoting=True)[2]
        self.pivots, self.free = order[:rank], np.sort(order[rank:])
        self.size, self.start = len(self.free), domain.start[self.free]
        self.lower = np.maximum(domain.lower, -FARTHEST)[self.free]
        self.upper = np.minimum(domain.upper, FARTHEST)[self.free]
        # Equalities are linear in the user's values, which a log scale's coordinates are not.
        linear = equalities / self._stretch(start)
        self._follow = -np.linalg.lstsq(linear[:, self.pivots], linear[:, self.free], rcond=None)[0]
        self._origin, *ends = domain.to_values(np.array([domain.start, domain.lower, domain.upper]))
        self._ends = np.clip(np.array(ends)[:, self.pivots], -1e100, 1e100)

    def encode(self, points: Array) -> Array:
        return points[..., self.free]

    def decode(self, coordinates: Array) -> Array:
        return self.domain.snap(self._completed(coordinates)[0])

    def _stretch(self, points: Array) -> Array:
        """The derivative of each value by its coordinate."""
        return self.domain.step * np.where(self.domain.log, self.domain.to_values(points), 1)

    def _completed(self, coordinates: Array) -> tuple[Array, Array]:
        """Whole points, and their pivots' values before they were clipped."""
        if not len(self.pivots):
            return coordinates, coordinates[:, :0]
        points = np.tile(self.domain.start, (len(coordinates), 1))
        points[:, self.free] = coordinates
        values = self.domain.to_values(points)
        moves = (values - self._origin)[:, self.free] @ self._follow.T
        values[:, self.pivots] = np.clip(wanted := self._origin[self.pivots] + moves, *self._ends)
        points[:, self.pivots] = np.where(moves, self.domain.to_points(values)[:, self.pivots], points[:, self.pivots])
        return points, wanted

    def jacobian(self, coordinates: Array) -> Array:
        """Of the whole point."""
        stretch = self._stretch(self._completed(coordinates[None])[0])[0]
        jacobian = np.eye(self.domain.size)[:, self.free]
        jacobian[self.pivots] = self._follow * stretch[self.free] / stretch[self.pivots, None]
        return jacobian

    def rules(self, coordinates: Array) -> tuple[Array, Array]:
        """For each point and inequality, the excess and its gradient. One that is not finite counts as slack."""
        if not (rules := self.domain.rules):
            return coordinates[:, :0], np.empty((len(coordinates), 0, self.size))
        points, wanted = self._completed(np.clip(coordinates, self.lower, self.upper))
        stretch, slopes = self._stretch(points)[:, None], rules.gradients(points)[:, ~rules.equal]
        follow = self._follow * stretch[..., self.free]
        slopes = slopes[..., self.free] + (slopes / stretch)[..., self.pivots] @ follow
        excesses = np.c_[rules.excesses(points)[:, ~rules.equal], self._ends[0] - wanted, wanted - self._ends[1]]
        slopes = np.concatenate([slopes, -follow, follow], axis=1)
        excesses += np.einsum("nkd,nd->nk", slopes, coordinates - points[:, self.free])
        usable = np.isfinite(excesses) & np.isfinite(slopes).all(2) & slopes.any(2)
        return np.where(usable, excesses, -1), np.where(usable[..., None], slopes, 0)

    def curvature(self, coordinates: Array, prices: Array) -> Array:
        """The Hessian of the rules' sum with these weights."""
        if not prices.any():
            return np.zeros((self.size, self.size))
        nudges = np.where(coordinates + NUDGE > self.upper, -NUDGE, NUDGE)
        slopes = prices @ self.rules(coordinates + np.r_[np.zeros((1, self.size)), np.diag(nudges)])[1]
        hessian = (slopes[1:] - slopes[0]) / nudges[:, None]
        return (hessian + hessian.T) / 2

    def reflected(self, gaussian: Gaussian, whitened: Array) -> Array:
        """As `Gaussian.reflected`, in the rules too."""
        for _ in range(MIRRORS * self.ruled):
            points = gaussian.reflected(whitened, self.lower, self.upper)
            excesses, slopes = self.rules(points)
            if (excesses <= 0).all():
                return points
            normals = slopes @ gaussian.factor
            lengths = np.linalg.norm(normals, axis=2) + 1e-100
            worst = np.arange(len(points)), (excesses / lengths).argmax(1)
            whitened = gaussian.whiten(points) - (2 * excesses.clip(0) / lengths**2)[worst][:, None] * normals[worst]
        return gaussian.reflected(whitened, self.lower, self.upper)

"""A mixed space as vectors: one-hot choices first, then ordered coordinates from the coarsest to the reals."""

import itertools

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.base import check_size
from zonat_server.optimizers.domain import Domain, Kind
from zonat_server.optimizers.projection import FARTHEST

WIDEST_GAP = 1.5  # between neighbouring integers, however small the user's step: the search must see past rounding
FINE_GAP = 0.5  # up to which integers are as good as reals
LARGEST_LISTED = 256  # a space with no more points than this is searched by listing it
WIDEST = 1500  # numbers and switches, and the values of all choices


def is_small(levels: Array) -> bool:
    return bool(np.log(levels).sum() < np.log(LARGEST_LISTED + 0.5))


class Embedding:
    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.levels = domain.levels
        unordered = (domain.kinds == Kind.CATEGORICAL) & (self.levels > 2)
        check_size(np.where(unordered, self.levels, 1).sum(), WIDEST, "numbers, switches and values of choices")
        self.choices = np.flatnonzero(unordered)
        ends = np.cumsum(self.levels[self.choices]).astype(int)
        self.blocks = [slice(start, end) for start, end in itertools.pairwise([0, *ends])]
        self.hot = int(ends[-1]) if len(ends) else 0

        # A whole coordinate x stands for the integer t^-1(origin + step x); a switch does so for 0 and 1.
        binary = domain.kinds == Kind.BINARY
        origin, step = np.where(binary, 0.5, domain.origin), np.where(binary, 0.5, domain.step)
        gaps = np.where(domain.log, np.log1p(np.exp(-np.abs(origin))), 1) / step * (domain.kinds != Kind.REAL)
        units = np.where(self.levels == 2, (domain.upper - domain.lower), np.maximum(gaps, WIDEST_GAP)) / WIDEST_GAP
        self.ordered = np.array([i for i in np.argsort(-gaps / units, kind="stable") if not unordered[i]], int)
        self.units = units[self.ordered]
        self.size = self.hot + len(self.ordered)
        self.owners = np.r_[np.repeat(self.choices, self.levels[self.choices].astype(int)), self.ordered]
        self.whole = np.r_[np.ones(self.hot, bool), domain.kinds[self.ordered] != Kind.REAL]
        self.fine = np.r_[np.zeros(self.hot, bool), (gaps / units)[self.ordered] <= FINE_GAP]
        self.lower = np.r_[np.zeros(self.hot), domain.lower[self.ordered] / self.units]
        self.upper = np.r_[np.ones(self.hot), domain.upper[self.ordered] / self.units]
        self._origin = np.r_[np.zeros(self.hot), origin[self.ordered]]
        self._step = np.r_[np.ones(self.hot), step[self.ordered] * self.units]
        self._log = np.r_[np.zeros(self.hot, bool), domain.log[self.ordered]]
        self.listing = self._list() if is_small(self.levels) else None

    def embed(self, points: Array) -> Array:
        hot = [np.round(points[:, [i]]) == np.arange(self.levels[i]) for i in self.choices]
        return np.hstack([*hot, points[:, self.ordered] / self.units])

    def points(self, vectors: Array) -> Array:
        """The nearest points that can be run."""
        points = np.empty((len(vectors), self.domain.size))
        points[:, self.ordered] = vectors[:, self.hot :] * self.units
        for coordinate, block in zip(self.choices, self.blocks, strict=True):
            points[:, coordinate] = vectors[:, block].argmax(1)
        return self.domain.snap(points.clip(-FARTHEST, FARTHEST))

    def nearest(self, column: int, values: Array, shift: Array | float = 0) -> Array:
        """The closest values that a column can take, or those `shift` integers further on."""
        low, high = self.lower[column], self.upper[column]
        values = np.minimum(np.maximum(values, low), high)
        if not self.whole[column]:
            return values
        scaled = self._origin[column] + self._step[column] * values
        if self._log[column]:
            scaled = np.log(np.maximum(np.rint(np.exp(np.minimum(scaled, 700))) + shift, 1))
        else:
            scaled = np.rint(scaled) + shift
        return np.minimum(np.maximum((scaled - self._origin[column]) / self._step[column], low), high)

    def _list(self) -> Array:
        domain = self.domain
        strides = np.where(domain.kinds == Kind.BINARY, 2, 1)
        offsets = np.array(list(itertools.product(*(range(int(count)) for count in self.levels))))
        return domain.snap(domain.to_points(np.round(domain.to_values(domain.lower)) + strides * offsets))

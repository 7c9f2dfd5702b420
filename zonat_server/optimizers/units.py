"""From points to the very numbers that the user sees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zonat_server.arrays import Array, Mask
from zonat_server.optimizers.domain import Domain, Kind

LARGEST = np.finfo(float).max
LARGEST_WHOLE = 2.0**53


@dataclass(frozen=True, eq=False)
class Units:
    """`box.to_values` gives counts. A count stands for (first + (count - shift) * stride) / divisor."""

    box: Domain
    low: Array
    high: Array
    start: Array
    grids: Array  # (4, d): first, stride, divisor and shift; 0, 1, 1 and 0 where there is no grid

    @cached_property
    def whole(self) -> Mask:
        return self.box.kinds == Kind.INTEGER

    @cached_property
    def spacing(self) -> Array:
        return self.grids[1] / self.grids[2]

    @cached_property
    def _plain(self) -> bool:
        return bool((self.grids.T == (0, 1, 1, 0)).all())

    def from_counts(self, counts: Array) -> Array:
        first, stride, divisor, shift = self.grids
        return counts if self._plain else (first + (counts - shift) * stride) / divisor

    def to_counts(self, values: Array) -> Array:
        first, stride, divisor, shift = self.grids
        if self._plain:
            return values
        counts = (values * divisor - first) / stride + shift
        return np.where(self.whole, np.round(counts), counts)

    def to_values(self, points: Array, rounding: bool = True) -> Array:
        box = self.box
        counts = box.to_values(points)
        if rounding and self.whole.any():
            counts = np.where(self.whole, np.clip(np.round(counts), -LARGEST_WHOLE, LARGEST_WHOLE), counts)
        values = self.from_counts(counts)
        # Rounding must not move the start, nor a point on a bound.
        for point, value in ((box.start, self.start), (box.lower, self.low), (box.upper, self.high)):
            values = np.where(points == point, value, values)
        return np.minimum(np.maximum(values, np.maximum(self.low, -LARGEST)), np.minimum(self.high, LARGEST))

    def to_points(self, values: Array) -> Array:
        return self.box.to_points(self.to_counts(values))

    def stretch(self, points: Array) -> Array:
        """The derivative of each value by its coordinate."""
        box, stretch = self.box, self.box.step * self.spacing
        if not box.log.any():
            return np.broadcast_to(stretch, points.shape)
        return stretch * np.where(box.log, box.to_values(points), 1)

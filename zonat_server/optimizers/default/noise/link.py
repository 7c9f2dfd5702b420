"""The scale on which values are modelled, equation (2): free of units, and bent to a logarithm above a knee."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from zonat_server.arrays import Array
from zonat_server.optimizers.default.observations import VALUE_SCALE

LARGEST = 1e7  # in units
FINITE = sys.float_info.max * VALUE_SCALE
SMALLEST_UNIT = 1e-315
FIRST_KNEE, KNEE_RANGE = 1.0, (-2.5, 8.0)  # logarithms, in units
KNEE_RATE = 0.15
KNEE_DRIFT = 0.1  # towards no bend, since a needless one can hide the evidence against it
TRIED = np.array([0, -1, 1])  # the knee, a harder and a softer one


@dataclass(frozen=True)
class Link:
    level: float
    unit: float
    start: float = 0.0  # of the bend, in units: above all that noise has been seen to do, so that it caps only walls
    margin: float = 0.0  # added to the knee, for the same reason
    knee: float = FIRST_KNEE
    next_knee: float = FIRST_KNEE  # what the fit on this link advises

    @classmethod
    def of(cls, recent: Array, earlier: "Link | None", rate: float) -> "Link":
        """From the better half of the recent values, which walls and outliers leave alone. Ties count once."""
        ordered = np.unique(recent)
        level, median = ordered[len(ordered) // 10], ordered[len(ordered) // 2]
        unit = float(max(median - level or (earlier.unit if earlier else abs(level)), SMALLEST_UNIT))
        if not earlier:
            return cls(float(level), unit)
        # The lag steadies the unit, but it must not stay far behind.
        unit = min(unit * min(max((earlier.unit / unit) ** (1 - rate), 0.05), 20), FINITE)
        return cls(float(level), unit, knee=earlier.next_knee, next_knee=earlier.next_knee)

    def above(self, centre: float, gap: float) -> "Link":
        """Straight up to the `centre`'s value and the widest `gap` between repeats, both in units."""
        return replace(self, start=max(centre, 0) + gap, margin=0.2 * gap)

    @np.errstate(over="ignore")
    def units(self, values: Array) -> Array:
        return np.clip((values - self.level) / self.unit, -LARGEST, LARGEST)

    def __call__(self, values: Array, shift: Array | float = 0.0) -> Array:
        units, knee = self.units(values), np.exp(self.knee + shift) + self.margin
        return np.minimum(units, self.start) + knee * np.log1p(np.maximum(units - self.start, 0) / knee)

    def bend(self, targets: Array, shift: Array | float = 0.0) -> Array:
        """The logarithm of the inverse's slope, in units."""
        return np.minimum(np.maximum(targets - self.start, 0) / (np.exp(self.knee + shift) + self.margin), 17)

    def straightened(self, targets: Array) -> Array:
        """The inverse, in units."""
        return np.minimum(targets, self.start) + (np.exp(self.knee) + self.margin) * np.expm1(self.bend(targets))

    @np.errstate(over="ignore")
    def inverse(self, targets: Array) -> Array:
        return np.clip(self.level + self.unit * self.straightened(targets), -FINITE, FINITE)

    @np.errstate(over="ignore")
    def slope(self, targets: Array) -> Array:
        """Of the inverse."""
        return np.minimum(self.unit * np.exp(self.bend(targets)), FINITE)

    def refitted(self, targets: Array, squares: Array) -> "Link":
        """Move the knee towards the one that best predicts left-out rows. Both tables have a column for each TRIED."""
        misfits = len(squares) / 2 * np.log(squares.sum(0) + 1e-300)
        _, harder, softer = -self.bend(targets, TRIED).sum(0) - misfits
        step = np.clip(KNEE_RATE * (softer - harder) + KNEE_DRIFT, -2.0, 1.0)
        return replace(self, next_knee=float(np.clip(self.knee + step, *KNEE_RANGE)))

"""From raw results to values that a regression can use: a unit, a soft cap on walls, and a price on failures."""

import sys
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from zonat_server.estimators.bayesian_basis import squared_radii
from zonat_server.optimizers.bayesian.archive import VALUE_SCALE, Archive
from zonat_server.optimizers.domain import Array

LARGEST = 1e7  # in units
FINITE = sys.float_info.max * VALUE_SCALE
SMALLEST_UNIT = 1e-315
CHANCE = 1e-3  # of taking failures for clustered when they are random
LATEST = 3  # repeats


@dataclass(frozen=True)
class Scale:
    level: float
    unit: float

    @classmethod
    def of(cls, recent: Array, earlier: "Scale | None", rate: float) -> "Scale":
        """From the better half of the recent values, which walls and outliers leave alone."""
        ordered = np.sort(recent)
        level, median = ordered[len(recent) // 10], ordered[len(recent) // 2]
        unit = max(median - level or (earlier.unit if earlier else ordered[-1] - ordered[0]), SMALLEST_UNIT)
        if earlier:
            # The lag steadies the unit, but it must not stay far behind.
            unit *= np.exp(np.clip((1 - rate) * (np.log(earlier.unit) - np.log(unit)), -3, min(3, 707 - np.log(unit))))
        return cls(float(level), float(unit))

    def measure(self, values: Array | float) -> Array:
        with np.errstate(over="ignore"):
            return np.clip((np.asarray(values) - self.level) / self.unit, -LARGEST, LARGEST)

    def value(self, units: float) -> float:
        """The inverse of `measure`, kept finite."""
        return max(-FINITE, min(FINITE, self.level + self.unit * float(units)))


def repeat_gaps(archive: Archive, scale: Scale) -> Array:
    """The gaps, in units, between the repeats of centres whose values are like the latest ones'."""
    first, second = archive.pairs()
    order = np.argsort(second[repeats := archive.centres[first]])
    values = scale.measure(archive.values[np.array([first, second])[:, repeats][:, order]])
    values = values[:, np.isfinite(values).all(0)]
    return np.ptp(values[:, values.min(0) <= values[:, -LATEST:].max(initial=-np.inf)], axis=0)


def soften(values: Array, start: float, knee: Array) -> tuple[Array, Array]:
    """The identity up to `start`, bending to a logarithm over `knee`; and the logarithm of the slope."""
    logs = np.log1p(np.maximum(values - start, 0) / knee)
    return np.minimum(values, start) + knee * logs, -logs


def clustered_failures(whitened: Array, failed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The failures that their place accounts for: none, unless a score test finds that the place matters."""
    if failed.all() or not failed.any():
        return np.zeros_like(failed)
    radii = squared_radii(whitened)
    directions = whitened / np.sqrt(1 + radii)[:, None]
    excess = failed - failed.mean()
    for terms in directions, np.c_[1 / (1 + radii)], np.c_[directions, directions**2]:
        terms = terms - terms.mean(0)
        gram = terms.T @ terms
        fitted = terms @ np.linalg.solve(gram + (1e-6 * gram.trace() + 1e-12) * np.eye(len(gram)), terms.T @ excess)
        if chdtrc(len(gram), fitted @ excess / failed.var()) < CHANCE:
            return failed & (fitted > 0)
    return np.zeros_like(failed)

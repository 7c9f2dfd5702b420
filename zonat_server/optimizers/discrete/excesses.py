"""Which runs of a mixed space were struck by a rare event, and what it added to their values: their excess."""

import numpy as np

from zonat_server.estimators import tails
from zonat_server.estimators.variance_components import solve
from zonat_server.optimizers.discrete.embedding import distinct
from zonat_server.optimizers.discrete.surrogate import Fit, Surrogate
from zonat_server.optimizers.domain import Array

SURPRISE = 5.0  # that marks an event, in standard deviations of a held-out residual
MOST_STRUCK, MOST_MISSED = 0.3, 0.15  # of all runs; what is commoner, such as a lost game, is ordinary noise
BLUR = 0.01  # of a usual event
WALL = 10  # a residual of this many times the largest difference between repeats is a feature of the objective
FAR = 3  # in units of the values' scale
CHECKS = 3  # far values that are run again


def spans_below_walls(fit: Fit) -> Array:
    """For each row, the most that two runs of its point have differed, in the model's units. It is 0 where all of them
    were far too high: an overloaded system varies wildly, which says nothing of the noise where it matters."""
    spans = fit.runs.spans_of_points / fit.scale
    return spans * ~_walled(fit, spans)


def _walled(fit: Fit, event: Array | float) -> np.ndarray:
    """Whether all runs of a row's point were high, against both the other values and an `event`."""
    return fit.runs.lows_of_points > np.median(fit.runs.values) + np.maximum(FAR, event / 3) * fit.scale


def find(model: Surrogate) -> Array:
    """Each row's excess, in the user's units. All are 0 unless the repeats of a point show an event."""
    fit, spans = model.fit, spans_below_walls(model.fit)
    known = np.abs(fit.excesses[fit.excesses != 0]) / fit.scale
    least = tails.EVENT * tails.robust_deviation(model.solution.held_out)
    if len(known):  # a fresh event may have thrown all the residuals
        least = min(least, float(np.median(known)) / 2)
    if not (split := spans > max(least, 1e-3 * spans.max(), 1e-9)).any():
        return np.zeros(len(spans))
    search = _Search(model, spans, split)
    search.by_surprise()
    search.by_majority()
    search.by_surprise()
    shown = len(known) > 0 or (np.abs(search.shifts) > spans / 2)[split].any()
    return fit.scale * search.sharpened() * (shown and search.are_rare())


def surprises(model: Surrogate) -> Array:
    """A value far from all others passes for a wall, which is no surprise. The first few are suspects all the same."""
    runs, surprises = model.fit.runs, model.surprises()
    far = np.abs(model.targets - np.median(model.targets)) > FAR
    checked = distinct(runs.points[far & (runs.counts_of_points > 1)])
    return np.where(far & (np.abs(model.solution.held_out) > FAR) & (len(checked) < CHECKS), np.inf, surprises)


class _Search:
    """For the shifts that make all rows ordinary. It sees the model through a little added noise, since a model
    without any swings wildly about an event, and would put the blame on other rows."""

    def __init__(self, model: Surrogate, spans: Array, split: np.ndarray) -> None:
        fit, self.model, self.spans, self.split = model.fit, model, spans, split
        self.shifts, self.counts = fit.excesses / fit.scale, fit.runs.counts
        self.values, self.usual = model.targets + self.shifts, np.median(np.unique(spans[split]))
        self.blur = BLUR * self.usual
        blurred = model.covariance() + self.blur**2 * np.eye(len(spans))
        self.precision = solve(blurred, self.values).precision

    def by_surprise(self) -> None:
        """The worst row goes first, as it makes its neighbours look odd too."""
        shifts, weights = self.shifts, self.precision @ (self.values - self.shifts)
        deviations, offsets = np.diag(self.precision) ** -0.5, self.values - np.median(self.values)
        limits = SURPRISE * np.clip(tails.robust_deviation(weights * deviations), 0.7, 2) * deviations
        # A high run by itself passes for an event only if repeats have shown more events than walls.
        runs = self.model.fit.runs
        walls = distinct(runs.points[_walled(self.model.fit, self.usual) & (runs.counts_of_points > 1)])
        lone = (runs.counts_of_points <= 2) & (len(distinct(runs.points[self.split])) > len(walls))
        largest = np.where(self.split, 1.5 * self.spans, WALL * self.spans.max())
        for _ in range(len(shifts)):
            residuals = weights * deviations**2 + shifts
            sizes, outward = np.abs(residuals), offsets * residuals > residuals**2 / 2
            # Repeats must bear an event out. Where there are next to none, it must lie away from the other values.
            credible = (sizes < largest) & (self.split | lone & outward)
            changes = residuals * (credible & (sizes > limits)) - shifts
            row = np.argmax(np.abs(changes) / deviations)
            if abs(changes[row]) < 0.1 * deviations[row]:
                break
            shifts[row] += changes[row]
            weights -= changes[row] * self.precision[row]
        shifts[np.abs(shifts) < SURPRISE * self.blur] = 0

    def by_majority(self) -> None:
        """Most runs of a point are ordinary, whichever came first. What the other points predict counts as three."""
        shifts, firsts = self.shifts, self.model.fit.runs.firsts
        weights = self.precision @ (self.values - shifts)
        for first in np.unique(firsts[self.split]):
            rows = np.flatnonzero(firsts == first)
            held_out = np.linalg.solve(self.precision[np.ix_(rows, rows)], weights[rows])
            values, predicted = self.values[rows], np.mean(self.values[rows] - shifts[rows] - held_out)
            middle = np.median(np.r_[np.repeat(values, self.counts[rows].astype(int)), [predicted] * 3])
            offsets = values - values[np.argmin(np.abs(values - middle))]
            shifts[rows] = offsets * (np.abs(offsets) > self.spans[first] / 3)

    def are_rare(self) -> bool:
        """A run is missed if it still lies as far from the model as if it were struck."""
        residuals = self.precision @ (self.values - self.shifts) / np.diag(self.precision)
        struck, missed = np.average([self.shifts != 0, np.abs(residuals) > self.usual / 3], 1, self.counts)
        return bool(struck < MOST_STRUCK and missed < MOST_MISSED)

    def sharpened(self) -> Array:
        """The shifts that leave each struck row just where the model without blur expects it."""
        precision, rows = self.model.solution.precision, np.flatnonzero(self.shifts)
        pulls = precision[rows] @ (self.values - self.shifts)
        shifts = self.shifts.copy()
        shifts[rows] += np.linalg.lstsq(precision[np.ix_(rows, rows)], pulls, 1e-14)[0].clip(-self.blur, self.blur)
        return shifts

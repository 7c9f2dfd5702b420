"""One fit of the likelihood, the mean and the hazard, and what it makes of each run."""

from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
from scipy import special

from zonat_server.arrays import Array, Integers, first_of_each
from zonat_server.optimizers.base import CONFIDENCE
from zonat_server.optimizers.default.hazard import PROOF, Hazard
from zonat_server.optimizers.default.models.posterior import Model, gap_variances
from zonat_server.optimizers.default.noise.binary import Probit
from zonat_server.optimizers.default.noise.disasters import Zone
from zonat_server.optimizers.default.noise.likelihood import Likelihood
from zonat_server.optimizers.default.noise.sample import AT_CENTRE, Checks, Noise, noise_variance
from zonat_server.optimizers.default.observations import Observations

LATEST_EVENTS = 64  # are predicted again at each fit
LEAST_UNSHARED = 0.05
LEAST_DOUBT = 1e-5  # in units
NOISE_RANGE, PLAINLY, COMPARED = 12.0, 3.5, 24  # standard deviations; standard errors; runs
SCALES = 0.25, 8.0


@dataclass(frozen=True)
class Fit(Generic[Model]):
    likelihood: Likelihood
    posterior: Model
    hazard: Hazard
    centre: float = 0.0  # the target at the leader
    typical_rise: float = 0.0
    limits: tuple["Fit[Model]", ...] = ()
    probit: Probit | None = None  # if this is the fit of a limit whose runs give two values
    threshold: float = 0.0  # if this is a limit's fit, the target at which it is just met
    floor: float = -np.inf  # that no value goes below
    sides: tuple["Fit[Model]", ...] = ()  # as in `Observations`
    scale: "Scale | None" = None  # of the noise, if it has a model of its own
    zone: Zone | None = None  # of the disasters that were cut off its values

    @property
    def channels(self) -> tuple["Fit[Model]", ...]:
        return self, *self.limits, *self.sides

    def in_units(self, targets: Array) -> tuple[Array, Array]:
        """The means that these targets stand for, and their slopes."""
        if self.probit:
            means, slopes, _ = self.probit.figures(targets.ravel(), np.ones(targets.size)).T
            return means.reshape(targets.shape), slopes.reshape(targets.shape)
        link = self.likelihood.link
        allowed = self.likelihood.mean(np.array(self.threshold)) if self.threshold else 0
        return np.maximum(self.likelihood.mean(targets), self.floor) - allowed, link.slope(targets)

    def margins(self, points: np.ndarray) -> tuple[Array, Array]:
        """A column for each limit, on its link's scale: by how much it is exceeded, and the standard error of that."""
        excesses, variances = np.zeros((2, len(points), len(self.limits)))
        for at, limit in enumerate(self.limits):
            means, variances[:, at] = limit.posterior.predict(points)
            excesses[:, at] = means[:, 0] - limit.threshold
            if (likelihood := limit.likelihood).events.count:
                variances[:, at] += np.minimum(likelihood.events.errors(points) / likelihood.link.unit, 1e100) ** 2
        return excesses, self.posterior.optimism * np.sqrt(variances + LEAST_DOUBT**2)

    @property
    def noise(self) -> float:
        """The standard deviation of the core there."""
        return float(np.sqrt(self.posterior.variances[AT_CENTRE].sum()))

    @property
    def unshared(self) -> float:
        """The share of the core's variance that a common seed leaves in a comparison."""
        return float(min(self.posterior.variances[Noise.OWN] / self.noise**2 + LEAST_UNSHARED, 1))

    def tells_apart(self, runs: Observations, leader: np.ndarray) -> bool:
        """Whether any point that has run is plainly worse than the leader."""
        runs = runs[~runs.failed]
        if self.hazard.rarer.evidence > PROOF or runs.event_sizes.any() or runs.mostly_equal:
            return True
        if np.ptp(self.likelihood.link(runs.values)) > NOISE_RANGE * self.noise:
            return True
        spaced = runs.ranked[np.linspace(0, len(runs) - 1, COMPARED).astype(int)]
        means, covariance = self.posterior.joint(np.r_[leader[None], runs.points[spaced]])
        return bool((means[:, 0] - means[0, 0] > PLAINLY * np.sqrt(gap_variances(covariance).clip(1e-12))).any())

    def noises(self, points: np.ndarray, rises: Array) -> Array:
        """The variance of a run at each: equation (3)."""
        return noise_variance(self.posterior.variances, rises) * self.likelihood.places.factors(points)

    def foresee(self, runs: Observations, rows: Integers, leader: np.ndarray) -> tuple[Observations, "Fit[Model]"]:
        """Predict the leader, and those of `rows` that the fit did not use."""
        rows = np.r_[rows[np.isnan(runs.expected[rows])], rows[runs.event_sizes[rows] != 0][-LATEST_EVENTS:]]
        means, variances = self.posterior.predict(np.r_[leader[None], runs.points[rows]])
        centre, means = float(means[0, 0]), means[1:, 0]
        variances = variances[1:] + self.noises(runs.points[rows], means - centre)
        return self._noted(runs, rows, means, variances), replace(self, centre=centre)

    def review(self, runs: Observations, checks: Checks) -> Observations:
        """Note what the fit expects of each run that it used. One in a merged row is predicted by its repeats too."""
        table, merged = checks.sample, np.bincount(checks.sample.places, minlength=len(checks.sample)) > 1
        noises, places = self.noises(table.points, table.rises), table.places
        of_rows = noise_variance(self.posterior.variances, table.rises) / table.counts
        shares = np.where(merged, np.minimum(of_rows / checks.variances, 1), 1)
        means = table.targets[:, 0] - shares * checks.residuals
        variances = np.where(merged, noises + of_rows, checks.variances + noises * (1 - table.sharing))
        return self._noted(runs, table.members, means[places], variances[places])

    @np.errstate(over="ignore")
    def _noted(self, runs: Observations, rows: Integers, means: Array, variances: Array) -> Observations:
        expected, deviations = runs.expected.copy(), runs.deviations.copy()
        expected[rows], slopes = self.likelihood.ordinary(means, runs.points[rows])
        deviations[rows] = np.nan_to_num(slopes * np.sqrt(variances))
        return replace(runs, expected=expected, deviations=deviations)


@dataclass(frozen=True)
class Scale:
    fit: Fit  # of the runs' absolute deviations
    typical: float  # their mean

    def at(self, settings: Array) -> Array:
        """Over the typical one."""
        firsts, places = np.unique(first_of_each(settings), return_inverse=True)
        deviations = self.fit.in_units(self.fit.posterior.mean(settings[firsts]))[0]
        return np.clip(deviations / (self.typical + 1e-300), *SCALES)[places]


def shortfalls(excesses: Array, deviations: Array, relative: bool = False) -> Array:
    """0 where the limits hold with enough confidence. Elsewhere, how far they are broken by a cautious reckoning.

    Limits that are not on their links' scales must be taken `relative` to their sizes.
    """
    if relative:
        sizes = np.median(np.abs(excesses) + deviations, 0)
        excesses, deviations = excesses / sizes, deviations / sizes
    unsure = special.log_ndtr(-excesses / deviations).sum(1) < np.log(CONFIDENCE)
    return unsure * (1e-9 + (excesses + special.ndtri(CONFIDENCE) * deviations).clip(0).sum(1))

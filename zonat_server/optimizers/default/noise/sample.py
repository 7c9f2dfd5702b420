"""What the likelihood hands to a model, and what it asks back."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from zonat_server.arrays import Array, Integers, seed_keys


class Noise(IntEnum):
    """The variances of equation (3). Every model fits them beside its own, and holds them first."""

    OWN = 0
    GROWING = 1  # in proportion to the value's rise over the centre's
    SEED = 2  # shared by the runs of a seed, where the simulator honours seeds
    GROWING_SEED = 3


LEAST_OWN, SWEEPS = 0.03, 40  # a run's own variance over its seed's; of backfitting
AT_CENTRE = [Noise.OWN, Noise.SEED]
GROWING = [Noise.GROWING, Noise.GROWING_SEED]
BY_RUN = {"members", "places"}  # a sample's other arrays go by row


def noise_variance(variances: Array, rises: Array | float) -> Array:
    return variances[AT_CENTRE].sum() + variances[GROWING].sum() * rises**2


def doubt_of(repeats: int) -> float:
    """The factor by which so many may misjudge the noise."""
    return 100 ** (1 / repeats)


@dataclass(frozen=True)
class Sample:
    """Rows with Gaussian errors, oldest first, on the link's scale."""

    points: np.ndarray
    targets: Array  # a column for each output; variances are fitted to the first
    seeds: Integers  # 0 where unknown
    sites: Integers
    rises: Array  # by the other rows: a row's own value must not excuse its residual
    allowances: Array  # more variance, for an outlier
    weights: Array  # below 1 for an outlier, among the runs of its point
    counts: Array
    sharing: Array  # the part of its seed's variance that is still in the target
    scatter: Array  # of the runs in a merged row: their sum of squares, and its degrees of freedom
    fresh: np.ndarray  # new since the last fit
    members: Integers  # the runs, by their place in the archive
    places: Integers  # the row of each
    ratio: float = 1.0  # the last fit's unit over this one's
    typical_rise: float = 0.0
    noise_limit: float = np.inf  # the most variance at the centre that repeats leave plausible
    least_noise: float = 0.0  # and the least, where ties may hide it
    smooth: bool = False  # ripples no larger than the noise are taken for noise that varies from place to place
    probit: bool = False  # the noise defines the scale, so it is 1
    coarse: bool = False  # fine terms would only mimic the noise
    tied: bool = False  # most values are equal, as in a game
    game: bool = False  # runs give one of two values, by chance

    @classmethod
    def of(cls, points: np.ndarray, targets: Array, seeds: Integers, sites: Integers, members: Integers) -> "Sample":
        """Of new runs that are all alike."""
        zeros, ones, places = np.zeros(len(seeds)), np.ones(len(seeds)), np.arange(len(seeds))
        scatter = np.c_[zeros, zeros]
        return cls(points, targets, seeds, sites, zeros, zeros, ones, ones, ones, scatter, ones > 0, members, places)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Integers) -> "Sample":
        renumbered = np.full(len(self), -1)
        renumbered[rows] = np.arange(len(rows))
        arrays: dict[str, Any] = {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        places, by_row = renumbered[self.places], {name: arrays[name][rows] for name in arrays.keys() - BY_RUN}
        return replace(self, **by_row, members=self.members[places >= 0], places=places[places >= 0])

    @property
    def own(self) -> Array:
        """The diagonals of OWN and GROWING."""
        return np.array([np.ones(len(self)), self.rises**2]) / self.counts

    @property
    def loadings(self) -> Array:
        """Each row's share in the two draws of its seed, SEED and GROWING_SEED."""
        return np.array([np.ones(len(self)), self.rises]) * np.sqrt(self.sharing / self.counts)

    def pure_error(self, variances: Array) -> Array:
        """What the runs within merged rows add to an evidence step's two sums. Only they tell noise from misfit."""
        shares, sums = np.r_[self.own, self.loadings**2] * self.counts, np.zeros((2, len(variances)))
        noises = variances[: len(Noise)] @ shares
        sums[:, : len(Noise)] = self.scatter.T / [noises**2, noises] @ shares.T
        return sums

    def same_seed(self, rows: slice = slice(None)) -> np.ndarray:
        seeds = self.seeds[rows]
        return (seeds[:, None] == seeds) & (seeds > 0) | np.eye(len(seeds), dtype=bool)

    def rescaled(self, variances: Array) -> Array:
        """The last fit's, in this one's unit."""
        return variances * np.where(np.isin(np.arange(len(variances)), GROWING), 1, self.ratio**2)

    def limited(self, variances: Array) -> Array:
        """With the noise between `least_noise` and `noise_limit`."""
        variances, noise = variances.copy(), variances[AT_CENTRE].sum()
        variances[AT_CENTRE] *= max(min(noise, self.noise_limit), self.least_noise) / noise
        return variances

    def merged(self, most: int) -> "Sample":
        """Fold the oldest repeats into one row a point, until `most` rows are left."""
        if len(self) <= most:
            return self
        self = self._net_of_seeds()
        rows, (_, firsts, inverse) = np.arange(len(self)), np.unique(self.sites, return_index=True, return_inverse=True)
        firsts, latest = firsts[inverse], rows.copy()
        folded = np.flatnonzero(firsts != rows)[: len(self) - most]
        np.maximum.at(latest, firsts[folded], folded)
        latest[folded] = latest[firsts[folded]]
        kept, places = np.unique(latest, return_inverse=True)
        runs, weights = np.bincount(places), np.bincount(places, self.weights)
        targets = np.array([np.bincount(places, column * self.weights) / weights for column in self.targets.T]).T
        table, single = self[kept], runs == 1
        table = replace(table, targets=targets, seeds=table.seeds * single, allowances=table.allowances * single)
        counts, sharing = np.where(single, table.counts, weights), np.bincount(places, self.sharing) / runs
        parts = self.weights * (self.targets - targets[places])[:, 0] ** 2, 1 - self.weights / weights[places]
        scatter = np.array([np.bincount(places, part * (self.allowances == 0)) for part in parts], float).T
        table = replace(table, counts=counts, sharing=sharing, scatter=scatter)
        return replace(table, members=self.members, places=places[self.places])

    def _net_of_seeds(self) -> "Sample":
        """Merging would lose the comparisons on shared seeds. So take out what repeated points tell of each seed."""
        _, sites, repeats = np.unique(self.sites, return_inverse=True, return_counts=True)
        keys = seed_keys(self.seeds)
        _, seeds, sizes = np.unique(keys, return_inverse=True, return_counts=True)

        def departures(values: Array) -> Array:
            return values - (np.bincount(sites, values) / repeats)[sites]

        first, freedom = departures(self.targets[:, 0]), 1 - 1 / repeats[sites]
        links = np.bincount(seeds, freedom)
        shared = ((np.bincount(seeds, first) ** 2).sum() - first @ first) / (links @ links - freedom @ freedom + 10)
        if not shared * freedom.sum() > first @ first / 2:
            return self
        ridge, effects = max(first @ first / freedom.sum() / shared - 1, LEAST_OWN), np.zeros(len(sizes))
        for _ in range(SWEEPS):
            effects += (np.bincount(seeds, departures(self.targets[:, 0] - effects[seeds])) - ridge * effects) / (
                sizes + ridge
            )
        return replace(self, targets=self.targets - effects[seeds, None], sharing=(ridge / (links + ridge))[seeds])


@dataclass(frozen=True)
class Checks:
    """How well a fit predicts each of its rows from the others."""

    sample: Sample  # the rows that it used
    squares: Array  # for each output, the squared error over its variance
    residuals: Array  # of the first output, from the mean alone: what a seed shares would mirror any outlier
    variances: Array  # of those, as if the row were no outlier

    @classmethod
    def in_dual_form(cls, sample: Sample, noise: Array, duals: Array, precisions: Array, shared: Array) -> "Checks":
        """With C the rows' covariance: `duals` is C^-1 targets, and `precisions` the diagonal of C^-1."""
        _, places, counts = np.unique(sample.seeds, return_inverse=True, return_counts=True)
        grouped = (counts[places] > 1) & (sample.seeds > 0)
        variances = np.maximum(1 / precisions - sample.allowances, 1e-9 / precisions)
        variances += noise[Noise.SEED : len(Noise)] @ sample.loadings**2 * grouped
        residuals = duals[:, 0] / precisions + shared * grouped
        return cls(sample, duals**2 / precisions[:, None], residuals, variances)

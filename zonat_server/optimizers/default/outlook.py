"""The terms at a setting, from each channel's model of every scenario: equation (24)."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.default.embedding import Embedding
from zonat_server.optimizers.default.fit import LEAST_DOUBT, Fit, shortfalls
from zonat_server.optimizers.default.models.posterior import Posterior
from zonat_server.optimizers.default.noise.disasters import NEGLIGIBLE
from zonat_server.optimizers.random_search import scatter
from zonat_server.optimizers.terms import Measure, Terms

CAUTION = 0.5  # standard errors added to a mean before it can be called the best
AT_ONCE = 128  # rows of one covariance
DRAWS = 64
ANYWHERE = 500  # points across the space


class Scenarios:
    """If there are several, they are the domain's last coordinate. A setting is a vector in the first of them."""

    def __init__(self, embedding: Embedding, terms: Terms) -> None:
        self.embedding, self.terms, self.count = embedding, terms, (count := terms.scenarios)
        self.size = embedding.domain.size - (count > 1)  # of a setting, in the domain's coordinates
        self.columns = embedding.owners == self.size
        points = np.tile(embedding.domain.start, (count, 1))
        points[:, -1] = np.arange(count) if count > 1 else points[:, -1]
        self.codes = embedding.embed(points)[:, self.columns]

    @cached_property
    def anywhere(self) -> Array:
        """In the domain's coordinates. Drawn once, as that is slow under rules."""
        return scatter(self.embedding.domain, ANYWHERE, np.random.default_rng(0))

    def each(self, vectors: Array) -> Array:
        """Every vector in every scenario."""
        return self.placed(np.repeat(vectors, self.count, 0), np.tile(self.codes, (len(vectors), 1)))

    def settings(self, vectors: Array) -> Array:
        return self.placed(vectors, self.codes[0])

    def placed(self, vectors: Array, codes: Array) -> Array:
        vectors = vectors.copy()
        vectors[:, self.columns] = codes
        return vectors

    def points(self, vectors: Array) -> Array:
        """As a study sees them, with no scenario."""
        return self.embedding.points(vectors)[:, : self.size]

    def of(self, vectors: Array) -> np.ndarray:
        return np.abs(vectors[:, None, self.columns] - self.codes).sum(2).argmin(1)


class Channels(NamedTuple):
    """Each array is (settings, channels, scenarios), in the units of the archive."""

    means: Array
    errors: Array
    slopes: Array  # of a mean against its model's target
    shares: Array  # of each scenario in its channel: even, or the chance that it is the worst


@dataclass(frozen=True)
class Outlook:
    means: Array  # (settings, terms)
    errors: Array
    channels: Channels
    safety: Array  # (settings, scenarios)
    terms: Terms

    @classmethod
    def of(cls, vectors: Array, fit: Fit, scenarios: Scenarios, daring: float = NEGLIGIBLE) -> "Outlook":
        terms = scenarios.terms
        means, errors = np.zeros((2, len(vectors), terms.count))
        table, rows = np.empty((4, len(vectors), len(terms.channels), scenarios.count)), scenarios.each(vectors)
        safety = fit.hazard.safety(rows).reshape(len(vectors), -1)
        for at, (channel, own) in enumerate(zip(terms.channels, fit.channels, strict=True)):
            targets, blocks = _blocks(own.posterior, rows, scenarios.count)
            values, slopes = own.in_units(targets)
            spectra, axes = np.linalg.eigh(blocks)
            roots = (axes * np.sqrt(spectra.clip(0) + LEAST_DOUBT**2)[:, None]) @ axes.mT * slopes[..., None]
            mean, error, shares = (_highest if channel.measure == Measure.WORST else _average)(values, roots)
            table[:, :, at] = values, np.hypot.reduce(roots, 2, initial=0), slopes, shares
            if own.zone:
                cost, reach = own.zone.size * min(own.zone.rate / channel.tail, 1), own.zone.reaches(vectors, daring)
                mean, error = mean + cost * reach, np.hypot(error, cost * np.sqrt(reach) / 2)
                safety = safety * (1 - reach[:, None] * bool(cost))
            means[:, channel.term] += mean
            errors[:, channel.term] = np.hypot(errors[:, channel.term], error)
        return cls(means, errors, Channels(*table), safety, terms)

    def __getitem__(self, rows: np.ndarray) -> "Outlook":
        channels = Channels(*(each[rows] for each in self.channels))
        return Outlook(self.means[rows], self.errors[rows], channels, self.safety[rows], self.terms)

    @property
    def costs(self) -> Array:
        """Of each goal, by a cautious reckoning."""
        return (self.means + CAUTION * self.errors)[:, self.terms.goals]

    @property
    def limits(self) -> tuple[Array, Array]:
        """The excesses, and their standard errors."""
        return self.means[:, self.terms.of_limits], self.errors[:, self.terms.of_limits]

    def ranked(self, costs: Array, optimism: float) -> tuple[Integers, Integers, Array]:
        """Best first; of those, the ones that are as safe and as feasible as any; and each setting's shortfall."""
        excesses, errors = self.limits
        short, unsafe = shortfalls(excesses, optimism * errors, relative=True), np.round(-np.log(self.safety.min(1)))
        order = np.lexsort((costs, short, unsafe))
        return order, order[(unsafe[order] == unsafe[order[0]]) & (short[order] == short[order[0]])], short

    @property
    def loadings(self) -> Array:
        """How each term moves with the targets of its channels."""
        return self.channels.slopes * self.channels.shares


def _blocks(posterior: Posterior, rows: Array, size: int) -> tuple[Array, Array]:
    """For each setting, the targets of its scenarios and their covariance."""
    if size == 1:
        means, variances = posterior.predict(rows)
        return means[:, :1], variances[:, None, None]
    step = max(AT_ONCE // size, 1) * size
    joints = [posterior.joint(rows[first : first + step]) for first in range(0, len(rows), step)]
    blocks = [np.einsum("isit->ist", each.reshape(len(each) // size, size, -1, size)) for _, each in joints]
    return np.concatenate([means[:, 0] for means, _ in joints]).reshape(-1, size), np.concatenate(blocks)


def _average(values: Array, roots: Array) -> tuple[Array, Array, Array]:
    return values.mean(1), np.hypot.reduce(roots.mean(1), 1, initial=0), np.full(values.shape, 1 / values.shape[1])


def _highest(values: Array, roots: Array) -> tuple[Array, Array, Array]:
    draws = values[..., None] + roots @ _normals(values.shape[1])
    highest = draws.max(1)
    mean, shares = highest.mean(1), (draws.argmax(1)[:, None] == np.arange(values.shape[1])[:, None]).mean(2)
    return mean, np.hypot.reduce(highest - mean[:, None], 1) / DRAWS**0.5 + 1e-300, shares


@cache
def _normals(size: int) -> Array:
    """Always the same, so that settings can be compared."""
    half = np.random.default_rng(0).normal(size=(size, DRAWS // 2))
    return np.c_[half, -half] / np.sqrt((half**2).mean(1, keepdims=True))

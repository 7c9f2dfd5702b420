"""What a sparse model leaves out: all other terms, each with a small Gaussian coefficient, and the noise.

In dual form that is one covariance, a function of how many variables two states differ in. Old runs are taken in
blocks that count as independent, which keeps the cost linear in their number.
"""

from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from zonat_server.estimators.variance_components import inverse_root, scaled_by_evidence
from zonat_server.families.markov_field import Variables
from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.domain import Array

POWERS = np.array([1, 2, 3, 6])  # of the likeness of two states: each stands for the terms up to that order
MAIN, PAIRS, HIGHER = range(3)
OWN, SEED, NOISE = range(len(POWERS), len(POWERS) + 3)
FIRST_VARIANCES = np.array([0.4, 0.4, 0.1, 0.03, 0.01, 0.01, 0.1])
LEVEL_VARIANCE = 10.0
BLOCK = 640


def settled(variances: Array) -> bool:
    """Whether the sparse terms leave next to nothing but noise. Then small blocks lose nothing."""
    return bool(variances[:SEED].sum() < 0.25 * variances[NOISE] + 1e-5)


class Background:
    def __init__(self, variables: Variables, runs: Runs, variances: Array, inflations: Array, block: int) -> None:
        self.variables, self.runs = variables, runs
        self.truth = variables.truth(runs.points)
        older = max(len(runs) - block, 0)
        edges = [*np.linspace(0, older, 1 + -(-older // (min(block, BLOCK // 2)))).astype(int), len(runs)]
        self.blocks = list(map(slice, edges, edges[1:]))
        self.unit = float(np.sum(1 - 1 / variables.levels))
        distances = np.arange(variables.size + 1)
        self.profiles = np.r_[(1 - distances / self.unit) ** POWERS[:, None], [distances == 0]]
        self.distances = [self._distances(self.truth[:, block], self.truth[:, block]) for block in self.blocks]
        self.partners = []
        for rows in self.blocks:
            seeds = runs.seeds[rows]
            self.partners.append(np.nonzero((seeds[:, None] == seeds) & (seeds > 0) | np.eye(len(seeds), dtype=bool)))
        self.reweigh(variances, inflations)

    def _distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        matches = left[:-1].T.astype(np.float32) @ right[:-1].astype(np.float32)
        return self.variables.size - matches.astype(np.intp)

    def kernel(self, left: np.ndarray, right: np.ndarray) -> Array:
        """Between the states of two truth tables."""
        return (self.variances[:SEED] @ self.profiles + LEVEL_VARIANCE)[self._distances(left, right)]

    def reweigh(self, variances: Array, inflations: Array) -> None:
        self.variances, self.inflations = variances, inflations
        profile, self.whiteners = self.variances[:SEED] @ self.profiles + LEVEL_VARIANCE, []
        for block, distances, partners in zip(self.blocks, self.distances, self.partners, strict=True):
            covariance, counts = profile[distances], self.runs.counts[block]
            covariance[partners] += self.variances[SEED] / counts[partners[0]]
            covariance[np.diag_indices_from(covariance)] += self.variances[NOISE] * self.inflations[block] / counts
            self.whiteners.append(inverse_root(covariance))

    def whiten(self, rows: np.ndarray, transpose: bool = False) -> Array:
        """Apply the inverse Cholesky factor, or its transpose, to each row."""
        pairs = zip(self.blocks, self.whiteners, strict=True)
        if len(rows) == 1:  # the matrix routine would spend its time repacking the factor
            return np.hstack([blas.dtrmv(root, rows[0, at], lower=1, trans=transpose) for at, root in pairs])[None]
        return np.hstack([blas.dtrmm(1.0, root, rows[:, at].T, lower=1, trans_a=transpose).T for at, root in pairs])

    def residual_weights(self, statistics: np.ndarray, slabs: Array, targets: Array) -> tuple[Array, Array]:
        """With the given sparse terms integrated out, the precision is this one's less V'V. Return its product with
        the targets, and V."""
        whitened = self.whiten(np.vstack([statistics, targets]))
        terms, values = whitened[:-1], whitened[-1]
        if len(terms):
            terms = inverse_root(terms @ terms.T + np.diag(1 / slabs)) @ terms
        solved = self.whiten(np.vstack([terms, values - (terms @ values) @ terms]), transpose=True)
        return solved[-1], solved[:-1]

    def precision_diagonal(self, taken: Array) -> Array:
        own = np.concatenate([np.einsum("ij,ij->j", root, root) for root in self.whiteners])
        return np.maximum(own - (taken**2).sum(0), 1e-9 * own)

    def without_main_effects(self, weights: Array) -> Array:
        """The residuals behind `weights`, less only the level, the main effects, seeds and outliers."""
        profile, pairs = (
            self.variances[PAIRS:SEED] @ self.profiles[PAIRS:],
            zip(self.blocks, self.distances, strict=True),
        )
        rest = np.concatenate([profile[distances] @ weights[block] for block, distances in pairs])
        return rest + self.variances[NOISE] * weights / self.runs.counts

    def seed_effects(self, weights: Array) -> Array:
        pairs = zip(self.blocks, self.partners, strict=True)
        shared = np.concatenate([np.bincount(rows, weights[block][columns]) for block, (rows, columns) in pairs])
        return self.variances[SEED] * shared * (self.runs.seeds > 0)

    def evidence_step(self, weights: Array, taken: Array) -> Array:
        """Better variances, from what `residual_weights` returned."""
        sums = np.zeros((2, len(self.variances)))
        for block, distances, partners, root in zip(
            self.blocks, self.distances, self.partners, self.whiteners, strict=True
        ):
            counts = self.runs.counts[block]
            own, precision = weights[block], lapack.dlauum(root, lower=1)[0]  # only the lower triangle
            if len(taken):
                precision = blas.dsyrk(-1.0, taken[:, block].T, 1.0, precision, lower=1, overwrite_c=1)
            sums[:, :SEED] += _sums_by_distance(distances, own, precision.T, self.variables.size) @ self.profiles.T
            later, earlier = np.maximum(*partners), np.minimum(*partners)
            sums[:, SEED] += np.array([own[later] * own[earlier], precision[later, earlier]]) @ (
                1 / counts[partners[0]]
            )
            sums[:, NOISE] += np.array([own**2, np.diag(precision)]) @ (self.inflations[block] / counts)
        sums[1, HIGHER:OWN] += 0.2 / self.variances[HIGHER:OWN]  # higher orders have to earn their place
        variances = scaled_by_evidence(self.variances, *sums)
        variances[HIGHER:OWN] = np.maximum(variances[HIGHER:OWN], FIRST_VARIANCES[HIGHER:OWN] / 10 * variances[PAIRS])
        return variances

    @cached_property
    def _known(self) -> NDArray[np.float32]:
        return self.truth[:-1].astype(np.float32)

    def prior_draw(self, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Random main effects and pairs, as a field takes them, and noisy values of theirs at the latest runs."""
        variables, known = self.variables, self._known
        couplings = np.triu(rng.normal(size=(len(known), len(known)))) * (variables.owners[:, None] != variables.owners)
        couplings = np.sqrt(2 * self.variances[PAIRS]) / self.unit * (couplings + couplings.T)
        linear = np.sqrt(self.variances[MAIN] / self.unit) * rng.normal(size=len(known))
        linear -= couplings @ (1 / variables.levels[variables.owners])
        values = linear @ known + ((couplings.astype(np.float32) @ known) * known).sum(0) / 2
        noise = self.variances[NOISE] / self.runs.counts
        return linear, couplings, values - values.mean() + np.sqrt(noise) * rng.normal(size=len(values))

    def quadratic(self, weights: Array) -> tuple[Array, Array]:
        """The mean to second order about the latest runs' marginals, by literal, as a field takes it."""
        variables, known = self.variables, self._known
        marginals = known[:, -64:].mean(1)
        likeness = 1 - (variables.size - marginals @ known) / self.unit
        mean = np.polynomial.Polynomial(np.bincount(POWERS, self.variances[:OWN]))
        slopes, bends = (weights * mean.deriv(order)(likeness) / self.unit**order for order in (1, 2))
        couplings = (known * bends.astype(np.float32)) @ known.T * (variables.owners[:, None] != variables.owners)
        return known @ slopes - couplings @ marginals, couplings.astype(float)


@njit(cache=True, nogil=True)
def _sums_by_distance(distances, weights, upper, size):  # type: ignore[no-untyped-def]
    """Of the weights' outer product, and of a symmetric matrix given by its upper triangle."""
    sums = np.zeros((2, size + 1))
    for i in range(len(weights)):
        for j in range(i, len(weights)):
            times = 2.0 - (i == j)
            sums[0, distances[i, j]] += times * weights[i] * weights[j]
            sums[1, distances[i, j]] += times * upper[i, j]
    return sums

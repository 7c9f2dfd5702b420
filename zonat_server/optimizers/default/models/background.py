"""What a sparse model leaves out: all other terms, each with a small Gaussian coefficient, and the noise.

In dual form that is one covariance, a function of how many variables two states differ in. Old runs are taken in
blocks that count as independent, which keeps the cost linear in their number.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from zonat_server.arrays import Array, Integers
from zonat_server.estimators.variance_components import inverse_root, scaled_by_evidence
from zonat_server.families.markov_field import Variables
from zonat_server.optimizers.default.noise.sample import Noise, Sample

POWERS = np.array([1, 2, 3, 6])  # of the likeness of two states: each stands for the terms up to that order
MAIN, PAIRS, HIGHER = range(len(Noise), len(Noise) + 3)
OWN = MAIN + len(POWERS)
FIRST_VARIANCES = np.array([0.06, 1e-4, 0.006, 1e-4, 0.25, 0.25, 0.06, 0.02, 0.006])
LEVEL_VARIANCE = 10.0
BLOCK = 640


def settled(variances: Array) -> bool:
    """Whether the sparse terms leave next to nothing but noise. Then small blocks lose nothing."""
    return bool(variances[MAIN:].sum() < 0.25 * variances[Noise.OWN] + 1e-5)


@dataclass(frozen=True)
class Background:
    variables: Variables
    sample: Sample
    variances: Array
    block: int  # rows in the latest

    def reweighed(self, variances: Array) -> "Background":
        other = replace(self, variances=variances)
        vars(other).update(truth=self.truth, distances=self.distances, partners=self.partners)  # which stay as they are
        return other

    @cached_property
    def truth(self) -> np.ndarray:
        return self.variables.truth(self.sample.points)

    @cached_property
    def blocks(self) -> list[slice]:
        older = max(len(self.sample) - self.block, 0)
        edges = [*np.linspace(0, older, 1 + -(-older // (min(self.block, BLOCK // 2)))).astype(int), len(self.sample)]
        return list(map(slice, edges, edges[1:]))

    @cached_property
    def unit(self) -> float:
        return float(np.sum(1 - 1 / self.variables.levels))

    @cached_property
    def profiles(self) -> Array:
        """Each variance's share in the covariance of two states, by the number of variables that they differ in."""
        distances = np.arange(self.variables.size + 1)
        return np.r_[(1 - distances / self.unit) ** POWERS[:, None], [distances == 0]]

    @cached_property
    def profile(self) -> Array:
        return self.variances[MAIN:] @ self.profiles + LEVEL_VARIANCE

    @cached_property
    def distances(self) -> list[np.ndarray]:
        return [self._distances(self.truth[:, block], self.truth[:, block]) for block in self.blocks]

    @cached_property
    def partners(self) -> list[tuple[Integers, Integers, Array]]:
        """In each block, the pairs of rows that share a seed, and the shares of the seed's two variances in them."""
        loadings, found = self.sample.loadings, []
        for block in self.blocks:
            rows, columns = np.nonzero(self.sample.same_seed(block))
            found.append((rows, columns, loadings[:, block][:, rows] * loadings[:, block][:, columns]))
        return found

    @cached_property
    def noise(self) -> Array:
        """Each row's own."""
        return self.variances[: Noise.SEED] @ self.sample.own

    @cached_property
    def whiteners(self) -> list[Array]:
        whiteners = []
        for block, distances, (rows, columns, shares) in zip(self.blocks, self.distances, self.partners, strict=True):
            covariance = self.profile[distances]
            covariance[rows, columns] += self.variances[Noise.SEED : MAIN] @ shares
            covariance[np.diag_indices_from(covariance)] += (self.noise + self.sample.allowances)[block]
            whiteners.append(inverse_root(covariance))
        return whiteners

    def _distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        matches = left[:-1].T.astype(np.float32) @ right[:-1].astype(np.float32)
        return self.variables.size - matches.astype(np.intp)

    def kernel(self, left: np.ndarray, right: np.ndarray) -> Array:
        """Between the states of two truth tables."""
        return self.profile[self._distances(left, right)]

    def whiten(self, rows: np.ndarray, transpose: bool = False) -> Array:
        """Apply the inverse Cholesky factor, or its transpose, to each row."""
        pairs = zip(self.blocks, self.whiteners, strict=True)
        if len(rows) == 1:  # the matrix routine would spend its time repacking the factor
            return np.hstack([blas.dtrmv(root, rows[0, at], lower=1, trans=transpose) for at, root in pairs])[None]
        return np.hstack([blas.dtrmm(1.0, root, rows[:, at].T, lower=1, trans_a=transpose).T for at, root in pairs])

    def residual_weights(self, statistics: np.ndarray, slabs: Array, targets: Array) -> tuple[Array, Array]:
        """With the given sparse terms integrated out, the precision is this one's less V'V. Return its product with
        each row of the targets, and V."""
        whitened = self.whiten(np.vstack([statistics, targets]))
        terms, values = whitened[: len(statistics)], whitened[len(statistics) :]
        if len(terms):
            terms = inverse_root(terms @ terms.T + np.diag(1 / slabs)) @ terms
        solved = self.whiten(np.vstack([terms, values - values @ terms.T @ terms]), transpose=True)
        return solved[len(terms) :], solved[: len(terms)]

    def precision_diagonal(self, taken: Array) -> Array:
        own = np.concatenate([np.einsum("ij,ij->j", root, root) for root in self.whiteners])
        return np.maximum(own - (taken**2).sum(0), 1e-9 * own)

    def seed_effects(self, weights: Array) -> Array:
        sizes, pairs = self.variances[Noise.SEED : MAIN], zip(self.blocks, self.partners, strict=True)
        return np.hstack([np.bincount(rows, sizes @ each * weights[at][others]) for at, (rows, others, each) in pairs])

    def evidence_step(self, weights: Array, taken: Array) -> Array:
        """Better variances, from what `residual_weights` returned."""
        sums, diagonals = self.sample.pure_error(self.variances), self.sample.own
        for block, distances, (rows, columns, shares), root in zip(
            self.blocks, self.distances, self.partners, self.whiteners, strict=True
        ):
            own, precision = weights[block], lapack.dlauum(root, lower=1)[0]  # only the lower triangle
            if len(taken):
                precision = blas.dsyrk(-1.0, taken[:, block].T, 1.0, precision, lower=1, overwrite_c=1)
            later, earlier = np.maximum(rows, columns), np.minimum(rows, columns)
            sums[:, : Noise.SEED] += np.array([own**2, np.diag(precision)]) @ diagonals[:, block].T
            sums[:, Noise.SEED : MAIN] += np.array([own[later] * own[earlier], precision[later, earlier]]) @ shares.T
            sums[:, MAIN:] += _sums_by_distance(distances, own, precision.T, self.variables.size) @ self.profiles.T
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
        return linear, couplings, values - values.mean() + np.sqrt(self.noise) * rng.normal(size=len(values))

    def quadratic(self, weights: Array) -> tuple[Array, Array]:
        """The mean to second order about the latest runs' marginals, by literal, as a field takes it."""
        variables, known = self.variables, self._known
        marginals = known[:, -64:].mean(1)
        likeness = 1 - (variables.size - marginals @ known) / self.unit
        mean = np.polynomial.Polynomial(np.bincount(POWERS, self.variances[MAIN:OWN]))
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

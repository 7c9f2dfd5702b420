"""Bayesian regression in dual form, with the size of each kind of term fitted by evidence.

The values have the covariance C = sum_k variance_k K_k, where K_k is the Gram matrix of one group of statistics, or
a diagonal of noise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

Array = NDArray[np.float64]

JITTER = 1e-11  # of each diagonal entry
SPARE_FREEDOM = 0.1  # each component keeps this many degrees of freedom, so that none dies for good
LARGEST_FACTOR = 20.0


@dataclass(frozen=True)
class Solution:
    whitener: Array  # the inverse of C's Cholesky factor
    precision: Array  # the inverse of C
    weights: Array  # precision @ values

    @property
    def held_out(self) -> Array:
        """Each value less its prediction from all the others."""
        return self.weights / np.diag(self.precision)


def root(covariance: Array) -> Array:
    """The lower Cholesky factor. Where rounding has spoilt definiteness, the diagonal is raised."""
    for jitter in JITTER * 100.0 ** np.arange(9):
        raised = covariance.copy().T
        raised[np.diag_indices_from(raised)] *= 1 + jitter
        factor, failed = lapack.dpotrf(raised, lower=1, clean=1, overwrite_a=1)
        if not failed:
            return factor
    return np.diag(np.sqrt(np.abs(np.diag(covariance)) + 1e-100))


def inverse_root(covariance: Array) -> Array:
    return lapack.dtrtri(root(covariance), lower=1, overwrite_c=1)[0]


def solve(covariance: Array, values: Array) -> Solution:
    whitener = inverse_root(covariance)
    return Solution(whitener, whitener.T @ whitener, whitener.T @ (whitener @ values))


def covariance_of(variances: Array, grams: Array, diagonals: Array) -> Array:
    """`variances` holds those of the Gram matrices, then those of the diagonals."""
    covariance: Any = np.tensordot(variances[: len(grams)], grams, 1)
    covariance[np.diag_indices_from(covariance)] += variances[len(grams) :] @ diagonals
    return covariance


def evidence_step(variances: Array, grams: Array, diagonals: Array, solution: Solution) -> Array:
    weights, precision = solution.weights, solution.precision
    explained = np.r_[(grams @ weights) @ weights, diagonals @ weights**2]
    expected = np.r_[grams.reshape(len(grams), -1) @ precision.ravel(), diagonals @ np.diag(precision)]
    return scaled_by_evidence(variances, explained, expected)


def scaled_by_evidence(variances: Array, explained: Array, expected: Array) -> Array:
    """MacKay's fixed point: scale each variance by what its component explains, a'K a with a = C^-1 f, over what it
    should by chance, tr(C^-1 K)."""
    present = variances * expected > 1e-12
    factor = (variances * explained + SPARE_FREEDOM) / np.where(present, variances * expected, 1)
    factor = np.where(present, factor, np.where(expected > 0, LARGEST_FACTOR, 1))
    return variances * np.clip(factor, 1 / LARGEST_FACTOR, LARGEST_FACTOR)

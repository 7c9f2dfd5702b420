"""Bayesian regression in dual form, with the size of each kind of term fitted by evidence.

The values have the covariance C = sum_k variance_k K_k, where K_k is the Gram matrix of one group of statistics, or
a diagonal of noise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from zonat_server.arrays import Array

JITTER = 1e-11  # of each diagonal entry
SPARE_FREEDOM = 0.1  # each component keeps this many degrees of freedom, so that none dies for good
LARGEST_FACTOR = 20.0


@dataclass(frozen=True)
class Solution:
    whitener: Array  # the inverse of C's Cholesky factor
    precision: Array  # the inverse of C
    weights: Array  # precision @ values, with a column for each output; the evidence is that of the first


def root(covariance: Array, least: float = JITTER) -> Array:
    """The Cholesky factor, from the lower triangle. Where rounding has spoilt definiteness, the diagonal is raised."""
    for jitter in least * 100.0 ** np.arange(9):
        raised = np.array(covariance, order="F")
        raised[np.diag_indices_from(raised)] *= 1 + jitter
        factor, failed = lapack.dpotrf(raised, lower=1, clean=1, overwrite_a=1)
        if not failed:
            return factor
    return np.diag(np.sqrt(np.abs(np.diag(covariance)) + 1e-100))


def inverse_root(covariance: Array, least: float = JITTER) -> Array:
    return lapack.dtrtri(root(covariance, least), lower=1, overwrite_c=1)[0]


def solve(covariance: Array, values: Array) -> Solution:
    whitener = inverse_root(covariance)
    return Solution(whitener, whitener.T @ whitener, whitener.T @ (whitener @ values))


def covariance_of(variances: Array, grams: Array, diagonals: Array) -> Array:
    """`variances` holds those of the diagonals, then those of the Gram matrices."""
    covariance: Any = np.tensordot(variances[len(diagonals) :], grams, 1)
    covariance[np.diag_indices_from(covariance)] += variances[: len(diagonals)] @ diagonals
    return covariance


def evidence_step(
    variances: Array, grams: Array, diagonals: Array, solution: Solution, more: Array | float = 0
) -> Array:
    """`more` is what independent data add to the two sums of `scaled_by_evidence`."""
    weights, precision = solution.weights[:, 0], solution.precision
    explained = np.r_[diagonals @ weights**2, (grams @ weights) @ weights]
    expected = np.r_[diagonals @ np.diag(precision), grams.reshape(len(grams), -1) @ precision.ravel()]
    return scaled_by_evidence(variances, *(np.array([explained, expected]) + more))


def scaled_by_evidence(variances: Array, explained: Array, expected: Array) -> Array:
    """MacKay's fixed point: scale each variance by what its component explains, a'K a with a = C^-1 f, over what it
    should by chance, tr(C^-1 K)."""
    present = variances * expected > 1e-12
    factor = (variances * explained + SPARE_FREEDOM) / np.where(present, variances * expected, 1)
    factor = np.where(present, factor, np.where(expected > 0, LARGEST_FACTOR, 1))
    return variances * np.clip(factor, 1 / LARGEST_FACTOR, LARGEST_FACTOR)

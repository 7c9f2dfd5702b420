"""Regression under a spike-and-slab prior: Gibbs sampling of which statistics are in, coefficients integrated out.

The normal equations are kept swept (Goodnight's operator) on the statistics that are in. Then the evidence for
adding, dropping or exchanging one is read off in constant time, and only an accepted move costs a rank-one update.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zonat_server.estimators.variance_components import inverse_root

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Selection:
    included: Mask  # after the last sweep
    means: Array  # (sweeps, statistics): the posterior mean given each sweep's selection
    covariance: Array  # of the included coefficients, given the last selection


def select(
    gram: Array, moments: Array, centres: Array, slabs: Array, log_odds: Array, included: Mask, sweeps: int, seed: int
) -> Selection:
    """Go on from `included`. `gram` is T'T and `moments` T'f, for statistics T and values f whose noise is white with
    variance 1. Each statistic is in with the prior `log_odds`; its coefficient then has the prior mean in `centres`
    and the variance in `slabs`."""
    size, inside = len(moments), np.flatnonzero(included)
    ridges = np.maximum(1 / slabs, 1e-9 * np.diag(gram))
    moments, log_odds = moments + ridges * centres, log_odds - ridges * centres**2 / 2
    table = np.zeros((size + 1, size + 1))
    table[:size, :size], table[size, :size], table[:size, size] = gram, moments, moments
    table[np.diag_indices(size)] += ridges
    if len(inside):
        whitener = inverse_root(table[np.ix_(inside, inside)])
        half = whitener @ table[inside]
        solved = whitener.T @ half
        solved[:, inside] = -whitener.T @ whitener
        table -= half.T @ half
        table[inside], table[:, inside] = solved, solved.T
    included, means = included.copy(), np.zeros((sweeps, size))
    _gibbs(table, included, ridges, log_odds + np.log(ridges) / 2, means, seed)
    return Selection(included, means, -table[:size, :size][np.ix_(included, included)])


@njit(cache=True, nogil=True, fastmath={"contract"})
def _toggle(table, included, k):  # type: ignore[no-untyped-def]
    pivot, column = table[k, k], table[k].copy()
    for i in range(len(table)):
        factor, row = column[i] / pivot, table[i]
        for j in range(len(table)):
            row[j] -= factor * column[j]
    for i in range(len(table)):
        table[i, k] = table[k, i] = column[i] / abs(pivot)
    table[k, k] = -1 / pivot
    included[k] = not included[k]


@njit(cache=True, nogil=True)
def _gibbs(table, included, ridges, priors, means, seed):  # type: ignore[no-untyped-def]
    np.random.seed(seed)
    size, odds = len(included), np.empty(len(included))
    for sweep in range(len(means)):
        for k in range(size):
            # `left` is the part of statistic k that the others leave, and `fit` its product with their residual.
            left = max(-1 / min(table[k, k], -1e-300) if included[k] else table[k, k], ridges[k])
            fit = table[size, k] * (left if included[k] else 1.0)
            chance = np.random.random()
            threshold = np.log(chance / (1 - chance) + 1e-300)
            if (priors[k] + (fit**2 / left - np.log(left)) / 2 > threshold) != included[k]:
                _toggle(table, included, k)

        # Let a random outsider in and send one member out: this passes between statistics that are nearly collinear.
        for _ in range(size // 2):
            k = np.random.randint(size)
            if included[k]:
                continue
            own, best = max(table[k, k], ridges[k]), -np.inf
            for j in range(size):
                odds[j] = -np.inf
                if j == k:
                    odds[j] = -priors[k] - (table[size, k] ** 2 / own - np.log(own)) / 2
                elif included[j]:
                    variance = max(table[k, j] ** 2 / own - table[j, j], 1e-300)
                    mean = table[size, j] - table[k, j] * table[size, k] / own
                    odds[j] = -priors[j] - mean**2 / variance / 2
                    odds[j] -= np.log(variance) / 2 if odds[j] > best - 40 else 0.0
                best = max(best, odds[j])
            total = 0.0
            for j in range(size):
                total += np.exp(odds[j] - best) if odds[j] > best - 20 else 0.0
                odds[j] = total
            chance, j = total * np.random.random(), 0
            while odds[j] <= chance and j < size - 1:
                j += 1
            if j != k and included[j]:
                _toggle(table, included, k)
                _toggle(table, included, j)
        for k in range(size):
            means[sweep, k] = table[size, k] if included[k] else 0.0

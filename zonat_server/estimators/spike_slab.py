"""Regression under a spike-and-slab prior: Gibbs sampling of which statistics are in, coefficients integrated out.

The normal equations are kept swept (Goodnight's operator) on the statistics that are in. Then the evidence for
adding, dropping or exchanging one is read off in constant time, and only an accepted move costs a rank-one update,
of the lower triangle alone.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from zonat_server.arrays import Array, Mask
from zonat_server.estimators.variance_components import inverse_root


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
    lower = np.tril(table[:size, :size][np.ix_(included, included)])
    return Selection(included, means, -lower - np.tril(lower, -1).T)


@njit(cache=True, nogil=True, fastmath={"contract"})
def _toggle(table, included, k):  # type: ignore[no-untyped-def]
    pivot, column = table[k, k], np.concatenate((table[k, :k], table[k:, k]))
    for i in range(len(table)):
        factor, row = column[i] / pivot, table[i]
        for j in range(i + 1):
            row[j] -= factor * column[j]
    for i in range(len(table)):
        table[max(i, k), min(i, k)] = column[i] / abs(pivot)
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
        members = np.flatnonzero(included)
        for _ in range(size // 2):
            k = np.random.randint(size)
            if included[k]:
                continue
            own = max(table[k, k], ridges[k])
            best = odds[len(members)] = -priors[k] - (table[size, k] ** 2 / own - np.log(own)) / 2  # that k stays out
            for at, j in enumerate(members):
                shared = table[max(j, k), min(j, k)]
                variance = max(shared**2 / own - table[j, j], 1e-300)
                mean = table[size, j] - shared * table[size, k] / own
                odds[at] = -priors[j] - mean**2 / variance / 2
                odds[at] -= np.log(variance) / 2 if odds[at] > best - 40 else 0.0
                best = max(best, odds[at])
            total = 0.0
            for at in range(len(members) + 1):
                total += np.exp(odds[at] - best) if odds[at] > best - 20 else 0.0
                odds[at] = total
            leaving = np.searchsorted(odds[: len(members)], total * np.random.random(), "right")
            if leaving < len(members):
                _toggle(table, included, k)
                _toggle(table, included, members[leaving])
                members[leaving] = k
        for k in range(size):
            means[sweep, k] = table[size, k] if included[k] else 0.0

"""Bayesian regression of values as they are, with noise that grows above the best of them and that seeds may share.

Columns come in groups that share a variance, and groups in classes. A group's variance leans on its class's, so a term
that the runs cannot see is taken to be as large as its like, not to be absent.
"""

from dataclasses import dataclass

import numpy as np

from zonat_server.arrays import Array, Integers, seed_keys
from zonat_server.estimators.variance_components import inverse_root

PASSES = 12
LEANING = 0.5  # degrees of freedom that a class lends to each of its groups
SPARE = 0.7  # and that it keeps however little the runs show of it
LEAST_NOISE, LEAST_GROWTH = 0.002**2, 0.005**2  # so that runs which crowd at the answer do not rule the whole view
LARGEST = 3.0  # variance of a class, over that of the first two
LEVEL_VARIANCE = 1e4


@dataclass(frozen=True)
class Regression:
    coefficients: Array  # the level's comes first
    root: Array  # root.T @ root is their covariance
    duals: Array  # each run's residual over its variance


def regress(design: Array, groups: Integers, classes: Integers, values: Array, seeds: Integers) -> Regression:
    """`values` rise from 0, to about 1 a step away. `groups` has each column's, and `classes` each group's."""
    classes = np.unique(classes, return_inverse=True)[1]
    design = np.c_[np.ones(len(design)), design]
    pooled = np.where(np.arange(classes.max() + 1) < 2, 1.0, 0.03)
    variances, noise, shared = pooled[classes], np.array([0.03, 0.03]), 0.0
    keys = seed_keys(seeds)
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    order, starts, mates = np.argsort(places, kind="stable"), np.cumsum(counts) - counts, counts[places]
    table = np.c_[design, values]
    rises = np.maximum(values, np.median(values))

    for _ in range(PASSES):
        patterns = np.array([np.ones(len(values)), rises**2])
        errors = noise @ patterns
        rows = table / np.sqrt(errors)[:, None]
        if shared:  # whiten the runs of each seed
            kept = np.sqrt((1 - shared) / (1 + (mates - 1) * shared))
            rows -= ((1 - kept) / mates)[:, None] * np.add.reduceat(rows[order], starts)[places]
            rows /= np.sqrt(1 - shared)
        scales = np.sqrt(np.r_[LEVEL_VARIANCE, variances[groups]])
        scaled = rows[:, :-1] * scales
        whitener = inverse_root(scaled.T @ scaled + np.eye(len(scales)), 1e-14)
        root = whitener * scales
        coefficients = root.T @ (whitener @ (rows[:, -1] @ scaled))

        # MacKay's fixed point
        seen = (1 - (whitener**2).sum(0)).clip(0)
        squares, freedom = np.bincount(groups, coefficients[1:] ** 2), np.bincount(groups, seen[1:])
        advised = (np.bincount(classes, squares) + SPARE * pooled) / (np.bincount(classes, freedom) + 1e-9)
        pooled = np.clip(advised, pooled / 10, pooled * 10)
        pooled = pooled.clip(1e-12, 1e8)
        pooled[2:] = np.minimum(pooled[2:], LARGEST * pooled[:2].max())
        variances = (squares + LEANING * pooled[classes]) / (freedom + LEANING)

        fitted = design @ coefficients
        residuals, unfitted = values - fitted, max(1 - seen.sum() / len(values), 0.02)
        scores = residuals / np.sqrt(errors)
        whitened = rows[:, -1] - rows[:, :-1] @ coefficients
        shares = noise[:, None] * patterns / errors
        squared = scores**2 * (whitened @ whitened) / (scores @ scores + 1e-300)
        noise = np.maximum(
            noise * (shares @ squared + 0.5) / (unfitted * shares.sum(1) + 1e-9), [LEAST_NOISE, LEAST_GROWTH]
        )
        noise = np.minimum(noise, [1e4, 1])
        products = np.sum(np.bincount(places, scores) ** 2) - scores @ scores
        shared = float(np.clip(products / ((mates - 1) @ scores**2 + 6 * np.mean(scores**2) + 1e-300), 0, 0.95))
        rises = (fitted - np.quantile(fitted, 0.1)).clip(0)
    return Regression(coefficients, root, residuals / errors)

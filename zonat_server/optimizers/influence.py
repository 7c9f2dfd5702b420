"""Any measure as a mean: a run's score is the estimate plus that run's influence on it."""

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.terms import Measure, Part, Terms


def scores(terms: Terms, numbers: Array, scenarios: Integers) -> Array:
    """For runs of one point: a column for each term. Its mean is the estimate, and its scatter gives the error."""
    table = np.zeros((len(numbers), terms.count))
    _, places, counts = np.unique(scenarios, return_inverse=True, return_counts=True)
    weights = 1 / (len(counts) * counts[places])
    for part, values in zip(terms.parts, numbers.T, strict=True):
        values = _influences(part, values, weights)
        means = np.bincount(places, values) / counts
        shares = np.arange(len(means)) == means.argmax() if part.measure == Measure.WORST else 1 / len(counts)
        stretches = shares * len(values) / np.sqrt(counts * (counts - 1).clip(1)) * (1 - 1 / len(values)) ** 0.5
        table[:, part.term] += (shares * means).sum() + stretches[places] * (values - means[places])
    return table


def _influences(part: Part, values: Array, weights: Array) -> Array:
    if part.tail == 1:
        return values
    levels = part.level + np.array([0, -0.5, 0.5]) * part.tail
    threshold, low, high = np.quantile(values, levels, weights=weights, method="inverted_cdf")
    if part.measure == Measure.CVAR:
        return threshold + (values - threshold).clip(0) / part.tail
    above = values > threshold
    return threshold + (above - weights @ above) * (high - low) / part.tail

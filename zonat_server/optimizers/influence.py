"""Any measure as a mean, equation (21): a run's score is the measure plus that run's influence on it."""

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.optimizers.base import Excesses
from zonat_server.optimizers.terms import Measure, Part, Terms
from zonat_server.optimizers.units import LARGEST

SCALE = 2.0**-32  # so that sums of penalties as large as any float are finite
DOUBT = 1.3  # standard errors of a threshold's level


def above(values: Array, thresholds: Array, tail: float) -> Array:
    """Rockafellar and Uryasev: the mean of these is the CVaR if the thresholds are the quantile, and never less."""
    return thresholds + (values - thresholds).clip(0) / tail


def scores(terms: Terms, numbers: Array, scenarios: Integers, model: Excesses | None = None) -> Array:
    """For runs of one point, a column for each term: its mean is the estimate, and its scatter gives the error.

    `model` has a row for each channel and a column for each scenario. It stands in for scenarios that have not run,
    and helps to tell which is the worst.
    """
    count, counts = len(numbers), np.bincount(scenarios, minlength=terms.scenarios)
    table, seen = np.zeros((count, terms.count)), counts > 0
    weights = 1 / (seen.sum() * counts[scenarios])
    for at, part in enumerate(terms.parts):
        values = _of_runs(part, SCALE * numbers[:, at], weights)
        means = np.bincount(scenarios, values / counts[scenarios], terms.scenarios)
        expected, trust = (SCALE * model.means[at], _trust(model, at, counts)) if model else (0 * means, ~seen)
        if model and part.tail < 1:
            expected = expected + SCALE * model.means[len(terms.parts) + terms.risks.index(at)]
        expected = expected + (means - expected)[seen].mean()
        means, shares = np.where(seen, means, expected), seen / seen.sum()
        estimate = means.mean()
        if part.measure == Measure.WORST:
            worst = (means + trust * (expected - means)).argmax()
            estimate, shares = means[worst], np.eye(len(means))[worst] if seen[worst] else shares
        # A scenario's only run departs from what the model expected, for want of a mean of its own.
        departures = values - np.where(counts > 1, means, expected)[scenarios]
        departures *= (shares * np.sqrt(count * (count - 1) / (counts * (counts - 1)).clip(1)))[scenarios]
        table[:, part.term] += estimate + departures - departures.mean()
    return np.clip(table, -SCALE * LARGEST, SCALE * LARGEST) / SCALE


def _trust(model: Excesses, channel: int, counts: Integers) -> Array:
    """The model's weight beside each scenario's own runs."""
    return 1 / (1 + counts * np.minimum(model.standard_errors[channel] / (model.noises[channel] + 1e-300), 1e50) ** 2)


def _of_runs(part: Part, values: Array, weights: Array) -> Array:
    if part.tail == 1:
        return values
    order = np.argsort(values, kind="stable")
    ordered, tail = values[order], max(part.tail, min(0.5 / len(values), 0.5))

    def place(level: float) -> int:
        return min(int(np.searchsorted(np.cumsum(weights[order]), level)), len(values) - 1)

    if part.measure == Measure.QUANTILE:
        # Siddiqui's difference stands for the density, and spans a few runs at least.
        reach = max(tail / 2, 1.5 / len(values))
        low, high = max(part.level - reach, 0), min(part.level + reach, 1)
        threshold = np.interp(part.level, np.cumsum(weights[order]) - weights[order] / 2, ordered)
        beyond = values >= ordered[place(part.level)] if part.level >= 0.5 else values > ordered[place(part.level)]
        return threshold + (beyond - weights @ beyond) * (ordered[place(high)] - ordered[place(low)]) / (high - low)
    # A threshold from the runs themselves makes the estimate too low, and one that leaves each run out too high.
    first, thresholds = place(1 - tail), np.empty(len(values))
    thresholds[order] = np.where(np.arange(len(values)) < first, 1, 0.5) * (ordered[first] - ordered[max(first - 1, 0)])
    estimate = weights @ above(values, ordered[max(first - 1, 0)] + thresholds, tail)
    # The true threshold may be lower, and the few runs above this one would then hide their scatter.
    scatter = above(values, ordered[place(1 - tail - DOUBT * np.sqrt(tail / len(values)))], tail)
    return estimate + scatter - weights @ scatter

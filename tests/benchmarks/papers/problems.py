"""Zhu's two problems. Losses take one point or a batch of them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io import arff

PHISHING_LEAST_LOSS = 0.12046


@dataclass(frozen=True)
class Problem:
    loss: Callable  # without noise, for scoring
    sample: Callable  # (points, rng) -> noisy values
    start: np.ndarray
    step: float  # what the default method is told
    bound: float  # its box is [-bound, bound] on every axis


def skew_quartic(replicate, size=20):
    """The start is within 5 of the optimum on every axis, as in the paper, but the optimum is moved off the origin."""
    mixing = np.triu(np.ones((size, size))) / size
    offset, optimum = np.random.default_rng(replicate).uniform(-5, 5, (2, size))

    def loss(x):
        z = (x - optimum) @ mixing.T
        return (z * z * (1 + 0.1 * z + 0.01 * z * z)).sum(axis=-1)

    def sample(x, rng):
        return loss(x) + np.sqrt(0.1) * rng.standard_normal(x.shape[:-1])

    return Problem(lambda x: loss(x) / loss(optimum + offset), sample, optimum + offset, 2.0, 15.0)


def phishing(path: Path):
    """The correntropy loss with kappa = 10, on minibatches of 10 one-hot rows of unit norm."""
    table = np.array(arff.loadarff(path)[0].tolist()).astype(int)
    rows = np.hstack([column[:, None] == np.unique(column) for column in table[:, :-1].T]) / np.sqrt(30)
    labels = table[:, -1]

    def correntropy(errors):
        return 50 * (1 - np.exp(-(errors**2) / 100)).mean(axis=-1)

    def sample(x, rng):
        chosen = rng.integers(len(rows), size=(*x.shape[:-1], 10))
        return correntropy(labels[chosen] - (rows[chosen] @ x[..., None])[..., 0])

    return Problem(lambda x: correntropy(labels - rows @ x), sample, np.ones(rows.shape[1]), 1.0, 100.0)

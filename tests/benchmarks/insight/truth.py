"""The true effects of a problem, by sampling its mean."""

import itertools

import numpy as np
from problems import HALF, LEVELS, STEP
from scipy import special
from scipy.stats import qmc

NODES, BASES = 48, 128


def _settings(problem, centre, i, quantiles):
    if problem.kinds[i] == "choice":
        return np.floor(quantiles * LEVELS)
    settings = np.clip(centre[i] + STEP * special.ndtri(quantiles), -HALF, HALF)
    return settings.round() if problem.kinds[i] == "int" else settings


def true_effect(problem, centre, term):
    """The standard deviation of that term of the analysis of variance."""
    count = {1: 10 * NODES, 2: NODES}.get(len(term), NODES // 4)
    grids = [_settings(problem, centre, i, (np.arange(count) + 0.5) / count) for i in term]
    draws = qmc.Sobol(len(centre), seed=0).random(BASES if len(term) == 1 else BASES // 4)
    bases = np.array([_settings(problem, centre, i, draws[:, i]) for i in range(len(centre))]).T
    rows = np.repeat(bases[:, None], count ** len(term), 1)
    rows[..., term] = list(itertools.product(*grids))
    table = problem.mean(rows.reshape(-1, len(centre))).reshape(len(bases), *map(len, grids)).mean(0)
    for axis in range(len(term)):
        table = table - table.mean(axis, keepdims=True)
    return float(np.sqrt(np.mean(table**2)))

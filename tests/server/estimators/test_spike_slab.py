import itertools

import numpy as np
import pytest
from scipy import special, stats

from zonat_server.estimators.spike_slab import select


def test_the_chain_has_the_exact_posterior_over_collinear_statistics():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(12, 5))
    design[:, 1] = design[:, 0] + 0.2 * design[:, 1]
    values = 1.5 * design[:, 0] + 0.4 * design[:, 3] + rng.normal(size=12)
    centres, slabs, log_odds = np.array([0, 1, 0, 0.5, -1]), np.array([2, 1, 1, 0.3, 1]), np.array([-2, -1, 0, 0.5, -1])

    subsets, scores, means = np.array(list(itertools.product([False, True], repeat=5))), [], []
    for inside in subsets:
        covariance = np.eye(12) + (design * slabs * inside) @ design.T
        residuals = values - design @ (centres * inside)
        scores.append(stats.multivariate_normal(cov=covariance).logpdf(residuals) + log_odds @ inside)
        means.append(inside * (centres + slabs * (design.T @ np.linalg.solve(covariance, residuals))))
    chances = special.softmax(scores)

    chain = select(design.T @ design, design.T @ values, centres, slabs, log_odds, subsets[5], 30_000, 1)
    assert (chain.means != 0).mean(0) == pytest.approx(chances @ subsets, abs=0.015)
    assert chain.means.mean(0) == pytest.approx(chances @ means, abs=0.03)
    last = design[:, chain.included]
    assert chain.covariance == pytest.approx(np.linalg.inv(last.T @ last + np.diag(1 / slabs[chain.included])))

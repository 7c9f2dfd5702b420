"""The paper's estimators on Markov random fields."""

import itertools

import numpy as np
import pytest

from tests.server.optimizers.default.spaces import SWITCH, choice, domain_of, search
from zonat_server.estimators.regression import ESTIMATORS
from zonat_server.optimizers.base import Results
from zonat_server.optimizers.natural_gradient.field import Descent, build


def test_theorem_1_least_squares_converges_to_the_natural_gradient():
    """Against the Fisher matrix and the gradient of E f, both by enumeration, for an f outside the family."""
    rng = np.random.default_rng(0)
    options = {"estimator": "least-squares", "update": "plain", "rate": 0.5}
    optimizer = build(options, domain_of(*[SWITCH] * 4), 100)
    states = np.array(list(itertools.product([0, 1], repeat=4)))
    values, statistics, theta = rng.normal(size=16), optimizer.design(states), rng.normal(0, 0.25, 10)

    def chances(theta):
        return np.exp(statistics @ theta) / np.exp(statistics @ theta).sum()

    gradient = np.array([(chances(theta + h) - chances(theta - h)) @ values / 2e-6 for h in 1e-6 * np.eye(10)])
    natural = np.linalg.solve(np.cov(statistics.T, aweights=chances(theta), bias=True), gradient)
    assert np.linalg.norm(natural - gradient) > 0.3 * np.linalg.norm(natural)

    sample = optimizer.field(theta).sample(optimizer.variables.uniform(40_000, rng), 12, rng)
    design, sampled = optimizer.design(sample), values[sample @ [8, 4, 2, 1]]
    errors = [np.linalg.norm(ESTIMATORS["least-squares"](design[:n], sampled[:n], None) - natural) for n in (400, None)]
    assert errors[1] < min(0.03 * np.linalg.norm(natural), errors[0] / 3)

    ones = np.ones(400, np.int64)
    results = Results(2.0 * sample[:400] - 1, sampled[:400], ones, ones, ("sample",) * 400, (np.empty(0),) * 400)
    stepped = optimizer.update(Descent(theta, states[:0], values[:0], states[0]), results, rng).theta
    assert stepped == pytest.approx(theta - 0.5 * ESTIMATORS["least-squares"](design[:400], sampled[:400], None))


@pytest.mark.parametrize("update", ["adaptive", "plain"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator_solves_a_small_field(estimator, update):
    rng = np.random.default_rng(1)

    def energy(x):
        return x[0] + 2 * x[0] * x[1] - 1.5 * x[1] * x[2] + x[3] + 3 * (x[4] != 1)

    options = {"estimator": estimator, "update": update, "batch": 50}
    best, _ = search(domain_of(*[SWITCH] * 4, choice(3)), lambda x, _: energy(x) + 0.2 * rng.normal(), 300, 0, options)
    assert energy(best) == -5.5


@pytest.mark.parametrize(("family", "solved"), [("pairwise", False), ("third-order", True)])
def test_the_lasso_selects_third_order_terms_if_the_family_has_them(family, solved):
    def parities(s, _=0):
        return s.reshape(4, 3).prod(1) @ [1, 1.2, 1.4, 1.6]

    _, tried = search(
        domain_of(*[SWITCH] * 12), parities, 160, 0, {"estimator": "lasso", "family": family, "batch": 80}
    )
    assert (np.mean([parities(s) for s in tried[80:]]) < -3) == solved


def test_ranks_ignore_a_monotone_change_of_the_objective():
    options, domain = {"estimator": "ridge", "utility": "rank", "update": "plain"}, domain_of(*[SWITCH] * 6)
    tried = [search(domain, lambda s, _, g=g: g(s @ np.arange(6)), 40, 0, options)[1] for g in (float, np.exp)]
    assert np.array_equal(*tried)

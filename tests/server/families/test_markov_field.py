"""The Gibbs sampler against exact enumeration."""

import itertools

import numpy as np
import pytest

from zonat_server.families.markov_field import Field, Terms, Variables


def test_samples_have_the_exact_marginals_and_joint_distribution():
    rng, variables = np.random.default_rng(0), Variables(np.array([2, 3, 2, 2]))
    terms = Terms.of(np.array([[1, 6, 8], [1, 8, -1]]), True) + Terms.of(np.array([[0, 3, 6], [4, 7, -1]]), False)
    upper = np.triu(rng.normal(0, 0.4, (9, 9))) * (variables.owners[:, None] != variables.owners)
    linear = rng.normal(0, 0.4, 9)
    field = Field(variables, terms, np.array([1.0, -0.8, -1.5, 1.2]), linear, upper + upper.T)

    def energy(a, b, c, d):
        true = [a, 2 + b, 5 + c, 7 + d]
        sparse = (a ^ c ^ d) - 0.8 * (a ^ d) - 1.5 * ((a, b, c) == (0, 1, 1)) + 1.2 * ((b, d) == (2, 0))
        return sparse + linear[true].sum() + upper[np.ix_(true, true)].sum()

    states = np.array(list(itertools.product(*map(range, variables.levels))))
    exact = np.exp([-energy(*state) for state in states.tolist()])
    exact /= exact.sum()
    sample = field.sample(np.zeros((30_000, 4), int), 10, rng)
    assert variables.truth(sample).mean(1) == pytest.approx(variables.truth(states) @ exact, abs=0.01)
    counts = np.bincount(np.ravel_multi_index(sample.T, variables.levels), minlength=24)
    assert np.sum((counts - 30_000 * exact) ** 2 / (30_000 * exact)) < 50  # chi-squared with 23 degrees of freedom


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@pytest.mark.parametrize(("entropy", "share"), [(1, 0.5), (0.5, 0.11), (0, 0)])
def test_annealing_ends_at_the_entropy_asked_for(entropy, share, scale):
    rng, variables = np.random.default_rng(1), Variables(np.full(20, 2))
    field = Field.sparse(variables, Terms.of(np.arange(1, 40, 2)[:, None], False), np.full(20, scale))
    assert field.sample(variables.uniform(200, rng), 20, rng, entropy).mean() == pytest.approx(share, abs=0.025)

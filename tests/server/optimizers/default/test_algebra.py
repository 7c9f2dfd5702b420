"""The models' algebra against slow references."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.server.optimizers.default.spaces import SWITCH, choice, domain_of, integer, real
from zonat_server.families.markov_field import Field, Terms, Variables
from zonat_server.optimizers.default.embedding import Embedding
from zonat_server.optimizers.default.models import kernel
from zonat_server.optimizers.default.models.background import FIRST_VARIANCES, Background
from zonat_server.optimizers.default.noise.sample import AT_CENTRE, Noise, Sample
from zonat_server.optimizers.default.observations import Observations
from zonat_server.optimizers.default.proposals.family import Draws
from zonat_server.optimizers.field_effects import field_effects
from zonat_server.optimizers.projection import nearest_within
from zonat_server.optimizers.random_search import scatter

EMBEDDING = Embedding(domain_of(real(0, 1), choice(3), integer(0, 9), SWITCH))


def sample_of(points, targets, seeds):
    return Sample.of(
        points, targets[:, None], seeds, Observations.of(points, targets, seeds).sites, np.arange(len(seeds))
    )


def process(fits, earlier=None):
    points = scatter(EMBEDDING.domain, 40, np.random.default_rng(0))
    targets = np.sin(points[:, 0] + points[:, 1]) + points[:, 2] ** 2 + 0.1 * np.random.default_rng(1).normal(size=40)
    sample = sample_of(EMBEDDING.embed(points), targets, np.zeros(40, int))
    sample = replace(sample, rises=np.full(40, 1e-9))
    for _ in range(fits):
        earlier, checks = kernel.fit(sample, earlier, kernel.Kernel.around(sample.points[0], EMBEDDING.hot, 4), 100)
    return earlier, checks


def test_the_process_is_conditioned_on_its_own_kernel_and_its_checks_are_exact():
    model, checks = process(1)
    prior, targets = model.kernel.between(model.variances, model.known, model.known), checks.sample.targets[:, 0]
    slopes = model.variances[kernel.SEED_SLOPE] * (model.known.whitened**2).sum(1)
    covariance = prior + np.diag(model.variances[AT_CENTRE].sum() + slopes)
    assert model.mean(model.points) == pytest.approx(prior @ np.linalg.solve(covariance, targets), abs=1e-5)
    from_the_others = covariance[0, 1:] @ np.linalg.solve(covariance[1:, 1:], targets[1:])
    assert checks.residuals[0] == pytest.approx(targets[0] - from_the_others, abs=1e-5)


def test_derivatives_match_differences_of_the_mean():
    model = process(1)[0]
    model.variances[[kernel.ROUGH, kernel.OWN, kernel.RIPPLES]] = 0
    here, steps = model.kernel.centre + 0.3, 0.02 * np.eye(EMBEDDING.size)
    gradient, hessian = model.derivatives(here)

    def slopes(at):
        return (model.mean(at + steps) - model.mean(at - steps)) / 0.04

    assert gradient == pytest.approx(slopes(here), abs=0.005)
    assert hessian == pytest.approx(np.array([slopes(here + h) - slopes(here - h) for h in steps]) / 0.04, abs=0.01)


def test_the_metric_learns_which_coordinate_does_not_matter():
    weights = np.diag(process(20)[0].kernel.log_metric)
    assert weights[EMBEDDING.owners == 3] < weights[EMBEDDING.owners == 0] - 2


def test_background_steps_raise_the_evidence_with_sparse_terms_integrated_out():
    rng, variables = np.random.default_rng(1), Variables(np.array([2, 2, 3, 2, 4, 2]))
    states, seeds = variables.uniform(60, rng), np.arange(60) // 3 + 1
    targets = 1.0 * (states[:, 0] == states[:, 1]) + states[:, 2] + rng.normal(size=21)[seeds] + rng.normal(0, 0.2, 60)
    background = Background(variables, sample_of(states, targets, seeds), FIRST_VARIANCES, 60)
    statistics, evidences = Terms.of(np.array([[1, 3]]), True).statistics(background.truth), []
    for _ in range(8):
        variances = background.variances
        covariance = background.kernel(background.truth, background.truth) + 0.7 * statistics.T @ statistics
        covariance += variances[Noise.SEED] * (seeds[:, None] == seeds) + variances[Noise.OWN] * np.eye(60)
        (weights,), taken = background.residual_weights(statistics, np.array([0.7]), targets[None])
        assert weights == pytest.approx(np.linalg.solve(covariance, targets), abs=1e-5)
        assert background.precision_diagonal(taken) == pytest.approx(np.diag(np.linalg.inv(covariance)))
        evidences.append(stats.multivariate_normal(cov=covariance).logpdf(targets))
        background = background.reweighed(background.evidence_step(weights, taken))
    assert evidences[-1] > evidences[0] + 30
    assert background.variances[[Noise.SEED, Noise.OWN]] == pytest.approx([1, 0.04], rel=0.6)


def test_a_step_lets_go_of_a_bound_that_it_need_not_hold():
    compliance = np.array([[1, 0.9], [0.9, 1]])
    point, reactions = nearest_within(np.array([2.0, 0.5]), compliance, np.eye(2), np.full(2, -np.inf), np.zeros(2))
    assert point == pytest.approx([0, -1.3], abs=1e-9)
    assert reactions == pytest.approx([-2, 0])


def test_a_fields_effects_are_its_analysis_of_variance():
    rng, variables = np.random.default_rng(2), Variables(np.array([2, 3, 2, 2]))
    terms = Terms.of(np.array([[1, 6, 8], [1, 8, -1]]), True) + Terms.of(
        np.array([[0, 3, 6], [1, 4, 5], [2, 7, -1]]), False
    )
    couplings = rng.normal(size=(9, 9)) * (variables.owners[:, None] != variables.owners)
    field = Field(variables, terms, rng.normal(size=5), rng.normal(size=9), couplings + couplings.T)
    truth = variables.truth(np.array(list(itertools.product(*map(range, variables.levels)))))
    dense = field.linear @ truth[:-1] + np.einsum("in,ij,jn->n", truth[:-1], couplings, truth[:-1])
    energy = (field.weights @ terms.statistics(truth) + dense).reshape(variables.levels)
    effects = field_effects(field, 2.0)
    for effect in effects:
        part = energy
        for axis in range(4):
            mean = part.mean(axis, keepdims=True)
            part = part - mean if axis in effect.coordinates else mean
        assert effect.size == pytest.approx(2 * part.std())
    assert sum(effect.size**2 for effect in effects) == pytest.approx(4 * energy.var())


def test_runs_share_seeds_but_repeats_of_a_point_do_not():
    batch = Draws.of(np.array([[0.0], [0], [1], [2], [0], [3], [4], [1], [5]]))
    assert len(set(zip(batch.points[:, 0], batch.groups, strict=True))) == 9
    assert np.bincount(batch.groups).tolist() == [4, 2, 2, 1]


def test_a_full_table_remembers_the_poor_places_that_the_search_began_in():
    points = np.r_[np.linspace(2, 3, 5), np.linspace(-0.1, 0.1, 200)][:, None]
    targets = 5.0 * (points[:, 0] > 1)
    sample = replace(sample_of(points, targets, np.zeros(205, int)), rises=targets, fresh=np.arange(205) > 200)
    model, _ = kernel.fit(sample, None, kernel.Kernel.around(points[-1], 0, 1), 40)
    assert len(model.points) == 44
    assert model.mean(points[[2, 100]]) == pytest.approx([5, 0], abs=0.2)

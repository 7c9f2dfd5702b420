"""The models' algebra against slow references."""

import itertools

import numpy as np
import pytest
from scipy import stats

from tests.server.optimizers.discrete.spaces import SWITCH, choice, domain_of, integer, real
from zonat_server.families.markov_field import Field, Terms, Variables
from zonat_server.optimizers.discrete import refitting, surrogate
from zonat_server.optimizers.discrete.background import FIRST_VARIANCES, NOISE, SEED, Background
from zonat_server.optimizers.discrete.candidates import scatter
from zonat_server.optimizers.discrete.design import as_batch
from zonat_server.optimizers.discrete.effects import field_effects
from zonat_server.optimizers.discrete.embedding import Embedding
from zonat_server.optimizers.discrete.runs import Runs


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    embedding = Embedding(domain_of(real(0, 1), choice(3), integer(0, 9), SWITCH))
    points = scatter(embedding, 40, rng)
    runs = Runs.of(points, np.sin(points[:, 0] + points[:, 1]) + points[:, 2] ** 2, np.arange(40) // 4 + 1)
    return refitting.refit(embedding, surrogate.Fit.blank(embedding).with_runs(runs), 40, robust=True)


def test_the_kernel_is_the_sum_of_the_fitted_components(model):
    total = np.tensordot(model.fit.variances[: surrogate.SEED], model.grams[: surrogate.SEED], 1)
    assert model.kernel(model.known, model.known) == pytest.approx(total + surrogate.LEVEL_VARIANCE)


def test_derivatives_match_differences_of_the_mean(model):
    variances = model.fit.variances.copy()
    variances[[surrogate.ROUGH, surrogate.OWN, surrogate.RIPPLES]] = 0
    smooth = surrogate.Surrogate(model.embedding, surrogate.replace(model.fit, variances=variances))
    here, steps = smooth.fit.centre + 0.3, 0.02 * np.eye(smooth.embedding.size)
    gradient, hessian = smooth.derivatives(here)

    def slopes(at):
        return (smooth.mean(smooth.sites(at + steps)) - smooth.mean(smooth.sites(at - steps))) / 0.04

    assert gradient == pytest.approx(slopes(here), abs=0.005)
    assert hessian == pytest.approx(np.array([slopes(here + h) - slopes(here - h) for h in steps]) / 0.04, abs=0.01)


def test_the_metric_learns_which_coordinate_does_not_matter(model):
    for _ in range(10):
        fit = surrogate.replace(model.fit, log_metric=refitting.next_log_metric(model))
        model = refitting.refit(model.embedding, fit, 0, robust=True)
    weights = np.diag(model.fit.log_metric)
    assert weights[model.embedding.owners == 3] < weights[model.embedding.owners == 0] - 2


def test_background_steps_raise_the_evidence_with_sparse_terms_integrated_out():
    rng, variables = np.random.default_rng(1), Variables(np.array([2, 2, 3, 2, 4, 2]))
    states, seeds = variables.uniform(60, rng), np.arange(60) // 3 + 1
    targets = 1.0 * (states[:, 0] == states[:, 1]) + states[:, 2] + rng.normal(size=21)[seeds] + rng.normal(0, 0.2, 60)
    background = Background(variables, Runs.of(states, targets, seeds), FIRST_VARIANCES, np.ones(60), 60)
    statistics, evidences = Terms.of(np.array([[1, 3]]), True).statistics(background.truth), []
    for _ in range(8):
        variances = background.variances
        covariance = background.kernel(background.truth, background.truth) + 0.7 * statistics.T @ statistics
        covariance += variances[SEED] * (seeds[:, None] == seeds) + variances[NOISE] * np.eye(60)
        weights, taken = background.residual_weights(statistics, np.array([0.7]), targets)
        assert weights == pytest.approx(np.linalg.solve(covariance, targets), abs=1e-5)
        assert background.precision_diagonal(taken) == pytest.approx(np.diag(np.linalg.inv(covariance)))
        evidences.append(stats.multivariate_normal(cov=covariance).logpdf(targets))
        background.reweigh(background.evidence_step(weights, taken), np.ones(60))
    assert evidences[-1] > evidences[0] + 30
    assert background.variances[[SEED, NOISE]] == pytest.approx([1, 0.04], rel=0.6)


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


def test_merging_keeps_each_points_mean_net_of_seeds():
    runs = Runs.of(np.array([[0.0], [1], [0], [2], [0], [1]]), np.array([1.0, 5, 2, 9, 9, 6]), np.arange(1, 7))
    merged, origins = runs.merged(2, np.array([0, 0.5, 0, 1, 3, 0]))
    assert origins.tolist() == [1, 3, 4, 5]
    assert (merged.values.tolist(), merged.counts.tolist()) == ([5, 9, 3, 6], [1, 1, 3, 1])
    assert (merged.seeds.tolist(), merged.spans.tolist()) == ([2, 4, 0, 6], [0, 0, 8, 0])


def test_runs_share_seeds_but_repeats_of_a_point_do_not():
    batch = as_batch(np.array([[0.0], [0], [1], [2], [0], [3], [4], [1]]), np.random.default_rng(0))
    assert len(set(zip(batch.points[:, 0], batch.seeds, strict=True))) == 8
    assert np.bincount(batch.groups).tolist() == [4, 3, 1]
    assert len(set(batch.seeds)) == 3

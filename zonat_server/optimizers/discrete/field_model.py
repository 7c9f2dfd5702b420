"""The regression behind a Markov random field: a few large terms, found by model selection, over a background."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from zonat_server.estimators import tails
from zonat_server.families.markov_field import NO_TERMS, Field, Variables
from zonat_server.optimizers.base import Integers
from zonat_server.optimizers.discrete.background import BLOCK, FIRST_VARIANCES, NOISE, SEED, Background, settled
from zonat_server.optimizers.discrete.embedding import distinct
from zonat_server.optimizers.discrete.runs import Runs
from zonat_server.optimizers.discrete.screening import Dictionary
from zonat_server.optimizers.discrete.sparse_model import Chain, Ensemble, advance
from zonat_server.optimizers.domain import Array

LARGEST_RATIO = 1e6  # of a value to the typical one
LEAST_VARIANCE = 1e-8
FAILURE_NOISE = 0.12  # with less, a Gaussian finds each chance failure so unlikely that it earns a term of its own
WINDOW = 2 * BLOCK


@dataclass(frozen=True)
class Weighting:
    variances: Array  # of the background
    inflations: Array  # of each row's noise, above 1 for outliers


@dataclass(frozen=True)
class FieldFit:
    """All that defines a posterior. The model is of (value - level) / scale.

    Rare events must not pass for rare conjunctions, yet they belong to the mean. So where repeats have shown such
    events, terms are chosen with every outlier set aside, and predictions take the skewed ones back in.
    """

    runs: Runs  # whose points are states: the level of each variable
    level: float
    scale: float  # 0 until there has been a fit
    chain: Chain
    ensemble: Ensemble
    choosing: Weighting
    predicting: Weighting
    seed_effects: Array  # in the user's units
    held_out: Array  # each row's residual when it is left out, in the user's units
    surprises: Array  # the same in standard deviations

    @classmethod
    def blank(cls, variables: Variables) -> "FieldFit":
        runs, nothing = Runs.empty(variables.size), np.empty(0)
        runs = replace(runs, points=runs.points.astype(np.min_scalar_type(variables.levels.max())))
        ensemble, weighting = Ensemble(NO_TERMS, nothing, nothing[None]), Weighting(FIRST_VARIANCES, nothing)
        return cls(runs, 0.0, 0.0, Chain.blank(variables.size), ensemble, weighting, weighting, *[nothing] * 3)

    @property
    def targets(self) -> Array:
        return self.runs.standardized(self.level, self.scale, LARGEST_RATIO)

    def extended(self, new: Runs, capacity: int, rng: np.random.Generator) -> "FieldFit":
        """Add rows, for `refit`. Past a block, repeats are merged; past `capacity`, old rows are forgotten."""
        runs, origins = self.runs.merged(len(self.runs) + len(new) - BLOCK, self.seed_effects)
        inflations = np.r_[self.choosing.inflations[origins], np.ones(len(new))]
        runs += replace(new, points=new.points.astype(runs.points.dtype))
        keys = rng.random(len(runs))
        keys[-BLOCK:] = keys[np.argsort(runs.values)[:8]] = -1
        kept = np.sort(np.argsort(keys, kind="stable")[:capacity])
        choosing = replace(self.choosing, inflations=inflations[kept])
        return replace(self, runs=runs[kept], choosing=choosing, seed_effects=np.zeros(len(kept)))


def _latest(variables: Variables, runs: Runs, weighting: Weighting, window: int) -> Background:
    return Background(variables, runs[-window:], weighting.variances, weighting.inflations[-window:], window)


class FieldPosterior:
    """Predicts from the sparse terms and a background over the latest runs, taken as one block."""

    def __init__(self, fit: FieldFit, variables: Variables, background: Background | None = None) -> None:
        """A `background` with the fit's weighting for predictions is used if it has the right rows."""
        self.fit, self.variables, ensemble = fit, variables, fit.ensemble
        plain = np.array_equal(fit.predicting.variances, fit.choosing.variances)
        window = BLOCK // 2 if plain and settled(fit.predicting.variances) else WINDOW
        if background is None or len(background.blocks) > 1 or len(background.runs) != min(len(fit.runs), window):
            background = _latest(variables, fit.runs, fit.predicting, window)
        self.background, self._coefficients = background, np.r_[ensemble.mean[None], ensemble.draws]
        fitted = self._coefficients @ ensemble.terms.statistics(background.truth)
        self._residuals = background.whiten(fit.targets[-window:] - fitted)  # of the mean, then of each draw

    def condition(self, states: Integers) -> tuple[Array, Array]:
        """Means and covariance."""
        truth, background = self.variables.truth(states), self.background
        explained = background.whiten(background.kernel(truth, background.truth))
        values = self._coefficients @ self.fit.ensemble.terms.statistics(truth) + self._residuals @ explained.T
        draws = values[1:] - values[0]
        return values[0], background.kernel(truth, truth) - explained @ explained.T + draws.T @ draws / len(draws)

    def field(self) -> Field:
        """The energy that the posterior mean stands for."""
        return Field(self.variables, self.fit.ensemble.terms, self._coefficients[0], *self._dense(self._residuals[0]))

    def drawn_field(self, rng: np.random.Generator, boldness: float) -> Field:
        """The energy of a draw from the posterior. Its background is a draw from the prior, corrected by the data."""
        row, (linear, couplings, values) = rng.integers(1, len(self._coefficients)), self.background.prior_draw(rng)
        corrections = self._dense(self._residuals[row] - boldness * self.background.whiten(values[None])[0])
        dense = corrections[0] + boldness * linear, corrections[1] + boldness * couplings
        return Field(self.variables, self.fit.ensemble.terms, self._coefficients[row], *dense)

    def _dense(self, whitened_residuals: Array) -> tuple[Array, Array]:
        return self.background.quadratic(self.background.whiten(whitened_residuals[None], transpose=True)[0])


def refit(fit: FieldFit, dictionary: Dictionary, effort: int, robust: bool, rng: np.random.Generator) -> FieldPosterior:
    """Alternate between the background's variances and the choice of terms, `effort` times.

    Without `robust` the values are 0 and 1. Terms are then chosen under at least `FAILURE_NOISE`.
    """
    runs, variables = fit.runs, dictionary.variables
    level, scale = runs.units(0.5, max(64, len(runs) // 4))  # the scale from before the search narrowed
    ratio = float(np.clip(fit.scale, scale / 1e3, scale * 1e3) / scale) if fit.scale else 1.0
    fit = replace(fit, level=level, scale=scale)
    chain, targets, span = fit.chain.rescaled(ratio), fit.targets, runs.largest_span() / scale * robust
    largest = np.full(len(FIRST_VARIANCES), 10 * (1 + np.mean(targets**2)))
    least = np.zeros(len(FIRST_VARIANCES))
    if not robust:
        least[NOISE] = FAILURE_NOISE / scale**2
    if robust and not span and runs.counts.sum() > len(distinct(runs.points)):  # every repeat has agreed
        largest[SEED:] = LEAST_VARIANCE

    variances = fit.choosing.variances
    block, rounds = (BLOCK // 4, 1) if settled(variances) else (BLOCK, 3 if len(runs) < 400 else 2)
    variances = np.maximum(variances * ratio**2, least)
    background, parts = Background(variables, runs, variances, fit.choosing.inflations, block), []
    for _ in range(effort):
        residuals = _refit_background(background, chain, targets, least, largest, span)
        for _ in range(rounds):
            chain, part = advance(chain, dictionary, background, targets, rng)
            parts.append(part)
    earlier = replace(fit.ensemble, mean=ratio * fit.ensemble.mean, draws=ratio * fit.ensemble.draws)
    ensemble = _averaged(Ensemble.pooled(parts[-rounds:]), earlier, background, targets)

    choosing = predicting = Weighting(background.variances, background.inflations)
    if not robust or (choosing.inflations > 4 * residuals.fair_inflations).any():
        variances = np.maximum(fit.predicting.variances * ratio**2, choosing.variances * robust)
        predicting = Weighting(variances, residuals.fair_inflations)
        left = (targets - ensemble.mean @ ensemble.terms.statistics(background.truth))[-WINDOW:]
        background = _latest(variables, runs, predicting, WINDOW)
        predicting = replace(predicting, variances=_refit_to_residuals(background, left, largest, events=robust))
    by_row = scale * residuals.seed_effects, scale * residuals.held_out, residuals.surprises
    fit = FieldFit(runs, level, scale, chain, ensemble, choosing, predicting, *by_row)
    return FieldPosterior(fit, variables, background)


class Residuals(NamedTuple):
    seed_effects: Array
    held_out: Array
    surprises: Array
    fair_inflations: Array  # for symmetric outliers only


def _refit_background(
    background: Background, chain: Chain, targets: Array, least: Array, largest: Array, span: float
) -> Residuals:
    """Reweigh the background, given the chain's terms. `span` is the most that repeats have differed by."""
    statistics, regions = chain.terms.statistics(background.truth), background.truth[:-1].T
    centred = targets - chain.prior_means @ statistics
    inflations = fair = np.ones(len(targets))
    for again in (True, False):  # a new outlier is set aside before it can swell the variances
        weights, taken = background.residual_weights(statistics, chain.prior_variances, centred)
        precisions, noise = background.precision_diagonal(taken), background.variances[NOISE] / background.runs.counts
        held_out = weights / precisions
        surprises = tails.surprises(weights, precisions, noise * (background.inflations - 1))
        if span:
            allowances, share = tails.allowances(targets, held_out, surprises, regions)
            fair = 1 + share * allowances / noise
            inflations = 1 + allowances / noise if span > tails.EVENT * tails.robust_deviation(held_out) else fair
        if not again or (inflations < 4 * background.inflations).all():
            break
        background.reweigh(background.variances, inflations)
    effects = background.seed_effects(weights)
    variances = np.clip(background.evidence_step(weights, taken), LEAST_VARIANCE, largest)
    background.reweigh(np.maximum(variances, least), inflations)
    return Residuals(effects, held_out, surprises, fair)


def _refit_to_residuals(background: Background, residuals: Array, largest: Array, events: bool) -> Array:
    """Fit the variances to what the sparse terms leave. Any `events` are noise, whose mean may vary."""
    if events:
        noise = np.mean((residuals - residuals.mean()) ** 2 * background.runs.counts / background.inflations)
        variances = np.maximum(background.variances, noise / 2 * np.r_[np.full(NOISE, 0.002), 1])
        background.reweigh(np.clip(variances, LEAST_VARIANCE, largest), background.inflations)
    weights, taken = background.residual_weights(np.empty((0, len(residuals))), np.empty(0), residuals)
    background.reweigh(
        np.clip(background.evidence_step(weights, taken), LEAST_VARIANCE, largest), background.inflations
    )
    return background.variances


def _averaged(ensemble: Ensemble, earlier: Ensemble, background: Background, targets: Array) -> Ensemble:
    """Averaging with the last fit damps the chain's own noise, unless the chain has found something much better."""
    if not len(earlier.terms):
        return ensemble
    both = ensemble, Ensemble.pooled([ensemble, earlier])
    fitted = np.array([part.mean @ part.terms.statistics(background.truth) for part in both])
    alone, averaged = (background.whiten(targets - fitted) ** 2).sum(1)
    return both[int(averaged < 1.1 * alone)]

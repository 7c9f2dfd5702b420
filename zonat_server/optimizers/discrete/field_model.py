"""The regression behind a Markov random field: a few large terms, found by model selection, over a background."""

from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class FieldFit:
    """All that defines a posterior. The model is of (value - level) / scale."""

    runs: Runs  # whose points are states: the level of each variable
    level: float
    scale: float  # 0 until there has been a fit
    chain: Chain
    ensemble: Ensemble
    variances: Array  # of the background
    inflations: Array  # of each row's noise, above 1 for symmetric outliers
    seed_effects: Array  # in the user's units
    held_out: Array  # each row's residual when it is left out, in the user's units
    surprises: Array  # the same in standard deviations

    @classmethod
    def blank(cls, variables: Variables) -> "FieldFit":
        runs, nothing = Runs.empty(variables.size), np.empty(0)
        runs = replace(runs, points=runs.points.astype(np.min_scalar_type(variables.levels.max())))
        ensemble = Ensemble(NO_TERMS, nothing, nothing[None])
        return cls(runs, 0.0, 0.0, Chain.blank(variables.size), ensemble, FIRST_VARIANCES, *[nothing] * 4)

    @property
    def targets(self) -> Array:
        return self.runs.standardized(self.level, self.scale, LARGEST_RATIO)

    def extended(self, new: Runs, capacity: int, rng: np.random.Generator) -> "FieldFit":
        """Add rows. Past a block, repeats are merged; past `capacity`, old rows are forgotten at random."""
        runs, origins = self.runs.merged(len(self.runs) + len(new) - BLOCK, self.seed_effects)
        inflations = np.r_[
            np.where(runs.counts == self.runs.counts[origins], self.inflations[origins], 1), np.ones(len(new))
        ]
        runs += replace(new, points=new.points.astype(runs.points.dtype))
        keys = rng.random(len(runs))
        keys[-BLOCK:] = keys[np.argsort(runs.values)[:8]] = -1
        kept = np.sort(np.argsort(keys, kind="stable")[:capacity])
        return replace(self, runs=runs[kept], inflations=inflations[kept], seed_effects=np.zeros(len(kept)))


class FieldPosterior:
    """Predicts from the sparse terms and a background over the latest runs, taken as one block."""

    def __init__(self, fit: FieldFit, variables: Variables, background: Background | None = None) -> None:
        self.fit, self.variables, ensemble = fit, variables, fit.ensemble
        window = BLOCK // 2 if settled(fit.variances) else 2 * BLOCK
        if background is None or len(background.blocks) > 1 or len(fit.runs) > window:
            background = Background(variables, fit.runs[-window:], fit.variances, fit.inflations[-window:], window)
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
    """Alternate between the background's variances and the choice of terms, `effort` times."""
    runs, variables = fit.runs, dictionary.variables
    level, scale = runs.units(0.5, max(64, len(runs) // 4))  # the scale from before the search narrowed
    ratio = float(np.clip(fit.scale, scale / 1e3, scale * 1e3) / scale) if fit.scale else 1.0
    fit = replace(fit, level=level, scale=scale)
    chain, targets, noisy = fit.chain.rescaled(ratio), fit.targets, runs.largest_span() > 0
    largest = np.full(len(FIRST_VARIANCES), 10 * (1 + np.mean(targets**2)))
    if robust and not noisy and runs.counts.sum() > len(distinct(runs.points)):  # every repeat has agreed
        largest[SEED:] = LEAST_VARIANCE

    block, rounds = (BLOCK // 4, 1) if settled(fit.variances) else (BLOCK, 3 if len(runs) < 400 else 2)
    background, parts = Background(variables, runs, fit.variances * ratio**2, fit.inflations, block), []
    for _ in range(effort):
        effects, held_out, surprises = _refit_background(background, chain, targets, largest, robust and noisy)
        for _ in range(rounds):
            chain, part = advance(chain, dictionary, background, targets, rng)
            parts.append(part)
    ensemble = Ensemble.pooled(parts[-rounds:])
    if len(fit.ensemble.terms):  # averaging with the last fit damps the chain's own noise, unless it has moved on
        earlier = replace(fit.ensemble, mean=ratio * fit.ensemble.mean, draws=ratio * fit.ensemble.draws)
        both = ensemble, Ensemble.pooled([ensemble, earlier])
        fitted = np.array([part.mean @ part.terms.statistics(background.truth) for part in both])
        alone, averaged = (background.whiten(targets - fitted) ** 2).sum(1)
        ensemble = both[int(averaged < 1.1 * alone)]
    by_row = background.inflations, scale * effects, scale * held_out, surprises
    fit = FieldFit(runs, level, scale, chain, ensemble, background.variances, *by_row)
    return FieldPosterior(fit, variables, background)


def _refit_background(
    background: Background, chain: Chain, targets: Array, largest: Array, robust: bool
) -> tuple[Array, Array, Array]:
    """Reweigh the background, given the chain's terms. Return the seed effects, held-out residuals and surprises."""
    statistics, inflations = chain.terms.statistics(background.truth), np.ones(len(targets))
    targets = targets - chain.prior_means @ statistics
    for again in (True, False):  # a new outlier is set aside before it can swell the variances
        weights, taken = background.residual_weights(statistics, chain.prior_variances, targets)
        precisions, noise = background.precision_diagonal(taken), background.variances[NOISE] / background.runs.counts
        surprises = tails.surprises(weights, precisions, noise * (background.inflations - 1))
        if robust:
            inflations = 1 + tails.allowances(weights / precisions, surprises, background.truth[:-1].T) / noise
        if not again or (inflations < 4 * background.inflations).all():
            break
        background.reweigh(background.variances, inflations)
    effects = background.seed_effects(weights)
    background.reweigh(np.clip(background.evidence_step(weights, taken), LEAST_VARIANCE, largest), inflations)
    return effects, weights / precisions, surprises

"""The model of switches and choices, equation (12): a few large terms, found by model selection, over a background."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from zonat_server.arrays import Array, Integers
from zonat_server.families.markov_field import Field
from zonat_server.optimizers.default.models.background import BLOCK, FIRST_VARIANCES, Background, settled
from zonat_server.optimizers.default.models.chain import Chain, Ensemble, advance
from zonat_server.optimizers.default.models.screening import Dictionary
from zonat_server.optimizers.default.noise.sample import Checks, Sample

LEAST_VARIANCE = 1e-8
WINDOW = 2 * BLOCK


@dataclass(frozen=True)
class Sparse:
    """Predicts from the sparse terms and a background over the latest rows, taken as one block.

    The terms are those chosen for the first output. The background takes what they leave of the others.
    """

    optimism: ClassVar[float] = 1.5
    chain: Chain
    ensemble: Ensemble
    background: Background
    others: Array  # the coefficients of the chain's terms, a row for each further output

    @property
    def variances(self) -> Array:
        return self.background.variances

    def _sparse(self, truth: np.ndarray) -> Array:
        """A row for each output's mean, then for each draw of the first."""
        statistics = self.ensemble.terms.statistics(truth)
        others = self.others @ self.chain.terms.statistics(truth)
        return np.vstack([self.ensemble.mean @ statistics, others, self.ensemble.draws @ statistics])

    @cached_property
    def _residuals(self) -> Array:
        targets = self.background.sample.targets.T
        targets = np.vstack([targets, np.tile(targets[0], (len(self.ensemble.draws), 1))])
        return self.background.whiten(targets - self._sparse(self.background.truth))

    def _parts(self, states: Integers) -> tuple[np.ndarray, Array, Array, Array]:
        background, outputs = self.background, 1 + len(self.others)
        truth = background.variables.truth(states)
        explained = background.whiten(background.kernel(truth, background.truth))
        values = self._sparse(truth) + self._residuals @ explained.T
        return truth, values[:outputs].T, explained, (values[outputs:] - values[0]).T / np.sqrt(len(values) - outputs)

    def predict(self, points: np.ndarray) -> tuple[Array, Array]:
        _, means, explained, draws = self._parts(points)
        return means, np.maximum(self.background.profile[0] - (explained**2).sum(1) + (draws**2).sum(1), 1e-20)

    def joint(self, points: np.ndarray) -> tuple[Array, Array]:
        truth, means, explained, draws = self._parts(points)
        return means, self.background.kernel(truth, truth) - explained @ explained.T + draws @ draws.T

    def field(self) -> Field:
        """The energy that the posterior mean stands for."""
        dense = self._dense(self._residuals[0])
        return Field(self.background.variables, self.ensemble.terms, self.ensemble.mean, *dense)

    def drawn_field(self, rng: np.random.Generator, boldness: float) -> Field:
        """The energy of a draw from the posterior. Its background is a draw from the prior, corrected by the data."""
        background, row = self.background, -1 - rng.integers(len(self.ensemble.draws))
        linear, couplings, values = background.prior_draw(rng)
        corrections = self._dense(self._residuals[row] - boldness * background.whiten(values[None])[0])
        dense = corrections[0] + boldness * linear, corrections[1] + boldness * couplings
        return Field(background.variables, self.ensemble.terms, self.ensemble.draws[row], *dense)

    def _dense(self, whitened_residuals: Array) -> tuple[Array, Array]:
        return self.background.quadratic(self.background.whiten(whitened_residuals[None], transpose=True)[0])


def fit(
    sample: Sample, earlier: Sparse | None, dictionary: Dictionary, effort: int, rng: np.random.Generator
) -> tuple[Sparse, Checks]:
    """Alternate between the background's variances and the choice of terms, `effort` times."""
    sample, variables, ratio = sample.merged(BLOCK), dictionary.variables, sample.ratio
    chain = earlier.chain.rescaled(ratio) if earlier else Chain.blank(variables.size)
    variances, targets = earlier.variances if earlier else FIRST_VARIANCES, sample.targets[:, 0]
    block, rounds = (BLOCK // 4, 1) if settled(variances) else (BLOCK, 3 if len(sample) < 400 else 2)
    background = Background(variables, sample, sample.rescaled(variances), block)
    for _ in range(effort):
        statistics = chain.terms.statistics(background.truth)
        centred = sample.targets.T - chain.prior_means @ statistics
        weights, taken = background.residual_weights(statistics, chain.prior_variances, centred)
        shared, precisions = background.seed_effects(weights[0]), background.precision_diagonal(taken)
        checks = Checks.in_dual_form(sample, background.variances, weights.T, precisions, shared)
        variances = sample.limited(background.evidence_step(weights[0], taken))
        background = background.reweighed(np.clip(variances, LEAST_VARIANCE, 10 * (1 + np.mean(targets**2))))
        for _ in range(rounds):
            chain, ensemble = advance(chain, dictionary, background, targets, rng)

    statistics = chain.terms.statistics(background.truth)
    others = background.residual_weights(statistics, chain.mean_squares, sample.targets.T)[0][1:] @ statistics.T
    window = BLOCK // 2 if settled(background.variances) else WINDOW
    if len(background.blocks) > 1 or len(sample) > window:
        background = Background(variables, sample[np.arange(len(sample))[-window:]], background.variances, window)
    return Sparse(chain, ensemble, background, others * chain.mean_squares), checks

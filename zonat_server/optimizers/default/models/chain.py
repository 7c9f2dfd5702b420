"""A Markov chain over which terms the objective has. It goes on where it stopped as results come in."""

from dataclasses import dataclass, replace

import numpy as np

from zonat_server.arrays import Array, distinct
from zonat_server.estimators import spike_slab
from zonat_server.estimators.variance_components import root
from zonat_server.families.markov_field import NO_TERMS, Terms
from zonat_server.optimizers.default.models.background import Background, settled
from zonat_server.optimizers.default.models.screening import KINDS, Dictionary, kinds_of

SWEEPS = 5
MOST_FOR_ALL_SWEEPS = 800  # terms; the cost of a sweep grows with their cube
DRAWS = 48
SLAB_FREEDOM = 4.0  # the slab is Student's t, so that one huge effect does not loosen all the others
SPREADS = np.r_[1.2, np.full(KINDS - 1, 0.3)]  # of a slab over its size, until its members say otherwise
FIRST_SIZE = 1.6  # over the root of the number of variables: as if each took part in a few interactions
MOST_TERMS = 1200
# A conjunction is true less often than a parity, so it takes a larger coefficient to matter as much.
WIDTHS = np.r_[1.8 ** np.arange(KINDS // 2), np.ones(KINDS // 2)]


@dataclass(frozen=True)
class Chain:
    """The terms that are in, and the slab: a coefficient is plus or minus its kind's size, give or take its spread.

    The slab keeps away from 0 because small terms belong to the background. Only main effects have theirs around 0.
    """

    terms: Terms
    coefficients: Array
    errors: Array  # their posterior standard deviations
    sizes: Array  # by kind of term
    spreads: Array

    @classmethod
    def blank(cls, size: int) -> "Chain":
        typical = WIDTHS * FIRST_SIZE / np.sqrt(size)
        return cls(NO_TERMS, np.empty(0), np.empty(0), typical, SPREADS * typical)

    def rescaled(self, ratio: float) -> "Chain":
        return Chain(self.terms, *(ratio * part for part in (self.coefficients, self.errors, self.sizes, self.spreads)))

    @property
    def prior_means(self) -> Array:
        return np.copysign(self.sizes[kinds_of(self.terms)], self.coefficients) * (self.terms.orders > 1)

    @property
    def mean_squares(self) -> Array:
        return self.prior_means**2 + self.prior_variances

    @property
    def misfits(self) -> Array:
        return (self.coefficients - self.prior_means) ** 2 + self.errors**2

    @property
    def prior_variances(self) -> Array:
        return (SLAB_FREEDOM * self.spreads[kinds_of(self.terms)] ** 2 + self.misfits) / (SLAB_FREEDOM + 1)

    def refitted(self, size: int) -> "Chain":
        """A step of expectation-maximization on the slab. A kind with few members takes after the others."""
        kinds, magnitudes = kinds_of(self.terms), np.abs(self.coefficients)
        weights = self.spreads[kinds] ** 2 / self.prior_variances
        shares = weights * (kinds > 0)
        common = (shares @ (magnitudes / WIDTHS[kinds]) + FIRST_SIZE / np.sqrt(size)) / (shares.sum() + 1)
        totals = np.bincount(kinds, weights * magnitudes, KINDS) + 3 * common * WIDTHS
        sizes = totals / (np.bincount(kinds, weights, KINDS) + 3)
        squares = np.bincount(kinds, weights * self.misfits, KINDS) + 10 * (SPREADS * sizes) ** 2
        return replace(self, sizes=sizes, spreads=np.sqrt(squares / (np.bincount(kinds, minlength=KINDS) + 10)))


@dataclass(frozen=True)
class Ensemble:
    """A posterior over coefficients, as its mean and some draws."""

    terms: Terms
    mean: Array
    draws: Array


def advance(
    chain: Chain, dictionary: Dictionary, background: Background, targets: Array, rng: np.random.Generator
) -> tuple[Chain, Ensemble]:
    """Offer new terms, sample which are in, then refit the slab."""
    truth, held, variances = background.truth, len(chain.terms), background.variances
    residuals = background.whiten((targets - chain.coefficients @ chain.terms.statistics(truth))[None])[0]
    clues = background.whiten(residuals[None], transpose=True)[0]
    offers = dictionary.offer(chain.terms, truth, (clues - clues.mean()) / (clues.std() or 1), 60 + held // 2, rng)
    terms = Terms(distinct((chain.terms + offers).rows))
    included, kinds = np.arange(len(terms)) < held, kinds_of(terms)

    whitened = background.whiten(np.vstack([terms.statistics(truth), targets]))
    products = whitened @ whitened.T
    gram, moments = products[:-1, :-1], products[-1, :-1]
    precisions = np.maximum(np.diag(gram), np.median(np.diag(gram)) / 4 + 1e-12)
    estimates = np.r_[chain.coefficients, whitened[held:-1] @ residuals / precisions[held:]]
    stretch = np.maximum(0.4 / np.sqrt(precisions) / chain.sizes[kinds], 1)  # to a size that can be seen
    centres = np.copysign(stretch * chain.sizes[kinds], estimates) * (kinds > 0)
    slabs = stretch**2 * np.r_[chain.prior_variances, chain.spreads[kinds[held:]] ** 2]

    log_odds = dictionary.log_odds(terms, included)
    # A term takes the half of the slab that its estimate points to; the other half only adds to its odds.
    log_odds += np.log((1 + np.exp(-2 * estimates * centres / (slabs + 1 / precisions))) / 2)
    log_odds -= 20 * max(0, held / min(MOST_TERMS, 0.7 * len(targets) + 8) - 0.8)
    if settled(variances):  # its blocks are then too small to keep the faint main effects
        log_odds[kinds == 0] += 8
    sweeps = int(np.clip(SWEEPS * (MOST_FOR_ALL_SWEEPS / len(terms)) ** 3, 1, SWEEPS))
    chosen = spike_slab.select(gram, moments, centres, slabs, log_odds, included, sweeps, int(rng.integers(2**31)))

    inside, used = chosen.included, np.flatnonzero(chosen.means.any(0))
    errors = np.sqrt(np.maximum(np.diag(chosen.covariance), 1e-100))
    chain = replace(chain, terms=terms[inside], coefficients=chosen.means[-1, inside], errors=errors)
    draws = np.zeros((DRAWS, len(terms)))
    draws[:, inside] = chain.coefficients + rng.normal(size=(DRAWS, len(errors))) @ root(chosen.covariance).T
    return chain.refitted(dictionary.variables.size), Ensemble(terms[used], chosen.means.mean(0)[used], draws[:, used])

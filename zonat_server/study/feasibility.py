"""Whether a point keeps its limits, from the method's estimate and from fresh runs: equation (19)."""

import numpy as np
from scipy import special

from zonat_server.arrays import Array
from zonat_server.optimizers.base import Excesses
from zonat_server.study.intervals import LENT_RUNS

# Feasibilities below which an answer yields to a safer one and gets a note; is no longer called feasible; and has been
# shown to break a limit.
SURE, LIKELY, BROKEN = 0.9, 0.5, 0.1
UNLIKELY = 0.002  # runs that differ from the method's estimate by more than has this chance make it count for less
ONE_RUN = 0.75  # that a mean lies on the same side of its bound as one run, when nothing is known of the noise


def unknown(noises: Array) -> Excesses:
    """A noise that is unknown too is NaN."""
    return Excesses(np.zeros(len(noises)), np.full(len(noises), np.inf), noises)


@np.errstate(all="ignore")
def updated(prior: Excesses, runs: Array) -> Excesses:
    """`runs` has a row of excesses for each."""
    if not (count := len(runs)):
        return prior
    unit = np.nanmax(np.abs(np.r_[runs, [prior.noises]]), 0) + 1e-300
    (means, errors, noises), runs = np.array(prior) / unit, runs / unit
    observed = runs[0] + (runs - runs[0]).mean(0)
    squares = ((runs - observed) ** 2).sum(0)
    if np.isnan(noises).any():  # Student's interval, as a Gaussian's
        noises = np.sqrt(squares / (count - 1))
        errors = np.nan_to_num(noises / count**0.5 * special.stdtrit(count - 1, 0.975) / 1.96, nan=np.inf)
        return Excesses(observed * unit, errors * unit, noises * unit)
    # Where every run sits on the bound itself, as a count of faults does on 0, none has exceeded it.
    noises = noises * (runs.any(0) | (count < 2))
    # Runs that missed a rare excess look both low and steady, so they never make the noise less.
    variances = np.maximum((squares + LENT_RUNS * noises**2) / (count - 1 + LENT_RUNS), noises**2)
    # The method's error rests on the noise that it saw, so it grows if the runs show more.
    errors = np.where(variances > noises**2, np.nan_to_num(errors / noises, nan=np.inf) * np.sqrt(variances), errors)
    surprise = special.stdtrit(count - 1 + LENT_RUNS, UNLIKELY)
    doubts = np.maximum(errors**2, (observed - means) ** 2 - surprise**2 * variances / count)
    shares = np.where(variances > 0, 1 / (1 + variances / count / doubts), 1)
    means = shares * observed + (1 - shares) * means
    return Excesses(means * unit, np.sqrt(shares * variances / count) * unit, np.sqrt(variances) * unit)


@np.errstate(all="ignore")
def chances(excesses: Excesses) -> Array:
    """That each limit holds."""
    means, errors, _ = excesses
    gaussian = np.where(errors > 0, special.ndtr(-means / errors), means <= 0)
    return np.where(np.isinf(errors), 0.5 - (ONE_RUN - 0.5) * np.sign(means), gaussian)


@np.errstate(all="ignore")
def carried_over(other: Excesses, before: Excesses, after: Excesses) -> Excesses:
    """One model judged two points, so bad news of one is bad news of the other, as far as that is in doubt."""
    shares = np.nan_to_num(np.minimum(other.standard_errors / before.standard_errors, 1))
    return other._replace(means=other.means + shares * (after.means - before.means).clip(0))

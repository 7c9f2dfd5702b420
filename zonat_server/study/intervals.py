"""95% intervals for a mean from few runs, under noise that may be skewed or have rare events."""

import numpy as np
from scipy import special

from zonat_client.records import Interval
from zonat_server.optimizers.domain import Array

TAIL = 3.0  # robust standard deviations, past which a residual is a rare event
MAD_TO_SD = 1.4826
RESIDUALS_PER_FREEDOM = 4  # they share seeds, and the fit has used some up


def mean_interval(runs: Array, nearby: Array) -> Interval | None:
    """`nearby` are residuals of the search near the point; they show the events that a few runs may have missed.

    The interval is Student's or, if wider, the one that the nearby variance gives. The bulk of that variance also holds
    model error and the noise of worse points, so it counts only as far as the runs leave it plausible. Its tail
    counts whole.
    """
    count, mean = len(runs), float(runs.mean())
    if count < 2 and not len(nearby):
        return None
    own = float(runs.var(ddof=1)) if count > 1 else 0.0
    below = above = _student(count - 1) * (own / count) ** 0.5 if count > 1 else 0.0
    if len(nearby):
        centred = nearby - np.median(nearby)
        rare = np.abs(centred) > TAIL * MAD_TO_SD * np.median(np.abs(centred))
        plausible = own * (count - 1) / special.chdtri(count - 1, 0.95) if count > 1 else np.inf
        variance = min(float(np.mean(centred**2 * ~rare)), plausible) + float(np.mean(centred**2 * rare))
        skew = float(np.mean(centred**3 * rare)) / variance**1.5 if variance**1.5 else 0.0
        quantile, error = _student(len(nearby) / RESIDUALS_PER_FREEDOM), (variance / count) ** 0.5
        # The first Cornish-Fisher term, only where it widens: a mean that missed the long tail lies short of it.
        lean = min(abs(skew) / count**0.5 * (quantile**2 - 1) / 6, 1.0)
        below = max(below, (quantile + lean * (skew < 0)) * error)
        above = max(above, (quantile + lean * (skew > 0)) * error)
    return mean - below, mean + above


def _student(freedom: float) -> float:
    return float(special.stdtrit(freedom, 0.975))


def gain_interval(gain: float, pairs: Array, start: Array, best: Array, nearby: Array) -> Interval | None:
    """For `gain`, a difference of the means of `start` and `best`; `pairs` are the runs of both that share a seed."""
    around_start, around_best = mean_interval(start, nearby), mean_interval(best, nearby)
    if len(start) < 2 or not around_start or not around_best:
        return None
    start_margin, best_margin = ((high - low) / 2 for low, high in (around_start, around_best))
    # Common seeds cancel noise. A correlation from few pairs is unsure, so its lower 95% limit is what counts.
    correlation = 0.0
    if len(pairs) > 3 and pairs.std(0).all():
        fisher = np.arctanh(np.clip(np.corrcoef((pairs / pairs.std(0)).T)[0, 1], -0.999, 0.999))
        correlation = max(0.0, float(np.tanh(fisher - 1.645 / (len(pairs) - 3) ** 0.5)))
    shared = correlation * len(pairs) / (len(start) * len(best)) ** 0.5
    margin = (start_margin**2 + best_margin**2 - 2 * shared * start_margin * best_margin) ** 0.5
    return gain - margin, gain + margin

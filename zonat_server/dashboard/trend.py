"""Whether a search is still improving, judged from its trials' values."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from zonat_client.records import Interval
from zonat_server.dashboard.history import Kind, Results

FEWEST_GROUPS = 4  # in each of the two stretches that are compared
LARGEST = 1e150  # whose square is finite


class Trend(NamedTuple):
    gain: float  # of the last quarter over the quarter before; above 0 is better
    interval: Interval  # 95%
    at_centre: bool  # judged from the trials at the method's own point alone


def centres(results: Results) -> Results | None:
    """Other trials lie around that point on purpose, and get worse as the search widens, so these say more."""
    searched = results.searched
    chosen = searched.where(searched.kinds == Kind.CENTRE)
    recent = len(chosen.ids) and chosen.ids[-1] > np.quantile(searched.ids, 0.75)
    return chosen if recent and len(np.unique(chosen.groups)) >= 4 * FEWEST_GROUPS else None


def trend(results: Results, maximize: bool) -> Trend | None:
    """Welch's interval, on the means of groups: the trials of a group share their noise."""
    at_centre = centres(results)
    chosen = at_centre or results.searched
    _, group, sizes = np.unique(chosen.groups, return_inverse=True, return_counts=True)
    means = np.bincount(group, np.clip(chosen.values, -LARGEST, LARGEST)) / sizes
    if (quarter := len(means) // 4) < FEWEST_GROUPS:
        return None
    before, last = means[-2 * quarter : -quarter], means[-quarter:]
    gain = float(last.mean() - before.mean()) * (1 if maximize else -1)
    variances = np.array([before.var(ddof=1), last.var(ddof=1)]) / quarter
    margin = 0.0
    if total := variances.sum():
        freedom = (quarter - 1) / ((variances / total) ** 2).sum()
        margin = float(stdtrit(freedom, 0.975) * np.sqrt(total))
    return Trend(gain, (gain - margin, gain + margin), at_centre is not None)

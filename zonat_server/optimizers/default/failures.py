"""Failure is not a number: which runs are lost, and which losses may be chance or an outage."""

import numpy as np

from zonat_server.arrays import Mask
from zonat_server.optimizers.default.cliffs import by_chance, penalties
from zonat_server.optimizers.default.observations import Observations

OUTAGE = 8  # failures in a row


def lost_runs(runs: Observations) -> Mask:
    """A penalty counts in a limit's output too, if it breaks the limit."""
    limits = map(runs.of_limit, range(runs.limits.shape[1]))
    return np.any([runs.failed, penalties(runs), *(penalties(own) & (own.values > 0) for own in limits)], 0)


def worth_repeating(runs: Observations, lost: Mask) -> bool:
    """Whether to run a lost point again, to see if it was chance: ever more seldom, and not once it has been."""
    if lost.sum() < 2 or by_chance(runs.sites, lost):
        return False
    return bool(4.0 ** (lost.sum() - len(np.unique(runs.sites[lost]))) < lost.sum())


def outage_begins(runs: Observations) -> int:
    """The first of a spell of failures that takes in a point which ran before, as when a licence server is down.

    If there is none, the number of runs.
    """
    first = int(np.flatnonzero(~runs.failed).max(initial=-1)) + 1
    proven = len(runs) - first >= OUTAGE and np.isin(runs.sites[first:], runs.sites[~runs.failed]).any()
    return first if proven else len(runs)

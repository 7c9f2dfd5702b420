"""Which run to make again on another seed. Only a repeat can tell noise from a feature of the objective."""

import numpy as np

from zonat_server.arrays import Integers
from zonat_server.optimizers.default.noise.events import LATEST, SURPRISE, Verdict
from zonat_server.optimizers.default.observations import BY_CHANCE, Observations

WEARINESS = 0.2  # each repeat that shows nothing new raises the logarithm of the surprise that the next one takes
RECORD = 12  # results for which the lowest run may stand untested


def surprising(verdict: Verdict, usable: Integers, first: int, checks: int) -> Integers:
    """The most surprising run from `first` on, if it is enough so after that many `checks`."""
    surprises = np.abs(verdict.surprises) * (usable >= first) * ~verdict.runs.repeated[usable]
    enough = np.log(surprises.max() / SURPRISE + 1e-9) > WEARINESS * max(checks - min(verdict.shown, LATEST), 0)
    return usable[[surprises.argmax()] * int(enough)]


def overdue(runs: Observations, usable: Integers, local: bool, limited: bool) -> Integers:
    """At most one run, if repeats have told too little. With `limited`, the leader is close to a noisy limit."""
    lowest = usable[[runs.values[usable].argmin()]]
    if not (local or runs.repeated[lowest]) and lowest < len(runs) - RECORD:
        return lowest  # a global model would take a spike for a narrow basin
    one_place = len(np.unique(runs.sites[runs.repeated])) < 2  # which may be the only one without noise
    may_be_noisy = not runs.gaps.any() and (one_place or runs.chance_of_a_tie ** len(runs.gaps) > BY_CHANCE)
    # A limit's margin rests on its noise, which one or two repeats may put far too low.
    due = may_be_noisy or (limited and (2 * len(runs.gaps)) ** 2 < len(runs))
    return usable[~runs.repeated[usable] & due][-1:]

"""Which run to make again on another seed. Only a repeat can tell noise from a feature of the objective."""

import numpy as np
from scipy.spatial.distance import cdist

from zonat_server.arrays import Integers
from zonat_server.optimizers.default.cliffs import fines
from zonat_server.optimizers.default.noise.events import SURPRISE, Verdict
from zonat_server.optimizers.default.noise.lopsided import LATEST
from zonat_server.optimizers.default.observations import BY_CHANCE, Observations

WEARINESS = 0.2  # each repeat that shows nothing new raises the logarithm of the surprise that the next one takes
RECORD = 12  # results for which the lowest run may stand untested
HOPELESS, BORNE_OUT = 6.0, 3  # times the spread of the latest runs; runs, since events strike twice
UNHEARD_OF = 3.0  # times the deepest spike that repeats have shown


def surprising(verdict: Verdict, usable: Integers, first: int, checks: int) -> Integers:
    """The most surprising run from `first` on, if it is enough so after that many `checks`."""
    surprises = np.abs(verdict.surprises) * (usable >= first)
    enough = np.log(surprises.max() / SURPRISE + 1e-9) > WEARINESS * max(checks - min(verdict.shown, LATEST), 0)
    return usable[[surprises.argmax()] * int(enough)]


def far_below(runs: Observations) -> Integers:
    """The runs of a feasible point, if they agree, and the latest are too high and too alike to match them.

    Of several such points, it is the one that has run most often.
    """
    ran = np.flatnonzero(~runs.failed)
    if (broken := (runs.limits[ran, :, 0] > 0).any(1)).any():
        ran = ran[np.isin(runs.sites[ran], runs.sites[ran[~broken]])]
    if len(ran) <= LATEST:
        return ran[:0]
    values, latest = runs.values[ran], np.sort(runs.ordinary[ran[-LATEST:]])
    middle, upper = latest[(LATEST - 1) // 2], latest[3 * (LATEST - 1) // 4]  # up to half may be far below too
    _, places, counts = np.unique(runs.sites[ran], return_inverse=True, return_counts=True)
    unheard_of = runs.event_sizes < UNHEARD_OF * runs.event_sizes[runs.repeated].min(initial=0)
    worst = np.where(counts > 1, -np.inf, np.bincount(places, np.where(unheard_of, runs.values, runs.ordinary)[ran]))
    np.maximum.at(worst, places, values)
    scatters = np.zeros(len(counts))
    np.maximum.at(scatters, places, worst[places] - values)

    floor = latest[latest >= min((upper + worst.min()) / 2, middle)].min()
    low = (floor - worst) / HOPELESS > np.maximum(upper - floor, scatters)
    return ran[places == np.lexsort((worst, -counts * low))[0]] if low.any() else ran[:0]


def overdue(runs: Observations, usable: Integers, local: bool, limited: bool) -> Integers:
    """At most one run, if repeats have told too little. With `limited`, the leader is close to a noisy limit."""
    lowest = usable[[np.where(runs.event_sizes, np.inf, runs.values)[usable].argmin()]]
    agreeing = (runs.sites == runs.sites[lowest]) & (runs.event_sizes == 0) & runs.repeated
    if not local and agreeing.sum() < 2 and lowest < len(runs) - RECORD:
        return lowest  # a global model would take a spike for a narrow basin
    if len(fined := np.flatnonzero(fines(runs) & (runs.event_sizes == 0))):
        nearest = fined[[cdist(runs.points[lowest], runs.points[fined]).argmin()]]
        if not runs.repeated[nearest]:
            return nearest  # the likeliest to show that chance decides the fine
    one_place = len(np.unique(runs.sites[runs.repeated])) < 2  # which may be the only one without noise
    may_be_noisy = not runs.gaps.any() and (one_place or runs.chance_of_a_tie ** len(runs.gaps) > BY_CHANCE)
    # A limit's margin rests on its noise, which one or two repeats may put far too low.
    due = may_be_noisy or (limited and (2 * len(runs.gaps)) ** 2 < len(runs))
    return usable[~runs.repeated[usable] & due][-1:]

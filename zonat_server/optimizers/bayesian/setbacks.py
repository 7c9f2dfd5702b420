"""What to do when the runs give a model nothing to go on, because nearly all fail or return one value."""

from dataclasses import replace

import numpy as np

from zonat_server.estimators.bayesian_basis import squared_radii
from zonat_server.families.gaussian import Gaussian
from zonat_server.optimizers.base import OUTSIDE
from zonat_server.optimizers.bayesian.archive import Archive
from zonat_server.optimizers.bayesian.state import State
from zonat_server.optimizers.bayesian.values import clustered_failures
from zonat_server.optimizers.domain import Array

LEAST_DRAWS = 6  # to judge by
MOST, NEARLY_ALL = 0.6, 0.9  # shares of the draws
OUTSKIRTS = 6.0  # a squared radius


def in_outage(state: State, window: int) -> bool:
    """Whether a whole window of runs has failed just where those before them mostly ran.

    That tells of the time, as when a licence server is down, and not of the place.
    """
    archive = state.archive
    if not archive.failed[-window:].all():
        return False
    own = archive[archive.links != OUTSIDE]
    if not (own.centres & ~own.failed).any() or not own.failed[-window:].all():
        return False
    before = before_outage(own)
    if len(before) < window or before.failed[-window:].mean() > MOST:
        return False
    compared = own[np.r_[len(before) - window : len(before), len(own) - window : len(own)]]
    return not clustered_failures(state.gaussian.whiten(compared.points), compared.failed).any()


def waiting(state: State) -> State:
    """At the last centre that ran, so that runs succeed again even if the place was to blame after all."""
    archive = state.archive
    centre = archive.points[archive.centres & ~archive.failed][-1]
    return replace(state, gaussian=Gaussian(centre, state.gaussian.factor))


def before_outage(archive: Archive) -> Archive:
    return archive[np.arange(np.flatnonzero(~archive.failed)[-1] + 1)]


def drawn_in(state: State, count: int, window: int) -> Gaussian:
    """If the centre runs, and the draws fail or all give one worse value, narrow until they are on the outskirts."""
    archive, gaussian = state.archive, state.gaussian
    centres, draws = np.flatnonzero(archive.centres)[-2:], archive[np.flatnonzero(archive.links > OUTSIDE)[-window:]]
    centre_runs = len(centres) and centres[-1] >= len(archive) - count and not archive.failed[centres].any()
    if not centre_runs or len(draws) < LEAST_DRAWS:
        return gaussian
    penalized = draws.values.max() == draws.values.min() > archive.values[centres].max()
    if draws.failed.mean() < NEARLY_ALL and not penalized:
        return gaussian
    radius = np.median(squared_radii(gaussian.whiten(draws.points)))
    return Gaussian(gaussian.mean, gaussian.factor * np.sqrt(np.clip(radius / OUTSKIRTS, 0.1, 1)))


def rescued(state: State, archive: Archive, lower: Array, upper: Array) -> State:
    """While every centre and most draws have failed, or have given one value such as a penalty, go to the best run.

    `archive` is from before the fit, which may have ended in a restart.
    """
    levels, draws = archive.values[archive.centres], archive.values[archive.links > OUTSIDE]
    if not len(levels) or len(draws) < LEAST_DRAWS or archive.failed.all():
        return state
    level, best = np.fmax.reduce(levels), np.nanargmin(archive.values)
    alike = np.isnan(draws) if np.isnan(level) else draws == level
    if alike.mean() <= MOST or (levels < level).any() or archive.values[best] >= level:
        return state
    gaussian = Gaussian(np.clip(archive.points[best], lower, upper), state.gaussian.factor)
    return replace(state, gaussian=gaussian, belief=None, champion=state.champion if np.isnan(level) else None)

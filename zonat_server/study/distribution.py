"""What the method knows, in the user's names, units and sign."""

import dataclasses
import logging

import numpy as np

from zonat_client.errors import NoAnswerError
from zonat_client.records import Best, Distribution, Effect, Slice
from zonat_server.arrays import Array
from zonat_server.optimizers.base import Summary
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow
from zonat_server.study.answer import answer
from zonat_server.study.blas import single_threaded
from zonat_server.study.elements import Elements
from zonat_server.study.history import History
from zonat_server.study.learner import Learner
from zonat_server.study.space import Space

STRONGEST = 50  # main effects; as many interactions, and slices
LARGEST_HESSIAN = 300

logger = logging.getLogger(__name__)


def distribution(database: Database, learner: Learner, study: StudyRow) -> Distribution:
    """Effects and slices come from the runs' values, so they are given only where one goal is the mean of those."""
    with learner.turn, learner.caught_up(database, study, everything=True) as state:
        summary = learner.method(study.budget).describe(state)
    found, (goal, *others) = in_users_terms(learner.space, summary, learner.sign), learner.spec.problem.goals
    if others or goal.term.risks or not study.logged:
        return found
    try:
        best = answer(database, learner, study)
        with single_threaded(), np.errstate(all="ignore"):
            effects, slices = _analysed(learner, History(database, learner, study), best, summary)
    except NoAnswerError:
        return found
    except Exception:
        logger.exception("study %r: its distribution comes without effects and slices", study.name)
        return found
    return dataclasses.replace(found, effects=effects, slices=slices)


def _analysed(learner: Learner, history: History, best: Best, summary: Summary) -> tuple[list[Effect], list[Slice]]:
    """The method's domain may end with the scenario, which is averaged over."""
    from zonat_server.optimizers.insight.anova import analyse  # SciPy is slow to load

    space, domain = learner.space, learner.domain
    averaged = range(space.domain.size, domain.size)
    point = np.r_[space.to_points(space.from_params([best.params]))[0], np.zeros(len(averaged))]
    suspected = [e.coordinates for e in sorted(summary.effects, key=lambda e: -e.size) if len(e.coordinates) > 1]
    if not (anova := analyse(domain, point, learner.results(history.entries), suspected)):
        return [], []

    found = [e for e in anova.effects() if max(e.term) not in averaged and np.isfinite(e.high)]
    found.sort(key=lambda effect: -effect.size)
    alone, together = ([e for e in found if (len(e.term) > 1) == joint][:STRONGEST] for joint in (False, True))
    effects = [Effect(tuple(space.names[i] for i in e.term), e.size, (e.low, e.high)) for e in alone + together]

    active, elements, slices = domain.active(point[None])[0], Elements(space), []
    coordinates = [effect.term[0] for effect in alone if active[effect.term[0]]]
    for i, (points, values, margins) in zip(
        coordinates, anova.slices(domain, point, coordinates, averaged), strict=True
    ):
        lines = np.clip(learner.sign * values + np.outer([0, -1, 1], margins), *history.possible)
        if len(points) > 1 and np.isfinite(lines).all():
            slices.append(Slice(space.names[i], elements.settings(i, points[:, i]), *lines.tolist()))
    return sorted(effects, key=lambda effect: -effect.size), slices


def _listed(array: Array | None) -> list | None:
    return array.tolist() if array is not None and np.isfinite(array).all() else None


@np.errstate(all="ignore")
def in_users_terms(space: Space, summary: Summary, sign: float) -> Distribution:
    domain = space.domain
    stretch = space.units.stretch(summary.mean)  # dx/dz
    gradient = None if summary.gradient is None else sign * summary.gradient / stretch
    hessian = None
    if summary.hessian is not None and domain.size <= LARGEST_HESSIAN:
        hessian = sign * summary.hessian / np.outer(stretch, stretch)
        if gradient is not None:  # on a log scale z is curved in x
            hessian -= np.diag(np.where(domain.log, gradient * domain.step / stretch, 0))
    return Distribution(
        names=space.names,
        mean=space.free_values(summary.mean),
        spread=np.nan_to_num(summary.spread * stretch).tolist(),
        gradient=_listed(gradient),
        hessian=_listed(hessian),
        effects=[],
    )

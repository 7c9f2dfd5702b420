"""What an answer's surroundings add to it: ranges, bounds that hold it back, and a forecast."""

import dataclasses
import logging
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from zonat_client.parameters import Scalar
from zonat_client.records import Best, Forecast
from zonat_server.arrays import Array
from zonat_server.optimizers.insight.forecast import FEWEST_RUNS, Signs, forecast, least_worthwhile
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow
from zonat_server.study.blas import single_threaded
from zonat_server.study.elements import Elements
from zonat_server.study.history import borrowed_fit, possible
from zonat_server.study.learner import Learner
from zonat_server.study.space import Space

if TYPE_CHECKING:
    from zonat_server.optimizers.insight.ranges import Surroundings

MOST_RANGED = 200  # parameters
WINDOW = 400  # results before the search's last quarter, and before its end
LAG = 0.1  # the share of results that a fit may not have seen, which saves making another
BORROWED_RUNS, BORROWED_WIDTH = 200, 40  # of the default method's fit, for a method that has none

logger = logging.getLogger(__name__)


def with_insight(best: Best, database: Database, learner: Learner, study: StudyRow) -> Best:
    """Where the runs' values are not the goal's term, or no setting keeps the limits, there is nothing to add."""
    if not (learner.parts.plain and best.feasible and study.logged >= FEWEST_RUNS):
        return best
    try:
        with np.errstate(all="ignore"):
            return _added(best, database, learner, study)
    except Exception:
        logger.exception("study %r: its answer comes without ranges and a forecast", study.name)
        return best


def _added(best: Best, database: Database, learner: Learner, study: StudyRow) -> Best:
    from zonat_server.optimizers.insight.ranges import Surroundings  # SciPy is slow to load

    space, (search, state) = learner.space, _fitted(database, learner, study, best.confirmed)
    if not (state and (fit := search.family.standing(state.position, state.fit)[1])):
        return best
    near = Surroundings(search.family, fit, state.runs, space.to_points(space.from_params([best.params]))[0])
    with single_threaded():
        if not near.known:
            return best
        best = dataclasses.replace(best, forecast=_forecast(best, near, database, learner, study))
        if space.domain.size > min(MOST_RANGED, state.seen):
            return best
        held_back = tuple(space.names[i] for i in near.held_back())
        return dataclasses.replace(best, ranges=_in_users_terms(space, near, best), held_back=held_back)


def _fitted(database: Database, learner: Learner, study: StudyRow, confirmed: bool) -> tuple[Any, Any]:
    """The default method and its state. A study by another method gets them only for its confirmed answer."""
    from zonat_server.optimizers.default.search import Search

    with learner.turn:
        if isinstance(method := learner.method(study.budget), Search):
            with learner.caught_up(database, study) as state:
                if state.fit and state.seen >= (1 - LAG) * study.logged:
                    return method, state
            with learner.caught_up(database, study, everything=True) as state:
                return method, state
    if not confirmed:
        return None, None
    with database.read() as tables:
        entries = tables.log(study.id, max(study.logged - BORROWED_RUNS, 0), study.logged)
    return borrowed_fit(learner, entries, BORROWED_RUNS, BORROWED_WIDTH)


def _in_users_terms(space: Space, near: "Surroundings", best: Best) -> dict[str, tuple[Scalar, ...]]:
    """The answer's own setting is given to the last digit."""
    ranges, elements = {}, Elements(space)
    for i, coordinates in near.ranges().items():
        settings, own = elements.settings(i, coordinates), elements.of(i, best.params)
        ranges[space.names[i]] = tuple(
            own if x == near.answer[i] else s for x, s in zip(coordinates, settings, strict=True)
        )
    return ranges


def _forecast(
    best: Best, near: "Surroundings", database: Database, learner: Learner, study: StudyRow
) -> Forecast | None:
    """Imported results count towards what is known, but twice the budget repeats only the study's own."""
    domain, last = learner.space.domain, study.logged
    if (own := last - study.imported) < FEWEST_RUNS:
        return None

    def values(after: int, until: int) -> Array:
        """Of the runs that kept the limits."""
        with database.read() as tables:
            results = learner.results(tables.log(study.id, max(after, until - WINDOW), until))
        return results.values[np.isfinite(results.values) & (np.asarray(results.excesses) <= 0).all(1)]

    # The confirmation runs correct the model, which is the sharper where they agree.
    low, high = sorted(learner.sign * end for end in best.interval or (best.value, best.value))
    value = min(max(near.value, low), high)
    before, lately = values(0, last - own // 4), values(last - own // 4, last)
    if not (len(before) and len(lately)):
        return None
    start = values(0, 1) if best.start_value is None else np.array([learner.sign * best.start_value])
    start = np.r_[start, before][0]
    if not (least := least_worthwhile(value, abs(start - value) or abs(np.median(lately) - value), near.noise)):
        return None
    floor = min(learner.sign * end for end in possible(learner.sign * np.r_[before, lately, start, value]))
    tried_all = not near.noise and math.log(len(np.unique(near.runs.sites)) + 0.5) > np.log(domain.levels).sum()
    room = 0.0 if tried_all else max(high - floor, 0.0)
    signs = Signs(near.doubt, before.min() - lately.min(), near.scatter, near.caution, room, domain.size)
    found = forecast(signs, least, near.noise)
    if not np.isfinite(found).all():
        return None
    return Forecast(found.gain, (found.low, found.high), found.worthwhile)

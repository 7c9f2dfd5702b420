"""How a budget is shared between search and confirmation."""

import math
from typing import Protocol

from zonat_client import limits
from zonat_client.spec import StudySpec
from zonat_server.store.rows import StudyRow
from zonat_server.store.tables import Tables
from zonat_server.study.parts import Parts

STRAGGLER_SHARE = 0.1  # of a round's search trials may still be out when its recommendation is frozen
SHORT_ROUND = 200  # trials, below which that share shrinks, since the last few results then tell the most
HURRIED_SHARE = 1 / 3  # or so many, if a deadline has ended the search
SLOW_SHARE = 0.2  # of the trials after that, when the next stage is planned
MOST_SHARE = 0.25  # of the budget, which noise or the terms may claim for the confirmation
IN_TAIL, A_SCENARIO = 15, 3  # confirmation runs
RESIZING = 0.7  # the noise's claim is weighed again whenever the runs that are left have shrunk to this


class Question(Protocol):
    """What a study asks about."""

    spec: StudySpec
    parts: Parts


def confirmation_runs(budget: int) -> int:
    """3 of 40, 13 of 200, 44 of 2,000, 224 of 10,000. The run-off comes out of these."""
    return min(round(1.5 * max(0.65 * math.sqrt(budget), 0.015 * budget) - 0.5), budget // 3, max(budget // 14, 3))


def usual_runs(asked: Question, budget: int) -> int:
    """Risks, scenarios and fronts call for more than a mean does."""
    terms = asked.parts.terms
    runs = max(IN_TAIL / terms.tail * (terms.tail < 1), A_SCENARIO * terms.scenarios * (terms.scenarios > 1))
    if len(terms.goals) > 1:  # the models learn from these runs too, so each answer needs few
        return max(confirmation_runs(budget), min(limits.FRONT * (A_SCENARIO if runs else 1), budget // 3))
    return max(confirmation_runs(budget), math.floor(min(runs, MOST_SHARE * budget)))


def reserve(asked: Question, budget: int) -> int:
    """The runs kept for the answer, before the noise is known."""
    if asked.spec.confirm is not None:
        return min(asked.spec.confirm, budget - 1)
    return usual_runs(asked, budget)


def round_reserve(asked: Question, study: StudyRow, budget: int) -> int:
    """A short later round keeps less, or it would be mostly confirmation."""
    runs = reserve(asked, budget)
    if study.round and asked.spec.confirm is None:
        return min(runs, max((budget - study.round_start) // 3, (runs + 1) // 2, 3))  # with fewer, the start gets none
    return runs


def search_end(asked: Question, study: StudyRow) -> int:
    return study.budget - round_reserve(asked, study, study.budget)


def search_room(study: StudyRow) -> int:
    if study.frozen:
        return 0
    for_noise = min(study.reserve, (study.budget - study.round_start) // 3) * (study.search_end < study.budget)
    return min(study.search_end, study.budget - for_noise) - study.planned


def reserve_is_due(asked: Question, study: StudyRow) -> bool:
    """Whether to ask now how many runs the noise calls for after the search."""
    due_with = min(MOST_SHARE * study.budget, RESIZING * study.sized_with or math.inf)
    spec = asked.spec
    free = spec.confirm is None and spec.method == "auto" and len(spec.goals) == 1 and study.search_end < study.budget
    return bool(free and study.succeeded and search_room(study) > 0 and study.budget - study.planned <= due_with)


def can_confirm(tables: Tables, study: StudyRow) -> bool:
    """Whether the next stage after the search should be planned now. Comparisons come last."""
    if study.planned >= study.budget:
        return bool(study.compare_planned < study.compare_runs and study.succeeded and not study.unfinished)
    if search_room(study) > 0:
        return False
    if study.frozen:
        planned, unfinished = tables.count_confirmation(study.id, study.round)
        return unfinished <= SLOW_SHARE * planned
    trials = study.planned - study.round_start
    stragglers = min(STRAGGLER_SHARE * trials, max(STRAGGLER_SHARE * trials**2 / SHORT_ROUND, 1))
    hurried = study.budget < study.granted
    return bool(study.succeeded and study.unfinished <= (HURRIED_SHARE * trials if hurried else stragglers))

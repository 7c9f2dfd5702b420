"""How a budget is shared between search and confirmation."""

import math

from zonat_server.store.rows import StudyRow
from zonat_server.store.tables import Tables

STRAGGLER_SHARE = 0.1  # of a round's search trials may still be out when its recommendation is frozen
SLOW_SHARE = 0.2  # of the trials after that, when the next stage is planned


def confirmation_runs(budget: int) -> int:
    """3 of 40, 13 of 200, 44 of 2,000, 224 of 10,000. The run-off comes out of these."""
    return min(round(1.5 * max(0.65 * math.sqrt(budget), 0.015 * budget) - 0.5), budget // 3, max(budget // 14, 3))


def search_runs(budget: int) -> int:
    return budget - confirmation_runs(budget)


def search_room(study: StudyRow) -> int:
    return 0 if study.frozen else search_runs(study.budget) - study.planned


def can_confirm(tables: Tables, study: StudyRow) -> bool:
    """Whether the next stage after the search should be planned now."""
    if study.planned >= study.budget or search_room(study) > 0:
        return False
    if study.frozen:
        planned, unfinished = tables.count_confirmation(study.id, study.round)
        return unfinished <= SLOW_SHARE * planned
    return bool(study.succeeded and study.unfinished <= STRAGGLER_SHARE * (study.planned - study.round_start))

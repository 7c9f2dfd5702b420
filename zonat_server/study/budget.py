"""How a budget is shared between search and confirmation."""

import math

from zonat_server.store.rows import StudyRow

STRAGGLER_SHARE = 0.1  # of a round's search trials may still be out when its recommendation is frozen


def confirmation_runs(budget: int) -> int:
    """13 of 200, 44 of 2,000, 224 of 10,000. Two in three are of the recommendation, the rest of the start."""
    return min(round(1.5 * max(0.65 * math.sqrt(budget), 0.015 * budget) - 0.5), budget // 3)


def search_runs(budget: int) -> int:
    return budget - confirmation_runs(budget)


def search_room(study: StudyRow) -> int:
    return 0 if study.frozen else search_runs(study.budget) - study.planned


def can_confirm(study: StudyRow) -> bool:
    """Whether the rest of the budget should now go to confirmation runs."""
    if study.planned >= study.budget or search_room(study) > 0:
        return False
    most_are_in = study.unfinished <= STRAGGLER_SHARE * (study.planned - study.round_start)
    return bool(study.frozen or (study.succeeded and most_are_in))

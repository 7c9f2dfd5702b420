"""A study's budget changes: what goes to the search, what to the confirmation, and when a new round begins."""

import copy
from bisect import bisect_right

from zonat_client import limits
from zonat_client.errors import InvalidInputError
from zonat_server.store.rows import StudyRow
from zonat_server.study.budget import MOST_SHARE, reserve, round_reserve, search_end, search_room
from zonat_server.study.learner import Learner
from zonat_server.study.ledger import Ledger

FEWEST = 2  # confirmation runs, however far the budget is lowered
# In reserves: a raise that pays for a new round, and the search that smaller ones must add up to.
AMPLE_RAISE, AMPLE_SEARCH = 1.5, 2


def check_method(learner: Learner, budget: int) -> None:
    """Refuse a budget that is too small for it."""
    copy.copy(learner).method(budget)  # a fit may be using the one that the learner holds


def workable(learner: Learner, study: StudyRow, budget: int) -> int:
    """At least `budget` and what the method needs, as far as the user allows."""
    while budget < study.granted:
        try:
            check_method(learner, budget)
            return budget
        except InvalidInputError:
            budget += 1 + budget // 4
    return study.granted


def budget_to_confirm(learner: Learner, study: StudyRow, searched: int) -> int:
    """The budget whose search is over after so many trials."""
    budgets = range(limits.BUDGET + 1)
    largest = bisect_right(budgets, searched, 1, key=lambda b: b - round_reserve(learner, study, b)) - 1
    return max(largest, searched + _fewest(learner))


def _fewest(learner: Learner) -> int:
    return FEWEST if learner.spec.confirm is None else min(FEWEST, learner.spec.confirm)


def end_search(ledger: Ledger, learner: Learner, least_reserve: int = 0) -> None:
    study = ledger.study
    ledger.withdraw(enqueued_too=True)
    searched = max(study.planned, 1)
    budget = max(budget_to_confirm(learner, study, searched), searched + least_reserve)
    allot(ledger, learner, workable(learner, study, budget))
    study.search_end = min(study.search_end, searched)
    _stop_if_broken(ledger)


def allot(ledger: Ledger, learner: Learner, budget: int) -> None:
    study, before = ledger.study, ledger.study.budget
    if budget == before:
        return
    study.budget = budget
    confirmed, _ = ledger.tables.count_confirmation(study.id, study.round)
    if budget > before:
        if confirmed:
            _go_on(ledger, learner, confirmed)
        else:
            study.frozen, study.search_end = False, search_end(learner, study)
    elif confirmed:
        study.search_end = min(study.search_end, budget)
        _withdraw_beyond(ledger, budget)
    else:
        _shorten(ledger, learner, before)
    if not study.frozen and study.budget - study.planned > MOST_SHARE * study.budget:
        study.reserve = study.sized_with = 0  # it is sized again, nearer the end


def _go_on(ledger: Ledger, learner: Learner, confirmed: int) -> None:
    """After a raise, in a round whose confirmation has begun.

    Small raises go to that confirmation at first, and then to the search. The confirmed answer stands meanwhile.
    """
    study, tables = ledger.study, ledger.tables
    kept, spare = reserve(learner, study.budget), study.budget - study.planned
    searched = tables.count_searched_since(study.id, study.round)
    if spare >= AMPLE_RAISE * kept or searched >= AMPLE_SEARCH * kept:
        ledger.withdraw()
        searched = tables.count_searched_since(study.id, study.round)
        study.round, study.round_start = study.round + 1, study.planned - searched
        study.reserve = study.sized_with = 0
        study.frozen, study.search_end = False, search_end(learner, study)
        return
    surplus = tables.count_all_confirmations(study.id) + spare - max(kept, study.reserve)
    if searched or (surplus > AMPLE_RAISE * kept and 2 * confirmed >= kept and not tables.count_ready(study.id)):
        study.frozen, study.search_end = False, study.budget


def _shorten(ledger: Ledger, learner: Learner, before: int) -> None:
    """A round that is still searching keeps some runs to confirm its answer."""
    study, fewest = ledger.study, _fewest(learner)
    study.search_end = max(1, min(study.search_end, search_end(learner, study)))
    ledger.withdraw(-search_room(study))
    _withdraw_beyond(ledger, study.budget - fewest)
    if study.round and search_room(study) <= 0 and study.planned - study.round_start < reserve(learner, study.budget):
        study.round, study.frozen = study.round - 1, True  # a raise taken back: the earlier confirmation stands
    else:
        study.budget = max(study.budget, min(study.planned + fewest, before))
    _stop_if_broken(ledger)


def _withdraw_beyond(ledger: Ledger, planned: int) -> None:
    study = ledger.study
    ledger.withdraw(study.planned - planned, enqueued_too=True)
    if study.planned > study.budget:
        handed_out, owed = study.planned + study.compare_planned, study.compare_runs - study.compare_planned
        taken = f"{handed_out} trials have been handed out" + f" and {owed} are kept for comparisons" * bool(owed)
        remedy = "; finish ends the search now" * (not study.frozen)
        raise InvalidInputError(f"budget: {taken}, so {study.budget + study.compare_runs} is too low{remedy}")


def _stop_if_broken(ledger: Ledger) -> None:
    if ledger.study.failed and not ledger.study.succeeded:
        ledger.stop_if_broken()

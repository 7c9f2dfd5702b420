"""What the user can do to a study that is under way. Each is safe to repeat."""

import math

from zonat_client.errors import InvalidInputError
from zonat_client.records import Steering
from zonat_client.sentences import moment
from zonat_server.study import comparing, deadline, views
from zonat_server.study.allotting import allot, check_method, end_search
from zonat_server.study.learner import Learner
from zonat_server.study.ledger import Ledger

DAY = 86_400


def set_budget(ledger: Ledger, learner: Learner, total: int) -> None:
    """The total counts the runs that comparisons have added. Once the search is over, those are the first to go."""
    study = ledger.study
    if study.frozen and (surplus := study.budget + study.compare_runs - total) > 0:
        comparing.take_back(ledger, surplus)
    if (compared := study.compare_runs) >= total:
        raise InvalidInputError(f"budget: comparisons alone take {compared} runs, so {total} is too low")
    check_method(learner, total - compared)
    grant(ledger, learner, total - compared)


def grant(ledger: Ledger, learner: Learner, budget: int) -> None:
    study = ledger.study
    if study.until is not None and budget > study.budget and (study.until <= ledger.now or views.finished(study)):
        study.until = None  # it has done its work, and would undo the raise
    study.granted = budget
    _spend_the_grant(ledger, learner)


def _spend_the_grant(ledger: Ledger, learner: Learner) -> None:
    study = ledger.study
    allot(ledger, learner, study.granted)
    study.granted, study.pace_due = study.budget, 0.0
    deadline.keep(ledger, learner)


def steer(ledger: Ledger, learner: Learner, action: Steering) -> None:
    study = ledger.study
    if action != Steering.FINISH:
        study.paused = action == Steering.PAUSE and not views.finished(study)
    elif not study.stopped:
        study.granted, study.until, study.paused = study.budget, None, False
        if not study.frozen and not views.finished(study):
            end_search(ledger, learner, study.reserve)
            study.granted = study.budget


def set_deadline(ledger: Ledger, learner: Learner, until: float | None) -> None:
    study = ledger.study
    if until == study.until:
        return
    if until is not None and not ledger.now - DAY < until < math.inf:
        meant = f", which was {moment(until)}" if 0 <= until < ledger.now else ""
        raise InvalidInputError(f"until must be a time to come, in seconds since 1970, not {until:.15g}{meant}")
    # An earlier one leaves no more time, and must not reopen a search that is over.
    earlier = until is not None and until < (study.until or ledger.now)
    study.until, study.until_set_at, study.pace_due = until, ledger.now, 0.0
    if earlier:
        deadline.keep(ledger, learner)
    else:
        _spend_the_grant(ledger, learner)

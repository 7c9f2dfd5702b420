import math

import pytest

from tests.server.study.support import SPACE, bowl, spend
from zonat_client import Failure, NoAnswerError, Receipt, TrialState, limits
from zonat_client.records import StudyState


def test_values_that_are_not_finite_are_failures(client):
    study = client.create_study("demo", SPACE, budget=60, seed=1)
    study.tell_many(zip(study.ask(3), [math.nan, math.inf, -math.inf], strict=True))
    with pytest.raises(NoAnswerError, match="no trial has succeeded"):
        study.best()
    spend(study, most=1)
    assert math.isfinite(study.best().value)
    spend(study)
    assert [(t.value, t.failure) for t in study.trials()][:3] == [(None, Failure.NON_FINITE)] * 3
    assert (study.status().failed, study.status().succeeded) == (3, 57)
    assert all(map(math.isfinite, (study.best().value, *study.best().interval)))


@pytest.mark.parametrize(("budget", "tried"), [(100, 8), (4, 3), (1, 1)])
def test_a_broken_objective_stops_the_study_and_costs_nothing(client, budget, tried):
    study = client.create_study("demo", SPACE, budget=budget, seed=1)
    while trials := study.ask():
        study.fail(trials[0], "NameError: typo")
    status = study.status()
    assert (status.state, status.evaluations, trials.finished) == (StudyState.STOPPED, 0, True)
    assert [trial.state for trial in study.trials()] == [TrialState.REFUNDED] * tried
    with pytest.raises(NoAnswerError, match="NameError: typo"):
        study.best()

    study = client.create_study("demo", SPACE, budget=budget)
    assert len(spend(study)) == study.status().succeeded == budget


@pytest.mark.parametrize(("message", "place"), [("NameError: typo", 7), ("diverged", 30)])
def test_quick_failures_do_not_stop_a_study_whose_first_trials_are_still_out(study, message, place):
    quick = study.ask(60)
    slow = quick.pop(place)
    for trial in quick:
        study.fail(trial, message)
    assert study.status().state == StudyState.SEARCHING
    study.tell(slow, 1.0)
    assert (study.status().failed, study.status().succeeded) == (59, 1)


def test_a_late_success_starts_a_stopped_study_again(study):
    *first, late_failure, late_success = study.ask(10)
    for trial in (*first, late_failure):
        study.fail(trial, "NameError: typo")
    assert (study.status().state, study.status().failed) == (StudyState.STOPPED, 0)
    assert study.fail(first[0], "NameError: typo") == Receipt.DUPLICATE
    study.tell(late_success, 1.0)
    assert len(spend(study)) == 99


def test_failed_confirmation_runs_are_reported(study):
    fails = iter([False, True])
    spend(study, lambda trial: math.nan if trial.role == "confirm" and next(fails, False) else bowl(trial))
    best, runs = study.best(), [trial for trial in study.trials() if trial.role == "confirm"]
    assert best.failed_runs == sum(trial.value is None for trial in runs) > 0
    assert best.value == pytest.approx(sum(trial.value or 0 for trial in runs) / best.runs)


def test_an_answer_that_never_ran_is_not_confirmed(study):
    spend(study, lambda trial: math.nan if trial.role == "confirm" else bowl(trial))
    best = study.best()
    assert (best.confirmed, best.runs, best.gain) == (False, 0, None)
    assert best.failed_runs > 0


def test_a_long_message_keeps_its_start_and_its_end(study):
    study.fail(study.ask()[0], "start" + "x" * 10**6 + "end \ud800")
    message = next(study.trials()).message
    assert len(message) <= limits.MESSAGE_LENGTH
    assert message.startswith("start")
    assert message.endswith("end ?")

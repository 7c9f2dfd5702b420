"""Finishing, pausing, and changing the budget of a study that is under way."""

import pytest

from tests.server.study.support import SPACE, bowl, open_client, spend
from zonat_client import ConflictError, InvalidInputError
from zonat_client.records import StudyState

AFTER_THE_SEARCH = ("confirm", "confirm-start", "run-off")


def searched(trials):
    return sum(trial.role not in AFTER_THE_SEARCH for trial in trials)


def create(client, budget=100, **options):
    return client.create_study("demo", SPACE, budget=budget, **{"seed": 1, "method": "random"} | options)


@pytest.mark.parametrize("method", ["auto", "finite-difference-newton"])
@pytest.mark.parametrize("done", [0, 31])
def test_finish_confirms_now_and_outlasts_a_restart_a_retry_and_the_old_definition(tmp_path, method, done):
    with open_client(tmp_path / "a.db") as client:
        spend(study := create(client, 5000, method=method), most=done)
        budget = study.finish().budget
        assert study.status().state == (StudyState.CONFIRMING if done else StudyState.SEARCHING)
    with open_client(tmp_path / "a.db") as client:
        study = create(client, 5000, method=method)
        rest = spend(study, most=1)
        assert (study.finish().budget, study.resume().budget) == (budget, budget)
        rest += spend(study)
        assert searched(rest) == (0 if done else 1)
        assert study.best().confirmed
        assert study.best().evaluations == budget < done + 20


def test_finish_drops_what_is_queued_and_waits_for_what_is_out(study):
    spend(study, most=20)
    out = study.ask(10)
    study.enqueue({"x": 1, "y": 1})
    study.finish()
    assert (study.ask(), study.ask().finished) == ([], False)
    study.tell_many((trial, bowl(trial)) for trial in out)
    assert {trial.role for trial in spend(study)} == {"confirm", "confirm-start"}


def test_a_finished_search_goes_on_with_a_budget_that_is_new(client, study):
    spend(study, most=20)
    study.finish()
    spend(study)
    assert searched(spend(create(client, 60))) > 30
    assert study.best().evaluations == 60


def test_a_pause_hands_out_nothing_takes_results_and_outlasts_a_restart(tmp_path):
    with open_client(tmp_path / "a.db") as client:
        told, returned = (study := create(client)).ask(2)
        assert study.pause().state == study.pause().state == StudyState.PAUSED
        study.release([returned])
    with open_client(tmp_path / "a.db") as client:
        study = create(client, 110)
        study.tell(told, 1.0)
        assert (study.ask(), study.ask().finished, study.status().succeeded) == ([], False, 1)
        assert study.resume().state == StudyState.SEARCHING
        assert spend(study)[0].id == returned.id
        assert study.pause().state == StudyState.FINISHED
        assert study.set_budget(200).state == StudyState.SEARCHING


@pytest.mark.parametrize(("lowered", "spent"), [(30, 32), (31, 32), (32, 32), (40, 40)])
def test_a_lowered_budget_ends_confirmed(client, lowered, spent):
    spend(study := create(client, method="auto"), most=30)
    assert study.set_budget(lowered).budget == study.set_budget(lowered).budget == spent
    spend(study)
    assert (study.best().evaluations, study.best().confirmed) == (spent, True)


def test_an_old_definition_never_changes_the_budget(client, study):
    create(client, 300)
    study.set_budget(50)
    assert [create(client, budget).status().budget for budget in (100, 300, 1, 70)] == [50, 50, 50, 70]


@pytest.mark.parametrize("step", [2, 5, 10, 20])
def test_small_raises_add_up_to_more_search(study, step):
    spend(study)
    more = []
    for budget in range(100 + step, 221, step):
        study.set_budget(budget)
        more += spend(study)
        assert study.status().finished
    assert len(more) == 120
    assert searched(more) >= 0.55 * len(more)
    last_confirmed = max(at for at, trial in enumerate(more) if trial.role == "confirm")
    assert searched(more[:last_confirmed]) >= 0.4 * len(more)  # and the answer has drawn on it
    assert study.best().confirmed


@pytest.mark.parametrize("confirm", [0, 1, 40])
def test_confirm_keeps_that_many_runs(client, confirm):
    assert searched(spend(study := create(client, confirm=confirm))) == 100 - confirm
    assert study.best().confirmed == bool(confirm)


def test_finish_keeps_the_runs_that_confirm_names(client):
    spend(study := create(client, 1000, confirm=40), most=10)
    study.finish()
    assert len(spend(study)) == 40


def test_confirm_must_leave_a_search_and_cannot_change(client):
    with pytest.raises(InvalidInputError, match="leave none of a budget of 100"):
        create(client, confirm=100)
    create(client, confirm=20)
    assert create(client, 1).status().spec.confirm == 20
    with pytest.raises(ConflictError, match="confirm = 20"):
        create(client, confirm=30)


def test_comparisons_come_on_top_of_a_definitions_budget(client, study):
    spend(study)
    assert (study.compare(runs=30).budget, study.status().state) == (160, StudyState.CONFIRMING)
    assert len(spend(study)) == 60
    assert create(client, 150).status().state == StudyState.SEARCHING
    assert len(spend(study)) == 50
    assert study.set_budget(260).budget == 260
    assert len(spend(study)) == 50


def test_active_at_follows_issues_and_results(study, clock):
    assert study.status().active_at is None
    (trial,), issued_at = study.ask(), clock.now
    clock.now += 5
    study.renew([trial])
    assert study.status().active_at == issued_at
    study.tell(trial, 1.0)
    assert study.status().active_at == issued_at + 5

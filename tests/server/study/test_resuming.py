import sqlite3
from contextlib import closing

import pytest

from tests.server.study.support import SPACE, bowl, issued, open_client, spend
from zonat_client import ConflictError, Float, InvalidInputError, Receipt
from zonat_client.spec import StudySpec


@pytest.mark.parametrize("method", ["auto", "stein-newton"])
def test_restarts_and_readers_change_nothing(tmp_path, client, method):
    whole = client.create_study("whole", SPACE, budget=300, seed=5, method=method)
    expected, pieces = spend(whole), []
    for most in (37, 1, 200, 55, None):
        with open_client(tmp_path / "a.db") as reopened:
            study = reopened.create_study("pieces", SPACE, budget=300, seed=5, method=method)
            pieces += spend(study, most=most)
            best = study.best()
            study.distribution()
    assert issued(pieces) == issued(expected)
    assert best == whole.best()


@pytest.mark.parametrize("change", ["DELETE FROM checkpoints", "UPDATE checkpoints SET state = substr(state, 1, 999)"])
def test_the_log_alone_rebuilds_the_state(tmp_path, client, change):
    def history(client):
        study = client.create_study("demo", SPACE, budget=100, seed=5)
        spend(study, most=20)
        study.add({"x": 1, "y": -2}, 0.0)
        study.enqueue({"x": 0.5, "y": 0})
        spend(study)
        study.set_budget(200)
        spend(study, most=30)
        return study

    with open_client(tmp_path / "a.db") as first:
        history(first)
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection, connection:
        assert connection.execute(change).rowcount == 1
    with open_client(tmp_path / "a.db") as second:
        assert issued(spend(second.study("demo"))) == issued(spend(history(client)))


def test_a_reader_between_an_import_and_the_next_ask_changes_nothing(client):
    def history(name, read):
        study = client.create_study(name, SPACE, budget=60, seed=5)
        study.add_many([({"x": x, "y": y}, (x - 1) ** 2 + (y + 2) ** 2) for x in (-1, 0, 2) for y in (-3, -1, 1)])
        read(study)
        return issued(spend(study))

    assert history("read", lambda study: study.best()) == history("unread", lambda study: None)


def test_a_raised_budget_goes_on_from_what_was_learnt(client):
    study = client.create_study("demo", SPACE, budget=100, seed=2)
    spend(study)
    study = client.create_study("demo", SPACE, budget=200)
    assert not study.best().confirmed
    assert study.best().params == pytest.approx({"x": 1, "y": -2}, abs=0.2)
    more = spend(study)
    best = study.best()
    assert (len(more), best.evaluations) == (100, 200)
    assert best.runs == sum(trial.role == "confirm" for trial in more)


def test_a_small_raise_confirms_the_same_point_further(study):
    spend(study)
    before = study.best()
    study.set_budget(106)
    spend(study)
    after = study.best()
    assert (after.params, after.runs + after.start_runs) == (before.params, before.runs + before.start_runs + 6)
    assert after.runs >= before.runs + 3


def test_only_set_budget_lowers_and_not_below_what_is_out(client, study):
    spend(study, most=30)
    assert client.create_study("demo", SPACE, budget=50, method="random").status().budget == 100
    with pytest.raises(InvalidInputError, match="30 trials have been handed out"):
        study.set_budget(29)
    study.set_budget(50)
    assert len(spend(study)) == 20
    assert study.best().confirmed


def test_auto_records_a_lighter_estimator_for_thousands_of_parameters_and_resumes(client):
    space = {"w": Float(start=0, step=1, size=2001)}
    study = client.create_study("demo", space, budget=30)
    spend(study, lambda trial: trial.params["w"][0] ** 2, batch=30)
    assert client.create_study("demo", space, budget=30).status().spec.options == {"estimator": "ridge"}
    assert study.best().confirmed
    with pytest.raises(ConflictError, match="options was"):
        client.create_study("demo", space, budget=30, options={"estimator": "bayesian"})


def test_a_budget_too_small_for_the_method_is_refused(client):
    study = client.create_study("demo", SPACE, budget=100, method="finite-difference-newton")
    with pytest.raises(InvalidInputError, match="budget"):
        study.set_budget(3)
    assert len(spend(study)) == 100


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"parameters": {"x": SPACE["x"]}}, "parameter y was removed"),
        ({"parameters": SPACE | {"z": SPACE["x"]}}, "parameter z was added"),
        ({"parameters": SPACE | {"x": Float(-5, 6)}}, r"parameter x was .*high = 5.0.*now .*high = 6.0"),
        ({"goal": "maximize"}, "goal was 'minimize', now 'maximize'"),
        ({"method": "auto"}, "method was 'random'"),
        ({"seed": 2}, "seed was 1, now 2"),
    ],
)
def test_another_problem_is_refused_with_the_difference(client, study, change, difference):
    with pytest.raises(ConflictError, match=difference):
        client.create_study("demo", **{"parameters": SPACE, "budget": 500, "method": "random"} | change)
    assert study.status().budget == 100


def test_the_same_space_written_another_way_resumes(client, study):
    respelt = {"y": Float(-5, 5, start=0, step=2.5), "x": Float(-5.0, 5.0)}
    assert client.create_study("demo", respelt, budget=100, method="random").status().uid == study.status().uid


def register(client, model, **keywords):
    objective = {"command": "same", "file model.py": model}
    return client.register(StudySpec(name="demo", parameters=SPACE, budget=50, objective=objective), **keywords)


def test_an_edited_objective_is_refused_once_a_trial_has_succeeded(client):
    spend(register(client, "old"), most=1)
    with pytest.raises(ConflictError, match=r"objective:\n  file model\.py has changed\n.*--same-objective"):
        register(client, "new")
    register(client, "new", same_objective=True)
    assert register(client, "new").status().succeeded == 1


def test_an_objective_replaced_before_any_success_shuts_out_the_old_one(client):
    old = register(client, "old")
    failed, running = old.ask(2)
    old.fail(failed, "typo")
    new = register(client, "new")
    with pytest.raises(ConflictError, match="replaced"):
        old.tell(running, 1.0)
    assert new.tell(running.id, 1.0) == Receipt.SUPERSEDED
    assert len(spend(new)) == 50


def test_a_result_never_reaches_a_new_study_of_the_same_name(client, study):
    (trial,) = study.ask()
    client.delete_study("demo")
    client.create_study("demo", SPACE, budget=10).ask()
    with pytest.raises(ConflictError, match="replaced"):
        study.tell(trial, bowl(trial))


@pytest.mark.parametrize("done", [96, 100])
def test_a_raise_that_is_taken_back_keeps_the_confirmed_answer(study, done):
    spend(study, most=done)
    before = study.best()
    study.set_budget(1000)
    study.set_budget(100)
    assert len(spend(study)) == 100 - done
    after = study.best()
    assert (after.params, after.confirmed) == (before.params, True)
    assert after == before or done < 100
    study.set_budget(200)
    assert len(spend(study)) == 100
    assert study.best().confirmed

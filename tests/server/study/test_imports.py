"""Points that the user brings, and the replies that make such calls safe to repeat."""

import pytest

from tests.server.study.support import SPACE, issued, spend
from zonat_client import InvalidInputError
from zonat_client.records import EarlierResult
from zonat_client.transport import StudyRef
from zonat_server.store import tables as queries

POINTS = [{"x": x, "y": 0} for x in (1, 2, 3)]


def test_a_script_that_enqueues_three_points_is_run_five_times(study):
    for _ in range(5):
        assert [study.enqueue(point) for point in POINTS] == [1, 2, 3]
        spend(study, most=2)
    study.enqueue(POINTS[0], repeat=True)
    spend(study)
    assert [trial.params["x"] for trial in study.trials() if trial.role == "enqueued"] == [1, 2, 3, 1]
    assert study.enqueue(POINTS[1]) == 2  # even with no budget left


def test_a_point_that_a_broken_objective_failed_can_be_enqueued_again(study):
    study.enqueue(POINTS[0])
    while trials := study.ask():
        study.fail(trials[0], "NameError: typo")
    study.restart()
    assert study.enqueue(POINTS[0]) == study.ask()[0].id > 8


def test_enqueue_takes_no_more_steps_with_a_long_queue(client):
    study, studies = client.create_study("demo", SPACE, budget=10**5, method="random"), client._transport

    def steps(y):
        counted = []
        with studies.database.write() as tables:
            tables._run.__self__.set_progress_handler(lambda: counted.append(1), 10)
        study.enqueue({"x": 0, "y": y})
        return len(counted)

    short = steps(1)
    studies.enqueue(StudyRef("demo"), [{"x": at / 1000, "y": 0} for at in range(2000)], "")
    assert 0 < steps(2) <= short + 5


def test_scenarios_take_turns_and_an_import_names_its_own(client, study):
    seasons = client.create_study("seasons", SPACE, budget=30, scenarios=["wet", "dry"])
    for _ in range(3):
        seasons.enqueue(POINTS[0], repeat=True)
    assert [trial.scenario for trial in seasons.ask(3)] == ["wet", "dry", "wet"]
    seasons.add(POINTS[0], 1.0, scenario="dry")
    assert next(seasons.trials(3)).scenario == "dry"
    for name, scenario in (("seasons", None), ("seasons", "hot"), ("demo", "wet")):
        with pytest.raises(InvalidInputError, match="point 1: scenario must be"):
            client._transport.add(StudyRef(name), [EarlierResult(POINTS[0], 1.0, scenario=scenario)], "")


def test_replies_are_pruned_but_not_that_of_a_trial_still_out_nor_by_other_calls(client, study, monkeypatch):
    monkeypatch.setattr(queries, "REPLIES_KEPT", 5)

    def add():
        return client._transport.add(StudyRef("demo"), [EarlierResult(POINTS[0], 1.0)], "once")

    unheard, added = study.ask(request_id="unheard"), add()
    for number in range(60):
        study.tell(*(last := study.ask(request_id=str(number))), 1.0)
    with client._transport.database.read() as tables:
        assert tables._run("SELECT count(*) FROM replies").fetchone()[0] <= 12
    assert issued(study.ask(request_id="unheard")) == issued(unheard)
    assert issued(study.ask(request_id="59")) == issued(last)
    assert add() == added

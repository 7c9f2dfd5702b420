"""Steering, scenarios, fronts and files over gRPC: what crosses, how large it gets, and what older clients are told."""

import dataclasses
import math
import threading
from datetime import UTC, datetime, timedelta
from itertools import repeat

import grpc
import pytest
from google.protobuf.json_format import MessageToJson, Parse

from tests.server.study.support import SPACE, spend
from zonat_client import (
    Alternative,
    Best,
    Choice,
    Comparison,
    Distribution,
    Effect,
    Estimate,
    Float,
    Forecast,
    GoalEstimate,
    Int,
    InvalidInputError,
    LimitEstimate,
    NoAnswerError,
    NotFinishedError,
    Slice,
    connect,
    limits,
)
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_client.wire.zonat.v1.zonat_pb2_grpc import ZonatServiceStub
from zonat_server import open_local
from zonat_server.service.server import Server
from zonat_server.study.studies import Studies

MIXED = {"k": Int(0, 9), "c": Choice(["a", 2])}
POINT = {"k": 1, "c": 2}
FULL = Best(
    *(POINT, 1.5, (1.0, 2.0), 9, True, 4, 1, 0.0, 3, 2, 0.0, (-1.0, 1.0), True, "note"),
    outputs={"z": Estimate(1.0, None)},
    limits=(LimitEstimate("z <= 0", 1.0, (0.5, 2.0), 0.75),),
    feasibility=0.75,
    start_feasibility=0.0,
    alternatives=(Alternative(POINT, 2.0, None),),
    goals=(GoalEstimate("minimize z", 1.0, None), GoalEstimate("maximize y", 0.0, (0.0, 0.0))),
    front_size=7,
    scenarios={"wet": Estimate(0.0, None), 0: Estimate(1.0, (0.0, 2.0)), 0.5: Estimate(2.0, None)},
    comparisons={
        "new": Comparison(POINT, None, None, None, None),
        "mine": Comparison(POINT, 0.0, (-1.0, 1.0), 0.0, (0.0, 0.0), 5, 1, 0.0),
    },
    runs_to_settle=0,
    ranges={"k": (0, 3), "c": ("a", 2), "on": (False,)},
    held_back=("k",),
    forecast=Forecast(0.0, (0.0, 1.0), True),
)


def answering(monkeypatch, **replies):
    for call, reply in replies.items():
        monkeypatch.setattr(Studies, call, lambda *_, reply=reply: reply)


def test_every_field_of_an_answer_and_a_distribution_crosses(client, monkeypatch):
    plain = Best(POINT, 0.0, None, 0)
    assert all(getattr(FULL, each.name) != getattr(plain, each.name) for each in dataclasses.fields(Best)[1:])
    effects = [Effect(("k",), 1.0, (0.0, 2.0)), Effect(("k", "c"), 0.5)]
    slices = [Slice("c", ["a", 2], [1.0, 2.0], [0.0, 1.0], [2.0, 3.0])]
    distribution = Distribution(["k", "c"], [1, "a"], [1.0, 0.0], None, None, effects, slices)
    answering(monkeypatch, best=FULL, front=[FULL, plain], distribution=distribution)
    study = client.create_study("demo", MIXED, budget=10)
    assert repr((study.best(), study.front(), study.distribution())) == repr((FULL, [FULL, plain], distribution))


def test_large_answers_come_in_pages_or_say_what_they_leave_out(client, monkeypatch):
    study = client.create_study("demo", {"w": Float(0, 1, size=limits.COORDINATES)}, budget=10, method="random")
    point, names = {"w": [0.5] * limits.COORDINATES}, [f"{at:0150}" for at in range(limits.COORDINATES)]
    large = Best(point, 0.0, None, 1, ranges=dict.fromkeys(names, (0.0, 1.0)))
    front = [dataclasses.replace(large, value=at) for at in range(3)]
    larger = dataclasses.replace(large, alternatives=(Alternative(point, 0.0, None),) * 25)
    slices = [Slice(name, [0.0] * 10, *[[0.0] * 10] * 3) for name in names]
    answering(monkeypatch, front=front, best=larger, distribution=Distribution([], [], [], None, None, [], slices))
    assert study.front() == front
    assert study.best() == dataclasses.replace(large, note="Left out, as too large for a reply: the alternatives.")
    assert 1000 < len(sent := study.distribution().slices) < len(slices)
    assert sent == slices[: len(sent)]


def test_near_and_far_clients_steer_alike(client):
    def seen(client):
        def note(status):
            log.append(dataclasses.replace(status, uid="", created_at=0, active_at=bool(status.active_at)))

        log, more = [], {"scenarios": ["wet", 0, 0.5], "confirm": 12, "seed": 1}
        study = client.create_study("demo", SPACE, budget=200, **more)
        study.add({"x": 0, "y": 0}, 5.0, scenario=0.0)
        log += [study.enqueue({"x": 1, "y": 1}, repeat=again) for again in (False, False, True)]
        note(study.set_deadline(datetime(2100, 1, 1, tzinfo=UTC)))
        spend(study, most=20, batch=5)
        note(study.pause())
        assert (log[-1].state, log[-1].until, study.ask(), study.ask().finished) == ("paused", 4102444800, [], False)
        for call in (study.resume, lambda: study.set_deadline(None), study.finish):
            note(call())
        spend(study)
        note(study.compare({"mine": {"x": 2}}, runs=6))
        spend(study)
        best = study.wait()
        assert (best.comparisons["mine"].params, best.comparisons["mine"].runs) == ({"x": 2, "y": 0}, 6)
        note(client.create_study("next", SPACE, budget=50, start_from="demo", **more).status())
        trials = [dataclasses.replace(trial, issued_at=None, finished_at=None) for trial in study.trials()]
        return repr([log, trials, best])

    with open_local() as local:
        assert seen(client) == seen(local)


def test_the_largest_file_goes_whole_and_comes_back_in_pages(client):
    study = client.create_study("demo", SPACE, budget=10, method="random")
    (trial,), data = study.ask(), bytes(range(256)) * (limits.KEPT_TRIAL_BYTES // 256)
    study.keep_file(trial, "out/é.bin", data)
    study.keep_file(trial, "empty", b"")
    assert study.files(trial.id) == {"empty": 0, "out/é.bin": len(data)}
    assert (study.read_file(trial, "out/é.bin") == data, study.read_file(trial, "empty")) == (True, b"")


def test_a_client_of_revision_1_is_refused_only_where_it_would_be_misled(client, channel, monkeypatch):
    stub = ZonatServiceStub(channel)
    seasons = client.create_study("seasons", SPACE, budget=10, scenarios=["wet", "dry"])
    with pytest.raises(grpc.RpcError, match="must be run in its scenario: upgrade"):
        stub.Ask(pb.AskRequest(study="seasons"))
    assert not list(seasons.trials())

    client.create_study("demo", SPACE, budget=10).pause()
    assert stub.GetStudy(pb.GetStudyRequest(study="demo")).study.state == pb.STUDY_STATE_SEARCHING
    assert stub.Ask(pb.AskRequest(study="demo")) == pb.AskResponse(finished=False)
    for best, cause in ((FULL, "one of a front"), (Best(POINT, 0.0, None, 1, feasibility=0.4), "breaks a limit")):
        answering(monkeypatch, best=best)
        with pytest.raises(grpc.RpcError, match=cause):
            stub.GetBest(pb.GetBestRequest(study="demo"))
    answering(monkeypatch, best=dataclasses.replace(FULL, goals=()))
    assert stub.GetBest(pb.GetBestRequest(study="demo")).value == FULL.value


def test_a_client_of_revision_1_still_repeats_what_it_enqueues(client, channel):
    client.create_study("demo", SPACE, budget=10)
    request = Parse('{"study": "demo", "params": [{"x": 0, "y": 0}]}', pb.EnqueueTrialsRequest())
    assert [ZonatServiceStub(channel).EnqueueTrials(request).first_id for _ in range(2)] == [1, 2]


def test_open_bounds_can_be_written_as_json_and_read_back(client, channel):
    space = {
        "one": Float(-math.inf, math.inf, start=1),
        "all": Int(0, [math.inf] * 2, size=2, start=1),
        "some": Float([0, -math.inf], [math.inf, 5], size=2, start=1),
    }
    study, stub = client.create_study("demo", space, budget=10), ZonatServiceStub(channel)
    for name, parameter in space.items():
        assert list(study.parameters[name].axes()) == list(parameter.axes())
    written = MessageToJson(stub.GetStudy(pb.GetStudyRequest(study="demo")).study.spec)
    assert stub.CreateStudy(pb.CreateStudyRequest(spec=Parse(written, pb.StudySpec()))).study.uid == study.status().uid


def test_wait_outlasts_a_server_that_is_down(tmp_path, caplog):
    def come_back(record):
        if "still waiting" in record.getMessage():
            servers.append(Server(tmp_path / "a.db", first.address))
            threading.Thread(target=spend, args=[servers[0].client.study("demo")]).start()
        return True

    servers = []
    with Server(tmp_path / "a.db") as first:
        study = connect(first.address, wait=0).create_study("demo", SPACE, budget=10, method="random")
        with pytest.raises(NotFinishedError, match="searching, at 0 of 10 runs"):
            study.wait(0.01)
    caplog.handler.addFilter(come_back)
    try:
        assert study.wait(60).evaluations == 10
    finally:
        caplog.handler.removeFilter(come_back)
        servers[0].close()


def test_wait_says_why_a_study_stopped(client):
    study = client.create_study("demo", SPACE, budget=100, method="random")
    for trial in study.ask(8):
        study.fail(trial, "NameError: name 'typo' is not defined")
    with pytest.raises(NoAnswerError, match=r"(?s)stopped: .*typo"):
        study.wait(60)


def test_bad_arguments_are_named_near_and_far(client):
    for each in (client, open_local()):
        study = each.create_study("demo", SPACE, budget=10, scenarios=["wet"])
        point, before = {"x": 0, "y": 0}, study.status()
        for cause, call, *arguments in (
            ("worker must be valid Unicode", lambda study=study: study.ask(worker="\udc80")),
            ("after must be a whole number", study.trials, 2**70),
            ("past the limit of 1000000", study.add_many, repeat(None)),
            ("scenario must be one of", study.add, point, 1.0),
            ("a time to come, in seconds since 1970", study.set_deadline, 8 * 3600),
            ("until must be a time", study.set_deadline, math.nan),
            ("until must be a time", study.set_deadline, timedelta.max),
            ("settings must be named", study.compare, point),
            ("setting 'mine': 'z' is not a parameter", study.compare, {"mine": {"z": 0}}),
            ("setting 'mine': x: 9.0 is above high", study.compare, {"mine": {"x": 9}}),
            ("21 settings are past the limit", study.compare, dict.fromkeys(map(str, range(21)), point)),
            ("runs must be a whole number", study.compare, None, 0),
            ("timeout must be 0 or more", study.wait, math.nan),
            ("data must be bytes", study.keep_file, 1, "a", "text"),
            ("past the limit", study.keep_file, 1, "a", bytes(limits.KEPT_TRIAL_BYTES + 1)),
        ):
            with pytest.raises(InvalidInputError, match=cause):
                call(*arguments)
        assert study.status() == before

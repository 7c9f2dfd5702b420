"""Outputs, constraints, `every` and `when` over gRPC."""

import dataclasses
import math

import grpc
import pytest

from tests.server.study.support import SPACE, spend
from zonat_client import (
    Best,
    Bool,
    Choice,
    EarlierResult,
    Estimate,
    Float,
    Int,
    InvalidInputError,
    LimitEstimate,
    connect,
    limits,
)
from zonat_client.wire import answers
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_client.wire.zonat.v1.zonat_pb2_grpc import ZonatServiceStub
from zonat_server import open_local
from zonat_server.service.dispatch import Dispatcher
from zonat_server.service.server import Server

SHAPED = SPACE | {
    "solver": Choice(["direct", 2]),
    "on": Bool(start=True),
    "batch": Int(16, 512, every=16, when={"on": True}),
    "relax": Float(0, 2, size=2, every=[0.5, 0.25], when={"solver": [2], "on": True}),
}


def test_near_and_far_clients_see_the_same(client):
    def seen(client):
        constraints = ["late <= 0.5", "x + y <= -1"]
        study = client.create_study("demo", SHAPED, budget=30, seed=3, goal="maximize -cost", constraints=constraints)
        point = {"x": 0, "y": 0, "solver": 2, "on": False}
        study.add_many([(point, {"late": 0, "cost": 1}), EarlierResult(point, {"cost": 2}, 0, "crash")])
        study.enqueue(point | {"y": -3})
        asked = spend(study, lambda t: {"late": t.params["x"], "cost": t.seed / 2**31, "z": math.inf}, batch=5)
        assert {"batch" in trial.params for trial in asked} == {True, False}
        trials = [dataclasses.replace(trial, issued_at=None, finished_at=None) for trial in (*asked, *study.trials())]
        status = dataclasses.replace(study.status(), uid="", created_at=0, active_at=None)
        return repr([trials, status, study.best()])

    with open_local() as local:
        assert seen(client) == seen(local)


def test_the_answer_crosses_whole():
    outputs = {"z": Estimate(1.0, (0.0, 2.0)), "a": Estimate(0.0, None)}
    found = (LimitEstimate("z <= 0", 1.0, (0.5, 2.0), 0.0),)
    best = Best({"x": 1.0}, 1.0, None, 3, outputs=outputs, limits=found, feasibility=0.0, start_feasibility=0.0)
    assert repr(answers.from_best(pb.GetBestResponse.FromString(answers.to_best(best).SerializeToString()))) == repr(
        best
    )
    assert answers.from_best(pb.GetBestResponse()).feasibility == 1  # from an older server


def test_a_client_in_any_language_hears_of_a_missing_output_and_of_bad_input(client, channel):
    study, stub = client.create_study("demo", SPACE, budget=10, goal="maximize cots"), ZonatServiceStub(channel)
    first, second = study.ask(2)

    def tell(trial, **fields):
        return stub.Tell(pb.TellRequest(study="demo", results=[pb.Result(id=trial.id, **fields)]))

    assert "no output named 'cots'; it gave 'cost', 'value'" in tell(first, value=0, outputs={"cost": 1}).note
    spec = stub.GetStudy(pb.GetStudyRequest(study="demo")).study.spec
    assert spec.goal == pb.GOAL_MAXIMIZE  # all that an older client reads
    spec.goal = pb.GOAL_MINIMIZE
    for words, call in (
        ("contradicts", lambda: stub.CreateStudy(pb.CreateStudyRequest(spec=spec))),
        ("both a value and", lambda: tell(second, value=1, outputs={"value": 2})),
        ("1 to 200 characters", lambda: tell(second, outputs={"": 2})),
    ):
        with pytest.raises(grpc.RpcError, match=words):
            call()


def test_replies_stay_small_with_the_most_outputs(client):
    study = client.create_study("demo", SPACE, budget=40, method="random")
    outputs = {f"{at:0{limits.NAME_LENGTH}}": 1.0 for at in range(limits.OUTPUTS - 1)} | {"value": 1.0}
    study.tell_many((trial, outputs) for trial in study.ask(22, request_id="r"))
    assert [trial.outputs for trial in study.trials()] == [outputs] * 22
    assert len(study.ask(22, request_id="r")) == 22


def test_an_older_server_is_sent_nothing_that_it_would_drop(monkeypatch):
    async def unknown(_, request, context):
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "Method not found!")

    monkeypatch.setattr(Dispatcher, "GetRevision", unknown, raising=False)
    with Server(None) as older, connect(older.address) as client:
        study = client.create_study("demo", SPACE, budget=10, goal="maximize")
        (trial,) = study.ask()
        for call in (
            lambda: client.create_study("b", SPACE, budget=10, constraints=["x <= 1"]),
            lambda: client.create_study("b", SPACE, budget=10, goal="minimize cost"),
            lambda: client.create_study("b", {"x": Float(0, 1, every=0.5)}, budget=10),
            lambda: client.create_study("b", {"on": Bool(), "x": Float(0, 1, when={"on": True})}, budget=10),
            lambda: client.create_study("b", SPACE, budget=10, goal=["minimize", "maximize late"]),
            lambda: client.create_study("b", SPACE, budget=10, scenarios=["wet"]),
            lambda: client.create_study("b", SPACE, budget=10, confirm=0),
            lambda: client.create_study("b", SPACE, budget=10, start_from="demo"),
            lambda: client.create_study("b", {"x": Float([0, -math.inf], size=2, start=1)}, budget=10),
            *(study.pause, study.front, study.compare, lambda: study.set_deadline(None), lambda: study.files(trial)),
            lambda: study.tell(trial, {"value": 1, "late": 2}),
            lambda: study.add(trial.params, {"value": 1, "late": 2}),
        ):
            with pytest.raises(InvalidInputError, match="older zonat"):
                call()
        assert (study.tell(trial, 1), len(client.list_studies())) == ("accepted", 1)

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from prometheus_client import generate_latest

from tests.server.study.support import SPACE, bowl, issued, spend
from tests.server.study.test_space import EVERY_KIND, START
from zonat_client import (
    Choice,
    ConflictError,
    EarlierResult,
    Float,
    InvalidInputError,
    NoAnswerError,
    NotFoundError,
    UnavailableError,
    ZonatError,
    connect,
)
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_client.wire.zonat.v1.zonat_pb2_grpc import ZonatServiceStub
from zonat_server import open_local
from zonat_server.service.handlers import Handlers
from zonat_server.service.server import SERVICE, Server
from zonat_server.study import planning


@pytest.mark.parametrize(("space", "point"), [(EVERY_KIND, START | {"only": "this"}), (SPACE, {"x": 0.0, "y": 1e-300})])
def test_near_and_far_clients_see_the_same(client, space, point):
    def seen(client):
        study = client.create_study("<demo>", space, budget=40, seed=3, goal="maximize")
        study.add_many([EarlierResult(point, 0.0, 7), EarlierResult(point, None, 0, "timeout", "slow")])
        study.enqueue(point)
        failed, released, renewed = study.ask(3, worker="w")
        answers = [study.renew([renewed]), study.fail(failed, "why \N{SNOWMAN}"), study.tell(renewed, 0.0)]
        study.release([released], lost=True)
        study.set_budget(45)
        spend(study, lambda trial: trial.seed / 2**31, batch=4)
        trials = [dataclasses.replace(trial, issued_at=None, finished_at=None) for trial in study.trials()]
        status = dataclasses.replace(*client.list_studies(), uid="", created_at=0, active_at=None)
        return repr([answers, trials, status, study.best(), study.distribution()])

    with open_local() as local:
        assert seen(client) == seen(local)


@pytest.mark.parametrize("space", [EVERY_KIND | {"mixed": Choice([0, "a", 2.5, True])}, SPACE])
def test_a_batch_means_the_same_as_columns_and_as_trials(client, channel, space):
    study = client.create_study("demo", space, budget=40, seed=3, method="random")
    study.release(study.ask(2), lost=True)
    request = pb.AskRequest(study="demo", count=9, worker="w", request_id="r")
    plain = ZonatServiceStub(channel).Ask(request)
    request.accept_columns = True
    packed = ZonatServiceStub(channel).Ask(request)
    assert (len(plain.trials), plain.HasField("columns"), len(packed.trials), len(packed.columns.ids)) == (
        9,
        False,
        0,
        9,
    )

    trials = study.ask(9, request_id="r")
    assert repr(trials) == repr(list(study.trials()))
    study.tell(trials[3], 1.5)  # columns cannot say this
    assert repr(study.ask(9, request_id="r")) == repr(list(study.trials()))


def test_errors_keep_their_kind_and_their_words(client):
    study = client.create_study("demo", SPACE, budget=10, method="stein-newton", options={"estimator": "forward"})
    for error, words, call in [
        (NotFoundError, "no study named 'other'", lambda: client.study("other")),
        (NotFoundError, "no study named 'other'", lambda: client.delete_study("other")),
        (InvalidInputError, "seed must be", lambda: study.add({"x": 0, "y": 0}, 1.0, seed=2**40)),
        (NoAnswerError, "no trial has succeeded", study.best),
        (ConflictError, "goal was", lambda: client.create_study("demo", SPACE, budget=10, goal="maximize")),
        (InvalidInputError, "stein-newton", lambda: client.create_study("b", SPACE, budget=10, method="\u2603" * 9999)),
    ]:
        with pytest.raises(error, match=words):
            call()
    client.delete_study("demo")
    assert client.list_studies() == []


def parameter(**fields):
    return pb.CreateStudyRequest(spec={"name": "b", "budget": 5, "parameters": [pb.Parameter(name="x", **fields)]})


@pytest.mark.parametrize(
    ("method", "request_", "cause"),
    [
        ("CreateStudy", pb.CreateStudyRequest(), "name"),
        ("CreateStudy", parameter(), "needs one of real, integer"),
        ("CreateStudy", parameter(real={}), "parameters.x: needs both low and high"),
        ("CreateStudy", parameter(real={"start": {"string_value": "1"}}), "start: must be a number"),
        ("CreateStudy", parameter(real={"start": {"number_value": 1}, "size": 10**9}), "limit of 10000"),
        ("CreateStudy", parameter(choice={"choices": [{}]}), "must be a text"),
        ("Ask", pb.AskRequest(study="demo", count=10**6), "count"),
        ("Tell", pb.TellRequest(study="demo", results=[{"id": 1}]), "has no value"),
        ("Tell", pb.TellRequest(study="demo", results=[{"id": 1, "attempt": 2, "value": 1}]), "no attempt 2"),
        ("Tell", pb.TellRequest(study="demo", results=[{"id": 1, "value": 1}] * 10001), "number of results"),
        ("Fail", pb.FailRequest(study="demo", runs=[{"id": 1, "failure": {"kind": 99}}]), "failure.kind"),
        ("AddResults", pb.AddResultsRequest(study="demo", results=[{"value": 1}]), "x: is missing"),
        ("SetBudget", pb.SetBudgetRequest(study="demo"), "budget"),
    ],
)
def test_a_bad_request_names_its_cause_and_changes_nothing(client, channel, method, request_, cause):
    client.create_study("demo", SPACE, budget=10, method="random").ask()
    before = client.list_studies()
    with pytest.raises(grpc.RpcError, match=cause) as refusal:
        getattr(ZonatServiceStub(channel), method)(request_)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert client.list_studies() == before


def test_an_oversized_request_is_refused(channel):
    with pytest.raises(grpc.RpcError) as refusal:
        ZonatServiceStub(channel).GetStudy(pb.GetStudyRequest(study="x" * 2**26))
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_health_reflection_and_metrics(server, client, channel):
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=SERVICE))
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol(SERVICE).package == "zonat.v1"
    spend(client.create_study('a "b"', SPACE, budget=7, method="random"))
    metrics = generate_latest(server.metrics.registry).decode()
    assert r'zonat_trials{kind="succeeded",study="a \"b\""} 7.0' in metrics
    assert 'zonat_calls_total{code="OK",method="Tell"} 7.0' in metrics


def test_a_history_above_the_message_limit_comes_whole(client):
    study = client.create_study("demo", {"w": Float(0, 1, size=2000)}, budget=400, method="random")
    trials = spend(study, lambda trial: trial.params["w"][0], batch=400)
    assert issued(study.trials()) == issued(trials)
    assert len(trials) == 400


def test_a_second_server_is_refused_the_port_and_the_file(server, tmp_path):
    with pytest.raises(ZonatError, match="port is taken"):
        Server(tmp_path / "b.db", server.address)
    with pytest.raises(ZonatError, match="in use by another server"):
        Server(tmp_path / "a.db")


def test_a_closed_server_has_closed_its_event_loop():
    with Server(None) as server:
        assert not server._loop.is_closed()
    assert server._loop.is_closed()


def test_the_first_call_waits_for_a_server_and_then_gives_up(server, tmp_path):
    server.close()
    with connect(server.address, wait=0.1) as impatient, pytest.raises(UnavailableError, match=server.address):
        impatient.list_studies()
    with connect(server.address) as client, ThreadPoolExecutor() as pool:
        early = pool.submit(client.list_studies)
        with Server(tmp_path / "a.db", server.address):
            assert early.result() == []


def test_dropped_replies_are_retried_across_a_restart(server, client, tmp_path, monkeypatch):
    with open_local() as local:
        expected = spend(local.create_study("demo", SPACE, budget=30, seed=1))
    server.close()
    answered = set()

    def dropping(handler):
        def drop_the_first_reply(self, given):
            reply, (request,) = handler(self, given), given if isinstance(given, list) else [given]
            if reply != [] and (key := (type(request), request.SerializeToString())) not in answered:
                answered.add(key)
                dropped.set()
                raise UnavailableError("dropped")
            return reply

        return drop_the_first_reply

    for method in ("Ask", "ask_without_fit", "tell_together"):
        monkeypatch.setattr(Handlers, method, dropping(getattr(Handlers, method)))
    dropped = threading.Event()
    with ThreadPoolExecutor() as pool:
        trials = pool.submit(lambda: spend(client.create_study("demo", SPACE, budget=30, seed=1)))
        for _ in range(2):
            with Server(tmp_path / "a.db", server.address):
                dropped.clear()
                assert dropped.wait(60)
        with Server(tmp_path / "a.db", server.address):
            assert issued(trials.result()) == issued(expected)
            assert client.study("demo").status().succeeded == 30


def test_a_slow_fit_holds_up_no_heartbeat_and_no_other_study(client, monkeypatch):
    slow, other = (client.create_study(name, SPACE, budget=9000, method="random") for name in ("slow", "other"))
    (held,) = slow.ask()
    plan, fitting, done = planning.plan, threading.Event(), threading.Event()

    def slow_plan(database, learner, study, wanted):
        if study.name == "slow":
            fitting.set()
            assert done.wait(120)
        return plan(database, learner, study, wanted)

    monkeypatch.setattr(planning, "plan", slow_plan)
    with ThreadPoolExecutor(100) as pool:
        waiting = [pool.submit(slow.ask, 80) for _ in range(100)]  # more than the server has threads
        assert fitting.wait(60)
        assert slow.renew([held]) == [True]
        slow.tell(held, 1.0)
        assert (slow.status().succeeded, len(spend(other, most=3))) == (1, 3)
        assert not any(ask.done() for ask in waiting)
        done.set()
        assert len({trial.id for ask in waiting for trial in ask.result()}) == 8000


def test_readers_of_the_file_meet_no_lock_while_200_clients_tell(client, tmp_path):
    study = client.create_study("demo", SPACE, budget=600, method="random")

    def work():
        while not (trials := study.ask()).finished:
            study.tell_many([(trial, bowl(trial)) for trial in trials])
            if not trials:
                return

    with ThreadPoolExecutor(200) as pool:
        workers, counts = [pool.submit(work) for _ in range(200)], []
        while not all(worker.done() for worker in workers):
            with open_local(tmp_path / "a.db") as reader:
                counts.append(reader.study("demo").status().succeeded)
                assert sum(trial.value is not None for trial in reader.study("demo").trials()) >= counts[-1]
        assert [worker.result() for worker in workers] == [None] * 200
    spend(study)
    assert counts == sorted(counts)
    assert [trial.value for trial in study.trials()] == [bowl(trial) for trial in study.trials()]
    assert study.status().succeeded == 600


def test_time_without_a_server_is_not_held_against_a_lease(server, tmp_path, monkeypatch):
    (trial,) = server.client.create_study("demo", SPACE, budget=10, method="random").ask(lease=1000)
    server.close()
    monkeypatch.setattr("zonat_server.service.clock.time", SimpleNamespace(time=lambda: trial.issued_at + 5000))
    with Server(tmp_path / "a.db") as restarted:
        assert restarted.client.study("demo").ask()[0].id != trial.id

"""A server that is crowded, suspended, locked out or short of files."""

import errno
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.server.cli.running import ZONAT, serving
from tests.server.study.support import SPACE
from zonat_client import ConflictError, StorageError, UnavailableError, connect
from zonat_client.wire.zonat.v1 import zonat_pb2 as pb
from zonat_client.wire.zonat.v1.zonat_pb2_grpc import ZonatServiceStub
from zonat_server import open_local
from zonat_server.service import clock
from zonat_server.service.lines import Lines
from zonat_server.service.server import Server
from zonat_server.study.studies import Studies


@contextmanager
def write_lock(path):
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def submitted(monkeypatch):
    """Released once for each ask and tell that has reached a server made after this."""
    count, answer = threading.Semaphore(0), Lines.answer
    monkeypatch.setattr(Lines, "answer", lambda self, request: (answer(self, request), count.release())[0])
    return count


@pytest.fixture
def now(monkeypatch):
    """The server's wall clock, which moves only when a test moves it."""
    now = SimpleNamespace(seconds=time.time())
    monkeypatch.setattr(clock, "time", SimpleNamespace(time=lambda: now.seconds))
    monkeypatch.setattr(clock, "BEAT_SECONDS", 0.005)
    return now


def test_waiting_tells_share_a_commit_and_a_bad_one_fails_alone(submitted, server, client, tmp_path):
    study = client.create_study("demo", SPACE, budget=100, method="random")
    told, *trials = server.client.study("demo").ask(21)
    server.client.study("demo").tell(told, 0.0)
    statements = []
    server.client._transport.database._connection.set_trace_callback(statements.append)
    with ThreadPoolExecutor(21) as pool:
        with write_lock(tmp_path / "a.db"):
            tells = [pool.submit(study.tell, trial, 1.0) for trial in (*trials[:10], told, *trials[10:])]
            assert all(submitted.acquire(timeout=60) for _ in tells)
            assert not any(tell.done() for tell in tells)
        assert isinstance(tells.pop(10).exception(), ConflictError)
        assert {tell.result() for tell in tells} == {"accepted"}
    results = [at for at, statement in enumerate(statements) if "told_attempt =" in statement]
    assert len(results) == 20
    assert "COMMIT" not in statements[results[0] : results[-1]]


def waiting_together(path, submitted, method, requests):
    """The outcomes of calls that stand in line in this order."""
    with write_lock(path):
        calls = [(method.future(request), submitted.acquire(timeout=60))[0] for request in requests]
    return [call.exception() or call.result() for call in calls]


def test_tells_that_wait_together_get_their_own_receipts_and_notes(submitted, server, channel, tmp_path):
    study = server.client.create_study("demo", SPACE, budget=100, method="random", goal="minimize cost")
    study.ask(4)
    good, misnamed = {"cost": 1.0}, {"price": 1.0}
    batches = [(1, good), (2, good)], [(3, misnamed)], [], [(2, good), (4, good)]
    requests = [pb.TellRequest(study="demo", results=[{"id": n, "outputs": o} for n, o in each]) for each in batches]
    replies = waiting_together(tmp_path / "a.db", submitted, ZonatServiceStub(channel).Tell, requests)
    new, again = pb.RECEIPT_ACCEPTED, pb.RECEIPT_DUPLICATE
    assert [list(reply.receipts) for reply in replies] == [[new, new], [new], [], [again, new]]
    assert ["'cost'" in reply.note for reply in replies] == [False, True, False, False]
    assert (study.status().succeeded, study.status().failed) == (3, 1)


@pytest.mark.parametrize("bad", [{}, {"lease_seconds": -1}])
def test_asks_that_wait_together_get_their_own_trials(submitted, server, channel, tmp_path, bad):
    study = server.client.create_study("demo", SPACE, budget=1000, method="random")
    study.ask(61)  # three are left of a batch
    asks = [{"worker": name, "request_id": name} for name in "abacde"]
    asks[1] |= bad
    requests = [pb.AskRequest(study="demo", **ask) for ask in asks]
    replies = waiting_together(tmp_path / "a.db", submitted, ZonatServiceStub(channel).Ask, requests)
    if bad:
        assert "lease must be above 0" in replies.pop(1).details()
    held = dict(enumerate("acde" if bad else "abcde", 62))
    assert {trial.id: trial.worker for trial in study.trials(after=61)} == held
    assert "".join(held[trial.id] for reply in replies for trial in reply.trials) == ("aacde" if bad else "abacde")


def test_a_tell_is_not_answered_if_its_commit_fails(server, client):
    study = client.create_study("demo", SPACE, budget=10, method="random")
    (trial,) = study.ask()
    connection = server.client._transport.database._connection
    connection.set_authorizer(lambda action, what, *_: action == sqlite3.SQLITE_TRANSACTION and what == "COMMIT")
    with pytest.raises(StorageError, match="cannot use"):
        study.tell(trial, 1.0)
    connection.set_authorizer(None)
    assert study.status().succeeded == 0
    assert study.tell(trial, 1.0) == "accepted"


def test_a_foreign_write_lock_holds_up_only_writes(submitted, client, channel, tmp_path):
    study = client.create_study("demo", SPACE, budget=100, method="random")
    done, held = study.ask(2)
    study.tell(done, 1.0)
    while submitted.acquire(blocking=False):
        pass
    with ThreadPoolExecutor() as pool:
        with write_lock(tmp_path / "a.db"):
            writes = pool.submit(study.set_budget, 200), pool.submit(study.tell, held, 2.0), pool.submit(study.ask, 5)
            assert all(submitted.acquire(timeout=60) for _ in range(2))
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            assert (study.status().succeeded, study.best().value, len(list(study.trials()))) == (1, 1.0, 2)
            assert not any(write.done() for write in writes)
        assert (writes[0].exception(), writes[1].result(), len(writes[2].result())) == (None, "accepted", 5)


def pass_time(now, server, seconds):
    """In one leap, and then until the server's clock has followed."""
    now.seconds += seconds
    while server.client._transport._clock.__self__._beat < now.seconds:
        time.sleep(0.002)


def test_leases_get_back_the_lost_time_and_no_more(now, tmp_path):
    with Server(tmp_path / "a.db") as server:
        study = server.client.create_study("demo", SPACE, budget=100, method="random")
        study.ask(10, lease=2)
        now.seconds += 100
        study.ask()  # perhaps before the server has noticed
        pass_time(now, server, 0)
        for _ in range(4):
            pass_time(now, server, 0.4)
            pass_time(now, server, 30)
        study.ask()
        assert study.status().reissued == 0
        for _ in range(2):
            pass_time(now, server, 0.4)
        study.ask()
        assert study.status().reissued == 1


def test_time_in_which_renewals_are_locked_out_does_not_count(now, submitted, tmp_path):
    with Server(tmp_path / "a.db") as server, connect(server.address) as client, ThreadPoolExecutor() as pool:
        held = server.client.create_study("demo", SPACE, budget=100, method="random").ask(3, lease=2)
        with write_lock(tmp_path / "a.db"):
            ask = pool.submit(client.study("demo").ask)
            assert submitted.acquire(timeout=60)
            for _ in range(30):
                now.seconds += 0.2
                time.sleep(0.01)
        assert ask.result()[0].id == 4
        assert client.study("demo").renew(held) == [True] * 3


@pytest.mark.slow
def test_a_suspended_server_loses_no_lease(tmp_path):
    with serving("--db", tmp_path / "a.db") as (process, address), connect(address) as client:
        study = client.create_study("demo", SPACE, budget=100, method="random")
        held = study.ask(10, lease=2)
        process.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor() as pool:
            ask = pool.submit(study.ask)
            time.sleep(4)
            process.send_signal(signal.SIGCONT)
            assert ask.result()[0].id == 11
        assert study.renew(held) == [True] * 10


@pytest.mark.slow
def test_every_acknowledged_tell_of_a_crowd_survives_a_kill(tmp_path):
    acknowledged, enough = [], threading.Event()

    def work(study):
        while True:
            (trial,) = study.ask()
            study.tell(trial, 1.0)
            acknowledged.append(trial.id)
            if len(acknowledged) > 1500:  # past the first checkpoint
                enough.set()

    with serving("--db", tmp_path / "a.db") as (process, address), connect(address, wait=0) as client:
        study = client.create_study("demo", SPACE, budget=10**6, method="random")
        with ThreadPoolExecutor(32) as pool:
            workers = [pool.submit(work, study) for _ in range(32)]
            enough.wait(120)
            process.kill()
    assert enough.is_set()
    assert {type(worker.exception()) for worker in workers} == {UnavailableError}
    with Server(tmp_path / "a.db"), open_local(tmp_path / "a.db") as reader:
        assert set(acknowledged) <= {trial.id for trial in reader.study("demo").trials() if trial.value}


@pytest.mark.slow
def test_the_open_file_limit_is_raised_and_named_when_it_is_reached(tmp_path):
    command = [
        "sh",
        "-c",
        'ulimit -Sn 100; ulimit -Hn 400; exec "$@"',
        "sh",
        *ZONAT,
        "serve",
        "--listen",
        "127.0.0.1:0",
    ]
    with ExitStack() as stack:
        pipe = subprocess.PIPE
        process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True))
        stack.callback(process.kill)
        address = process.stdout.readline().strip()
        clients = [stack.enter_context(connect(address)) for _ in range(200)]
        assert all(client.list_studies() == [] for client in clients)
        with ExitStack() as crowd:
            for _ in range(250):
                crowd.enter_context(socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))))
            assert any("limit of 400 open files" in line for line in process.stderr)
            assert clients[0].create_study("demo", SPACE, budget=100).ask()  # which loads more modules
        with connect(address) as late:
            assert late.list_studies()


def test_a_call_that_finds_no_free_file_can_be_retried(server, monkeypatch):
    def list_studies(self, after):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(Studies, "list_studies", list_studies)
    with connect(server.address, wait=0) as client, pytest.raises(UnavailableError, match="open files"):
        client.list_studies()

import threading
from types import SimpleNamespace

import pytest

from tests.client.objectives.support import until
from zonat_client import ConflictError, Failure, Float, InvalidInputError, StorageError, TrialState, UnavailableError
from zonat_client.farm import loop
from zonat_client.farm.backoff import Backoff
from zonat_client.farm.capacity import room
from zonat_client.farm.leases import Leases
from zonat_client.farm.loop import work
from zonat_client.objectives.base import Result
from zonat_client.objectives.kept import Kept
from zonat_client.spec import StudySpec
from zonat_server import open_local

SPEC = StudySpec(name="demo", parameters={"x": Float(0, 1)}, budget=12, method="random", objective={"command": "a"})


@pytest.fixture
def client():
    with open_local() as client:
        yield client


@pytest.fixture
def study(client):
    return client.register(SPEC)


def identity(trial):
    return Result(trial.params["x"])


def flaky(monkeypatch, study, method, error, times, goes_through=False):
    real, faults = getattr(study, method), iter(range(times))

    def call(*arguments, **options):
        if next(faults, None) is None:
            return real(*arguments, **options)
        if goes_through:
            real(*arguments, **options)
        raise error

    monkeypatch.setattr(study, method, call)


def test_a_worker_spends_the_budget_or_stops_at_its_limits(study):
    with Leases(study, "w") as leases:
        assert work(leases, identity, max_seconds=0) == 0
        assert work(leases, identity, max_trials=5) == 5
        assert work(leases, identity) == 7
    assert study.status().finished


def test_a_worker_stays_for_a_trial_that_another_loses(study):
    [lost] = study.ask(lease=0.5)
    with Leases(study, "w") as leases:
        assert work(leases, identity) == 12
    assert [(t.worker, t.attempt) for t in study.trials() if t.id == lost.id] == [("w", 2)]


def test_a_worker_with_nothing_to_do_says_why_once(study, monkeypatch):
    said = []
    monkeypatch.setattr(loop, "IDLE_SECONDS", 0)
    monkeypatch.setattr(loop.logger, "info", lambda text, *values: said.append(text % values))
    held = study.ask(12)
    with Leases(study, "w") as leases:
        assert work(leases, identity, max_seconds=0.3) == 0
    assert [f"others hold ({len(held)})" in line for line in said] == [True]


def test_a_worker_idles_through_a_pause_and_says_so_once(study, monkeypatch):
    said, pauses = [], []
    monkeypatch.setattr(loop.logger, "info", said.append)

    def sleep(seconds):
        pauses.append(seconds)
        if len(pauses) == 100:
            study.resume()

    study.pause()
    monkeypatch.setattr(loop, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: sum(pauses)))
    with Leases(study, "w", wait=0) as leases:
        assert work(leases, identity) == 12
    assert said == [loop.PAUSED]
    assert pauses[10:] == [1] * 90


def test_files_are_stored_before_their_result_and_outlast_a_server_that_is_away(study, monkeypatch):
    flaky(monkeypatch, study, "keep_file", UnavailableError("no reply"), 2, goes_through=True)
    at_the_tell, tell_many = [], study.tell_many
    monkeypatch.setattr(study, "tell_many", lambda pairs: (at_the_tell.append(study.files(1)), tell_many(pairs)))
    with Leases(study, "w") as leases:
        work(leases, lambda _: Result(1.0, kept=Kept({"out/a.csv": b"1,2", "empty": b""}, [])), max_trials=1)
    assert at_the_tell == [{"out/a.csv": 3, "empty": 0}]
    assert study.read_file(1, "out/a.csv") == b"1,2"


@pytest.mark.parametrize("error", [InvalidInputError("past a limit"), StorageError("disk is full")])
def test_a_file_that_is_refused_costs_neither_the_result_nor_the_other_files(study, monkeypatch, error):
    said = []
    monkeypatch.setattr("zonat_client.farm.leases.logger.warning", lambda text, *values: said.append(text % values))
    flaky(monkeypatch, study, "keep_file", error, 1)
    with Leases(study, "w") as leases:
        work(leases, lambda _: Result(1.0, kept=Kept({"a": b"1", "b": b"2"}, ["huge"])), max_trials=1)
    assert (study.status().succeeded, study.files(1)) == (1, {"b": 1})
    assert said == [
        "Trial 1 counts, but without 'huge': a trial keeps at most 100 files and 16 MiB",
        f"Trial 1 counts, but without 'a': {error}",
    ]


def test_a_worker_that_only_fails_leaves_the_budget_to_others_and_goes_on_when_there_are_none(study):
    [slow] = study.ask()
    with Leases(study, "broken") as leases:
        assert work(leases, lambda _: Result(None, Failure.CRASH, "no library"), max_seconds=0.9) <= 5
        study.tell(slow, 1.0)
        work(leases, lambda _: Result(None, Failure.CRASH, "no library"))
    assert study.status().failed == 11


def test_a_result_is_kept_while_the_disk_is_full_however_short_the_wait(study, monkeypatch):
    flaky(monkeypatch, study, "tell_many", StorageError("disk is full"), 4)
    with Leases(study, "w", wait=0) as leases:
        assert work(leases, identity) == 12
    assert all((trial.value, trial.attempt) == (trial.params["x"], 1) for trial in study.trials())


def test_dropped_replies_cost_no_trial(study, monkeypatch):
    for method in ("ask", "tell_many"):
        flaky(monkeypatch, study, method, UnavailableError("no reply"), 3, goes_through=True)
    with Leases(study, "w") as leases:
        assert work(leases, identity) == 12
    assert study.status().reissued == 0


def test_a_worker_gives_up_on_a_server_after_its_wait(study, monkeypatch):
    flaky(monkeypatch, study, "ask", UnavailableError("no server"), 10**6)
    with pytest.raises(UnavailableError, match="gave up"), Leases(study, "w", wait=0.1) as leases:
        work(leases, identity)


def test_an_interrupt_tells_what_is_finished_and_hands_back_the_rest(study, monkeypatch):
    flaky(monkeypatch, study, "tell_many", KeyboardInterrupt, 1)
    with pytest.raises(KeyboardInterrupt), Leases(study, "w") as leases:
        leases.deliver([(leases.ask(2)[0], Result(3.0))])
    assert [(t.state, t.value, t.lost) for t in study.trials()] == [("succeeded", 3, 0), ("waiting", None, 0)]


def test_leases_are_renewed_while_a_trial_runs_and_not_after(study, monkeypatch):
    renewed, renew = [], study.renew
    monkeypatch.setattr(study, "renew", lambda trials: renewed.extend(renew(trials)))
    others = set(threading.enumerate())  # an adapter that another test left open has such a thread too
    with Leases(study, "w", lease=0.1) as leases:
        (renewing,) = (thread for thread in set(threading.enumerate()) - others if thread.name == "zonat-leases")
        work(leases, lambda _: Result(float(until(lambda: len(renewed) >= 3))), max_trials=1)
    assert renewed[:3] == [True] * 3
    until(lambda: not renewing.is_alive())


def test_a_trial_told_by_hand_does_not_cost_the_others_in_its_batch(study):
    with Leases(study, "w") as leases:
        first, second, third = leases.ask(3)
        study.tell(first.id, 9.0)
        leases.deliver([(first, Result(1.0)), (second, Result(2.0)), (third, Result(None, Failure.TIMEOUT, "slow"))])
    assert [(t.value, t.failure) for t in study.trials()] == [(9, None), (2, None), (None, Failure.TIMEOUT)]


def test_a_worker_of_a_replaced_objective_is_shut_out(client, study):
    def evaluate_while_replaced(trial):
        client.register(SPEC.model_copy(update={"objective": {"command": "b"}}))
        return Result(1.0)

    with pytest.raises(ConflictError, match="replaced"), Leases(study, "w") as leases:
        work(leases, evaluate_while_replaced)
    assert [trial.state for trial in client.study("demo").trials()] == [TrialState.REFUNDED]


@pytest.mark.parametrize(
    ("needs", "count"),
    [({"CPU": 1}, 8), ({"CPU": 3}, 2), ({"CPU": 0.1}, 80), ({"CPU": 1, "GPU": 0.4}, 4), ({"CPU": 1, "licence": 1}, 0)],
)
def test_room_on_a_node(needs, count):
    assert room({"CPU": 8, "GPU": 2}, needs) == count


def test_failures_while_nobody_else_works_do_not_lengthen_a_pause(monkeypatch):
    now, backoff = [0.0], Backoff()
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    for _ in range(300):
        backoff.record(Result(None, Failure.ERROR, "diverged"))
    assert backoff.is_active()
    now[0] += 1
    assert not backoff.is_active()

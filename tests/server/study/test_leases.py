import pytest

from tests.server.study.support import SPACE, bowl, issued, spend
from zonat_client import Client, ConflictError, Failure, InvalidInputError, NotFoundError, Receipt, TrialState
from zonat_server.store.database import Database
from zonat_server.study.studies import Studies


def test_a_repeated_ask_returns_the_same_trials(study):
    first = study.ask(3, request_id="a")
    study.tell(first[0], 1.0)
    assert issued(study.ask(3, request_id="a")) == issued(first)
    assert [trial.id for trial in study.ask(3, request_id="b")] == [4, 5, 6]


def test_a_repeated_tell_counts_once_and_another_value_conflicts(study):
    (trial,) = study.ask()
    assert study.tell(trial, 1.5) == Receipt.ACCEPTED
    assert study.tell(trial, 1.5) == study.tell(trial.id, 1.5) == Receipt.DUPLICATE
    for again in (lambda: study.tell(trial, 2.5), lambda: study.tell(trial.id, 2.5), lambda: study.fail(trial, "no")):
        with pytest.raises(ConflictError, match=r"trial 1 was told 1\.5"):
            again()
    assert study.status().evaluations == 1


def test_a_batch_with_one_bad_result_changes_nothing(study):
    first, second = study.ask(2)
    with pytest.raises(NotFoundError, match="no trial 3"):  # proposed, but not yet issued
        study.tell_many([(first, 1.0), (3, 2.0)])
    with pytest.raises(ConflictError):
        study.tell_many([(first, 1.0), (second, 1.0), (second, 2.0)])
    with pytest.raises(InvalidInputError, match="value must be a number, not '3'"):
        study.tell_many([(first, 1.0), (second, "3")])
    assert [trial.state for trial in study.trials()] == [TrialState.RUNNING] * 2


@pytest.mark.parametrize("winner", [0, 1])
def test_a_paused_worker_and_its_successor_count_once(study, clock, winner):
    (paused,) = study.ask(lease=10)
    clock.now += 11
    (successor,) = study.ask(lease=10)
    assert issued([successor]) == issued([paused])
    assert study.renew([paused, successor]) == [False, True]
    attempts = paused, successor
    assert study.tell(attempts[winner], 1.0) == Receipt.ACCEPTED
    assert study.tell(attempts[1 - winner], 2.0) == Receipt.SUPERSEDED
    assert [trial.value for trial in study.trials()] == [1.0]
    assert (study.status().evaluations, study.status().reissued) == (1, 1)


def test_renewing_keeps_a_trial_and_a_plain_ask_has_a_long_lease(study, clock):
    (renewed,), (plain,) = study.ask(lease=10), study.ask()
    for _ in range(500):
        clock.now += 9
        assert study.renew([renewed]) == [True]
    assert study.ask()[0].id not in (renewed.id, plain.id)


def test_three_lost_attempts_are_a_failure(study, clock):
    spend(study, most=1)
    for attempt in (1, 2, 3):
        (trial,) = study.ask(lease=1)
        assert (trial.id, trial.attempt, study.status().failed) == (2, attempt, 0)
        clock.now += 2
    assert study.ask()[0].id == 3
    assert list(study.trials())[1].failure == Failure.LOST
    assert study.tell(trial, 1.0) == Receipt.SUPERSEDED


def test_handing_back_is_not_held_against_a_trial(study):
    other = study.ask(worker="b")[0]
    for _ in range(5):
        (trial,) = study.ask(worker="a")
        assert (trial.id, trial.lost) == (2, 0)
        study.release(worker="a")
    study.release([other], lost=True)
    study.release([other], lost=True)  # a retry
    assert [(trial.id, trial.lost) for trial in study.ask(2)] == [(1, 1), (2, 0)]


def test_dead_workers_cost_no_budget(study, clock):
    study.ask(3, lease=5)
    spend(study, batch=5)
    waiting = study.ask()
    assert (waiting, waiting.finished) == ([], False)
    clock.now += 6
    spend(study)
    assert study.ask().finished
    assert [trial.value for trial in study.trials()] == [bowl(trial) for trial in study.trials()]
    assert study.status().succeeded == 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"count": 0}, "count"),
        ({"count": 10**6}, "count"),
        ({"lease": 0}, "lease"),
        ({"lease": float("nan")}, "lease"),
        ({"worker": "w" * 201}, "worker"),
        ({"worker": 3}, "worker"),
        ({"request_id": 7}, "request_id"),
        ({"request_id": "r" * 201}, "request_id"),
    ],
)
def test_a_bad_ask_names_its_field(study, arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        study.ask(**arguments)
    assert not list(study.trials())


def test_a_restart_gives_holders_time_but_an_abandoned_trial_no_new_day(clock):
    studies = Studies(Database(), clock)
    with Client(studies) as client:
        study = client.create_study("demo", SPACE, budget=100, method="random")
        (abandoned,), (held,), _ = study.ask(), study.ask(lease=30), study.ask(lease=10 * 86_400)
        clock.now += 5 * 86_400
        studies.restart_leases()
        clock.now += 29
        assert study.status().running == 3
        study.tell(held, 1.0)
        clock.now += 32
        assert study.status().running == 1
        assert study.ask()[0].id == abandoned.id

"""Being done on time, on a simulated clock."""

import pytest

from tests.server.study.nights import log_normal, night, work
from tests.server.study.support import SPACE, bowl, open_client, spend
from zonat_client import InvalidInputError, Receipt
from zonat_client.records import StudyState
from zonat_server.study.pace import measure


def create(client, budget=10**8, method="random"):
    return client.create_study("night", SPACE, budget=budget, seed=1, method=method)


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "length", "sigma"), [(1, 100, 1), (8, 25, 0.5), (8, 25, 1), (32, 15, 1)])
def test_19_of_20_are_confirmed_in_time_and_use_it(workers, length, sigma):
    nights = [night(workers, length, sigma, seed) for seed in range(20)]
    assert sum(each.confirmed and each.used >= 0.85 for each in nights) >= 19


@pytest.mark.parametrize(("workers", "length"), [(1, 80), (6, 25)])
def test_the_time_goes_to_the_search_and_the_answer_is_in(workers, length):
    for seed in range(3):
        found = night(workers, length, 0.4, seed, method="random")
        assert found.confirmed
        assert 0.85 <= found.used < 1
        assert found.searched > 0.6 * workers * length


def test_the_method_plans_for_the_runs_that_the_time_allows(client, clock):
    (study := create(client)).set_deadline(clock.now + 100)
    work(study, clock, 1, lambda: 1.0)
    with client._transport.database.read() as tables:
        budgets = [entry.budget for entry in tables.log(tables.study("night").id, 0, 1000)]
    assert len(budgets) > 80
    assert 85 <= min(budgets) <= max(budgets) <= 100
    assert (study.status().budget, study.status().finished) == (10**8, True)


def test_a_budget_that_ends_first_is_spent_exactly(client, clock):
    (study := create(client, 50)).set_deadline(clock.now + 1000)
    work(study, clock, 4, log_normal(0.5, 0))
    assert study.best().evaluations == 50


def test_a_deadline_outlasts_a_restart_and_an_outage_does_not_set_the_pace(tmp_path, clock):
    until = clock.now + 1000
    with open_client(tmp_path / "a.db", clock) as client:
        (study := create(client)).set_deadline(until)
        out = work(study, clock, 3, log_normal(0.3, 0), clock.now + 20)
    clock.now = until - 40
    with open_client(tmp_path / "a.db", clock) as client:
        study = create(client)
        before = study.set_deadline(until).evaluations
        study.release(out)
        work(study, clock, 3, log_normal(0.3, 1), until)
        assert study.status().finished
        assert study.best().confirmed
        assert study.best().evaluations - before > 40


def test_a_run_that_hangs_is_written_off_at_the_deadline_and_counts_if_it_ends_after_all(client, clock):
    (study := create(client)).set_deadline(until := clock.now + 60)
    (hung,) = study.ask()
    work(study, clock, 2, lambda: 1.0, until)
    assert study.status().finished
    assert (study.renew([hung]), next(study.trials()).state) == ([False], "refunded")
    before = study.best()
    assert [study.tell(hung, 7.0) for _ in range(2)] == [Receipt.ACCEPTED, Receipt.DUPLICATE]
    assert (next(study.trials()).value, study.status().finished) == (7, True)
    assert (study.best().params, study.best().evaluations) == (before.params, before.evaluations + 1)


def test_a_run_that_was_written_off_never_takes_a_study_past_its_budget(client, clock):
    (study := create(client, 150)).set_deadline(until := clock.now + 30)
    (hung,) = study.ask()
    work(study, clock, 2, lambda: 1.0, until)
    study.set_deadline(None)
    spend(study)
    assert (study.tell(hung, bowl(hung)), study.status().evaluations) == (Receipt.SUPERSEDED, 150)


@pytest.mark.parametrize("workers", [1, 4])
def test_time_is_kept_for_a_comparison(client, clock, workers):
    (study := create(client)).set_deadline(until := clock.now + 120 / workers)
    study.compare({"mine": {"x": 2}}, runs=15)
    work(study, clock, workers, lambda: 1.0, until)
    assert (study.status().finished, study.best().comparisons["mine"].runs) == (True, 15)
    assert study.best().evaluations > 95


def test_a_deadline_that_has_passed_confirms_in_full(client, clock):
    spend(study := create(client), most=200)
    clock.now += 100
    study.set_deadline(clock.now - 1)
    work(study, clock, 1, lambda: 1.0)
    assert (study.best().evaluations, study.best().confirmed) == (214, True)


@pytest.mark.parametrize("way", ["a later deadline", "none", "a raise"])
def test_a_study_that_its_deadline_ended_can_go_on(client, clock, way):
    (study := create(client, 150)).set_deadline(until := clock.now + 40)
    work(study, clock, 1, lambda: 1.0)
    clock.now += 50_000
    assert create(client, 150).set_deadline(until).finished
    status = (
        study.set_budget(160) if way == "a raise" else study.set_deadline(None if way == "none" else clock.now + 60)
    )
    assert status.state == StudyState.SEARCHING
    work(study, clock, 1, lambda: 1.0)
    assert study.best().confirmed
    assert study.best().evaluations == pytest.approx({"a raise": 160, "none": 150}.get(way, 95), abs=5)


def test_a_broken_objective_stops_at_the_deadline(client, clock):
    (study := create(client)).set_deadline(clock.now + 20)
    while trials := study.ask():
        clock.now += 1
        study.fail(trials[0], "diverged")
    assert trials.finished
    assert study.status().state == StudyState.STOPPED


def test_a_deadline_long_past_is_refused(study, clock):
    with pytest.raises(InvalidInputError, match=r"a time to come.* which was 1970-01-1"):
        study.set_deadline(clock.now - 100_000)


def test_the_pace_counts_the_time_between_runs():
    pace = measure([(5.0 * at, 5.0 * at + 4) for at in range(50) for _ in range(3)], 250)
    assert (pace.rate, pace.busy, pace.within(0.99)) == pytest.approx((3 / 5, 3 * 4 / 5, 4))

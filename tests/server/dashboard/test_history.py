import numpy as np
import pytest

from tests.server.dashboard.scenes import PLANE, bowl, run
from tests.server.study.nights import work
from tests.server.study.support import SPACE, Clock, open_client
from zonat_client import Float, TrialState
from zonat_server.dashboard import history as module
from zonat_server.dashboard.history import History


def updated(history, study):
    history.update(study.status())
    return history


@pytest.mark.parametrize("seed", range(6))
def test_updates_add_up_to_what_the_study_holds(client, monkeypatch, seed):
    monkeypatch.setattr(module, "PAGE", 3)  # so that it jumps between stragglers
    study = client.create_study("s", PLANE, budget=2000, method="random", seed=seed)
    history, rng, out = History(study), np.random.default_rng(seed), []
    for _ in range(150):
        action, point = rng.integers(8), {"x": rng.random(), "y": 0.0}
        if action == 0:
            study.enqueue(point)
        elif action == 1:
            study.add(point, rng.random())
        elif action < 4 or not out:
            out += study.ask(rng.integers(1, 4))
        else:
            trial = out.pop(rng.integers(len(out)))
            study.release([trial]) if action == 4 else study.tell(trial, np.nan if action == 5 else rng.random())
        if rng.random() < 0.5:
            trials, results = list(study.trials()), updated(history, study).results()
            assert history.open == {t.id: t for t in trials if t.state in (TrialState.RUNNING, TrialState.WAITING)}
            assert results.ids.tolist() == [t.id for t in trials if t.id not in history.open]
            np.testing.assert_equal(results.values, np.array([t.value for t in trials if t.finished_at], float))


def test_an_update_does_not_read_the_past_again(client, monkeypatch):
    study = client.create_study("s", PLANE, budget=10_000, method="random")
    study.ask()  # a straggler
    run(study, lambda params, seed: 0.0, 5000, batch=1000)
    history, read, trials = updated(History(study), study), [], study.trials
    run(study, bowl, 10)
    monkeypatch.setattr(study, "trials", lambda after: (read.append(t.id) or t for t in trials(after)))
    updated(history, study)
    assert read == [1, *range(5002, 5012)]


def test_failures_are_grouped_by_cause_and_refunds_are_seen(client):
    study = client.create_study("s", PLANE, budget=100, method="random")
    history = History(study)
    run(study, lambda params, seed: f"diverged at t = {params['x']:e}\nseed {seed}", 5)
    assert updated(history, study).refunded == set()
    run(study, lambda params, seed: "Traceback (most recent call last):\n  ...\nKeyError: 'z'\n", 100)
    assert len(updated(history, study).refunded) == 55
    counts = {cause.headline[:13]: cause.count for cause in history.causes.commonest()}
    assert counts == {"diverged at t": 5, "KeyError: 'z'": 50}


def test_a_result_that_comes_after_the_deadline_is_seen():
    with open_client(clock=(clock := Clock())) as client:
        study = client.create_study("s", SPACE, budget=1000, method="random", seed=1)
        study.set_deadline(until := clock.now + 30)
        (late,) = study.ask()
        work(study, clock, 2, lambda: 1.0, until)
        assert late.id not in (history := updated(History(study), study)).results().ids
        study.tell(late, 7.0)
        assert updated(history, study).results().values[0] == 7


def test_the_points_that_are_kept_are_few_and_evenly_spread(client, monkeypatch):
    monkeypatch.setattr(module, "POINTS", 200)
    study = client.create_study("s", {"w": Float(0, 1, size=2)}, budget=10_000, method="random")
    run(study, lambda params, seed: 0.0, 3000, batch=1000)
    ids, points = updated(History(study), study).points()
    assert 100 <= len(ids) <= 200
    assert np.diff([0, *ids, 3000]).max() < 60
    assert points.tolist() == [trial.params["w"] for trial in study.trials() if trial.id in ids]

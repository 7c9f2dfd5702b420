import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from zonat_client import Failure, Float, InvalidInputError, NoAnswerError, TrialState, ZonatError
from zonat_client.adapters import futures
from zonat_server import open_local

FORK = multiprocessing.get_context("fork")


def bowl(params, seed):
    return (params["x"] - 1) ** 2 + (params["y"] + 2) ** 2 + np.random.default_rng(seed).normal(0, 0.3)


def dies_on_some_seeds(params, seed):
    if seed % 5 == 0:
        os._exit(1)
    return bowl(params, seed)


@pytest.fixture
def create():
    with open_local() as client:
        yield lambda budget, **more: client.create_study(
            "bowl", {"x": Float(-5, 5), "y": Float(-5, 5)}, budget=budget, seed=1, **more
        )


@pytest.mark.parametrize("pool", [None, ThreadPoolExecutor, lambda size: ProcessPoolExecutor(size, FORK)])
def test_spends_the_budget_and_returns_the_recommendation(create, pool):
    study = create(150)
    if pool:
        with pool(3) as executor:
            best = study.optimize(bowl, executor=executor)
    else:
        best = study.optimize(bowl)
    assert best.confirmed
    assert best.evaluations == 150
    assert best.params == pytest.approx({"x": 1, "y": -2}, abs=0.6)


def test_a_straggler_holds_up_no_other_trial(create):
    study, others, enough, first = create(60, method="random"), [], threading.Event(), threading.Lock()

    def fun(params, seed):
        if first.acquire(blocking=False):
            assert enough.wait(60)
        others.append(seed)
        if len(others) == 30:
            enough.set()
        return bowl(params, seed)

    with ThreadPoolExecutor(2) as executor:
        study.optimize(fun, executor)
    assert study.status().succeeded == 60


def test_workers_limits_the_trials_that_are_out(create):
    study = create(30, method="random")
    with ThreadPoolExecutor(8) as executor:
        study.optimize(lambda params, seed: study.status().running, executor, workers=2)
    assert max(trial.value for trial in study.trials()) == 2


@pytest.mark.parametrize("threads", [False, True])
def test_exceptions_and_non_numbers_are_failures(create, threads):
    def fun(params, seed):
        return [lambda: 1 / 0, lambda: None, lambda: np.nan, lambda: 1.0, lambda: 2.0, lambda: 3.0][seed % 6]()

    study = create(80, method="random")
    with ThreadPoolExecutor(2) as executor:
        study.optimize(fun, executor if threads else None)
    endings = {trial.message.splitlines()[-1] for trial in study.trials() if trial.failure}
    assert endings == {
        "ZeroDivisionError: division by zero",
        "the objective's value must be a number, not None",
        "the value was nan",
    }


def test_a_stopped_study_shows_why_and_runs_once_corrected(create):
    study = create(30, method="random")
    study.add({"x": 0, "y": 0}, 5.0)  # so there is an answer, which must not hide the stop
    with pytest.raises(NoAnswerError, match="KeyError: 'z'"):
        study.optimize(lambda params, seed: params["z"])
    assert study.optimize(bowl).evaluations == 30


def test_only_the_trial_that_broke_a_process_pool_fails(create):
    study = create(40, method="random")
    with ProcessPoolExecutor(3, FORK) as executor:
        best = study.optimize(dies_on_some_seeds, executor)
    trials = list(study.trials())
    assert best.evaluations == 40
    assert {trial.failure for trial in trials} == {None, Failure.CRASH}
    assert all((trial.seed % 5 == 0) == bool(trial.failure) for trial in trials)


def test_another_broken_executor_is_reported_and_the_study_resumes(create):
    study = create(20, method="random")
    with ThreadPoolExecutor(2, initializer=lambda: 1 / 0) as executor, pytest.raises(ZonatError, match="broke"):
        study.optimize(bowl, executor)
    assert study.status().running == 0
    assert study.optimize(bowl).evaluations == 20
    assert study.status().failed == 0


@pytest.mark.parametrize("threads", [False, True])
def test_an_interrupt_hands_the_trials_back(create, threads):
    study = create(30, method="random")

    def fun(params, seed):
        if study.status().succeeded >= 5:
            raise KeyboardInterrupt
        return bowl(params, seed)

    with ThreadPoolExecutor(3) as executor, pytest.raises(KeyboardInterrupt):
        study.optimize(fun, executor if threads else None)
    assert {trial.state for trial in study.trials()} == {TrialState.SUCCEEDED, TrialState.WAITING}
    assert study.optimize(bowl).evaluations == 30


def test_a_long_evaluation_keeps_its_lease(create, monkeypatch):
    monkeypatch.setattr(futures, "LEASE_SECONDS", 0.3)
    study = create(1, method="random")

    def fun(params, seed):
        time.sleep(0.6)
        # A lease that was never renewed stays lapsed; a starved thread only renews late.
        deadline = time.monotonic() + 30
        while not (running := study.status().running) and time.monotonic() < deadline:
            time.sleep(0.01)
        return running

    assert study.optimize(fun).value == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((3,), "fun must be a function"),
        ((bowl, None, 4), "4 workers need an executor"),
        ((bowl, None, 0), "workers must be a whole number"),
        ((bowl, ThreadPoolExecutor), "executor must be an instance"),
    ],
)
def test_bad_arguments(create, arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        create(10).optimize(*arguments)


@pytest.mark.parametrize("threads", [False, True])
def test_a_function_may_return_outputs(create, threads):
    study = create(20, goal="minimize cost + 2 * late", method="random")
    given = {"cost": np.float32(3), "late": True, "status": "ok", "queue": {"mean": 2, "sizes": [1, 3]}}
    with ThreadPoolExecutor(2) as executor:
        study.optimize(lambda params, seed: given, executor if threads else None)
    outputs = {"cost": 3, "late": 1, "queue.mean": 2}
    assert [(trial.value, trial.outputs) for trial in study.trials()] == [(5, outputs)] * 20


def test_a_text_fails_the_run_if_a_term_needs_it(create):
    with pytest.raises(NoAnswerError, match="the output 'cost' must be a number, not 'high'"):
        create(8, goal="minimize cost", method="random").optimize(lambda params, seed: {"cost": "high", "late": 0})

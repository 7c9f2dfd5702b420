"""How long a study goes on while nothing succeeds, judged on what real objectives report."""

import math
import sys
import tempfile

import pytest

from tests.client.objectives.support import started, write_model, write_study
from tests.server.study.support import SPACE, spend
from zonat_client import NoAnswerError, TrialState
from zonat_client.records import StudyState
from zonat_server import minimize
from zonat_server.store.tables import Tables
from zonat_server.study.budget import confirmation_runs

BUG, SETTING = 8, (100 - confirmation_runs(100)) // 2  # trials that a budget of 100 gives each


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("scratch")))


def tried(study, message, kind="error"):
    while trials := study.ask():
        study.fail(trials[0], message, kind)
    assert (study.status().state, study.status().evaluations) == (StudyState.STOPPED, 0)
    return [trial.state for trial in study.trials()].count(TrialState.REFUNDED)


def tried_with(study, path):
    with started(path) as evaluate:
        result = evaluate(x=1.0)
    return tried(study, result.message, result.failure)


@pytest.mark.parametrize(
    ("body", "trials"),
    [
        ("return typo", BUG),
        ("import no_such_module", BUG),
        ("return params['typo']", BUG),
        ("return params.x", BUG),
        ("return len(1, 2)", BUG),
        ("exec('1 +')", BUG),
        ("open('missing.csv')", BUG),
        ("import subprocess; subprocess.run('no-such-program', shell=True, check=True)", BUG),
        ("pass", BUG),
        ("raise RuntimeError('diverged')", SETTING),
        ("raise ValueError('the queue is empty')", SETTING),
        ("return 1 / 0", SETTING),
        ("return [][-1]", SETTING),
        ("return float('nan')", SETTING),
        ("return 'diverged'", SETTING),
        ("import os; os.abort()", SETTING),
    ],
)
def test_a_function(study, tmp_path, body, trials):
    assert tried_with(study, write_model(tmp_path, f"def simulate(params, seed):\n    {body}")) == trials


@pytest.mark.parametrize(
    ("script", "more", "trials"),
    [
        ("no-such-program", {}, BUG),
        ("cat missing.csv", {}, BUG),
        (f"{sys.executable} -c typo", {}, BUG),
        ("true", {}, BUG),
        ("echo done", {}, BUG),
        ("echo converged, cost 3", {"pattern": "loss (.*)"}, BUG),
        ("true", {"result": "out.txt"}, BUG),
        ("echo Diverged", {}, SETTING),
        ("echo nan", {}, SETTING),
        ("echo step too small >&2; exit 1", {}, SETTING),
        ("echo NameError; sleep 60", {"timeout": 0.2}, SETTING),
    ],
)
def test_a_command(study, tmp_path, script, more, trials):
    command = ["sh", "-c", script, "{{x}}"]
    assert tried_with(study, write_study(tmp_path, {"command": command, **more})) == trials


@pytest.mark.parametrize(
    ("fun", "trials"),
    [(lambda x: x.typo, BUG), (lambda x: x[5], BUG), (lambda x: x, BUG), (lambda x: math.log(-1), SETTING)],
)
def test_minimize(fun, trials):
    with pytest.raises(NoAnswerError, match=f"first {trials} trials all failed"):
        minimize(fun, [1, 2], budget=100)


@pytest.mark.parametrize(
    ("budget", "trials"),
    [(1, 1), (4, 4 - confirmation_runs(4)), (15, 15 - confirmation_runs(15)), (50, 32), (5000, 300)],
)
def test_the_look_across_the_space_is_bounded_and_refunded(client, budget, trials):
    study = client.create_study("demo", SPACE, budget=budget, method="random")
    assert tried(study, "diverged") == trials
    assert ("looked across the space" in study.status().reason) == (trials > 1)
    study.restart()
    assert len(spend(study, batch=1000)) == budget


def test_a_small_region_that_runs_is_found(client):
    study = client.create_study("demo", SPACE, budget=100, method="random", seed=1)
    spend(study, lambda trial: math.nan, most=SETTING - 1)
    spend(study)
    assert (study.status().failed, study.status().evaluations) == (SETTING - 1, 100)


def test_a_bug_behind_other_failures_is_the_one_shown(study):
    spend(study, lambda trial: math.nan, most=3)
    assert tried(study, "NameError: typo") == SETTING
    assert study.status().reason.endswith("Trial 4 (error): NameError: typo")


def test_a_tell_reads_no_more_as_failures_pile_up_behind_a_straggler(client, monkeypatch):
    study = client.create_study("demo", SPACE, budget=1000, method="random")
    trials, sizes, read = study.ask(600), [], Tables._trials
    monkeypatch.setattr(Tables, "_trials", lambda *given: sizes.append(len(rows := read(*given))) or rows)
    for trial in trials[:20] + trials[21:]:
        study.fail(trial, "diverged")
    assert (max(sizes), study.status().state) == (8, StudyState.SEARCHING)

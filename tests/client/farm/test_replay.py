import tempfile

import pytest

from tests.client.objectives.support import write_model, write_study
from zonat_client import Failure, InvalidInputError, NotFoundError
from zonat_client.farm import replay as replaying
from zonat_client.farm.leases import Leases
from zonat_client.farm.loop import work
from zonat_client.objectives.processes import Supervisor
from zonat_client.study_file import read_study_file
from zonat_server import open_local

TOP = 'budget = 20\ngoal = "minimize a + 2 * b"\nscenarios = [3, 4]'
SCRIPT = """echo "{\\"a\\": $1, \\"b\\": $(($2 + $3))}" | tee trace.txt"""
COMMAND = {"command": ["sh", "sim.sh", "{{x}}", "{{seed}}", "{{scenario}}"]}


@pytest.fixture
def warned(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(replaying.logger, "warning", lambda text, *values: said.append(text % values))
    said = []
    return said


@pytest.fixture
def ran():
    def ran(path):
        file = read_study_file(path, to_run=True)
        study = client.register(file.spec)
        with Leases(study, "w") as leases, Supervisor() as supervisor, file.objective.start(supervisor, print) as run:
            work(leases, run, max_trials=3)
        return study

    with open_local() as client:
        yield ran


def replay(study, path, *arguments):
    file = read_study_file(path, to_run=True)
    return replaying.replay(study, file.spec, file.objective, *arguments)


def test_a_trial_repeats_into_a_folder_and_nothing_is_stored(tmp_path, ran, warned):
    study = ran(path := write_study(tmp_path, COMMAND, {"sim.sh": SCRIPT}, top=TOP))
    before = list(study.trials())
    for trial, into in zip(before[1:], (None, tmp_path / "new/folder"), strict=True):
        again = replay(study, path, trial.id, into)
        assert (again.trial, again.value, again.outputs) == (trial, trial.value, trial.outputs)
        assert again.outputs["b"] == trial.seed + trial.scenario
        assert (again.folder / "trace.txt").read_text() == (again.folder / "zonat-stdout.txt").read_text()
        assert again.folder.stat().st_mode & 0o077 == 0
    assert (again.folder, list(study.trials()), warned) == (into, before, [])

    with pytest.raises(InvalidInputError, match="not empty"):
        replay(study, path, 1, into)
    for missing in (0, 4):
        with pytest.raises(NotFoundError, match=f"no trial {missing}"):
            replay(study, path, missing)


def test_a_changed_objective_is_run_with_a_warning(tmp_path, ran, warned):
    study = ran(path := write_study(tmp_path, COMMAND, {"sim.sh": SCRIPT}, top=TOP))
    (tmp_path / "sim.sh").write_text("exit 3")
    again = replay(study, path, 1)
    assert (again.value, again.failure) == (None, Failure.CRASH)
    assert ["has changed" in text and "file sim.sh" in text for text in warned] == [True]
    with pytest.raises(InvalidInputError, match="no value for 'y'"):
        replay(study, write_study(tmp_path, {"command": ["echo", "{{y}}"]}, parameters="y = { start = 1 }"), 1)


def test_a_function_runs_where_it_did_unless_it_is_given_a_folder(tmp_path, ran, warned):
    study = ran(path := write_model(tmp_path, "def simulate(params, seed): open('mark', 'w'); return seed"))
    (tmp_path / "mark").unlink()
    again = replay(study, path, 2, tmp_path / "into")
    assert (again.value, list(tmp_path.rglob("mark"))) == (again.trial.seed, [tmp_path / "into/mark"])
    assert replay(study, path, 2).folder is None
    assert (tmp_path / "mark").exists()

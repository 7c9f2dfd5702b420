import pytest

from tests.server.study.support import SPACE, spend
from zonat_client import InvalidInputError, NotFoundError, limits


def test_a_file_comes_back_whole_and_a_repeat_replaces_it(study):
    (trial,), data = study.ask(), bytes(range(256)) * 15_000
    for name, content in (("out/a b.csv", b"first"), ("out/a b.csv", data), ("empty", b""), ("12:30.log", b"\0")):
        study.keep_file(trial, name, content)
    assert study.files(trial) == {"12:30.log": 1, "empty": 0, "out/a b.csv": len(data)}
    assert (study.read_file(trial, "out/a b.csv"), study.read_file(trial, "empty")) == (data, b"")
    with pytest.raises(NotFoundError, match="no kept file 'b'"):
        study.read_file(trial, "b")
    with pytest.raises(NotFoundError, match="no trial 99"):
        study.keep_file(99, "a", b"")


@pytest.mark.parametrize(
    "name", ["", "/etc/a", "../a", "a/../../b", "a//b", "a/", ".", "a\\b", "C:a", "a\n", "a" * 201]
)
def test_a_name_must_stay_inside_a_folder(study, name):
    with pytest.raises(InvalidInputError, match="a file's name"):
        study.keep_file(study.ask()[0], name, b"")


def test_a_trials_caps_refuse(study, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_FILES", 2)
    monkeypatch.setattr(limits, "KEPT_TRIAL_BYTES", 10)
    (trial,) = study.ask()
    for name in "aabb":
        study.keep_file(trial, name, b"12345")
    with pytest.raises(InvalidInputError, match="2 kept files"):
        study.keep_file(trial, "c", b"")
    with pytest.raises(InvalidInputError, match="11 bytes"):
        study.keep_file(trial, "b", b"123456")
    assert study.files(trial) == {"a": 5, "b": 5}


def test_at_the_studys_cap_ordinary_runs_go_first_then_failures_then_the_answers(study, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_STUDY_BYTES", 390)
    spend(study, most=1)
    study.fail(study.ask()[0], "diverged")
    spend(study)
    held = []
    for trial in (100, 2, 5, 5, 4, 99, 98, 97):
        study.keep_file(trial, "a", bytes(100))
        held.append({number for number in (2, 4, 5, 97, 98, 99, 100) if study.files(number)})
    assert held[3:] == [{2, 5, 100}, {2, 4, 100}, {2, 99, 100}, {98, 99, 100}, {97, 99, 100}]


def test_files_outlast_a_corrected_goal_and_go_with_their_study(client):
    study = client.create_study("demo", SPACE, budget=20, goal="minimize cots")
    study.tell(trial := study.ask()[0], {"cost": 1})
    study.keep_file(trial, "a", b"kept")
    assert client.create_study("demo", SPACE, budget=20, goal="minimize cost").read_file(trial, "a") == b"kept"
    client.delete_study("demo")
    with client._transport.database.read() as tables:
        assert tables._run("SELECT * FROM files").fetchall() == []

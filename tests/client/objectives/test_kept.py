import os
from pathlib import Path

import pytest

from tests.client.objectives.support import alive, started, write_model, write_study
from zonat_client import Failure, InvalidInputError, Trial, limits
from zonat_client.objectives.kept import Kept, collect
from zonat_client.objectives.processes import Supervisor
from zonat_client.study_file import read_study_file


def test_a_command_keeps_what_it_wrote_whether_it_succeeds_or_fails(tmp_path):
    script = "mkdir out; echo $1 | tee a.csv out/b.csv c.txt >> edited.csv; echo 1; exit $1"
    objective = {"command": ["sh", "sim.sh", "{{x}}"], "files": ["*.csv"], "keep": ["*.csv"]}
    with started(write_study(tmp_path, objective, {"sim.sh": script, "input.csv": "i", "edited.csv": "e"})) as evaluate:
        for code, failure in enumerate([None, Failure.CRASH]):
            result, line = evaluate(x=code), b"%d\n" % code
            assert result.failure == failure
            assert result.kept == Kept({"a.csv": line, "edited.csv": b"e" + line, "out/b.csv": line}, [])


def test_with_keep_a_function_has_a_fresh_folder_for_each_trial(tmp_path, scratch):
    source = """
        def simulate(params, seed):
            with open("trace.csv", "x") as file:
                file.write(open("data.txt").read() + str(params["x"]))
            print("dividing")
            return 1 / params["x"]
    """
    path = write_model(tmp_path, source, {"data.txt": "x="}, {"files": ["data.txt"], "keep": ["*.csv"]})
    with started(path) as evaluate:
        results = [evaluate(x=x) for x in (2, 0, 4)]
    assert [result.value for result in results] == [0.5, None, 0.25]
    assert [result.kept.files for result in results] == [{"trace.csv": b"x=%d" % x} for x in (2, 0, 4)]
    [left] = scratch.iterdir()
    assert results[1].message.startswith("ZeroDivisionError: division by zero\nIts folder is kept")
    assert (left / "zonat-stdout.txt").read_text() == "dividing\n"
    assert not (tmp_path / "trace.csv").exists()


def test_a_function_with_keep_is_loaded_once_and_nothing_is_left(tmp_path, scratch):
    source = "import os, time\ndef simulate(params, seed): time.sleep(params['x']); return os.getpid()"
    path = write_model(tmp_path, source, objective={"keep": ["*.csv"]})
    with Supervisor() as supervisor, read_study_file(path).objective.start(supervisor, print) as evaluate:
        [(pid, failure, *_)] = {evaluate(Trial(at, {"x": 0.002}, 1, 0, "sample"))[:2] for at in range(30)}
        supervisor.scratch("left-")
    assert (failure, alive(int(pid)), list(scratch.iterdir())) == (None, False, [])


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("**/*.csv", ["a.csv", "out/b.csv"]), ("out", ["out/b.csv", "out/c.txt"]), ("./a.csv", ["a.csv"]), ("x*", [])],
)
def test_patterns(tmp_path, pattern, names):
    (tmp_path / "out").mkdir()
    for name in ("a.csv", "out/b.csv", "out/c.txt"):
        (tmp_path / name).touch()
    assert list(collect(tmp_path, [pattern], {}).files) == names


def test_nothing_outside_the_folder_is_read(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "private.csv").write_text("private")
    (folder := tmp_path / "trial").mkdir()
    (folder / "file.csv").symlink_to(outside / "private.csv")
    (folder / "folder").symlink_to(outside)
    os.mkfifo(folder / "pipe.csv")
    for top in (folder, folder / "folder", folder / "removed"):
        assert collect(top, ["*.csv", "folder/*"], {}) == Kept({}, [])
    for pattern in ("../*.csv", str(outside / "*")):
        with pytest.raises(InvalidInputError, match="outside the trial's folder"):
            read_study_file(write_study(tmp_path, {"command": ["echo", "{{x}}"], "keep": [pattern]}))


def test_files_past_a_cap_are_named_and_the_rest_are_kept(tmp_path):
    half = limits.KEPT_TRIAL_BYTES // 2
    sizes = {"a": 2**40, "b": half, "c": half + 1, "d": half} | {f"e{at:03}": 0 for at in range(limits.KEPT_FILES - 1)}
    for name, size in sizes.items():
        with Path(tmp_path, name).open("wb") as file:
            file.truncate(size)
    kept = collect(tmp_path, ["*"], {})
    assert kept.left_out == ["a", "c", list(sizes)[-1]]
    assert (len(kept.files), sum(map(len, kept.files.values()))) == (limits.KEPT_FILES, limits.KEPT_TRIAL_BYTES)

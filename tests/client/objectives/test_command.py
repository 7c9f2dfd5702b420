import json
import os
import platform
import shutil
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from tests.client.objectives.support import alive, family, numbers_in, started, write_study
from zonat_client import Failure
from zonat_client.causes import cause_key, headline
from zonat_client.objectives import retention
from zonat_client.objectives.base import LoadError
from zonat_client.objectives.files import COPIED_BYTES, ChangedError
from zonat_client.study_file import read_study_file

ALL_KINDS = """
x = { low = -5, high = 5 }
w = { size = 2, start = 1.0 }
k = { type = "int", low = 1, high = 9 }
on = { type = "bool" }
mode = { choices = ["a"] }
"""


def shell(folder, script, beside=(), **keys):
    return write_study(folder, {"command": ["sh", "sim.sh", "{{x}}"], **keys}, {"sim.sh": script, **dict(beside)})


def test_arguments_and_template_get_exact_values_and_stay_text(tmp_path):
    seen = tmp_path / "seen.json"
    spy = f"""
        import json, sys
        json.dump([sys.argv[2:], open(sys.argv[1], "rb").read().decode("latin-1")], open({str(seen)!r}, "w"))
        print(0)
    """
    words = ["{{input}}", "{{x}}", "{{w}}", "w={{ w }}", "{{w[1]}}", "{{k}}/{{on}}", "{{mode}}", "{{seed}}:{{trial}}"]
    objective = {"command": [sys.executable, "spy.py", *words, "{{params}}"], "template": "in.cir"}
    (tmp_path / "in.cir").write_bytes(b'5 \xb5F\r\nR={{{x}}} {a*b} ${#y} {% {{1,2}} {{"{{"}}k}} {{mode}}\r\n')
    params = {"x": 0.1 + 0.2, "w": [-7.5e-05, 1e22], "k": 3, "on": True, "mode": "$(exit 1); {{x}} 'b c'"}
    with started(write_study(tmp_path, objective, {"spy.py": spy}, ALL_KINDS)) as evaluate:
        assert evaluate(**params).value == 0
    arguments, template = json.loads(seen.read_text())
    small, large = "-0.000075", "10000000000000000000000.0"
    assert arguments[:-1] == [
        *("0.30000000000000004", small, large, f"w={small} {large}", large, "3/true", params["mode"], "42:7")
    ]
    assert json.loads(arguments[-1]) == params
    assert template == "5 \xb5F\r\nR={0.30000000000000004} {a*b} ${#y} {% {{1,2}} {{k}} " + params["mode"] + "\r\n"


def test_each_trial_has_a_fresh_folder_that_is_kept_only_if_it_fails(tmp_path, scratch):
    script = 'test ! -e work.dat || exit 9; echo $1 > work.dat; echo "mesh is bad" >&2; echo $1; test $1 != 2'
    with started(shell(tmp_path, script)) as evaluate:
        first, failed, last = evaluate(x=1), evaluate(x=2), evaluate(x=3)
    assert (first.value, last.value, failed.value, failed.failure) == (1, 3, None, Failure.CRASH)
    [kept] = scratch.iterdir()
    assert kept.stat().st_mode & 0o077 == 0
    assert (kept / "work.dat").read_text() == "2\n"
    assert (kept / "zonat-stderr.txt").read_text() == "mesh is bad\n"
    assert all(part in failed.message for part in ("exited with code 1", str(kept), "mesh is bad"))


def test_workdir_says_where_the_folders_go_and_they_are_no_part_of_the_objective(tmp_path):
    path = shell(tmp_path, "exit 1", workdir="runs/today", files=["."])
    before = read_study_file(path).spec
    with started(path) as evaluate:
        evaluate(x=1)
    assert len(list((tmp_path / "runs/today").glob("zonat-trial-7-*"))) == 1
    assert read_study_file(path).spec == before


def test_an_objective_keeps_its_latest_failed_folders_up_to_a_count_and_a_size(tmp_path, scratch, monkeypatch):
    monkeypatch.setattr(retention, "MOST_FOLDERS", 3)
    monkeypatch.setattr(retention, "MOST_BYTES", 10_000)

    def fail_with(*sizes, script="mkdir out; head -c $1 /dev/zero > out/dump; exit 1"):
        with started(shell(tmp_path, script)) as evaluate:
            for size in sizes:
                assert "is kept" in evaluate(x=size).message
        return sorted(path.stat().st_size for path in scratch.glob("*/out/dump"))

    fail_with(0, script="touch another; exit 1")
    assert fail_with(1, 2) == [1, 2]
    assert fail_with(3, 4, 5) == [3, 4, 5]  # another worker, or a later run
    assert fail_with(6000, 7000) == [7000]
    with started(shell(tmp_path, "mkdir out; head -c $1 /dev/zero > out/dump; exit 1")) as evaluate:
        assert "past the cap" in evaluate(x=20_000).message
    assert fail_with() == [7000]
    assert len(list(scratch.glob("*/another"))) == 1


def test_a_folder_that_has_filled_the_disk_is_not_kept(tmp_path, scratch):
    with started(shell(tmp_path, "ln -s /dev/full zonat-stdout.txt; echo no room; exit 1")) as evaluate:
        message = evaluate(x=1).message
    assert all(part in message for part in ("could not be kept", "No space left", "no room"))
    assert not list(scratch.iterdir())


def test_a_folder_with_read_only_parts_is_deleted(tmp_path):
    (tmp_path / "trial/case/mesh").mkdir(parents=True)
    (tmp_path / "trial/case").chmod(0o555)
    if os.getuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("nothing is read-only to root")
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] * (os.getuid() == 0)
    code = "import sys; from supervisor import remove; remove(sys.argv[1])"
    subprocess.run([*as_a_user, sys.executable, "-Bc", code, tmp_path / "trial"], cwd=Path(retention.__file__).parent)
    assert not (tmp_path / "trial").exists()


def test_an_objective_is_given_no_token(tmp_path, monkeypatch):
    for name in ("ZONAT_TOKEN", "RAY_AUTH_TOKEN", "RAY_REDIS_PASSWORD"):
        monkeypatch.setenv(name, "sesame")
    monkeypatch.setenv("LICENCE", "granted")
    with started(shell(tmp_path, "env | grep -e sesame -e granted; exit 1")) as evaluate:
        assert evaluate(x=1).message.endswith("ends:\nLICENCE=granted")


def test_errors_are_told_apart_and_one_error_is_not_split_by_a_long_trace(tmp_path):
    script = r"""
        case $1 in 1|2) cause="mesh is bad at node $1";; *) cause="no licence";; esac
        yes "    at a.frame.of(TheStack)" | head -200 >&2
        printf "%$(($1 * 7))s\n" "" >&2
        printf '\033[31merror:\033[0m %s\n' "$cause" >&2; exit $(($1 / 4 + 1))
    """
    with started(shell(tmp_path, script)) as evaluate:
        failures = [evaluate(x=x)[1:3] for x in (1, 2, 3, 4)]
    assert headline(*failures[0]) == "the command exited with code 1: error: mesh is bad at node 1"
    keys = [cause_key(*failure) for failure in failures]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="registers a fork handler as glibc does")
def test_no_fork_handler_of_the_workers_can_abort_an_objective(tmp_path):
    """gRPC's do so in about 1 child of 150. This one does in every child."""
    worker = """
import ctypes, os, sys
from pathlib import Path
from tests.client.objectives.support import started
libc = ctypes.CDLL(None)
libc.__register_atfork(None, None, libc.abort, None)
with started(Path(sys.argv[1])) as evaluate:
    print(evaluate(x=1).value, flush=True)
print(os.WIFSIGNALED(os.waitpid(os.fork() or os._exit(0), 0)[1]))
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    command = [sys.executable, "-c", worker, shell(tmp_path, "echo 3")]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment).split() == [b"3.0", b"True"]


@pytest.mark.timeout(30)
def test_an_interrupt_just_as_a_command_ends_does_not_hang(tmp_path, scratch):
    def interrupted(connection):
        monkeypatch.undo()
        connection.recv()
        raise KeyboardInterrupt

    monkeypatch = pytest.MonkeyPatch()
    with pytest.raises(KeyboardInterrupt), started(shell(tmp_path, "echo 1")) as evaluate:  # noqa: PT012
        monkeypatch.setattr(Connection, "recv", interrupted)
        evaluate(x=1)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("script", "failure", "quoted"),
    [
        ("echo 3,5", Failure.ERROR, "'3,5' is not a number"),
        ("true", Failure.ERROR, "is empty"),
        ("echo nan", Failure.NON_FINITE, "nan"),
        ("echo 1; kill -SEGV $$", Failure.CRASH, "Segmentation fault"),
        ("read line || exit 4", Failure.CRASH, "code 4"),
    ],
)
def test_a_run_without_a_number_is_a_failure(tmp_path, script, failure, quoted):
    with started(shell(tmp_path, script)) as evaluate:
        result = evaluate(x=1)
    assert (result.value, result.failure) == (None, failure)
    assert quoted in result.message


def test_the_value_may_come_from_a_file_but_never_a_stale_one(tmp_path):
    script = 'echo 5; test $1 = 0 || echo "loss = 1.0D-03" > out.txt'
    path = shell(tmp_path, script, {"out.txt": "loss = 99"}, result="out.txt", pattern=r"= (\S+)", files=["*.txt"])
    with started(path) as evaluate:
        assert evaluate(x=1).value == 0.001
        assert "wrote no file out.txt" in evaluate(x=0).message


def test_a_flood_of_output_is_bounded(tmp_path, scratch):
    script = "echo loss = 4; yes | head -c 9000000; yes | head -c 9000000 >&2; echo the end >&2; exit $1"
    with started(shell(tmp_path, script, pattern=r"loss = (\S+)")) as evaluate:
        assert evaluate(x=0).value == 4
        message = evaluate(x=1).message
    assert len(message) < 10_000
    assert message.endswith("the end")
    assert sum(path.stat().st_size for path in scratch.glob("*/*")) < 5 * 2**20


def test_a_timeout_ends_every_descendant_and_frees_the_slot(tmp_path):
    pids = tmp_path / "pids"
    with started(shell(tmp_path, f"test $1 = 1 || exec echo 8\n{family(pids)}\nwait", timeout=2)) as evaluate:
        assert evaluate(x=1).failure == Failure.TIMEOUT
        assert len(numbers_in(pids)) == 4
        assert not any(map(alive, numbers_in(pids)))
        assert evaluate(x=2).value == 8


def test_a_command_that_succeeds_leaves_no_descendant_either(tmp_path):
    with started(shell(tmp_path, f"{family(tmp_path / 'pids')}\necho 3")) as evaluate:
        assert evaluate(x=1).value == 3
        assert not any(map(alive, numbers_in(tmp_path / "pids")))


def test_named_and_listed_files_are_in_the_trials_folder(tmp_path):
    files = {"a.txt": "1", "tables/b.txt": "2", "big.txt": "3" + "\n" * COPIED_BYTES}
    command = ["sh", "-c", "cat a.txt tables/* big.txt; echo {{x}} > a.txt"]
    with started(write_study(tmp_path, {"command": command, "files": ["tables"]}, files)) as evaluate:
        assert [evaluate(x=1).value, evaluate(x=2).value] == [123, 123]
    assert (tmp_path / "a.txt").read_text() == "1"


def test_an_edited_template_is_not_used_and_an_edited_script_gives_no_value(tmp_path):
    objective = {"command": ["sh", "sim.sh", "in.txt"], "template": "in.txt"}
    with started(write_study(tmp_path, objective, {"sim.sh": "cat $1", "in.txt": "{{x}}"})) as evaluate:
        (tmp_path / "in.txt").write_text("99")
        (tmp_path / "sim.sh").write_text("cat $1")  # saved, but the same
        assert evaluate(x=1).value == 1
        (tmp_path / "sim.sh").write_text("echo 9")
        with pytest.raises(ChangedError, match=r"sim\.sh"):
            evaluate(x=1)


def test_a_file_edited_during_a_trial_gives_no_value(tmp_path):
    script = f"echo 2 > {tmp_path}/data.txt; cat {tmp_path}/data.txt"
    with started(shell(tmp_path, script, {"data.txt": "1\n"}, files=["data.txt"])) as evaluate:  # noqa: SIM117
        with pytest.raises(ChangedError, match=r"data\.txt"):
            evaluate(x=1)


def test_a_trial_during_which_an_edit_was_undone_is_run_again(tmp_path):
    script = f"cd {tmp_path}; test -e once && exec cat data.txt; touch once; echo 2 | tee data.txt; echo 1 > data.txt"
    said = bytearray()
    with started(shell(tmp_path, script, {"data.txt": "1\n"}, files=["data.txt"]), said.extend) as evaluate:
        assert evaluate(x=1).value == 1
    assert b"run twice, as data.txt was written" in said


@pytest.mark.parametrize(("program", "cause"), [("no-such-simulator", "not found"), ("./sim", "not executable")])
def test_a_program_that_cannot_run_is_reported_before_any_trial(tmp_path, program, cause):
    path = write_study(tmp_path, {"command": [program, "{{x}}"]}, {"sim": "#!/bin/sh\necho 1"})
    with pytest.raises(LoadError, match=cause), started(path):
        pass

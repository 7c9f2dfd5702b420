import dataclasses
import os
import signal

import pytest

from tests.client.objectives.support import alive, family, numbers_in, started, until, write_model, write_study
from zonat_client import Failure, InvalidInputError
from zonat_client.objectives import python
from zonat_client.objectives.base import LoadError
from zonat_client.objectives.files import ChangedError
from zonat_client.objectives.python import PickledFunction
from zonat_client.study_file import read_study_file

HOSTILE = """
    import ctypes, os, sys
    open("loads", "a").write(f"{os.getpid()} ")

    def simulate(params, seed):
        return eval(params["x"])
"""


def test_the_function_is_loaded_once_and_gets_params_and_seed(tmp_path):
    with started(write_model(tmp_path, HOSTILE)) as evaluate:
        assert [evaluate(x="seed").value, evaluate(x="params['k'] / 2", k=3).value] == [42, 1.5]
        assert evaluate(x="__import__('numpy').array([2.5], 'f4')").value == 2.5
    assert len(numbers_in(tmp_path / "loads")) == 1


def test_each_way_to_fail_is_a_failure_with_its_message_and_the_next_trial_runs(tmp_path):
    ways = {
        "1 / 0": (Failure.ERROR, 'ZeroDivisionError: division by zero\nTraceback (most recent call last):\n  File "'),
        "None": (Failure.ERROR, "must return one number, not None"),
        "'3.5'": (Failure.ERROR, "must return one number, not '3.5'"),
        "__import__('numpy').ones(2)": (Failure.ERROR, "must return one number"),
        "float('nan')": (Failure.NON_FINITE, "the value was nan"),
        "__import__('numpy').ma.masked_invalid([1e999]).mean()": (Failure.ERROR, "masked"),
        "input()": (Failure.ERROR, "EOFError"),
        "sys.exit('no licence')": (Failure.CRASH, "no licence"),
        "print('last words') or os._exit(3)": (Failure.CRASH, "exited with code 3\nIts output ends:\nlast words"),
        "os._exit(0)": (Failure.CRASH, "exited with code 0"),
        "ctypes.string_at(0)": (Failure.CRASH, 'model.py", line 6 in simulate'),
    }
    with started(write_model(tmp_path, HOSTILE)) as evaluate:
        for expression, (failure, quoted) in ways.items():
            result = evaluate(x=expression)
            assert (result.value, result.failure) == (None, failure)
            assert quoted in result.message
            assert evaluate(x="5").value == 5


@pytest.mark.parametrize(("in_child", "code"), [("sys.exit(3)", 3), ("1 / 0", 1), ("99", 0)])
def test_a_forked_child_never_answers_for_the_function(tmp_path, in_child, code):
    with started(write_model(tmp_path, HOSTILE, objective={"timeout": 20})) as evaluate:
        assert evaluate(x=f"os.waitstatus_to_exitcode(os.wait()[1]) if os.fork() else {in_child}").value == code
        assert evaluate(x="5").value == 5


@pytest.mark.timeout(60)
def test_a_load_that_hangs_after_a_crash_does_not_hold_its_trial_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(python, "RELOAD_SECONDS", 0)
    source = HOSTILE + "    while os.path.exists('outage'): __import__('time').sleep(1)"
    with started(write_model(tmp_path, source, objective={"timeout": 0.2})) as evaluate:
        (tmp_path / "outage").touch()
        assert evaluate(x="os._exit(1)").failure
        with pytest.raises(LoadError, match="loading it again ran past"):
            evaluate(x="5")


def test_a_death_between_trials_is_not_blamed_on_the_next(tmp_path):
    with started(write_model(tmp_path, HOSTILE)) as evaluate:
        [pid] = numbers_in(tmp_path / "loads")
        os.kill(pid, signal.SIGKILL)
        until(lambda: not alive(pid))
        assert evaluate(x="5").value == 5


def test_a_timeout_ends_the_function_and_what_it_started(tmp_path):
    files = {"family.sh": family(tmp_path / "pids") + "wait"}
    with started(write_model(tmp_path, HOSTILE, files, {"timeout": 2})) as evaluate:
        assert evaluate(x="os.system('sh family.sh')").failure == Failure.TIMEOUT
        assert len(pids := numbers_in(tmp_path / "pids") + numbers_in(tmp_path / "loads")) == 5
        assert not any(map(alive, pids))
        assert evaluate(x="5").value == 5


def test_all_that_it_prints_is_echoed_and_none_reaches_standard_output(tmp_path, capfd):
    echoed = bytearray()
    with started(write_model(tmp_path, HOSTILE), echoed.extend) as evaluate:
        evaluate(x="[print('a'), os.write(2, b'b'), ctypes.CDLL(None).printf(b'c'), os.system('echo d')] and 0")
        assert echoed == b"a\nbcd\n"
    assert capfd.readouterr().out == ""


def test_exit_handlers_run_at_the_end(tmp_path):
    with started(write_model(tmp_path, HOSTILE)) as evaluate:
        evaluate(x="__import__('atexit').register(os.mkdir, 'done') and 0")
    assert (tmp_path / "done").exists()


PACKAGE = {
    "sim/__init__.py": "",
    "sim/model.py": """
        import os
        from . import near
        from top import HUNDRED

        def run(params, seed):
            import late
            return os._exit(1) if params["x"] else near.ONE + late.TEN + HUNDRED + int(open("data.txt").read())
    """,
    "sim/near.py": "ONE = 1",
    "sim/late.py": "TEN = 10",
    "top.py": "HUNDRED = 100",
    "data.txt": "1000",
}


def test_edited_sources_are_not_used_even_after_a_crash(tmp_path):
    with started(write_study(tmp_path, {"python": "sim/model.py:run", "files": ["data.txt"]}, PACKAGE)) as evaluate:
        for name in ("sim/model.py", "sim/near.py", "sim/late.py", "top.py"):
            (tmp_path / name).write_text("raise SystemExit")
        assert evaluate(x=1).failure == Failure.CRASH
        assert evaluate(x=0).value == 1111
        (tmp_path / "data.txt").write_text("2000")
        with pytest.raises(ChangedError, match=r"data\.txt"):
            evaluate(x=0)


def test_the_objective_runs_on_a_machine_that_lacks_its_folder(tmp_path):
    keys = {"python": "sim/model.py:run", "files": ["data.txt", "../up.txt"]}
    objective = read_study_file(write_study(tmp_path / "home", keys, PACKAGE | {"../up.txt": "up"})).objective
    contents = objective.files.pack()
    (tmp_path / "home").rename(tmp_path / "gone")
    assert not objective.files.are_here()
    files = objective.files.unpack(contents, tmp_path / "node")
    assert (files.folder / "../up.txt").resolve().is_relative_to(tmp_path / "node")
    with started(dataclasses.replace(objective, files=files)) as evaluate:
        assert evaluate(x=0).value == 1111


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def simulate(:", "SyntaxError"),
        ("import no_such_module", "no_such_module"),
        ("def simulat(params, seed): ...", "simulate"),
        ("simulate = 3", "not a function"),
        ("import os; os._exit(5)", "exited with code 5"),
    ],
)
def test_a_model_that_does_not_load_is_reported_before_any_trial(tmp_path, source, cause):
    with pytest.raises(LoadError, match=cause), started(write_model(tmp_path, source)):
        pass


def test_a_closure_travels_whole():
    offset = 5
    with started(PickledFunction.of(lambda params, seed: params["x"] + offset)) as evaluate:
        assert evaluate(x=1).value == 6
    unpicklable = (item for item in "ab")
    with pytest.raises(InvalidInputError, match="cannot be sent to workers"):
        PickledFunction.of(lambda params, seed: next(unpicklable))

import pytest

from zonat_client import causes
from zonat_client.causes import Causes, cause_key, headline
from zonat_client.records import Failure, Trial

PYTHON = 'warming up\nTraceback (most recent call last):\n  File "/a/m.py", line 3, in f\n    g()\n{}'
JAVA = 'Exception in thread "main" java.lang.{}\n\tat Sim.run(Sim.java:12)\n\tat Sim.main(Sim.java:3)'
FORTRAN = "Fortran runtime error: {}\n\nError termination. Backtrace:\n#0  0x7f3a in ???\n#1  0x7f4b in MAIN__"
R = "Error in solve(a) : {}\nCalls: run -> solve\nExecution halted"
RUST = "thread 'main' panicked at src/main.rs:2:5:\n{}\nnote: run with `RUST_BACKTRACE=1` to display a backtrace"


def crash(stderr="", stdout="", code=1, trial=1):
    message = f"the command exited with code {code}\nIts folder is kept on node{trial}: /tmp/trial-{trial}-ab{trial}c"
    for title, text in (("standard", stdout), ("error", stderr)):
        message += f"\nIts {title} output ends:\n{text}" * bool(text)
    return message


@pytest.mark.parametrize("form", ["{}", "step 4\n{}", "{}\nFATAL: giving up", PYTHON, JAVA, FORTRAN, R, RUST])
def test_a_commands_errors_are_told_apart_wherever_it_prints_them(form):
    one, other = form.format("the mesh is degenerate"), form.format("no licence")
    for stream in ("stderr", "stdout"):
        keys = [
            cause_key(Failure.CRASH, crash(**{stream: text}, trial=at)) for at, text in enumerate((one, other, one))
        ]
        assert keys[0] == keys[2] != keys[1]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (crash(code=3), crash(code=4)),
        (crash("a warning", "ERROR: no mesh"), crash("a warning", "ERROR: no licence")),
        ("was killed by signal 9", "was killed by signal 11"),
        ("returned non-zero exit status 1.", "returned non-zero exit status 2."),
        ("KeyError: 'x1'", "KeyError: 'x2'"),
        ("error E101", "error E102"),
        ("I/O error", "A/D error"),
    ],
)
def test_codes_and_words_are_not_folded(one, other):
    assert cause_key(Failure.CRASH, one) != cause_key(Failure.CRASH, other)
    assert cause_key(Failure.CRASH, one) != cause_key(Failure.ERROR, one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("diverged at t=-1.5e-03s, step 7", "diverged at t=12s, step 1,200"),
        ("bad point [ 1.  -2.5]", "bad point [-0.25  3.  ]"),
        ("cannot open '/tmp/a-xq/in.dat'", "cannot open 'runs/b/in.dat'"),
        (r"cannot open C:\runs\a.dat", "cannot open ./run_12.dat"),
        ("no run_3.csv at 0x7ffe12", "no run_41.csv at 0xdeadbeef"),
        ("job 5dc3b0ed-ab12-4f00-9a1b-00c04fd430c8 died", "job f47ac10b-58cc-4372-a567-0e02b2c3d479 died"),
        ("no entry fa39a3ee5e6b for 12345678.5", "no entry 123456789012 for 2"),
    ],
)
def test_numbers_and_paths_are_folded(one, other):
    assert cause_key(Failure.CRASH, crash(one)) == cause_key(Failure.CRASH, crash(other, trial=2))


def test_what_a_run_printed_as_its_time_ran_out_is_no_cause():
    one, other = (f"the command ran past its timeout of 5 s\nIts error output ends:\n{last}" for last in "ab")
    assert cause_key(Failure.TIMEOUT, one) == cause_key(Failure.TIMEOUT, other)


@pytest.mark.parametrize(
    ("message", "line"),
    [
        (crash(PYTHON.format("KeyError: 'z'"), "step 1", 3), "the command exited with code 3: KeyError: 'z'"),
        (crash(R.format("singular")), "the command exited with code 1: Error in solve(a) : singular"),
        (crash(), "the command exited with code 1"),
        (PYTHON.format("KeyError: 'z'").removeprefix("warming up\n"), "KeyError: 'z'"),
        ("Traceback (most recent call last):", "(no message)"),
        ("", "(no message)"),
    ],
)
def test_the_headline_says_what_went_wrong(message, line):
    assert headline(Failure.CRASH, message) == line


def test_causes_are_counted_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(causes, "CAUSES", 2)
    messages = ["a 1", "b", "a 2", "c", "d", "a 3"]
    trials = [Trial(at, {}, 1, 1, "", failure=Failure.ERROR, message=text) for at, text in enumerate(messages)]
    found = Causes([*trials, Trial(9, {}, 1, 1, "", value=1.0)]).commonest()
    assert [(cause.count, cause.headline) for cause in found] == [(3, "a 3"), (2, "(many other messages)"), (1, "b")]

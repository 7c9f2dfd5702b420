"""`minimize(db=)` resumes the same problem, and no other."""

import hashlib
import inspect
import os
import sqlite3
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from zonat_client import ConflictError
from zonat_client.spec import StudySpec
from zonat_server import minimize, open_local
from zonat_server.function import vector

LOAD = 1


def loaded(x, load):
    return (x[0] - np.sum(load)) ** 2


def plain(x, power=2):
    return (x[0] - LOAD) ** power


def calls_a_helper(x):
    return plain(x)


def closure(load):
    return lambda x: loaded(x, load)


def with_default(load):
    def fun(x, load=load):
        return loaded(x, load)

    return fun


@dataclass
class Queue:
    load: float

    def __call__(self, x):
        self.calls = getattr(self, "calls", 0) + 1
        return loaded(x, self.load)

    def run(self, x):
        return self(x)


@dataclass(slots=True)
class Slotted:
    load: float

    def __call__(self, x):
        return loaded(x, self.load)


@pytest.fixture
def call(tmp_path):
    return partial(minimize, x0=[0.0], budget=12, method="random", seed=1, db=tmp_path / "a.db")


@pytest.mark.parametrize(
    ("make", "part"),
    [
        (lambda load: partial(loaded, load=load), "argument load"),
        (lambda load: partial(lambda load, x: loaded(x, load), load), "argument 1"),
        (lambda load: partial(loaded, load=np.r_[np.zeros(5000), load, np.zeros(5000)]), "argument load"),
        (lambda load: partial(lambda x, inner: inner(x), inner=closure(load)), "argument inner"),
        (lambda load: partial(lambda x, inner: inner(x), inner=Slotted(load).__call__), "argument inner"),
        (closure, "variable load"),
        (with_default, "default load"),
        (Queue, "attribute load"),
        (lambda load: Queue(load).run, "attribute load"),
        (Slotted, "object"),
        (lambda load: np.array([load]).dot, "object"),
        (lambda load: eval(f"lambda x: x[0] * {load}"), "code"),
    ],
)
def test_a_changed_value_is_named_and_an_unchanged_one_resumes(call, make, part):
    first = call(make(1))
    with pytest.raises(ConflictError, match=f"fun's {part} has changed"):
        call(make(2))
    assert call(make(1)).fun == call(make(2), same_objective=True).fun == first.fun


@pytest.mark.parametrize(("fun", "part"), [(plain, "LOAD"), (calls_a_helper, "plain")])
def test_a_changed_global_is_named(call, monkeypatch, fun, part):
    call(fun)
    monkeypatch.setitem(globals(), "LOAD", 2)
    with pytest.raises(ConflictError, match=f"fun's global {part} has changed"):
        call(fun)


def test_what_the_function_changes_itself_is_no_change(call):
    call(queue := Queue(1))
    assert call(queue, budget=24).nfev == queue.calls == 24
    assert call(Queue(1), budget=36).nfev == 36


def test_what_cannot_be_compared_resumes_only_when_asked(call):
    fun = partial(lambda x, source: x[0], source=sqlite3.connect(":memory:"))
    call(fun)
    with pytest.raises(ConflictError, match="cannot tell whether fun's argument source has changed"):
        call(fun)
    assert call(fun, budget=24, same_objective=True).nfev == 24


def test_a_study_that_holds_only_the_sources_hash_resumes_for_a_plain_function(call, tmp_path):
    objective = {"fun": hashlib.sha256(inspect.getsource(plain).encode()).hexdigest()}
    spec = StudySpec(name="minimize", parameters={"x": vector([0.0])}, budget=12, method="random", seed=1)
    with open_local(tmp_path / "a.db") as client:
        study = client.register(spec.model_copy(update={"objective": objective}))
        study.tell(study.ask()[0], 1.0)
    with pytest.raises(ConflictError, match="argument power was added"):
        call(partial(plain, power=4))
    assert call(plain).nfev == 12


SCRIPT = """
import abc, ctypes, dataclasses, enum, functools, pathlib, re, sys, threading
import numba, numpy as np, pandas, scipy.stats
from zonat_server import minimize

class Mode(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Model(abc.ABC):
    names: set = dataclasses.field(default_factory=lambda: {"a", "b", "c", "d"})

    @property
    def size(self):
        return len(self.names)

@numba.njit
def square(x):
    return x * x

@functools.cache
def table(n):
    return n

rng, lock, library, seen = np.random.default_rng(), threading.Lock(), ctypes.CDLL(None), []
others = [Mode.FAST, pathlib.Path("a"), re.compile("a"), np.sin, pandas.DataFrame({"a": [1]}), scipy.stats.norm(1)]

def fun(x, model):
    seen.append((lock.locked(), bool(library), len(others), "a" in {"a", "b", "c"}))
    return square(x[0]) + rng.normal() + model.size + table(1)

minimize(functools.partial(fun, model=Model()), [0], budget=int(sys.argv[1]), method="random", db="a.db")
print(len(seen))
"""


def test_an_ordinary_script_resumes_in_a_new_process(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    for budget, runs in (("12", 12), ("30", 18)):
        environment = os.environ | {"PYTHONHASHSEED": budget}
        command = [sys.executable, "script.py", budget]
        ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert ended.stdout == f"{runs}\n", ended.stderr

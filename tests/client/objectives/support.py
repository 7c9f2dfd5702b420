"""Study files in a scratch folder, and their objectives run without a study."""

import json
import textwrap
import time
from contextlib import contextmanager

import psutil

from zonat_client import Trial
from zonat_client.objectives.processes import Supervisor
from zonat_client.study_file import read_study_file

ONE_PARAMETER = "x = { low = -5, high = 5 }"


def write_study(folder, objective, files=(), parameters=ONE_PARAMETER, top="budget = 40", workers=""):
    for name, text in dict(files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    table = "\n".join(f"{key} = {json.dumps(value)}" for key, value in objective.items())
    path = folder / "study.toml"
    path.write_text(f'name = "demo"\n{top}\n[parameters]\n{parameters}\n[objective]\n{table}\n[workers]\n{workers}\n')
    return path


def write_model(folder, source, files=(), objective=(), **options):
    table = {"python": "model.py:simulate", **dict(objective)}
    return write_study(folder, table, {"model.py": source, **dict(files)}, **options)


@contextmanager
def started(path, echo=lambda _: None):
    """`evaluate(scenario, **params)` for a study file or an objective."""
    objective = read_study_file(path, to_run=True).objective if hasattr(path, "suffix") else path
    with Supervisor() as supervisor, objective.start(supervisor, echo) as evaluate:
        yield lambda scenario=None, /, **params: evaluate(Trial(7, params, 42, 0, "sample", scenario=scenario))


def until(condition, seconds=180):
    """The condition's first true value. The time allowed is only so that a broken test ends."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def numbers_in(path):
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def family(pids):
    """A shell script with three descendants that ignore SIGTERM: a child, an orphan, and one in its own session."""
    return f"""
        trap '' TERM INT HUP
        sleep 600 & echo $! >> {pids}
        (sleep 600 & echo $! >> {pids})
        (setsid sleep 600 & echo $! >> {pids})
        echo $$ >> {pids}
    """

"""Real `zonat` processes in a scratch folder, and a model whose runs a test can hold up and count."""

import json
import os
import socket
import subprocess
import sys
import uuid
from contextlib import ExitStack, suppress
from typing import NamedTuple

import psutil

from tests.client.objectives.support import alive, until, write_model
from tests.server.cli.running import NO_SETTINGS, ZONAT
from zonat_server import open_local

TWO = "x = { low = -5, high = 5 }\ny = { low = -5, high = 5 }"
# While a file `hold` holds a number, runs wait once that many have ended. Each leaves its process id in `held`.
MODEL = """
import json, os, random, time
from pathlib import Path

def log(name, entry):
    with open(name, "a") as file:
        file.write(json.dumps(entry) + "\\n")

def must_wait():
    try:
        return len(Path("runs").read_text().splitlines()) >= int(Path("hold").read_text())
    except (OSError, ValueError):
        return False

def bowl(params, seed):
    if must_wait():
        log("held", dict(pid=os.getpid(), node=int(os.environ.get("RAY_RAYLET_PID", 0))))
        while must_wait():
            time.sleep(0.02)
    value = (params["x"] - 1) ** 2 + (params["y"] + 2) ** 2 + random.Random(seed).gauss(0, 0.1)
    log("runs", [params, seed, value])
    return value

simulate = bowl
"""


class Ended(NamedTuple):
    code: int
    stdout: str
    stderr: str

    def answer(self):
        assert self.code == 0, self.stderr
        return json.loads(self.stdout)


class Running(subprocess.Popen):
    def __init__(self, command, log, **options):
        self._log = log
        with log.with_suffix(".out").open("w") as stdout, log.open("w") as stderr:
            super().__init__(command, stdout=stdout, stderr=stderr, start_new_session=True, **options)

    def said(self):
        return self._log.read_text()

    def printed(self):
        return self._log.with_suffix(".out").read_text()

    def end(self, seconds=300):
        return Ended(self.wait(seconds), self.printed(), self.said())


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def marked(mark):
    """The live processes that descend from one that was started with this mark, wherever they have ended up."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("ZONAT_TEST_MARK") == mark and alive(process.pid):
                found.append(process)
    return found


def new_mark():
    # Without the second, Ray overwrites the environment that others see with its process's title.
    return {"ZONAT_TEST_MARK": uuid.uuid4().hex, "SPT_NOENV": "1"}


class Lab(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.db, self._started = folder, folder / "zonat.db", 0
        (folder / "scratch").mkdir(parents=True)
        (folder / "runs").touch()
        self.environment = {name: value for name, value in os.environ.items() if name not in NO_SETTINGS}
        self.environment |= new_mark() | {"TMPDIR": str(folder / "scratch"), "OMP_NUM_THREADS": "1"}

    def model(self, more="", budget=60, **options):
        return write_model(self.folder, MODEL + more, parameters=TWO, top=f"budget = {budget}\nseed = 1", **options)

    def start(self, *arguments, prefix=(), python=sys.executable):
        self._started += 1
        log = self.folder / f"{self._started}-{arguments[0]}.log"
        process = Running(
            [*prefix, python, *ZONAT[1:], *map(str, arguments)], log, cwd=self.folder, env=self.environment
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def serve(self, address):
        server = self.start("serve", "--listen", address)
        until(lambda: server.printed() or server.poll() is not None)
        assert server.poll() is None, server.said()
        return server

    def hold(self, after):
        (self.folder / "held").write_text("")
        (self.folder / "hold").write_text(str(after))

    def held(self, count):
        """Wait until this many runs have been held up."""
        return until(lambda: len(entries := self.lines("held")) >= count and entries)

    def go_on(self):
        (self.folder / "hold").unlink()

    def lines(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def trials(self):
        with open_local(self.db, create=False) as client:
            return list(client.study("demo").trials())

    def status(self):
        with open_local(self.db, create=False) as client:
            return client.study("demo").status()

    def processes(self):
        return marked(self.environment["ZONAT_TEST_MARK"])


def history(trials):
    return [(trial.id, trial.params, trial.seed, trial.value) for trial in trials]

"""A Python function, called in a process of its own (host.py) so that a crash or a timeout is only a failed trial."""

import pickle
import sys
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path, PurePath
from typing import Any

from zonat_client.errors import InvalidInputError
from zonat_client.objectives.base import Evaluate, LoadError, Objective, Result
from zonat_client.objectives.files import Files
from zonat_client.objectives.folders import Streams, TrialFolders
from zonat_client.objectives.output import Tail
from zonat_client.objectives.processes import Child, Sink, Supervisor, script
from zonat_client.parameters import Params
from zonat_client.records import Failure, Trial

EXIT_SECONDS = 3.0  # for an idle function's process to flush its files and run its exit handlers
RELOAD_SECONDS = 60.0  # beyond the timeout and twice the first load, as a trial is held meanwhile


@dataclass(frozen=True)
class PythonObjective(Objective):
    @property
    def runs_in_a_folder(self) -> bool:
        """Otherwise trials that run side by side would write over each other's files."""
        return bool(self.keep or self.into)

    @abstractmethod
    def introduce(self, host: Connection) -> None:
        """Tell a new host what to load."""

    @contextmanager
    def _start(self, supervisor: Supervisor, echo: Sink) -> Iterator[Evaluate]:
        with closing(Host(self, supervisor, echo)) as host:
            host.load()
            yield TrialFolders(self, supervisor, host.run_in).evaluate if self.runs_in_a_folder else host.evaluate


@dataclass(frozen=True)
class FunctionInFile(PythonObjective):
    file: str
    function: str

    def introduce(self, host: Connection) -> None:
        folder, file = self.files.folder, PurePath(self.file)
        in_package = str(file.with_name("__init__.py")) in self.files.held and not file.is_absolute()
        module = ".".join(file.with_suffix("").parts) if in_package and ".." not in file.parts else file.stem
        sources = {str(folder / name): source for name, source in self.files.held.items()}
        host.send(([str(folder / file.parent), str(folder)], (sources, str(folder / file), module, self.function)))


@dataclass(frozen=True)
class PickledFunction(PythonObjective):
    pickled: Any  # a buffer, which Ray shares among a node's actors instead of copying it
    search_path: list[str]

    @classmethod
    def of(cls, function: Callable[[Params, int], Any], timeout: float | None = None) -> "PickledFunction":
        """Lambdas, closures and what `__main__` defines travel whole; the rest is imported by its name."""
        import cloudpickle

        try:
            pickled = pickle.PickleBuffer(cloudpickle.dumps(function))
        except Exception as error:
            raise InvalidInputError(f"the function cannot be sent to workers: {error}") from None
        return cls(Files(Path.cwd()), timeout, pickled, [str(Path(entry).absolute()) for entry in sys.path])

    def introduce(self, host: Connection) -> None:
        host.send((self.search_path, None))
        host.send_bytes(self.pickled)


class Host:
    """The function's process. After a crash or a timeout, the next trial starts another."""

    def __init__(self, objective: PythonObjective, supervisor: Supervisor, echo: Sink) -> None:
        self._objective, self._supervisor, self._echo = objective, supervisor, echo
        self._printed = Tail()
        self._running: tuple[Child, Connection] | None = None
        self._busy = False
        self._load_limit: float | None = None

    def _print(self, data: bytes) -> None:
        self._printed(data)
        self._echo(data)

    def _exchange(self, send: Callable[[Connection], None], seconds: float | None, late: str) -> Any:
        """The host's reply, or a failure if it gave none."""
        assert self._running
        child, connection = self._running
        self._printed, self._busy = Tail(), True
        with suppress(ConnectionError):
            send(connection)
        if not child.wait(seconds, connection):
            self.close()
            cause = Result(None, Failure.TIMEOUT, f"{late} of {seconds:g} s")
        else:
            with suppress(EOFError, OSError):
                if child.ending is None:
                    reply, self._busy = connection.recv(), False
                    return reply
            self._busy = False
            self.close()
            cause = Result(None, Failure.CRASH, f"the function's process {child.how_it_ended()}")
        return cause._replace(message=cause.message + self._printed.quoted("Its output"))

    def _introduce(self, connection: Connection) -> None:
        connection.send(self._objective.has_scenarios)
        self._objective.introduce(connection)

    def load(self) -> None:
        connection, theirs = Pipe()
        with theirs:
            folder = self._objective.files.folder
            child = Child(self._supervisor, script("host.py"), folder, self._print, stdin=theirs.fileno())
        self._running = child, connection
        began = time.monotonic()
        if fault := self._exchange(self._introduce, self._load_limit, "loading it again ran past a limit"):
            raise LoadError(f"cannot load the objective: {fault.message if isinstance(fault, Result) else fault}")
        if self._objective.timeout and not self._load_limit:
            self._load_limit = self._objective.timeout + 2 * (time.monotonic() - began) + RELOAD_SECONDS

    def run_in(self, trial: Trial, folder: Path) -> tuple[Result, Streams]:
        return self.evaluate(trial, str(folder)), {"stdout": self._printed}

    def evaluate(self, trial: Trial, folder: str | None = None) -> Result:
        # A death between trials is not this one's fault. The connection shows it before the supervisor does.
        if self._running and (self._running[1].poll() or self._running[0].wait(0)):
            self.close()
        if not self._running:
            self.load()
        reply = self._exchange(
            lambda host: host.send((trial.params, trial.seed, trial.scenario, folder)),
            self._objective.timeout,
            "the function ran past its timeout",
        )
        if isinstance(reply, Result):
            return reply
        value, failure, message = reply
        return Result(None, Failure(failure), message) if failure else Result.of(value, self._objective.needed)

    def close(self) -> None:
        if self._running:
            (child, connection), self._running = self._running, None
            connection.close()
            try:
                child.wait(0 if self._busy else EXIT_SECONDS)
            finally:
                child.stop()

"""Child processes, started through a supervisor (supervisor.py) so that none is ever left behind."""

import contextlib
import math
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Self

from zonat_client.errors import ZonatError

Sink = Callable[[bytes], object]

CHUNK = 2**20
MARK = "ZONAT_SUPERVISED_BY"
SECRETS = ("ZONAT_TOKEN", "RAY_AUTH_TOKEN", "RAY_REDIS_PASSWORD")
WAKE_SECONDS = 0.25  # a signal that reaches another thread does not wake this one, which alone runs its handler
# A scheduler that ends a job signals its processes one by one. If the objective's turn came before the worker's,
# its death is no fault of the trial's, so the worker waits this long for its own signal.
SHUTDOWN_SECONDS = 0.5
SHUTDOWN_CODES = (-signal.SIGTERM, -signal.SIGKILL, -signal.SIGINT, -signal.SIGHUP, 128 + signal.SIGTERM)


class SupervisorError(ZonatError):
    """The supervisor was killed, and the objective with it. The trial is lost, not failed."""

    def __str__(self) -> str:
        return "the process that supervises the objective was killed"


def script(name: str) -> list[str]:
    """Run by its path, so that it starts without importing this package."""
    return [sys.executable, "-P", "-u", str(Path(__file__).with_name(name))]


class Supervisor:
    def __init__(self) -> None:
        # It ends by itself, so it has no mark. What an objective prints is stored, so it gets no secret.
        withheld = {MARK, *SECRETS}
        self.connection, theirs = Pipe()
        with theirs:
            # With no `preexec_fn` this is a vfork, which gRPC's fork handlers never see. The supervisor has no gRPC.
            subprocess.run(
                script("supervisor.py"),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={name: value for name, value in os.environ.items() if name not in withheld},
                start_new_session=True,
                check=True,
            )

    def order(self, *words: object, streams: Sequence[int] = ()) -> None:
        try:
            self.connection.send(words)
            for stream in streams:
                send_handle(self.connection, stream, 0)
        except ConnectionError:
            raise SupervisorError from None

    def scratch(self, prefix: str, parent: Path | str | None = None) -> Path:
        """A new folder, which is deleted with the supervisor unless it is disowned first."""
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).absolute()
        self.order("own", str(folder))
        return folder

    def mark(self) -> dict[str, str]:
        """An environment for processes that the supervisor does not start, but is to kill when it ends."""
        self.order("mark", MARK, value := secrets.token_hex())
        return {MARK: value, "SPT_NOENV": "1"}  # else setproctitle writes over the environment

    def disown(self, folder: Path) -> None:
        self.order("disown", str(folder))

    def close(self) -> None:
        """Returns when all its processes and folders are gone."""
        with self.connection, contextlib.suppress(OSError, SupervisorError):
            self.order("end")
            while os.read(self.connection.fileno(), CHUNK):  # an interrupt may have left half a reply
                pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Child:
    """A running program. Its output goes to the sinks while `wait` is called."""

    def __init__(
        self,
        supervisor: Supervisor,
        arguments: Sequence[str],
        folder: Path,
        stdout: Sink,
        stderr: Sink | None = None,  # None: mixed into the standard output
        stdin: int | None = None,
    ) -> None:
        self._supervisor = supervisor
        self._sinks: dict[int, Sink] = {}
        self.ending: int | str | None = None  # the exit code, or why it did not start
        streams = [os.open(os.devnull, os.O_RDONLY) if stdin is None else os.dup(stdin), self._pipe(stdout)]
        streams.append(self._pipe(stderr) if stderr else os.dup(streams[1]))
        try:
            supervisor.order("run", list(arguments), str(folder), streams=streams)
        finally:
            for stream in streams:
                os.close(stream)

    def _pipe(self, sink: Sink) -> int:
        ours, theirs = os.pipe()
        os.set_blocking(ours, False)
        self._sinks[ours] = sink
        return theirs

    def _read(self, stream: int) -> None:
        """One read empties a pipe."""
        with contextlib.suppress(BlockingIOError):
            if data := os.read(stream, CHUNK):
                self._sinks[stream](data)
            else:
                del self._sinks[stream]
                os.close(stream)

    def wait(self, seconds: float | None, reply: Connection | None = None) -> bool:
        """Until the program has ended with all that it started, or `reply` can be read. False if time ran out."""
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        awaited = [self._supervisor.connection, *([reply] if reply else [])]
        while self.ending is None:
            ready = wait([*awaited, *self._sinks], min(max(deadline - time.monotonic(), 0), WAKE_SECONDS))
            done = any(connection in ready for connection in awaited)
            for stream in [stream for stream in self._sinks if done or stream in ready]:
                self._read(stream)
            if reply in ready:
                break
            if done:
                self._end()
            elif time.monotonic() >= deadline:
                return False
        return True

    def _end(self) -> None:
        self.ending = -signal.SIGKILL  # if an interrupt comes as the reply is read, `stop` must not wait for another
        try:
            self.ending = self._supervisor.connection.recv()
        except (EOFError, ConnectionError):
            raise SupervisorError from None
        finally:
            while self._sinks:
                os.close(self._sinks.popitem()[0])

    def stop(self) -> None:
        if self.ending is None:
            self._supervisor.order("stop")
            self.wait(None)

    def how_it_ended(self) -> str:
        if self.ending in SHUTDOWN_CODES:
            time.sleep(SHUTDOWN_SECONDS)
        if not isinstance(self.ending, int):
            return f"did not start: {self.ending}"
        if self.ending >= 0:
            return f"exited with code {self.ending}"
        return f"was killed by signal {-self.ending} ({signal.strsignal(-self.ending)})"
